//! A bound, in bytes, on the messages that wait for a reader.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const BYTES: usize = 8 << 20;
/// A small message takes more memory than its text, so at most 2,048 wait.
const LEAST: usize = BYTES / 2048;
/// A larger message counts as only this much, so that one of any size can pass. Two of them may
/// wait, and there is still room for the small ones that follow.
const MOST: usize = BYTES / 3 + 1;

#[derive(Clone)]
pub(crate) struct Backlog(Arc<Semaphore>);

/// The room that one message takes, until this is dropped.
pub(crate) type Room = OwnedSemaphorePermit;

impl Backlog {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(BYTES)))
    }

    /// Room for a message of `bytes`, if there is any now.
    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<Room> {
        self.0.clone().try_acquire_many_owned(weight(bytes)).ok()
    }

    /// Waits for room. Callers get it in the order that they asked.
    pub(crate) async fn reserve(&self, bytes: usize) -> Option<Room> {
        self.0.clone().acquire_many_owned(weight(bytes)).await.ok()
    }
}

fn weight(bytes: usize) -> u32 {
    bytes.clamp(LEAST, MOST) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fewer_messages_wait_the_larger_they_are_and_any_size_passes() {
        let backlog = Backlog::new();
        let fitting =
            |bytes| Vec::from_iter(std::iter::from_fn(|| backlog.try_reserve(bytes))).len();
        assert_eq!([100, 1 << 20, 200 << 20].map(fitting), [2048, 8, 2]);
    }
}
