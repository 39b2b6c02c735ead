//! Finding the sessions that are due, without a look at every journal.
//!
//! Each has an empty file in `due/`, whose time of modification is the time that it is due. The
//! folder is a cache: a process fills it again before it first reads it.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use bingo_sdk::{Code, Result, SessionId, Summary, Timestamp};

use super::{FileStore, disk, listing, writer};

fn folder(store: &FileStore) -> PathBuf {
    store.root.join("due")
}

/// Only a session's holder may take its mark away, or one that was just set could be lost.
pub(super) fn mark(
    store: &FileStore,
    session: SessionId,
    due: Option<Timestamp>,
) -> io::Result<()> {
    let path = folder(store).join(session.to_string());
    let Some(due) = due else { return fs::remove_file(path) };
    store.ensure_dir(&folder(store)).map_err(io::Error::other)?;
    let file: File = disk::private().write(true).create(true).truncate(false).open(path)?;
    file.set_modified(due.try_into().map_err(io::Error::other)?)
}

/// Those that nobody holds.
pub(super) fn all(store: &FileStore, now: Timestamp) -> Result<Vec<Summary>> {
    if !store.has_marked_due.load(Ordering::Relaxed) {
        let summaries = listing::all(store)?.into_iter().map(|it| it.summary);
        for summary in summaries.filter(|it| it.due.is_some()) {
            // As due at once, since its holder may be moving the time to an earlier one.
            let _ = mark(store, summary.id, Some(Timestamp::UNIX_EPOCH));
        }
        store.has_marked_due.store(true, Ordering::Relaxed);
    }
    let marks = fs::read_dir(folder(store)).into_iter().flatten().flatten();
    let is_due = |mark: &fs::DirEntry| {
        mark.metadata()
            .and_then(|it| it.modified())
            .is_ok_and(|time| Timestamp::try_from(time).is_ok_and(|time| time <= now))
    };
    let sessions = marks.filter(is_due).filter_map(|mark| mark.file_name().to_str()?.parse().ok());
    Ok(sessions.filter_map(|session| confirm(store, session, now)).collect())
}

fn confirm(store: &FileStore, session: SessionId, now: Timestamp) -> Option<Summary> {
    let _held = match writer::lock(store, session) {
        Err(error) if error.code != Code::NotFound => return None,
        held => held,
    };
    let summary = listing::of(store, session).map(|listing| listing.summary);
    let due = summary.as_ref().and_then(|summary| summary.due);
    let _ = mark(store, session, due);
    summary.filter(|_| due.is_some_and(|due| due <= now))
}
