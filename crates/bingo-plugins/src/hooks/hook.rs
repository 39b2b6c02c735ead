//! One hook: when it runs, and running it.

use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::secrets::looks_random;
use bingo_sdk::text::glimpse;
use bingo_sdk::{Gate, Mode, SessionInfo, async_trait};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reply::Reply;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HookEvent {
    PreToolUse,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    UserPromptSubmit,
    SessionStart,
    SessionEnd,
    PreCompact,
    Notification,
    Stop,
    SubagentStop,
}

/// How a hook's program ended.
#[derive(Default)]
pub struct Exited {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

#[async_trait]
pub trait HookProgram: Send + Sync {
    /// The error says why it gave no answer. Dropping the future ends the program.
    async fn run(&self, event: &Value, session: &SessionInfo) -> Result<Exited, String>;
}

#[derive(Clone)]
pub struct Hook {
    pub event: HookEvent,
    /// Such as its command. Of two with one name, one runs.
    pub name: String,
    pub timeout: Duration,
    /// Nothing waits for it, and its answer counts for nothing.
    pub is_async: bool,
    /// It runs only for the calls that this gate objects to.
    pub condition: Option<Arc<dyn Gate>>,
    matcher: Option<Regex>,
    program: Arc<dyn HookProgram>,
}

impl Hook {
    pub fn new(event: HookEvent, name: String, program: Arc<dyn HookProgram>) -> Self {
        let timeout =
            Duration::from_secs(if event == HookEvent::UserPromptSubmit { 30 } else { 600 });
        Self { event, name, timeout, is_async: false, condition: None, matcher: None, program }
    }

    pub fn check_matcher(matcher: &str) -> Result<(), String> {
        compile(matcher).map(drop)
    }

    pub fn set_matcher(&mut self, matcher: &str) -> Result<(), String> {
        self.matcher = compile(matcher)?;
        Ok(())
    }

    pub(super) fn in_background(self) -> Self {
        Self { is_async: true, ..self }
    }

    pub(super) fn matches(&self, names: &[&str]) -> bool {
        names.is_empty()
            || self.matcher.as_ref().is_none_or(|it| names.iter().any(|name| it.is_match(name)))
    }

    pub(super) fn says(&self, text: &str) -> String {
        // The rest of a command line may hold a token.
        let mut words = self.name.split_whitespace().filter(|word| !word.contains(['=', ':']));
        let is_script = |word: &&str| word.contains('/') && !looks_random(word);
        let first = words.next().unwrap_or_default();
        let script = words.find(is_script).unwrap_or_default();
        let name = glimpse(format!("{first} {script}").trim(), 80);
        format!("The {:?} hook `{name}`: {text}", self.event)
    }

    pub(super) async fn run(&self, fields: &Value, session: &SessionInfo) -> Reply {
        let mut event = common_fields(self.event, session);
        for (name, value) in fields.as_object().into_iter().flatten() {
            event[name] = value.clone();
        }
        let exited = tokio::time::timeout(self.timeout, self.program.run(&event, session)).await;
        let late = |_| format!("it gave no answer within {} s", self.timeout.as_secs_f64());
        Reply::of(self.event, exited.map_err(late).flatten())
    }
}

/// The fields that every event has.
fn common_fields(event: HookEvent, session: &SessionInfo) -> Value {
    let mode = match session.config.mode {
        Some(Mode::Edits) => "acceptEdits",
        Some(Mode::Auto) => "auto",
        Some(Mode::Plan) => "plan",
        Some(Mode::Bypass) => "bypassPermissions",
        _ => "default",
    };
    let mut fields = json!({
        "session_id": session.parent.as_ref().map_or(session.id, |parent| parent.session),
        // Scripts open this file, and a journal is not in the format that they expect.
        "transcript_path": "/dev/null",
        "cwd": session.cwd.to_string_lossy(),
        "permission_mode": mode,
        "hook_event_name": event,
    });
    if session.parent.is_some() {
        fields["agent_id"] = json!(session.id);
    }
    fields
}

/// A matcher is empty or `*`, or exact names with `|` or `,` between them, or else a regex.
fn compile(matcher: &str) -> Result<Option<Regex>, String> {
    let is_list = matcher.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c));
    let pattern = match matcher.trim() {
        "" | "*" => return Ok(None),
        list if is_list => format!("^({})$", list.replace(' ', "").replace(',', "|")),
        regex => regex.into(),
    };
    Regex::new(&pattern)
        .map(Some)
        .map_err(|_| format!("its matcher `{matcher:.100}` cannot be read"))
}
