//! The parts of a project that checkpoints leave out, so that a change there could not be undone.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bingo_sdk::built::{LARGEST_FILE, LARGEST_IGNORED_FILE};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;

use crate::shell;

pub(super) struct Uncovered {
    top: PathBuf,
    /// What was made since then is the session's own.
    since: SystemTime,
    /// Each folder's ignore rules, as they were before the command first wrote there.
    rules: Mutex<HashMap<PathBuf, Arc<Gitignore>>>,
}

impl Uncovered {
    pub(super) fn new(top: PathBuf, since: SystemTime) -> Self {
        Self { top, since, rules: Mutex::default() }
    }

    pub(super) fn holds(&self, path: &Path) -> bool {
        let Ok(inside) = path.strip_prefix(&self.top) else { return false };
        let mut place = self.top.clone();
        let mut rules = Vec::new();
        for name in inside {
            rules.push(self.rules_of(&place));
            place.push(name);
            let Ok(found) = place.symlink_metadata() else { return false };
            let mut verdicts = rules.iter().rev().map(|it| it.matched(&place, found.is_dir()));
            let is_ignored = verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore());
            let largest = if is_ignored { LARGEST_IGNORED_FILE } else { LARGEST_FILE };
            let is_left_out = if found.is_dir() { is_ignored } else { found.len() > largest };
            if is_left_out {
                return !found.created().is_ok_and(|born| born >= self.since);
            }
        }
        false
    }

    fn rules_of(&self, folder: &Path) -> Arc<Gitignore> {
        let load = || {
            let mut files = Vec::new();
            if folder == self.top {
                files.extend(ignore::gitignore::gitconfig_excludes_path());
                files.extend(shell::git_folders(folder).iter().map(|git| git.join("info/exclude")));
            }
            files.push(folder.join(".gitignore"));
            let mut builder = GitignoreBuilder::new(folder);
            // Opening a pipe would wait for ever.
            for file in files.into_iter().filter(|file| file.is_file()) {
                builder.add(file);
            }
            Arc::new(builder.build().unwrap_or_else(|_| Gitignore::empty()))
        };
        self.rules.lock().entry(folder.into()).or_insert_with(load).clone()
    }
}
