//! One request to the model: sending it, finishing it, and sending it again.

use std::mem;
use std::time::Duration;

use bingo_sdk::{
    Body, Code, ContextUsage, Error, Event, Finish, FinishReason, ItemStatus, Level, ModelError,
    ModelEvent, Origin, Part, Stop, TurnId, Usage, estimate_tokens,
};
use jiff::Timestamp;

use super::accumulator::Accumulator;
use super::compaction::Need;
use super::outage::SHORT_WAIT;
use super::turn::Phase;
use super::{Job, Machine, Ticket};

/// The longest that streamed text stays out of the journal, and so the most that a crash loses.
const STORE_TEXT_AFTER: Duration = Duration::from_secs(1);

const ASK_AGAIN: &str = "Your last reply was empty. Go on with the task, or give your answer.";

pub(super) struct SentRequest {
    ticket: Ticket,
    sent_at: Timestamp,
    model: String,
    /// A guess at its tokens.
    estimate: u64,
    window: u64,
    reply: Accumulator,
    /// A `StoreText` is on its way.
    will_store_text: bool,
}

impl Machine {
    pub(super) fn request(&mut self, window: u64) {
        if let Some(activity) = &mut self.activity {
            let is_new_round = !mem::replace(&mut activity.awaits_reply, true);
            activity.round = activity.round.saturating_add(is_new_round.into());
            activity.is_compacted = false;
            activity.is_consulted = false;
        }
        let ticket = self.ticket();
        let context = self.record.context.clone();
        let session = self.info_for_request();
        self.enter(Phase::Requesting(SentRequest {
            ticket,
            sent_at: self.now,
            model: session.config.model.clone().unwrap_or_default(),
            estimate: context.tokens(),
            window,
            reply: Accumulator::default(),
            will_store_text: false,
        }));
        self.step.jobs.push(Job::Request {
            ticket,
            delay: Duration::ZERO,
            session,
            context,
            begins_compaction: None,
        });
    }

    pub(super) fn after(&self, delay: Duration) -> Timestamp {
        self.now.checked_add(delay).unwrap_or(Timestamp::MAX)
    }

    fn take_request(&mut self, ticket: Ticket) -> Option<SentRequest> {
        match self.enter(Phase::Deciding) {
            Phase::Requesting(request) if request.ticket == ticket => Some(request),
            other => {
                self.enter(other);
                None
            }
        }
    }

    pub(super) fn streamed(&mut self, ticket: Ticket, events: Vec<ModelEvent>) {
        let Some(mut request) = self.take_request(ticket) else { return };
        match request.reply.feed(self, events) {
            Ok(None) => {
                if !request.will_store_text && request.reply.has_unstored_text() {
                    request.will_store_text = true;
                    self.step.jobs.push(Job::StoreTextLater { ticket, delay: STORE_TEXT_AFTER });
                }
                self.enter(Phase::Requesting(request));
            }
            Ok(Some(finish)) => self.finish(request, finish),
            Err(error) => self.fail_turn(error.into()),
        }
    }

    pub(super) fn store_text(&mut self, ticket: Ticket) {
        let Some(mut request) = self.take_request(ticket) else { return };
        request.reply.store_text(self);
        request.will_store_text = false;
        self.enter(Phase::Requesting(request));
    }

    fn finish(&mut self, request: SentRequest, finish: Finish) {
        let reason = finish.reason;
        if reason == FinishReason::Unknown {
            let message =
                format!("the reply ended with `{}`, a reason that bingo does not know", finish.raw);
            self.warn(Error::new(Code::Provider, message).hint("check that it is whole"));
        }
        if let Some(why) = &finish.explanation {
            let text = format!("The provider says of the refusal: {why}");
            self.add(
                Body::Notice { level: Level::Warning, code: Code::Refused, text, origin: None },
                None,
            );
        }
        self.report_usage(&request, finish);
        let has_calls = self.record.open_items().next().is_some();
        let is_empty = !has_calls && !request.reply.has_text();
        let Some(activity) = &mut self.activity else { return };
        activity.awaits_reply = false;
        activity.overflows = 0;
        activity.adaptations = 0;
        activity.outage.end();
        let was_empty = mem::replace(&mut activity.was_empty, is_empty);
        let stop = match reason {
            FinishReason::Refusal => Stop::Refusal,
            _ if has_calls => return self.run_open_calls(Some(reason)),
            _ if self.is_steered() && self.spent_budget().is_none() => {
                // Taken now, since withdrawing it later would leave the model nothing to answer.
                self.take_steering();
                return self.run_open_calls(None);
            }
            FinishReason::Length => Stop::Length,
            _ if is_empty && !was_empty && self.spent_budget().is_none() => {
                return self.ask_again();
            }
            _ if is_empty => Stop::Empty,
            _ => Stop::End,
        };
        self.cut_items_short(&ItemStatus::Failed);
        if let Some(activity) = &mut self.activity {
            activity.ending = Some(stop);
        }
        self.next_round();
    }

    /// The same request would likely get the same reply, so a note goes with it.
    fn ask_again(&mut self) {
        let origin = Origin::System { name: "empty reply".into() };
        self.add(Body::User { parts: vec![Part::text(ASK_AGAIN)], origin }, None);
        self.next_round();
    }

    fn report_usage(&mut self, request: &SentRequest, finish: Finish) {
        let Some(turn) = self.state().turn.as_ref().map(|turn| turn.id) else { return };
        let (input, output) = (request.estimate, estimate_tokens(request.reply.bytes()));
        let usage = finish.usage.unwrap_or(Usage { input, output, ..Usage::default() });
        self.emit(Event::TurnUsage {
            turn,
            model: request.model.clone(),
            duration_ms: self.millis_since(request.sent_at),
            request_id: finish.request_id,
            usage,
            estimated: finish.usage.is_none(),
            context: ContextUsage { used: usage.total(), window: request.window },
        });
        // Some local servers drop the start of a long prompt without a word. No window is under a
        // thousand tokens, and no tokenizer gets by on a third of the estimate.
        if (1000..request.estimate / 3).contains(&usage.input) {
            let message = format!(
                "the server counted {} tokens of about {}, so it may have truncated the prompt",
                usage.input, request.estimate
            );
            let hint = "give the server a larger context, or set the context window to its size";
            self.warn(Error::new(Code::Truncated, message).hint(hint));
        }
    }

    /// Counts a request that a tool has made.
    pub(super) fn report_tool_usage(&mut self, usage: Usage, duration_ms: u64) {
        let Some(turn) = self.state().turn.as_ref().map(|turn| turn.id) else { return };
        let context = ContextUsage { used: self.record.expected_tokens(), ..self.state().context };
        let model = self.state().config.model.clone().unwrap_or_default();
        self.spent.add_round();
        self.emit(Event::TurnUsage {
            turn,
            model,
            duration_ms,
            request_id: None,
            usage,
            estimated: false,
            context,
        });
    }

    pub(super) fn request_failed(&mut self, ticket: Ticket, mut failure: ModelError) {
        let Some(request) = self.take_request(ticket) else { return };
        let Some(turn) = self.state().turn.as_ref().map(|turn| turn.id) else { return };
        if failure.error.code == Code::ContextOverflow {
            return self.overflowed(turn, request, failure);
        }
        let dropped = request.reply.into_items();
        if self.adapt(&failure) {
            if !dropped.is_empty() {
                self.tell_of_retry(Duration::ZERO, dropped, failure.error.message);
            }

            return self.brief();
        }
        if let Some(delay) = self.plan_retry(&failure, dropped) {
            return self.brief_after(delay);
        }
        if let Some(wait) = failure.retry_after.filter(|wait| *wait > SHORT_WAIT) {
            let (seconds, reset) = (wait.as_secs(), self.after(wait));
            let hint =
                format!("it resets in {seconds} s, at {reset:.0}: try then, or another model");
            failure.error.hint = Some(hint);
        }
        failure.error.hint.get_or_insert_with(|| "try again, or use another model".into());
        self.fail_turn(failure);
    }

    /// Compacts and asks again: once keeping a tail, then once without.
    fn overflowed(&mut self, turn: TurnId, request: SentRequest, mut failure: ModelError) {
        let overflows = self.activity.as_ref().map_or(0, |activity| activity.overflows);
        if overflows >= 2 || !self.can_shrink() {
            let hint =
                "compacting cannot make it fit: rewind the session, or use a model with more room";
            failure.error.hint = Some(hint.into());
            return self.fail_turn(failure);
        }
        if let Some(activity) = &mut self.activity {
            activity.overflows += 1;
        }
        // The round is asked for again, so what came of its reply must not stay in the history.
        let attempt = self.state().turn.as_ref().map_or(0, |turn| turn.retries) + 1;
        let dropped = request.reply.into_items();
        if !dropped.is_empty() {
            let reason = failure.error.message;
            self.emit(Event::TurnRetrying { turn, attempt, delay_ms: 0, dropped, reason });
        }
        let item = self.open_compaction(None, None);
        self.compact(item, Need::Overflow { again: overflows > 0 }, request.window);
    }
}
