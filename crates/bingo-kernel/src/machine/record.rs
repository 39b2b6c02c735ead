//! All that the machine knows of the past. It is a fold of the frames, live or from the journal.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{
    ContextView, Event, FileRecord, Frame, Item, ItemId, Seq, SessionId, SessionState,
};

use super::ledger::Ledger;

pub(crate) struct SessionRecord {
    pub(crate) state: SessionState,
    pub(super) context: Arc<ContextView>,
    pub(super) ledger: Ledger,
    /// What the model knew of a file after each call that changed that. A rewind goes back in these.
    pub(super) seen: HashMap<PathBuf, Vec<(ItemId, FileRecord)>>,
    /// The open compaction or rewind has had its event, and lacks only its `itemCompleted`.
    pub(super) chore_took_effect: bool,
    /// How far the provider's last count of the context was above the estimate.
    uncounted: u64,
    pub(super) newest_id: u128,
    pub(super) last_stored: Seq,
    /// The last stored frame is `sessionClosed`.
    pub(super) closed: bool,
    open: BTreeSet<ItemId>,
}

impl SessionRecord {
    pub(crate) fn new(id: SessionId) -> Self {
        Self {
            state: SessionState::new(id),
            context: Arc::default(),
            ledger: Ledger::default(),
            seen: HashMap::new(),
            chore_took_effect: false,
            uncounted: 0,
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
                self.chore_took_effect = false;
            }
            Event::ItemCompleted { item } => {
                self.saw_id(item.id);
                self.open.remove(&item.id);
                self.saw_files(item);
            }
            Event::TurnUsage { context, .. } => {
                self.uncounted = context.used.saturating_sub(self.context.tokens());
            }
            Event::Compacted { .. } => (self.chore_took_effect, self.uncounted) = (true, 0),
            Event::Rewound { to_turn, .. } => {
                self.chore_took_effect = true;
                self.uncounted = 0;
                for records in self.seen.values_mut() {
                    records.retain(|(call, _)| !call.follows(*to_turn));
                }
            }
            Event::Redone { items, .. } => {
                self.chore_took_effect = true;
                self.uncounted = 0;
                items.iter().for_each(|item| self.saw_files(item));
            }
            Event::TurnRetrying { dropped, .. } => {
                for id in dropped {
                    self.open.remove(id);
                }
            }
            _ => {}
        }
    }

    /// The best guess at the size of a request made now.
    pub(super) fn expected_tokens(&self) -> u64 {
        self.context.tokens().saturating_add(self.uncounted)
    }

    pub(super) fn tokens_after(&self, event: &Event) -> u64 {
        let mut context = ContextView::clone(&self.context);
        context.apply(event);
        context.tokens()
    }

    pub(super) fn open_items(&self) -> impl Iterator<Item = &Arc<Item>> {
        self.open.iter().filter_map(|&id| self.state.items.get(id))
    }

    fn saw_files(&mut self, item: &Item) {
        let files = item.call().into_iter().flat_map(|call| &call.files);
        for file in files.filter(|file| !file.unconfirmed) {
            self.saw_file(item.id, file);
        }
    }

    fn saw_file(&mut self, call: ItemId, file: &FileRecord) {
        let records = self.seen.entry(file.path.clone()).or_default();
        let previous = records.last().map(|(_, previous)| previous);
        let known = file.clone().following(previous);
        if previous != Some(&known) {
            records.push((call, known));
        }
    }

    fn saw_id(&mut self, id: impl Into<u128>) {
        self.newest_id = self.newest_id.max(id.into());
    }
}
