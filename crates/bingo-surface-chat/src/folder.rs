//! A channel's private folder of JSON files.
//!
//! A write replaces a file whole, and survives a power cut.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::{BlobId, Code, Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::platform::Place;
use crate::record::Record;

const VERSION: u32 = 1;
const CURSOR: &str = "cursor.json";
const CONVERSATIONS: &str = "conversations";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    data: T,
}

pub(crate) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Locks the folder, and reads the cursor and the records. It blocks.
    pub(crate) fn open(path: PathBuf) -> Result<(Self, Value, Vec<Record>)> {
        let conversations = path.join(CONVERSATIONS);
        let failed = |error| unusable(&path, &error);
        DirBuilder::new().recursive(true).mode(0o700).create(&conversations).map_err(failed)?;
        let lock = File::create(path.join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => failed(error),
            TryLockError::WouldBlock => {
                let message = format!("another `bingo chat` is running on {}", path.display());
                Error::new(Code::Locked, message).hint("stop that one first")
            }
        })?;
        let cursor = read(&path.join(CURSOR))?.unwrap_or_default();
        let mut records = Vec::new();
        for entry in fs::read_dir(&conversations).map_err(failed)? {
            let file = entry.map_err(failed)?.path();
            if file.extension().is_some_and(|extension| extension == "json") {
                records.extend(read::<Record>(&file)?);
            }
        }
        Ok((Self { path, _lock: lock }, cursor, records))
    }

    pub(crate) fn cursor(&self) -> Slot {
        Slot::new(self.path.join(CURSOR))
    }

    pub(crate) fn conversation(&self, place: &Place) -> Slot {
        let name = digest(&(&place.chat, &place.thread));
        Slot::new(self.path.join(CONVERSATIONS).join(name + ".json"))
    }
}

/// One file, whose writes land in order.
pub(crate) struct Slot(Arc<Mutex<PathBuf>>);

impl Slot {
    fn new(path: PathBuf) -> Self {
        Self(Arc::new(Mutex::new(path)))
    }

    /// Asks for the content only when its turn has come, so that none replaces a newer one.
    pub(crate) async fn write<T>(&self, content: impl FnOnce() -> T) -> Result<()>
    where
        T: Serialize + Send + 'static,
    {
        let path = self.0.clone().lock_owned().await;
        let content = Versioned { version: VERSION, data: content() };
        blocking(move || replace(&path, &content).map_err(|error| unusable(&path, &error))).await
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Error::new(Code::Internal, error.to_string()))?
}

/// 32 hex digits that stand for `value`, in every run.
pub(crate) fn digest(value: &impl Serialize) -> String {
    BlobId::of(&serde_json::to_vec(value).unwrap_or_default()).as_str()[..32].to_owned()
}

fn replace(path: &Path, content: &impl Serialize) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(&serde_json::to_vec(content)?)?;
    file.sync_data()?;
    fs::rename(draft, path)?;
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.map_err(|error| unusable(path, &error))?,
    };
    let damaged = |error| {
        let message = format!("{} is damaged: {error}", path.display());
        Error::new(Code::Damaged, message)
            .hint("restore the file, or delete it to go on without it")
    };
    let Versioned::<Value> { version, data } = serde_json::from_slice(&bytes).map_err(damaged)?;
    if version != VERSION {
        let message = format!("{} was written by a later version of bingo", path.display());
        return Err(Error::new(Code::Version, message).hint("update bingo"));
    }
    serde_json::from_value(data).map(Some).map_err(damaged)
}

fn unusable(path: &Path, error: &io::Error) -> Error {
    Error::new(Code::Io, format!("cannot use {}: {error}", path.display()))
        .hint("check its permissions and the free space")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_folder_has_one_user_keeps_its_records_and_names_a_damaged_one() {
        let scratch = tempfile::tempdir().unwrap();
        let open = || Folder::open(scratch.path().join("channel"));
        let record = Record::new(Place { chat: "../c".into(), thread: None });
        let (folder, ..) = open().unwrap();
        assert_eq!(open().err().unwrap().code, Code::Locked);
        folder.conversation(&record.place).write(|| record.clone()).await.unwrap();
        drop(folder);
        assert_eq!(open().unwrap().2, [record]);

        fs::write(scratch.path().join("channel/conversations/bad.json"), "{").unwrap();
        let error = open().err().unwrap();
        assert!(error.code == Code::Damaged && error.message.contains("bad.json"));
    }
}
