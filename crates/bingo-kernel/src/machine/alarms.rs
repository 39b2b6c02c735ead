//! Going on with no input: unfinished work, alarms, and the end of a queue's pause.
//!
//! What is due follows from the journal. This holds only what the process has done about it.

use std::mem;

use bingo_sdk::{IdleCause, Timestamp};

use super::{Job, Life, Machine};

#[derive(Default)]
pub(super) struct Alarms {
    /// The session was opened only for a command, so nothing starts by itself.
    is_dormant: bool,
    /// The plugins have been asked about unfinished work since the session was last busy.
    is_idle_known: bool,
    is_asking_plugins: bool,
    /// What the timer is set to.
    set_to: Option<Timestamp>,
    /// The timer has reached this time, which nothing has acted on yet.
    rang_at: Option<Timestamp>,
}

impl Alarms {
    pub(super) fn new(is_dormant: bool) -> Self {
        Self { is_dormant, ..Self::default() }
    }

    pub(super) fn awake(&mut self) {
        self.is_dormant = false;
    }

    pub(super) fn expect_idle(&mut self) {
        self.is_idle_known = false;
    }

    pub(super) fn ring(&mut self, time: Timestamp) {
        if self.set_to == Some(time) {
            self.rang_at = Some(time);
        }
    }

    pub(super) fn is_asking_plugins(&self) -> bool {
        self.is_asking_plugins
    }

    pub(super) fn plugins_answered(&mut self) {
        self.is_asking_plugins = false;
    }
}

impl Machine {
    /// An alarm would only add to a paused queue, so it waits for the end of the pause.
    pub(super) fn next_alarm(&self) -> Option<Timestamp> {
        if self.is_paused() { self.record.paused_until } else { self.record.alarm }
    }

    pub(super) fn attend_to_alarms(&mut self) {
        self.set_timer();
        if !self.is_idle() || self.alarms.is_asking_plugins {
            return;
        }
        let may_start = self.life == Life::Open && !self.alarms.is_dormant;
        // These end the work, which is worth recording even when nothing may start.
        let is_an_end =
            matches!(self.record.idle_cause, IdleCause::Interrupted | IdleCause::Failed(_));
        let is_news = (may_start || is_an_end || !self.record.is_unfinished)
            && !mem::replace(&mut self.alarms.is_idle_known, true);
        if is_news && self.record.is_unfinished {
            self.alarms.is_asking_plugins = true;
            let cause = self.record.idle_cause.clone();
            self.step.jobs.push(Job::TellIdle { session: self.state().info(), cause });
        } else if may_start && let Some(time) = self.alarms.rang_at.take() {
            self.act_on_alarm(time);
        }
    }

    fn set_timer(&mut self) {
        let next = self.next_alarm();
        if next == self.alarms.set_to {
            return;
        }
        self.alarms.set_to = next;
        self.alarms.rang_at = next.filter(|time| *time <= self.now);
        self.step.jobs.push(Job::SetTimer(next.filter(|time| *time > self.now)));
    }

    fn act_on_alarm(&mut self, time: Timestamp) {
        if self.is_paused() {
            self.resume_queue();
            return self.set_timer();
        }
        self.alarms.is_asking_plugins = true;
        // The timer has its own clock, which may be a little ahead.
        let now = self.now.max(time);
        self.step.jobs.push(Job::TellAlarm { session: self.state().info(), now });
    }
}
