//! What clients ask of a session, and how it answers them.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::open::tagged;
use crate::{
    Activation, Answer, Code, Effort, Error, IntentId, InteractionId, Mode, Origin, Part, Rewind,
    TurnId, Work,
};

/// One write. It returns nothing: its outcome comes as an `intentAck` frame.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say the rest")]
pub enum Intent {
    /// Starts a turn, or waits for the running one.
    Submit(Input),
    /// Ends the running turn, and those of its sub-agents.
    Interrupt(Scope),
    /// Replies to an open question. The first answer wins.
    Answer { interaction: InteractionId, answer: Answer, activation: Activation },
    /// Takes back the queued input that was submitted under this id.
    Withdraw(IntentId),
    /// Changes settings at once, even during a turn.
    Configure(Settings),
    /// Takes back a turn and all after it. It is rejected during a turn.
    Rewind(Rewind),
    /// Undoes the last rewind that has not been undone.
    Redo,
    /// Summarises the history, dwelling on `focus`. It waits for a running turn.
    Compact { focus: Option<String> },
}

/// The settings that a client may change. One that is absent stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `PROVIDER/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// How hard the model thinks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// The permission mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
}

tagged! {
    /// During a turn, input waits in the queue; with `steer` it joins the turn at its next round.
    pub enum Input by "kind" {
        /// What a person typed.
        Text {
            text: String,
            #[serde(default, skip_serializing_if = "Not::not")]
            steer: bool,
        },
        /// Sent to the model as it is.
        Parts {
            parts: Vec<Part>,
            #[serde(default, skip_serializing_if = "Not::not")]
            steer: bool,
        },
        /// What a person typed, and then `parts` that go to the model as they are, such as piped
        /// text. Once `text` is expanded it becomes `Parts`, so no frame holds this case.
        #[schemars(skip)]
        Mixed {
            text: String,
            parts: Vec<Part>,
            #[serde(default, skip_serializing_if = "Not::not")]
            steer: bool,
        },
    }
}

impl Input {
    /// Typed input that waits for its turn. Plugins expand `/name`, `@path` and `!command` in it.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), steer: false }
    }

    /// Whether it joins a running turn, and does not wait for the next.
    pub fn steers(&self) -> bool {
        match self {
            Self::Text { steer, .. } | Self::Parts { steer, .. } | Self::Mixed { steer, .. } => {
                *steer
            }
            Self::Unknown(_) => false,
        }
    }

    /// Its content as it was given, with nothing expanded.
    pub fn to_parts(&self) -> Vec<Part> {
        match self {
            Self::Text { text, .. } => vec![Part::text(text)],
            Self::Parts { parts, .. } => parts.clone(),
            Self::Mixed { text, parts, .. } => [&[Part::text(text)], &parts[..]].concat(),
            Self::Unknown(_) => Vec::new(),
        }
    }
}

tagged! {
    /// How much an interrupt ends.
    pub enum Scope by "kind" {
        /// The running turn. The queue goes on.
        Head,
        /// The queue too, whose entries are withdrawn.
        All,
        /// Only the queue's pause, if it has one. A running turn is left alone.
        Pause,
    }
}

tagged! {
    /// What became of an intent.
    pub enum Outcome by "kind" {
        /// Stored and waiting. A final outcome follows.
        Queued,
        TurnStarted { turn: TurnId },
        Applied,
        Rejected { code: Code, message: String },
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self::Rejected { message: error.explained(), code: error.code }
    }
}

/// Input that waits for its turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QueueEntry {
    /// The id that it was submitted under, and that [`Intent::Withdraw`] takes.
    pub intent: IntentId,
    /// Whole, so that it can be handed back.
    pub input: Input,
    /// Who submitted it.
    pub origin: Origin,
    /// What a plugin made of the input. Without it, the input is a plain prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
}
