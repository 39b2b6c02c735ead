//! Frames: everything that happens in a session, in order.

use std::ops::Not;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::open::{tagged, words};
use crate::{
    Answer, Code, ContextUsage, IntentId, Interaction, InteractionId, InterruptReason, Item,
    ItemId, Level, Origin, Outcome, QueueEntry, Seq, SessionConfig, SessionId, SessionKind, TurnId,
    Usage,
};

/// One event, with its place in a session's stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Frame {
    /// Durable and ephemeral frames share one counter.
    pub seq: Seq,
    /// When it happened. Order frames by `seq`, since a clock can go back.
    #[serde(serialize_with = "with_milliseconds")]
    #[schemars(with = "String")]
    pub ts: Timestamp,
    /// Whose stream it is in. Under a tree attachment, that may be a descendant.
    pub session: SessionId,
    /// The intent that this frame carries out or answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<IntentId>,
    /// What happened.
    pub event: Event,
}

/// A fixed width lets readers compare times as text.
fn with_milliseconds<S: serde::Serializer>(time: &Timestamp, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&format_args!("{time:.3}"))
}

tagged! {
    /// What happened. The journal keeps all but the ephemeral ones.
    pub enum Event by "type" {
        /// The whole summary, which replaces the one before.
        SessionUpdated {
            summary: Summary,
            /// A process has just taken the session up. This clears the signals.
            #[serde(default, skip_serializing_if = "Not::not")]
            opened: bool,
        },
        /// The holder let go cleanly. The session can be opened again.
        SessionClosed { reason: CloseReason },
        /// `inputs` are the intents that it runs.
        TurnStarted { turn: TurnId, inputs: Vec<IntentId>, origin: Origin },
        /// A request failed and will be sent again. The items that it began are dropped.
        TurnRetrying {
            turn: TurnId,
            attempt: u32,
            delay_ms: u64,
            dropped: Vec<ItemId>,
            reason: String,
        },
        /// What one request took.
        TurnUsage {
            turn: TurnId,
            model: String,
            duration_ms: u64,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            request_id: Option<String>,
            usage: Usage,
            /// The provider reported no usage, so bingo guessed it.
            #[serde(default, skip_serializing_if = "Not::not")]
            estimated: bool,
            context: ContextUsage,
        },
        /// It ended, well or not. `usage` is that of the whole turn.
        TurnCompleted { turn: TurnId, usage: Usage, status: TurnStatus },
        /// It is open until its `itemCompleted`, unless a retry drops it.
        ItemStarted { item: Arc<Item> },
        /// The whole item, which replaces the one with its id.
        ItemUpdated { item: Arc<Item> },
        /// An item that is whole at once has no `itemStarted` before this.
        ItemCompleted { item: Arc<Item> },
        /// Ephemeral. Overwrites the item's text from `offset`, in UTF-8 bytes, to its end.
        ItemDelta { item: ItemId, kind: DeltaKind, offset: usize, data: String },
        /// Repeats the deltas of the last second, so that a crash keeps them. It overwrites as they do.
        TextStored { item: ItemId, kind: DeltaKind, offset: usize, data: String },
        /// Input began or ceased to wait for its turn.
        QueueChanged { joined: Vec<QueueEntry>, left: Vec<IntentId> },
        /// No queued input starts, since it would meet the failure that `code` and `message` name.
        QueuePaused {
            code: Code,
            message: String,
            /// When it goes on by itself, if the failure is one that passes.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            #[schemars(with = "Option<String>")]
            until: Option<Timestamp>,
        },
        /// The pause is over.
        QueueResumed,
        /// A call waits for a client's answer.
        InteractionOpened { interaction: Interaction },
        /// The first answer, which is the one that counts.
        InteractionResolved { id: InteractionId, answer: Answer, by: Origin },
        /// The question was closed with no answer.
        InteractionCancelled { id: InteractionId, reason: InterruptReason },
        /// Every intent gets one. After `queued`, a second gives the final outcome.
        IntentAck { intent: IntentId, outcome: Outcome },
        /// For the model, `summary` now stands for every item up to `boundary` that is not `kept`.
        Compacted {
            boundary: ItemId,
            kept: Vec<ItemId>,
            summary: String,
            tokens_before: u64,
            tokens_after: u64,
            usage: Usage,
        },
        /// For the model, the long results of the calls up to `through` are now stubs.
        Elided { through: ItemId, tokens_before: u64, tokens_after: u64 },
        /// `to_turn` and all that came after it have left the view and the context.
        Rewound {
            to_turn: TurnId,
            dropped: Vec<ItemId>,
            /// The model's history as it was, if this undoes a compaction or an elision.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            restored: Option<Box<Restored>>,
            #[serde(default)]
            tokens_after: u64,
        },
        /// The rewind to `to_turn` is undone: its turns are back, with these items.
        Redone {
            to_turn: TurnId,
            items: Vec<Arc<Item>>,
            /// The model's history as it was, if those turns had compacted it.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            restored: Option<Box<Restored>>,
            tokens_after: u64,
        },
        /// Holds only what changed. Apply it with [`SessionConfig::merge`].
        ConfigChanged { config: SessionConfig },
        /// What `catalog/read` gives under `kind` has changed.
        CatalogChanged { kind: String },
        /// Ephemeral.
        Notice { level: Level, code: Code, text: String },
        /// The whole of one piece of a plugin's state.
        Extension { plugin: String, kind: String, payload: Value },
        /// Ephemeral. Like an extension, but removed by `null` and gone after a resume.
        Signal { plugin: String, kind: String, payload: Value },
        /// Ephemeral. This subscription fell behind and ends here, having missed `from` to `to`.
        Lagged { from: Seq, to: Seq },
    }
}

impl Event {
    /// Whether the journal keeps it.
    pub fn is_durable(&self) -> bool {
        !matches!(
            self,
            Self::ItemDelta { .. }
                | Self::Notice { .. }
                | Self::Signal { .. }
                | Self::Lagged { .. }
        )
    }

    /// The item that it starts, updates or completes.
    pub fn item(&self) -> Option<&Arc<Item>> {
        match self {
            Self::ItemStarted { item }
            | Self::ItemUpdated { item }
            | Self::ItemCompleted { item } => Some(item),
            _ => None,
        }
    }
}

/// A history for the model, whole, so that a reducer need not keep what a compaction took away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restored {
    /// What stands for the part that an earlier compaction took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// As in the last `elided` before then.
    #[serde(default, rename = "elidedThrough", skip_serializing_if = "Option::is_none")]
    pub elided_through: Option<ItemId>,
    /// What follows the summary, oldest first.
    pub items: Vec<Arc<Item>>,
}

/// What a list of sessions shows of each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// Minted once. A fork has its own.
    pub id: SessionId,
    /// The client's own name for it, unique in the store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// What people know it by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The folder that its tools work in.
    pub cwd: PathBuf,
    /// `PROVIDER/NAME`. A room has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Only a sub-agent has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    /// The tokens that it has spent so far.
    pub usage: Usage,
    /// It was at work when this was written. [`Listing::state`](crate::Listing::state) says whether it still is.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub running: bool,
    /// A question is open.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub asking: bool,
    /// From this time on it has something to do, if a process opens it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub due: Option<Timestamp>,
}

impl Summary {
    /// What it does with its input.
    pub fn kind(&self) -> SessionKind {
        SessionKind::of(self.model.as_deref())
    }

    /// Whether its [`Self::kind`] is a room.
    pub fn is_room(&self) -> bool {
        self.kind() == SessionKind::Room
    }

    /// A session with no key, title, model or parent, that has spent nothing.
    pub fn new(id: SessionId, cwd: PathBuf) -> Self {
        Self {
            id,
            key: None,
            title: None,
            cwd,
            model: None,
            parent: None,
            usage: Usage::default(),
            running: false,
            asking: false,
            due: None,
        }
    }
}

/// The call that started a sub-agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parent {
    /// The session that made the call.
    pub session: SessionId,
    /// The call, or in a room the post.
    pub item: ItemId,
}

tagged! {
    /// How a turn ended.
    pub enum TurnStatus by "kind" {
        Completed { stop: Stop },
        Interrupted,
        Failed {
            code: Code,
            message: String,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            http_status: Option<u16>,
        },
    }
}

words! {
    /// Why the model had no more to say.
    pub enum Stop {
        End = "end",
        Length = "length",
        Refusal = "refusal",
        /// Its reply had no text and no call, also when it was asked again.
        Empty = "empty",
    }
}

words! {
    /// Which of an item's texts a delta writes to.
    pub enum DeltaKind {
        Text = "text",
        Reasoning = "reasoning",
        /// Replaces a running call's `progress`.
        Tail = "tail",
    }
}

words! {
    /// Why a holder let go of a session.
    pub enum CloseReason {
        /// It was idle and its last client had left.
        Detached = "detached",
        Shutdown = "shutdown",
    }
}
