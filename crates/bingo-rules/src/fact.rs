//! Facts: what happened in a session, in the words that rules use.

use std::path::PathBuf;

use bingo_sdk::{Effect, Exit, ItemId, Label, Origin, Proposal, SessionId, Timestamp};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

pub(crate) const PROMPT_SUBMITTED: &str = "user.prompt_submitted";
pub(crate) const RESPONSE_STARTED: &str = "model.response_started";
pub(crate) const RESPONSE_COMPLETED: &str = "model.response_completed";
pub(crate) const TOOL_BEFORE: &str = "tool.before";
pub(crate) const TOOL_AFTER: &str = "tool.after";
pub(crate) const FILE_CHANGED: &str = "file.changed";
pub(crate) const RULE_ACTED: &str = "rule.acted";

/// As JSON it is `{id, ts, type, origin, session, payload}`.
#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    /// The id of the item that it comes from, and a suffix.
    pub id: String,
    pub ts: Timestamp,
    pub origin: Source,
    pub session: SessionId,
    pub payload: Payload,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    User,
    Agent,
    Tool,
    /// A rule did it, because of the fact `cause`. In JSON both are part of the payload.
    Proactive {
        rule: String,
        cause: Option<String>,
    },
    System,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Payload {
    PromptSubmitted {
        text: String,
    },
    ResponseStarted {},
    ResponseCompleted {
        text: String,
        claims_done: bool,
        /// A response with none is the model's last word.
        calls: usize,
    },
    ToolBefore {
        tool: String,
        input: Value,
        effects: Vec<Effect>,
    },
    ToolAfter(Finished),
    FileChanged {
        path: PathBuf,
        /// Another command ran at the same time, and may have done it.
        uncertain: bool,
    },
    RuleActed {
        /// `ask`, `deny`, `tell`, `note` or `stop`.
        action: &'static str,
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Finished {
    pub tool: String,
    #[serde(skip)]
    pub label: Label,
    pub input: Value,
    pub effects: Vec<Effect>,
    pub result: String,
    pub failed: bool,
    /// The statuses of the checks in a shell line, which the line's own may hide.
    pub exits: Vec<Exit>,
    /// False for a call that was denied, malformed or never reached.
    pub ran: bool,
    /// It neither failed nor succeeded.
    pub interrupted: bool,
    /// The user typed it, as in `!cargo test`.
    pub by_user: bool,
}

impl Finished {
    /// The shell line, if it ran one.
    pub fn command(&self) -> Option<&str> {
        self.label.command().filter(|_| self.ran)
    }
}

impl Fact {
    /// The types that bingo gives.
    pub const TYPES: &[&str] = &[
        PROMPT_SUBMITTED,
        RESPONSE_STARTED,
        RESPONSE_COMPLETED,
        TOOL_BEFORE,
        TOOL_AFTER,
        FILE_CHANGED,
        RULE_ACTED,
    ];

    /// Its `type`.
    pub fn kind(&self) -> &'static str {
        match self.payload {
            Payload::PromptSubmitted { .. } => PROMPT_SUBMITTED,
            Payload::ResponseStarted {} => RESPONSE_STARTED,
            Payload::ResponseCompleted { .. } => RESPONSE_COMPLETED,
            Payload::ToolBefore { .. } => TOOL_BEFORE,
            Payload::ToolAfter(_) => TOOL_AFTER,
            Payload::FileChanged { .. } => FILE_CHANGED,
            Payload::RuleActed { .. } => RULE_ACTED,
        }
    }

    pub fn is_proactive(&self) -> bool {
        matches!(self.origin, Source::Proactive { .. })
    }

    /// The `tool.before` that the journal will give for `call`, but for its time.
    pub(crate) fn proposed(call: &Proposal, ts: Timestamp) -> Self {
        let Proposal { tool, input, effects, .. } = call;
        Self {
            id: before_id(call.item),
            ts,
            origin: call.origin.as_ref().map_or(Source::Agent, Source::from),
            session: call.session.id,
            payload: Payload::ToolBefore {
                tool: tool.clone(),
                input: input.clone(),
                effects: effects.clone(),
            },
        }
    }
}

pub(crate) fn before_id(call: ItemId) -> String {
    format!("{call}.before")
}

impl Serialize for Fact {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut payload = serde_json::to_value(&self.payload).map_err(serde::ser::Error::custom)?;
        let origin = match &self.origin {
            Source::User => "user",
            Source::Agent => "agent",
            Source::Tool => "tool",
            Source::System => "system",
            Source::Proactive { rule, cause } => {
                payload["rule"] = json!(rule);
                payload["cause"] = json!(cause);
                "proactive"
            }
        };
        let Self { id, session, .. } = self;
        let ts = format!("{:.3}", self.ts);
        let kind = self.kind();
        let mut fact =
            json!({"id": id, "ts": ts, "type": kind, "origin": origin, "session": session});
        fact["payload"] = payload;
        fact.serialize(to)
    }
}

impl From<&Origin> for Source {
    fn from(origin: &Origin) -> Self {
        match origin {
            Origin::User { .. } => Self::User,
            Origin::Agent { .. } => Self::Agent,
            Origin::Tool { .. } => Self::Tool,
            Origin::Proactive { name, cause } => {
                Self::Proactive { rule: name.clone(), cause: cause.clone() }
            }
            _ => Self::System,
        }
    }
}
