//! The settings that travel with a session. No secret is among them.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::open::words;
use crate::{ItemId, Parent, PluginState, SessionId};

/// A session's settings, or a change to them: a field that is present replaces the one before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SessionConfig {
    /// `PROVIDER/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Without it, the provider's default holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// Overrides what the provider says of the model's window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
    /// The models to go on with, in order, while `model` cannot answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_models: Option<Vec<String>>,
    /// The most requests for one prompt, counting sub-agents. It ranks above the config files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rounds: Option<NonZeroU32>,
    /// The same for tokens, in and out together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<NonZeroU64>,
    /// The same for their cost, in millionths of a US dollar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_micro_dollars: Option<NonZeroU64>,
    /// Without it, [`Mode::Ask`] holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// Allow rules from flags and answers. Those in config files stay there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow: Option<Vec<String>>,
    /// Deny rules from flags.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deny: Option<Vec<String>>,
    /// Folders that count as part of the project, besides the session's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dirs: Option<Vec<PathBuf>>,
    /// The only tools that the session may use, by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toolset: Option<Vec<String>>,
    /// What the model is told about its job, besides the usual instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// The system prompt. It is set once: a section that changes later reaches the model as a note.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<Arc<[Section]>>,
    /// The tools that the model was last offered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Arc<[ToolDefinition]>>,
}

macro_rules! for_each_setting {
    ($step:ident) => {
        $step!(
            model,
            effort,
            context_window,
            fallback_models,
            max_rounds,
            max_tokens,
            max_micro_dollars,
            mode,
            allow,
            deny,
            dirs,
            toolset,
            role,
            system,
            tools
        )
    };
}

impl SessionConfig {
    /// Applies `change`.
    pub fn merge(&mut self, change: &Self) {
        macro_rules! replace {
            ($($field:ident),*) => {
                *self = Self { $($field: change.$field.clone().or(self.$field.take())),* }
            };
        }
        for_each_setting!(replace);
    }

    /// These settings alone, without the system prompt and the tools that were journaled with them.
    #[must_use]
    pub fn settings(&self) -> Self {
        Self { system: None, tools: None, ..self.clone() }
    }

    /// The part of this change that would alter `current`.
    #[must_use]
    #[doc(hidden)]
    pub fn differing_from(self, current: &Self) -> Self {
        macro_rules! keep_new {
            ($($field:ident),*) => {
                Self { $($field: self.$field.filter(|new| Some(new) != current.$field.as_ref())),* }
            };
        }
        for_each_setting!(keep_new)
    }

    /// A sub-agent's settings, with no more permission than its parent has.
    #[must_use]
    #[doc(hidden)]
    pub fn within(&self, parent: &Self) -> Self {
        let widest = parent.mode.clone().unwrap_or(Mode::Ask);
        let own = self.mode.clone().filter(|own| own.freedom() < widest.freedom());
        // In `ask` and `edits`, an allow rule would run a command outside the parent's sandbox.
        let own = own.filter(|own| widest != Mode::Auto || *own == Mode::Plan);
        let toolset = match (&self.toolset, &parent.toolset) {
            (Some(own), Some(all)) => {
                Some(own.iter().filter(|it| all.contains(it)).cloned().collect())
            }
            (own, all) => own.clone().or(all.clone()),
        };
        Self {
            mode: Some(own.unwrap_or(widest)),
            allow: parent.allow.clone(),
            deny: Some(parent.deny.iter().chain(&self.deny).flatten().cloned().collect()),
            dirs: parent.dirs.clone(),
            toolset,
            ..self.clone()
        }
    }
}

words! {
    /// How much a session may do without asking.
    pub enum Mode {
        /// Lets through reads inside the project and known read-only commands.
        Ask = "ask",
        /// Also lets through writes inside the project, except in `.git/` and `.bingo/`.
        Edits = "edits",
        /// Also lets through any command that runs in the sandbox.
        Auto = "auto",
        /// Denies whatever changes something.
        Plan = "plan",
        /// Asks nothing. Deny rules and other gates still hold.
        Bypass = "bypass",
    }
}

impl Mode {
    /// Orders the modes by how much they let through.
    #[doc(hidden)]
    pub fn freedom(&self) -> u8 {
        match self {
            Self::Plan => 0,
            Self::Edits => 2,
            Self::Auto => 3,
            Self::Bypass => 4,
            _ => 1,
        }
    }
}

words! {
    /// How hard the model should think.
    pub enum Effort {
        None = "none",
        Minimal = "minimal",
        Low = "low",
        Medium = "medium",
        High = "high",
        Xhigh = "xhigh",
        Max = "max",
    }
}

/// One topic of what the model is told before it starts, such as the date or `AGENTS.md`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Section {
    /// Tells it from other sections: a later one on this topic replaces it.
    pub topic: String,
    /// Empty when there is nothing to say, which withdraws what was said before.
    pub text: String,
}

impl Section {
    /// What to tell the model on `topic`.
    pub fn new(topic: impl Into<String>, text: impl Into<String>) -> Self {
        Self { topic: topic.into(), text: text.into() }
    }
}

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolDefinition {
    /// What the model calls it by.
    pub name: String,
    /// Tells the model when and how to use it.
    pub description: String,
    /// The JSON Schema of an object.
    pub input_schema: Value,
    /// The call that made it available, if it was not offered from the start. Some wires can
    /// add it there, and keep their cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loaded_by: Option<ItemId>,
}

impl ToolDefinition {
    /// `input_schema` must describe an object.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: Value,
    ) -> Self {
        Self { name: name.into(), description: description.into(), input_schema, loaded_by: None }
    }
}

/// What a session does with its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionKind {
    /// A model works on it, in turns.
    Agent,
    /// Each input is a post, for the room's members to read.
    Room,
}

impl SessionKind {
    /// A journal does not store the kind, since a room is the session that has no model.
    pub(crate) fn of(model: Option<&str>) -> Self {
        if model.is_some() { Self::Agent } else { Self::Room }
    }
}

/// The session that a tool, gate or plugin is working for, as it stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionInfo {
    /// The session itself, also where that is a sub-agent.
    pub id: SessionId,
    /// Absolute, with no symbolic link in it.
    pub cwd: PathBuf,
    /// In a sub-agent, the permissions are those that its ancestors leave it.
    pub config: Arc<SessionConfig>,
    /// Only a sub-agent has one.
    pub parent: Option<Parent>,
    /// The state that plugins have stored.
    pub extensions: Arc<PluginState>,
}

impl SessionInfo {
    /// A session with no parent.
    pub fn new(id: SessionId, cwd: PathBuf, config: Arc<SessionConfig>) -> Self {
        Self { id, cwd, config, parent: None, extensions: Arc::default() }
    }

    /// Whether it is a room, so that each input is a post.
    pub fn is_room(&self) -> bool {
        SessionKind::of(self.config.model.as_deref()) == SessionKind::Room
    }
}

/// A `Duration`, or an `Option` of one, from a number of seconds. More than a year counts as a
/// year.
pub fn seconds<'de, D: Deserializer<'de>, T: From<Duration>>(from: D) -> Result<T, D::Error> {
    const YEAR: f64 = 365.0 * 24.0 * 3600.0;

    match f64::deserialize(from)? {
        seconds if seconds > 0.0 => Ok(Duration::from_secs_f64(seconds.min(YEAR)).into()),
        _ => Err(de::Error::custom("expected more than 0 seconds")),
    }
}
