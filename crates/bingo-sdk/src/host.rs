//! What a surface is handed: intents go in, frames come out.

use std::ops::Not;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Activation, Answer, BlobId, Code, Command, Cursors, Error, Event, Frame, Input, Intent,
    IntentId, InteractionId, Item, ItemId, Listing, Mode, Origin, Part, Result, Scope, Seq,
    SessionId, SessionState, ToolDefinition, TurnId,
};

/// A subscription. It ends after `lagged`, after its attachment closes, and with its session.
pub type Frames = BoxStream<'static, Arc<Frame>>;

/// The way to sessions, whether they run in this process or in another.
#[async_trait]
pub trait Host: Send + Sync {
    /// Subscribes and then opens, so the snapshot holds the stored history and nothing is missed:
    /// what opening itself causes comes as frames.
    async fn open(&self, selector: Selector, options: OpenOptions) -> Result<Attachment>;

    /// The most recently written first.
    async fn list(&self) -> Result<Vec<Listing>>;

    /// The newest items up to `until`, or up to the end. It opens nothing.
    async fn history(&self, session: SessionId, until: Option<ItemId>) -> Result<History>;

    /// The state as of the last stored frame. It opens nothing, and only a host with a store has
    /// it.
    async fn peek(&self, _session: SessionId) -> Result<SessionState> {
        Err(Error::new(Code::Internal, "this host cannot read a session that it has not opened"))
    }

    /// Copies a session, up to the end of `turn` or else whole, into a new one that is not opened.
    /// The copy has the present settings, and neither the key nor the queue.
    async fn fork(&self, session: SessionId, turn: Option<TurnId>) -> Result<SessionId>;

    /// With its descendants. Ends them first if this host holds them.
    async fn delete(&self, session: SessionId) -> Result<()>;

    /// The bytes that an item names, such as an image or a long output.
    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>>;

    /// What an open session can use, or else what a new one could.
    async fn catalog(&self, session: Option<SessionId>) -> Result<Catalog>;

    /// Interrupts and closes every session. Their queues are kept.
    async fn shutdown(&self);

    /// Whether other processes have a part in a session that is open through this host.
    fn sharing(&self, _session: SessionId) -> Sharing {
        Sharing::Alone
    }

    /// Call it before [`Self::shutdown`] to let the turns that other processes follow finish.
    /// No queued input starts meanwhile: it is left to whoever takes the session over.
    async fn hand_over(&self) {}
}

/// This process's part in a session that others may have open too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sharing {
    /// No other process is attached.
    Alone,
    /// This process runs the session, and others are attached to it.
    Holder,
    /// Another process runs the session.
    Guest,
}

/// One client's hold on a session. Dropping it detaches.
#[async_trait]
pub trait Session: Send + Sync {
    /// The session that was opened, which under a tree attachment is the root.
    fn id(&self) -> SessionId;

    /// Never waits. Intents are decided in the order sent, and each gets an `intentAck`.
    /// One whose id was seen before gets its latest outcome again, and does nothing.
    fn send(&self, id: IntentId, intent: Intent);

    /// Opens the next subscription, which ends the one before: the durable frames past `since`,
    /// then the text of each running item and each signal under fresh `seq`s, then the stream.
    fn events_since(&self, since: Seq) -> Frames;

    /// Like [`Self::events_since`], with a place in each session of a tree. One that is not named
    /// comes from its first frame.
    fn tree_since(&self, since: Cursors) -> Frames {
        self.events_since(since.get(&self.id()).copied().unwrap_or(0))
    }

    /// The state now. It leaves the subscription as it is.
    async fn snapshot(&self) -> Result<SessionState>;

    /// Replaces one piece of a plugin's state, and returns once that is stored. `null` removes it.
    async fn extend(&self, plugin: &str, kind: &str, payload: Value) -> Result<()>;

    /// Like [`Self::extend`], but it is never stored, and is gone when the session closes.
    async fn signal(&self, plugin: &str, kind: &str, payload: Value) -> Result<()>;

    /// Checks and stores an image, and gives the part to submit.
    async fn store_image(&self, bytes: Vec<u8>) -> Result<Part>;

    /// Detaches, once the intents sent before are decided. A running turn goes on. An idle session
    /// with no other client closes, and this subscription still carries its `sessionClosed`.
    async fn close(&self);

    /// Sends [`Intent::Submit`].
    fn submit(&self, id: IntentId, input: Input) {
        self.send(id, Intent::Submit(input));
    }

    /// Sends [`Intent::Interrupt`].
    fn interrupt(&self, id: IntentId, scope: Scope) {
        self.send(id, Intent::Interrupt(scope));
    }

    /// Sends [`Intent::Answer`].
    fn answer(
        &self,
        id: IntentId,
        interaction: InteractionId,
        answer: Answer,
        activation: Activation,
    ) {
        self.send(id, Intent::Answer { interaction, answer, activation });
    }
}

/// What opening a session gives: a way in, the state so far, and all that follows.
pub struct Attachment {
    /// Takes intents.
    pub session: Arc<dyn Session>,
    /// [`SessionState::apply`] keeps it up to date with `frames`.
    pub snapshot: SessionState,
    /// Every frame after the snapshot.
    pub frames: Frames,
}

impl Attachment {
    /// The same attachment with frames that never end in `lagged`: they catch up from the journal.
    #[must_use]
    pub fn self_healing(self) -> Self {
        let start = (Arc::downgrade(&self.session), self.frames, self.snapshot.seq);
        let frames = stream::unfold(start, |(session, mut frames, since)| async move {
            loop {
                let frame = frames.next().await?;
                let seq = frame.seq;
                match frame.event {
                    Event::Lagged { .. } => frames = session.upgrade()?.events_since(since),
                    _ => return Some((frame, (session, frames, seq))),
                }
            }
        });
        Self { frames: frames.fuse().boxed(), ..self }
    }
}

/// Which session to open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say the rest")]
pub enum Selector {
    /// A new one.
    Create { spec: Spec },
    /// The one with this id, whether it is stored or open.
    ById { id: SessionId },
    /// The one that was created with this [`Spec::key`].
    ByKey { key: String },
    /// The folder's most recently written session.
    Latest { cwd: PathBuf },
}

/// A session to create.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spec {
    /// The folder that its tools work in.
    pub cwd: PathBuf,
    /// The client's own name for it: any string, unique in the store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// `PROVIDER/NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Without it, the host's own default holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// It has no model, and each input is a post.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub room: bool,
}

/// How one client attaches.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OpenOptions {
    /// Who this client's intents come from.
    pub origin: Origin,
    /// Where a stored session goes on if its own folder is gone. Without it, that is an error.
    pub fallback_cwd: Option<PathBuf>,
    /// The frames are those of the whole tree, in the order in which they happened: every live or
    /// later descendant from its first frame, and a finished one's last `sessionUpdated`.
    /// They never end in `lagged`. Fold them with a [`TreeState`](crate::TreeState).
    pub children: bool,
    /// Somebody is there to answer questions. While a client without it is attached, a notice with
    /// the code `attended` or `unattended` says whether another can answer the open ones.
    pub answers: bool,
    /// This client starts no unfinished work and no alarm by opening the session, as when it has
    /// only a command to run. They wait for a prompt, an answer or another client.
    pub dormant: bool,
}

impl OpenOptions {
    /// A client that answers questions, and follows this session alone.
    pub fn new(origin: Origin) -> Self {
        Self { origin, fallback_cwd: None, children: false, answers: true, dormant: false }
    }
}

/// A page of items, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct History {
    /// No more than fit in [`SNAPSHOT_ITEMS`](crate::limits::SNAPSHOT_ITEMS).
    pub items: Vec<Arc<Item>>,
    /// The cursor for the page before this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<ItemId>,
}

impl History {
    /// Without `earlier`, it is the session's first page.
    pub fn new(items: Vec<Arc<Item>>, earlier: Option<ItemId>) -> Self {
        Self { items, earlier }
    }
}

/// The tools, models and commands that a session can use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Catalog {
    /// As the model would be offered them.
    pub tools: Vec<ToolDefinition>,
    /// The known models that can be called, as `PROVIDER/NAME`.
    pub models: Vec<String>,
    /// What may follow a `/` in typed input.
    #[serde(default)]
    pub commands: Vec<Command>,
}

impl Catalog {
    /// For a [`Host`] to answer with.
    pub fn new(tools: Vec<ToolDefinition>, models: Vec<String>, commands: Vec<Command>) -> Self {
        Self { tools, models, commands }
    }
}
