//! The record of what a project held when the user trusted it.
//!
//! The user's config says whether a project is trusted. The record is in the data folder, since
//! bingo writes it unasked for trust that came without one, and a config may be read-only.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bingo_sdk::{BlobId, Code, Error, Result};

use super::Contents;
use crate::config::edit;
use crate::places::{Places, shell_word};

/// What was seen in each checkout of one repository, by its root. Worktrees are often on different
/// branches, and trusting one must not take the trust from another.
pub(super) type Pins = BTreeMap<PathBuf, Contents>;

/// There are none if nothing was recorded.
pub(super) fn read(places: &Places, repository: &Path) -> Result<Pins> {
    let file = file(places, repository);
    let pins = match fs::read(&file) {
        Ok(bytes) => serde_json::from_slice(&bytes).map_err(io::Error::from),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Pins::new()),
        Err(error) => Err(error),
    };
    pins.map_err(|error| {
        Error::new(Code::Config, format!("cannot read {}: {error}", file.display()))
            .hint(format!("trust the project anew: bingo trust {}", shell_word(repository)))
    })
}

/// `contents` must be hashed.
pub(super) fn save(
    places: &Places,
    repository: &Path,
    root: &Path,
    contents: Contents,
) -> Result<()> {
    let (file, folder) = (file(places, repository), folder(places));
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let _lock = edit::lock(&folder)?;
        let mut pins = read(places, repository).unwrap_or_default();
        pins.retain(|checkout, _| checkout.exists());
        pins.insert(root.to_owned(), contents);
        edit::replace(&folder, &file, &serde_json::to_string(&pins)?)
    };
    write().map_err(|error: io::Error| {
        let message = format!("cannot record what is trusted in {}: {error}", file.display());
        Error::new(Code::Io, message).hint("make that folder writable")
    })
}

fn folder(places: &Places) -> PathBuf {
    places.data.join("trust")
}

fn file(places: &Places, repository: &Path) -> PathBuf {
    let name = BlobId::of(repository.as_os_str().as_encoded_bytes());
    folder(places).join(format!("{name}.json"))
}
