//! Git's ignore files, each compiled once for as long as its text stays the same.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use parking_lot::Mutex;

use crate::git;

/// What tools can make again, and so is left out even where no ignore file says so.
const USUAL: &str = "/target/\nnode_modules/\n.venv/\n__pycache__/\n.pytest_cache/\n.mypy_cache/";
const MAX_KEPT: usize = 2048;
const MAX_FILE_LEN: u64 = 256 * 1024;

/// The rules in force in a folder, outermost first.
pub(crate) type Rules = Vec<Arc<Gitignore>>;

#[derive(Default)]
pub(crate) struct Ignores {
    /// By the folder that the rules speak of, and their text.
    compiled: Mutex<HashMap<(PathBuf, String), Arc<Gitignore>>>,
    global: OnceLock<Option<PathBuf>>,
}

impl Ignores {
    /// The user's own and the repository's, which are in no `.gitignore`.
    pub(crate) fn of_repository(&self, root: &Path) -> Rules {
        let global = self.global.get_or_init(gitconfig_excludes_path).clone();
        let files = global.into_iter().chain([git::common_folder(root).join("info/exclude")]);
        let usual = self.compile(root, USUAL.into());
        usual.into_iter().chain(files.filter_map(|file| self.load(root, &file))).collect()
    }

    pub(crate) fn load(&self, folder: &Path, file: &Path) -> Option<Arc<Gitignore>> {
        self.compile(folder, read(file)?)
    }

    fn compile(&self, folder: &Path, text: String) -> Option<Arc<Gitignore>> {
        let key = (folder.to_owned(), text);
        let mut compiled = self.compiled.lock();
        if let Some(rules) = compiled.get(&key) {
            return Some(rules.clone());
        }
        let mut builder = GitignoreBuilder::new(folder);
        for line in key.1.lines() {
            // git too passes over a line that is no pattern.
            let _ = builder.add_line(None, line);
        }
        let rules = Arc::new(builder.build().ok()?);
        if compiled.len() >= MAX_KEPT {
            compiled.clear();
        }
        compiled.insert(key, rules.clone());
        Some(rules)
    }
}

pub(crate) fn is_ignored(rules: &Rules, path: &Path, is_folder: bool) -> bool {
    let mut verdicts = rules.iter().rev().map(|rules| rules.matched(path, is_folder));
    verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
}

/// Opening a pipe would wait for ever.
fn read(file: &Path) -> Option<String> {
    fs::metadata(file).ok().filter(|found| found.is_file() && found.len() <= MAX_FILE_LEN)?;
    Some(bingo_sdk::text::decode_lossy(&fs::read(file).ok()?).into_owned())
}

pub(crate) fn are_the_same(one: &Rules, other: &Rules) -> bool {
    one.iter().map(Arc::as_ptr).eq(other.iter().map(Arc::as_ptr))
}
