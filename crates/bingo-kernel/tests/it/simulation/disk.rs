//! A `MemoryStore` that is slow at times, fails on cue, and tells the referee what it keeps.

use std::sync::Arc;

use bingo_sdk::*;
use futures::future;
use futures::stream::BoxStream;

use super::referee::ensure;
use super::run::Stage;
use crate::doubles::KEY;

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Error,
    /// The process dies in the middle of the write.
    Death,
}

struct Faulty {
    stage: Stage,
    journal: Box<dyn Journal>,
}

impl Faulty {
    /// Passed before each frame, and before and after each sync.
    async fn hazard(stage: &Stage, failure: &'static str) -> Result<()> {
        let fault = {
            let mut props = stage.props();
            props.fault.iter_mut().for_each(|(left, _)| *left = left.saturating_sub(1));
            props.fault.take_if(|(left, _)| *left == 0)
        };
        match fault {
            None => Ok(()),
            Some((_, Fault::Error)) => {
                stage.referee().count(failure);
                Err(Error::new(Code::Io, "the disk is full"))
            }
            Some((_, Fault::Death)) => {
                stage.referee().count("death in a step");
                stage.props().death.cancel();
                future::pending().await
            }
        }
    }
}

#[async_trait]
impl Journal for Faulty {
    fn torn_bytes(&self) -> u64 {
        0
    }

    async fn append(&mut self, frames: &[Arc<Frame>]) -> Result<()> {
        self.stage.dawdle(8).await;
        for frame in frames {
            Self::hazard(&self.stage, "failed append").await?;
            self.journal.append(std::slice::from_ref(frame)).await?;
            self.stage.referee().judge(|it| it.written(frame));
        }
        Ok(())
    }

    async fn sync(&mut self) -> Result<()> {
        self.stage.dawdle(4).await;
        Self::hazard(&self.stage, "failed sync").await?;
        self.journal.sync().await?;
        Self::hazard(&self.stage, "failed sync").await
    }
}

impl Stage {
    fn store(&self) -> testing::MemoryStore {
        self.referee().store.clone()
    }

    fn faulty(&self, journal: Box<dyn Journal>) -> Box<dyn Journal> {
        Box::new(Faulty { stage: self.clone(), journal })
    }
}

#[async_trait]
impl Store for Stage {
    async fn create(&self, session: SessionId, key: Option<&str>) -> Result<Box<dyn Journal>> {
        Ok(self.faulty(self.store().create(session, key).await?))
    }

    async fn hold(&self, session: SessionId) -> Result<Box<dyn Journal>> {
        Ok(self.faulty(self.store().hold(session).await?))
    }

    fn read(&self, session: SessionId, after: Seq) -> BoxStream<'static, Result<Frame>> {
        self.store().read(session, after)
    }

    async fn sync(&self, session: SessionId) -> Result<()> {
        self.dawdle(4).await;
        self.store().sync(session).await
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        self.store().list().await
    }

    async fn find(&self, key: &str) -> Result<Option<SessionId>> {
        self.store().find(key).await
    }

    async fn cache(&self, session: SessionId, name: &'static str) -> Option<Vec<u8>> {
        self.store().cache(session, name).await
    }

    async fn put_cache(&self, session: SessionId, name: &'static str, bytes: Vec<u8>) {
        self.dawdle(8).await;
        if self.roll(30) > 0 {
            self.store().put_cache(session, name, bytes).await;
        }
    }

    async fn delete(&self, session: SessionId) -> Result<()> {
        self.store().delete(session).await?;
        self.referee().books.remove(&session);
        Ok(())
    }
}

#[async_trait]
impl Blobs for Stage {
    async fn put_blob(&self, session: SessionId, bytes: Vec<u8>) -> Result<BlobId> {
        let leaks = memchr::memmem::find(&bytes, KEY.as_bytes()).is_some();
        let id = self.store().put_blob(session, bytes).await?;
        self.referee().judge(|it| {
            it.count("blob");
            it.blobs.insert((session, id.clone()));
            ensure!("no-secret", !leaks, id);
            Ok(())
        });
        Ok(id)
    }

    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>> {
        self.store().blob(id).await
    }
}
