//! One project's checkpoints, shared by all the sessions of this process that work in it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::io;
use std::mem::take;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::checkpoint::{Change, Checkpoint, Content, Entry};
use crate::git::Git;
use crate::ignores::Ignores;
use crate::index::{Index, Listing};
use crate::notify::Notifier;
use crate::scan::{Findings, Scan};
use crate::store::{Hash, Store};

/// Up to so many entries, looking at each is about as quick as asking the kernel.
const SMALL_PROJECT: usize = 300;

/// The most paths that are followed one by one. Only a rewind names more, and the scan lists the
/// folders of those anyway.
const MOST_NAMED: usize = 16;

/// The projects that are in use.
pub struct Projects {
    store: Arc<Store>,
    env: BTreeMap<String, String>,
    open: Mutex<HashMap<PathBuf, Weak<Project>>>,
}

impl Projects {
    /// Touches nothing. Checkpoints go under the folder `data`, and take at most `cap` bytes.
    /// `env` is for git, and its `HOME` is no project.
    pub fn new(data: &Path, cap: u64, sync: bool, env: BTreeMap<String, String>) -> Self {
        let data = data.canonicalize().unwrap_or_else(|_| data.into());
        Self {
            store: Arc::new(Store::new(data.join("checkpoints"), cap, sync)),
            env,
            open: Mutex::default(),
        }
    }

    /// The git work tree that holds `cwd`, or else `cwd` itself.
    pub fn of(&self, cwd: &Path) -> Arc<Project> {
        let home = self.env.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        let is_too_wide = |folder: &Path| {
            folder.parent().is_none() || home.as_ref().is_some_and(|it| it.starts_with(folder))
        };
        let mut candidates = cwd.ancestors().take_while(|folder| !is_too_wide(folder));
        let root = candidates.find(|folder| folder.join(".git").exists()).unwrap_or(cwd);
        let mut open = self.open.lock();
        if let Some(project) = open.get(root).and_then(Weak::upgrade) {
            return project;
        }
        let project = Arc::new(Project {
            git: Git { folder: root.into(), env: self.env.clone() },
            store: self.store.clone(),
            is_too_wide: is_too_wide(root),
            ignores: Ignores::default(),
            state: Mutex::default(),
            restoring: Mutex::default(),
        });
        open.retain(|_, project| project.strong_count() > 0);
        open.insert(root.into(), Arc::downgrade(&project));
        project
    }
}

pub struct Project {
    pub(crate) git: Git,
    pub(crate) store: Arc<Store>,
    /// It is a home folder or holds one, so only the files that calls name are covered.
    is_too_wide: bool,
    ignores: Ignores,
    state: Mutex<State>,
    /// Held from planning a rewind or a merge to its end.
    pub(crate) restoring: Mutex<()>,
}

#[derive(Default)]
struct State {
    index: Index,
    notifier: Option<Notifier>,
    /// The index was right after the last scan, so the notifier knows all that has changed since.
    is_current: bool,
    findings: Findings,
    /// The latest checkpoint.
    head: Option<Hash>,
    /// The store's count of evictions when all of `head` was last known to be stored.
    evictions: u64,
    watches: Vec<Weak<Watch>>,
}

/// Collects the checkpoints that hold one party's changes, for as long as it is kept.
pub(crate) struct Watch {
    /// The paths that it alone changes, with the folders above them. A command may change any.
    only: Option<HashSet<PathBuf>>,
    seen: Mutex<Seen>,
}

#[derive(Clone, Default)]
pub(crate) struct Seen {
    pub(crate) checkpoints: Vec<Hash>,
    /// The files that changed and that git would not ignore.
    pub(crate) files: BTreeSet<PathBuf>,
    /// Another command ran meanwhile.
    pub(crate) is_shared: bool,
}

impl Watch {
    pub(crate) fn peek(&self) -> Seen {
        self.seen.lock().clone()
    }

    pub(crate) fn take(&self) -> Seen {
        take(&mut self.seen.lock())
    }
}

impl Project {
    pub(crate) fn root(&self) -> &Path {
        &self.git.folder
    }

    /// From the root, if it is under it.
    pub(crate) fn relative(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.root()).unwrap_or(path).into()
    }

    /// Stores whatever has changed since the last one.
    pub fn checkpoint(&self) -> io::Result<()> {
        self.head(&[]).map(drop)
    }

    /// Takes a checkpoint that also covers the files `named`, wherever they are, and gives its id.
    pub(crate) fn head(&self, named: &[PathBuf]) -> io::Result<Hash> {
        self.update(&mut self.state.lock(), named)
    }

    /// Like [`Self::head`], and also watches for later changes: to `named` alone or, with
    /// `is_command`, to any path.
    pub(crate) fn watch(
        &self,
        named: &[PathBuf],
        is_command: bool,
    ) -> io::Result<(Hash, Arc<Watch>)> {
        let mut state = self.state.lock();
        let head = self.update(&mut state, named)?;
        // A file's hard links change with it, and they may be anywhere.
        let is_linked = |path: &PathBuf| {
            self.root().join(path).symlink_metadata().is_ok_and(|it| it.is_file() && it.nlink() > 1)
        };
        let is_open_ended = is_command || named.len() <= MOST_NAMED && named.iter().any(is_linked);
        let only = named.iter().flat_map(|path| path.ancestors()).map(Path::to_owned);
        let watch = Arc::new(Watch {
            only: (!is_open_ended).then(|| only.collect()),
            seen: Mutex::default(),
        });
        state.watches.retain(|watch| watch.strong_count() > 0);
        let others = state.watches.iter().filter_map(Weak::upgrade);
        for other in others.filter(|other| is_command && other.only.is_none()) {
            other.seen.lock().is_shared = true;
            watch.seen.lock().is_shared = true;
        }
        state.watches.push(Arc::downgrade(&watch));
        Ok((head, watch))
    }

    /// What a path held at the last checkpoint.
    pub(crate) fn entry(&self, path: &Path) -> Option<Entry> {
        self.state.lock().index.get(path).map(|known| known.entry.clone())
    }

    /// What the last checkpoint covers and git would not ignore, each folder before what it holds.
    pub(crate) fn unignored(&self) -> BTreeMap<PathBuf, Entry> {
        let state = self.state.lock();
        let kept = state.index.all().filter(|(_, known)| !known.is_ignored);
        kept.map(|(path, known)| (path, known.entry.clone())).collect()
    }

    /// The contents in `changes` that a hidden file has or had, since one may be copied or renamed.
    pub(crate) fn secret_contents<'a>(
        &self,
        changes: impl Iterator<Item = &'a Change> + Clone,
        is_hidden: &dyn Fn(&Path) -> bool,
    ) -> HashSet<Hash> {
        let all = HashSet::<_>::from_iter(changes.clone().flat_map(Change::contents));
        let state = self.state.lock();
        let present = state.index.all().filter_map(|(path, known)| {
            known.entry.stored().filter(|hash| all.contains(hash) && is_hidden(&path))
        });
        changes.filter(|it| is_hidden(&it.path)).flat_map(Change::contents).chain(present).collect()
    }

    /// What has been left out for its size since the last call.
    pub(crate) fn take_too_large(&self) -> Vec<PathBuf> {
        take(&mut self.state.lock().findings.too_large)
    }

    fn update(&self, state: &mut State, named: &[PathBuf]) -> io::Result<Hash> {
        loop {
            let evictions = self.store.evictions();
            if evictions != state.evictions {
                self.keep_present_files(state);
                state.evictions = evictions;
                state.head = None;
                state.is_current = false;
            }
            self.scan(state, named)?;
            let head = self.save(state)?;
            if !self.store.flush()? {
                return Ok(head);
            }
            self.keep_present_files(state);
            self.store.evict()?;
        }
    }

    /// Marks the content of the present files as just used, so that it is evicted last. A file
    /// whose content is gone already will be read again.
    fn keep_present_files(&self, state: &mut State) {
        for known in state.index.all_mut() {
            known.is_in_doubt |= known.entry.stored().is_some_and(|hash| !self.store.keep(hash));
        }
    }

    fn scan(&self, state: &mut State, named: &[PathBuf]) -> io::Result<()> {
        let State { index, notifier, is_current, findings, head, .. } = state;
        let mut tracked = HashMap::new();
        if self.is_too_wide && head.is_none() {
            findings.too_large.push(self.root().into());
        } else if !self.is_too_wide && index.folders.is_empty() {
            tracked = self.git.tracked();
            index.tracked_though_ignored = self.git.tracked_though_ignored();
            index.folders.insert(PathBuf::new(), Listing { is_found: true, ..Listing::default() });
        }
        if notifier.is_none() && index.entries + tracked.len() > SMALL_PROJECT {
            *notifier = Notifier::new();
            *is_current = false;
        }
        let was_current = take(is_current);
        let started = SystemTime::now();
        let changed = notifier.as_mut().and_then(Notifier::changed).filter(|_| was_current);
        let mut scan = Scan {
            root: self.root(),
            store: &self.store,
            ignores: &self.ignores,
            index,
            notifier: notifier.as_mut(),
            findings,
            tracked,
            unlisted_bytes: 0,
        };
        for path in Vec::from_iter(scan.index.named.keys().cloned()) {
            scan.named(&path)?;
        }
        match changed {
            Some(folders) => scan.folders(folders.into_iter().collect(), false)?,
            None => scan.folders(VecDeque::from([PathBuf::new()]), true)?,
        }
        for path in named {
            // A folder that a write is about to make may be an ignored one.
            let is_listed =
                path.parent().is_some_and(|folder| scan.index.folders.contains_key(folder));
            if !is_listed && named.len() <= MOST_NAMED || scan.index.is_out_of_view(path) {
                scan.named(path)?;
            }
        }
        findings.mark_arrivals();
        index.scanned = Some(started);
        *is_current = true;
        Ok(())
    }

    /// Stores the findings: a checkpoint for each watch on named paths, then one for the rest.
    fn save(&self, state: &mut State) -> io::Result<Hash> {
        self.copy_from_git(&mut state.findings.changes)?;
        let watches = Vec::from_iter(state.watches.iter().filter_map(Weak::upgrade));
        let (commands, writers): (Vec<_>, Vec<_>) =
            watches.iter().partition(|watch| watch.only.is_none());
        for writer in writers {
            self.save_changes(state, &[writer], |path| {
                writer.only.iter().any(|only| only.contains(path))
            })?;
        }
        self.save_changes(state, &commands, |_| true)?;

        let mut checkpoint = Checkpoint::new(state.head, Vec::new());
        match state.head {
            Some(head) if state.findings.found.is_empty() => return Ok(head),
            Some(_) => checkpoint.found.clone_from(&state.findings.found),
            None => {
                for (path, known) in state.index.all() {
                    checkpoint.found.push((path.into(), known.entry.clone()));
                }
                // Sorted, it shares most of its chunks with the list that the last process stored.
                checkpoint.found.sort_unstable_by(|one, other| one.0.cmp(&other.0));
            }
        }
        let head = *state.head.insert(checkpoint.save(&self.store)?);
        state.findings.found = Vec::new();
        Ok(head)
    }

    fn save_changes(
        &self,
        state: &mut State,
        owners: &[&Arc<Watch>],
        is_theirs: impl Fn(&Path) -> bool,
    ) -> io::Result<()> {
        let changes = state.findings.changes.iter().filter(|change| is_theirs(&change.path));
        let checkpoint = Checkpoint::new(state.head, changes.cloned().collect());
        if checkpoint.changes.is_empty() {
            return Ok(());
        }
        let id = checkpoint.save(&self.store)?;
        state.findings.changes.retain(|change| !is_theirs(&change.path));
        state.head = state.head.and(Some(id));
        // What was replaced is needed for as long as this checkpoint is.
        for hash in checkpoint.changes.iter().flat_map(Change::contents) {
            self.store.keep(hash);
        }
        for owner in owners {
            let mut seen = owner.seen.lock();
            seen.checkpoints.push(id);
            let files = checkpoint.changes.iter().filter(|it| it.is_of_a_file() && !it.is_ignored);
            seen.files.extend(files.map(|change| change.path.clone()));
        }
        Ok(())
    }

    /// Takes the content that only git has into the store, and drops what then proves no change.
    pub(crate) fn copy_from_git(&self, changes: &mut Vec<Change>) -> io::Result<()> {
        let mut borrowed = Vec::new();
        let mut blobs = Vec::new();
        for entry in changes.iter_mut().flat_map(|it| it.before.iter_mut().chain(&mut it.after)) {
            if let Entry::File { content, .. } = entry
                && let Content::Git(blob) = content
            {
                blobs.push(blob.clone());
                borrowed.push(content);
            }
        }
        if blobs.is_empty() {
            return Ok(());
        }
        let mut borrowed = borrowed.into_iter();
        self.git.read_blobs(&blobs, |bytes| {
            if let Some((content, bytes)) = borrowed.next().zip(bytes) {
                *content = Content::Stored(self.store.put(bytes)?);
            }
            Ok(())
        })?;
        changes.retain(|change| change.before != change.after);
        Ok(())
    }
}
