//! Gates judge what a call would do, before it runs. The strictest verdict wins.

use std::fmt;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::open::tagged;
use crate::{Effect, ItemId, Label, Mode, Origin, SessionInfo};

/// A gate that panics or overruns its deadline counts as asking, under its name.
#[async_trait]
pub trait Gate: Send + Sync {
    /// Names it when it objects or fails.
    fn name(&self) -> &str;

    /// A gate with no opinion allows.
    async fn judge(&self, call: &Proposal) -> Verdict;

    /// Asked once it has objected: what else than its verdict's rules would get such a call past
    /// it.
    async fn remedies(&self, _call: &Proposal) -> Vec<Remedy> {
        Vec::new()
    }
}

/// A call that waits to be judged.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proposal {
    /// Its `config` has the mode and the rules that are in force.
    pub session: SessionInfo,
    /// The tool's name.
    pub tool: String,
    /// The arguments, as the tool will get them.
    pub input: Value,
    /// What the tool says that the call would do.
    pub effects: Vec<Effect>,
    /// What the tool calls it.
    pub label: Label,
    /// The call's own item.
    pub item: ItemId,
    /// Who asked for the call, when the model did not.
    pub origin: Option<Origin>,
    /// What plugins have made of the call, once they have been asked.
    pub interception: Option<Interception>,
}

/// When a plugin may [intercept](crate::Plugin::intercept) a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// No gate has judged it yet.
    BeforeGates,
    /// A person is about to be asked.
    BeforeQuestion,
}

/// What plugins make of a call. It is journaled with the call, so they are asked only once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Interception {
    /// From a plugin, the input to use instead. In a call, which then has that, the one it had first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    /// They count like those of gates.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objections: Vec<Objection>,
    /// It stands for a yes to an ordinary permission question.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub approves: bool,
}

impl Proposal {
    /// A call of the model's that is in no journal, as for a test.
    pub fn new(session: SessionInfo, tool: &str, input: Value, effects: Vec<Effect>) -> Self {
        let label = Label::infer(&input, &effects);
        Self {
            session,
            tool: tool.into(),
            input,
            effects,
            label,
            item: 0.into(),
            origin: None,
            interception: None,
        }
    }

    /// Whether a person on this machine typed the call. To ask them would only be to ask whether
    /// they meant it, so bingo's own gates allow such a call unless they deny it.
    pub fn is_typed_here(&self) -> bool {
        matches!(self.origin, Some(Origin::User { remote: false, .. }))
    }

    /// Whether such a person typed the call, now or as an order for later, like a goal's check.
    pub fn is_ordered_here(&self) -> bool {
        self.is_typed_here() || matches!(self.origin, Some(Origin::Plugin { approved: true, .. }))
    }
}

/// What a gate says of a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It has no objection. Another gate still may.
    Allow,
    /// The call waits for a person's answer.
    Ask {
        /// Shown with the question.
        reason: String,
        /// Allow rules that would cover the parts that asked, and no more. None if no rule can.
        rules: Vec<String>,
    },
    /// The reason goes to the model.
    Deny {
        /// Say what to do instead.
        reason: String,
    },
}

/// What one gate has against a call. `Display` gives the reason, and names a rule that gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Objection {
    /// Its [`Gate::name`].
    pub gate: String,
    /// Otherwise it wants the user asked.
    pub denies: bool,
    /// As the gate's verdict gave it.
    pub reason: String,
    /// Any one of them would get such a call past this gate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remedies: Vec<Remedy>,
}

tagged! {
    /// A change of settings that lifts an objection.
    pub enum Remedy by "kind" {
        /// Add these allow rules.
        Allow { rules: Vec<String> },
        /// Use this permission mode.
        Mode { mode: Mode },
        /// Switch this rule off.
        DisableRule { name: String },
    }
}

impl Objection {
    /// The rule that objects, if it is one.
    pub fn rule(&self) -> Option<&str> {
        self.remedies.iter().find_map(|remedy| match remedy {
            Remedy::DisableRule { name } => Some(name.as_str()),
            _ => None,
        })
    }
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        self.rule().map_or(Ok(()), |name| write!(f, " (rule `{name}`)"))
    }
}

impl Verdict {
    /// A denial beats a question, which beats an allowance. Two questions become one.
    #[must_use]
    pub fn strictest(self, other: Self) -> Self {
        match (self, other) {
            (deny @ Self::Deny { .. }, _) | (_, deny @ Self::Deny { .. }) => deny,
            (Self::Allow, verdict) | (verdict, Self::Allow) => verdict,
            (Self::Ask { reason, mut rules }, Self::Ask { reason: also, rules: more }) => {
                rules.extend(more);
                Self::Ask { reason: format!("{reason}; {also}"), rules }
            }
        }
    }
}
