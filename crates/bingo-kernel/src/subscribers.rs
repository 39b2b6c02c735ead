//! The clients of one session. None of them can slow it: one that falls behind, by too many frames
//! or too many bytes, is cut off.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bingo_sdk::limits::BACKLOG;
use bingo_sdk::{Event, Frame, Frames};
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{self, Sender};

use crate::answerers::ClientId;
use crate::weight::weight;

pub(crate) struct Subscribers {
    capacity: usize,
    /// A client that lagged is still attached, but has no subscription until it asks for the next.
    clients: BTreeMap<ClientId, Option<Subscription>>,
}

struct Subscription {
    /// Each frame goes with its weight.
    sender: Sender<(Arc<Frame>, usize)>,
    /// The weight of the frames that have not been read.
    backlog: Arc<AtomicUsize>,
}

impl Subscription {
    /// One slot is kept free for the frame that ends the subscription.
    fn has_room(&self) -> bool {
        self.sender.capacity() > 1 && self.backlog.load(Ordering::Relaxed) < BACKLOG
    }

    fn send(&self, frame: Arc<Frame>, weight: usize) {
        self.backlog.fetch_add(weight, Ordering::Relaxed);
        self.sender.try_send((frame, weight)).ok();
    }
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
        let (sender, mut receiver) = mpsc::channel(self.capacity + 1);
        let backlog = Arc::new(AtomicUsize::new(0));
        if let Some(subscription) = self.clients.get_mut(&client) {
            *subscription = Some(Subscription { sender, backlog: backlog.clone() });
        }
        let read = move |(frame, weight): (Arc<Frame>, usize)| {
            backlog.fetch_sub(weight, Ordering::Relaxed);
            frame
        };
        stream::poll_fn(move |context| receiver.poll_recv(context)).map(read).boxed()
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
        let Some(last) = frames.last() else { return };
        if self.clients.values().all(Option::is_none) {
            return;
        }
        for frame in frames {
            // One step can make a huge delta and its item at once, before any client could read.
            // With this cap, those two alone do not make a client lag.
            let weight = weight(frame).min(BACKLOG / 3);
            for slot in self.clients.values_mut() {
                if let Some(full) = slot.take_if(|subscription| !subscription.has_room()) {
                    full.send(stamp(Event::Lagged { from: frame.seq, to: last.seq }), 0);
                } else if let Some(subscription) = slot {
                    subscription.send(frame.clone(), weight);
                }
            }
        }
    }

    pub(crate) fn end_with(&mut self, last: Option<&Arc<Frame>>) {
        for subscription in self.clients.values_mut().filter_map(Option::take) {
            if let Some(last) = last {
                subscription.send(last.clone(), 0);
            }
        }
    }
}
