//! A session's observers. The actor only queues frames for them; a job that needs their answer
//! first has them read up to the present.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use bingo_sdk::limits::BACKLOG;
use bingo_sdk::{
    Code, Error, Frame, Moment, Observer, Reaction, Result, Seq, SessionId, SessionInfo, Store,
};
use futures::TryStreamExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::coop::consume_budget;

use crate::contain::{guarded, in_time};
use crate::kit::Kit;
use crate::weight::weight;

pub(crate) struct Observers {
    pub(crate) all: Vec<Slot>,
    unread: Mutex<Unread>,
    reading: tokio::sync::Mutex<Reading>,
}

struct Reading {
    /// The last frame that they have seen.
    seen: Seq,
    /// The frames after it that were kept from the session's opening.
    recalled: VecDeque<Frame>,
}

/// What the observers knew when a snapshot was taken.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SavedObservers {
    pub(crate) seen: Seq,
    /// Each observer's own bytes in base64, by its name.
    states: BTreeMap<String, String>,
}

/// What opening a session has read.
#[derive(Default)]
pub(crate) struct Recalled {
    pub(crate) observers: SavedObservers,
    /// The snapshot's last frame.
    pub(crate) after: Seq,
    /// Every frame after the snapshot, or none if they were too costly to keep.
    pub(crate) frames: Vec<Frame>,
    /// The weight of the frames after the snapshot, kept or not.
    pub(crate) bytes: usize,
}

pub(crate) struct Slot {
    pub(crate) observer: Arc<dyn Observer>,
    /// It has panicked over a frame, so what it knows is wrong until the session opens again.
    failure: OnceLock<Error>,
    /// It knows the frames up to this one already, and is not shown them again.
    skips_through: AtomicU64,
}

impl Slot {
    fn restored(observer: Arc<dyn Observer>, saved: &SavedObservers) -> Self {
        let encoded = saved.states.get(observer.name());
        let state = encoded.and_then(|text| BASE64_STANDARD.decode(text).ok());
        let restore = |state: Vec<u8>| catch_unwind(AssertUnwindSafe(|| observer.restore(&state)));
        let is_restored = matches!(state.map(restore), Some(Ok(true)));
        let skips_through = AtomicU64::new(if is_restored { saved.seen } else { 0 });
        Self { observer, failure: OnceLock::new(), skips_through }
    }

    /// Whether it has to be shown the frame `seq`.
    fn needs(&self, seq: Seq) -> bool {
        self.failure.get().is_none() && self.skips_through.load(Relaxed) < seq
    }

    /// Whether it knows exactly the frames up to `seen`, given that it has been offered them all.
    fn is_at(&self, seen: Seq) -> bool {
        self.failure.get().is_none() && self.skips_through.load(Relaxed) <= seen
    }

    pub(crate) fn who(&self) -> String {
        format!("the observer `{}`", self.observer.name())
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

/// Once these weigh too much they are dropped, and read from the store again.
#[derive(Default)]
struct Unread {
    /// `frames` follow this one.
    after: Seq,
    frames: Vec<Arc<Frame>>,
    weight: usize,
}

impl Observers {
    pub(crate) fn new(
        kit: &Kit,
        session: &SessionInfo,
        last_stored: Seq,
        recalled: Recalled,
    ) -> Self {
        let observers = kit.plugins.iter().filter_map(|plugin| plugin.observer(session));
        let all: Vec<Slot> =
            observers.map(|observer| Slot::restored(observer, &recalled.observers)).collect();
        let seen = all.iter().map(|slot| slot.skips_through.load(Relaxed)).min().unwrap_or(0);
        let recalled = if all.is_empty() || seen < recalled.after {
            VecDeque::new()
        } else {
            recalled.frames.into()
        };
        Self {
            all,
            unread: Mutex::new(Unread { after: last_stored, ..Unread::default() }),
            reading: Reading { seen, recalled }.into(),
        }
    }

    pub(crate) async fn save(&self, session: SessionId, store: &dyn Store) -> SavedObservers {
        let is_up_to_date = self.update(session, store).await.is_ok();
        let reading = self.reading.lock().await;
        let mut states = BTreeMap::new();
        for slot in &self.all {
            if !is_up_to_date || !slot.is_at(reading.seen) {
                continue;
            }
            if let Ok(Some(state)) = guarded(&slot.who(), async { slot.observer.save() }).await {
                states.insert(slot.observer.name().to_owned(), BASE64_STANDARD.encode(state));
            }
        }
        SavedObservers { seen: reading.seen, states }
    }

    /// If any observer asks to start over, sets `seen` back to the start and gives `true`.
    /// The other observers then skip the frames that they know.
    fn start_over(&self, seen: &mut Seq) -> bool {
        let starts_over = Vec::from_iter(self.all.iter().map(|slot| slot.observer.starts_over()));
        if !starts_over.contains(&true) {
            return false;
        }
        for (slot, starts_over) in self.all.iter().zip(starts_over) {
            slot.skips_through.store(if starts_over { 0 } else { *seen }, Relaxed);
        }
        let mut unread = self.unread.lock();
        unread.after = unread.after.max(mem::take(seen));
        true
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(crate) fn enqueue(&self, stored: &[Arc<Frame>]) {
        let Some(last) = stored.last().filter(|_| !self.is_empty()) else { return };
        let mut unread = self.unread.lock();
        unread.frames.extend_from_slice(stored);
        unread.weight += stored.iter().map(|frame| weight(frame)).sum::<usize>();
        if unread.weight > BACKLOG {
            *unread = Unread { after: last.seq, ..Unread::default() };
        }
    }

    /// The frames past `seen`, or else how far the store must be read first.
    fn take_unread(&self, seen: Seq) -> Result<Vec<Arc<Frame>>, Seq> {
        let mut unread = self.unread.lock();
        if seen < unread.after {
            return Err(unread.after);
        }
        unread.weight = 0;
        Ok(mem::take(&mut unread.frames))
    }

    /// It never waits, so a job that is cancelled leaves no frame half seen.
    async fn see(&self, frame: &Frame) -> Seq {
        for slot in &self.all {
            let Slot { observer, failure, .. } = slot;
            if slot.needs(frame.seq)
                && let Err(panic) = guarded(observer.name(), async { observer.see(frame) }).await
            {
                failure.get_or_init(|| panic);
            }
        }
        frame.seq
    }

    /// Has them read up to the present.
    pub(crate) async fn update(&self, session: SessionId, store: &dyn Store) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let Reading { seen, recalled } = &mut *self.reading.lock().await;
        while let Some(frame) = recalled.pop_front() {
            *seen = self.see(&frame).await;
            // An interrupt must not have to wait for a long history.
            consume_budget().await;
        }
        recalled.shrink_to_fit();
        loop {
            let until = match self.take_unread(*seen) {
                Err(until) => until,
                Ok(frames) => {
                    for frame in frames {
                        *seen = self.see(&frame).await;
                    }
                    if self.start_over(seen) {
                        continue;
                    }
                    return Ok(());
                }
            };
            let mut stored = store.read(session, *seen);
            while *seen < until {
                let gone = || Error::new(Code::Damaged, "the journal has lost its end");
                *seen = self.see(&stored.try_next().await?.ok_or_else(gone)?).await;
                consume_budget().await;
            }
        }
    }

    /// Each observer's reactions, or why it gave none. They must be up to date.
    pub(crate) async fn react(
        &self,
        moment: Moment,
        session: &SessionInfo,
    ) -> Vec<Result<Vec<Reaction>>> {
        let mut all = Vec::new();
        for slot in &self.all {
            all.push(match slot.check() {
                Ok(()) => in_time(&slot.who(), slot.observer.react(moment, session)).await,
                Err(failure) => Err(failure),
            });
        }
        all
    }
}
