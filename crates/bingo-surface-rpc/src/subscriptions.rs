//! The frames that a connection follows: at most one subscription a session.

use std::collections::HashMap;
use std::iter;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bingo_sdk::{Event, Frame, Frames, Seq, SessionId, SessionState};
use futures::stream::{Fuse, Peekable, SelectAll};
use futures::{FutureExt, Stream, StreamExt};
use tokio::task::unconstrained;

use crate::message::Relayed;
use crate::perform::Attached;

pub(crate) enum News {
    Frame(Relayed),
    /// The session has ended, or let this connection go. Lagging is no such end.
    Ended(SessionId),
}

pub(crate) struct Subscription {
    session: SessionId,
    is_tree: bool,
    frames: Peekable<Fuse<Frames>>,
    /// The last of the session's own frames that was handed on.
    sent: Seq,
    is_over: bool,
}

impl Subscription {
    pub(crate) fn new(attached: &Attached, frames: Frames) -> Self {
        let session = attached.session.id();
        let is_tree = attached.is_tree;
        Self { session, is_tree, frames: frames.fuse().peekable(), sent: 0, is_over: false }
    }

    /// Takes over from `old` at `snapshot`, with no gap and no double. It gives the frames up to
    /// the snapshot that `old` had not sent, and moves the snapshot past any that it had.
    /// A tree starts over from its snapshot instead, as its descendants' frames come first.
    pub(crate) fn succeed(&mut self, mut old: Self, snapshot: &mut SessionState) -> Vec<Relayed> {
        if !self.is_tree {
            for relayed in self.ready_until(old.sent) {
                snapshot.apply(&relayed.frame);
            }
        }
        old.ready_until(snapshot.seq).collect()
    }

    fn relay(&self, frame: Arc<Frame>) -> Relayed {
        Relayed { frame, root: self.is_tree.then_some(self.session) }
    }

    /// The frames that have arrived already. It stops at a `lagged`, and at a frame of the session
    /// itself that is past `last`.
    fn ready_until(&mut self, last: Seq) -> impl Iterator<Item = Relayed> {
        let session = self.session;
        iter::from_fn(move || {
            let wanted = |frame: &Arc<Frame>| {
                (frame.session != session || frame.seq <= last) && !is_lagged(frame)
            };
            // Once a task has spent its budget, tokio reports even a ready frame as pending.
            let next = unconstrained(Pin::new(&mut self.frames).next_if(wanted));
            let frame = next.now_or_never().flatten()?;
            Some(self.relay(frame))
        })
    }
}

fn is_lagged(frame: &Frame) -> bool {
    matches!(frame.event, Event::Lagged { .. })
}

impl Stream for Subscription {
    type Item = News;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<News>> {
        if self.is_over {
            return Poll::Ready(None);
        }
        let Some(frame) = ready!(self.frames.poll_next_unpin(cx)) else {
            self.is_over = true;
            return Poll::Ready(Some(News::Ended(self.session)));
        };
        if is_lagged(&frame) {
            self.is_over = true;
        } else if frame.session == self.session {
            self.sent = frame.seq;
        }
        Poll::Ready(Some(News::Frame(self.relay(frame))))
    }
}

#[derive(Default)]
pub(crate) struct Subscriptions {
    flowing: SelectAll<Subscription>,
    /// Each waits until the exchange that asked for it has been answered.
    held: HashMap<SessionId, (u64, Subscription)>,
}

impl Subscriptions {
    pub(crate) fn is_empty(&self) -> bool {
        self.flowing.is_empty()
    }

    pub(crate) async fn next(&mut self) -> Option<News> {
        self.flowing.next().await
    }

    pub(crate) fn hold(&mut self, subscription: Subscription, exchange: u64) {
        self.held.insert(subscription.session, (exchange, subscription));
    }

    pub(crate) fn release(&mut self, exchange: u64) {
        let released = self.held.extract_if(|_, (holder, _)| *holder == exchange);
        self.flowing.extend(released.map(|(_, (_, subscription))| subscription));
    }

    pub(crate) fn remove(&mut self, session: SessionId) -> Option<Subscription> {
        if !self.flowing.iter().any(|subscription| subscription.session == session) {
            return self.held.remove(&session).map(|(_, subscription)| subscription);
        }
        let (mut removed, kept): (Vec<_>, _) = std::mem::take(&mut self.flowing)
            .into_iter()
            .partition(|subscription| subscription.session == session);
        self.flowing.extend(kept);
        removed.pop()
    }

    /// The frames that have arrived already for the sessions that `pick` picks.
    pub(crate) fn take_ready(&mut self, pick: impl Fn(SessionId) -> bool) -> Vec<Relayed> {
        let mut frames = Vec::new();
        // Each is put back, so that it is polled again with the connection's own waker.
        for mut subscription in std::mem::take(&mut self.flowing) {
            if pick(subscription.session) {
                frames.extend(subscription.ready_until(Seq::MAX));
            }
            self.flowing.push(subscription);
        }
        frames
    }
}
