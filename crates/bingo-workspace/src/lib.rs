//! A project's files: what changed, checkpoints, and worktrees.
//!
//! Before and after each call that may change something, the project takes a checkpoint: it stores
//! what differs from the one before. The session's journal says which checkpoints hold its own
//! changes. A rewind applies those backwards to the files as they are now.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod apply;
mod checkpoint;
mod diff;
mod git;
mod history;
mod ignores;
mod index;
mod notify;
mod plan;
mod plugin;
mod project;
mod recorder;
mod review;
mod scan;
mod store;
mod undo;
pub mod worktree;

use std::io;

use bingo_sdk::{Code, Error, Result};

pub use crate::plugin::{Withholds, Workspace};
pub use crate::project::{Project, Projects};
pub use crate::review::review;

/// The name under which marks are journaled.
const PLUGIN: &str = "workspace";

/// Does file work off the async threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await.map_err(io::Error::other).flatten();
    done.map_err(|error| Error::new(Code::Io, error.to_string()))
}
