//! What the UI starts from, and what it leaves to be said.

use std::path::PathBuf;

use bingo_sdk::secrets::Masker;
use bingo_sdk::{OpenOptions, Origin, Selector, SessionId, Spec};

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

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Exit {
    /// The session to resume, unless nothing was said in it.
    pub session: Option<SessionId>,
    /// It was stopped from outside, or the terminal went away.
    pub interrupted: bool,
}
