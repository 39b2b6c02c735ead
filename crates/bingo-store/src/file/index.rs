//! Each session's parent, folder and time, so that finding one takes no look into every journal.
//!
//! It is a cache that no writer keeps up to date. A reader checks it against the sessions that are
//! there, reads those that are new or have changed, and saves it again if they were many.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use bingo_sdk::{Result, SessionId, Summary};
use rustix::fs::{AtFlags, statat};
use serde::{Deserialize, Serialize};

use super::{FileStore, caches, listing};

/// With fewer, reading their journals costs less than saving the index.
const STALE_BEFORE_SAVING: usize = 32;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) id: u128,
    pub(super) parent: Option<u128>,
    /// The hash of its folder.
    pub(super) cwd: u64,
    /// The time of its last frame, in milliseconds.
    pub(super) updated: i64,
    /// Taken before the journal was read, so that a write during the reading shows later.
    stamp: Stamp,
}

/// A journal's size, and its time of modification in nanoseconds.
type Stamp = (i64, i64);

/// Whether a saved entry is compared with its journal before it is used.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Check {
    Stamp,
    /// Enough for whoever needs only the parent, which never changes.
    Nothing,
}

fn path(store: &FileStore) -> PathBuf {
    store.root.join("sessions.cache")
}

pub(super) fn remove(store: &FileStore) {
    let _ = fs::remove_file(path(store));
}

pub(super) fn hash(cwd: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    cwd.hash(&mut hasher);
    hasher.finish()
}

/// Another build may hash a folder differently, and then its entries are of no use.
fn format() -> u64 {
    hash("/format/1".as_ref())
}

fn load(store: &FileStore) -> Option<HashMap<u128, Entry>> {
    let bytes = caches::read(&path(store))?;
    let (saved_format, entries) = postcard::from_bytes::<(u64, Vec<Entry>)>(&bytes).ok()?;
    (saved_format == format()).then(|| entries.into_iter().map(|entry| (entry.id, entry)).collect())
}

/// `sessions` is the open folder of all sessions, which spares resolving its path for each.
fn stamp_of(sessions: &File, id: SessionId) -> Option<Stamp> {
    let file = statat(sessions, format!("{id}/journal.jsonl"), AtFlags::empty()).ok()?;
    let nanoseconds: i64 = file.st_mtime_nsec.try_into().ok()?;
    Some((file.st_size, file.st_mtime.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds)))
}

fn read_entry(store: &FileStore, sessions: &File, id: SessionId) -> Option<Entry> {
    let stamp = stamp_of(sessions, id)?;
    let listing = listing::of(store, id)?;
    Some(Entry {
        id: id.into(),
        parent: listing.summary.parent.map(|parent| parent.session.into()),
        cwd: hash(&listing.summary.cwd),
        updated: listing.updated_at.as_millisecond(),
        stamp,
    })
}

/// An entry for each of `ids` that has a summary.
pub(super) fn entries(store: &FileStore, ids: &[SessionId], check: Check) -> Vec<Entry> {
    let saved = load(store).unwrap_or_default();
    let Ok(sessions) = File::open(store.sessions()) else { return Vec::new() };
    let found = listing::in_parallel(ids, |id| match saved.get(&u128::from(id)) {
        Some(entry) if check == Check::Nothing || Some(entry.stamp) == stamp_of(&sessions, id) => {
            Some((*entry, false))
        }
        _ => Some((read_entry(store, &sessions, id)?, true)),
    });
    let stale = found.iter().filter(|(_, is_stale)| *is_stale).count();
    let entries = Vec::from_iter(found.into_iter().map(|(entry, _)| entry));
    if stale >= STALE_BEFORE_SAVING
        && let Ok(bytes) = postcard::to_stdvec(&(format(), &entries))
    {
        caches::write(store, &path(store), bytes);
    }
    entries
}

pub(super) fn descendants(store: &FileStore, root: SessionId) -> Result<Vec<Summary>> {
    let mut children = HashMap::<u128, Vec<u128>>::new();
    for entry in entries(store, &store.session_ids()?, Check::Nothing) {
        if let Some(parent) = entry.parent {
            children.entry(parent).or_default().push(entry.id);
        }
    }
    let mut found = Vec::new();
    let mut parents = vec![u128::from(root)];
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            found.extend(listing::of(store, child.into()).map(|listing| listing.summary));
            parents.push(child);
        }
    }
    Ok(bingo_sdk::descendants(root, found))
}
