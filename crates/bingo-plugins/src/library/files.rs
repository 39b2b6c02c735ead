//! Finding the library's files, and reading one.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use bingo_sdk::text::{decode, decode_lossy};
use bingo_sdk::{Code, Error, Result};
use serde_json::Value;

use super::front_matter::Document;

const FILE_LIMIT: usize = 1 << 20;

/// How many folders may group skills above the skill's own.
const MOST_GROUPS: usize = 3;

/// Where a source has its `agents`, `skills` or `commands`. A plugin's manifest may name more
/// places inside it.
pub(super) fn places(folder: &Path, kind: &str, is_plugin: bool) -> Vec<PathBuf> {
    let mut places = vec![folder.join(kind)];
    if is_plugin && let Ok(bytes) = fs::read(folder.join(".claude-plugin/plugin.json")) {
        let manifest: Value = serde_json::from_str(&decode_lossy(&bytes)).unwrap_or_default();
        let named = manifest[kind].as_array().into_iter().flatten().chain([&manifest[kind]]);
        let real = named.filter_map(|path| folder.join(path.as_str()?).canonicalize().ok());
        places.extend(real.filter(|path| path.starts_with(folder)));
    }
    places
}

pub(super) fn skills(folder: &Path, warnings: &mut Vec<Error>) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut level = vec![folder.to_owned()];
    for _ in 0..MOST_GROUPS + 2 {
        for folder in std::mem::take(&mut level) {
            let files = ["SKILL.md", "skill.md", "Skill.md"].map(|name| folder.join(name));
            match files.into_iter().find(|file| file.symlink_metadata().is_ok()) {
                Some(file) => found.push(file),
                // A link may lead over the whole disk.
                None if folder.is_symlink() && !folder.ends_with("skills") => {}
                None => level.extend(
                    list(&folder, warnings).into_iter().filter(|it| it.is_dir() && !is_hidden(it)),
                ),
            }
        }
    }
    found
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn list(folder: &Path, warnings: &mut Vec<Error>) -> Vec<PathBuf> {
    let listed = fs::read_dir(folder).inspect_err(|error| {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            warnings.push(unusable(folder, error));
        }
    });
    let mut paths: Vec<_> = listed.into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort();
    paths
}

/// A folder's own files come before those of its subfolders.
pub(super) fn markdown(folder: &Path, warnings: &mut Vec<Error>) -> Vec<PathBuf> {
    if folder.is_file() {
        return vec![folder.into()];
    }
    let mut files = Vec::new();
    let mut deeper = Vec::new();
    for path in list(folder, warnings) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.starts_with('.') || name == "readme.md" {
            continue;
        }
        if name.ends_with(".md") {
            files.push(path);
        } else if path.is_dir() && path.is_symlink() {
            // It could lead in a circle, or over the whole disk.
            warnings.push(unusable(&path, "it links to a folder").hint("link each file instead"));
        } else if path.is_dir() {
            deeper.extend(markdown(&path, warnings));
        }
    }
    files.append(&mut deeper);
    files
}

pub(super) fn open(file: &Path, needs_fields: bool) -> Result<Document> {
    // Opening a pipe would wait for ever.
    if !file.is_file() {
        return Err(unusable(file, "it is not a file"));
    }
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|opened| opened.take(FILE_LIMIT as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| unusable(file, error))?;
    if bytes.len() > FILE_LIMIT {
        return Err(unusable(file, format!("it is past the limit of {} MiB", FILE_LIMIT >> 20)));
    }
    let text = decode(&bytes).map_err(|why| unusable(file, why).hint("save it as UTF-8"))?;
    if !needs_fields && !Document::has_fields(&text) {
        return Ok(Document::plain(&text));
    }
    Document::parse(&text).map_err(|why| unusable(file, why))
}

pub(super) fn unusable(file: &Path, why: impl std::fmt::Display) -> Error {
    Error::new(Code::Config, format!("cannot use {}: {why}", file.display()))
        .hint("mend it or remove it")
}
