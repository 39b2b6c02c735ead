//! One client's subscription to a whole tree. When it falls behind, it catches up from the
//! journals.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bingo_sdk::{Code, Cursors, Event, Frame, Frames, Result, Seq, SessionId, Store};
use futures::future::ready;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::replay::{Stored, by_time, with_its_end};
use super::subtree::{Members, Subtree};
use crate::answerers::ClientId;
use crate::mail::{CatchUp, Mail};

#[derive(Clone)]
pub(crate) struct Follower {
    top: SessionId,
    client: ClientId,
    subtree: Arc<Subtree>,
    store: Arc<dyn Store>,
    /// Counts the client's subscriptions, so that one which was replaced does not heal.
    latest: Arc<AtomicU64>,
}

/// One subscription. It passes each frame on once, and heals at each `lagged`.
struct Reading {
    follower: Follower,
    number: u64,
    cursors: Cursors,
    /// What a descendant stored before it was opened again. It comes before `frames`.
    backlog: Stored,
    frames: Frames,
    /// The `sessionLost` notices so far. They move no cursor, since frames before one may be
    /// untold.
    losses: BTreeSet<(SessionId, Seq)>,
}

impl Reading {
    async fn next(&mut self) -> Option<Arc<Frame>> {
        let Self { follower, number, cursors, backlog, frames, losses } = self;
        loop {
            if let Some(frame) = backlog.try_next().await.ok()? {
                cursors.insert(frame.session, frame.seq);
                return Some(Arc::new(frame));
            }
            *backlog = stream::empty().boxed();
            let frame = frames.next().await?;
            let cursor = cursors.entry(frame.session).or_default();
            match frame.event {
                Event::Lagged { .. } if follower.latest.load(Ordering::Acquire) != *number => {
                    return None;
                }
                Event::Lagged { .. } => {
                    let (live, members) = follower.subtree.subscribe(follower.client)?;
                    *frames = follower.catch_up(members, Vec::new(), cursors, live).await;
                }
                _ if frame.seq <= *cursor => {}
                Event::Notice { code: Code::SessionLost, .. } => {
                    if losses.insert((frame.session, frame.seq)) {
                        return Some(frame);
                    }
                }
                Event::SessionUpdated { opened: true, .. } if frame.seq > *cursor + 1 => {
                    *backlog = follower.read(frame.session, *cursor, frame.seq);
                }
                _ => {
                    *cursor = frame.seq;
                    return Some(frame);
                }
            }
        }
    }
}

fn once_ready(frames: impl Future<Output = Option<Frames>> + Send + 'static) -> Frames {
    frames.map(stream::iter).flatten_stream().flatten().fuse().boxed()
}

impl Follower {
    pub(crate) fn new(
        top: SessionId,
        client: ClientId,
        subtree: Arc<Subtree>,
        store: Arc<dyn Store>,
    ) -> Self {
        subtree.attach(client);
        Self { top, client, subtree, store, latest: Arc::default() }
    }

    /// What follows the snapshot at `seq`. The top's actor calls it, so the top needs no catching
    /// up.
    pub(crate) fn after_snapshot(&self, seq: Seq) -> Frames {
        let Some((mut live, known)) = self.subtree.subscribe(self.client) else {
            return stream::empty().boxed();
        };
        let (this, top) = (self.clone(), self.top);
        let mut running = known.clone();
        running.retain(|id, member| *id != top && member.address().is_some());
        let number = self.latest.load(Ordering::Acquire);
        once_ready(async move {
            // Clients take the first frame of a session that has just opened for the root's.
            let first = if known.len() == 1 { live.next().now_or_never().flatten() } else { None };
            let mut opening = Vec::from_iter(first);
            if seq > 0 {
                opening.extend(this.finished(&known, &running).await.ok()?);
            }
            let told = opening.iter().map(|frame| (frame.session, frame.seq));
            let cursors = [(top, seq)].into_iter().chain(told).collect();
            let rest = this.catch_up(running, Vec::new(), &cursors, live).await;
            Some(stream::iter(opening).chain(this.follow(number, cursors, rest)).boxed())
        })
    }

    /// The next subscription, which ends the one before.
    pub(crate) fn since(&self, cursors: Cursors) -> Frames {
        let number = self.latest.fetch_add(1, Ordering::AcqRel) + 1;
        let (this, subscribed) = (self.clone(), self.subtree.subscribe(self.client));
        once_ready(async move {
            let (live, members) = subscribed?;
            let stored = this.store.descendants(this.top).await.ok()?.into_iter().map(|it| it.id);
            let earlier = stored.filter(|&id| this.subtree.member(id).is_none()).collect();
            let frames = this.catch_up(members, earlier, &cursors, live).await;
            Some(this.follow(number, cursors, frames))
        })
    }

    fn follow(self, number: u64, cursors: Cursors, frames: Frames) -> Frames {
        let (backlog, losses) = (stream::empty().boxed(), BTreeSet::new());
        let reading = Reading { follower: self, number, cursors, backlog, frames, losses };
        let next = |mut reading: Reading| async move { Some((reading.next().await?, reading)) };
        stream::unfold(reading, next).boxed()
    }

    /// The last `sessionUpdated` of each descendant whose frames come by no other way.
    async fn finished(&self, known: &Members, running: &Members) -> Result<Vec<Arc<Frame>>> {
        let mut updates = Vec::new();
        for id in self.store.descendants(self.top).await?.into_iter().map(|summary| summary.id) {
            if running.contains_key(&id) {
                continue;
            }
            // Damage in one is for whoever opens it to hear of.
            let update = self.store.last_update(id).await.ok().flatten();
            let is_synced = self.store.sync(id).await.is_ok();
            let life = self.subtree.member(id);
            let has_opened_since =
                life.as_ref().map(Arc::as_ptr) != known.get(&id).map(Arc::as_ptr);
            updates.extend(update.filter(|_| is_synced && !has_opened_since).map(Arc::new));
        }
        Ok(updates)
    }

    /// The stored frames past `cursors`, then what is in no journal, then `live`.
    /// `earlier` are descendants that have not been open in this life of the tree.
    async fn catch_up(
        &self,
        members: Members,
        earlier: Vec<SessionId>,
        cursors: &Cursors,
        live: Frames,
    ) -> Frames {
        let after = |id| cursors.get(&id).copied().unwrap_or(0);
        let mut journals: BTreeMap<_, _> =
            earlier.into_iter().map(|id| (id, self.read_earlier(id, after(id)))).collect();
        let mut fresh = Vec::new();
        for (id, member) in members {
            let address = member.address().clone();
            let position = match address {
                Some(address) => address.ask(Mail::CatchUp).await,
                None => None,
            };
            // A loss after that position comes in its place, behind the frames that `live` has by
            // then.
            let loss = member.loss.get().filter(|_| position.is_none()).cloned();
            let has_ended = position.is_none();
            // It may have closed, or else its opening failed and left the journal as it was.
            let has_left_quietly = has_ended && loss.is_none();
            let CatchUp { last_stored, unstored } = position.unwrap_or_else(|| member.ended());
            if after(id) < last_stored {
                let frames = if has_ended {
                    self.read_unheld(id, after(id), last_stored)
                } else {
                    self.read(id, after(id), last_stored)
                };
                journals.insert(id, if has_left_quietly { with_its_end(frames) } else { frames });
            }
            fresh.extend(unstored.into_iter().chain(loss));
        }
        let stored = by_time(journals).map(|read| read.ok().map(Arc::new));
        // Going on after a failed read would leave a gap, so the subscription ends instead.
        let all = stored.chain(stream::iter(fresh).chain(live).map(Some));
        all.scan((), |(), frame| ready(frame)).boxed()
    }

    /// If it is opened meanwhile, the rest comes as the backlog of that opening.
    fn read_earlier(&self, session: SessionId, after: Seq) -> Stored {
        let subtree = self.subtree.clone();
        let frames = with_its_end(self.read_unheld(session, after, Seq::MAX));
        frames.take_while(move |_| ready(subtree.member(session).is_none())).boxed()
    }

    /// Its last holder may have died between a write and its sync, and no opening has made up for
    /// it.
    fn read_unheld(&self, session: SessionId, after: Seq, end: Seq) -> Stored {
        let this = self.clone();
        let frames = async move {
            match this.store.sync(session).await {
                Err(error) if error.code != Code::NotFound => Err(error),
                _ => Ok(this.read(session, after, end)),
            }
        };
        frames.try_flatten_stream().boxed()
    }

    /// A descendant that was deleted meanwhile has no frames.
    fn read(&self, session: SessionId, after: Seq, end: Seq) -> Stored {
        let frames =
            self.store.read(session, after).try_take_while(move |it| ready(Ok(it.seq <= end)));
        let exists = |read: &Result<Frame>| !read.as_ref().is_err_and(|e| e.code == Code::NotFound);
        frames.take_while(move |read| ready(exists(read))).boxed()
    }
}
