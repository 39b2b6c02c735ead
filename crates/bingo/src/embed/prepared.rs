//! Subscribing to a session before it starts.
//!
//! The host subscribes before it opens. What is handed out early only waits for that subscription
//! and then is it, so there is no second buffer and no task to outlive a drop.

use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{
    Attachment, Code, Error, Frames, Host, OpenOptions, Origin, Result, Selector, Session,
    SessionState,
};
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::oneshot;

/// A session that is not open yet. Nothing is read, written or run before [`Self::start`], so
/// dropping it leaves no trace.
#[must_use = "nothing happens until `start` is awaited"]
pub struct PreparedSession {
    host: Arc<dyn Host>,
    selector: Selector,
    options: OpenOptions,
    subscriber: Option<oneshot::Sender<Frames>>,
}

/// What [`PreparedSession::start`] gives.
#[must_use = "dropping it detaches from the session"]
#[non_exhaustive]
pub struct Started {
    /// Takes intents. Dropping its last clone detaches, which ends the subscription.
    pub session: Arc<dyn Session>,
    /// The session just before the subscription's first frame.
    pub snapshot: SessionState,
}

impl PreparedSession {
    pub(super) fn new(host: Arc<dyn Host>, selector: Selector) -> Self {
        Self {
            host,
            selector,
            options: OpenOptions::new(Origin::user("library")),
            subscriber: None,
        }
    }

    /// Who this client's intents come from. By default it is a user on this machine, whose
    /// `!command` and `@path` need no approval.
    pub fn origin(mut self, origin: Origin) -> Self {
        self.options.origin = origin;
        self
    }

    /// Where a stored session goes on if its own folder is gone. Without it, that is an error.
    pub fn fallback_cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.fallback_cwd = Some(folder.into());
        self
    }

    /// The subscription also carries the frames of sub-agents, and never ends in `lagged`.
    pub fn with_children(mut self) -> Self {
        self.options.children = true;
        self
    }

    /// Every frame after [`Started::snapshot`], those of opening and recovery included.
    ///
    /// The stream waits for the start, and ends empty if that fails or never comes. A reader that
    /// falls behind by more than `event_buffer_capacity` frames gets `lagged`, and goes on with
    /// [`Session::events_since`].
    ///
    /// # Errors
    ///
    /// A client has one subscription, so a second call fails and leaves the first as it is.
    pub fn subscribe(&mut self) -> Result<Frames> {
        if self.subscriber.is_some() {
            return Err(Error::new(Code::InvalidInput, "this client has subscribed already")
                .hint("for another subscription, join the session with `prepare_resume_session`"));
        }
        let (subscriber, started) = oneshot::channel();
        self.subscriber = Some(subscriber);
        Ok(started.map(stream::iter).flatten_stream().flatten().boxed())
    }

    /// Opens the session, and recovers it if its last holder died.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up this client's place and no other's, so a retry may begin at
    /// any time. A new session that was being created is deleted, and its key is free again.
    pub async fn start(self) -> Result<Started> {
        let Attachment { session, snapshot, frames } =
            self.host.open(self.selector, self.options).await?;
        if let Some(subscriber) = self.subscriber {
            subscriber.send(frames).ok();
        }
        Ok(Started { session, snapshot })
    }
}
