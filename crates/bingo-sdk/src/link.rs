//! What a plugin may do to its session, at any time while that is open.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::Value;

use crate::{
    Attachment, BlobId, Code, Error, Host, Input, IntentId, ItemId, Level, OpenOptions, Origin,
    Part, Result, SessionConfig, SessionReader,
};

/// It does not keep the session open, and fails with `Closed` afterwards. Keep it in the work that
/// needs it: a plugin that stored it would never be dropped. Secrets are masked in all that it
/// takes.
#[async_trait]
pub trait SessionLink: SessionReader {
    /// Tells the model something at its next round, and starts a turn if none runs. It returns
    /// once that is stored. An `id` that was seen before does nothing.
    async fn wake(&self, id: IntentId, from: Origin, parts: Vec<Part>) -> Result<()>;

    /// Like [`Self::wake`], but it neither starts nor prolongs a turn.
    async fn note(&self, id: IntentId, from: Origin, parts: Vec<Part>) -> Result<()>;

    /// Submits `input` as a client with this origin would, and returns once that is stored.
    async fn submit(&self, _id: IntentId, _from: Origin, _input: Input) -> Result<()> {
        Err(Error::new(Code::Internal, "this session takes no input from plugins"))
    }

    /// Adds a `notice` item, which is stored. The model does not see it.
    fn announce(&self, _level: Level, _code: Code, _text: String) {}

    /// See [`Session::extend`](crate::Session::extend).
    async fn extend(&self, plugin: &str, kind: &str, payload: Value) -> Result<()>;

    /// See [`Session::signal`](crate::Session::signal).
    async fn signal(&self, plugin: &str, kind: &str, payload: Value) -> Result<()>;

    /// Keeps bytes for as long as the session, with no secret in them.
    /// [`SessionReader::checkpoint`] reads them.
    async fn store(&self, _bytes: Vec<u8>) -> Result<BlobId> {
        Err(Error::new(Code::Internal, "this session cannot store blobs"))
    }

    /// Shows clients a notice.
    fn warn(&self, warning: Error);

    /// Tells clients that the catalog's `tools` or `commands` are worth reading again.
    fn catalog_changed(&self, kind: &str);

    /// Runs `work` in a task of its own, and drops it when the session closes.
    fn beside(&self, work: BoxFuture<'static, ()>);

    /// Creates a sub-agent with this session's folder and plugins, and attaches to it.
    /// This session stays open for as long as the child does.
    async fn spawn(&self, child: Child, options: OpenOptions) -> Result<Attachment>;

    /// The way to other sessions, such as a child that has closed, or a room.
    fn host(&self) -> Arc<dyn Host>;
}

/// A sub-agent to create.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Child {
    /// The call or post that it works for.
    pub item: ItemId,
    /// Its title, which also labels its questions.
    pub name: String,
    /// Without a `model` it has its parent's. It can have less permission, but never more.
    pub config: SessionConfig,
    /// Its folder, if not its parent's. It must be in one of the project's worktrees.
    pub cwd: Option<PathBuf>,
}

impl Child {
    /// A sub-agent with no settings of its own.
    pub fn new(item: ItemId, name: impl Into<String>) -> Self {
        Self { item, name: name.into(), config: SessionConfig::default(), cwd: None }
    }
}
