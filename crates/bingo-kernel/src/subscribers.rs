//! The clients of one session. None of them can slow it: one that falls behind is cut off.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use bingo_sdk::{Event, Frame, Frames};
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{self, Sender};

pub(crate) type ClientId = u64;

pub(crate) struct Subscribers {
    capacity: usize,
    /// A client that lagged is still attached, but has no subscription until it asks for the next.
    clients: BTreeMap<ClientId, Option<Sender<Arc<Frame>>>>,
}

impl Subscribers {
    pub(crate) fn new(capacity: NonZeroUsize) -> Self {
        let capacity = capacity.get().min(Semaphore::MAX_PERMITS - 1);
        Self { capacity, clients: BTreeMap::new() }
    }

    pub(crate) fn attach(&mut self, client: ClientId) {
        self.clients.insert(client, None);
    }

    pub(crate) fn has(&self, client: ClientId) -> bool {
        self.clients.contains_key(&client)
    }

    /// Ends the client's subscription and opens the next, which is empty once it has detached.
    pub(crate) fn subscribe(&mut self, client: ClientId) -> Frames {
        // One slot is kept free for the frame that ends the subscription.
        let (sender, mut receiver) = mpsc::channel(self.capacity + 1);
        if let Some(subscription) = self.clients.get_mut(&client) {
            *subscription = Some(sender);
        }
        stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
    }

    pub(crate) fn detach(&mut self, client: ClientId) {
        self.clients.remove(&client);
    }

    pub(crate) fn has_other_than(&self, client: Option<ClientId>) -> bool {
        self.clients.keys().any(|&attached| Some(attached) != client)
    }

    pub(crate) fn publish(
        &mut self,
        frames: &[Arc<Frame>],
        mut stamp: impl FnMut(Event) -> Arc<Frame>,
    ) {
        for subscription in self.clients.values_mut() {
            let Some(sender) = subscription else { continue };
            let room = sender.capacity().saturating_sub(1);
            let (sent, missed) = frames.split_at(room.min(frames.len()));
            for frame in sent {
                sender.try_send(frame.clone()).ok();
            }
            if let (Some(first), Some(last)) = (missed.first(), missed.last()) {
                sender.try_send(stamp(Event::Lagged { from: first.seq, to: last.seq })).ok();
                *subscription = None;
            }
        }
    }

    pub(crate) fn end_with(&mut self, last: Option<&Arc<Frame>>) {
        for sender in self.clients.values_mut().filter_map(Option::take) {
            last.map(|last| sender.try_send(last.clone()));
        }
    }
}
