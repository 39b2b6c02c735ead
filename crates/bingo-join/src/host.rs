//! The joining host.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bingo_sdk::{
    Attachment, BlobId, Catalog, Code, Error, History, Host, ItemId, Listing, LocalHost,
    OpenOptions, Result, Selector, SessionId, SessionState, Sharing, Store, TurnId, async_trait,
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::directory::{Directory, held_by};
use crate::joined::JoinedSessions;
use crate::listener::{GuestHost, Listener};
use crate::search::Search;
use crate::{Transport, rescue};

/// What a [`Joining`] is made of.
pub struct Setup {
    pub local: Arc<dyn LocalHost>,
    /// The one that `local` uses.
    pub store: Arc<dyn Store>,
    pub transport: Arc<dyn Transport>,
    /// The data folder, under which the sockets are.
    pub data: PathBuf,
    /// How other machines reach this process, if it is a node of a cluster. A node never applies
    /// its own settings to a stored session, which must be the same whichever node opens it.
    pub node: Option<Value>,
    /// Sees a session of another process before it is first joined, and may refuse it.
    pub on_join: Box<OnJoin>,
}

type OnJoin = dyn Fn(&SessionState) -> Result<()> + Send + Sync;

pub struct Joining {
    local: Arc<dyn LocalHost>,
    directory: Directory,
    /// The sessions in which this process's settings have been put in force.
    opened: Mutex<HashSet<SessionId>>,
    /// It starts with the first session. There is none if no socket could be made.
    listener: OnceLock<Option<Listener>>,
    joined: JoinedSessions,
    on_join: Box<OnJoin>,
}

impl Joining {
    pub fn new(Setup { local, store, transport, data, node, on_join }: Setup) -> Self {
        Self {
            local,
            directory: Directory::new(store, transport, &data, node),
            opened: Mutex::default(),
            listener: OnceLock::new(),
            joined: JoinedSessions::default(),
            on_join,
        }
    }

    /// What other nodes may reach.
    pub fn for_guests(&self) -> Arc<dyn Host> {
        Arc::new(GuestHost(self.local.clone()))
    }

    /// Picks up abandoned sessions for as long as it is polled. With a file store, it picks up
    /// those that are due.
    pub async fn rescue(&self, warn: impl Fn(&Error)) {
        self.listen();
        rescue::run(&self.local, &*self.directory.store, warn).await;
    }

    fn listen(&self) {
        self.listener.get_or_init(|| Listener::open(&self.local, &self.directory).ok());
    }

    /// Settings apply to a session once. Otherwise unloading an idle one would undo a `/mode`.
    async fn reach(&self, id: SessionId, mut options: OpenOptions) -> Result<Attachment> {
        // A folder that is missing on this machine may be there on the others.
        if self.directory.cluster().is_some() {
            options.fallback_cwd = None;
        }
        let is_first = !self.directory.is_node && !self.opened.lock().contains(&id);
        let search =
            Search { local: self.local.clone(), directory: self.directory.clone(), id, options };
        let (attachment, holder) =
            if is_first { search.open().await? } else { search.take_over().await? };
        let Some(holder) = holder else { return Ok(attachment) };
        if is_first {
            (self.on_join)(&attachment.snapshot)?;
        }
        Ok(self.joined.begin(attachment, holder, search))
    }
}

#[async_trait]
impl Host for Joining {
    async fn open(&self, selector: Selector, options: OpenOptions) -> Result<Attachment> {
        let attachment = match selector {
            Selector::Create { .. } => self.local.open(selector, options).await?,
            stored => self.reach(self.local.find(stored).await?, options).await?,
        };
        if !self.directory.is_node {
            self.opened.lock().insert(attachment.session.id());
        }
        self.listen();
        Ok(attachment)
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        self.local.list().await
    }

    async fn history(&self, session: SessionId, until: Option<ItemId>) -> Result<History> {
        self.local.history(session, until).await
    }

    async fn peek(&self, session: SessionId) -> Result<SessionState> {
        self.local.peek(session).await
    }

    async fn fork(&self, session: SessionId, turn: Option<TurnId>) -> Result<SessionId> {
        self.local.fork(session, turn).await
    }

    async fn delete(&self, session: SessionId) -> Result<()> {
        if self.local.has_guests(session) {
            let message = format!("session {session} is open in another bingo process too");
            return Err(Error::new(Code::Locked, message).hint("close it there first"));
        }
        if let Some(holder) = self.directory.holder(session).await?.filter(|it| !it.is_this_process)
        {
            let hint = "delete it through that node, or once it is idle and has no client";
            return Err(held_by(session, &holder).hint(hint));
        }
        self.local.delete(session).await
    }

    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>> {
        self.local.blob(id).await
    }

    async fn catalog(&self, session: Option<SessionId>) -> Result<Catalog> {
        match session.and_then(|id| self.joined.holder(id)) {
            Some(holder) => holder.host.catalog(session).await,
            None => self.local.catalog(session).await,
        }
    }

    async fn shutdown(&self) {
        let let_go = async {
            self.local.shutdown().await;
            if let Some(cluster) = self.directory.cluster() {
                cluster.leave().await;
            }
        };
        tokio::join!(self.joined.end(), let_go);
        if let Some(Some(listener)) = self.listener.get() {
            listener.close();
        }
    }

    fn sharing(&self, session: SessionId) -> Sharing {
        match self.joined.holder(session) {
            Some(_) => Sharing::Guest,
            None if self.local.has_guests(session) => Sharing::Holder,
            None => Sharing::Alone,
        }
    }

    async fn hand_over(&self) {
        tokio::join!(self.joined.end(), self.local.retire());
    }
}
