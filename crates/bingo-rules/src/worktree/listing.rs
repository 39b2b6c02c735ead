//! What a folder holds. Listing costs more than the rest of a scan, so listings are used again.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::ignores::{Ignores, Rules, is_ignored};

#[derive(Default)]
pub(super) struct Listing {
    /// The folder's own. `None` if it could change unnoticed, or the listing was cut short.
    stamp: Option<Stamp>,
    has_ignore_file: bool,
    pub(super) rules: Rules,
    pub(super) files: Vec<PathBuf>,
    pub(super) folders: Vec<PathBuf>,
    /// What is ignored, and the folder itself if the listing was cut short.
    pub(super) unseen: Vec<PathBuf>,
}

/// What is left of a scan's limits.
pub(super) struct Budget {
    pub(super) entries: usize,
    pub(super) deadline: Instant,
}

impl Budget {
    fn spend(&mut self, entries: usize) -> bool {
        let can = entries <= self.entries && Instant::now() < self.deadline;
        self.entries -= if can { entries } else { 0 };
        can
    }
}

impl Listing {
    /// `earlier` itself, if neither the folder nor the rules in force there have changed.
    pub(super) fn of(
        folder: &Path,
        inherited: &Rules,
        earlier: Option<&Arc<Self>>,
        ignores: &Ignores,
        budget: &mut Budget,
    ) -> Option<Arc<Self>> {
        if budget.entries == 0 || !budget.spend(0) {
            return None;
        }
        let (now, stamp) = (SystemTime::now(), Stamp::of(folder)?);
        let earlier = earlier.filter(|earlier| earlier.stamp == Some(stamp));
        let mut rules = inherited.clone();
        if earlier.is_none_or(|earlier| earlier.has_ignore_file) {
            rules.extend(ignores.load(folder, &folder.join(".gitignore")));
        }
        if let Some(earlier) = earlier
            && earlier.rules.iter().map(Arc::as_ptr).eq(rules.iter().map(Arc::as_ptr))
            && budget.spend(earlier.files.len() + earlier.folders.len() + earlier.unseen.len())
        {
            return Some(earlier.clone());
        }
        let stamp = (!stamp.is_recent(now)).then_some(stamp);
        Self { stamp, rules, ..Self::default() }.read(folder, budget).map(Arc::new)
    }

    fn read(mut self, folder: &Path, budget: &mut Budget) -> Option<Self> {
        for entry in fs::read_dir(folder).ok()?.flatten() {
            if !budget.spend(1) {
                self.stamp = None;
                self.unseen.push(folder.into());
                break;
            }
            let (name, path) = (entry.file_name(), entry.path());
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            self.has_ignore_file |= name == ".gitignore";
            if name == ".git" || is_ignored(&self.rules, &path, is_folder) {
                self.unseen.push(path);
            } else if is_folder {
                self.folders.push(path);
            } else {
                self.files.push(path);
            }
        }
        Some(self)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    pub(super) len: u64,
    pub(super) is_file: bool,
    inode: u64,
    modified: (i64, i64),
    /// Unlike `modified`, no program can set it back.
    changed: (i64, i64),
}

impl Stamp {
    pub(super) fn of(path: &Path) -> Option<Self> {
        let found = fs::symlink_metadata(path).ok()?;
        Some(Self {
            len: found.len(),
            is_file: found.is_file(),
            inode: found.ino(),
            modified: (found.mtime(), found.mtime_nsec()),
            changed: (found.ctime(), found.ctime_nsec()),
        })
    }

    /// Whether another change could fall in the same tick of the clock, and so keep this stamp.
    /// A kernel's tick is at most 10 ms. File systems that keep whole seconds may count in twos.
    pub(super) fn is_recent(&self, now: SystemTime) -> bool {
        let (seconds, nanos) = self.changed;
        let tick = Duration::from_millis(if nanos == 0 { 2020 } else { 20 });
        let changed = Duration::new(seconds.max(0) as u64, nanos as u32);
        UNIX_EPOCH + changed + tick >= now
    }
}
