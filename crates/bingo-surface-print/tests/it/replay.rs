//! A host that answers the first submit with prepared frames.

use std::sync::{Arc, Mutex};

use bingo_sdk::testing::FrameWriter;
use bingo_sdk::{
    Attachment, BlobId, Catalog, Frame, Frames, History, Host, Intent, IntentId, ItemId, Listing,
    OpenOptions, Part, Result, Selector, Seq, Session, SessionId, SessionState, async_trait,
};
use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedSender};

/// Stands in the frames for the id that the surface mints for its input.
pub(crate) const OURS: &str = "the-submitted-intent";

#[derive(Clone)]
pub(crate) struct Replay(Arc<Mutex<Inner>>);

struct Inner {
    frames: Vec<Frame>,
    /// The frames end after the last one, and not only at `close`.
    hangs_up: bool,
    subscriber: Option<UnboundedSender<Arc<Frame>>>,
    received: Vec<Intent>,
}

impl Replay {
    pub(crate) fn new(writer: FrameWriter, hangs_up: bool) -> Self {
        let inner = Inner { frames: writer.frames, hangs_up, subscriber: None, received: vec![] };
        Self(Arc::new(Mutex::new(inner)))
    }

    pub(crate) fn received(&self) -> Vec<Intent> {
        self.0.lock().unwrap().received.clone()
    }
}

#[async_trait]
impl Host for Replay {
    async fn open(&self, _: Selector, _: OpenOptions) -> Result<Attachment> {
        let (subscriber, frames) = mpsc::unbounded();
        self.0.lock().unwrap().subscriber = Some(subscriber);
        let (session, snapshot) = (Arc::new(self.clone()), SessionState::new(self.id()));
        Ok(Attachment { session, snapshot, frames: frames.boxed() })
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        unreachable!()
    }

    async fn history(&self, _: SessionId, _: Option<ItemId>) -> Result<History> {
        unreachable!()
    }

    async fn fork(&self, _: SessionId, _: Option<bingo_sdk::TurnId>) -> Result<SessionId> {
        unreachable!()
    }

    async fn delete(&self, _: SessionId) -> Result<()> {
        unreachable!()
    }

    async fn blob(&self, _: &BlobId) -> Result<Vec<u8>> {
        unreachable!()
    }

    async fn catalog(&self, _: Option<SessionId>) -> Result<Catalog> {
        unreachable!()
    }

    async fn shutdown(&self) {
        unreachable!()
    }
}

#[async_trait]
impl Session for Replay {
    fn id(&self) -> SessionId {
        1.into()
    }

    fn send(&self, id: IntentId, intent: Intent) {
        let mut inner = self.0.lock().unwrap();
        inner.received.push(intent);
        for frame in std::mem::take(&mut inner.frames) {
            let json = serde_json::to_string(&frame).unwrap().replace(OURS, id.as_str());
            let frame = serde_json::from_str(&json).unwrap();
            inner.subscriber.as_ref().unwrap().unbounded_send(frame).unwrap();
        }
        if inner.hangs_up {
            inner.subscriber = None;
        }
    }

    fn events_since(&self, _: Seq) -> Frames {
        unreachable!()
    }

    async fn snapshot(&self) -> Result<SessionState> {
        unreachable!()
    }

    async fn extend(&self, _: &str, _: &str, _: serde_json::Value) -> Result<()> {
        unreachable!()
    }

    async fn signal(&self, _: &str, _: &str, _: serde_json::Value) -> Result<()> {
        unreachable!()
    }

    async fn store_image(&self, _: Vec<u8>) -> Result<Part> {
        unreachable!()
    }

    async fn close(&self) {
        self.0.lock().unwrap().subscriber = None;
    }
}
