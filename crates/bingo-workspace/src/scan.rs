//! Brings the index up to date, and stores the content of what is new to it.
//!
//! Each folder is taken in whole or not at all, so after a failure the next scan goes on from here.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::mem::take;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bingo_sdk::built::{LARGEST_FILE, LARGEST_IGNORED_FILE};
use bingo_sdk::worktree;
use rustix::fs::{Mode, OFlags};

use crate::checkpoint::{Change, Content, Entry};
use crate::git::Tracked;
use crate::ignores::{Ignores, Rules, are_the_same, is_ignored};
use crate::index::{Index, Known, Listing, Stamp};
use crate::notify::Notifier;
use crate::store::{Store, on_disk};

const MOST_ENTRIES: usize = 500_000;
/// What a file is called while a rewind writes it.
pub(crate) const DRAFT: &str = ".bingo-restoring";

/// What scans have noticed since the last checkpoint.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) changes: Vec<Change>,
    pub(crate) found: Vec<(OsString, Entry)>,
    /// Not ignored, and left out all the same.
    pub(crate) too_large: Vec<PathBuf>,
    /// The new names of files that are not new, with their inodes.
    arrived: HashMap<PathBuf, u64>,
    /// The inodes of the covered files that have changed or gone.
    departed: HashSet<u64>,
}

impl Findings {
    /// A file that was moved here from out of view may be the only copy, so a rewind must keep it.
    pub(crate) fn mark_arrivals(&mut self) {
        let (arrived, departed) = (take(&mut self.arrived), take(&mut self.departed));
        for change in self.changes.iter_mut().filter(|it| it.before.is_none()) {
            if arrived.get(&change.path).is_some_and(|inode| !departed.contains(inode)) {
                change.before = Some(Entry::Elsewhere);
            }
        }
    }
}

pub(crate) struct Scan<'a> {
    pub(crate) root: &'a Path,
    pub(crate) store: &'a Store,
    pub(crate) ignores: &'a Ignores,
    pub(crate) index: &'a mut Index,
    pub(crate) notifier: Option<&'a mut Notifier>,
    pub(crate) findings: &'a mut Findings,
    pub(crate) tracked: HashMap<PathBuf, Tracked>,
    /// The stored bytes of the folder that is being read.
    pub(crate) unlisted_bytes: u64,
}

impl Scan<'_> {
    /// Reads these folders and the new ones in them or, with `is_deep`, all in them.
    pub(crate) fn folders(
        &mut self,
        mut queue: VecDeque<PathBuf>,
        is_deep: bool,
    ) -> io::Result<()> {
        while let Some(folder) = queue.pop_front() {
            queue.extend(self.folder(&folder, is_deep)?);
        }
        Ok(())
    }

    /// Gives the folders in it that must be read too.
    fn folder(&mut self, folder: &Path, is_deep: bool) -> io::Result<Vec<PathBuf>> {
        let place = self.root.join(folder);
        let Some(listing) = self.index.folders.get(folder) else { return Ok(Vec::new()) };
        let is_root = folder.as_os_str().is_empty();
        let mut rules =
            if is_root { self.ignores.of_repository(self.root) } else { listing.inherited.clone() };
        if let Some(notifier) = &mut self.notifier {
            notifier.watch(&place, folder);
        }
        let Ok(names) = fs::read_dir(&place) else { return Ok(Vec::new()) };
        rules.extend(self.ignores.load(&place, &place.join(".gitignore")));

        let mut entries = HashMap::with_capacity(listing.entries.len());
        let now = SystemTime::now();
        self.unlisted_bytes = 0;
        for file in names.flatten() {
            let Ok(found) = file.metadata() else { continue };
            let name = file.file_name();
            let old = self.index.folders[folder].entries.get(&name);
            let known = match old {
                Some(old)
                    if !found.is_dir() && !old.is_in_doubt && old.stamp == Stamp::of(&found) =>
                {
                    Some(old.clone())
                }
                _ if name == DRAFT => None,
                _ => self.look(&folder.join(&name), &found, old.cloned(), &rules, now)?,
            };
            entries.extend(known.map(|known| (name, known)));
        }
        Ok(self.take_in(folder, entries, &rules, is_deep))
    }

    fn look(
        &mut self,
        path: &Path,
        found: &Metadata,
        old: Option<Known>,
        rules: &Rules,
        now: SystemTime,
    ) -> io::Result<Option<Known>> {
        let stamp = Stamp::of(found);
        let known = |entry, is_ignored| Known {
            entry,
            stamp,
            is_in_doubt: stamp.is_recent(now),
            is_ignored,
        };
        if let Some(tracked) =
            self.tracked.remove(path).filter(|it| found.is_file() && it.is_unchanged(found))
        {
            let entry = Entry::File { content: Content::Git(tracked.blob), mode: mode(found) };
            return Ok(Some(known(entry, false)));
        }
        if self.index.named.contains_key(path) && !found.is_dir() {
            return Ok(None);
        }
        let is_ignored = self.is_ignored(path, found.is_dir(), rules);
        // A file's time of birth lags by up to a tick of the clock.
        let is_older =
            |scanned| found.created().is_ok_and(|born| born + Duration::from_millis(20) < scanned);
        if old.is_none()
            && found.is_file()
            && found.nlink() == 1
            && self.index.scanned.is_some_and(is_older)
        {
            self.findings.arrived.insert(path.into(), stamp.inode);
        }
        let entry = if found.is_dir() {
            Some(self.subfolder(path, found, old.as_ref(), is_ignored))
        } else {
            let limit = if is_ignored { LARGEST_IGNORED_FILE } else { LARGEST_FILE };
            self.file(path, found, old.as_ref(), limit)?
        };
        let was_skipped = old.is_some_and(|old| old.entry.is_skipped());
        if matches!(entry, Some(Entry::SkippedFile { .. })) && !is_ignored && !was_skipped {
            self.findings.too_large.push(path.into());
        }
        Ok(entry.map(|entry| known(entry, is_ignored)))
    }

    fn is_ignored(&self, path: &Path, is_folder: bool, rules: &Rules) -> bool {
        let is_tracked = |path: &Path| self.index.tracked_though_ignored.contains(path);
        // Such a folder is ignored, and is scanned only for the tracked files in it.
        let is_only_for_tracked = |folder: &Path| {
            is_tracked(folder) && self.index.get(folder).is_some_and(|it| it.is_ignored)
        };
        (is_folder || !is_tracked(path))
            && (is_ignored(rules, &self.root.join(path), is_folder)
                || path.parent().is_some_and(is_only_for_tracked))
    }

    fn subfolder(
        &mut self,
        path: &Path,
        found: &Metadata,
        old: Option<&Known>,
        is_ignored: bool,
    ) -> Entry {
        let old = old.map(|old| &old.entry);
        // A folder that is covered stays covered. Otherwise a command could hide what it changes
        // by adding an ignore rule.
        if !matches!(old, Some(Entry::Folder { .. })) {
            let is_own = self.store.folder.parent() == Some(&self.root.join(path));
            let is_ignored = is_ignored && !self.index.tracked_though_ignored.contains(path);
            if is_ignored || is_own || path.ends_with(".git") || path.ends_with(worktree::FOLDER) {
                return Entry::SkippedFolder;
            }
            if self.index.entries > MOST_ENTRIES {
                if old != Some(&Entry::SkippedFolder) {
                    self.findings.too_large.push(path.into());
                }
                return Entry::SkippedFolder;
            }
        }
        Entry::Folder { mode: mode(found) }
    }

    /// A pipe, a socket or a device counts as nothing.
    fn file(
        &mut self,
        path: &Path,
        found: &Metadata,
        old: Option<&Known>,
        limit: u64,
    ) -> io::Result<Option<Entry>> {
        let place = self.root.join(path);
        if found.is_symlink() {
            return Ok(fs::read_link(place)
                .ok()
                .map(|target| Entry::Link { target: target.into() }));
        }
        if !found.is_file() {
            return Ok(None);
        }
        // Half of the cap stays for the versions that are no longer there.
        let added = on_disk(found.len()).saturating_sub(old.map_or(0, Known::stored_bytes));
        let has_room = added == 0
            || self.index.stored_bytes + self.unlisted_bytes + added <= self.store.cap / 2;
        let content = if found.len() <= limit && has_room { read(&place, limit) } else { None };
        let Some(content) = content else {
            return Ok(Some(Entry::SkippedFile {
                len: found.len(),
                modified: (found.mtime(), found.mtime_nsec()),
            }));
        };
        self.unlisted_bytes += added;
        Ok(Some(Entry::File {
            content: Content::Stored(self.store.put(&content)?),
            mode: mode(found),
        }))
    }

    fn take_in(
        &mut self,
        folder: &Path,
        entries: HashMap<OsString, Known>,
        rules: &Rules,
        is_deep: bool,
    ) -> Vec<PathBuf> {
        let Listing { entries: mut earlier, inherited, is_found } =
            self.index.folders.remove(folder).unwrap_or_default();
        let mut inner = Vec::new();
        for (name, known) in &entries {
            let old = earlier.remove(name);
            let is_same = old
                .as_ref()
                .is_some_and(|old| old.entry == known.entry && old.stamp == known.stamp);
            if is_same && !known.entry.is_folder() {
                continue;
            }
            let path = folder.join(name);
            let came_into_view =
                is_found || old.as_ref().is_some_and(|old| is_unskipped(old, known));
            if let Entry::Folder { .. } = known.entry {
                self.index.named.remove(&path);
                let is_replaced = old.as_ref().is_none_or(|old| {
                    old.entry != known.entry || old.stamp.inode != known.stamp.inode
                });
                let listing = self
                    .index
                    .folders
                    .entry(path.clone())
                    .or_insert_with(|| Listing { is_found: came_into_view, ..Listing::default() });
                if is_deep || is_replaced || !are_the_same(&listing.inherited, rules) {
                    listing.inherited.clone_from(rules);
                    inner.push(path.clone());
                }
            } else {
                self.forget_folder(&path);
            }
            self.note(path, old, Some(known), came_into_view);
        }
        for (name, old) in earlier {
            self.forget_folder(&folder.join(&name));
            self.note(folder.join(name), Some(old), None, false);
        }
        self.index.folders.insert(folder.into(), Listing { entries, inherited, is_found: false });
        inner
    }

    fn forget_folder(&mut self, folder: &Path) {
        for (name, old) in self.index.folders.remove(folder).into_iter().flat_map(|it| it.entries) {
            self.forget_folder(&folder.join(&name));
            self.note(folder.join(name), Some(old), None, false);
        }
    }

    fn note(
        &mut self,
        path: PathBuf,
        old: Option<Known>,
        new: Option<&Known>,
        came_into_view: bool,
    ) {
        self.index.entries =
            self.index.entries + usize::from(new.is_some()) - usize::from(old.is_some());
        self.index.stored_bytes += new.map_or(0, Known::stored_bytes);
        self.index.stored_bytes -= old.as_ref().map_or(0, Known::stored_bytes);
        if let Some(old) = &old
            && !old.entry.is_skipped()
        {
            self.findings.departed.insert(old.stamp.inode);
        }
        let is_ignored = new.or(old.as_ref()).is_some_and(|known| known.is_ignored);
        let before = old.map(|old| old.entry);
        let after = new.map(|new| new.entry.clone());
        if came_into_view {
            self.findings.found.extend(after.map(|entry| (path.into(), entry)));
        } else if before != after {
            self.findings.changes.push(Change { path, before, after, is_ignored });
        }
    }

    /// Looks at one file by its name, from now on at each scan.
    pub(crate) fn named(&mut self, path: &Path) -> io::Result<()> {
        let place = self.root.join(path);
        let now = SystemTime::now();
        let old = self.index.named.get(path).cloned();
        let is_new = old.is_none();
        let old = old.flatten();
        let found = fs::symlink_metadata(&place).ok().filter(|_| !is_behind_link(&place));
        if is_new && found.as_ref().is_some_and(Metadata::is_dir) {
            return Ok(());
        }
        let mut new = None;
        if let Some(found) = found {
            let stamp = Stamp::of(&found);
            if old.as_ref().is_some_and(|old| !old.is_in_doubt && old.stamp == stamp) {
                return Ok(());
            }
            self.unlisted_bytes = 0;
            let entry = self.file(path, &found, old.as_ref(), LARGEST_FILE)?;
            let is_ignored =
                path.parent().is_none_or(|folder| !self.index.folders.contains_key(folder));
            new = entry.map(|entry| Known {
                entry,
                stamp,
                is_in_doubt: stamp.is_recent(now),
                is_ignored,
            });
        }
        let listing = path.parent().and_then(|folder| self.index.folders.get_mut(folder));
        let listed = listing.filter(|_| is_new).and_then(|it| it.entries.remove(path.file_name()?));
        self.note(path.into(), old.or(listed), new.as_ref(), is_new);
        self.index.named.insert(path.into(), new);
        Ok(())
    }
}

/// Whether it is only bingo's view of the path that has changed.
fn is_unskipped(old: &Known, new: &Known) -> bool {
    match (&old.entry, &new.entry) {
        (Entry::SkippedFolder, Entry::Folder { .. }) => true,
        (Entry::SkippedFile { .. }, Entry::File { .. }) => old.stamp == new.stamp,
        _ => false,
    }
}

/// Whether a folder above it is a link, which may lead anywhere.
pub(crate) fn is_behind_link(place: &Path) -> bool {
    place.ancestors().skip(1).any(Path::is_symlink)
}

fn mode(found: &Metadata) -> u32 {
    found.mode() & 0o7777
}

/// Follows no link and waits for no pipe: either may have replaced the file since it was listed.
pub(crate) fn open(place: &Path) -> Option<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(place, flags, Mode::empty()).ok().map(File::from)
}

pub(crate) fn read(place: &Path, limit: u64) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    open(place)?.take(limit.saturating_add(1)).read_to_end(&mut content).ok()?;
    (content.len() as u64 <= limit).then_some(content)
}
