//! The project's paths, listed in the background, and the ones that a few letters may mean.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use ignore::WalkBuilder;
use tokio::sync::oneshot;

const MOST_PATHS: usize = 2_000_000;
const LONGEST_WALK: Duration = Duration::from_secs(30);
/// These levels are listed first, so that one huge folder does not crowd out its siblings.
const SHALLOW: usize = 2;
const MOST_OUTSIDE: usize = 2000;
const MOST_MATCHES: usize = 50;

pub(super) struct Paths {
    pub(super) cwd: PathBuf,
    known: Vec<Entry>,
    listing: Option<oneshot::Receiver<Vec<Entry>>>,
}

struct Entry {
    /// A folder's ends in `/`.
    path: String,
    folded: String,
}

impl Entry {
    fn new(path: &Path, is_folder: bool) -> Option<Self> {
        let path = path.to_str().filter(|path| !path.contains(char::is_control))?;
        let path = [path, if is_folder { "/" } else { "" }].concat();
        Some(Self { folded: path.to_lowercase(), path })
    }

    /// Less is better: the path itself, a match in its name, in its folders, then scattered ones.
    fn rank(&self, typed: &str, folded: &str) -> Option<(u8, usize)> {
        let span = scattered(&self.folded, folded)?;
        let stem = self.folded.trim_end_matches('/');
        let name = &self.folded[stem.rfind('/').map_or(0, |at| at + 1)..];
        let depth = stem.bytes().filter(|&byte| byte == b'/').count();
        Some(match () {
            () if self.path == typed => (0, 0),
            () if typed.is_empty() => (1 + u8::from(name.starts_with('.')), depth),
            () if name.starts_with(folded) || self.folded.starts_with(folded) => {
                (1 + u8::from(!name.starts_with(folded)), depth)
            }
            () if name.contains(folded) => (3, depth),
            () if self.folded.contains(folded) => (4, depth),
            () => (5, span),
        })
    }
}

impl Paths {
    pub(super) fn new(cwd: PathBuf) -> Self {
        Self { cwd, known: Vec::new(), listing: None }
    }

    /// Lists the project anew. What is known serves until that is done.
    pub(super) fn refresh(&mut self) {
        if self.listing.is_none() {
            let ((sender, receiver), cwd) = (oneshot::channel(), self.cwd.clone());
            thread::spawn(move || sender.send(list(&cwd)));
            self.listing = Some(receiver);
        }
    }

    pub(super) async fn listed(&mut self) {
        let Some(listing) = &mut self.listing else { return std::future::pending().await };
        self.known = listing.await.unwrap_or_default();
        self.listing = None;
    }

    /// The best first.
    pub(super) fn matching(&self, typed: &str) -> Vec<String> {
        let is_spelled_out = ["/", "~/", "./", "../"].iter().any(|it| typed.starts_with(it));
        let outside = is_spelled_out.then(|| self.beside(typed));
        let folded = typed.to_lowercase();
        let entries = outside.as_ref().unwrap_or(&self.known).iter();
        let mut ranked: Vec<_> = entries
            .filter_map(|it| Some((it.rank(typed, &folded)?, it.path.len(), &it.path)))
            .collect();
        if ranked.len() > MOST_MATCHES {
            ranked.select_nth_unstable(MOST_MATCHES);
            ranked.truncate(MOST_MATCHES);
        }
        ranked.sort_unstable();
        let mut found: Vec<_> = ranked.into_iter().map(|(.., path)| path.clone()).collect();
        // A file that is ignored, or not yet listed, is still meant if it is named in full.
        if found.first().is_none_or(|best| best != typed) && self.cwd.join(typed).is_file() {
            found.insert(0, typed.into());
        }
        found
    }

    /// What the folder holds that `typed` has reached.
    fn beside(&self, typed: &str) -> Vec<Entry> {
        let folder = Path::new(typed.trim_end_matches(|c| c != '/'));
        let found = fs::read_dir(locate(&self.cwd, folder)).into_iter().flatten().flatten();
        let entry = |found: fs::DirEntry| {
            Entry::new(&folder.join(found.file_name()), found.file_type().ok()?.is_dir())
        };
        found.take(MOST_OUTSIDE).filter_map(entry).collect()
    }
}

pub(super) fn locate(cwd: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(inside), Some(home)) => home.join(inside),
        _ => cwd.join(path),
    }
}

fn list(cwd: &Path) -> Vec<Entry> {
    let mut walker = WalkBuilder::new(cwd);
    walker.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    let shallow = walker.max_depth(Some(SHALLOW)).build().flatten().skip(1);
    let deep = walker.max_depth(None).build().flatten().filter(|entry| entry.depth() > SHALLOW);
    let started = Instant::now();
    let found = shallow.chain(deep).take_while(|_| started.elapsed() < LONGEST_WALK);
    found
        .filter_map(|it| Entry::new(it.path().strip_prefix(cwd).ok()?, it.file_type()?.is_dir()))
        .take(MOST_PATHS)
        .collect()
}

/// How far back from the end of `path` one must read to meet all of `letters`, in their order.
fn scattered(path: &str, letters: &str) -> Option<usize> {
    let start = letters.chars().rev().try_fold(path.len(), |end, c| path[..end].rfind(c))?;
    Some(path.len() - start)
}
