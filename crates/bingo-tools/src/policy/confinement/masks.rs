//! The hidden files in a project. Only the folders that have changed are listed again.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::policy::access::Access;
use crate::policy::secrets;

/// What packages ship there, such as keys for their tests, is nobody's secret.
pub(super) const DEPENDENCIES: &[&str] =
    &[".nox", ".tox", ".venv", "node_modules", "target", "venv"];

#[derive(Default)]
pub(super) struct Masks {
    /// The rules that the listings were made with.
    rules: Vec<String>,
    listings: HashMap<PathBuf, Listing>,
}

struct Listing {
    /// None while the folder could change again within the same tick of the clock.
    stamp: Option<(u64, i64, i64)>,
    folders: Vec<PathBuf>,
    /// Those that are hidden, or that would be with another content.
    suspects: Vec<PathBuf>,
}

impl Masks {
    /// `own` are bingo's folders.
    pub(super) fn find(
        &mut self,
        roots: Vec<PathBuf>,
        access: &Access,
        own: &[PathBuf],
    ) -> Vec<PathBuf> {
        let rules =
            Vec::from_iter(access.deny.iter().chain(&access.allow).map(|it| it.written.clone()));
        if rules != self.rules {
            *self = Self { rules, listings: HashMap::new() };
        }
        let mut found = Vec::from_iter(
            access.secrets.iter().filter(|it| it.is_file() && access.is_secret(it)).cloned(),
        );
        found.retain(|file| {
            roots.iter().any(|root| file.starts_with(root))
                && !own.iter().any(|it| file.starts_with(it))
        });
        let mut open = Vec::from_iter(roots.into_iter().map(|root| (root, false)));
        while let Some((folder, is_dependency)) = open.pop() {
            if own.contains(&folder) {
                found.push(folder);
                continue;
            }
            let Some(listing) = self.listing(&folder, access) else {
                // A command could still open what it holds by name.
                if folder.is_dir() {
                    found.push(folder);
                }
                continue;
            };
            let is_hidden = |path: &&PathBuf| {
                if is_dependency {
                    access.denying(path).is_some()
                } else {
                    access.hidden(path).is_some()
                }
            };
            found.extend(listing.suspects.iter().filter(is_hidden).cloned());
            for inner in &listing.folders {
                let is_dependency = is_dependency
                    || inner.file_name().is_some_and(|it| is_of_dependencies(it.as_ref()));
                if inner.ends_with(".git") {
                    let config = inner.join("config");
                    if access.hidden(&config).is_some() && config.is_file() {
                        found.push(config);
                    }
                } else if !is_dependency || access.denies_reads() {
                    open.push((inner.clone(), is_dependency));
                }
            }
        }
        found.sort();
        found.dedup_by(|inner, outer| inner.starts_with(outer));
        found
    }

    fn listing(&mut self, folder: &Path, access: &Access) -> Option<&Listing> {
        let found = folder.symlink_metadata().ok()?;
        let stamp = Some((found.ino(), found.ctime(), found.ctime_nsec()));
        if self.listings.get(folder).is_none_or(|known| known.stamp != stamp) {
            let is_settled =
                found.modified().ok()?.elapsed().is_ok_and(|age| age > Duration::from_millis(20));
            let mut listing = Listing {
                stamp: stamp.filter(|_| is_settled),
                folders: Vec::new(),
                suspects: Vec::new(),
            };
            for entry in folder.read_dir().ok()?.flatten() {
                let Ok(kind) = entry.file_type() else { continue };
                let path = entry.path();
                if kind.is_dir() && access.denying(&path).is_none() {
                    listing.folders.push(path);
                } else if !kind.is_symlink()
                    && (secrets::depends_on_content(&path) || access.hidden(&path).is_some())
                {
                    listing.suspects.push(path);
                }
            }
            self.listings.insert(folder.into(), listing);
        }
        self.listings.get(folder)
    }
}

pub(super) fn is_of_dependencies(inside: &Path) -> bool {
    inside.iter().any(|name| DEPENDENCIES.iter().any(|it| name == *it))
}
