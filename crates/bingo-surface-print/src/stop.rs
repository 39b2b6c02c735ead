//! Ends a run early. In a session that it shares, it ends only the run's own work.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bingo_sdk::{Host, Intent, IntentId, Origin, Scope, Session, Sharing};

pub(crate) struct Stop<'a> {
    host: &'a dyn Host,
    session: &'a dyn Session,
    input: IntentId,
    sent: AtomicBool,
    /// The input has begun, and no other client's turn is running.
    at_work: AtomicBool,
}

impl<'a> Stop<'a> {
    pub(crate) fn new(host: &'a dyn Host, session: &'a dyn Session, input: IntentId) -> Self {
        Self { host, session, input, sent: false.into(), at_work: false.into() }
    }

    pub(crate) fn sharing(&self) -> Sharing {
        self.host.sharing(self.session.id())
    }

    pub(crate) fn is_sent(&self) -> bool {
        self.sent.load(Relaxed)
    }

    pub(crate) fn set_at_work(&self, at_work: bool) {
        self.at_work.store(at_work, Relaxed);
    }

    pub(crate) fn send(&self) {
        if !self.sent.swap(true, Relaxed) {
            self.halt();
        }
    }

    /// Stops a turn that starts after the stop was sent. A background result that was already on
    /// its way may have woken the model, or the prompt may have started before its withdrawal came.
    pub(crate) fn turn_started(&self, origin: &Origin) {
        let was_missed = || match self.sharing() {
            Sharing::Alone => !matches!(origin, Origin::User { .. }),
            _ => self.at_work.load(Relaxed),
        };
        if self.is_sent() && was_missed() {
            self.halt();
        }
    }

    fn halt(&self) {
        let intent = match self.sharing() {
            Sharing::Alone => Intent::Interrupt(Scope::All),
            _ if self.at_work.load(Relaxed) => Intent::Interrupt(Scope::Head),
            _ => Intent::Withdraw(self.input.clone()),
        };
        self.session.send(IntentId::generate(), intent);
    }
}
