//! Where a confined command may write.

mod outline;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::Effect;
use bingo_sdk::built::is_built;

use super::masks::is_of_dependencies;
use super::uncovered::Uncovered;
use crate::policy::access::Access;
use crate::policy::guarded::{is_git_folder, is_guarded, is_under};

/// In a git folder, these decide what git runs and where it looks.
const GIT_SETTINGS: &[&str] = &[
    "commondir",
    "config",
    "config.lock",
    "config.worktree",
    "gitdir",
    "hooks",
    "info",
    "rebase-apply",
    "rebase-merge",
];

pub(crate) struct Writes {
    /// The temporary folder and the caches.
    pub(crate) scratch: Vec<PathBuf>,
    /// The hidden files in the project.
    pub(crate) masked: Vec<PathBuf>,
    top: PathBuf,
    pub(super) project: Option<Project>,
}

pub(super) struct Project {
    pub(super) access: Arc<Access>,
    pub(super) roots: Vec<PathBuf>,
    /// The git folders, if the line may record in them.
    pub(super) git: Vec<PathBuf>,
    pub(super) guarded: Vec<PathBuf>,
    pub(super) uncovered: Uncovered,
}

impl Writes {
    pub(super) fn only(scratch: Vec<PathBuf>, top: PathBuf) -> Self {
        Self { scratch, masked: Vec::new(), top, project: None }
    }

    pub(crate) fn folders(&self) -> Vec<PathBuf> {
        self.project.iter().flat_map(|it| &it.roots).chain(&self.scratch).cloned().collect()
    }

    pub(crate) fn allows(&self, path: &Path) -> bool {
        // Python's `multiprocessing` needs shared memory, and Git LFS writes even to compare a
        // file.
        let is_shared_memory = inside(path, "/dev/shm".as_ref()).is_some_and(|it| {
            ["sem.", "psm_"].iter().any(|start| it.to_string_lossy().starts_with(start))
        });
        if is_shared_memory
            || inside(path, &self.top.join(".git/lfs/tmp")).is_some()
            || self.scratch.iter().any(|it| inside(path, it).is_some())
        {
            return true;
        }
        let is_masked = self.masked.iter().any(|hidden| is_under(path, hidden));
        self.project.as_ref().is_some_and(|project| !is_masked && project.allows(path, &self.top))
    }
}

impl Project {
    fn allows(&self, path: &Path, top: &Path) -> bool {
        let access = &self.access;
        let write = Effect::Write { path: path.into() };
        if access.deny.iter().any(|rule| rule.matches(&write) || rule.hides(path)) {
            return false;
        }
        // The supervisor would open the kernel's files with bingo's own rights.
        let is_of_the_kernel = ["/dev", "/proc", "/sys"].iter().any(|it| path.starts_with(it));
        if access.allow.iter().any(|rule| rule.matches(&write)) && !is_of_the_kernel {
            return !(path.exists() && access.is_secret(path));
        }
        if let Some(inside) = self.git.iter().find_map(|git| inside(path, git)) {
            let is_of_a_branch = inside.starts_with("refs") || inside.starts_with("logs");
            return is_of_a_branch
                || !inside
                    .iter()
                    .any(|name| GIT_SETTINGS.iter().any(|it| name.eq_ignore_ascii_case(it)));
        }
        // A package that is part of a larger workspace is built at its top.
        let at_top = || {
            inside(path, top).filter(|it| {
                it.iter().next().is_some_and(|first| is_of_dependencies(first.as_ref()))
            })
        };
        let Some(inside) = self.roots.iter().find_map(|root| inside(path, root)).or_else(at_top)
        else {
            return false;
        };
        let names = |name: &str| inside.iter().any(|it| it.eq_ignore_ascii_case(name));
        // Of what packages ship, only a repository could run a program unasked.
        let first = inside.ancestors().filter(|it| is_of_dependencies(it)).last();
        if first.is_some_and(|first| !is_guarded(first))
            && !self.guarded.iter().any(|it| is_under(path, it) && !is_of_dependencies(it))
        {
            return !names(".git");
        }
        // A folder above a guarded place could be swapped for a link, and a `HEAD` makes a
        // repository.
        let is_protected = is_guarded(inside)
            || self.guarded.iter().any(|place| is_under(path, place) || is_under(place, path))
            || path.ends_with("HEAD")
            || path.ancestors().skip(1).take(inside.iter().count()).any(is_git_folder);
        !is_protected && (is_built(inside) || !self.uncovered.holds(path))
    }
}

/// A folder is not inside itself.
fn inside<'a>(path: &'a Path, folder: &Path) -> Option<&'a Path> {
    path.strip_prefix(folder).ok().filter(|rest| !rest.as_os_str().is_empty())
}
