//! The size, times and identity of a work tree's files at one moment.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::ignores::{Ignores, Rules, is_ignored};

/// A scan stops at either of these. What it has not reached by then is not watched.
pub(super) const MAX_ENTRIES: usize = 25_000;
const MAX_TIME: Duration = Duration::from_millis(500);
/// What reading recent files may cost, in bytes. Opening one counts as a page.
const HASH_BUDGET: u64 = 1024 * 1024;
const PAGE: u64 = 4096;

pub(super) struct Scan {
    started: SystemTime,
    /// Keyed by the path's bytes, which hash much faster than its components.
    files: HashMap<OsString, Stamp>,
    /// Ignored, unreadable or past the limit: a file's absence under these means nothing.
    unseen: HashSet<OsString>,
    hashes: HashMap<OsString, u64>,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    len: u64,
    inode: u64,
    is_file: bool,
    modified: (i64, i64),
    /// Unlike `modified`, no program can set it back.
    changed: (i64, i64),
}

impl Scan {
    /// Takes the folders in and above `cwd` first, and the shallow before the deep.
    pub(super) fn of(root: &Path, cwd: &Path, ignores: &Ignores, mut room: usize) -> Self {
        let (files, unseen, hashes) = Default::default();
        let mut scan = Self { started: SystemTime::now(), files, unseen, hashes };
        let deadline = Instant::now() + MAX_TIME;
        let mut near = VecDeque::from([(root.to_owned(), ignores.of_repository(root))]);
        let mut far = VecDeque::<(PathBuf, Rules)>::new();
        while let Some((folder, mut rules)) = near.pop_front().or_else(|| far.pop_front()) {
            let may_go_on = room > 0 && Instant::now() < deadline;
            let Some(Ok(listing)) = may_go_on.then(|| fs::read_dir(&folder)) else {
                scan.unseen.insert(folder.into());
                continue;
            };
            rules.extend(ignores.load(&folder, &folder.join(".gitignore")));
            for entry in listing.flatten() {
                if room == 0 || room % 64 == 0 && Instant::now() >= deadline {
                    scan.unseen.insert(folder.into());
                    break;
                }
                room -= 1;
                let (path, is_folder) = (entry.path(), entry.file_type().is_ok_and(|k| k.is_dir()));
                let is_git = path.as_os_str().as_encoded_bytes().ends_with(b"/.git");
                if is_git || is_ignored(&rules, &path, is_folder) {
                    scan.unseen.insert(path.into());
                } else if is_folder {
                    let is_near = path.starts_with(cwd) || cwd.starts_with(&path);
                    if is_near { &mut near } else { &mut far }.push_back((path, rules.clone()));
                } else if let Ok(metadata) = entry.metadata() {
                    scan.files.insert(path.into(), Stamp::of(&metadata));
                }
            }
        }
        scan
    }

    /// A file written in this tick of the clock can change again and keep its stamp.
    pub(super) fn with_hashes(mut self) -> Self {
        let mut budget = HASH_BUDGET;
        for (path, stamp) in self.files.iter().filter(|(_, stamp)| stamp.is_recent(self.started)) {
            if let Some(left) = budget.checked_sub(stamp.len.max(PAGE)) {
                budget = left;
                self.hashes.extend(hash(path).map(|hash| (path.clone(), hash)));
            }
        }
        self
    }

    /// The files that were made, changed or deleted by the time of `later`, in order.
    pub(super) fn changes_in(&self, later: &Self) -> Vec<PathBuf> {
        let touched = self.files.iter().filter(|&(path, stamp)| match later.files.get(path) {
            Some(now) if now != stamp => true,
            Some(_) => self.hashes.get(path).is_some_and(|old| hash(path) != Some(*old)),
            None => later.covers(path),
        });
        let made =
            later.files.keys().filter(|&path| !self.files.contains_key(path) && self.covers(path));
        let mut paths: Vec<_> = touched.map(|(path, _)| path).chain(made).collect();
        paths.sort_unstable();
        paths.into_iter().map(PathBuf::from).collect()
    }

    fn covers(&self, path: &OsStr) -> bool {
        !Path::new(path).ancestors().any(|above| self.unseen.contains(above.as_os_str()))
    }
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self {
            len: file.len(),
            inode: file.ino(),
            is_file: file.is_file(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    /// A kernel's tick is at most 10 ms. File systems that keep whole seconds may count in twos.
    fn is_recent(&self, now: SystemTime) -> bool {
        let (seconds, nanos) = self.changed;
        let tick = Duration::from_millis(if nanos == 0 { 2020 } else { 20 });
        let changed = Duration::new(seconds.max(0) as u64, nanos as u32);
        self.is_file && changed + tick >= now.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

fn hash(path: &OsStr) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(path).ok()?);
    Some(hasher.finish())
}

#[cfg(test)]
#[test]
fn a_change_that_keeps_the_whole_stamp_is_found_by_content() {
    let tree = tempfile::tempdir().unwrap();
    let (root, started) = (tree.path(), SystemTime::now());
    let scan = || Scan::of(root, root, &Ignores::default(), MAX_ENTRIES);
    for name in ["a", "b"] {
        fs::write(root.join(name), "old").unwrap();
    }
    let before = Scan { started, ..scan() }.with_hashes();
    fs::write(root.join("a"), "new").unwrap();
    let in_the_same_tick = Scan { files: before.files.clone(), ..scan() };
    assert_eq!(before.changes_in(&in_the_same_tick), [root.join("a")]);
}
