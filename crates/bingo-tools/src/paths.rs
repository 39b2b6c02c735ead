//! Where a path really leads. Gates judge that place, and tools then use no other.

use std::fs;
use std::path::{Component, Path, PathBuf};

use bingo_sdk::SessionConfig;

use crate::work::Outcome;

/// Linux gives up after as many, so a path that has more cannot be opened either.
const MAX_LINKS: usize = 40;
const MAX_LEN: usize = 4096;

/// The absolute path that opening `path` in `cwd` would reach. It need not exist: links are
/// followed as far as they go, dangling ones too, and `..` leaves the folder that a link led to.
pub(crate) fn resolve(cwd: &Path, path: impl AsRef<Path>) -> PathBuf {
    let (mut reached, mut links_left) = (PathBuf::from("/"), MAX_LINKS);
    follow(&mut reached, &cwd.join(path), &mut links_left);
    reached
}

fn follow(reached: &mut PathBuf, path: &Path, links_left: &mut usize) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(reached.pop()),
            Component::RootDir | Component::Prefix(_) => reached.push(component),
            Component::Normal(name) => {
                reached.push(name);
                if *links_left > 0
                    && let Ok(target) = fs::read_link(&reached)
                {
                    *links_left -= 1;
                    reached.pop();
                    follow(reached, &target, links_left);
                }
            }
        }
    }
}

/// What `~` stands for in the paths that a model gives.
#[derive(Clone)]
pub(crate) struct Home(pub(crate) Option<PathBuf>);

impl Home {
    pub(crate) fn resolve(&self, cwd: &Path, path: impl AsRef<Path>) -> Outcome<PathBuf> {
        let path = path.as_ref();
        if path.as_os_str().len() > MAX_LEN {
            return Err(format!("The path is longer than {MAX_LEN} bytes. Give a shorter one."));
        }
        let reached = match (path.strip_prefix("~"), &self.0) {
            (Ok(rest), Some(home)) => resolve(cwd, home.join(rest)),
            (Ok(_), None) => return Err("HOME is not set. Give the full path, without ~.".into()),
            (Err(_), _) => resolve(cwd, path),
        };
        // The system would follow a link that is left, to a place that no gate has judged.
        if reached.ancestors().any(Path::is_symlink) {
            return Err("The path goes through too many links. Give the real one.".into());
        }
        Ok(reached)
    }
}

/// The folders that a session works in: those that were added to it, and its own.
pub(crate) fn roots<'a>(
    cwd: &'a Path,
    config: &'a SessionConfig,
) -> impl Iterator<Item = &'a Path> {
    config.dirs.iter().flatten().map(PathBuf::as_path).chain([cwd])
}

/// The shortest name that a tool would take for `path`.
pub(crate) fn shown(cwd: &Path, path: &Path) -> String {
    match path.strip_prefix(cwd) {
        Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
        Ok(inside) if inside.starts_with("~") => format!("./{}", inside.display()),
        inside => inside.unwrap_or(path).display().to_string(),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_path_resolves_to_where_the_system_would_go() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("a/b")).unwrap();
        symlink("a/b", root.join("deep")).unwrap();
        symlink(root.join("a/gone"), root.join("dangling")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        for (path, expected) in [
            ("./a//b/", "a/b"),
            ("deep/new/file", "a/b/new/file"),
            ("deep/../c", "a/c"),
            ("dangling", "a/gone"),
            ("missing/../deep", "a/b"),
            ("loop", "loop"),
        ] {
            assert_eq!(resolve(&root, path), root.join(expected), "{path}");
        }
        assert_eq!(resolve(&root, "/../.."), Path::new("/"));
    }

    #[test]
    fn a_tool_refuses_a_chain_of_links_too_long_to_follow() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for link in 0..=MAX_LINKS {
            symlink((link + 1).to_string(), root.join(link.to_string())).unwrap();
        }
        assert_eq!(Home(None).resolve(&root, "1"), Ok(root.join("41")));
        let refusal = "The path goes through too many links. Give the real one.";
        assert_eq!(Home(None).resolve(&root, "0/file"), Err(refusal.into()));
    }
}
