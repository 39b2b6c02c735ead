//! Files that can be made again. None is synced: each ends in a checksum, which shows a torn one.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bingo_sdk::SessionId;

use super::{FileStore, drafts};
use crate::checksum;

const EXTENSION: &str = "cache";
const STAMPED_TAIL: u64 = 4096;
const STAMP_BYTES: usize = size_of::<u64>() + size_of::<u32>();

fn path(store: &FileStore, session: SessionId, name: &str) -> PathBuf {
    store.folder(session).join(name).with_extension(EXTENSION)
}

/// Gives nothing if the journal was edited since, as when a person has cut a secret out of it.
pub(super) fn get(store: &FileStore, session: SessionId, name: &str) -> Option<Vec<u8>> {
    let mut bytes = read(&path(store, session, name))?;
    let stamp = bytes.split_off(bytes.len().checked_sub(STAMP_BYTES)?);
    let length = u64::from_le_bytes(*stamp.first_chunk()?);
    let journal = File::open(store.journal_path(session)).ok()?;
    (stamp == stamp_at(&journal, length).ok()?).then_some(bytes)
}

pub(super) fn put(
    store: &FileStore,
    session: SessionId,
    name: &str,
    mut bytes: Vec<u8>,
) -> io::Result<()> {
    let journal = File::open(store.journal_path(session))?;
    bytes.extend(stamp_at(&journal, journal.metadata()?.len())?);
    write(store, &path(store, session, name), bytes);
    Ok(())
}

/// `length`, and a checksum of the bytes that end there. Appending changes neither.
fn stamp_at(journal: &File, length: u64) -> io::Result<Vec<u8>> {
    let start = length.saturating_sub(STAMPED_TAIL);
    let mut tail = vec![0; (length - start) as usize];
    journal.read_exact_at(&mut tail, start)?;
    Ok([&length.to_le_bytes()[..], &crc32fast::hash(&tail).to_le_bytes()].concat())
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
