//! A session's place in its tree: its ancestors, and what it shares with the others.
//!
//! A child keeps its parent open, so a root's `sessionClosed` is the last frame of its tree.

mod budget;
mod follower;
mod replay;
mod subtree;

use std::collections::HashMap;
use std::iter;
use std::num::NonZeroUsize;
use std::sync::Arc;

use bingo_sdk::limits::{TREE_DEPTH, TREE_RUNNING};
use bingo_sdk::{
    Answer, Asker, Code, Error, ItemId, Question, Result, SessionConfig, SessionId, SessionInfo,
    Summary,
};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

pub(crate) use self::follower::Follower;
pub(crate) use self::subtree::{Member, Subtree};
use crate::machine::{AskId, Message, Spent};
use crate::mail::{Address, Mail, Mailbox};

pub(crate) struct Node {
    pub(crate) address: Address,
    pub(crate) mailbox: Mailbox,
    pub(crate) subtree: Arc<Subtree>,
    pub(crate) limits: Arc<TreeLimits>,
    parent: Option<Arc<Self>>,
    /// How its questions are labelled on the root.
    label: Asker,
    asks: Mutex<Asks>,
}

#[derive(Default)]
struct Asks {
    last: AskId,
    waiting: HashMap<AskId, oneshot::Sender<Answer>>,
}

/// Takes a question back unless it has been answered.
struct Asking<'a>(&'a Node, AskId);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        if self.0.asks.lock().waiting.remove(&self.1).is_some() {
            self.0.mailbox.report(Message::Unasked(self.1));
        }
    }
}

impl Node {
    /// `capacity` is that of a subscription to its subtree. `spent` counts only for a root.
    pub(crate) fn new(
        summary: &Summary,
        address: Address,
        mailbox: Mailbox,
        parent: Option<Arc<Self>>,
        capacity: NonZeroUsize,
        spent: Spent,
    ) -> Self {
        Self {
            address,
            mailbox,
            subtree: Arc::new(Subtree::new(capacity)),
            limits: parent
                .as_ref()
                .map_or_else(|| TreeLimits::new(spent).into(), |it| it.limits.clone()),
            parent,
            label: Asker { session: summary.id, name: summary.title.clone().unwrap_or_default() },
            asks: Mutex::default(),
        }
    }

    /// This session, its parent, and so on to the root.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> + Send {
        iter::successors(Some(self), Self::parent)
    }

    fn parent<'a>(node: &&'a Self) -> Option<&'a Self> {
        node.parent.as_deref()
    }

    /// The session with the permission that its ancestors leave it at this moment.
    pub(crate) async fn confine(&self, mut session: SessionInfo) -> Result<SessionInfo> {
        let mut configs = vec![session.config.clone()];
        for ancestor in self.lineage().skip(1).collect::<Vec<_>>() {
            configs.push(ancestor.mailbox.look(|machine| machine.state().config.clone()).await?);
        }
        let within =
            |parent: Arc<SessionConfig>, own: Arc<SessionConfig>| own.within(&parent).into();
        session.config = configs.into_iter().rev().reduce(within).unwrap_or_default();
        Ok(session)
    }

    pub(crate) fn root(&self) -> &Self {
        self.lineage().last().unwrap_or(self)
    }

    /// Puts a question to the clients of the root.
    pub(crate) async fn ask(&self, item: ItemId, question: Question) -> Answer {
        let root = self.root();
        let (reply, answer) = oneshot::channel();
        let ask = {
            let mut asks = root.asks.lock();
            asks.last += 1;
            let ask = asks.last;
            asks.waiting.insert(ask, reply);
            ask
        };
        let _asking = Asking(root, ask);
        let asker = self.parent.is_some().then(|| self.label.clone());
        root.mailbox.report(Message::Asked { item, asker, ask, question });
        answer.await.unwrap_or(Answer::Deny { reason: None })
    }

    pub(crate) fn reply(&self, ask: AskId, answer: Answer) {
        if let Some(waiting) = self.asks.lock().waiting.remove(&ask) {
            waiting.send(answer).ok();
        }
    }

    /// Keeps this session open for a child. There is no hold if it is closing.
    pub(crate) async fn hold_for(
        self: &Arc<Self>,
        child: SessionId,
        address: Address,
    ) -> Result<Option<ParentHold>> {
        if self.lineage().count() > TREE_DEPTH {
            let message = format!("sub-agents are at their limit of {TREE_DEPTH} levels deep");
            return Err(Error::new(Code::Limit, message).hint("do this work yourself"));
        }
        let _slot = self.limits.slots.clone().try_acquire_owned().map_err(|_| {
            let message = format!("the tree is at its limit of {TREE_RUNNING} running sub-agents");
            Error::new(Code::Limit, message).hint("wait for one to end")
        })?;
        let hold = ParentHold { parent: self.clone(), child, _slot };
        let (reply, is_accepted) = oneshot::channel();
        self.mailbox.post(Mail::AddChild(child, address, reply));
        if is_accepted.await == Ok(true) {
            return Ok(Some(hold));
        }
        drop(hold);
        // It can be opened again once it has stopped.
        self.address.0.closed().await;
        Ok(None)
    }
}

/// What all the sessions of a tree draw on.
pub(crate) struct TreeLimits {
    spent: Mutex<Spent>,
    slots: Arc<Semaphore>,
    /// Held while a person is asked whether to go on.
    budget_question: tokio::sync::Mutex<()>,
}

impl TreeLimits {
    fn new(spent: Spent) -> Self {
        Self {
            spent: Mutex::new(spent),
            slots: Arc::new(Semaphore::new(TREE_RUNNING)),
            budget_question: tokio::sync::Mutex::default(),
        }
    }

    pub(crate) fn spent(&self) -> MutexGuard<'_, Spent> {
        self.spent.lock()
    }
}

/// A child's hold on its parent.
pub(crate) struct ParentHold {
    pub(crate) parent: Arc<Node>,
    child: SessionId,
    _slot: OwnedSemaphorePermit,
}

impl Drop for ParentHold {
    fn drop(&mut self) {
        self.parent.mailbox.post(Mail::RemoveChild(self.child));
    }
}
