//! The first reducer: what every client shows, and the kernel's own snapshot.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Body, Code, ContextUsage, DeltaKind, Error, Event, Frame, IntentId, Interaction, Item, ItemId,
    Origin, QueueEntry, Seq, SessionConfig, SessionId, SessionInfo, Summary, Transcript, TurnId,
    TurnStatus, Usage,
};

/// Payloads by plugin, then by kind.
pub type PluginState = BTreeMap<String, BTreeMap<String, Value>>;

/// A session as of frame `seq`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SessionState {
    /// The last frame that was applied, and so where to go on from.
    pub seq: Seq,
    /// From the latest `sessionUpdated`.
    pub summary: Summary,
    /// The open ones, and the newest finished ones that fit.
    pub items: Transcript,
    /// The newest item that no longer fits in `items`: the cursor for reading history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<ItemId>,
    /// An idle session has none.
    pub turn: Option<Turn>,
    /// Why the last turn failed, until the next one starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Error>,
    /// The input that waits, oldest first.
    pub queue: Vec<QueueEntry>,
    /// Why the queue is paused, if it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<Error>,
    /// The questions that wait for an answer.
    pub interactions: Vec<Interaction>,
    /// How full the model's window is.
    pub context: ContextUsage,
    /// Every change so far, merged.
    pub config: Arc<SessionConfig>,
    /// The state that plugins have stored.
    pub extensions: PluginState,
    /// The state of plugins that lasts only while the session is open.
    pub signals: PluginState,
}

/// The turn that is running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say the rest")]
pub struct Turn {
    pub id: TurnId,
    pub inputs: Vec<IntentId>,
    pub origin: Origin,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    pub usage: Usage,
    /// How often the current request has been retried.
    pub retries: u32,
}

impl SessionState {
    /// The state before the first frame.
    pub fn new(id: SessionId) -> Self {
        Self {
            seq: 0,
            summary: Summary::new(id, PathBuf::new()),
            items: Transcript::default(),
            earlier: None,
            turn: None,
            failure: None,
            queue: Vec::new(),
            paused: None,
            interactions: Vec::new(),
            context: ContextUsage::default(),
            config: Arc::default(),
            extensions: PluginState::new(),
            signals: PluginState::new(),
        }
    }

    /// The part that tools, gates and plugins are shown.
    pub fn info(&self) -> SessionInfo {
        let Summary { id, cwd, parent, .. } = &self.summary;
        SessionInfo {
            id: *id,
            cwd: cwd.clone(),
            config: self.config.clone(),
            parent: *parent,
            extensions: Arc::new(self.extensions.clone()),
        }
    }

    /// Why the input that was submitted as `intent` does not start, if it is in a paused queue.
    pub fn pause_holding(&self, intent: &IntentId) -> Option<&Error> {
        self.paused.as_ref().filter(|_| self.queue.iter().any(|entry| entry.intent == *intent))
    }

    /// Takes one step. A frame that is not past `seq` was applied before, and changes nothing.
    pub fn apply(&mut self, frame: &Frame) {
        if frame.seq <= self.seq {
            return;
        }
        match &frame.event {
            // Each ends a subscription after frames that it never got, which the next must bring.
            Event::Lagged { .. } | Event::Notice { code: Code::SessionLost, .. } => return,
            Event::SessionUpdated { summary, opened } => {
                self.summary = summary.clone();
                if *opened {
                    self.signals.clear();
                }
            }
            Event::TurnStarted { turn, inputs, origin } => {
                self.failure = None;
                self.turn = Some(Turn {
                    id: *turn,
                    inputs: inputs.clone(),
                    origin: origin.clone(),
                    started_at: frame.ts,
                    usage: Usage::default(),
                    retries: 0,
                });
            }
            Event::TurnRetrying { attempt, dropped, .. } => {
                dropped.iter().for_each(|&id| self.items.remove(id));
                if let Some(turn) = &mut self.turn {
                    turn.retries = *attempt;
                }
            }
            Event::TurnUsage { usage, context, .. } => {
                self.spend(*usage);
                self.context = *context;
            }
            Event::TurnCompleted { status, .. } => {
                self.turn = None;
                if let TurnStatus::Failed { code, message, .. } = status {
                    self.failure = Some(Error::new(code.clone(), message));
                }
            }
            Event::ItemStarted { item } | Event::ItemCompleted { item } => self.put(item),
            Event::ItemUpdated { item } => {
                if self.items.get(item.id).is_some() {
                    self.put(item);
                }
            }
            Event::ItemDelta { item, kind, offset, data }
            | Event::TextStored { item, kind, offset, data } => {
                if let Some(item) = self.items.open_mut(*item) {
                    item.overwrite(kind, *offset, data);
                }
            }
            Event::QueueChanged { joined, left } => {
                self.queue.retain(|entry| !left.contains(&entry.intent));
                self.queue.extend_from_slice(joined);
            }
            Event::QueuePaused { code, message, .. } => {
                self.paused = Some(Error::new(code.clone(), message));
            }
            Event::QueueResumed => self.paused = None,
            Event::InteractionOpened { interaction } => self.interactions.push(interaction.clone()),
            Event::InteractionResolved { id, .. } | Event::InteractionCancelled { id, .. } => {
                self.interactions.retain(|interaction| interaction.id != *id);
            }
            Event::Compacted { tokens_after, usage, .. } => {
                self.spend(*usage);
                self.context.used = *tokens_after;
            }
            Event::Elided { tokens_after, .. } => self.context.used = *tokens_after,
            Event::Rewound { dropped, tokens_after, .. } => {
                dropped.iter().for_each(|&id| self.items.remove(id));
                self.context.used = *tokens_after;
            }
            Event::Redone { items, tokens_after, .. } => {
                items.iter().for_each(|item| self.put(item));
                self.context.used = *tokens_after;
            }
            Event::ConfigChanged { config } => {
                Arc::make_mut(&mut self.config).merge(config);
                self.summary.model.clone_from(&self.config.model);
            }
            Event::Extension { plugin, kind, payload } => {
                set(&mut self.extensions, plugin, kind, payload);
            }
            Event::Signal { plugin, kind, payload } => {
                set(&mut self.signals, plugin, kind, payload)
            }
            Event::SessionClosed { .. } => self.signals.clear(),
            Event::IntentAck { .. }
            | Event::CatalogChanged { .. }
            | Event::Notice { .. }
            | Event::Unknown(_) => {}
        }
        self.seq = frame.seq;
    }

    fn put(&mut self, item: &Arc<Item>) {
        self.earlier = self.earlier.max(self.items.put(item.clone()));
    }

    fn spend(&mut self, usage: Usage) {
        self.summary.usage += usage;
        if let Some(turn) = &mut self.turn {
            turn.usage += usage;
            turn.retries = 0;
        }
    }
}

impl Item {
    /// Applies an `itemDelta` or a `textStored`.
    #[doc(hidden)]
    pub fn overwrite(&mut self, kind: &DeltaKind, offset: usize, data: &str) {
        match (kind, &mut self.body) {
            (DeltaKind::Text, Body::Assistant { text })
            | (DeltaKind::Reasoning, Body::Reasoning { text })
                if text.is_char_boundary(offset) =>
            {
                text.truncate(offset);
                text.push_str(data);
            }
            (DeltaKind::Tail, Body::ToolCall(call)) => call.progress = Some(data.to_owned()),
            _ => {}
        }
    }
}

fn set(state: &mut PluginState, plugin: &str, kind: &str, payload: &Value) {
    let kinds = state.entry(plugin.to_owned()).or_default();
    if payload.is_null() {
        kinds.remove(kind);
    } else {
        kinds.insert(kind.to_owned(), payload.clone());
    }
    if kinds.is_empty() {
        state.remove(plugin);
    }
}
