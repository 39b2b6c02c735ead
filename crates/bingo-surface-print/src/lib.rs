//! The headless surface: one prompt in, one answer out. It also writes the transcript of a journal.
//!
//! It is a plain client of a [`Host`](bingo_sdk::Host). When no attached client can answer a
//! question, by default it denies it and says on stderr how to allow it.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod backlog;
mod call;
mod denial;
mod describe;
mod ending;
mod export;
mod inert;
mod job;
mod log;
mod output;
mod printer;
mod progress;
mod questions;
mod report;
mod response;
mod run;
mod stop;

pub use crate::ending::Ending;
pub use crate::export::{Document, Export};
pub use crate::inert::{inert, inert_json};
pub use crate::job::Job;
pub use crate::log::{json_line, log};
pub use crate::output::Format;
pub use crate::questions::{OnQuestion, how_to_answer, show as show_question};
pub use crate::report::Report;
pub use crate::run::run;
