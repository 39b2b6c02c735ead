//! A coding agent whose every session is one ordered stream of frames.
//!
//! This crate puts the parts together: it reads the config, gives the kernel its store, models,
//! tools and instructions, and hands the result to a surface as a [`Host`](bingo_sdk::Host).
//!
//! To run sessions in your own program, build a [`Bingo`], prepare a session, subscribe to it and
//! start it. [`sdk`] has the frames, and the traits for tools, providers, plugins and stores.
//!
//! What these docs show is a promise, on the terms that [`sdk`] states. Hidden items serve the
//! `bingo` command and its tests. No other `bingo-*` crate makes a promise.

#![warn(missing_docs)]
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports, reason = "used by `cli`"))]

mod assembly;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod config;
mod embed;
mod instructions;
mod join;
mod logins;
mod options;
mod permissions;
mod places;
mod rule_files;
mod rules;
mod storage;

pub use bingo_sdk as sdk;

// The one type of another crate that is promised here: it mirrors a table of the config.
#[doc(inline)]
pub use bingo_tools::McpServer;

#[doc(hidden)]
pub use crate::assembly::host;
pub use crate::config::Override;
pub use crate::embed::{Bingo, Builder, PreparedSession, Started};
pub use crate::options::{Environment, Options};

/// Has the compiler check the manual's code.
#[cfg(doctest)]
#[doc = include_str!("../embedding.md")]
struct Manual;
