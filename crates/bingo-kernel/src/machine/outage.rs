//! Getting a failed request through: by another try, by a wait, or by another model.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{Backoff, Event, ItemId, ModelError, SessionInfo};

use super::turn::Phase;
use super::{Job, Machine, Ticket};

pub(super) const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), SHORT_WAIT);

/// The longest wait before one of the ordinary retries.
pub(super) const SHORT_WAIT: Duration = Duration::from_secs(60);

/// How long unfinished work waits out an overload.
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(super) struct Outage {
    /// The model in use: 0 for the session's own, and then its fallbacks.
    model: usize,
    /// Since the last reply.
    waited: Duration,
    failed: BTreeMap<usize, Failures>,
}

#[derive(Default)]
struct Failures {
    count: u32,
    /// The value of `waited` at which the model is worth another try, if it ever is.
    ready_at: Option<Duration>,
}

impl Outage {
    /// A reply has come. The turn keeps the model that gave it.
    pub(super) fn end(&mut self) {
        *self = Self { model: self.model, ..Self::default() };
    }

    /// Moves to the one of `models` that is ready first, and gives the wait for that.
    fn choose(&mut self, models: impl Iterator<Item = usize>) -> Option<Duration> {
        let ready_at =
            |model| self.failed.get(&model).map_or(Some(Duration::ZERO), |it| it.ready_at);
        let waits =
            models.filter_map(|model| Some((ready_at(model)?.saturating_sub(self.waited), model)));
        let (wait, model) = waits.min()?;
        self.model = model;
        self.waited += wait;
        Some(wait)
    }
}

impl Machine {
    /// The session, with the model that its next request goes to.
    pub(super) fn info_for_request(&self) -> SessionInfo {
        let mut session = self.state().info();
        let place = self.activity.as_ref().and_then(|it| it.outage.model.checked_sub(1));
        let fallback =
            place.and_then(|place| session.config.fallback_models.as_ref()?.get(place).cloned());
        if let Some(model) = fallback {
            let config = Arc::make_mut(&mut session.config);
            config.model = Some(model);
            config.context_window = None;
        }
        session
    }

    /// Picks the model for the next try, tells of it, and gives the wait before it. `dropped` are
    /// the items that the failed request had begun.
    pub(super) fn plan_retry(
        &mut self,
        failure: &ModelError,
        dropped: Vec<ItemId>,
    ) -> Option<Duration> {
        let before = self.info_for_request().config.model.clone();
        let wait = self.choose_model(failure)?;
        let mut reason = failure.error.message.clone();
        if let Some(next) =
            self.info_for_request().config.model.as_ref().filter(|it| Some(*it) != before.as_ref())
        {
            reason += &format!("; going on with {next}");
        }
        self.tell_of_retry(wait, dropped, reason);
        Some(wait)
    }

    fn choose_model(&mut self, failure: &ModelError) -> Option<Duration> {
        let fallbacks = self.state().config.fallback_models.as_ref().map_or(0, Vec::len);
        let activity = self.activity.as_mut()?;
        let patience = match (failure.is_overload, activity.is_patient) {
            (true, true) => DAY,
            (false, false) => Duration::ZERO,
            _ => self.tuning.outage_wait,
        };
        let outage = &mut activity.outage;
        let current = outage.model;
        if current == 0 && !failure.retryable {
            return None;
        }
        let failures = outage.failed.entry(current).or_default();
        let backoff = BACKOFF.wait_after(failures.count, self.rng.f64());
        let is_ordinary = failures.count < self.tuning.retries
            && failure.retry_after.is_none_or(|wait| wait <= SHORT_WAIT);
        let wait = match failure.retry_after {
            Some(stated) if is_ordinary => stated,
            // A server that keeps saying "at once" must not be asked without a pause.
            stated => stated.unwrap_or_default().max(backoff),
        };
        let ready_at = outage.waited.saturating_add(wait);
        failures.count += 1;
        failures.ready_at =
            (failure.retryable && (is_ordinary || ready_at <= patience)).then_some(ready_at);
        // A cut connection says nothing against the model.
        let stays = failure.retryable && is_ordinary && !failure.is_overload;
        outage.choose(if stays { current..=current } else { 0..=fallbacks })
    }

    pub(super) fn tell_of_retry(&mut self, wait: Duration, dropped: Vec<ItemId>, reason: String) {
        let Some(turn) = &self.state().turn else { return };
        let attempt = turn.retries.saturating_add(1);
        let delay_ms = wait.as_millis() as u64;
        let turn = turn.id;
        self.emit(Event::TurnRetrying { turn, attempt, delay_ms, dropped, reason });
    }

    /// Asks the plugins again afterwards, since the model or the day may be another by then.
    pub(super) fn brief_after(&mut self, delay: Duration) {
        let ticket = self.ticket();
        self.enter(Phase::Waiting(ticket));
        self.step.jobs.push(Job::Wait { ticket, delay });
    }

    pub(super) fn waited(&mut self, ticket: Ticket) {
        if matches!(self.phase(), Some(Phase::Waiting(awaited)) if *awaited == ticket) {
            self.brief();
        }
    }

    /// Like [`Self::brief`], but first finishes a wait that an earlier holder began.
    pub(super) fn brief_in_time(&mut self) {
        let wait = self.record.provider_wait.take().filter(|_| self.record.is_unfinished);
        let left = wait.map(|(since, delay)| {
            delay.saturating_sub(Duration::from_millis(self.millis_since(since)))
        });
        match left.filter(|left| !left.is_zero()) {
            Some(left) => {
                self.tell_of_retry(left, Vec::new(), "the provider had asked for this wait".into());
                self.brief_after(left);
            }
            None => self.brief(),
        }
    }

    /// A person has picked another model, for which there is no need to wait.
    pub(super) fn forget_outage(&mut self) {
        let Some(activity) = &mut self.activity else { return };
        activity.outage.model = 0;
        for failures in activity.outage.failed.values_mut() {
            *failures = Failures { count: 0, ready_at: Some(Duration::ZERO) };
        }
        if let Phase::Waiting(_) = activity.phase {
            self.brief();
        }
    }
}
