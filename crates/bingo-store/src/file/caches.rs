//! Files that can be made again. None is synced: each ends in a checksum, which shows a torn one.

use std::fs;
use std::path::{Path, PathBuf};

use bingo_sdk::SessionId;

use super::{FileStore, drafts};
use crate::checksum;

const EXTENSION: &str = "cache";

pub(super) fn path(store: &FileStore, session: SessionId, name: &str) -> PathBuf {
    store.folder(session).join(name).with_extension(EXTENSION)
}

pub(super) fn read(path: &Path) -> Option<Vec<u8>> {
    checksum::strip(fs::read(path).ok()?)
}

/// It is a cache, so failing to write it fails nothing.
pub(super) fn write(store: &FileStore, path: &Path, bytes: Vec<u8>) {
    // Into a free name, because ext4 starts flushing a file that is renamed over another.
    let _ = fs::remove_file(path);
    let _ = drafts::save(store, path, &checksum::append(bytes), false);
}

/// Removes the caches in the session's own folder.
pub(super) fn remove_all(store: &FileStore, session: SessionId) {
    let Ok(entries) = fs::read_dir(store.folder(session)) else { return };
    for path in entries.flatten().map(|entry| entry.path()) {
        if path.extension().is_some_and(|it| it == EXTENSION) {
            let _ = fs::remove_file(path);
        }
    }
}
