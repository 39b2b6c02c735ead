//! Keeps a half-copied session from passing for a whole one.
//!
//! Any prefix of a journal recovers, so a node would open one and run what is queued there. While a
//! session is copied it is therefore flagged, and its store neither holds nor replays it.

use bingo_sdk::{Code, Error, Result, SessionId, Store, async_trait};

/// What a listing shows in place of the title.
pub(crate) const TITLE: &str = "(unfinished copy)";

/// A handle to a store that treats an unfinished copy like any other session.
#[async_trait]
pub trait CopyTarget: Store {
    /// The caller holds `session`. The flag is durable once this returns.
    async fn set_unfinished(&self, session: SessionId, is_unfinished: bool) -> Result<()>;
}

pub(crate) fn refusal(session: SessionId) -> Error {
    Error::new(Code::Damaged, format!("the copy of session {session} is unfinished"))
        .hint("run the same `bingo sessions copy` again, or delete the session")
}
