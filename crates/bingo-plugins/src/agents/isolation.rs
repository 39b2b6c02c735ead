//! A sub-agent that works in a worktree of its own.

use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::worktree::Worktrees;
use bingo_sdk::{ItemId, SessionInfo};

pub(super) const SETTING: &str = "You work in a git worktree of your own, without ignored files \
    such as installed dependencies. Stay in it, and do not commit: your changes are merged when \
    you end.";

pub(super) struct Isolated {
    pub(super) worktrees: Arc<dyn Worktrees>,
    pub(super) folder: PathBuf,
    pub(super) parent: SessionInfo,
    /// The parent's call.
    pub(super) item: ItemId,
}

/// A line to follow the child's answer. Only the work of one that has finished is merged.
pub(super) async fn finish(isolated: Option<Isolated>, has_finished: bool) -> String {
    let Some(Isolated { worktrees, folder, parent, item }) = isolated else { return String::new() };
    match worktrees.finish(&folder, has_finished, &parent, item).await {
        Ok(report) => format!("\n[{report}]"),
        Err(error) => {
            format!("\n[Its work in {} may not be merged: {}]", folder.display(), error.explained())
        }
    }
}
