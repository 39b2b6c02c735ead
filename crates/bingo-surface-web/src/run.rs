//! Where a session's time, context and money went. The time between turns is left out.

use std::collections::HashMap;

use bingo_sdk::text::glimpse;
use bingo_sdk::{Event, Frame, InteractionId, ItemStatus, Timestamp, TurnId};

#[derive(Default)]
pub(crate) struct Run {
    pub(crate) spans: Vec<Span>,
    pub(crate) samples: Vec<Sample>,
    /// In milliseconds, like every time here.
    pub(crate) length: u64,
    only: Option<TurnId>,
    /// When the open turn began, if it counts.
    turn_began: Option<Timestamp>,
    /// How far the open turn is known to have come.
    latest: u64,
    questions: HashMap<InteractionId, u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lane {
    Request,
    Call,
    Wait,
}

pub(crate) struct Span {
    pub(crate) lane: Lane,
    pub(crate) label: String,
    pub(crate) start: u64,
    pub(crate) length: u64,
    pub(crate) has_failed: bool,
}

pub(crate) struct Sample {
    pub(crate) at: u64,
    pub(crate) context: u64,
    /// So far.
    pub(crate) micro_dollars: Option<u64>,
}

const WAITING: &str = "Waiting for an answer";

impl Run {
    pub(crate) fn of(only: Option<TurnId>) -> Self {
        Self { only, ..Self::default() }
    }

    pub(crate) fn apply(&mut self, frame: &Frame) {
        if let Event::TurnStarted { turn, .. } = frame.event {
            self.turn_began = self.only.is_none_or(|only| only == turn).then_some(frame.ts);
        }
        // The turn of a holder that died is ended by the next, perhaps days later.
        if matches!(frame.event, Event::SessionUpdated { opened: true, .. })
            && self.questions.is_empty()
            && self.turn_began.take().is_some()
        {
            self.length = self.latest;
        }
        let Some(now) = self.time_of(frame.ts) else { return };
        self.latest = now;
        match &frame.event {
            Event::TurnUsage { model, duration_ms, usage, context, .. } => {
                let name = glimpse(model.rsplit('/').next().unwrap_or(model), 80);
                self.add(Lane::Request, format!("Request to {name}"), now, *duration_ms, false);
                self.sample(now, context.used, usage.micro_dollars);
            }
            Event::Compacted { tokens_after, usage, .. } => {
                self.sample(now, *tokens_after, usage.micro_dollars)
            }
            Event::Elided { tokens_after, .. } => self.sample(now, *tokens_after, None),
            Event::TurnRetrying { delay_ms, reason, .. } => {
                let end = now.saturating_add(*delay_ms);
                self.add(Lane::Wait, glimpse(reason, 80), end, *delay_ms, true);
            }
            Event::ItemCompleted { item } if let Some(call) = item.call() => {
                let label = glimpse(&format!("{} {}", call.name, call.label().subject), 80);
                let has_failed = item.status != ItemStatus::Completed;
                self.add(Lane::Call, label, now, call.duration_ms.unwrap_or(0), has_failed);
            }
            Event::InteractionOpened { interaction } => {
                self.questions.insert(interaction.id, now);
            }
            Event::InteractionResolved { id, .. } | Event::InteractionCancelled { id, .. } => {
                if let Some(asked) = self.questions.remove(id) {
                    self.add(Lane::Wait, WAITING.into(), now, now.saturating_sub(asked), false);
                }
            }
            Event::TurnCompleted { .. } => {
                self.length = now;
                self.turn_began = None;
            }
            _ => {}
        }
    }

    pub(crate) fn finish(mut self, now: Timestamp) -> Self {
        if let Some(now) = self.time_of(now).filter(|_| !self.questions.is_empty()) {
            self.latest = now;
            for asked in std::mem::take(&mut self.questions).into_values() {
                self.add(Lane::Wait, WAITING.into(), now, now.saturating_sub(asked), false);
            }
        }
        self.length = self.length.max(self.latest).max(1);
        for span in &mut self.spans {
            span.length = span.length.min(self.length.saturating_sub(span.start));
        }
        self
    }

    fn time_of(&self, time: Timestamp) -> Option<u64> {
        let elapsed = time.duration_since(self.turn_began?).as_millis();
        Some(self.length + u64::try_from(elapsed).unwrap_or(0))
    }

    fn add(&mut self, lane: Lane, label: String, end: u64, length: u64, has_failed: bool) {
        self.spans.push(Span {
            lane,
            label,
            start: end.saturating_sub(length),
            length,
            has_failed,
        });
    }

    fn sample(&mut self, at: u64, context: u64, cost: Option<u64>) {
        let earlier = self.samples.last().and_then(|sample| sample.micro_dollars);
        self.samples.push(Sample {
            at,
            context,
            micro_dollars: earlier.into_iter().chain(cost).reduce(u64::saturating_add),
        });
    }
}
