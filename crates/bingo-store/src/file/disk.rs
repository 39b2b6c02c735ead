//! Private files and folders, locks, and errors that name their path.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use bingo_sdk::{Code, Error, Result, SessionId};

use super::FileStore;

pub(super) trait Context<T> {
    /// Says that bingo cannot `verb` the file at `path`, and what to do about it.
    fn at(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn at(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let hint = match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                    "free some disk space, then try again"
                }
                _ => "check that path and its permissions, or set BINGO_HOME to another folder",
            };
            Error::new(Code::Io, format!("cannot {verb} {}: {error}", path.display())).hint(hint)
        })
    }
}

/// Starts `work` at once, off the runtime's threads.
pub(super) fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let task = tokio::task::spawn_blocking(work);
    async {
        task.await.map_err(|error| Error::new(Code::Internal, format!("the store's {error}")))?
    }
}

pub(super) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

pub(super) fn make_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// The names in a folder, less those that are not text, which bingo never writes.
pub(super) fn names(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().into_string().ok()));
    names.filter_map(Result::transpose).collect()
}

impl FileStore {
    /// Makes a file's bytes or a folder's entries survive a power cut.
    pub(super) fn sync_path(&self, path: &Path) -> Result<()> {
        if !self.sync {
            return Ok(());
        }
        File::open(path).and_then(|file| file.sync_all()).at("sync", path)
    }

    /// `file` may be open for reading only.
    pub(super) fn sync_journal(
        &self,
        session: SessionId,
        file: &File,
        name_too: bool,
    ) -> Result<()> {
        if self.sync {
            file.sync_data().at("sync", &self.journal_path(session))?;
        }
        if name_too {
            self.sync_path(&self.folder(session))?;
            self.sync_path(&self.sessions())?;
        }
        Ok(())
    }

    /// Makes a folder and those above it, for good.
    pub(super) fn ensure_dir(&self, path: &Path) -> Result<()> {
        let absolute = std::path::absolute(path).at("create", path)?;
        let missing = absolute.ancestors().take_while(|folder| !folder.is_dir()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(path).at("create", path)?;
        absolute.ancestors().skip(1).take(missing).try_for_each(|parent| self.sync_path(parent))
    }

    pub(super) fn open_journal(&self, session: SessionId, options: &OpenOptions) -> Result<File> {
        let path = self.journal_path(session);
        match options.open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(self.no_session(session)),
            file => file.at("open", &path),
        }
    }

    pub(super) fn no_session(&self, session: SessionId) -> Error {
        let message = format!("there is no session {session} in {}", self.sessions().display());
        Error::new(Code::NotFound, message).hint("`bingo sessions list` shows the ids")
    }
}

/// A file under a lock, which ends when this is dropped or its process dies.
pub(super) struct Locked(File);

impl Locked {
    /// `None` if someone else has the lock.
    pub(super) fn try_new(file: File) -> io::Result<Option<Self>> {
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(super) fn wait(file: File) -> io::Result<Self> {
        file.lock().map(|()| Self(file))
    }

    /// Waits for a lock that others may have too, and that keeps out an exclusive one.
    pub(super) fn shared(file: File) -> io::Result<Self> {
        file.lock_shared().map(|()| Self(file))
    }
}

impl Deref for Locked {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough: a child between its fork and its exec shares the open file.
        let _ = self.0.unlock();
    }
}
