//! The project's paths, listed in the background, and the ones that a few letters may mean.

use std::path::{Path, PathBuf};
use std::{fs, thread};

use bingo_client::paths::PathIndex;
use tokio::sync::oneshot;

const MOST_OUTSIDE: usize = 2000;

pub(super) struct Paths {
    pub(super) cwd: PathBuf,
    known: PathIndex,
    listing: Option<oneshot::Receiver<PathIndex>>,
}

impl Paths {
    pub(super) fn new(cwd: PathBuf) -> Self {
        Self { cwd, known: PathIndex::default(), listing: None }
    }

    /// Lists the project anew. What is known serves until that is done.
    pub(super) fn refresh(&mut self) {
        if self.listing.is_none() {
            let (sender, receiver) = oneshot::channel();
            let cwd = self.cwd.clone();
            thread::spawn(move || sender.send(PathIndex::of(&cwd)));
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
        let mut found = outside.as_ref().unwrap_or(&self.known).matching(typed);
        // A file that is ignored, or not yet listed, is still meant if it is named in full.
        if found.first().is_none_or(|best| best != typed) && self.cwd.join(typed).is_file() {
            found.insert(0, typed.into());
        }
        found
    }

    /// What the folder holds that `typed` has reached.
    fn beside(&self, typed: &str) -> PathIndex {
        let folder = Path::new(typed.trim_end_matches(|c| c != '/'));
        let found = fs::read_dir(locate(&self.cwd, folder)).into_iter().flatten().flatten();
        let entry = |found: fs::DirEntry| {
            Some((folder.join(found.file_name()), found.file_type().ok()?.is_dir()))
        };
        PathIndex::of_paths(found.take(MOST_OUTSIDE).filter_map(entry))
    }
}

pub(super) fn locate(cwd: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(inside), Some(home)) => home.join(inside),
        _ => cwd.join(path),
    }
}
