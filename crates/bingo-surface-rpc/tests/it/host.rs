//! A host whose frames and delays are the test's to choose.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bingo_sdk::*;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use tokio::sync::OwnedMutexGuard;

pub(crate) const LISTING_TAKES: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct SteeredHost {
    feeds: Mutex<HashMap<SessionId, Feed>>,
    gate: Arc<tokio::sync::Mutex<()>>,
    is_shut_down: AtomicBool,
}

#[derive(Default)]
struct Feed {
    seq: Seq,
    subscribers: Vec<UnboundedSender<Arc<Frame>>>,
}

impl SteeredHost {
    /// Until this is dropped, `open` and `history` do not return.
    pub(crate) async fn stall(&self) -> OwnedMutexGuard<()> {
        self.gate.clone().lock_owned().await
    }

    pub(crate) fn publish(&self, session: u128, text: &str) {
        let (mut feeds, session) = (self.feeds.lock().unwrap(), session.into());
        let feed = feeds.entry(session).or_default();
        feed.seq += 1;
        let event = Event::Notice { level: Level::Info, code: Code::Busy, text: text.into() };
        let frame = Frame { seq: feed.seq, ts: Timestamp::UNIX_EPOCH, session, cause: None, event };
        feed.subscribers.retain(|to| to.unbounded_send(frame.clone().into()).is_ok());
    }

    pub(crate) fn is_shut_down(&self) -> bool {
        self.is_shut_down.load(Ordering::SeqCst)
    }
}

#[async_trait]
impl Host for SteeredHost {
    async fn open(&self, selector: Selector, _: OpenOptions) -> Result<Attachment> {
        let Selector::ById { id } = selector else { unreachable!() };
        let ((subscriber, frames), mut snapshot) = (unbounded(), SessionState::new(id));
        {
            let mut feeds = self.feeds.lock().unwrap();
            let feed = feeds.entry(id).or_default();
            feed.subscribers.push(subscriber);
            snapshot.seq = feed.seq;
        }
        drop(self.gate.lock().await);
        Ok(Attachment { session: Arc::new(Deaf(id)), snapshot, frames: frames.boxed() })
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        tokio::time::sleep(LISTING_TAKES).await;
        Ok(Vec::new())
    }

    async fn history(&self, _: SessionId, _: Option<ItemId>) -> Result<History> {
        drop(self.gate.lock().await);
        Ok(History::default())
    }

    async fn fork(&self, _: SessionId, _: Option<bingo_sdk::TurnId>) -> Result<SessionId> {
        unreachable!()
    }

    async fn delete(&self, _: SessionId) -> Result<()> {
        unreachable!()
    }

    async fn blob(&self, _: &BlobId) -> Result<Vec<u8>> {
        Ok(vec![0; 13 << 20])
    }

    async fn catalog(&self, _: Option<SessionId>) -> Result<Catalog> {
        unreachable!()
    }

    async fn shutdown(&self) {
        self.feeds.lock().unwrap().clear();
        self.is_shut_down.store(true, Ordering::SeqCst);
    }
}

/// Takes intents and does nothing with them.
struct Deaf(SessionId);

#[async_trait]
impl Session for Deaf {
    fn id(&self) -> SessionId {
        self.0
    }

    fn send(&self, _: IntentId, _: Intent) {}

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

    async fn close(&self) {}
}
