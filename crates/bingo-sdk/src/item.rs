//! Items: the things that a transcript is made of.

use std::collections::BTreeMap;
use std::ops::Not;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::open::{tagged, words};
use crate::{
    Activation, Answer, BlobId, Checkpoint, Code, IntentId, InteractionId, ItemId, RewindScope,
    SessionId, ToolCall, TurnId, View,
};

/// What providers need handed back with an item, such as a signature, by provider id.
pub type Meta = BTreeMap<String, Value>;

/// One entry of a transcript: a message, a thought, a tool call or a mark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    /// Items are in the order of their ids.
    pub id: ItemId,
    /// What happens between turns has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<TurnId>,
    /// Which of the turn's requests this belongs to, from 1. What comes before the first has 0.
    pub round: u32,
    /// See [`Self::is_open`].
    pub status: ItemStatus,
    /// When it was first journaled.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// When it ended, well or not. An open item has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub completed_at: Option<Timestamp>,
    /// The intent that this item carries out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intent: Option<IntentId>,
    /// Deltas add to its text while the item is open.
    pub body: Body,
    /// Clients can ignore it.
    #[serde(default)]
    pub meta: Meta,
}

impl Item {
    /// Whether it still waits for its `itemCompleted`.
    pub fn is_open(&self) -> bool {
        matches!(self.status, ItemStatus::Pending | ItemStatus::Running)
    }

    /// The blobs that it names.
    pub fn blobs(&self) -> Vec<&BlobId> {
        fn images(parts: &[Part]) -> impl Iterator<Item = &BlobId> {
            parts.iter().filter_map(|part| match part {
                Part::Image { blob, .. } => Some(blob),
                _ => None,
            })
        }
        match &self.body {
            Body::User { parts, .. } => images(parts).collect(),
            Body::ToolCall(call) => {
                let output = call.output.iter().flat_map(|out| images(&out.parts).chain(&out.blob));
                let checkpoints = call.files.iter().filter_map(|file| match &file.before {
                    Some(Checkpoint::Content { blob }) => Some(blob),
                    Some(Checkpoint::Workspace { copy }) => copy.as_ref(),
                    _ => None,
                });
                output.chain(checkpoints).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Its body, if that is a tool call.
    pub fn call(&self) -> Option<&ToolCall> {
        match &self.body {
            Body::ToolCall(call) => Some(call),
            _ => None,
        }
    }
}

words! {
    /// How far an item has come. The last three are final.
    pub enum ItemStatus {
        /// A call that has not been started, so it has done nothing.
        Pending = "pending",
        Running = "running",
        Completed = "completed",
        Failed = "failed",
        Interrupted = "interrupted",
    }
}

tagged! {
    /// What an item holds.
    pub enum Body by "kind" {
        /// Input for the model. One whose origin is not the user is a note.
        User { parts: Vec<Part>, origin: Origin },
        Assistant { text: String },
        Reasoning { text: String },
        ToolCall(Box<ToolCall>),
        /// What a command such as `/usage` did or found. The model does not see it.
        Action {
            name: String,
            view: View,
            /// The session that the client which asked should go on in, as after `/new`.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            session: Option<SessionId>,
        },
        /// A summary being written. It takes effect with the `compacted` event.
        Compaction {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            focus: Option<String>,
            /// Why it did not take effect.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            error: Option<String>,
        },
        /// Marks where turns were dropped, and says what became of the files.
        Rewind {
            to_turn: TurnId,
            view: View,
            /// Absent for both halves.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            scope: Option<RewindScope>,
            /// It undoes a rewind to that turn.
            #[serde(default, skip_serializing_if = "Not::not")]
            redo: bool,
        },
        Interruption { reason: InterruptReason },
        /// A notice that is worth keeping.
        Notice {
            level: Level,
            code: Code,
            text: String,
            /// The rule that gave it.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            origin: Option<Origin>,
        },
        QuestionAnswer(Receipt),
        PermissionReceipt(Receipt),
    }
}

tagged! {
    /// A piece of an input or of a tool's output.
    pub enum Part by "kind" {
        Text { text: String },
        Image { blob: BlobId, media_type: String },
    }
}

impl Part {
    /// A part of plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// The text of `parts`, a line apart, with a marker for each image.
    pub fn plain_text(parts: &[Self]) -> String {
        let texts = parts.iter().filter_map(|part| match part {
            Self::Text { text } => Some(text.as_str()),
            Self::Image { .. } => Some("[image]"),
            Self::Unknown(_) => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

tagged! {
    /// Who said or asked for something.
    pub enum Origin by "kind" {
        User {
            /// The client or the person.
            name: String,
            /// Not typed on the machine that runs the session.
            #[serde(default, skip_serializing_if = "Not::not")]
            remote: bool,
        },
        Agent { name: String },
        Tool { name: String },
        /// A rule.
        Proactive {
            name: String,
            /// The fact that made it act.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            cause: Option<String>,
        },
        /// A plugin that reviews the model's answers, such as that of goals.
        Plugin {
            name: String,
            /// A person on the machine that runs the session has ordered this call.
            #[serde(default, skip_serializing_if = "Not::not")]
            approved: bool,
        },
        /// bingo itself. The name is the topic of the note.
        System { name: String },
    }
}

impl Origin {
    /// The user's name in a headless run, which leaves once it has its answer.
    pub const HEADLESS: &str = "print";

    /// A user on the machine that runs the session.
    pub fn user(name: impl Into<String>) -> Self {
        Self::User { name: name.into(), remote: false }
    }
}

/// Who answered an interaction, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "the names say the rest")]
pub struct Receipt {
    pub interaction: InteractionId,
    /// The call that asked.
    pub item: ItemId,
    pub answer: Answer,
    pub by: Origin,
    pub activation: Activation,
}

words! {
    /// Why a turn or a question was cut short.
    pub enum InterruptReason {
        /// A client asked for it.
        User = "user",
        /// The session's holder stopped cleanly.
        Shutdown = "shutdown",
        /// The session's holder died.
        Crash = "crash",
        /// The call that asked a question ended without the answer.
        Done = "done",
    }
}

words! {
    /// How serious a notice is.
    pub enum Level {
        Info = "info",
        Warning = "warning",
        Error = "error",
    }
}
