//! The outcome of every intent that the session has seen.
//!
//! An intent takes effect a frame or two before its ack. The ledger counts it from that moment, so
//! a crash in between can neither lose it nor let it run twice: the ack is merely owed.

use std::collections::{BTreeSet, HashMap};

use bingo_sdk::{Event, Frame, IntentId, Outcome};

#[derive(Default)]
pub(super) struct Ledger {
    outcomes: HashMap<IntentId, Outcome>,
    unacknowledged: BTreeSet<IntentId>,
}

impl Ledger {
    pub(super) fn outcome(&self, intent: &IntentId) -> Option<&Outcome> {
        self.outcomes.get(intent)
    }

    pub(super) fn owed(&self) -> Vec<(IntentId, Outcome)> {
        let with_outcome =
            |intent: &IntentId| Some((intent.clone(), self.outcome(intent)?.clone()));
        self.unacknowledged.iter().filter_map(with_outcome).collect()
    }

    pub(super) fn apply(&mut self, frame: &Frame) {
        match (&frame.event, &frame.cause) {
            (Event::IntentAck { intent, outcome }, _) => {
                self.unacknowledged.remove(intent);
                self.outcomes.insert(intent.clone(), outcome.clone());
            }
            (Event::QueueChanged { joined, .. }, _) => {
                joined.iter().for_each(|entry| self.owe(&entry.intent, Outcome::Queued));
            }
            (Event::ItemCompleted { item }, _) => match (&item.intent, item.turn) {
                (Some(intent), Some(turn)) if item.round == 0 => {
                    self.owe(intent, Outcome::TurnStarted { turn });
                }
                (Some(intent), _) => self.owe(intent, Outcome::Applied),
                (None, _) => {}
            },
            (Event::InteractionResolved { .. }, Some(intent)) => self.owe(intent, Outcome::Applied),
            _ => {}
        }
    }

    fn owe(&mut self, intent: &IntentId, outcome: Outcome) {
        if matches!(self.outcome(intent), None | Some(Outcome::Queued)) {
            self.unacknowledged.insert(intent.clone());
            self.outcomes.insert(intent.clone(), outcome);
        }
    }
}
