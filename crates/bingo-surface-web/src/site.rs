//! What every request is served from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_client::paths::PathIndex;
use bingo_client::unattended;
use bingo_sdk::{
    Attachment, Host, Mode, Result, SessionId, SessionState, Store, TurnId, View, async_trait,
};
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio::time::Instant;
use url::Url;

use crate::board::Board;
use crate::browsers::Browsers;

/// What the page needs of the projects on this machine.
#[async_trait]
pub trait Projects: Send + Sync {
    fn branch(&self, folder: &Path) -> Option<String>;

    /// The folder that a person typed, or with a name its worktree, which is made if need be.
    async fn folder(&self, typed: &str, worktree: Option<&str>) -> Result<PathBuf>;

    /// What one turn or the whole session changed in files.
    async fn changes(&self, session: &SessionState, turn: Option<TurnId>) -> Result<View>;

    /// The first place at which the session has these words.
    async fn search(&self, session: SessionId, words: &str) -> Option<String>;
}

pub struct Setup {
    pub host: Arc<dyn Host>,
    pub store: Arc<dyn Store>,
    pub projects: Arc<dyn Projects>,
    pub browsers: Browsers,
    /// Where browsers reach the page, if that is not the address that it listens on.
    pub public_url: Option<Url>,
    /// These three are what the form for a new session starts with.
    pub folder: PathBuf,
    pub model: Option<String>,
    pub mode: Option<Mode>,
}

pub(crate) struct Site {
    pub(crate) setup: Setup,
    pub(crate) board: Board,
    /// The folder in which a path was last completed, when it was indexed, and its index.
    pub(crate) paths: Mutex<Option<(PathBuf, Instant, PathIndex)>>,
    /// The task that keeps each session open.
    keepers: Mutex<HashMap<SessionId, AbortHandle>>,
}

impl Site {
    pub(crate) fn new(setup: Setup) -> Self {
        let projects = setup.projects.clone();
        let board = Board::new(
            setup.host.clone(),
            setup.store.clone(),
            Box::new(move |folder| projects.branch(folder)),
        );
        Self { setup, board, paths: Mutex::default(), keepers: Mutex::default() }
    }

    /// Keeps a session open for as long as it has work, in place of any earlier attachment.
    pub(crate) async fn keep_open(&self, attachment: Attachment) {
        let mut keepers = self.keepers.lock().await;
        keepers.retain(|_, keeper| !keeper.is_finished());
        let id = attachment.session.id();
        let keeper = tokio::spawn(unattended::keep_open(attachment));
        if let Some(earlier) = keepers.insert(id, keeper.abort_handle()) {
            earlier.abort();
        }
    }
}
