//! The places that the mode `edits` does not open: what is in them later runs unasked, or
//! configures bingo. Each is guarded by its name and also where it really lives.

mod names;

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

pub(super) use self::names::{GUARDED, is_guarded};
use super::Policy;
use super::git::Git;
use super::repository::Repository;
use crate::{paths, shell};

/// Variables that name a file from which a shell, git or ripgrep takes its orders.
const VARIABLES: [&str; 4] = ["BASH_ENV", "ENV", "GIT_CONFIG_GLOBAL", "RIPGREP_CONFIG_PATH"];

/// What git said of each repository, so that an edit need not start git again.
#[derive(Default)]
pub(super) struct GitPlaces(Mutex<HashMap<PathBuf, Known>>);

struct Known {
    places: Vec<PathBuf>,
    /// The answer holds until one of these files changes.
    sources: Vec<(PathBuf, Option<Stamp>)>,
}

type Stamp = (u64, u64, i64, i64);

fn stamp(file: &Path) -> Option<Stamp> {
    let file = file.metadata().ok()?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl Policy {
    /// `path` is in the project folder `root`, and has no link in it.
    pub(super) async fn is_guarded(&self, path: &Path, root: &Path) -> bool {
        if path.strip_prefix(root).is_ok_and(is_guarded) {
            return true;
        }
        let outermost = shell::git_top(root).unwrap_or(root);
        if path
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(outermost))
            .any(is_git_folder)
        {
            return true;
        }
        let places = self.guarded_places(path, root).await;
        places.is_none_or(|places| places.iter().any(|place| is_under(path, place)))
    }

    /// Where the guarded places that bear on `path` really are. `None` if git cannot tell.
    pub(super) async fn guarded_places(&self, path: &Path, root: &Path) -> Option<Vec<PathBuf>> {
        let outermost = shell::git_top(root).unwrap_or(root);
        let above = path.ancestors().skip(1).take_while(|folder| folder.starts_with(outermost));
        let mut places = self.own_folders.clone();
        for folder in above.chain(self.home.as_deref()) {
            places.extend(GUARDED.iter().map(|name| folder.join(name)).filter(|place| {
                // A project may itself lie under such a name in the home folder, as a worktree
                // does.
                place.symlink_metadata().is_ok()
                    && (folder.starts_with(outermost) || !root.starts_with(place))
            }));
        }
        let mut tops: Vec<_> = [root, path].into_iter().filter_map(shell::git_top).collect();
        tops.dedup();
        for top in tops {
            places.extend(self.git_places(top).await?);
        }
        // Only a project's links lead into it as a rule, and the user's folders may be large.
        let searched =
            places.iter().filter(|it| it.starts_with(outermost) && !it.ends_with(".git"));
        let searched = searched.chain(self.own_folders.first());
        let links: Vec<_> = searched.flat_map(|place| links(place, 2)).collect();
        let named = VARIABLES.iter().filter_map(|&name| self.env.get(name)).map(String::as_str);
        let programs = self.env.get("PATH").into_iter().flat_map(|path| path.split(':'));
        let from_env = named.chain(programs).map(|place| paths::resolve(root, place));
        let places = places.iter().chain(&links).map(|place| paths::resolve(root, place));
        Some(places.chain(from_env.filter(|place| !root.starts_with(place))).collect())
    }

    /// `None` if git is there and cannot tell.
    async fn git_places(&self, top: &Path) -> Option<Vec<PathBuf>> {
        if let Some(known) = self.git_places.0.lock().get(top)
            && known.sources.iter().all(|(file, then)| stamp(file) == *then)
        {
            return Some(known.places.clone());
        }
        let git = Git { env: &self.env, folder: top };
        if git.program().is_none() {
            return Some(Vec::new());
        }
        let repository = Repository::read(git).await?;
        let home = self.home.as_deref();
        let mut files = repository.config_files(home);
        let places = [files.clone(), repository.runnable(home)].concat();
        files.push(top.join(".git"));
        files.extend(
            home.iter()
                .flat_map(|it| [".gitconfig", ".config/git/config"].map(|file| it.join(file))),
        );
        let sources = files.into_iter().map(|file| (file.clone(), stamp(&file))).collect();
        self.git_places.0.lock().insert(top.to_owned(), Known { places: places.clone(), sources });
        Some(places)
    }
}

/// A `.git` file anywhere may point to a folder of any name.
pub(super) fn is_git_folder(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

/// The links in `folder`, down to `depth` levels.
fn links(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_symlink() => found.push(entry.path()),
            // Checkouts and journals are many, and a link among them configures nothing.
            Ok(_)
                if ["blobs", "checkpoints", "sessions", "worktrees"]
                    .iter()
                    .any(|it| entry.file_name() == *it) => {}
            Ok(kind) if kind.is_dir() && depth > 1 => found.extend(links(&entry.path(), depth - 1)),
            _ => {}
        }
    }
    found
}

/// Where the disk ignores letter case, `HOOKS` is `hooks`.
pub(super) fn is_under(path: &Path, place: &Path) -> bool {
    let mut names = path.iter();
    place.iter().all(|wanted| names.next().is_some_and(|name| name.eq_ignore_ascii_case(wanted)))
}
