//! What lets several processes share a session: one holds it, and the others are its guests.

use std::time::Duration;

use async_trait::async_trait;

use crate::{Attachment, Host, OpenOptions, Result, Selector, SessionId, Summary};

/// A host that runs its sessions in this process.
#[async_trait]
pub trait LocalHost: Host {
    /// The stored session that `selector` names. It opens nothing.
    async fn find(&self, selector: Selector) -> Result<SessionId>;

    /// Attaches a client of another process. It fails with `Locked` unless the tree is open here.
    async fn admit(&self, session: SessionId, options: OpenOptions) -> Result<Attachment>;

    /// Opens a session whose holder has gone. Its settings stay, whatever this process's are.
    async fn take_over(&self, session: SessionId, options: OpenOptions) -> Result<Attachment>;

    /// Whether a client of another process is attached to the tree of this root.
    fn has_guests(&self, root: SessionId) -> bool;

    /// Closes every session and keeps its queue. In a tree with guests, running turns finish first.
    async fn retire(&self);
}

/// What a store that several machines share knows of the processes that use it.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// Stores `contact` with each lease that is taken from now on.
    fn advertise(&self, contact: String);

    /// Who has the lease on the session's tree, unless it has run out.
    async fn holder(&self, session: SessionId) -> Result<Option<Holder>>;

    /// The roots that nobody holds, of the trees that have queued input, an unfinished turn, or a
    /// session that is [due](Summary::due).
    async fn abandoned(&self) -> Result<Vec<Summary>>;

    /// The sessions in the tree of `session` that have such work, oldest first.
    async fn waiting(&self, session: SessionId) -> Result<Vec<SessionId>>;

    /// Lets go of every lease at once. If the store is away, it soon leaves them to run out.
    async fn leave(&self);
}

/// The process that has the lease on a tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    /// Its host name and pid, for messages.
    pub node: String,
    /// What it had advertised when it took the lease.
    pub contact: Option<String>,
    /// It is the process that asks.
    pub is_this_process: bool,
    /// Until the lease runs out, unless it is renewed.
    pub remaining: Duration,
}
