//! Pausing the queue after a failure that the next input would meet too.
//!
//! The pause is journaled, so it outlasts the process. It ends when a client says so, when a new
//! prompt comes, or when no prompt is left in the queue. After a failure that passes, it also ends
//! by itself. A paused session is idle, and can close.

use bingo_sdk::{Code, Event, ModelError, Origin, QueueEntry, Work};
use jiff::SignedDuration;

use super::Machine;
use super::outage::SHORT_WAIT;

/// A prompt that comes this soon was sent before its sender knew of the pause, and does not end it.
/// Otherwise a client that sends many prompts at once would still see each one fail.
const IN_FLIGHT: SignedDuration = SignedDuration::from_secs(1);

impl Machine {
    pub(super) fn pause_after(&mut self, failure: &ModelError) {
        if would_recur(failure) && self.has_queued_prompt() {
            let (code, message) = (failure.error.code.clone(), failure.error.message.clone());
            self.paused_at = Some(self.now);
            let until = failure
                .retryable
                .then(|| self.after(failure.retry_after.unwrap_or_default().max(SHORT_WAIT)));
            self.emit(Event::QueuePaused { code, message, until });
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.state().paused.is_some()
    }

    pub(super) fn resume_queue(&mut self) {
        if self.is_paused() {
            self.emit(Event::QueueResumed);
        }
    }

    /// A prompt has joined the queue. If the pause stays, its sender must hear so, or it would
    /// wait.
    pub(super) fn resume_for_prompt(&mut self) {
        let Some(pause) = self.state().paused.clone() else { return };
        if self.paused_at.is_some_and(|at| self.now.duration_since(at).abs() < IN_FLIGHT) {
            self.emit(Event::QueuePaused {
                code: pause.code,
                message: pause.message,
                until: self.record.paused_until,
            });
        } else {
            self.resume_queue();
        }
    }

    pub(super) fn has_queued_prompt(&self) -> bool {
        self.state().queue.iter().any(is_prompt)
    }
}

/// News from tools and agents is no prompt: however much of it waits, one turn takes it all.
pub(super) fn is_prompt(entry: &QueueEntry) -> bool {
    let is_news = entry.input.steers() && !matches!(entry.origin, Origin::User { .. });
    !is_news && entry.work != Some(Work::Note)
}

/// Whether the fault lies with the provider, the account or the setup, and not with this request.
fn would_recur(failure: &ModelError) -> bool {
    let is_wrong_address = matches!(failure.http_status, Some(300..400 | 404 | 405));
    failure.retryable
        || failure.is_unpaid
        || is_wrong_address
        || matches!(failure.error.code, Code::Auth | Code::RateLimit | Code::Config)
}
