//! bingo inside another program.

mod builder;
mod prepared;

use std::sync::Arc;

use bingo_sdk::{Host, Selector, SessionId, Spec};

pub use self::builder::Builder;
pub use self::prepared::{PreparedSession, Started};
use crate::Options;

/// Runs sessions in this process, on the caller's Tokio runtime. Clones share their sessions.
#[derive(Clone)]
pub struct Bingo {
    host: Arc<dyn Host>,
}

impl Bingo {
    /// Begins with all that the `bingo` command has: its store, models, tools and permissions.
    pub fn builder(options: Options) -> Builder {
        Builder::new(options)
    }

    /// A new session. An empty `cwd` means that of the [`Options`].
    pub fn prepare_session(&self, spec: Spec) -> PreparedSession {
        self.prepare(Selector::Create { spec })
    }

    /// A stored session. If it is open already, here or in another process, starting joins it.
    pub fn prepare_resume_session(&self, id: SessionId) -> PreparedSession {
        self.prepare(Selector::ById { id })
    }

    /// Any session, such as the one with a key or a folder's latest.
    pub fn prepare(&self, selector: Selector) -> PreparedSession {
        PreparedSession::new(self.host.clone(), selector)
    }

    /// Lists, forks and deletes sessions, reads their history and blobs, and shuts them all down.
    pub fn host(&self) -> &Arc<dyn Host> {
        &self.host
    }
}
