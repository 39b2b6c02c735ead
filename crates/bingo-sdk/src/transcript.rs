//! The items of a snapshot: every open one, and the newest finished ones that fit.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::{SNAPSHOT_ITEMS, encoded_len};
use crate::{Item, ItemId};

/// Items in the order that they began. Its size is bounded however long the session runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Vec<Arc<Item>>", into = "Vec<Arc<Item>>")]
pub struct Transcript {
    items: BTreeMap<ItemId, Arc<Item>>,
    finished_sizes: BTreeMap<ItemId, usize>,
    finished_bytes: usize,
}

impl Transcript {
    /// Finds nothing once the item has left to make room.
    pub fn get(&self, id: ItemId) -> Option<&Arc<Item>> {
        self.items.get(&id)
    }

    /// Whether any item still waits for its `itemCompleted`.
    pub fn has_open(&self) -> bool {
        self.items.len() > self.finished_sizes.len()
    }

    /// The oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Item>> + ExactSizeIterator {
        self.items.values()
    }

    /// Adds or replaces an item, and returns the newest one that had to leave to make room.
    #[doc(hidden)]
    pub fn put(&mut self, item: Arc<Item>) -> Option<ItemId> {
        self.remove(item.id);
        if !item.is_open() {
            let size = encoded_len(&item);
            self.finished_sizes.insert(item.id, size);
            self.finished_bytes += size;
        }
        self.items.insert(item.id, item);
        let mut evicted = None;
        while self.finished_bytes > SNAPSHOT_ITEMS
            && let Some((&oldest, _)) = self.finished_sizes.first_key_value()
        {
            self.remove(oldest);
            evicted = Some(oldest);
        }
        evicted
    }

    #[doc(hidden)]
    pub fn remove(&mut self, id: ItemId) {
        self.items.remove(&id);
        self.finished_bytes -= self.finished_sizes.remove(&id).unwrap_or(0);
    }

    pub(crate) fn open_mut(&mut self, id: ItemId) -> Option<&mut Item> {
        self.items.get_mut(&id).filter(|item| item.is_open()).map(Arc::make_mut)
    }
}

impl From<Vec<Arc<Item>>> for Transcript {
    fn from(items: Vec<Arc<Item>>) -> Self {
        let mut transcript = Self::default();
        for item in items {
            transcript.put(item);
        }
        transcript
    }
}

impl From<Transcript> for Vec<Arc<Item>> {
    fn from(transcript: Transcript) -> Self {
        transcript.items.into_values().collect()
    }
}
