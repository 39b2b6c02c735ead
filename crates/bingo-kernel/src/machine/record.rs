//! All that the machine knows of the past. It is a fold of the frames, live or from the journal.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{BlobId, ContextView, Event, Frame, Item, ItemId, Seq, SessionId, SessionState};

use super::ledger::Ledger;

pub(crate) struct Record {
    pub(crate) state: SessionState,
    pub(super) context: Arc<ContextView>,
    pub(super) ledger: Ledger,
    /// The hash that each file had when the session last read or wrote it.
    pub(super) seen: HashMap<PathBuf, BlobId>,
    pub(super) newest_id: u128,
    pub(super) last_stored: Seq,
    /// The last stored frame is `sessionClosed`.
    pub(super) closed: bool,
    open: BTreeSet<ItemId>,
}

impl Record {
    pub(crate) fn new(id: SessionId) -> Self {
        Self {
            state: SessionState::new(id),
            context: Arc::default(),
            ledger: Ledger::default(),
            seen: HashMap::new(),
            newest_id: 0,
            last_stored: 0,
            closed: false,
            open: BTreeSet::new(),
        }
    }

    pub(crate) fn apply(&mut self, frame: &Frame) {
        self.state.apply(frame);
        if !frame.event.is_durable() {
            return;
        }
        self.last_stored = frame.seq;
        self.closed = matches!(frame.event, Event::SessionClosed { .. });
        Arc::make_mut(&mut self.context).apply(&frame.event);
        self.ledger.apply(frame);
        match &frame.event {
            Event::TurnStarted { turn, .. } => self.saw_id(*turn),
            Event::InteractionOpened { interaction } => self.saw_id(interaction.id),
            Event::ItemStarted { item } => {
                self.saw_id(item.id);
                self.open.insert(item.id);
            }
            Event::ItemCompleted { item } => {
                self.saw_id(item.id);
                self.open.remove(&item.id);
                let files = item.call().into_iter().flat_map(|call| &call.files);
                self.seen.extend(files.map(|file| (file.path.clone(), file.hash.clone())));
            }
            Event::TurnRetrying { dropped, .. } => {
                for id in dropped {
                    self.open.remove(id);
                }
            }
            _ => {}
        }
    }

    pub(super) fn open_items(&self) -> impl Iterator<Item = &Arc<Item>> {
        self.open.iter().filter_map(|&id| self.state.items.get(id))
    }

    fn saw_id(&mut self, id: impl Into<u128>) {
        self.newest_id = self.newest_id.max(id.into());
    }
}
