//! The vocabulary of bingo: frames, the two reducers over them, and the traits of every part.
//!
//! A session is one ordered stream of [`Frame`]s. [`SessionState`] folds it into what a client
//! shows, and [`ContextView`] into what a model is sent. Clients talk to a [`Host`]; the kernel
//! talks to a [`Store`], [`Provider`]s, [`Tool`]s, [`Gate`]s and [`Plugin`]s. Nothing here does
//! I/O.
//!
//! # Compatibility
//!
//! What these docs show is a promise. Hidden items serve bingo's own crates, and they and the
//! `testing` feature may change in any release. The rest grows in three ways:
//!
//! - **Open types** are `#[non_exhaustive]`, and gain cases and fields in any release. Build them
//!   with their constructors. Traits likewise gain methods that have a default.
//! - **Records** are the other structs with public fields, such as [`Frame`], [`Item`] and
//!   [`Spec`], and the fields of an enum's case. They gain a field only in a release that Cargo
//!   counts as breaking. Match them with `..`, and build them from a constructor or `Default` where
//!   there is one: such code then compiles unchanged.
//! - **Closed enums** are [`Message`], [`Block`] and [`Verdict`]. To skip a new case would lose
//!   history or a gate's word, so one is a breaking release, and the compiler points to it.
//!
//! As JSON, any object may gain an optional field and any enum a case. A reader skips an unknown
//! field, and keeps an unknown case as [`Unknown`]. Types from `futures`, `jiff`, `schemars`,
//! `serde` and `serde_json` are part of the promise, so a new major version of one is breaking.

#![warn(missing_docs)]

mod backoff;
#[doc(hidden)]
pub mod built;
mod call;
mod command;
mod config;
mod context;
mod elision;
mod error;
pub mod foreign;
mod frame;
mod gate;
mod host;
mod id;
pub mod image;
mod intent;
mod interaction;
mod item;
mod label;
pub mod limits;
mod link;
mod message;
pub mod models;
pub mod net;
mod observer;
mod open;
mod outline;
mod plugin;
mod provider;
mod rewind;
pub mod secrets;
mod sharing;
pub mod shell;
mod slips;
mod state;
mod store;
pub mod syntax;
#[cfg(any(test, feature = "testing"))]
#[allow(missing_docs, reason = "it is no promise")]
pub mod testing;
pub mod text;
mod tool;
mod transcript;
mod tree;
mod typed_tool;
mod unattended;
mod usage;
mod view;
pub mod worktree;

pub use async_trait::async_trait;
pub use jiff::Timestamp;

pub use crate::backoff::*;
pub use crate::call::*;
pub use crate::command::*;
pub use crate::config::*;
pub use crate::context::*;
pub use crate::error::*;
pub use crate::frame::*;
pub use crate::gate::*;
pub use crate::host::*;
pub use crate::id::*;
pub use crate::intent::*;
pub use crate::interaction::*;
pub use crate::item::*;
pub use crate::label::*;
pub use crate::link::*;
pub use crate::message::*;
pub use crate::observer::*;
pub use crate::open::{Unknown, UnknownWord};
pub use crate::outline::*;
pub use crate::plugin::*;
pub use crate::provider::*;
pub use crate::rewind::*;
pub use crate::sharing::*;
pub use crate::state::*;
pub use crate::store::*;
pub use crate::tool::*;
pub use crate::transcript::*;
pub use crate::tree::*;
pub use crate::typed_tool::*;
pub use crate::unattended::*;
pub use crate::usage::*;
pub use crate::view::*;
