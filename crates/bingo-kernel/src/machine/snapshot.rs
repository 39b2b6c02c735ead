//! A record in the form in which it is saved. Its state and its index are saved apart, since a
//! reader may want only one of those.

use std::mem;
use std::sync::Arc;

use bingo_sdk::{ContextView, Event, Item, ItemId, Restored, SessionConfig, SessionState};
use serde::{Deserialize, Serialize};

use super::{Index, Machine, SessionRecord};

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedRecord {
    record: SessionRecord,
    /// The context, but for the items that the state has too.
    context: Restored,
    /// The items that both have, which are saved only with the state.
    shared: Vec<ItemId>,
}

impl SavedRecord {
    pub(crate) fn split(mut record: SessionRecord) -> (Self, SessionState, Index) {
        let id = record.state.summary.id;
        let state = mem::replace(&mut record.state, SessionState::new(id));
        let index = mem::take(&mut record.index);
        let context = mem::take(&mut record.context);
        let is_shared =
            |item: &&Arc<Item>| state.items.get(item.id).is_some_and(|it| Arc::ptr_eq(it, item));
        let (shared, own): (Vec<_>, Vec<_>) = context.items().partition(is_shared);
        let shared = shared.iter().map(|item| item.id).collect();
        let context = Restored {
            summary: context.summary().map(Into::into),
            elided_through: context.elided_through(),
            items: own.into_iter().cloned().collect(),
        };
        (Self { record, context, shared }, state, index)
    }

    pub(crate) fn join(self, state: SessionState, index: Index) -> Option<SessionRecord> {
        let Self { mut record, context: mut restored, shared } = self;
        for id in shared {
            restored.items.push(state.items.get(id)?.clone());
        }
        restored.items.sort_by_key(|item| item.id);
        // A context can only be built from events, and a rewind can carry a whole history.
        let mut context = ContextView::default();
        context.apply(&Event::ConfigChanged { config: SessionConfig::clone(&state.config) });
        context.apply(&Event::Rewound {
            to_turn: 0.into(),
            dropped: Vec::new(),
            restored: Some(restored.into()),
            tokens_after: 0,
        });
        record.context = Arc::new(context);
        record.state = state;
        record.index = index;
        Some(record)
    }
}

impl Machine {
    /// The record as folding the journal would give it. There is none while an item is open, since
    /// that may hold text which is not stored yet.
    pub(crate) fn stored_record(&self) -> Option<SessionRecord> {
        if self.record.open_items().next().is_some() {
            return None;
        }
        let mut record = self.record.clone();
        record.state.seq = record.last_stored;
        record.state.signals.clear();
        Some(record)
    }

    pub(crate) fn index(&self) -> &Index {
        &self.record.index
    }
}
