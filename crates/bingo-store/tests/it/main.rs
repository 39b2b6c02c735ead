//! The file store, through the `Store` trait and on real files.
#![cfg(test)]

mod blobs;
mod journal;
mod keys;
mod listing;

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::testing::FrameWriter;
use bingo_sdk::{Event, Frame, Journal, Result, Seq, SessionId, Store, Summary};
use bingo_store::FileStore;
use futures::TryStreamExt;
use tempfile::TempDir;

/// A store whose folder does not exist yet.
struct Scratch {
    store: FileStore,
    data: PathBuf,
    _parent: TempDir,
}

impl Scratch {
    fn new() -> Self {
        let parent = TempDir::new().unwrap();
        let data = parent.path().join("share/bingo");
        Self { store: FileStore::new(data.clone(), true), data, _parent: parent }
    }

    /// Stores a session and lets go of it.
    async fn save(&self, session: &FrameWriter) {
        let key = summary_of(session).key;
        let mut journal = self.create(session.session, key.as_deref()).await.unwrap();
        append(&mut *journal, &session.frames).await;
        journal.sync().await.unwrap();
    }

    async fn frames(&self, session: SessionId, after: Seq) -> Result<Vec<Frame>> {
        self.read(session, after).try_collect().await
    }

    fn edit(&self, session: SessionId, change: impl FnOnce(String) -> String) {
        let path = self.journal_path(session);
        fs::write(&path, change(fs::read_to_string(&path).unwrap())).unwrap();
    }
}

impl Deref for Scratch {
    type Target = FileStore;

    fn deref(&self) -> &FileStore {
        &self.store
    }
}

fn id(number: u128) -> SessionId {
    number.into()
}

/// A summary, a prompt and a reply.
fn session(number: u128, key: Option<&str>) -> FrameWriter {
    let mut writer = FrameWriter::default();
    writer.session = id(number);
    let summary = Summary { key: key.map(String::from), ..Summary::new(id(number), "/p".into()) };
    writer.event(Event::SessionUpdated { summary, opened: true }).user("hi").assistant("héllo");
    writer
}

fn summary_of(session: &FrameWriter) -> Summary {
    let latest = session.frames.iter().rev().find_map(|frame| match &frame.event {
        Event::SessionUpdated { summary, .. } => Some(summary.clone()),
        _ => None,
    });
    latest.unwrap()
}

async fn append(journal: &mut dyn Journal, frames: &[Frame]) {
    journal.append(&frames.iter().cloned().map(Arc::new).collect::<Vec<_>>()).await.unwrap();
}

/// Everything under a folder.
fn walk(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let with_children = |path: PathBuf| {
        let children = if path.is_dir() { walk(&path) } else { Vec::new() };
        [path].into_iter().chain(children)
    };
    paths.flat_map(with_children).collect()
}
