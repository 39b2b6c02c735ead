//! The terminal UI, through the real binary in a pseudo-terminal.

mod composer;
mod everyday;
mod first_run;
mod pickers;
mod questions;
mod terminal;
mod turns;

use bingo_sdk::{Body, Origin, Part, SessionState};
use serde_json::{Value, json};

use crate::support::pty::{Pty, key};
use crate::support::{Sandbox, bash, fold};

/// In the status line, once the session is open.
const READY: &str = " mode";
/// Below a question.
const ASKED: &str = "Enter answers";

/// A question takes keys once the keyboard has been quiet for a moment.
pub(crate) fn armed(tui: &mut Pty) -> &mut Pty {
    tui.wait_for(ASKED)
}

/// Says "Half" and goes silent.
fn stalls() -> Value {
    json!({"text": "Half way.", "chunks": 2, "stall_after": 1})
}

/// Runs a command that ends once the file `open` exists.
fn gate() -> Value {
    json!({"tools": [bash("until [ -e open ]; do sleep 0.02; done")]})
}

#[track_caller]
fn quit(tui: &mut Pty) {
    assert_eq!(tui.send(key::ctrl('d')).exit_code(), 0);
}

/// The newest session, as stored.
fn state(sandbox: &Sandbox) -> SessionState {
    fold(&sandbox.journal(*sandbox.sessions().last().unwrap()))
}

/// What the user said in the newest session.
fn prompts(sandbox: &Sandbox) -> Vec<String> {
    let prompt = |body: &Body| match body {
        Body::User { parts, origin: Origin::User { .. } } => Some(Part::plain_text(parts)),
        _ => None,
    };
    state(sandbox).items.iter().filter_map(|item| prompt(&item.body)).collect()
}
