//! One session's share of its tree's lease. The last to go lets go of the lease.

use std::sync::Arc;

use bingo_sdk::SessionId;
use tokio::task::JoinHandle;

use super::grant::Grant;
use super::leases::{Leases, briefly};

pub(super) struct LeaseShare {
    /// It is `None` once it has left.
    leases: Option<Arc<Leases>>,
    pub(super) grant: Arc<Grant>,
    pub(super) session: SessionId,
}

impl LeaseShare {
    pub(super) fn new(leases: Arc<Leases>, grant: Arc<Grant>, session: SessionId) -> Self {
        Self { leases: Some(leases), grant, session }
    }

    pub(super) async fn release(mut self) {
        briefly(self.leave()).await;
    }

    fn leave(&mut self) -> Option<JoinHandle<()>> {
        self.leases.take()?.leave(&self.grant, self.session)
    }
}

impl Drop for LeaseShare {
    fn drop(&mut self) {
        self.leave();
    }
}
