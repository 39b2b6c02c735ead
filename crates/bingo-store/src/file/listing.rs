//! Listing sessions by reading each journal backwards to its latest summary.
//!
//! That is a few lines after a turn, but a whole turn during one. So a long turn leaves a bookmark:
//! the summary as of some frame. A reader trusts it only on meeting that very frame, so one that
//! is stale, torn or missing costs time and nothing else.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use bingo_sdk::{Code, Error, Event, Frame, Listing, Result, Seq, SessionId, Summary};
use serde::{Deserialize, Serialize};

use super::disk::Context;
use super::index::{self, Check};
use super::lines::Backward;
use super::reader::Extent;
use super::{FileStore, disk};
use crate::line;

const BOOKMARK: &str = "bookmark.json";
const BYTES_PER_BOOKMARK: usize = 64 << 10;
const SESSIONS_PER_THREAD: usize = 256;

pub(super) fn all(store: &FileStore) -> Result<Vec<Listing>> {
    let mut all = in_parallel(&store.session_ids()?, |id| of(store, id));
    all.sort_by_cached_key(|listing| Reverse((listing.updated_at, listing.summary.id)));
    for listing in &mut all {
        listing.check_running(|summary| is_held(store, summary.id));
        if store.is_unfinished(listing.summary.id) {
            listing.summary.title = Some(crate::unfinished::TITLE.into());
        }
    }
    Ok(all)
}

fn is_held(store: &FileStore, session: SessionId) -> bool {
    let journal = File::open(store.journal_path(session));
    journal.is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

/// Fails rather than give an older session, if one that is too damaged to show its folder was
/// written since: the next prompt may be meant for that one.
pub(super) fn latest(store: &FileStore, cwd: &Path) -> Result<Option<SessionId>> {
    let ids = store.session_ids()?;
    let entries = index::entries(store, &ids, Check::Stamp);
    let folder = index::hash(cwd);
    let own = entries.iter().filter(|entry| entry.cwd == folder && entry.parent.is_none());
    let latest =
        own.max_by_key(|entry| (entry.updated, entry.id)).map(|entry| SessionId::from(entry.id));
    let listed: HashSet<SessionId> = entries.iter().map(|entry| entry.id.into()).collect();
    let written = |id| fs::metadata(store.journal_path(id)).and_then(|it| it.modified()).ok();
    for id in ids.into_iter().filter(|id| !listed.contains(id)) {
        if written(id) >= latest.and_then(written) && is_damaged(store, id) {
            let message = format!(
                "session {id} may be the latest in {}, but it is too damaged to tell",
                cwd.display()
            );
            let other = latest.map(|it| format!(", or go on with `--resume {it}`"));
            return Err(Error::new(Code::Damaged, message).hint(format!(
                "run `bingo sessions repair {id}` or `bingo sessions delete {id}`{}",
                other.unwrap_or_default()
            )));
        }
    }
    Ok(latest)
}

/// For a session with no summary. One that has no frames at all is new, or never began.
fn is_damaged(store: &FileStore, session: SessionId) -> bool {
    let file = store.open_journal(session, File::options().read(true));
    match file.and_then(|file| Extent::of(&file, &store.journal_path(session), session)) {
        // Its maker may have written the first summary since it was listed.
        Ok(extent) => !extent.frames.is_empty() && of(store, session).is_none(),
        Err(error) => error.code == Code::Damaged,
    }
}

pub(super) fn in_parallel<T: Send>(
    ids: &[SessionId],
    read: impl Fn(SessionId) -> Option<T> + Sync,
) -> Vec<T> {
    let list = |ids: &[SessionId]| ids.iter().filter_map(|&id| read(id)).collect::<Vec<_>>();
    if ids.len() <= SESSIONS_PER_THREAD {
        return list(ids);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let shares = ids.chunks(ids.len().div_ceil(threads).max(SESSIONS_PER_THREAD));
    thread::scope(|scope| {
        let workers: Vec<_> = shares.map(|ids| scope.spawn(move || list(ids))).collect();
        let lists = workers.into_iter().map(|worker| worker.join());
        lists.flat_map(|list| list.unwrap_or_else(|e| std::panic::resume_unwind(e))).collect()
    })
}

/// Passes over lines that it cannot read: opening the session is what reports them.
pub(super) fn of(store: &FileStore, session: SessionId) -> Option<Listing> {
    let file = File::open(store.journal_path(session)).ok()?;
    let bookmark = LazyCell::new(|| {
        let bytes = fs::read(store.folder(session).join(BOOKMARK)).ok()?;
        Some(line::parse::<Bookmark>(&bytes).ok()?.value)
    });
    let mut lines = Backward::new(&file, file.metadata().ok()?.len());
    let mut latest = None;
    while let Some(line) = lines.next().ok()? {
        let Ok(frame) = line::frame(&line) else { continue };
        let updated_at = *latest.get_or_insert(frame.ts);
        let summary = match frame.event {
            Event::SessionUpdated { summary, .. } => summary,
            // These come just after a summary, so the usual journal needs no second file.
            Event::SessionClosed { .. } | Event::TurnCompleted { .. } => continue,
            _ => match &*bookmark {
                Some(mark) if (mark.seq, mark.ts) == place(&frame) => mark.summary.clone(),
                _ => continue,
            },
        };
        return (summary.id == session).then_some(Listing::new(summary, updated_at));
    }
    None
}

/// Like [`of`], it passes over lines that it cannot read.
pub(super) fn last_update(store: &FileStore, session: SessionId) -> Result<Option<Frame>> {
    let path = store.journal_path(session);
    let file = store.open_journal(session, File::options().read(true))?;
    let mut lines = Backward::new(&file, Extent::of(&file, &path, session)?.frames.end);
    while let Some(line) = lines.next().at("read", &path)? {
        if let Ok(frame @ Frame { event: Event::SessionUpdated { .. }, .. }) = line::frame(&line) {
            return Ok(Some(frame));
        }
    }
    Ok(None)
}

#[derive(Serialize, Deserialize)]
struct Bookmark {
    seq: Seq,
    /// In milliseconds. It tells the frame from one that took its `seq` after a power cut.
    ts: i64,
    summary: Summary,
}

fn place(frame: &Frame) -> (Seq, i64) {
    (frame.seq, frame.ts.as_millisecond())
}

/// Keeps the bookmark of a journal close to its end.
pub(super) struct Bookmarker {
    path: PathBuf,
    summary: Option<Summary>,
    bytes_since: usize,
}

impl Bookmarker {
    pub(super) fn new(store: &FileStore, session: SessionId) -> Self {
        Self { path: store.folder(session).join(BOOKMARK), summary: None, bytes_since: 0 }
    }

    pub(super) fn appended(&mut self, frames: &[Arc<Frame>], bytes: usize) {
        for frame in frames {
            if let Event::SessionUpdated { summary, .. } = &frame.event {
                self.summary = Some(summary.clone());
                self.bytes_since = 0;
            }
        }
        self.bytes_since += bytes;
        if self.bytes_since >= BYTES_PER_BOOKMARK
            && let (Some(summary), Some(last)) = (&self.summary, frames.last())
        {
            self.bytes_since = 0;
            let (seq, ts) = place(last);
            // It is a cache, so failing to write it fails nothing.
            let _ = self.save(&Bookmark { seq, ts, summary: summary.clone() });
        }
    }

    fn save(&self, bookmark: &Bookmark) -> std::io::Result<()> {
        // A new file, because ext4 starts flushing one that is truncated or renamed over.
        let _ = fs::remove_file(&self.path);
        let mut file = disk::private().write(true).create_new(true).open(&self.path)?;
        let mut bytes = Vec::new();
        line::write(&mut bytes, bookmark, 0)?;
        file.write_all(&bytes)
    }
}
