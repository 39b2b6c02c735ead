//! A session's right to run. Only one that rests on a lease can be lost while the process lives.

use std::sync::Arc;

use bingo_sdk::{Lease, Result};
use futures::future::OptionFuture;

#[derive(Clone)]
pub(crate) struct MaybeLease(pub(crate) Option<Arc<dyn Lease>>);

impl MaybeLease {
    /// To be asked just before anything outside the store is changed.
    pub(crate) async fn confirm(&self) -> Result<()> {
        OptionFuture::from(self.0.as_ref().map(|lease| lease.confirm())).await.unwrap_or(Ok(()))
    }

    /// `work` gets not one more poll once the lease is lost, since another process may have it.
    pub(crate) async fn while_held(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let lost = OptionFuture::from(self.0.as_ref().map(|lease| lease.lost()));
        tokio::select! {
            biased;
            Some(error) = lost => Err(error),
            done = work => done,
        }
    }
}
