//! A session's place in its tree: what it shares with the others, and who follows it whole.
//!
//! A child keeps its parent open, so a root's `sessionClosed` is the last frame of its tree.

mod follower;
mod replay;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bingo_sdk::limits::{TREE_DEPTH, TREE_RUNNING};
use bingo_sdk::{Code, Error, Frame, Frames, Result, Seq, SessionId};
use futures::{StreamExt, stream};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) use self::follower::Follower;
use crate::actor::{Cut, Mail};
use crate::handle::Address;
use crate::jobs::Workshop;
use crate::machine::Spent;
use crate::subscribers::{ClientId, Subscribers};

/// What all the sessions of a tree draw on.
pub(crate) struct Commons {
    spent: Mutex<Spent>,
    seats: Arc<Semaphore>,
    /// Held while a person is asked whether to go on.
    pub(crate) budget_question: tokio::sync::Mutex<()>,
}

impl Commons {
    pub(crate) fn new() -> Self {
        Self {
            spent: Mutex::default(),
            seats: Arc::new(Semaphore::new(TREE_RUNNING)),
            budget_question: tokio::sync::Mutex::default(),
        }
    }

    pub(crate) fn spent(&self) -> MutexGuard<'_, Spent> {
        self.spent.lock()
    }
}

/// A child's hold on its parent.
pub(crate) struct Adoption {
    pub(crate) parent: Arc<Workshop>,
    child: SessionId,
    seat: Option<OwnedSemaphorePermit>,
}

impl Adoption {
    pub(crate) fn new(parent: Arc<Workshop>, child: SessionId) -> Self {
        Self { parent, child, seat: None }
    }

    pub(crate) fn within_limits(mut self) -> Result<Self> {
        if self.parent.lineage().count() > TREE_DEPTH {
            let message = format!("sub-agents are at their limit of {TREE_DEPTH} levels deep");
            return Err(Error::new(Code::Limit, message).hint("do this work yourself"));
        }
        self.seat = Some(self.parent.commons.seats.clone().try_acquire_owned().map_err(|_| {
            let message = format!("the tree is at its limit of {TREE_RUNNING} running sub-agents");
            Error::new(Code::Limit, message).hint("wait for one to end")
        })?);
        Ok(self)
    }
}

impl Drop for Adoption {
    fn drop(&mut self) {
        self.parent.post(Mail::Release(self.child));
    }
}

/// One life of a session in this process.
pub(crate) struct Member {
    address: Mutex<Option<Address>>,
    /// The last durable frame that clients may see. A failed step can leave more in the journal.
    last_told: AtomicU64,
    /// Its `sessionLost`, which no journal has, for followers that were behind.
    loss: OnceLock<Arc<Frame>>,
}

impl Member {
    pub(crate) fn new(address: Address, last_stored: Seq) -> Self {
        let loss = OnceLock::new();
        Self { address: Mutex::new(Some(address)), last_told: last_stored.into(), loss }
    }

    /// None once it has ended.
    fn address(&self) -> MutexGuard<'_, Option<Address>> {
        self.address.lock()
    }

    /// A session that has ended has nothing but its journal.
    pub(crate) fn ended(&self) -> Cut {
        Cut { last_stored: self.last_told.load(Ordering::Acquire), unstored: Vec::new() }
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

type Members = BTreeMap<SessionId, Arc<Member>>;

/// A session with all below it. They publish to one subscription for each follower, which
/// therefore has every cause before its effect.
pub(crate) struct Branch(Mutex<Twigs>);

struct Twigs {
    followers: Subscribers,
    members: Members,
    has_ended: bool,
}

impl Branch {
    pub(crate) fn new(capacity: NonZeroUsize) -> Self {
        let followers = Subscribers::new(capacity);
        Self(Mutex::new(Twigs { followers, members: Members::new(), has_ended: false }))
    }

    pub(crate) fn enrol(&self, session: SessionId, member: Arc<Member>) {
        self.0.lock().members.insert(session, member);
    }

    fn member(&self, session: SessionId) -> Option<Arc<Member>> {
        self.0.lock().members.get(&session).cloned()
    }

    pub(crate) fn attach(&self, client: ClientId) {
        self.0.lock().followers.attach(client);
    }

    pub(crate) fn detach(&self, client: ClientId) {
        self.0.lock().followers.detach(client);
    }

    /// A session that is not among these members has all of its new frames in the subscription.
    fn subscribe(&self, client: ClientId) -> Option<(Frames, Members)> {
        let mut twigs = self.0.lock();
        let frames = match twigs.has_ended {
            true => stream::empty().boxed(),
            false => twigs.followers.subscribe(client),
        };
        twigs.followers.has(client).then(|| (frames, twigs.members.clone()))
    }

    pub(crate) fn publish(&self, frames: &[Arc<Frame>]) {
        let Some(first) = frames.first() else { return };
        // The follower heals at this marker and never passes it on, so it needs no `seq`.
        let marker = |event| Arc::new(Frame { cause: None, event, ..**first });
        self.0.lock().followers.publish(frames, marker);
    }

    pub(crate) fn end_with(&self, last: Option<&Arc<Frame>>) {
        let mut twigs = self.0.lock();
        twigs.has_ended = true;
        twigs.followers.end_with(last);
    }
}
