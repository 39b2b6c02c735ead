//! A session's writes, file by file.

use std::collections::HashMap;
use std::path::Path;

use bingo_sdk::{BlobId, Checkpoint, FileRecord, SessionReader};

use super::disk;
use crate::paths;
use crate::work::{Outcome, blocking};

/// What a path holds, or `None` if nothing is there.
pub(super) type Content = Option<Vec<u8>>;

/// The writes to one file.
pub(super) struct History<'a> {
    pub(super) name: String,
    pub(super) path: &'a Path,
    /// Oldest first, and never empty.
    writes: Vec<&'a FileRecord>,
}

impl<'a> History<'a> {
    /// The file that was written last comes first.
    pub(super) fn all(writes: &'a [FileRecord], cwd: &Path) -> Vec<Self> {
        let mut by_path = HashMap::<&Path, Vec<_>>::new();
        for write in writes {
            by_path.entry(&write.path).or_default().push(write);
        }
        let history = |FileRecord { path, .. }: &'a FileRecord| {
            let writes = by_path.remove(path.as_path())?;
            Some(Self { name: paths::shown(cwd, path), path, writes })
        };
        writes.iter().rev().filter_map(history).collect()
    }

    /// What the file holds now.
    pub(super) async fn present(&self) -> Outcome<Content> {
        let path = self.path.to_owned();
        blocking(move |_| load_in_place(&path)).await
    }

    /// What it held before the first write.
    pub(super) async fn original(&self, session: &dyn SessionReader) -> Outcome<Content> {
        before(self.writes[0], session).await
    }

    pub(super) async fn is_as_written(
        &self,
        content: &Content,
        session: &dyn SessionReader,
    ) -> Outcome<bool> {
        left(self.writes[self.writes.len() - 1], content, session).await
    }

    /// What it held after the last change that someone else made between two writes, if any.
    pub(super) async fn interposed(&self, session: &dyn SessionReader) -> Outcome<Option<Content>> {
        for (earlier, later) in self.writes.iter().zip(&self.writes[1..]).rev() {
            if later.before == Some(Checkpoint::Content { blob: earlier.hash.clone() }) {
                continue;
            }
            // A checkpoint that held a key is stored under another hash than its content's.
            let found = before(later, session).await?;
            if !left(earlier, &found, session).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

/// A link that has appeared since the write leads to a place that no gate has judged.
fn load_in_place(path: &Path) -> Outcome<Content> {
    if path.ancestors().any(Path::is_symlink) {
        return Err("its path now goes through a link".into());
    } else if path.is_dir() {
        return Err("it is a folder now".into());
    }
    disk::load(path).map_err(|error| error.to_string())
}

/// Whether `write` left `content`. One that was cut short may have left the file as it was.
async fn left(write: &FileRecord, content: &Content, session: &dyn SessionReader) -> Outcome<bool> {
    let has_landed = content.as_ref().is_some_and(|content| BlobId::of(content) == write.hash);
    Ok(has_landed || write.unconfirmed && before(write, session).await? == *content)
}

async fn before(write: &FileRecord, session: &dyn SessionReader) -> Outcome<Content> {
    match &write.before {
        Some(Checkpoint::Absent) => Ok(None),
        Some(Checkpoint::Content { blob }) => {
            if let Ok(content) = session.checkpoint(blob).await {
                return Ok(Some(content));
            }
            // It may lack a secret that is not set any more, and that the file still holds.
            let path = write.path.clone();
            let present = blocking(move |_| load_in_place(&path)).await?.unwrap_or_default();
            match session.checkpoint_of(blob, &present).await {
                Ok(content) => Ok(Some(content)),
                Err(error) => Err(format!("its checkpoint cannot be read: {}", error.explained())),
            }
        }
        _ => Err("its checkpoint is of a kind that this version does not know".into()),
    }
}
