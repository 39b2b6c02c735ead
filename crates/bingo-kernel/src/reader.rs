//! What plugins may find out about a session, fetched from its actor and its journal.

use std::sync::Arc;

use async_trait::async_trait;
use bingo_sdk::{
    BlobId, Catalog, ContextView, ModelInfo, Outline, Result, SessionInfo, SessionReader,
    SessionState,
};
use futures::TryStreamExt;

use crate::jobs::Workshop;
use crate::machine::Machine;

pub(crate) struct Reader<'a> {
    pub(crate) shop: &'a Workshop,
    pub(crate) session: SessionInfo,
}

#[async_trait]
impl SessionReader for Reader<'_> {
    fn session(&self) -> &SessionInfo {
        &self.session
    }

    async fn snapshot(&self) -> Result<SessionState> {
        self.shop.look(|machine| machine.state().clone()).await
    }

    async fn context(&self) -> Result<Arc<ContextView>> {
        self.shop.look(Machine::context).await
    }

    async fn outline(&self) -> Result<Outline> {
        let (mut outline, mut frames) =
            (Outline::default(), self.shop.store.read(self.session.id, 0));
        while let Some(frame) = frames.try_next().await? {
            outline.apply(&frame.event);
        }
        Ok(outline)
    }

    async fn catalog(&self) -> Catalog {
        self.shop.kit.catalog(&self.session).await
    }

    async fn checkpoint(&self, blob: &BlobId) -> Result<Vec<u8>> {
        self.shop.secrets.unseal(self.shop.store.blob(blob).await?)
    }

    fn model(&self, model: &str) -> Result<ModelInfo> {
        let (provider, name) = self.shop.kit.model(Some(model))?;
        provider.model(name)
    }
}
