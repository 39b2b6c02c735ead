//! Files that can be made again. Each ends in a checksum, so none is synced.

use std::fs;
use std::path::{Path, PathBuf};

use bingo_sdk::SessionId;

use super::{FileStore, drafts};

const EXTENSION: &str = "cache";

pub(super) fn path(store: &FileStore, session: SessionId, name: &str) -> PathBuf {
    store.folder(session).join(name).with_extension(EXTENSION)
}

pub(super) fn read(path: &Path) -> Option<Vec<u8>> {
    crate::checksum::opened(fs::read(path).ok()?)
}

/// It is a cache, so failing to write it fails nothing.
pub(super) fn write(store: &FileStore, path: &Path, bytes: Vec<u8>) {
    // Into a free name, because ext4 starts flushing a file that is renamed over another.
    let _ = fs::remove_file(path);
    let _ = drafts::save(store, path, &crate::checksum::sealed(bytes), false);
}

pub(super) fn remove_all(store: &FileStore, session: SessionId) {
    let files = fs::read_dir(store.folder(session))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    for cache in files.filter(|file| file.extension().is_some_and(|it| it == EXTENSION)) {
        let _ = fs::remove_file(cache);
    }
    super::index::remove(store);
}
