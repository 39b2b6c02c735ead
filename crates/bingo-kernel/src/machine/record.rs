//! All that the machine knows of the past. It is a fold of the frames, live or from the journal.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Body, ContextView, Error, Event, FileRecord, Frame, IdleCause, InterruptReason, Item, ItemId,
    Origin, Seq, SessionConfig, SessionId, SessionState, Timestamp, TurnStatus,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Index;
use super::budget::Spent;
use super::ledger::Ledger;

#[derive(Serialize, Deserialize, Clone)]
pub(crate) struct SessionRecord {
    #[serde(skip, default = "no_state")]
    pub(crate) state: SessionState,
    #[serde(skip)]
    pub(super) context: Arc<ContextView>,
    #[serde(skip)]
    pub(crate) index: Index,
    /// When the last stored frame was made.
    pub(crate) last_stored_at: Timestamp,
    pub(super) ledger: Ledger,
    /// What the model knew of each file after each call. The older entries are kept for a rewind.
    pub(super) seen: HashMap<PathBuf, Vec<(ItemId, FileRecord)>>,
    /// The open compaction or rewind has had its event, and lacks only its `itemCompleted`.
    pub(super) chore_took_effect: bool,
    /// How far the provider's last count of the context was above the estimate.
    uncounted: u64,
    pub(super) newest_id: u128,
    pub(crate) last_stored: Seq,
    /// The last stored frame is `sessionClosed`.
    pub(super) closed: bool,
    open: BTreeSet<ItemId>,
    /// What this session's own frames say has been spent.
    pub(crate) spent: Spent,
    /// This and `alarm` are derived from the extensions, so that no step need search them all.
    pub(super) is_unfinished: bool,
    pub(super) alarm: Option<Timestamp>,
    pub(super) idle_cause: IdleCause,
    pub(super) paused_until: Option<Timestamp>,
    /// When a wait for the provider began, and how long it is, if no reply has come since.
    pub(super) provider_wait: Option<(Timestamp, Duration)>,
}

impl SessionRecord {
    pub(crate) fn new(id: SessionId) -> Self {
        Self {
            state: SessionState::new(id),
            context: Arc::default(),
            index: Index::default(),
            last_stored_at: Timestamp::UNIX_EPOCH,
            ledger: Ledger::default(),
            seen: HashMap::new(),
            chore_took_effect: false,
            uncounted: 0,
            newest_id: 0,
            last_stored: 0,
            closed: false,
            open: BTreeSet::new(),
            spent: Spent::default(),
            is_unfinished: false,
            alarm: None,
            idle_cause: IdleCause::default(),
            paused_until: None,
            provider_wait: None,
        }
    }

    pub(crate) fn apply(&mut self, frame: &Frame) {
        self.state.apply(frame);
        if !frame.event.is_durable() {
            return;
        }
        self.last_stored = frame.seq;
        self.last_stored_at = frame.ts;
        self.spent.replay(frame);
        self.closed = matches!(frame.event, Event::SessionClosed { .. });
        Arc::make_mut(&mut self.context).apply(&frame.event);
        self.ledger.apply(frame);
        self.note_what_waits(frame);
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
            Event::Compacted { .. } => {
                self.chore_took_effect = true;
                self.uncounted = 0;
            }
            Event::Elided { .. } => self.uncounted = 0,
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
        self.index.apply(frame, &self.context, !self.open.is_empty());
    }

    fn note_what_waits(&mut self, frame: &Frame) {
        match &frame.event {
            Event::Extension { .. } => {
                let was_unfinished =
                    mem::replace(&mut self.is_unfinished, self.state.has_unfinished_work());
                if !was_unfinished {
                    self.idle_cause = IdleCause::Completed;
                }
                self.alarm = self.state.alarm();
            }
            Event::TurnStarted { origin, .. } => {
                self.idle_cause = IdleCause::Completed;
                self.provider_wait.take_if(|_| matches!(origin, Origin::User { .. }));
            }
            Event::ItemCompleted { item } if let Body::Interruption { reason } = &item.body => {
                self.idle_cause = match reason {
                    InterruptReason::User => IdleCause::Interrupted,
                    InterruptReason::Crash => IdleCause::Crash,
                    _ => IdleCause::Shutdown,
                };
            }
            Event::TurnCompleted { status: TurnStatus::Failed { code, message, .. }, .. } => {
                self.idle_cause = IdleCause::Failed(Error::new(code.clone(), message));
            }
            Event::QueuePaused { until, .. } => self.paused_until = *until,
            Event::TurnRetrying { delay_ms, .. } => {
                self.provider_wait = Some((frame.ts, Duration::from_millis(*delay_ms)))
            }
            Event::TurnUsage { .. }
            | Event::Compacted { .. }
            | Event::ConfigChanged { config: SessionConfig { model: Some(_), .. } } => {
                self.provider_wait = None
            }
            _ => {}
        }
    }

    /// The name of the first field in which `other` differs.
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        let (ours, theirs) = (self.comparable(), other.comparable());
        for (name, field) in ours.as_object()? {
            if theirs[name.as_str()] != *field {
                return Some(name.clone());
            }
        }
        (other.newest_id < self.newest_id).then(|| "newest_id".into())
    }

    fn comparable(&self) -> Value {
        // A holder mints some ids that it never stores, and forgets a wait that it has finished.
        let mut fields = json!(Self { newest_id: 0, provider_wait: None, ..self.clone() });
        fields["state"] = json!(self.state);
        fields["index"] = json!(self.index);
        let context = &self.context;
        fields["context"] = json!((
            context.messages(),
            context.system(),
            context.tools(),
            context.tokens(),
            context.elided_through()
        ));
        fields
    }

    /// Whether the last prompt's work may go on, on what is left of its budget.
    pub(crate) fn has_work_to_resume(&self) -> bool {
        self.is_unfinished || !self.state.interactions.is_empty()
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

fn no_state() -> SessionState {
    SessionState::new(0.into())
}
