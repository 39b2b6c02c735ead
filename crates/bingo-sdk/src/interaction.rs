//! Questions that a session puts to its clients. The first answer wins.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::open::{tagged, words};
use crate::{Effect, InteractionId, ItemId, Label, Objection, Preview, SessionId};

/// An open question, which any attached client may answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interaction {
    /// What an answer names.
    pub id: InteractionId,
    /// The call that waits for the answer. When bingo asks between rounds, no item has this id.
    pub item: ItemId,
    /// The descendant whose call that is, if it is not this session's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asker: Option<Asker>,
    /// It says which answers fit.
    #[serde(flatten)]
    pub question: Question,
}

/// The sub-agent that a question comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Asker {
    /// The session that has the waiting call.
    pub session: SessionId,
    /// What to call it before the user.
    pub name: String,
}

tagged! {
    /// What is asked.
    pub enum Question by "kind" {
        /// May this call run? Answer `allowOnce`, `allowSession`, `allowAlways` or `deny`.
        Permission {
            tool: String,
            input: Value,
            effects: Vec<Effect>,
            /// The reasons of the objections, as one text.
            reason: String,
            /// The allow rules that `allowSession` and `allowAlways` would add. When there are
            /// none, those answers allow this call alone.
            rules: Vec<String>,
            /// Those of every gate that asks.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            objections: Vec<Objection>,
            /// As in the call's item.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            label: Option<Label>,
            /// Where the tool makes none, show [`Preview::of_input`].
            #[serde(default, skip_serializing_if = "Option::is_none")]
            preview: Option<Box<Preview>>,
        },
        /// A tool asks the user something. Answer `text`, or `deny` to decline.
        Question { text: String, choices: Vec<String> },
    }
}

tagged! {
    /// A client's reply to a [`Question`].
    pub enum Answer by "kind" {
        AllowOnce,
        /// Also adds the question's rules to the session.
        AllowSession,
        /// Also saves them for later sessions in this project.
        AllowAlways,
        Deny {
            /// Passed on to the model.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            reason: Option<String>,
        },
        Text { text: String },
    }
}

words! {
    /// How an answer was given.
    pub enum Activation {
        Keyboard = "keyboard",
        Pointer = "pointer",
        Programmatic = "programmatic",
    }
}
