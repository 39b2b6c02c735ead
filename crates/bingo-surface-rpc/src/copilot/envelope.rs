//! What every event is wrapped in: its id, its time and its place in the chain.

use bingo_sdk::{BlobId, Frame, IntentId, ItemId, SessionId};
use serde::Serialize;
use serde_json::Value;

/// An event that has no place in the chain yet.
pub(super) struct Draft {
    kind: &'static str,
    data: Value,
    ephemeral: bool,
    agent: SessionId,
    /// What its id is made of, in place of the frame.
    item: Option<ItemId>,
}

/// The events that one frame stands for.
pub(super) struct Drafts {
    /// The session that the next ones are about.
    pub(super) agent: SessionId,
    all: Vec<Draft>,
}

impl Drafts {
    pub(super) fn new(agent: SessionId) -> Self {
        Self { agent, all: Vec::new() }
    }

    pub(super) fn durable(&mut self, kind: &'static str, data: Value) {
        self.all.push(Draft { kind, data, ephemeral: false, agent: self.agent, item: None });
    }

    /// A durable event that a frame of either of two journals may bring, with the same id.
    pub(super) fn once_for(&mut self, item: ItemId, kind: &'static str, data: Value) {
        self.all.push(Draft { kind, data, ephemeral: false, agent: self.agent, item: Some(item) });
    }

    pub(super) fn ephemeral(&mut self, kind: &'static str, data: Value) {
        self.all.push(Draft { kind, data, ephemeral: true, agent: self.agent, item: None });
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Envelope {
    id: String,
    timestamp: String,
    parent_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_id: Option<SessionId>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) ephemeral: bool,
    #[serde(rename = "type")]
    kind: &'static str,
    data: Value,
}

/// Each event names the last durable one before it.
#[derive(Default)]
pub(super) struct Chain {
    last: Option<String>,
    pub(super) length: u64,
}

impl Chain {
    pub(super) fn seal(&mut self, root: SessionId, frame: &Frame, drafts: Drafts) -> Vec<Envelope> {
        // Counted apart, so that a durable id does not depend on the ephemeral events beside it.
        let mut counts = [0, 0];
        let seal = |Draft { kind, mut data, ephemeral, agent, item }| {
            let count = &mut counts[usize::from(ephemeral)];
            *count += 1;
            let id = uuid(&match item {
                Some(item) => format!("{agent}/{item}/{kind}"),
                None => format!("{}/{}/{kind}/{count}", frame.session, frame.seq),
            });
            let parent_id = self.last.clone();
            if !ephemeral {
                self.last = Some(id.clone());
                self.length += 1;
            }
            if let Some(fields) = data.as_object_mut() {
                fields.retain(|_, value| !value.is_null());
            }
            let timestamp = time(frame);
            let agent_id = (agent != root).then_some(agent);
            Envelope { id, timestamp, parent_id, agent_id, ephemeral, kind, data }
        };
        drafts.all.into_iter().map(seal).collect()
    }
}

pub(super) fn time(frame: &Frame) -> String {
    format!("{:.3}", frame.ts)
}

/// A UUID of version 4 whose free bits are a hash of `name`.
pub(super) fn uuid(name: &str) -> String {
    let hash = BlobId::of(name.as_bytes());
    let hex = hash.as_str();
    format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..32])
}

pub(super) fn fresh_uuid() -> String {
    uuid(IntentId::generate().as_str())
}
