//! The file side of a rewind.
//!
//! A file is put back only while it holds exactly what the session last wrote, and no further than
//! the last change by someone else. That takes one write, so after a crash the file is in one of
//! two states, and a second run knows both.

use bingo_sdk::{Code, Error, FileRecord, Result, SessionReader};

use super::disk::{self, SwapError};
use super::history::History;
use super::lock::Lock;
use crate::work::blocking;

const CONFLICT: &str = "it has changed since the session wrote it";

/// Says what became of each file, a line each. A file that cannot be written is an error, so that
/// the turns stay and the rewind can be tried again.
pub(crate) async fn undo(
    writes: &[FileRecord],
    session: &dyn SessionReader,
) -> Result<Vec<String>> {
    let (mut kept, mut undone) = (Vec::new(), Vec::new());
    for file in History::all(writes, &session.session().cwd) {
        match restore(&file, session).await {
            Ok(line) => undone.push(line),
            Err(NotRestored::Conflict(why)) => {
                kept.push(format!("Conflict: kept {} as it is: {why}.", file.name))
            }
            Err(NotRestored::Unwritable(why)) => {
                let done: String = undone.iter().map(|line| format!(" {line}")).collect();
                let message =
                    format!("cannot restore {}, so the turns stay: {why}.{done}", file.name);
                return Err(Error::new(Code::Io, message).hint("mend that, and rewind again"));
            }
        }
    }
    // A long report loses its middle, so what needs attention is at its ends.
    Ok([kept, undone, vec!["What shell commands did is not undone.".into()]].concat())
}

enum NotRestored {
    /// The file stays as it is, and the rewind goes on.
    Conflict(String),
    Unwritable(String),
}

impl From<String> for NotRestored {
    fn from(why: String) -> Self {
        Self::Conflict(why)
    }
}

async fn restore(file: &History<'_>, session: &dyn SessionReader) -> Result<String, NotRestored> {
    let name = &file.name;
    let lock =
        Lock::acquire(file.path).await.map_err(|why| NotRestored::Unwritable(why.to_string()))?;
    let (present, original) = (file.present().await?, file.original(session).await?);
    if present == original {
        return Ok(format!("{name} is already as it was."));
    }
    let (goal, report) = match file.interposed(session).await? {
        Some(theirs) if theirs != original => {
            let why = "something else changed it between two of the session's writes";
            (theirs, format!("Conflict: restored {name} only in part: {why}, and that is kept."))
        }
        _ if original.is_none() => (None, format!("Deleted {name}.")),
        _ => (original, format!("Restored {name}.")),
    };
    if present == goal {
        return Ok(report);
    } else if !file.is_as_written(&present, session).await? {
        return Err(NotRestored::Conflict(CONFLICT.into()));
    }
    let path = file.path.to_owned();
    let swapped = blocking(move |_| {
        let _lock = lock;
        Ok(disk::swap(&path, present.as_deref(), goal.as_deref()))
    });
    match swapped.await? {
        Ok(()) => Ok(report),
        Err(SwapError::Io(error)) => Err(NotRestored::Unwritable(error.to_string())),
        Err(SwapError::Changed) => Err(NotRestored::Conflict(CONFLICT.into())),
    }
}
