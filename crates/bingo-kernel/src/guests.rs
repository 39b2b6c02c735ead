//! Counting the clients of other processes in each tree.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use bingo_sdk::SessionId;
use parking_lot::Mutex;

/// Counts as one guest of a tree until it is dropped.
pub(crate) type Guest = Arc<()>;

#[derive(Clone, Default)]
pub(crate) struct Guests(Arc<Mutex<BTreeMap<SessionId, Weak<()>>>>);

impl Guests {
    pub(crate) fn admit(&self, root: SessionId) -> Guest {
        let mut trees = self.0.lock();
        trees.retain(|_, guests| guests.strong_count() > 0);
        let guest = trees.get(&root).and_then(Weak::upgrade).unwrap_or_default();
        trees.insert(root, Arc::downgrade(&guest));
        guest
    }

    pub(crate) fn are_in(&self, root: SessionId) -> bool {
        self.0.lock().get(&root).is_some_and(|guests| guests.strong_count() > 0)
    }
}
