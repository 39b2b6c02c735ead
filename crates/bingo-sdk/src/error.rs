//! The one error that crosses crates and wires.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::open::words;

/// The result of whatever can fail in bingo.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What happened, and what to do about it. Branch on the code, never on the text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The part that is meant for programs.
    pub code: Code,
    /// What happened, for a person.
    pub message: String,
    /// The next step to take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// A key or a login is missing, which some protocols have a word of their own for.
    #[serde(skip)]
    pub needs_login: bool,
}

impl Error {
    /// An error with no [`hint`](Self::hint()) yet.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None, needs_login: false }
    }

    /// Sets [`Self::needs_login`].
    #[must_use]
    pub fn needing_login(self) -> Self {
        Self { needs_login: true, ..self }
    }

    /// Adds the next step to take.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Whether the same request may succeed a little later.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, Code::Io | Code::Closed | Code::Locked | Code::Busy | Code::SessionLost)
    }

    /// The message and the hint as one text, for places that have room for one.
    pub fn explained(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{}; {hint}", self.message),
            None => self.message.clone(),
        }
    }
}

words! {
    /// Names the kind of an error, a rejection, a failed turn or a notice.
    pub enum Code {
        InvalidInput = "invalidInput",
        /// A flag, a config file or the environment is wrong.
        Config = "config",
        NotFound = "notFound",
        /// Past a stated limit.
        Limit = "limit",
        KeyTaken = "keyTaken",
        /// Another process holds the session.
        Locked = "locked",
        /// The session is in the middle of something that this must not disturb.
        Busy = "busy",
        Damaged = "damaged",
        /// Written by a later version of bingo.
        Version = "version",
        Io = "io",
        Closed = "closed",
        /// Queued input was taken back, and did not run.
        Withdrawn = "withdrawn",
        Interrupted = "interrupted",
        /// The provider refused the key.
        Auth = "auth",
        RateLimit = "rateLimit",
        /// The request does not fit the model's window.
        ContextOverflow = "contextOverflow",
        /// The turn made as many requests as it may.
        MaxRounds = "maxRounds",
        /// The turn spent as many tokens as it may.
        MaxTokens = "maxTokens",
        /// The turn started as many sub-agents as it may.
        MaxAgents = "maxAgents",
        /// The turn cost as much as it may.
        MaxCost = "maxCost",
        /// News of the session's goal. In a failed turn, the goal has ended and is not met.
        Goal = "goal",
        /// The answer does not fit the schema that it was held to.
        SchemaMismatch = "schemaMismatch",
        /// A rule has something to tell the user.
        Rule = "rule",
        /// A hook has something to tell the user, or has failed.
        Hook = "hook",
        /// A rule or a hook ended the turn.
        Stopped = "stopped",
        /// Any other failure of a model request.
        Provider = "provider",
        /// An append failed, and the session stopped. Opening it again recovers it.
        SessionLost = "sessionLost",
        /// A half-written last line was cut from the journal.
        JournalRepaired = "journalRepaired",
        /// The session's last holder ended without closing it.
        Recovered = "recovered",
        /// The session's folder is gone, and it goes on in another.
        FolderMoved = "folderMoved",
        /// Part of a project's config waits for the user's trust.
        Untrusted = "untrusted",
        /// The server counted far fewer tokens than it was sent.
        Truncated = "truncated",
        /// A service refused something in a request, so bingo has changed its requests.
        Adapted = "adapted",
        /// The model or the vendor's filter declined to answer.
        Refused = "refused",
        /// A question is open, and an attached client can answer it.
        Attended = "attended",
        /// A question is open, and no attached client can answer it.
        Unattended = "unattended",
        /// A fault in bingo or in a plugin.
        Internal = "internal",
    }
}
