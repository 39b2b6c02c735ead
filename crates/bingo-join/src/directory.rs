//! Who holds a session. In files, a lock says only that someone does. On PostgreSQL, a lease
//! names the holder.

use std::future::pending;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{Cluster, Code, Error, Event, Holder, Result, SessionId, Store, Summary};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::Transport;
use crate::contact::{Contact, Route};
use crate::sockets::Sockets;

/// The least time between two looks at the same lease.
const LEASE_POLL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct Directory {
    pub(crate) sockets: Sockets,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) store: Arc<dyn Store>,
    /// This process listens, so it also runs the work that no client waits for.
    pub(crate) is_node: bool,
}

impl Directory {
    /// In a cluster, this also stores with each lease how to reach this process.
    pub(crate) fn new(
        store: Arc<dyn Store>,
        transport: Arc<dyn Transport>,
        data: &Path,
        node: Option<Value>,
    ) -> Self {
        // Separate folders, since a session that was copied has the same id in both stores.
        let folder = if store.cluster().is_some() { "cluster-sockets" } else { "sockets" };
        let sockets = Sockets::new(data.join(folder));
        let is_node = node.is_some();
        if let Some(cluster) = store.cluster() {
            cluster.advertise(json!(Contact { socket: sockets.name(), node }).to_string());
        }
        Self { sockets, transport, store, is_node }
    }

    pub(crate) fn cluster(&self) -> Option<&dyn Cluster> {
        self.store.cluster()
    }

    /// How long to wait between two tries to get a session.
    pub(crate) fn pause(&self) -> Duration {
        if self.cluster().is_some() { LEASE_POLL } else { Duration::from_millis(50) }
    }

    /// Who has a lease on the session's tree.
    pub(crate) async fn holder(&self, id: SessionId) -> Result<Option<Holder>> {
        match self.cluster() {
            Some(cluster) => cluster.holder(id).await,
            None => Ok(None),
        }
    }

    /// Where a session that is locked may be.
    pub(crate) fn routes(&self, holder: Option<&Holder>) -> Vec<Route> {
        if self.cluster().is_none() {
            return self.sockets.others().into_iter().map(Route::Socket).collect();
        }
        let contact = holder.filter(|it| !it.is_this_process).and_then(|it| it.contact.as_deref());
        let contact = contact.and_then(|text| serde_json::from_str::<Contact>(text).ok());
        Vec::from_iter(contact.and_then(|contact| contact.route(&self.sockets)))
    }

    /// Fails if the session is for another machine to run.
    pub(crate) async fn may_take(&self, id: SessionId) -> Result<()> {
        if self.cluster().is_none() {
            return Ok(());
        }
        match self.store.last_update(id).await?.map(|frame| frame.event) {
            Some(Event::SessionUpdated { summary, .. }) => has_folder(&summary),
            _ => Ok(()),
        }
    }

    /// Ready once `holder` has no lease on the session. It looks only when the lease would run out.
    pub(crate) async fn deposed(&self, id: SessionId, holder: Option<Holder>) {
        let Some(first) = holder else { return pending().await };
        let mut remaining = first.remaining;
        loop {
            sleep(remaining.max(LEASE_POLL)).await;
            remaining = match self.holder(id).await {
                Ok(Some(holder)) if identity(&holder) == identity(&first) => holder.remaining,
                Ok(_) => return,
                Err(_) => Duration::ZERO,
            };
        }
    }
}

pub(crate) fn has_folder(Summary { id, cwd, .. }: &Summary) -> Result<()> {
    if cwd.is_dir() {
        return Ok(());
    }
    let message =
        format!("this node does not take session {id}: it has no folder {}", cwd.display());
    Err(Error::new(Code::NotFound, message)
        .hint("use a node that has the folder, or mount it here at the same path"))
}

/// Containers may share a host name and a pid, but no contact.
pub(crate) fn identity(holder: &Holder) -> (&str, Option<&str>) {
    (&holder.node, holder.contact.as_deref())
}

pub(crate) fn held_by(id: SessionId, holder: &Holder) -> Error {
    Error::new(Code::Locked, format!("session {id} is held by the node {}", holder.node))
}
