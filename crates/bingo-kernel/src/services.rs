//! The parts that one open session's jobs work with.

use std::sync::Arc;

use bingo_sdk::{
    Attachment, Child, Host, OpenOptions, Result, SessionId, SessionInfo, Store, async_trait,
};
use tokio_util::sync::CancellationToken;

use crate::kit::Kit;
use crate::lease::MaybeLease;
use crate::machine::SessionRecord;
use crate::mail::Mailbox;
use crate::observers::Observers;
use crate::secrets::Secrets;
use crate::snapshot;
use crate::toolsets::Toolsets;
use crate::tree::Node;
use crate::world::World;

pub(crate) struct Services {
    pub(crate) kit: Kit,
    pub(crate) toolsets: Toolsets,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) node: Arc<Node>,
    pub(crate) observers: Observers,
    pub(crate) world: Arc<dyn World>,
    pub(crate) lease: MaybeLease,
    pub(crate) sessions: Arc<dyn Sessions>,
    /// Fires when the session closes or is lost.
    pub(crate) ended: CancellationToken,
}

impl Services {
    pub(crate) fn mailbox(&self) -> &Mailbox {
        &self.node.mailbox
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.node.mailbox.secrets
    }

    pub(crate) async fn take_snapshot(&self, record: SessionRecord) {
        let session = record.state.summary.id;
        let observers = self.observers.save(session, &*self.store).await;
        snapshot::save(&*self.store, record, observers).await;
    }
}

/// What a session asks of the kernel, to reach other sessions or to make them.
#[async_trait]
pub(crate) trait Sessions: Host {
    async fn spawn(
        &self,
        parent: Arc<Services>,
        child: Child,
        options: OpenOptions,
    ) -> Result<Attachment>;

    /// A new session with the same settings, except what was allowed "for this session".
    async fn successor(&self, of: &SessionInfo) -> Result<SessionId>;
}
