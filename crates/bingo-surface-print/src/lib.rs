//! The headless surface: one prompt in, one answer out. It also writes the transcript of a journal.
//!
//! It is a plain client of a [`Host`](bingo_sdk::Host). When no attached client can answer a
//! question, it denies it and says on stderr how to allow it.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod backlog;
mod call;
mod denial;
mod describe;
mod export;
mod inert;
mod log;
mod output;
mod printer;
mod progress;
mod response;
mod run;
mod stop;

pub use crate::export::{Document, Export};
pub use crate::inert::{inert, inert_json};
pub use crate::log::{json_line, log};
pub use crate::output::Format;
pub use crate::response::Ending;
pub use crate::run::{Job, run};
