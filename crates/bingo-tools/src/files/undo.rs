//! The file side of a rewind.
//!
//! A file is put back only while it holds exactly what the session last wrote, and no further than
//! the last change by someone else. That takes one write, so after a crash the file is in one of
//! two states, and a second run knows both.

use std::io;

use bingo_sdk::{Code, Error, FileRecord, Result, SessionReader};

use super::disk::{self, SwapError};
use super::history::{Content, History};
use super::lock::Lock;
use crate::builtin::{Outcome, blocking};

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
            Ok(Ok(line)) => undone.push(line),
            Ok(Err(error)) => {
                let (name, done) = (file.name, undone.iter().map(|line| format!(" {line}")));
                let done: String = done.collect();
                let message = format!("cannot restore {name}, so the turns stay: {error}.{done}");
                return Err(Error::new(Code::Io, message).hint("mend that, and rewind again"));
            }
            Err(why) => kept.push(format!("Conflict: kept {} as it is: {why}.", file.name)),
        }
    }
    // A long report loses its middle, so what needs attention is at its ends.
    Ok([kept, undone, vec!["What shell commands did is not undone.".into()]].concat())
}

/// The outer error is a conflict.
async fn restore(file: &History<'_>, session: &dyn SessionReader) -> Outcome<io::Result<String>> {
    let name = &file.name;
    let lock = match Lock::acquire(file.path).await {
        Ok(lock) => lock,
        Err(why) => return Ok(Err(io::Error::other(why))),
    };
    let (present, original) = (file.present().await?, file.original(session).await?);
    if present == original {
        return Ok(Ok(format!("{name} is already as it was.")));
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
        return Ok(Ok(report));
    } else if !file.is_as_written(&present, session).await? {
        return Err(CONFLICT.into());
    }
    Ok(put(file, lock, present, goal).await?.map(|()| report))
}

async fn put(
    file: &History<'_>,
    lock: Lock,
    present: Content,
    goal: Content,
) -> Outcome<io::Result<()>> {
    let path = file.path.to_owned();
    blocking(move |_| {
        let _lock = lock;
        match disk::swap(&path, present.as_deref(), goal.as_deref()) {
            Ok(()) => Ok(Ok(())),
            Err(SwapError::Io(error)) => Ok(Err(error)),
            Err(SwapError::Changed) => Err(CONFLICT.into()),
        }
    })
    .await
}
