//! [`Writes`] as a list of rules, for a system that cannot ask about each write.

use std::path::{Path, PathBuf};

use bingo_sandbox::WriteRule;
use bingo_sdk::built::is_built;

use super::{GIT_SETTINGS, Project, Writes};
use crate::policy::confinement::masks::{DEPENDENCIES, is_of_dependencies};
use crate::policy::guarded::GUARDED;
use crate::policy::rule::Bound;

impl Writes {
    pub(crate) fn outline(&self) -> Vec<WriteRule> {
        let project = self.project.iter().flat_map(Project::outline);
        project
            .chain(places(false, self.masked.clone()))
            .chain(places(true, self.scratch.clone()))
            .collect()
    }
}

impl Project {
    fn outline(&self) -> Vec<WriteRule> {
        let mut rules = Vec::from_iter(places(true, self.roots.clone()));
        for root in &self.roots {
            rules.extend(places(false, self.refused_in(root, root)));
            rules.extend(names(false, root, GUARDED).chain(names(true, root, DEPENDENCIES)));
            rules.extend(names(false, root, &[".git", "HEAD"]));
        }
        let guarded = self.guarded.iter().filter(|it| !is_of_dependencies(it));
        rules.extend(places(false, guarded.cloned().collect()));
        for git in &self.git {
            rules.extend(places(true, vec![git.clone()]).chain(names(false, git, GIT_SETTINGS)));
        }
        let allowed = self
            .access
            .allow
            .iter()
            .filter(|rule| !rule.is_about_reads())
            .filter_map(Bound::path_pattern);
        rules.extend(places(true, allowed.flat_map(|it| it.places()).collect()));
        let denied = self.access.deny.iter().filter_map(Bound::path_pattern);
        rules.extend(places(false, denied.flat_map(|it| it.places()).collect()));
        rules
    }

    /// What is there now and may not be written.
    fn refused_in(&self, folder: &Path, root: &Path) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            if !self.allows(&path, root) {
                found.push(path);
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !is_built(entry.file_name().as_ref())
            {
                found.extend(self.refused_in(&path, root));
            }
        }
        found
    }
}

fn places(allows: bool, folders: Vec<PathBuf>) -> impl Iterator<Item = WriteRule> {
    folders.into_iter().map(move |folder| WriteRule { allows, folder, name: None })
}

fn names(
    allows: bool,
    folder: &Path,
    names: &'static [&'static str],
) -> impl Iterator<Item = WriteRule> {
    names.iter().map(move |name| WriteRule { allows, folder: folder.into(), name: Some(name) })
}
