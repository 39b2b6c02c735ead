use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{self, BoxFuture, Shared};
use serde_json::Value;

use super::{MemoryStore, lock};
use crate::{
    Answer, BlobId, Blobs, FileRecord, ItemId, LineRange, Result, SessionInfo, SessionLink,
    ToolContext, ToolResult,
};

/// Stands in for the kernel while a tool is tested alone.
pub struct FakeToolContext {
    pub session: SessionInfo,
    pub seen: HashMap<PathBuf, FileRecord>,
    /// The inputs that a running call may not continue with.
    pub refused: Vec<Value>,
    /// What every question is answered with.
    pub answer: Answer,
    pub blobs: MemoryStore,
    /// A tool that asks for its link needs one here.
    pub link: Option<Arc<dyn SessionLink>>,
    tails: Mutex<Vec<String>>,
    cancelled: Shared<BoxFuture<'static, ()>>,
}

impl FakeToolContext {
    pub fn new(cwd: impl Into<PathBuf>) -> Self {
        Self {
            session: SessionInfo::new(1.into(), cwd.into(), Arc::default()),
            seen: HashMap::new(),
            refused: Vec::new(),
            answer: Answer::Deny { reason: None },
            blobs: MemoryStore::default(),
            link: None,
            tails: Mutex::default(),
            cancelled: future::pending().boxed().shared(),
        }
    }

    pub fn cancel_when(&mut self, moment: impl Future<Output = ()> + Send + 'static) {
        self.cancelled = moment.boxed().shared();
    }

    /// Notes the files of a finished call, as the kernel would.
    pub fn record(&mut self, result: &ToolResult) {
        for file in &result.files {
            let known = file.clone().following(self.seen.get(&file.path));
            self.seen.insert(file.path.clone(), known);
        }
    }

    pub fn tails(&self) -> Vec<String> {
        lock(&self.tails).clone()
    }
}

#[async_trait]
impl ToolContext for FakeToolContext {
    fn session(&self) -> &SessionInfo {
        &self.session
    }

    fn item(&self) -> ItemId {
        1.into()
    }

    fn link(&self) -> Arc<dyn SessionLink> {
        self.link.clone().expect("the test gave no link")
    }

    fn show_tail(&self, text: &str) {
        lock(&self.tails).push(text.to_owned());
    }

    fn last_seen(&self, path: &Path) -> Option<&BlobId> {
        self.seen.get(path).map(|file| &file.hash)
    }

    fn unseen(&self, path: &Path) -> &[LineRange] {
        self.seen.get(path).map_or(&[], |file| &file.unseen)
    }

    async fn may_continue_with(&self, input: Value) -> bool {
        !self.refused.contains(&input)
    }

    async fn cancelled(&self) {
        self.cancelled.clone().await;
    }

    async fn ask(&self, _: String, _: Vec<String>) -> Answer {
        self.answer.clone()
    }

    async fn will_write(&self, _: FileRecord) -> Result<()> {
        Ok(())
    }

    async fn store(&self, bytes: Vec<u8>) -> Result<BlobId> {
        self.blobs.put_blob(self.session.id, bytes).await
    }
}
