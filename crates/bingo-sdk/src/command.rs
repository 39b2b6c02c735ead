//! What typed input means. Plugins expand `/name`, `@path` and `!command`, and the kernel carries
//! out what they say.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::open::tagged;
use crate::{
    BlobId, Catalog, ContextView, Frame, ModelInfo, Origin, Outline, Part, Result, Rewind, Seq,
    SessionConfig, SessionInfo, SessionState, Summary, TurnId, View,
};

/// A `/name`, as help and completion show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Command {
    /// Without the slash.
    pub name: String,
    /// Such as `[turn]`. Empty if it takes none.
    pub arguments: String,
    /// One line, for a list of commands.
    pub description: String,
}

impl Command {
    /// In the order in which help shows them.
    pub fn new(
        name: impl Into<String>,
        arguments: impl Into<String>,
        description: impl Into<String>,
    ) -> Self {
        Self { name: name.into(), arguments: arguments.into(), description: description.into() }
    }
}

/// What a plugin makes of typed input.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "there is one at a time, and plugins write them")]
pub enum Expansion {
    /// Waits its turn like any prompt.
    Work(Work),
    /// Takes effect at once, even during a turn.
    Action(Action),
    /// Drops this turn and all after it. It is rejected during a turn.
    Rewind(TurnId),
    /// Like `Rewind`, but perhaps of one half, or only shown.
    RewindWith(Rewind),
    /// Undoes the last rewind that has not been undone.
    Redo,
    /// Starts an empty session with the same settings. The `action` item names it.
    NewSession,
    /// Replaces one piece of the plugin's stored state at once, and then goes on as `then`.
    /// After a crash between the two, the input may be expanded again.
    Extend {
        /// Names the piece among those of the plugin that answered.
        kind: String,
        /// `null` removes it.
        payload: Value,
        /// What the input stands for besides.
        then: Box<Self>,
    },
}

tagged! {
    /// What an input stands for. It waits in the queue with it, so it is expanded only once.
    pub enum Work by "kind" {
        /// The model gets the input, then `more`, then the results of `calls`.
        Prompt {
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            more: Vec<Part>,
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            calls: Vec<CallRequest>,
        },
        /// A turn with no request. The model sees the results in the next one.
        Calls { calls: Vec<CallRequest> },
        /// The input enters the history, and no turn begins or goes on for it. So does each post.
        Note,
        /// Summarises the history, dwelling on `focus`.
        Compact {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            focus: Option<String>,
        },
    }
}

/// A call on behalf of whoever gave the input. It passes the gates like any other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CallRequest {
    /// The tool's name.
    pub name: String,
    /// What the tool's [`input_schema`](crate::ToolDefinition::input_schema) describes.
    pub input: Value,
    /// The plugin that asks, if the call comes from a file and nobody has typed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
}

impl CallRequest {
    /// A call to the tool `name`.
    pub fn new(name: impl Into<String>, input: Value) -> Self {
        Self { name: name.into(), input, plugin: None }
    }
}

/// Something to show, and perhaps to change.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Action {
    /// The command, without the slash.
    pub name: String,
    /// What clients show. The model does not see it.
    pub view: View,
    /// A change to the session's settings.
    pub config: SessionConfig,
    /// A new title for the session.
    pub title: Option<String>,
}

impl Action {
    /// One that only shows `view`.
    pub fn new(name: impl Into<String>, view: View) -> Self {
        Self { name: name.into(), view, config: SessionConfig::default(), title: None }
    }
}

/// What a plugin may find out about a session. Nothing is fetched until it is asked for.
#[async_trait]
pub trait SessionReader: Send + Sync {
    /// Its id, folder and settings, which need no fetching.
    fn session(&self) -> &SessionInfo;

    /// Who sent the input that is being expanded.
    fn sender(&self) -> Option<&Origin> {
        None
    }

    /// Whether any of its sub-agents is open, and so may yet report.
    async fn has_open_children(&self) -> bool {
        false
    }

    /// What a client that attached now would be given.
    async fn snapshot(&self) -> Result<SessionState>;

    /// What the model would be sent now.
    async fn context(&self) -> Result<Arc<ContextView>>;

    /// The durable frames past `after`.
    fn journal(&self, after: Seq) -> BoxStream<'static, Result<Frame>>;

    /// Reads the whole journal. The writes include those of sub-agents.
    async fn outline(&self) -> Result<Outline>;

    /// Like [`Self::outline`] but with no writes, and so without reading the journal.
    async fn turns(&self) -> Result<Outline> {
        self.outline().await
    }

    /// A `seq` to give to [`Self::journal`], to read this turn and all after it. Some earlier
    /// frames may come too.
    async fn before(&self, _turn: TurnId) -> Result<Seq> {
        Ok(0)
    }

    /// Its sub-agents and theirs, as last stored, each after its parent.
    async fn descendants(&self) -> Result<Vec<Summary>>;

    /// The tools, models and commands that it can use.
    async fn catalog(&self) -> Catalog;

    /// What a file held before a call wrote it.
    async fn checkpoint(&self, blob: &BlobId) -> Result<Vec<u8>>;

    /// Like [`Self::checkpoint`], given what the file holds now. A checkpoint stores no secret, so
    /// one that is not set any more can only come from there.
    async fn checkpoint_of(&self, blob: &BlobId, _present: &[u8]) -> Result<Vec<u8>> {
        self.checkpoint(blob).await
    }

    /// Checks that `PROVIDER/NAME` can be called.
    fn model(&self, model: &str) -> Result<ModelInfo>;
}
