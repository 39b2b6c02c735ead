//! Writing a journal, which only the holder of its lock may do.
//!
//! Once `sync` returns, every frame appended survives a power cut, and so does the file's name.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{
    Code, Error, Event, Frame, Journal, Result, Seq, SessionId, Timestamp, async_trait,
};

use super::disk::{self, Context, Locked};
use super::lines::Backward;
use super::listing::Bookmarker;
use super::reader::{Extent, header};
use super::{FileStore, drafts, due};
use crate::line;

/// Takes the lock on a journal, whatever is in it.
pub(super) fn lock(store: &FileStore, session: SessionId) -> Result<Locked> {
    let path = store.journal_path(session);
    let file = store.open_journal(session, File::options().read(true).append(true))?;
    let file = Locked::try_new(file).at("lock", &path)?.ok_or_else(|| {
        Error::new(Code::Locked, format!("session {session} is open in another bingo process"))
            .hint(format!("wait for that one to end, or read it with `bingo log {session}`"))
    })?;
    // The last holder may have deleted it between our opening and our locking.
    match file.metadata().at("read", &path)?.nlink() {
        0 => Err(store.no_session(session)),
        _ => Ok(file),
    }
}

/// It passes over lines that it cannot read: reading the journal is what reports them.
fn last_seq(file: &File, extent: &Extent) -> io::Result<Seq> {
    let mut lines = Backward::new(file, extent.frames.end);
    while let Some(line) = lines.next()? {
        if let Ok(frame) = line::frame(&line) {
            return Ok(frame.seq);
        }
    }
    Ok(0)
}

pub(super) struct Writer {
    store: FileStore,
    session: SessionId,
    path: PathBuf,
    file: Locked,
    torn: u64,
    last_seq: Seq,
    /// What the first append must mend.
    found: Option<Extent>,
    unsynced_frames: bool,
    /// Also true of a journal that was there before: its maker may have died before a sync.
    unsynced_name: bool,
    /// Nothing may follow half a line, and a sync that failed once may pass next time with the
    /// data lost. So the first failure is final.
    failure: Option<Error>,
    bookmarker: Bookmarker,
    /// As this writer has last marked it.
    due: Option<Timestamp>,
}

impl Writer {
    pub(super) fn create(store: &FileStore, session: SessionId) -> Result<Self> {
        let (folder, path) = (store.folder(session), store.journal_path(session));
        store.ensure_dir(&store.sessions())?;
        disk::make_dir(&folder).at("create", &folder)?;
        let file = disk::private().append(true).create_new(true).open(&path);
        let file = file.and_then(Locked::wait).at("create", &path)?;
        (&*file).write_all(header(session).as_bytes()).at("write", &path)?;
        Ok(Self::new(store, session, file, None))
    }

    pub(super) fn hold(store: &FileStore, session: SessionId) -> Result<Self> {
        let file = lock(store, session)?;
        let path = store.journal_path(session);
        let found = Extent::of(&file, &path, session)?;
        let last_seq = last_seq(&file, &found).at("read", &path)?;
        Ok(Self { last_seq, ..Self::new(store, session, file, Some(found)) })
    }

    fn new(store: &FileStore, session: SessionId, file: Locked, found: Option<Extent>) -> Self {
        drafts::sweep(store);
        Self {
            store: store.clone(),
            session,
            path: store.journal_path(session),
            file,
            torn: found.as_ref().map_or(0, |found| found.torn),
            last_seq: 0,
            found,
            unsynced_frames: true,
            unsynced_name: true,
            failure: None,
            bookmarker: Bookmarker::new(store, session),
            due: None,
        }
    }

    fn write(&mut self, frames: &[Arc<Frame>]) -> Result<()> {
        let mut bytes = Vec::with_capacity(512 * frames.len());
        if let Some(found) = self.found.take() {
            if found.torn > 0 {
                self.file.set_len(found.frames.end).at("write", &self.path)?;
            }
            if found.frames.end == 0 {
                bytes.extend(header(self.session).bytes());
            } else if found.unterminated {
                bytes.push(b'\n');
            }
        }
        for frame in frames {
            line::write(&mut bytes, frame, self.last_seq).map_err(|error| {
                Error::new(Code::Internal, format!("cannot encode frame {}: {error}", frame.seq))
            })?;
            bytes.push(b'\n');
            self.last_seq = frame.seq;
            if let Event::SessionUpdated { summary, .. } = &frame.event
                && summary.due != self.due
            {
                self.due = summary.due;
                // It is a cache, so failing to write it fails nothing.
                let _ = due::mark(&self.store, self.session, self.due);
            }
        }
        self.unsynced_frames = true;
        // A write to the page cache takes less time than a hop to another thread.
        (&*self.file).write_all(&bytes).at("write", &self.path)?;
        self.bookmarker.appended(frames, bytes.len());
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if self.file.metadata().at("sync", &self.path)?.nlink() == 0 {
            let message = format!("{} was deleted or replaced while in use", self.path.display());
            return Err(Error::new(Code::Io, message).hint("open the session again"));
        }
        if !(self.store.sync && self.unsynced_frames) {
            return Ok(());
        }
        let file = self.file.try_clone().at("sync", &self.path)?;
        let (session, name_too) = (self.session, self.unsynced_name);
        self.store.run(move |store| store.sync_journal(session, &file, name_too)).await?;
        self.unsynced_frames = false;
        self.unsynced_name = false;
        Ok(())
    }

    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }
}

#[async_trait]
impl Journal for Writer {
    fn torn_bytes(&self) -> u64 {
        self.torn
    }

    async fn append(&mut self, frames: &[Arc<Frame>]) -> Result<()> {
        self.check()?;
        self.failure = self.write(frames).err();
        self.check()
    }

    async fn sync(&mut self) -> Result<()> {
        self.check()?;
        self.failure = self.flush().await.err();
        self.check()
    }
}
