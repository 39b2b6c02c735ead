//! Saves what the user decided about a project or a server, in the user's own config file.
//!
//! A repository can neither read nor forge it there. The rest of the file stays as it was, with its
//! comments, BOM, line ends, permissions and links; a file that does not load is never written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use bingo_sdk::{Code, Error, Result};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike};

use super::layer::{Layer, decode, read_bytes};

pub(super) fn set_trust(file: &Path, root: &Path, trusted: bool) -> Result<()> {
    edit_project(file, root, |project| {
        let entry = project.entry("trusted").or_insert(toml_edit::value(trusted)).as_value_mut()?;
        let comments = entry.decor().clone();
        *entry = trusted.into();
        *entry.decor_mut() = comments;
        Some(())
    })
}

pub(super) fn set_mode(file: &Path, root: &Path, mode: &str) -> Result<()> {
    edit_project(file, root, |project| {
        project.insert("mode", toml_edit::value(mode));
        Some(())
    })
}

pub(crate) fn allow(file: &Path, folder: &Path, rules: &[String]) -> Result<()> {
    edit_project(file, folder, |project| {
        let saved = project.entry("allow").or_insert(Array::new().into()).as_array_mut()?;
        for rule in rules {
            if !saved.iter().any(|saved| saved.as_str() == Some(rule)) {
                saved.push(rule);
            }
        }
        Some(())
    })
}

/// `key` is that of the list which holds the rule.
pub(crate) fn remove_rule(file: &Path, key: &[String], rule: &str) -> Result<()> {
    let [first, between @ .., last] = key else { return Ok(()) };
    edit(file, first, |top| {
        let parent = between.iter().try_fold(top, |parent, name| table(parent, name))?;
        parent
            .get_mut(last)?
            .as_array_mut()?
            .retain(|saved| saved.as_str().map(str::trim) != Some(rule));
        Some(())
    })
}

/// Adds an MCP server, or with none removes it.
#[cfg(feature = "cli")]
pub(crate) fn set_server(file: &Path, name: &str, server: Option<Table>) -> Result<()> {
    edit(file, "mcp", |servers| {
        match server {
            Some(server) => servers.insert(name, Item::Table(server)),
            None => servers.remove(name),
        };
        Some(())
    })
}

fn edit_project(
    file: &Path,
    folder: &Path,
    change: impl FnOnce(&mut dyn TableLike) -> Option<()>,
) -> Result<()> {
    let name =
        folder.to_str().ok_or_else(|| cannot_save(file, &"the folder's name is not UTF-8"))?;
    edit(file, "projects", |projects| table(projects, name).and_then(change))
}

fn cannot_save(file: &Path, why: &dyn std::fmt::Display) -> Error {
    Error::new(Code::Io, format!("cannot save to {}: {why}", file.display()))
        .hint("make the change there by hand")
}

fn edit(
    file: &Path,
    key: &str,
    change: impl FnOnce(&mut dyn TableLike) -> Option<()>,
) -> Result<()> {
    let failed = |why: &dyn std::fmt::Display| cannot_save(file, why);
    let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let parent = real.parent().unwrap_or(Path::new("."));
    let _lock = lock(parent).map_err(|error| failed(&error))?;

    let bytes = read_bytes(file)?;
    let before = decode(file, &bytes)?;
    Layer::parse(file, &before)?;
    let mut document: DocumentMut = before.parse().map_err(|error| failed(&error))?;
    table(document.as_table_mut(), key)
        .and_then(change)
        .ok_or_else(|| failed(&format!("`{key}` has an unexpected shape")))?;
    let mut after = document.to_string();
    if before.contains("\r\n") {
        after = after.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Layer::parse(file, &after)?;
    if encoding_rs::Encoding::for_bom(&bytes).is_some() {
        after.insert(0, '\u{FEFF}');
    }
    replace(parent, &real, &after).map_err(|error| failed(&error))
}

fn table<'a>(parent: &'a mut dyn TableLike, key: &str) -> Option<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    parent.get_mut(key)?.as_table_like_mut()
}

/// Makes two saves take turns. The folder is locked since each save replaces the file.
pub(crate) fn lock(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let handle = File::open(folder)?;
    handle.lock()?;
    Ok(handle)
}

/// A crash leaves the old file or the new one, never a part.
pub(crate) fn replace(folder: &Path, file: &Path, text: &str) -> io::Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(old) = fs::metadata(file) {
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    new.persist(file)?;
    Ok(())
}
