//! Taking a session up. If its last holder died, this finishes the step that was cut short.

use bingo_sdk::{Code, Error, Event, InterruptReason, Outcome, Summary};

use super::alarms::Alarms;
use super::{Machine, Open};

impl Machine {
    pub(super) fn open(&mut self, Open { cwd, config, warnings, is_dormant }: Open) {
        self.alarms = Alarms::new(is_dormant);
        if self.record.last_stored > 0 && !self.record.closed {
            self.start_epoch();
        }
        self.step.sync = true;
        let stored = self.state().summary.clone();
        let summary = Summary { cwd, model: config.model.clone().or(stored.model), ..stored };
        self.emit(Event::SessionUpdated { summary, opened: true });
        self.configure(config);
        for warning in warnings {
            self.warn(warning);
        }
        self.recover();
    }

    fn recover(&mut self) {
        if self.state().turn.is_none() {
            self.abandon_chore();
        }
        let ledger = &self.record.ledger;
        let queued = self.state().queue.iter().map(|entry| &entry.intent);
        let served = queued.filter(|intent| ledger.outcome(intent) != Some(&Outcome::Queued));
        self.leave_queue(served.cloned().collect());
        self.pay_owed_acks();
        if self.wait_for_answers(&InterruptReason::Crash) {
            return;
        }
        self.cancel_interactions(|_| true, &InterruptReason::Crash);
        if self.state().turn.is_some() {
            let message = "bingo stopped in the middle of a turn, which now counts as interrupted";
            self.warn(Error::new(Code::Recovered, message));
            self.end_interrupted(InterruptReason::Crash);
        }
    }
}
