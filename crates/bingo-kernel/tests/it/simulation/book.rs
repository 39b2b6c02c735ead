//! What one journal says, and the rules that each frame must keep to be added to it.

use std::collections::{BTreeMap, BTreeSet};

use bingo_sdk::*;

use super::referee::{Checked, ensure};

pub(super) struct Book {
    pub(super) frames: Vec<Frame>,
    pub(super) state: SessionState,
    pub(super) context: ContextView,
    pub(super) outcomes: BTreeMap<IntentId, Outcome>,
    /// The item that carries each intent out.
    pub(super) carriers: BTreeMap<IntentId, ItemId>,
    pub(super) open: BTreeSet<ItemId>,
    /// The history in the latest request, until something may rewrite it.
    pub(super) last_request: Vec<Message>,
    completed: BTreeSet<ItemId>,
    before_turn: BTreeMap<TurnId, ContextView>,
}

impl Book {
    pub(super) fn new(id: SessionId) -> Self {
        Self {
            frames: Vec::new(),
            state: SessionState::new(id),
            context: ContextView::default(),
            outcomes: BTreeMap::new(),
            carriers: BTreeMap::new(),
            open: BTreeSet::new(),
            last_request: Vec::new(),
            completed: BTreeSet::new(),
            before_turn: BTreeMap::new(),
        }
    }

    pub(super) fn position(&self, seq: Seq) -> Option<usize> {
        self.frames.binary_search_by_key(&seq, |frame| frame.seq).ok()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.frames.last().is_some_and(|last| matches!(last.event, Event::SessionClosed { .. }))
    }

    pub(super) fn add(&mut self, frame: &Frame) -> Checked {
        ensure!("one-counter", frame.seq > self.state.seq && frame.event.is_durable(), frame);
        self.context.apply(&frame.event);
        self.check_opening(frame)?;
        self.check_turn(&frame.event)?;
        self.check_intent(&frame.event)?;
        if let Some(item) = frame.event.item() {
            self.check_item(item)?;
        }
        self.state.apply(frame);
        self.frames.push(frame.clone());
        Ok(())
    }

    fn check_opening(&self, frame: &Frame) -> Checked {
        match (self.frames.last().map(|last| &last.event), &frame.event) {
            (Some(Event::SessionClosed { .. }), _) | (None, _) => {}
            (_, Event::SessionUpdated { opened: true, .. }) if !self.is_copying(frame) => {
                ensure!("one-counter", frame.seq.is_multiple_of(1 << 32), frame);
            }
            (Some(Event::SessionUpdated { opened: true, .. }), Event::ConfigChanged { config }) => {
                let resets = config.model.is_some() && self.state.config.model.is_some();
                let is_asked_for = frame.cause.is_some() || self.is_copying(frame);
                ensure!("settings", !resets || is_asked_for, frame);
            }
            _ => {}
        }
        Ok(())
    }

    /// A fork numbers its frames afresh, and has no acks and no `sessionClosed` of its own yet.
    fn is_copying(&self, frame: &Frame) -> bool {
        self.outcomes.is_empty() && frame.seq == self.frames.len() as Seq + 1
    }

    fn check_turn(&mut self, event: &Event) -> Checked {
        let running = self.state.turn.as_ref().map(|turn| turn.id);
        match event {
            Event::TurnStarted { turn, inputs, .. } => {
                let is_new = self.before_turn.keys().next_back() < Some(turn);
                ensure!("one-ending", running.is_none() && is_new, event);
                ensure!("queue-paused", self.state.paused.is_none(), event);
                self.before_turn.insert(*turn, self.context.clone());
                let head = self.state.queue.first().map(|entry| &entry.intent);
                ensure!("queue-order", head.is_none() || head == inputs.first(), (head, event));
            }
            Event::TurnCompleted { turn, status, .. } => {
                if *status == (TurnStatus::Completed { stop: Stop::Refusal }) {
                    self.last_request.clear();
                }
                ensure!("one-ending", running == Some(*turn), event);
                let is_a_descendants = |open: &Interaction| open.asker.is_some();
                ensure!("one-ending", self.state.interactions.iter().all(is_a_descendants), event);
                ensure!("one-result", self.open.is_empty(), (event, &self.open));
            }
            Event::TurnRetrying { dropped, .. } => self.open.retain(|id| !dropped.contains(id)),
            Event::TextStored { item, offset, .. } => {
                let stored = self.state.items.get(*item).and_then(|item| text(item));
                let follows = self.open.contains(item) && stored.map(str::len) == Some(*offset);
                ensure!("text-kept", follows, (stored, event));
            }
            Event::Compacted { .. } | Event::Elided { .. } => self.last_request.clear(),
            Event::Rewound { to_turn, .. } => {
                self.last_request.clear();
                let then = self.before_turn.get(to_turn).map(ContextView::messages);
                ensure!("rewind", running.is_none(), event);
                ensure!("rewind", then == Some(self.context.messages()), event);
            }
            _ => {}
        }
        Ok(())
    }

    fn check_intent(&mut self, event: &Event) -> Checked {
        match event {
            Event::IntentAck { intent, outcome } => {
                let before = self.outcomes.insert(intent.clone(), outcome.clone());
                let stands =
                    before.as_ref().is_none_or(|it| it == outcome || *it == Outcome::Queued);
                ensure!("intent-once", stands, (before, event));
                let has_run = self.carriers.contains_key(intent);
                match outcome {
                    Outcome::TurnStarted { .. } => ensure!("intent-kept", has_run, event),
                    Outcome::Rejected { code: Code::Withdrawn, .. } => {
                        ensure!("intent-once", !has_run, event);
                    }
                    _ => {}
                }
            }
            Event::QueueChanged { joined, left } => {
                let is_served = |intent| {
                    self.carriers.contains_key(intent)
                        || matches!(self.outcomes.get(intent), Some(Outcome::Rejected { .. }))
                };
                ensure!("intent-kept", left.iter().all(is_served), event);
                let is_new = |entry: &QueueEntry| !self.outcomes.contains_key(&entry.intent);
                ensure!("intent-once", joined.iter().all(is_new), event);
            }
            _ => {}
        }
        Ok(())
    }

    fn check_item(&mut self, item: &Item) -> Checked {
        ensure!("one-result", !self.completed.contains(&item.id), item);
        if let Some(stored) = self.state.items.get(item.id).and_then(|item| text(item)) {
            ensure!("text-kept", text(item).is_some_and(|text| text.starts_with(stored)), item);
        }
        if let Some(intent) = &item.intent {
            let carrier = *self.carriers.entry(intent.clone()).or_insert(item.id);
            let is_refused = matches!(self.outcomes.get(intent), Some(Outcome::Rejected { .. }));
            ensure!("intent-once", carrier == item.id && !is_refused, item);
        }
        if item.is_open() {
            self.open.insert(item.id);
            return Ok(());
        }
        self.open.remove(&item.id);
        self.completed.insert(item.id);
        ensure!("one-result", item.call().is_none_or(|call| call.output.is_some()), item);
        Ok(())
    }
}

fn text(item: &Item) -> Option<&str> {
    match &item.body {
        Body::Assistant { text } | Body::Reasoning { text } => Some(text),
        _ => None,
    }
}
