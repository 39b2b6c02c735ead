//! Copies of a project in which a session works apart from the others.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use crate::{ItemId, Result, SessionInfo};

/// Where a project's worktrees are, from its root.
pub const FOLDER: &str = ".bingo/worktrees";

/// The root of the project and the root of its worktree, if `path` is in one.
pub fn containing(path: &Path) -> Option<(&Path, &Path)> {
    let root = path.ancestors().find(|it| it.parent().is_some_and(|all| all.ends_with(FOLDER)))?;
    Some((root.ancestors().nth(3)?, root))
}

/// The path that `path` stands for outside its worktree, or else itself.
pub fn original(path: &Path) -> PathBuf {
    let moved =
        containing(path).and_then(|(main, root)| Some(main.join(path.strip_prefix(root).ok()?)));
    moved.unwrap_or_else(|| path.into()).components().collect()
}

/// Gives sub-agents folders of their own. `item` is the parent's call.
#[async_trait]
pub trait Worktrees: Send + Sync {
    /// A folder with the parent's present files. `earlier` is the one that the sub-agent had
    /// before.
    async fn create(
        &self,
        parent: &SessionInfo,
        earlier: Option<&Path>,
        item: ItemId,
    ) -> Result<PathBuf>;

    /// Says, for the parent's model, what became of the changes in `folder`. With `merges` they go
    /// into the parent's files. The folder is removed unless work would be lost with it.
    async fn finish(
        &self,
        folder: &Path,
        merges: bool,
        parent: &SessionInfo,
        item: ItemId,
    ) -> Result<String>;
}
