//! Where the files of the user's rules, and of a project's, are.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bingo_sdk::{Code, Error, Result};

use crate::places::{Places, Project};

pub(crate) const EXTENSION: &str = "rhai";

pub(crate) const PROJECT_FOLDER: &str = ".bingo/rules";

pub(crate) fn user_folder(places: &Places) -> PathBuf {
    places.config.join("rules")
}

pub(crate) fn of_project(places: &Places, project: &Project) -> Result<Vec<PathBuf>> {
    // With `BINGO_HOME=~/.bingo`, the user's own rules look like a project's.
    let users = user_folder(places).canonicalize().ok();
    let folders = project.folders.iter().map(|folder| folder.join(PROJECT_FOLDER));
    let own = folders.filter(|folder| users.is_none() || folder.canonicalize().ok() != users);
    Ok(own.map(|folder| list(&folder)).collect::<Result<Vec<_>>>()?.concat())
}

pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    use io::ErrorKind::{NotADirectory, NotFound};

    let paths = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    let mut paths = match paths {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) && !folder.is_symlink() => {
            Vec::new()
        }
        listed => listed.map_err(|error| {
            Error::new(Code::Config, format!("cannot read {}: {error}", folder.display()))
                .hint("mend it or remove it")
        })?,
    };
    // Editors and macOS leave hidden files beside the real ones.
    paths.retain(|path| {
        path.extension().is_some_and(|it| it.eq_ignore_ascii_case(EXTENSION))
            && !name_of(path).starts_with('.')
    });
    paths.sort();
    Ok(paths)
}

pub(crate) fn name_of(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
