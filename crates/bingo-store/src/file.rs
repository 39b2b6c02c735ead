//! A store in one folder, which any number of processes may share.
//!
//! A session's own folder holds all that there is of it. Everything outside those folders is a
//! cache, and may be deleted while no bingo runs.

mod blobs;
mod caches;
mod disk;
mod drafts;
mod due;
mod index;
mod keys;
mod lines;
mod listing;
mod reader;
mod repair;
mod salvage;
mod unfinished;
mod writer;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bingo_sdk::{
    BlobId, Blobs, Frame, Journal, Listing, Result, Seq, SessionId, Store, Summary, Timestamp,
    async_trait,
};
use futures::stream::BoxStream;

use self::disk::{Context, blocking};
pub use self::repair::Repair;
use self::writer::Writer;

/// Keeps each session in `sessions/<id>/` under a data folder, private to its user.
#[derive(Clone, Debug)]
pub struct FileStore {
    root: Arc<Path>,
    sync: bool,
    opens_unfinished: bool,
    has_marked_due: Arc<AtomicBool>,
}

impl FileStore {
    /// Touches nothing. Without `sync`, what is written survives the process but not a power cut.
    pub fn new(data_dir: PathBuf, sync: bool) -> Self {
        Self {
            root: data_dir.into(),
            sync,
            opens_unfinished: false,
            has_marked_due: Arc::default(),
        }
    }

    /// Where the journal of `session` is, or would be.
    pub fn journal_path(&self, session: SessionId) -> PathBuf {
        self.folder(session).join("journal.jsonl")
    }

    /// Rewrites a damaged journal from its sound frames, and keeps a copy of the old one beside it.
    /// Fails with `Locked` if the session is held. One with no summary left goes on in
    /// `fallback_cwd`.
    pub async fn repair(&self, session: SessionId, fallback_cwd: PathBuf) -> Result<Repair> {
        self.run(move |store| repair::run(store, session, fallback_cwd)).await
    }

    fn sessions(&self) -> PathBuf {
        self.root.join("sessions")
    }

    fn folder(&self, session: SessionId) -> PathBuf {
        self.sessions().join(session.to_string())
    }

    fn session_ids(&self) -> Result<Vec<SessionId>> {
        let path = self.sessions();
        let names = match disk::names(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            names => names.at("read", &path)?,
        };
        let mut ids = Vec::from_iter(names.iter().filter_map(|name| name.parse().ok()));
        for marker in ids.extract_if(.., |id| unfinished::is_marker(*id)) {
            self.migrate_marker(marker)?;
        }
        Ok(ids)
    }

    fn remove(&self, session: SessionId) -> Result<()> {
        self.migrate_marker(session)?;
        let (folder, journal) = (self.folder(session), self.journal_path(session));
        // A folder with no journal is what a crash in the middle of this leaves.
        if journal.exists() || !folder.exists() {
            let _held = writer::lock(self, session)?;
            let key = listing::of(self, session).and_then(|listing| listing.summary.key);
            fs::remove_file(&journal).at("delete", &journal)?;
            if let Some(key) = key {
                keys::release(self, &key)?;
            }
        }
        blobs::release(self, session)?;
        fs::remove_dir_all(&folder).at("delete", &folder)?;
        self.sync_path(&self.sessions())
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.clone();
        blocking(move || work(&store)).await
    }
}

#[async_trait]
impl Store for FileStore {
    async fn create(&self, session: SessionId, key: Option<&str>) -> Result<Box<dyn Journal>> {
        let key = key.map(String::from);
        let writer = self.run(move |store| match key {
            Some(key) => keys::claim(store, &key, session, || Writer::create(store, session)),
            None => Writer::create(store, session),
        });
        Ok(Box::new(writer.await?))
    }

    async fn hold(&self, session: SessionId) -> Result<Box<dyn Journal>> {
        let writer = self.run(move |store| {
            // In this order, no copy can start between the two.
            let writer = Writer::hold(store, session)?;
            store.check_finished(session).map(|()| writer)
        });
        Ok(Box::new(writer.await?))
    }

    fn read(&self, session: SessionId, after: Seq) -> BoxStream<'static, Result<Frame>> {
        reader::frames(self.clone(), session, after)
    }

    async fn sync(&self, session: SessionId) -> Result<()> {
        self.run(move |store| {
            let file = store.open_journal(session, fs::File::options().read(true))?;
            store.sync_journal(session, &file, true)
        })
        .await
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        self.run(listing::all).await
    }

    async fn due(&self, now: Timestamp) -> Result<Vec<Summary>> {
        self.run(move |store| due::all(store, now)).await
    }

    async fn ids(&self) -> Result<Vec<SessionId>> {
        self.run(|store| {
            let mut ids = store.session_ids()?;
            ids.retain(|&id| store.journal_path(id).exists());
            ids.sort();
            Ok(ids)
        })
        .await
    }

    async fn latest(&self, cwd: &Path) -> Result<Option<SessionId>> {
        let cwd = cwd.to_owned();
        self.run(move |store| listing::latest(store, &cwd)).await
    }

    async fn descendants(&self, root: SessionId) -> Result<Vec<Summary>> {
        self.run(move |store| index::descendants(store, root)).await
    }

    async fn cache(&self, session: SessionId, name: &'static str) -> Option<Vec<u8>> {
        self.run(move |store| Ok(caches::get(store, session, name))).await.ok()?
    }

    async fn put_cache(&self, session: SessionId, name: &'static str, bytes: Vec<u8>) {
        // It is a cache, so failing to write it fails nothing.
        let _ = self.run(move |store| Ok(caches::put(store, session, name, bytes))).await;
    }

    async fn last_update(&self, session: SessionId) -> Result<Option<Frame>> {
        self.run(move |store| listing::last_update(store, session)).await
    }

    async fn find(&self, key: &str) -> Result<Option<SessionId>> {
        let key = key.to_owned();
        self.run(move |store| keys::find(store, &key)).await
    }

    async fn delete(&self, session: SessionId) -> Result<()> {
        self.run(move |store| store.remove(session)).await
    }
}

#[async_trait]
impl Blobs for FileStore {
    async fn put_blob(&self, session: SessionId, bytes: Vec<u8>) -> Result<BlobId> {
        self.run(move |store| blobs::put(store, session, &bytes)).await
    }

    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>> {
        let id = id.clone();
        self.run(move |store| blobs::get(store, &id)).await
    }
}
