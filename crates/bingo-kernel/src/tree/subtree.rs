//! A session with all below it, as those who follow the whole tree see it.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bingo_sdk::{Frame, Frames, Seq, SessionId};
use futures::{StreamExt, stream};
use parking_lot::{Mutex, MutexGuard};

use crate::answerers::ClientId;
use crate::mail::{Address, CatchUp};
use crate::subscribers::Subscribers;

/// One life of a session in this process.
pub(crate) struct Member {
    address: Mutex<Option<Address>>,
    /// The last durable frame that clients may see. A failed step can leave more in the journal.
    last_told: AtomicU64,
    /// Its `sessionLost`, which no journal has, for followers that were behind.
    pub(super) loss: OnceLock<Arc<Frame>>,
}

impl Member {
    pub(crate) fn new(address: Address, last_stored: Seq) -> Self {
        let loss = OnceLock::new();
        Self { address: Mutex::new(Some(address)), last_told: last_stored.into(), loss }
    }

    /// None once it has ended.
    pub(super) fn address(&self) -> MutexGuard<'_, Option<Address>> {
        self.address.lock()
    }

    /// A session that has ended has nothing but its journal.
    pub(crate) fn ended(&self) -> CatchUp {
        CatchUp { last_stored: self.last_told.load(Ordering::Acquire), unstored: Vec::new() }
    }

    pub(crate) fn lost(&self, notice: Arc<Frame>) {
        self.loss.get_or_init(|| notice);
    }

    pub(crate) fn told(&self, seq: Seq) {
        self.last_told.store(seq, Ordering::Release);
    }

    pub(crate) fn end(&self) {
        self.address().take();
    }
}

pub(super) type Members = BTreeMap<SessionId, Arc<Member>>;

/// A session with all below it. They publish to one subscription for each follower, which
/// therefore has every cause before its effect.
pub(crate) struct Subtree(Mutex<SubtreeState>);

struct SubtreeState {
    followers: Subscribers,
    members: Members,
    has_ended: bool,
}

impl Subtree {
    pub(crate) fn new(capacity: NonZeroUsize) -> Self {
        let followers = Subscribers::new(capacity);
        Self(Mutex::new(SubtreeState { followers, members: Members::new(), has_ended: false }))
    }

    pub(crate) fn enrol(&self, session: SessionId, member: Arc<Member>) {
        self.0.lock().members.insert(session, member);
    }

    pub(super) fn member(&self, session: SessionId) -> Option<Arc<Member>> {
        self.0.lock().members.get(&session).cloned()
    }

    pub(crate) fn attach(&self, client: ClientId) {
        self.0.lock().followers.attach(client);
    }

    pub(crate) fn detach(&self, client: ClientId) {
        self.0.lock().followers.detach(client);
    }

    /// A session that is not among these members has all of its new frames in the subscription.
    pub(super) fn subscribe(&self, client: ClientId) -> Option<(Frames, Members)> {
        let mut state = self.0.lock();
        let frames = if state.has_ended {
            stream::empty().boxed()
        } else {
            state.followers.subscribe(client)
        };
        state.followers.has(client).then(|| (frames, state.members.clone()))
    }

    pub(crate) fn publish(&self, frames: &[Arc<Frame>]) {
        let Some(first) = frames.first() else { return };
        // The follower heals at this marker and never passes it on, so it needs no `seq`.
        let marker = |event| Arc::new(Frame { cause: None, event, ..**first });
        self.0.lock().followers.publish(frames, marker);
    }

    pub(crate) fn end_with(&self, last: Option<&Arc<Frame>>) {
        let mut state = self.0.lock();
        state.has_ended = true;
        state.followers.end_with(last);
    }
}
