//! The project's files as the last scan found them.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::checkpoint::Entry;
use crate::ignores::Rules;
use crate::store::on_disk;

#[derive(Default)]
pub(crate) struct Index {
    /// By their paths from the root.
    pub(crate) folders: HashMap<PathBuf, Listing>,
    /// Files that a call has named, where a scan would not look: outside, or in an ignored folder.
    pub(crate) named: HashMap<PathBuf, Option<Known>>,
    /// Files that git tracks although it would ignore them, and the folders above them.
    pub(crate) tracked_though_ignored: HashSet<PathBuf>,
    /// When the last whole scan began.
    pub(crate) scanned: Option<SystemTime>,
    pub(crate) entries: usize,
    /// What the files that are in the store would take uncompressed.
    pub(crate) stored_bytes: u64,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) entries: HashMap<OsString, Known>,
    /// The ignore rules of the folders above it.
    pub(crate) inherited: Rules,
    /// No scan has covered it before, so its entries are not reported as changes.
    pub(crate) is_found: bool,
}

#[derive(Clone)]
pub(crate) struct Known {
    pub(crate) entry: Entry,
    pub(crate) stamp: Stamp,
    /// Its content must be read again even if its stamp is the same.
    pub(crate) is_in_doubt: bool,
    pub(crate) is_ignored: bool,
}

impl Known {
    pub(crate) fn stored_bytes(&self) -> u64 {
        self.entry.stored().map_or(0, |_| on_disk(self.stamp.len))
    }
}

impl Index {
    pub(crate) fn get(&self, path: &Path) -> Option<&Known> {
        let listed = || self.folders.get(path.parent()?)?.entries.get(path.file_name()?);
        self.named.get(path).and_then(Option::as_ref).or_else(listed)
    }

    /// Whether a scan would pass over a file at `path`.
    pub(crate) fn is_out_of_view(&self, path: &Path) -> bool {
        let is_skipped = |above: &Path| self.get(above).is_some_and(|it| it.entry.is_skipped());
        path.is_absolute() || self.folders.is_empty() || path.ancestors().any(is_skipped)
    }

    /// Every known path, in no particular order.
    pub(crate) fn all(&self) -> impl Iterator<Item = (PathBuf, &Known)> {
        let listed = self.folders.iter().flat_map(|(folder, listing)| {
            listing.entries.iter().map(move |(name, known)| (folder.join(name), known))
        });
        listed.chain(
            self.named.iter().filter_map(|(path, known)| Some((path.clone(), known.as_ref()?))),
        )
    }

    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut Known> {
        let listed = self.folders.values_mut().flat_map(|listing| listing.entries.values_mut());
        listed.chain(self.named.values_mut().flatten())
    }
}

/// What changes whenever a file does, unless that is twice in one tick of the clock.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stamp {
    len: u64,
    pub(crate) inode: u64,
    /// Unlike the time of modification, no program can set it back.
    changed: (i64, i64),
}

impl Stamp {
    pub(crate) fn of(found: &Metadata) -> Self {
        Self { len: found.len(), inode: found.ino(), changed: (found.ctime(), found.ctime_nsec()) }
    }

    /// A kernel's tick is at most 10 ms. File systems that keep whole seconds may count in twos.
    pub(crate) fn is_recent(&self, now: SystemTime) -> bool {
        let (seconds, nanos) = self.changed;
        let tick = Duration::from_millis(if nanos == 0 { 2020 } else { 20 });
        UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanos as u32) + tick >= now
    }
}
