//! A coding agent whose every session is one ordered stream of frames.
//!
//! This crate puts the parts together: it reads the config, gives the kernel its store, models,
//! tools and instructions, and hands the result to a surface as a [`Host`](bingo_sdk::Host).

mod assembly;
pub mod cli;
mod config;
mod instructions;
mod options;
mod permissions;
mod places;

pub use crate::assembly::host;
pub use crate::config::Override;
pub use crate::options::{Environment, Options};
