//! How a call describes itself, so that nobody else need know its tool.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::open::words;
use crate::{Effect, FileRecord, View};

words! {
    /// What sort of work a call does.
    pub enum CallKind {
        Read = "read",
        Edit = "edit",
        Search = "search",
        /// Runs a shell line, all of which is the subject.
        Execute = "execute",
        Fetch = "fetch",
        /// Gives work to another agent.
        Delegate = "delegate",
        /// Lets time pass on purpose.
        Wait = "wait",
        /// Orders the agent's own work.
        Plan = "plan",
        Other = "other",
    }
}

/// A call in a few words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Label {
    /// What it does.
    pub kind: CallKind,
    /// What it does that to, such as a path or a pattern. It may be empty.
    pub subject: String,
}

impl Label {
    /// Takes the fields in their order.
    pub fn new(kind: CallKind, subject: impl Into<String>) -> Self {
        Self { kind, subject: subject.into() }
    }

    /// For a call that has no label of its own: one that is not judged yet, whose tool gives none,
    /// or that an earlier release stored.
    pub fn infer(input: &Value, effects: &[Effect]) -> Self {
        const TELLING: [&str; 6] = ["command", "pattern", "path", "url", "question", "prompt"];
        let has = |is: fn(&Effect) -> bool| effects.iter().any(is);
        let runs = has(|it| matches!(it, Effect::Run { .. } | Effect::Opaque { .. }));
        let kind = match effects.first() {
            _ if runs && input["command"].is_string() => CallKind::Execute,
            _ if has(|it| matches!(it, Effect::Write { .. })) => CallKind::Edit,
            Some(Effect::Read { .. }) if input["pattern"].is_string() => CallKind::Search,
            Some(Effect::Read { .. }) => CallKind::Read,
            Some(Effect::Fetch { .. }) => CallKind::Fetch,
            _ => CallKind::Other,
        };
        let telling = TELLING.iter().find_map(|name| input[name].as_str()).or(input.as_str());
        let simple = input.as_object().into_iter().flatten();
        let simple = simple.filter(|(_, value)| !value.is_object() && !value.is_array());
        let arguments = || Vec::from_iter(simple.map(argument)).join(", ");
        Self::new(kind, telling.map_or_else(|| format!("{:.200}", arguments()), String::from))
    }

    /// The shell line, if the call runs one.
    pub fn command(&self) -> Option<&str> {
        (self.kind == CallKind::Execute).then_some(&self.subject)
    }
}

/// What a person sees of a call before allowing it. Its tool makes it, where the session runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Preview {
    /// What would be done, such as `Overwrite a.txt`.
    pub title: String,
    /// The change or the command itself.
    pub view: View,
    /// A sentence for each thing about the call that the view does not show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The file as the call would leave it, if the view is the diff of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FileRecord>,
}

impl Preview {
    /// One with no notes and no file.
    pub fn new(title: impl Into<String>, view: View) -> Self {
        Self { title: title.into(), view, notes: Vec::new(), file: None }
    }

    /// For a call that has no preview of its own. It leaves no part of the input out.
    pub fn of_input(tool: &str, input: &Value) -> Self {
        let text = match input.as_object() {
            Some(fields) => Vec::from_iter(fields.iter().map(argument)).join("\n"),
            None => input.to_string(),
        };
        Self::new(format!("Allow {tool}"), View::code("", text))
    }
}

fn argument((name, value): (&String, &Value)) -> String {
    match value {
        Value::String(text) => format!("{name}: {text}"),
        value => format!("{name}: {value}"),
    }
}
