//! The terminal UI. It is a plain client: it folds frames, sends intents, and works with any host.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod app;
mod composer;
mod dialog;
mod field;
mod render;
mod screen;
mod text;
mod theme;
mod transcript;

pub use self::app::{Departure, Exit, Launch, run};
