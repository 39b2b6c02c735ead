//! Deciding intents. Each gets an ack, and none is carried out twice.

use bingo_sdk::{
    Body, Code, Error, Event, IntentId, InterruptReason, Origin, Outcome, QueueEntry, Result,
    Scope, Work,
};

use super::turn::Task;
use super::{CheckedIntent, Control, Job, Machine};

impl Machine {
    pub(crate) fn outcome(&self, intent: &IntentId) -> Option<&Outcome> {
        self.record.ledger.outcome(intent)
    }

    pub(super) fn decide(&mut self, id: IntentId, intent: Result<CheckedIntent>, origin: Origin) {
        self.cause = Some(id.clone());
        if let Some(outcome) = self.record.ledger.outcome(&id) {
            return self.ack(id, outcome.clone());
        }
        let decided = intent.and_then(|intent| match intent {
            CheckedIntent::Submit { input, work } => {
                self.submit(QueueEntry { intent: id.clone(), input, origin, work })
            }
            CheckedIntent::Act { action, session } => {
                self.act(&id, *action, session);
                Ok(())
            }
            CheckedIntent::Configure(config) => {
                self.change_settings(config, None);
                self.ack(id.clone(), Outcome::Applied);
                Ok(())
            }
            CheckedIntent::Rewind(direction) => self.start_rewind(&id, direction),
            CheckedIntent::Interrupt(scope) => self.interrupt(&id, scope),
            CheckedIntent::Withdraw(queued) => self.withdraw(&id, queued),
            CheckedIntent::Answer { interaction, answer, activation } => {
                self.answer(&id, interaction, answer, activation, origin)
            }
        });
        if let Err(error) = decided {
            self.ack(id, error.into());
        }
    }

    pub(super) fn ack(&mut self, intent: IntentId, outcome: Outcome) {
        self.step.sync = true;
        self.emit(Event::IntentAck { intent, outcome });
    }

    pub(super) fn pay_owed_acks(&mut self) {
        for (intent, outcome) in self.record.ledger.owed() {
            self.ack(intent, outcome);
        }
    }

    fn interrupt(&mut self, id: &IntentId, scope: Scope) -> Result<()> {
        match scope {
            Scope::Head => self.resume_queue(),
            Scope::All => self.hand_back_all(),
            Scope::Pause => {
                self.resume_queue();
                self.ack(id.clone(), Outcome::Applied);
                return Ok(());
            }
            _ => {
                let error = Error::new(Code::InvalidInput, "that scope is not known");
                return Err(error.hint("use `head`, `all` or `pause`"));
            }
        }
        // Ack first. A crash ends the turn anyway, and a resend must not end the next one.
        self.ack(id.clone(), Outcome::Applied);
        // With no turn to end, nothing else would keep unfinished work from starting again.
        let is_rewinding =
            self.activity.as_ref().is_some_and(|it| matches!(it.task, Task::Rewind(_)));
        if self.record.is_unfinished && self.state().turn.is_none() && !is_rewinding {
            self.add(Body::Interruption { reason: InterruptReason::User }, None);
            self.alarms.expect_idle();
        }
        self.interrupt_subtree();
        Ok(())
    }

    pub(super) fn interrupt_all(&mut self) {
        self.hand_back_all();
        self.interrupt_subtree();
    }

    fn interrupt_subtree(&mut self) {
        self.interrupt_activity(InterruptReason::User);
        self.step.jobs.push(Job::TellChildren(Control::Interrupt));
    }

    /// Notes stay: they start nothing, and nobody is there to take them back.
    fn hand_back_all(&mut self) {
        let inputs = self.state().queue.iter().filter(|entry| entry.work != Some(Work::Note));
        self.hand_back(inputs.map(|entry| entry.intent.clone()).collect());
    }

    fn withdraw(&mut self, id: &IntentId, queued: IntentId) -> Result<()> {
        match self.record.ledger.outcome(&queued) {
            _ if self.is_queued(&queued) => self.hand_back(vec![queued]),
            Some(Outcome::Rejected { code: Code::Withdrawn, .. }) => {}
            _ => {
                let error = Error::new(Code::NotFound, "that input is not in the queue");
                return Err(error.hint("if its turn has started, interrupt it"));
            }
        }
        self.ack(id.clone(), Outcome::Applied);
        Ok(())
    }
}
