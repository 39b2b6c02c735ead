//! Each session's parent, folder and time, so that finding one takes no look into every journal.
//!
//! It is a cache that no writer keeps up to date. A reader checks it against the sessions that are
//! there, reads those that are new or have changed, and saves it again if they were many.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use bingo_sdk::{Result, SessionId, Summary};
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
    /// The journal's size and time of modification, before it was read.
    stamp: (i64, i64),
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

/// Those of `ids` that have a summary. A parent never changes, so whoever wants only that need not `check`.
pub(super) fn entries(store: &FileStore, ids: &[SessionId], check: bool) -> Vec<Entry> {
    let saved = caches::read(&path(store))
        .and_then(|bytes| postcard::from_bytes::<(u64, Vec<Entry>)>(&bytes).ok());
    let saved =
        saved.filter(|(own, _)| *own == format()).map(|(_, entries)| entries).unwrap_or_default();
    let known: HashMap<u128, Entry> = saved.into_iter().map(|entry| (entry.id, entry)).collect();
    let Ok(folder) = File::open(store.sessions()) else { return Vec::new() };
    let stamp = |id: SessionId| {
        let file = rustix::fs::statat(
            &folder,
            format!("{id}/journal.jsonl"),
            rustix::fs::AtFlags::empty(),
        )
        .ok()?;
        Some((
            file.st_size,
            file.st_mtime
                .wrapping_mul(1_000_000_000)
                .wrapping_add(file.st_mtime_nsec.try_into().ok()?),
        ))
    };
    let found = listing::in_parallel(ids, |id| match known.get(&id.into()) {
        Some(entry) if !check || Some(entry.stamp) == stamp(id) => Some((*entry, false)),
        _ => {
            let (stamp, listing) = (stamp(id)?, listing::of(store, id)?);
            let parent = listing.summary.parent.map(|parent| parent.session.into());
            Some((
                Entry {
                    id: id.into(),
                    parent,
                    cwd: hash(&listing.summary.cwd),
                    updated: listing.updated_at.as_millisecond(),
                    stamp,
                },
                true,
            ))
        }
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
    for entry in entries(store, &store.session_ids()?, false) {
        entry
            .parent
            .into_iter()
            .for_each(|parent| children.entry(parent).or_default().push(entry.id));
    }
    let (mut found, mut parents) = (Vec::new(), vec![root.into()]);
    while let Some(parent) = parents.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        found.extend(
            own.iter()
                .filter_map(|&id| listing::of(store, id.into()))
                .map(|listing| listing.summary),
        );
        parents.extend(own);
    }
    Ok(bingo_sdk::descendants(root, found))
}
