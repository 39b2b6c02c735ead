//! The hidden files that a command would come upon in the folders that it searches.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use tokio_util::sync::CancellationToken;

use crate::paths;
use crate::shell::Reach;

/// Each as the command would spell it. It errs towards files that the command would skip.
pub(super) fn hidden_under<'a>(
    folder: &Path,
    reach: &Reach,
    is_hidden: impl Fn(&Path) -> bool + 'a,
    abandoned: &'a CancellationToken,
) -> impl Iterator<Item = PathBuf> + 'a {
    let (skipped, obeys) = (reach.skipped_folders.clone(), reach.obeys_ignore_files);
    let follows_links = reach.follows_links;
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).parents(obeys).ignore(obeys).git_ignore(obeys);
    if obeys {
        walk.add_custom_ignore_filename(".rgignore");
    }
    walk.max_depth(reach.depth).follow_links(follows_links).filter_entry(move |entry| {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        !is_folder || !skipped.iter().any(|name| entry.file_name() == name.as_str())
    });
    let entries = walk.build().take_while(|_| !abandoned.is_cancelled()).flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    files.map(ignore::DirEntry::into_path).filter(move |file| {
        is_hidden(file) || (follows_links && is_hidden(&paths::resolve(file, ".")))
    })
}
