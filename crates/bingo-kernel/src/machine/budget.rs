//! The budget. A tree shares one, and only a person's input renews it: otherwise agents that wake
//! each other would never run out.

use bingo_sdk::{Body, Code, Error, Event, Origin};

use super::Machine;

#[derive(Clone, Copy, Default)]
pub(crate) struct Spent {
    pub(super) rounds: u32,
    tokens: u64,
}

impl Spent {
    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::TurnUsage { usage, .. } | Event::Compacted { usage, .. } => {
                self.tokens = self.tokens.saturating_add(usage.total());
            }
            Event::TurnStarted { origin: Origin::User { .. }, .. } => *self = Self::default(),
            Event::ItemCompleted { item } if item.turn.is_none() => {
                if let Body::User { origin: Origin::User { .. }, .. } = item.body {
                    *self = Self::default();
                }
            }
            _ => {}
        }
    }
}

impl Machine {
    /// Why the turn may make no further request.
    pub(super) fn spent_budget(&self) -> Option<Error> {
        let (code, limit, flag) = match (self.tuning.max_rounds, self.tuning.max_tokens) {
            (Some(most), _) if self.spent.rounds >= most.get() => (
                Code::MaxRounds,
                format!("{most} round{}", if most.get() == 1 { "" } else { "s" }),
                "--max-rounds",
            ),
            (_, Some(most)) if self.spent.tokens >= most.get() => {
                (Code::MaxTokens, format!("{most} tokens"), "--max-tokens")
            }
            _ => return None,
        };
        let message = format!(
            "the limit of {limit} since the last prompt is reached, counting any sub-agents"
        );
        let error = Error::new(code, message);
        Some(error.hint(format!("send another prompt to go on, or raise {flag}")))
    }
}
