//! Any node serves any session, and takes over those whose holder is gone.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Attachment, Body, Cluster as _, Code, Error, Event, Frame, Holder, Host, Input, Origin,
    Outcome, Part, Selector, Seq, SessionId, Spec, TurnStatus,
};
use bingo_store::PgStore;
use bingo_surface_rpc::Remote;
use futures::StreamExt;
use serde_json::{Value, json};

use super::rig::{Cluster, Node};
use crate::listen::{TOKEN, create, options};
use crate::support::Run;
use crate::support::rpc::{Rpc, eventually};

mod losses;
mod reaching;
mod takeover;

const SHORT: u32 = 3;
/// A lease that no test outlives.
const LONG: u32 = 600;
const PATIENCE: Duration = Duration::from_secs(60);

/// A client that keeps every frame.
struct Watcher {
    attachment: Attachment,
    start: Seq,
    seen: Vec<Arc<Frame>>,
}

impl Watcher {
    fn of(attachment: Attachment) -> Self {
        Self { start: attachment.snapshot.seq, attachment, seen: Vec::new() }
    }

    async fn on(node: &Node, id: SessionId) -> Self {
        Self::of(node.open(id).await.unwrap())
    }

    fn id(&self) -> SessionId {
        self.attachment.session.id()
    }

    fn say(&self, text: &str) {
        self.attachment.session.submit(text.into(), Input::text(text));
    }

    async fn next(&mut self) -> Arc<Frame> {
        let next = tokio::time::timeout(PATIENCE, self.attachment.frames.next()).await;
        let next = next.unwrap_or_else(|_| panic!("silence, after {:?}", self.seen.last()));
        let frame = next.unwrap_or_else(|| panic!("the end, after {:?}", self.seen.last()));
        self.seen.push(frame.clone());
        frame
    }

    /// Reads up to the session's own first event that `is_it`.
    async fn until(&mut self, is_it: impl Fn(&Event) -> bool) {
        loop {
            let frame = self.next().await;
            if frame.session == self.id() && is_it(&frame.event) {
                return;
            }
        }
    }

    async fn completes(&mut self) {
        self.until(is_completion).await;
    }

    /// Leaves a turn running for good, with "queued" behind it.
    async fn stall_with_a_queue(&mut self) {
        self.say("!sleep 60");
        self.until(|it| matches!(it, Event::ItemUpdated { .. })).await;
        self.say("queued");
        self.until(|it| matches!(it, Event::IntentAck { outcome: Outcome::Queued, .. })).await;
    }

    /// It saw each stored frame from its snapshot to its latest, once and in order.
    #[track_caller]
    fn missed_nothing(&self, journal: &[Frame]) {
        let is_stored = |it: &&Frame| it.session == self.id() && it.event.is_durable();
        let seen = Vec::from_iter(self.seen.iter().map(|it| &**it).filter(is_stored));
        let seqs = self.start + 1..=seen.last().unwrap().seq;
        assert_eq!(seen, Vec::from_iter(journal.iter().filter(|it| seqs.contains(&it.seq))));
    }
}

fn ok() -> Value {
    json!([{"text": "ok"}])
}

fn is_loss(event: &Event) -> bool {
    matches!(event, Event::Notice { code: Code::SessionLost, .. })
}

fn is_completion(event: &Event) -> bool {
    matches!(event, Event::TurnCompleted { status: TurnStatus::Completed { .. }, .. })
}

/// What users said, and whether each was remote.
fn prompts(journal: &[Frame]) -> Vec<(String, bool)> {
    let prompt = |frame: &Frame| match &frame.event.item()?.body {
        Body::User { parts, origin: Origin::User { remote, .. } } => {
            Some((Part::plain_text(parts), *remote))
        }
        _ => None,
    };
    journal.iter().filter_map(prompt).collect()
}

fn served(cluster: &Cluster, id: SessionId) {
    eventually(|| cluster.journal(id).iter().any(|it| is_completion(&it.event)).then_some(()));
}

async fn holder(cluster: &Cluster, id: SessionId) -> Option<Holder> {
    let store = PgStore::new(&cluster.database.url(), Duration::from_secs(SHORT.into())).unwrap();
    store.holder(id).await.unwrap()
}

#[track_caller]
fn refused<T>(result: Result<T, Error>, code: Code, text: &str) {
    let error = result.err().expect("it was not refused");
    assert!(error.code == code && error.explained().contains(text), "{error:?}");
}
