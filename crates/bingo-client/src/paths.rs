//! A project's paths, and the ones that a few letters may mean.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ignore::WalkBuilder;

const MOST_PATHS: usize = 2_000_000;

const LONGEST_WALK: Duration = Duration::from_secs(30);

/// These levels are listed first, so that one huge folder does not crowd out its siblings.
const SHALLOW: usize = 2;

const MOST_MATCHES: usize = 50;

#[derive(Default)]
pub struct PathIndex(Vec<Entry>);

impl PathIndex {
    /// It walks the whole folder, which may take seconds.
    pub fn of(cwd: &Path) -> Self {
        Self(list(cwd))
    }

    /// Each with whether it is a folder.
    pub fn of_paths(paths: impl Iterator<Item = (PathBuf, bool)>) -> Self {
        Self(paths.filter_map(|(path, is_folder)| Entry::new(&path, is_folder)).collect())
    }

    /// The best first.
    pub fn matching(&self, typed: &str) -> Vec<String> {
        let folded = typed.to_lowercase();
        let mut ranked: Vec<_> = self
            .0
            .iter()
            .filter_map(|it| Some((it.rank(typed, &folded)?, it.path.len(), &it.path)))
            .collect();
        if ranked.len() > MOST_MATCHES {
            ranked.select_nth_unstable(MOST_MATCHES);
            ranked.truncate(MOST_MATCHES);
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(.., path)| path.clone()).collect()
    }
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
        Some(if self.path == typed {
            (0, 0)
        } else if typed.is_empty() {
            (1 + u8::from(name.starts_with('.')), depth)
        } else if name.starts_with(folded) {
            (1, depth)
        } else if self.folded.starts_with(folded) {
            (2, depth)
        } else if name.contains(folded) {
            (3, depth)
        } else if self.folded.contains(folded) {
            (4, depth)
        } else {
            (5, span)
        })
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
