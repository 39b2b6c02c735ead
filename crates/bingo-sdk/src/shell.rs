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
            Component::ParentDir => drop(reached.pop()),
            name => reached.push(name),
        }
    }
    reached
}
