//! Writing a file whole or not at all: as a draft, which is then renamed.
//!
//! Every draft is in `sessions/.drafts/`, and its writer has a shared lock on `sessions/`. So
//! whoever gets that lock alone knows that any draft is a dead process's, and deletes it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::FileStore;
use super::disk::{self, Locked};

fn folder(store: &FileStore) -> PathBuf {
    store.sessions().join(".drafts")
}

/// With `sync`, the bytes reach the disk before they get their name.
pub(super) fn save(store: &FileStore, path: &Path, bytes: &[u8], sync: bool) -> io::Result<()> {
    let writing = Locked::shared(File::open(store.sessions())?)?;
    let folder = folder(store);
    match disk::make_dir(&folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.as_file_mut().write_all(bytes)?;
    if sync {
        draft.as_file().sync_all()?;
    }
    draft.persist(path)?;
    drop(writing);
    sweep(store);
    Ok(())
}

/// Deletes the drafts that killed processes left. If it cannot, a later call does.
pub(super) fn sweep(store: &FileStore) {
    let folder = folder(store);
    if folder.exists()
        && let Ok(Some(_alone)) = File::open(store.sessions()).and_then(Locked::try_new)
    {
        let _ = fs::remove_dir_all(folder);
    }
}
