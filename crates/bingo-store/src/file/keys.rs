//! The index of keys: `keys/<hash of the key>` is a symbolic link whose text is a session's id.
//!
//! The journals are the truth. An entry is checked against its journal before it is believed, and
//! a missing index is rebuilt. One lock, held for moments, orders all processes.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use bingo_sdk::{BlobId, Code, Error, Result, SessionId};

use super::disk::{self, Context, Locked};
use super::reader::Extent;
use super::{FileStore, listing, writer};

pub(super) fn find(store: &FileStore, key: &str) -> Result<Option<SessionId>> {
    if !store.sessions().exists() {
        return Ok(None);
    }
    Index::open(store)?.owner(key)
}

/// Gives `key` to the session that `create` makes, unless another has it.
pub(super) fn claim<T>(
    store: &FileStore,
    key: &str,
    session: SessionId,
    create: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let index = Index::open(store)?;
    if let Some(owner) = index.owner(key)? {
        return Err(Error::new(Code::KeyTaken, format!("session {owner} has that key already"))
            .hint("open it by the key, or choose another"));
    }
    link(&index.folder, key, session)?;
    store.sync_path(&index.folder)?;
    create()
}

/// Forgets `key` if its session is gone.
pub(super) fn release(store: &FileStore, key: &str) -> Result<()> {
    let index = Index::open(store)?;
    if index.owner(key)?.is_none() {
        unlink(&entry(&index.folder, key))?;
    }
    Ok(())
}

struct Index<'a> {
    store: &'a FileStore,
    folder: PathBuf,
    _lock: Locked,
}

impl<'a> Index<'a> {
    fn open(store: &'a FileStore) -> Result<Self> {
        store.ensure_dir(&store.root)?;
        let path = store.root.join("keys.lock");
        let file = disk::private().append(true).create(true).open(&path);
        let lock = file.and_then(Locked::wait).at("lock", &path)?;
        let index = Self { store, folder: store.root.join("keys"), _lock: lock };
        if !index.folder.exists() {
            index.rebuild()?;
        }
        Ok(index)
    }

    /// The folder gets its name only when it is complete.
    fn rebuild(&self) -> Result<()> {
        let draft = self.folder.with_extension("new");
        self.store.ensure_dir(&draft)?;
        for listing in listing::all(self.store)?.iter().rev() {
            if let Some(key) = &listing.summary.key {
                link(&draft, key, listing.summary.id)?;
            }
        }
        self.store.sync_path(&draft)?;
        fs::rename(&draft, &self.folder).at("create", &self.folder)
    }

    fn owner(&self, key: &str) -> Result<Option<SessionId>> {
        let path = entry(&self.folder, key);
        let target = match fs::read_link(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            target => target.at("read", &path)?,
        };
        Ok(target.to_str().and_then(|id| id.parse().ok()).filter(|&id| self.is_alive(id)))
    }

    /// A session whose maker died before its first frame never was. A damaged one keeps its key.
    fn is_alive(&self, session: SessionId) -> bool {
        let is_empty = || {
            let file = self.store.open_journal(session, fs::File::options().read(true))?;
            let extent = Extent::of(&file, &self.store.journal_path(session), session)?;
            Ok::<_, Error>(extent.frames.is_empty())
        };
        match is_empty() {
            // Look again under the lock, as its maker may have written and left since.
            Ok(true) => writer::lock(self.store, session).and_then(|_held| is_empty()) != Ok(true),
            Ok(false) => true,
            Err(error) => error.code != Code::NotFound,
        }
    }
}

fn entry(folder: &Path, key: &str) -> PathBuf {
    folder.join(BlobId::of(key.as_bytes()).as_str())
}

fn link(folder: &Path, key: &str, session: SessionId) -> Result<()> {
    let path = entry(folder, key);
    unlink(&path)?;
    symlink(session.to_string(), &path).at("create", &path)
}

fn unlink(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.at("delete", path),
    }
}
