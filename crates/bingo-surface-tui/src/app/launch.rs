//! What the UI starts from, and what it leaves to be said.

use std::path::PathBuf;

use bingo_sdk::secrets::Masker;
use bingo_sdk::{Attachment, OpenOptions, Origin, Selector, SessionId, Spec};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    pub cwd: PathBuf,
    /// The session to open. With none, the user picks one.
    pub selector: Option<Selector>,
    pub options: OpenOptions,
    /// Sent as if it had been typed.
    pub prompt: Option<String>,
    /// Where earlier prompts are kept.
    pub history_file: Option<PathBuf>,
    /// Keeps secrets out of that file.
    pub masker: Masker,
    /// The command that edits a draft.
    pub editor: String,
    pub colour: bool,
}

impl Launch {
    /// A new session in `cwd`.
    pub fn new(cwd: PathBuf) -> Self {
        let mut options = OpenOptions::new(Origin::user("tui"));
        options.fallback_cwd = Some(cwd.clone());
        Self {
            selector: Some(new_session(cwd.clone())),
            cwd,
            options,
            prompt: None,
            history_file: None,
            masker: Masker::default(),
            editor: "vi".into(),
            colour: true,
        }
    }
}

pub(super) fn new_session(cwd: PathBuf) -> Selector {
    Selector::Create { spec: Spec { cwd, ..Spec::default() } }
}

/// Why the UI ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departure {
    Quit,
    /// `/detach`.
    Detach,
    /// The terminal went away.
    HangUp,
    /// It was stopped from outside.
    Stop,
}

#[non_exhaustive]
pub struct Exit {
    /// The session to resume, unless nothing was said in it.
    pub session: Option<SessionId>,
    pub departure: Departure,
    /// Keeps the session open, if its work is to go on in this process.
    pub left_running: Option<Attachment>,
    pub has_schedules: bool,
    /// The model that the user has changed to.
    pub picked_model: Option<String>,
}
