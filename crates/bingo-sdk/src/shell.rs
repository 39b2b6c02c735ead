//! The words of a shell command, as both the permission policy and the rules read them.

mod purpose;

use std::path::{Component, Path, PathBuf};

pub use self::purpose::Purpose;

/// `rm`, of `/bin/rm`.
pub fn program_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Resolves `..` as `cd` does, unlike the system: it undoes the name before it, even a link.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut reached = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => {
                reached.pop();
            }
            name => reached.push(name),
        }
    }
    reached
}

/// The folders of a `PATH` from which bingo takes a program for itself. A project must not supply
/// it.
pub fn program_folders<'a>(path: &'a str, project: &'a Path) -> impl Iterator<Item = &'a str> {
    let project = crate::worktree::containing(project).map_or(project, |(main, _)| main);
    let is_inside =
        move |folder: &str| project.parent().is_some() && Path::new(folder).starts_with(project);
    path.split(':').filter(move |folder| folder.starts_with('/') && !is_inside(folder))
}
