//! Making room: the model sums the history up, and a recent tail stays as it is.
//!
//! Nothing changes until the one `compacted` frame, so a failure or a crash leaves the history
//! whole.

use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    BlockKind, Body, Code, ContextView, Error, Event, FinishReason, IntentId, Item, ItemId,
    ItemStatus, ModelError, ModelEvent, Origin, Outcome, Usage, estimate_tokens, limits,
};

use super::outage::{BACKOFF, SHORT_WAIT};
use super::turn::Phase;
use super::{Job, Machine, Ticket, digest};

const MOST_TAIL: u64 = 20_000;
const MOST_RETRIES: u32 = 2;

/// Why a compaction runs, which decides what its failure means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Command,
    NearWindow,
    /// The provider refused the request, for the first time in this round or the second.
    Overflow {
        again: bool,
    },
}

pub(super) struct Compaction {
    ticket: Ticket,
    item: ItemId,
    need: Need,
    window: u64,
    retries: u32,
    /// How much of the history the request may hold.
    room: u64,
    /// The request extends the session's own.
    shares_prefix: bool,
    /// What earlier tries have cost.
    spent: Usage,
    text_blocks: Vec<u32>,
    summary: String,
}

/// Leaves room for the reply.
pub(super) fn threshold(window: u64) -> u64 {
    window - (window / 5).min(32_000)
}

impl Machine {
    /// Whether there is more than the running turn's request, which a compaction would keep.
    pub(super) fn can_shrink(&self) -> bool {
        let context = &self.record.context;
        let request = latest_request(context).map(|item| item.id);
        context.items().any(|item| Some(item.id) != request && !is_note(item))
    }

    pub(super) fn open_compaction(
        &mut self,
        focus: Option<String>,
        by: Option<IntentId>,
    ) -> ItemId {
        let id = self.mint();
        let item = self.draft(id, ItemStatus::Running, Body::Compaction { focus, error: None });
        self.emit(Event::ItemStarted { item: Arc::new(Item { intent: by, ..item }) });
        id
    }

    pub(super) fn compact(&mut self, item: ItemId, need: Need, window: u64) {
        let mut room = window * 3 / 5;
        if let Need::Overflow { .. } = need {
            // The real window may be smaller than the one that is on record.
            room = room.min(self.record.context.tokens() * 3 / 5);
        }
        let has_room_for_a_summary =
            self.record.expected_tokens() < threshold(window).midpoint(window);
        let shares_prefix = has_room_for_a_summary && !matches!(need, Need::Overflow { .. });
        let compaction = Compaction {
            ticket: 0,
            item,
            need,
            window,
            retries: 0,
            room,
            shares_prefix,
            spent: Usage::default(),
            text_blocks: Vec::new(),
            summary: String::new(),
        };
        self.ask_for_summary(compaction, Duration::ZERO);
    }

    fn ask_for_summary(&mut self, compaction: Compaction, delay: Duration) {
        let Some(item) = self.open_item(compaction.item) else { return };
        let context = Arc::new(if compaction.shares_prefix {
            digest::as_note(&self.record.context, item)
        } else {
            digest::as_text(&self.record.context, item, compaction.room)
        });
        let begins_compaction =
            (compaction.ticket == 0).then_some(compaction.need == Need::Command);
        let ticket = self.ticket();
        self.enter(Phase::Compacting(Compaction {
            ticket,
            text_blocks: Vec::new(),
            summary: String::new(),
            ..compaction
        }));
        self.step.jobs.push(Job::Request {
            ticket,
            delay,
            session: self.info_for_request(),
            context,
            begins_compaction,
        });
    }

    fn take_compaction(&mut self, ticket: Ticket) -> Option<Compaction> {
        match self.enter(Phase::Deciding) {
            Phase::Compacting(compaction) if compaction.ticket == ticket => Some(compaction),
            other => {
                self.enter(other);
                None
            }
        }
    }

    pub(super) fn summary_streamed(&mut self, ticket: Ticket, events: Vec<ModelEvent>) {
        let Some(mut compaction) = self.take_compaction(ticket) else { return };
        for event in events {
            match event {
                ModelEvent::Start { block, kind: BlockKind::Text } => {
                    compaction.text_blocks.push(block);
                }
                ModelEvent::Delta { block, data } if compaction.text_blocks.contains(&block) => {
                    compaction.summary += &data;
                }
                // The model went on with its work. The other form offers it no tools.
                ModelEvent::Finish(finish)
                    if finish.reason == FinishReason::ToolCalls && compaction.shares_prefix =>
                {
                    compaction.spent += finish.usage.unwrap_or_default();
                    return self.ask_for_summary(
                        Compaction { shares_prefix: false, ..compaction },
                        Duration::ZERO,
                    );
                }
                ModelEvent::Finish(finish) => {
                    return match check_whole(&compaction.summary, finish.reason) {
                        Ok(()) => self.put_summary(compaction, finish.usage),
                        Err(error) => self.fail_compaction(&compaction, error.into()),
                    };
                }
                _ => {}
            }
        }
        if compaction.summary.len() > limits::PROMPT {
            self.step.jobs.push(Job::CancelTurn);
            let error = Error::new(Code::Limit, "the model's summary does not end");
            return self.fail_compaction(&compaction, error.into());
        }
        self.enter(Phase::Compacting(compaction));
    }

    pub(super) fn summary_failed(&mut self, ticket: Ticket, failure: ModelError) {
        let Some(mut compaction) = self.take_compaction(ticket) else { return };
        if self.adapt(&failure) {
            return self.ask_for_summary(compaction, Duration::ZERO);
        }
        let overflowed = failure.error.code == Code::ContextOverflow;
        let delay = if overflowed {
            (compaction.retries < MOST_RETRIES).then_some(Duration::ZERO)
        } else if failure.is_overload && self.state().turn.is_some() {
            self.plan_retry(&failure, Vec::new())
        } else {
            self.summary_retry_delay(&failure, compaction.retries)
        };
        let Some(delay) = delay else { return self.fail_compaction(&compaction, failure) };
        compaction.retries += 1;
        if overflowed && !std::mem::take(&mut compaction.shares_prefix) {
            compaction.room /= 2;
        }
        self.ask_for_summary(compaction, delay);
    }

    fn summary_retry_delay(&mut self, failure: &ModelError, done: u32) -> Option<Duration> {
        let delay = failure.retry_after.unwrap_or_else(|| BACKOFF.wait_after(done, self.rng.f64()));
        let may = failure.retryable && done < self.tuning.retries.min(MOST_RETRIES);
        (may && delay <= SHORT_WAIT).then_some(delay)
    }

    fn put_summary(&mut self, compaction: Compaction, usage: Option<Usage>) {
        let Compaction { item, need, window, room, summary, spent, .. } = compaction;
        let context = &self.record.context;
        let most = match need {
            Need::Overflow { again: true } => 0,
            _ => MOST_TAIL.min(window / 4),
        };
        let (boundary, kept) = divide(context, most, self.state().turn.is_some());
        let mut usage = usage.unwrap_or(Usage {
            input: room.min(context.tokens() - context.fixed_tokens()),
            output: estimate_tokens(summary.len()),
            ..Usage::default()
        });
        usage += spent;
        let boundary = boundary.unwrap_or(item);
        let tokens_before = self.record.expected_tokens();
        let mut event =
            Event::Compacted { boundary, kept, summary, tokens_before, tokens_after: 0, usage };
        let after = self.record.tokens_after(&event);
        if let Event::Compacted { tokens_after, .. } = &mut event {
            *tokens_after = after;
        }
        self.emit(event);
        self.close_compaction(item, Ok(()));
        self.go_on_after_compaction(after <= threshold(window));
    }

    fn fail_compaction(&mut self, compaction: &Compaction, mut failure: ModelError) {
        let cause = &failure.error.message;
        failure.error.message = format!("the compaction failed, and changed nothing: {cause}");
        self.close_compaction(compaction.item, Err(failure.error.clone()));
        match compaction.need {
            Need::Overflow { .. } => return self.fail_turn(failure),
            Need::NearWindow => self.warn(failure.error),
            Need::Command => self.pause_after(&failure),
        }
        self.go_on_after_compaction(false);
    }

    pub(super) fn close_compaction(&mut self, id: ItemId, result: Result<(), Error>) {
        let Some(mut item) = self.open_item(id) else { return };
        if let Body::Compaction { error, .. } = &mut item.body {
            *error = result.as_ref().err().map(Error::explained);
        }
        let intent = item.intent.clone();
        self.complete(
            item,
            if result.is_ok() { ItemStatus::Completed } else { ItemStatus::Failed },
        );
        if let Some(intent) = intent {
            self.update_summary();
            self.ack(intent, result.map_or_else(Outcome::from, |()| Outcome::Applied));
        }
    }

    /// One that did not help is not tried again in this turn, unless the provider refuses a
    /// request.
    fn go_on_after_compaction(&mut self, helped: bool) {
        match (&self.record.state.turn, &mut self.activity) {
            (Some(_), Some(activity)) => {
                activity.may_compact = helped;
                activity.is_compacted = true;
                self.brief();
            }
            _ => self.activity = None,
        }
    }
}

/// Part of a summary would stand for the whole history, and the rest would be lost to the model.
fn check_whole(summary: &str, reason: FinishReason) -> Result<(), Error> {
    let message = match reason {
        FinishReason::Stop if summary.trim().is_empty() => "the model's summary was empty",
        FinishReason::Stop => return Ok(()),
        FinishReason::Length => "the summary was cut off at the model's output limit",
        FinishReason::Refusal => "the model or its filter refused to write the summary",
        _ => "the model stopped before the end of its summary",
    };
    Err(Error::new(Code::Provider, message).hint("compact again, perhaps with another model"))
}

/// The newest item that the summary replaces, and those up to it that stay.
fn divide(context: &ContextView, most: u64, is_in_turn: bool) -> (Option<ItemId>, Vec<ItemId>) {
    let request = latest_request(context).filter(|item| is_in_turn || item.tokens() <= most);
    let mut kept = Vec::from_iter(request.map(|item| item.id));
    let mut left = most.saturating_sub(request.map_or(0, |item| item.tokens()));
    // Steering must not push out the task that it steers, nor a prompt its attachments.
    let turn = request.filter(|_| is_in_turn).and_then(|item| item.turn);
    for input in context.items().filter(|it| turn.is_some() && it.turn == turn && is_input(it)) {
        if !kept.contains(&input.id) && input.tokens() <= left {
            left -= input.tokens();
            kept.push(input.id);
        }
    }
    let others: Vec<_> = context.items().filter(|item| !kept.contains(&item.id)).collect();
    let half = others.iter().map(|item| item.tokens()).sum::<u64>() / 2;
    left = left.min(half);
    let is_same_reply = |one: &&Arc<Item>, next: &&Arc<Item>| {
        let is_said = |item: &Item| matches!(item.body, Body::User { .. });
        (one.turn, one.round) == (next.turn, next.round) && !is_said(one) && !is_said(next)
    };
    let too_much = others.chunk_by(is_same_reply).rev().find(|reply| {
        let rest = left.checked_sub(reply.iter().map(|item| item.tokens()).sum());
        left = rest.unwrap_or(0);
        rest.is_none()
    });
    (too_much.and_then(<[_]>::last).map(|item| item.id), kept)
}

fn latest_request(context: &ContextView) -> Option<&Arc<Item>> {
    context.items().rfind(|item| matches!(item.body, Body::User { .. }) && !is_note(item))
}

fn is_input(item: &Item) -> bool {
    match &item.body {
        Body::ToolCall(call) => matches!(call.origin, Some(Origin::User { .. })),
        body => matches!(body, Body::User { .. }) && !is_note(item),
    }
}

fn is_note(item: &Item) -> bool {
    matches!(
        item.body,
        Body::User {
            origin: Origin::System { .. } | Origin::Proactive { .. } | Origin::Plugin { .. },
            ..
        }
    )
}
