//! Deciding intents, and the queue in which input waits.

use bingo_sdk::limits::{QUEUED_BYTES, QUEUED_INPUTS, encoded_len};
use bingo_sdk::{
    Body, Code, Error, Event, Intent, IntentId, InterruptReason, Origin, Outcome, QueueEntry,
    Result, Scope,
};

use super::Machine;

impl Machine {
    pub(super) fn decide(&mut self, id: IntentId, intent: Result<Intent>, origin: Origin) {
        self.cause = Some(id.clone());
        if let Some(outcome) = self.record.ledger.outcome(&id) {
            return self.ack(id, outcome.clone());
        }
        let decided = intent.and_then(|intent| match intent {
            Intent::Submit(input) => self.submit(QueueEntry { intent: id.clone(), input, origin }),
            Intent::Interrupt(scope) => self.interrupt(&id, scope),
            Intent::Withdraw(queued) => self.withdraw(&id, queued),
            Intent::Answer { interaction, answer, activation } => {
                self.answer(&id, interaction, answer, activation, origin)
            }
            _ => Err(Error::new(Code::InvalidInput, "this kernel does not know that intent")),
        });
        if let Err(error) = decided {
            self.ack(id, error.into());
        }
    }

    pub(super) fn ack(&mut self, intent: IntentId, outcome: Outcome) {
        self.step.sync = true;
        self.emit(Event::IntentAck { intent, outcome });
    }

    fn submit(&mut self, entry: QueueEntry) -> Result<()> {
        if self.is_idle() && !self.stopping {
            self.start_turn(entry);
            return Ok(());
        }
        let queue = &self.state().queue;
        let full = |limit: String| {
            let message = format!("the queue is at its limit of {limit}");
            Err(Error::new(Code::Limit, message).hint("wait for a turn to end, or withdraw input"))
        };
        if queue.len() >= QUEUED_INPUTS {
            return full(format!("{QUEUED_INPUTS} inputs"));
        }
        let bytes = queue.iter().chain([&entry]).map(|entry| encoded_len(&entry.input));
        if bytes.sum::<usize>() > QUEUED_BYTES {
            return full(format!("{} MiB", QUEUED_BYTES >> 20));
        }
        let intent = entry.intent.clone();
        self.emit(Event::QueueChanged { joined: vec![entry], left: Vec::new() });
        self.ack(intent, Outcome::Queued);
        Ok(())
    }

    fn interrupt(&mut self, id: &IntentId, scope: Scope) -> Result<()> {
        match scope {
            Scope::Head => {}
            Scope::All => {
                let all = self.state().queue.iter().map(|entry| entry.intent.clone()).collect();
                self.hand_back(all);
            }
            _ => {
                let error = Error::new(Code::InvalidInput, "that scope is not known");
                return Err(error.hint("use `head` or `all`"));
            }
        }
        // Ack first. A crash ends the turn anyway, and a resend must not end the next one.
        self.ack(id.clone(), Outcome::Applied);
        self.interrupt_turn(InterruptReason::User);
        Ok(())
    }

    fn withdraw(&mut self, id: &IntentId, queued: IntentId) -> Result<()> {
        match self.record.ledger.outcome(&queued) {
            Some(Outcome::Queued) => self.hand_back(vec![queued]),
            Some(Outcome::Rejected { code: Code::Withdrawn, .. }) => {}
            _ => {
                let error = Error::new(Code::NotFound, "that input is not in the queue");
                return Err(error.hint("if its turn has started, interrupt it"));
            }
        }
        self.ack(id.clone(), Outcome::Applied);
        Ok(())
    }

    fn hand_back(&mut self, intents: Vec<IntentId>) {
        for intent in &intents {
            let withdrawn = Error::new(Code::Withdrawn, "the input was withdrawn and did not run");
            self.ack(intent.clone(), withdrawn.into());
        }
        self.leave_queue(intents);
    }

    pub(super) fn leave_queue(&mut self, left: Vec<IntentId>) {
        if !left.is_empty() {
            self.emit(Event::QueueChanged { joined: Vec::new(), left });
        }
    }

    pub(super) fn serve_queue(&mut self) {
        if self.is_idle()
            && !self.stopping
            && let Some(entry) = self.state().queue.first()
        {
            self.start_turn(entry.clone());
        }
    }

    pub(super) fn is_steered(&self) -> bool {
        self.state().queue.iter().any(|entry| entry.input.steers())
    }

    pub(super) fn take_steering(&mut self) {
        let steering = self.state().queue.iter().filter(|entry| entry.input.steers());
        for entry in steering.cloned().collect::<Vec<_>>() {
            let cause = self.cause.replace(entry.intent.clone());
            self.take(entry, Outcome::Applied);
            self.cause = cause;
        }
    }

    /// The input is in the history before it leaves the queue, so it is always in one of them.
    pub(super) fn take(&mut self, entry: QueueEntry, outcome: Outcome) {
        let QueueEntry { intent, input, origin } = entry;
        let was_queued = self.record.ledger.outcome(&intent) == Some(&Outcome::Queued);
        self.add(Body::User { parts: input.to_parts(), origin }, Some(intent.clone()));
        if was_queued {
            self.leave_queue(vec![intent.clone()]);
        }
        self.ack(intent, outcome);
    }
}
