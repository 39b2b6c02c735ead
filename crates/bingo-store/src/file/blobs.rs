//! Blobs: `<hash>.blob` in the folder of each session that names one, all hard links to one file.
//!
//! One more link, `blobs/<hash>`, finds a blob without its session. The link count is then the
//! reference count. That link is only a cache, so it needs no lock and no sync: a race or a crash
//! can at worst store the bytes twice.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bingo_sdk::{BlobId, Code, Error, Result, SessionId};

use super::disk::{self, Context};
use super::{FileStore, drafts};

const SUFFIX: &str = ".blob";

fn own(store: &FileStore, session: SessionId, id: &BlobId) -> PathBuf {
    store.folder(session).join(format!("{id}{SUFFIX}"))
}

fn shared(store: &FileStore, id: &BlobId) -> PathBuf {
    store.root.join("blobs").join(id.as_str())
}

pub(super) fn put(store: &FileStore, session: SessionId, bytes: &[u8]) -> Result<BlobId> {
    let (id, folder) = (BlobId::of(bytes), store.folder(session));
    if !folder.exists() {
        return Err(store.no_session(session));
    }
    let path = own(store, session, &id);
    let _ = fs::hard_link(shared(store, &id), &path);
    if fs::read(&path).is_ok_and(|stored| stored == bytes) {
        store.sync_path(&path)?;
    } else {
        drafts::save(store, &path, bytes, store.sync).at("write", &path)?;
        share(store, &id, &path);
    }
    store.sync_path(&folder)?;
    Ok(id)
}

pub(super) fn get(store: &FileStore, id: &BlobId) -> Result<Vec<u8>> {
    let mut failure = match read(&shared(store, id), id) {
        Ok(Some(bytes)) => return Ok(bytes),
        other => other.err(),
    };
    for session in store.session_ids()? {
        let path = own(store, session, id);
        match read(&path, id) {
            Ok(Some(bytes)) => {
                share(store, id, &path);
                return Ok(bytes);
            }
            other => failure = other.err().or(failure),
        }
    }
    Err(failure.unwrap_or_else(|| {
        Error::new(Code::NotFound, format!("there is no blob {id}"))
            .hint("a blob is deleted with the last session that names it")
    }))
}

/// Drops a session's links, and each blob that no other session has.
pub(super) fn release(store: &FileStore, session: SessionId) -> Result<()> {
    let folder = store.folder(session);
    let names = disk::names(&folder).at("read", &folder)?;
    for id in names.iter().filter_map(|name| name.strip_suffix(SUFFIX)?.parse().ok()) {
        let (own, shared) = (own(store, session, &id), shared(store, &id));
        fs::remove_file(&own).at("delete", &own)?;
        if fs::metadata(&shared).is_ok_and(|file| file.nlink() == 1) {
            let _ = fs::remove_file(&shared);
        }
    }
    Ok(())
}

fn read(path: &Path, id: &BlobId) -> Result<Option<Vec<u8>>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.at("read", path)?,
    };
    if BlobId::of(&bytes) != *id {
        let message = format!("{} is damaged: it does not match its hash", path.display());
        return Err(Error::new(Code::Damaged, message).hint("restore it from a backup"));
    }
    Ok(Some(bytes))
}

/// Makes `path` the copy that others find and link to, where the file system allows it.
fn share(store: &FileStore, id: &BlobId, path: &Path) {
    let link = shared(store, id);
    let _ = link.parent().map(disk::make_dir);
    let _ = fs::remove_file(&link);
    let _ = fs::hard_link(path, &link);
}
