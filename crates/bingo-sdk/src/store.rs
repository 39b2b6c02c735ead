//! Where journals and blobs are kept.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::future::ready;
use futures::stream::BoxStream;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::open::words;
use crate::{BlobId, Cluster, Error, Event, Frame, Result, Seq, SessionId, Summary, descendants};

/// Keeps journals, and lets one process at a time write to each.
#[async_trait]
pub trait Store: Blobs {
    /// Makes an empty journal and holds it. Fails with `KeyTaken` if a session has that key.
    async fn create(&self, session: SessionId, key: Option<&str>) -> Result<Box<dyn Journal>>;

    /// Like [`Self::create`], for a sub-agent of a session that this process holds.
    async fn create_child(
        &self,
        session: SessionId,
        _parent: SessionId,
    ) -> Result<Box<dyn Journal>> {
        self.create(session, None).await
    }

    /// Becomes the journal's one writer, or fails with `Locked`. It changes nothing yet.
    async fn hold(&self, session: SessionId) -> Result<Box<dyn Journal>>;

    /// The frames past `after`, read at the caller's pace and with no need to hold the session.
    /// A torn last frame is left out. Other damage ends the stream with `Damaged`.
    fn read(&self, session: SessionId, after: Seq) -> BoxStream<'static, Result<Frame>>;

    /// Makes what a journal has now survive a power cut, with no need to hold the session.
    /// A holder that died may have left frames that readers see but that were never synced.
    async fn sync(&self, session: SessionId) -> Result<()>;

    /// Every session that has a summary, the most recently written first.
    async fn list(&self) -> Result<Vec<Listing>>;

    /// The sessions that are [due](Summary::due) by `now`. It may leave out those that are held.
    async fn due(&self, now: Timestamp) -> Result<Vec<Summary>> {
        let summaries = self.list().await?.into_iter().map(|listing| listing.summary);
        Ok(summaries.filter(|it| it.due.is_some_and(|due| due <= now)).collect())
    }

    /// Every session, oldest first, even one too damaged to be listed.
    async fn ids(&self) -> Result<Vec<SessionId>> {
        let mut ids = Vec::from_iter(self.list().await?.iter().map(|listing| listing.summary.id));
        ids.sort();
        Ok(ids)
    }

    /// The folder's most recently written session that is no sub-agent.
    async fn latest(&self, cwd: &Path) -> Result<Option<SessionId>> {
        let mut summaries = self.list().await?.into_iter().map(|listing| listing.summary);
        Ok(summaries.find(|it| it.cwd == cwd && it.parent.is_none()).map(|it| it.id))
    }

    /// The sub-agents of `root` and theirs, each after its parent.
    async fn descendants(&self, root: SessionId) -> Result<Vec<Summary>> {
        Ok(descendants(root, self.list().await?.into_iter().map(|listing| listing.summary)))
    }

    /// The session's latest `sessionUpdated`. A store can do better than to read it all.
    async fn last_update(&self, session: SessionId) -> Result<Option<Frame>> {
        let is_update = |frame: &Frame| ready(matches!(frame.event, Event::SessionUpdated { .. }));
        let updates = self.read(session, 0).try_filter(is_update);
        updates.try_fold(None, |_, frame| ready(Ok(Some(frame)))).await
    }

    /// The session that has this key.
    async fn find(&self, key: &str) -> Result<Option<SessionId>>;

    /// What was last given to [`Self::put_cache`] under this name, if it is still there and whole.
    async fn cache(&self, _session: SessionId, _name: &'static str) -> Option<Vec<u8>> {
        None
    }

    /// Keeps bytes that can be made again from the journal, for no longer than the session. A store
    /// may drop them at any time, and must when it changes a journal other than at its end.
    async fn put_cache(&self, _session: SessionId, _name: &'static str, _bytes: Vec<u8>) {}

    /// Only a store whose sessions are held by leases has one.
    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }

    /// Deletes a session that nobody holds, and the blobs that no other session has.
    async fn delete(&self, session: SessionId) -> Result<()>;
}

/// Bytes that are stored once, under their hash.
#[async_trait]
pub trait Blobs: Send + Sync {
    /// Keeps `bytes` for as long as `session`. They are synced when this returns.
    async fn put_blob(&self, session: SessionId, bytes: Vec<u8>) -> Result<BlobId>;

    /// Fails with `NotFound` if nothing is stored under `id`.
    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>>;
}

/// The right to append to one session. Dropping it, or dying, lets go.
#[async_trait]
pub trait Journal: Send {
    /// The length of a half-written last frame, which the first append cuts off.
    fn torn_bytes(&self) -> u64;

    /// Once this returns, readers see the frames and they survive the process.
    /// If it fails, any prefix of them may have been kept.
    async fn append(&mut self, frames: &[Arc<Frame>]) -> Result<()>;

    /// Once this returns, all that was appended survives a power cut.
    async fn sync(&mut self) -> Result<()>;

    /// The lease that this right rests on, if it can be lost while the process lives.
    fn lease(&self) -> Option<Arc<dyn Lease>> {
        None
    }

    /// Lets go. Once this returns, another process can hold the session, unless the store was out
    /// of reach. After a mere drop that may take a moment.
    async fn release(self: Box<Self>) {}
}

/// The right to run one tree of sessions, for as long as it is renewed.
#[async_trait]
pub trait Lease: Send + Sync {
    /// Asks the store whether it still holds. An error means that it is lost for good.
    async fn confirm(&self) -> Result<()>;

    /// Ready once it is lost, and no later than another process could have taken it.
    async fn lost(&self) -> Error;
}

/// One row of a list of sessions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Listing {
    /// From its latest `sessionUpdated`.
    #[serde(flatten)]
    pub summary: Summary,
    /// When its journal was last written.
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
    /// What it is doing now.
    #[serde(default = "idle")]
    pub state: State,
}

words! {
    /// What a session is doing.
    pub enum State {
        Running = "running",
        /// A question waits for a person.
        Waiting = "waiting",
        Idle = "idle",
    }
}

fn idle() -> State {
    State::Idle
}

impl Listing {
    /// For a [`Store`] to answer with.
    pub fn new(summary: Summary, updated_at: Timestamp) -> Self {
        let state = if summary.asking {
            State::Waiting
        } else if summary.running {
            State::Running
        } else {
            State::Idle
        };
        Self { summary, updated_at, state }
    }

    /// Takes back the word that it is running, unless some process holds it.
    pub fn check_running(&mut self, is_held: impl FnOnce(&Summary) -> bool) {
        if self.state == State::Running && !is_held(&self.summary) {
            self.state = State::Idle;
        }
    }
}
