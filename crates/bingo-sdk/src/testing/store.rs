use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};

use super::lock;
use crate::{
    BlobId, Blobs, Code, Error, Event, Frame, Journal, Listing, Result, Seq, SessionId, Store,
};

/// A store in memory that can be made slow, or to fail. Clones share their contents.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    sessions: BTreeMap<SessionId, Stored>,
    blobs: HashMap<BlobId, Vec<u8>>,
    frames_until_full: Option<usize>,
    delay: Option<Box<dyn Fn() -> BoxFuture<'static, ()> + Send>>,
}

#[derive(Default)]
struct Stored {
    key: Option<String>,
    frames: Vec<Frame>,
    synced: usize,
    caches: HashMap<&'static str, Vec<u8>>,
    held: bool,
}

impl MemoryStore {
    pub fn frames(&self, session: SessionId) -> Vec<Frame> {
        lock(&self.0).sessions.get(&session).map(|stored| stored.frames.clone()).unwrap_or_default()
    }

    /// How many of a session's frames would survive a power cut.
    pub fn synced(&self, session: SessionId) -> usize {
        lock(&self.0).sessions.get(&session).map_or(0, |stored| stored.synced)
    }

    /// Makes appends fail once so many more frames are written, or work again.
    pub fn fail_after(&self, frames: Option<usize>) {
        lock(&self.0).frames_until_full = frames;
    }

    /// Makes each sync, and the reading of each frame, wait for a `delay` first.
    pub fn slow_down<F>(&self, delay: impl Fn() -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        lock(&self.0).delay = Some(Box::new(move || delay().boxed()));
    }

    async fn delayed<T>(self, value: T) -> T {
        let delay = lock(&self.0).delay.as_ref().map(|delay| delay());
        if let Some(delay) = delay {
            delay.await;
        }
        value
    }

    /// Keeps only the first `len` frames of a session, as a power cut might.
    pub fn truncate(&self, session: SessionId, len: usize) {
        if let Some(stored) = lock(&self.0).sessions.get_mut(&session) {
            stored.frames.truncate(len);
            stored.synced = stored.synced.min(len);
        }
    }
}

impl Contents {
    fn session(&mut self, id: SessionId) -> Result<&mut Stored> {
        let missing = || Error::new(Code::NotFound, format!("there is no session {id}"));
        self.sessions.get_mut(&id).ok_or_else(missing)
    }

    fn unheld(&mut self, id: SessionId) -> Result<&mut Stored> {
        let locked = || Error::new(Code::Locked, format!("session {id} is held"));
        Some(self.session(id)?).filter(|stored| !stored.held).ok_or_else(locked)
    }

    fn find(&self, key: &str) -> Option<SessionId> {
        self.sessions
            .iter()
            .find(|(_, stored)| stored.key.as_deref() == Some(key))
            .map(|(id, _)| *id)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn create(&self, session: SessionId, key: Option<&str>) -> Result<Box<dyn Journal>> {
        let mut contents = lock(&self.0);
        if key.and_then(|key| contents.find(key)).is_some() {
            return Err(Error::new(Code::KeyTaken, "a session has that key already"));
        }
        let stored = Stored { key: key.map(String::from), held: true, ..Stored::default() };
        contents.sessions.insert(session, stored);
        Ok(Box::new(MemoryJournal { store: self.clone(), session }))
    }

    async fn hold(&self, session: SessionId) -> Result<Box<dyn Journal>> {
        lock(&self.0).unheld(session)?.held = true;
        Ok(Box::new(MemoryJournal { store: self.clone(), session }))
    }

    fn read(&self, session: SessionId, after: Seq) -> BoxStream<'static, Result<Frame>> {
        let frames = match lock(&self.0).session(session) {
            Ok(Stored { frames, .. }) => {
                let start = frames.partition_point(|frame| frame.seq <= after);
                frames[start..].iter().cloned().map(Ok).collect()
            }
            Err(error) => vec![Err(error)],
        };
        let store = self.clone();
        stream::iter(frames).then(move |frame| store.clone().delayed(frame)).boxed()
    }

    async fn sync(&self, session: SessionId) -> Result<()> {
        self.clone().delayed(()).await;
        let mut contents = lock(&self.0);
        let stored = contents.session(session)?;
        stored.synced = stored.frames.len();
        Ok(())
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        let listing = |stored: &Stored| {
            let summary = stored.frames.iter().rev().find_map(|frame| match &frame.event {
                Event::SessionUpdated { summary, .. } => Some(summary.clone()),
                _ => None,
            })?;
            Some(Listing::new(summary, stored.frames.last()?.ts))
        };
        let mut all: Vec<Listing> = lock(&self.0).sessions.values().filter_map(listing).collect();
        all.sort_by_key(|listing| Reverse((listing.updated_at, listing.summary.id)));
        Ok(all)
    }

    async fn find(&self, key: &str) -> Result<Option<SessionId>> {
        Ok(lock(&self.0).find(key))
    }

    async fn cache(&self, session: SessionId, name: &'static str) -> Option<Vec<u8>> {
        lock(&self.0).session(session).ok()?.caches.get(name).cloned()
    }

    async fn put_cache(&self, session: SessionId, name: &'static str, bytes: Vec<u8>) {
        if let Ok(stored) = lock(&self.0).session(session) {
            stored.caches.insert(name, bytes);
        }
    }

    async fn delete(&self, session: SessionId) -> Result<()> {
        let mut contents = lock(&self.0);
        contents.unheld(session)?;
        contents.sessions.remove(&session);
        Ok(())
    }
}

#[async_trait]
impl Blobs for MemoryStore {
    async fn put_blob(&self, _: SessionId, bytes: Vec<u8>) -> Result<BlobId> {
        let id = BlobId::of(&bytes);
        lock(&self.0).blobs.insert(id.clone(), bytes);
        Ok(id)
    }

    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>> {
        let missing = || Error::new(Code::NotFound, format!("there is no blob {id}"));
        lock(&self.0).blobs.get(id).cloned().ok_or_else(missing)
    }
}

struct MemoryJournal {
    store: MemoryStore,
    session: SessionId,
}

#[async_trait]
impl Journal for MemoryJournal {
    fn torn_bytes(&self) -> u64 {
        0
    }

    async fn append(&mut self, frames: &[Arc<Frame>]) -> Result<()> {
        let mut contents = lock(&self.store.0);
        for frame in frames {
            if let Some(room) = &mut contents.frames_until_full {
                *room =
                    room.checked_sub(1).ok_or_else(|| Error::new(Code::Io, "the disk is full"))?;
            }
            contents.session(self.session)?.frames.push(Frame::clone(frame));
        }
        Ok(())
    }

    async fn sync(&mut self) -> Result<()> {
        self.store.sync(self.session).await
    }
}

impl Drop for MemoryJournal {
    fn drop(&mut self) {
        if let Ok(stored) = lock(&self.store.0).session(self.session) {
            stored.held = false;
        }
    }
}
