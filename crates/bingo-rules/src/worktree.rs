//! Which files a shell command changed in a git work tree: one scan before it, and one after.

mod ignores;
mod listing;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use bingo_sdk::{Changes, Effect, Proposal};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use self::scan::Scanner;

/// The most paths that one call reports.
const MAX_REPORTED: usize = 1000;

/// One for each tree of sessions, so that it knows which of their calls overlap.
#[derive(Default)]
pub(crate) struct Watcher {
    /// Held weakly, so that a call which is dropped half way is forgotten too.
    running: Mutex<Vec<Weak<Running>>>,
    scanner: Arc<Scanner>,
}

struct Running {
    does: Does,
    met: Mutex<Met>,
}

enum Does {
    Writes(Vec<PathBuf>),
    RunsIn(PathBuf),
}

/// What other calls did while a command ran.
#[derive(Default)]
struct Met {
    written: HashSet<PathBuf>,
    command: bool,
}

impl Watcher {
    pub(crate) fn leaving_out(own: PathBuf) -> Self {
        Self { scanner: Arc::new(Scanner::leaving_out(own)), ..Self::default() }
    }

    pub(crate) async fn watch(&self, call: &Proposal) -> Option<BoxFuture<'static, Changes>> {
        let cwd = call.session.cwd.clone();
        let root = cwd.ancestors().find(|folder| is_work_tree(folder))?.to_owned();
        let runs = |effect: &Effect| matches!(effect, Effect::Run { .. });
        if call.label.command().is_none() && !call.effects.iter().any(runs) {
            return self.watch_writes(&call.effects);
        }
        let running = self.enter(Does::RunsIn(root.clone()));
        let scanner = self.scanner.clone();
        let scan = move || scanner.scan(&root, &cwd, scan::MAX_ENTRIES);
        let first = scan.clone();
        let before = spawn_blocking(move || first().with_hashes()).await.ok()?;
        Some(Box::pin(async move {
            let paths = spawn_blocking(move || before.changes_in(&scan())).await;
            running.own(paths.unwrap_or_default())
        }))
    }

    /// Such a call reports its own changes. It is noted only so that no command takes them.
    fn watch_writes(&self, effects: &[Effect]) -> Option<BoxFuture<'static, Changes>> {
        let paths = effects.iter().filter_map(|effect| match effect {
            Effect::Write { path } => Some(path.clone()),
            _ => None,
        });
        let paths: Vec<_> = paths.collect();
        let running = (!paths.is_empty()).then(|| self.enter(Does::Writes(paths)))?;
        Some(async move { running.own(Vec::new()) }.boxed())
    }

    fn enter(&self, does: Does) -> Arc<Running> {
        let new = Arc::new(Running { does, met: Mutex::default() });
        let mut running = self.running.lock();
        running.retain(|call| call.strong_count() > 0);
        for other in running.iter().filter_map(Weak::upgrade) {
            other.meet(&new.does);
            new.meet(&other.does);
        }
        running.push(Arc::downgrade(&new));
        new
    }
}

impl Running {
    fn meet(&self, other: &Does) {
        let Does::RunsIn(root) = &self.does else { return };
        let mut met = self.met.lock();
        match other {
            Does::Writes(paths) => met.written.extend(paths.iter().cloned()),
            Does::RunsIn(other) => {
                met.command |= other.starts_with(root) || root.starts_with(other)
            }
        }
    }

    fn own(&self, mut paths: Vec<PathBuf>) -> Changes {
        let met = self.met.lock();
        paths.retain(|path| !met.written.contains(path));
        paths.truncate(MAX_REPORTED);
        if met.command { Changes::new(Vec::new(), paths) } else { Changes::new(paths, Vec::new()) }
    }
}

/// In a linked work tree or a submodule, `.git` is a file.
fn is_work_tree(folder: &Path) -> bool {
    folder.join(".git").exists()
}
