//! Observers follow one session's journal, and may react before a request or a turn's end.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use crate::{CallRequest, Frame, Gate, Level, SessionInfo};

/// Made for one session by [`Plugin::observer`](crate::Plugin::observer), each time that it opens.
#[async_trait]
pub trait Observer: Send + Sync {
    /// Names it when it fails.
    fn name(&self) -> &str;

    /// Takes each durable frame once, in order and from the journal's first, at some time before
    /// the observer or one of its gates is next asked. It must be quick.
    fn see(&self, frame: &Frame);

    /// Its state, for a snapshot. The bytes are stored as they are, with no masking.
    /// An observer that gives none is shown the whole journal each time the session opens.
    fn save(&self) -> Option<Vec<u8>> {
        None
    }

    /// Called before any frame, with what [`Self::save`] gave. If it returns `true`, the observer
    /// is shown only the frames that came after the saving.
    fn restore(&self, _saved: &[u8]) -> bool {
        false
    }

    /// Asked whenever it is up to date. If a frame needed more than it had restored, it resets
    /// itself and returns `true`. It is then shown the journal again from the first frame.
    fn starts_over(&self) -> bool {
        false
    }

    /// Gates that judge with what it has seen. Their objections are journaled with the call.
    fn gates(&self) -> Vec<Arc<dyn Gate>> {
        Vec::new()
    }

    /// Asked once after a turn's input and once after each reply and its calls. So the calls that
    /// it asks for cannot make it react again before the model has spoken.
    async fn react(&self, moment: Moment, session: &SessionInfo) -> Vec<Reaction>;
}

/// When an observer is asked to react.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Moment {
    /// The model is about to be called, and will see a note given now.
    BeforeRequest,
    /// The model has had its last word. A turn that fails or is interrupted has no such moment.
    BeforeEnd,
}

/// It is journaled as an item whose origin is `proactive`, with the rule and the cause.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reaction {
    /// The name that the user and the model see it under.
    pub rule: String,
    /// The observer's own name for what made it react.
    pub cause: String,
    /// What the kernel is to do.
    pub act: Act,
}

impl Reaction {
    /// `rule` does `act` because of `cause`.
    pub fn new(rule: impl Into<String>, cause: impl Into<String>, act: Act) -> Self {
        Self { rule: rule.into(), cause: cause.into(), act }
    }
}

/// What a reaction does.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Act {
    /// A `notice` item for the user, with the code `rule`.
    Tell(Level, String),
    /// A note in the model's next request.
    Note(String),
    /// A tool call, which passes the gates like any other.
    Call(CallRequest),
    /// A note, and one more round if the turn was about to end. Past
    /// [`SEND_BACKS`](crate::limits::SEND_BACKS) or the budget, it is only a note.
    SendBack(String),
    /// Fails the turn with the code `stopped`, after a `notice` item with that code.
    Stop(String),
}

/// What a plugin saw a call do to files, besides what the call itself reports.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Changes {
    /// No other command can have changed these.
    pub changed: Vec<PathBuf>,
    /// They changed while it ran, but so did another command that may have done it.
    pub uncertain: Vec<PathBuf>,
}

impl Changes {
    /// No path should be in both. What is not UTF-8 in one is replaced, since a frame is JSON.
    pub fn new(changed: Vec<PathBuf>, uncertain: Vec<PathBuf>) -> Self {
        let as_text = |paths: Vec<PathBuf>| {
            paths.iter().map(|path| path.to_string_lossy().as_ref().into()).collect()
        };
        Self { changed: as_text(changed), uncertain: as_text(uncertain) }
    }
}
