//! The outcome of every intent that the session has seen.
//!
//! An intent takes effect a frame or two before its ack. The ledger counts it from that moment, so
//! a crash in between can neither lose it nor let it run twice: the ack is merely owed.

use std::collections::{BTreeSet, HashMap};

use bingo_sdk::{Body, Code, Error, Event, Frame, IntentId, Item, ItemStatus, Outcome};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize, Clone)]
pub(super) struct Ledger {
    outcomes: HashMap<IntentId, Outcome>,
    unacknowledged: BTreeSet<IntentId>,
    /// The inputs that started the latest turn.
    opening: Vec<IntentId>,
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
            (Event::TurnStarted { inputs, .. }, _) => self.opening.clone_from(inputs),
            (Event::ItemStarted { item } | Event::ItemCompleted { item }, _) => {
                if let Some(intent) = &item.intent {
                    self.owe(intent, self.implied_by(item, intent));
                }
            }
            (Event::InteractionResolved { .. }, Some(intent)) => self.owe(intent, Outcome::Applied),
            _ => {}
        }
    }

    fn implied_by(&self, item: &Item, intent: &IntentId) -> Outcome {
        let is_chore = matches!(item.body, Body::Compaction { .. } | Body::Rewind { .. });
        match (item.turn, &item.status) {
            (Some(turn), _) if self.opening.contains(intent) => Outcome::TurnStarted { turn },
            (_, ItemStatus::Running) if is_chore => Outcome::Queued,
            (_, ItemStatus::Failed | ItemStatus::Interrupted) if is_chore => {
                Error::new(Code::Interrupted, "the command did not finish")
                    .hint("run it again")
                    .into()
            }
            _ => Outcome::Applied,
        }
    }

    fn owe(&mut self, intent: &IntentId, outcome: Outcome) {
        if matches!(self.outcome(intent), None | Some(Outcome::Queued)) {
            self.unacknowledged.insert(intent.clone());
            self.outcomes.insert(intent.clone(), outcome);
        }
    }
}
