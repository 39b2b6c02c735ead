//! What a run came to, as one object for scripts.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use bingo_client::goal::Goal;
use bingo_sdk::{Error, Event, SessionId, Usage};
use serde_json::{Value, json};

use crate::ending::Ending;

/// It grows while the run goes on. The totals count sub-agents too.
#[derive(Debug, Default)]
pub struct Report {
    pub session: Option<SessionId>,
    /// The session has stored the input.
    pub is_accepted: bool,
    /// The model has begun to reply, or an outage is being waited out.
    pub is_under_way: bool,
    /// Why the run failed.
    pub error: Option<Error>,
    pub(crate) answer: String,
    pub(crate) structured: Option<Value>,
    pub(crate) goal: Option<Goal>,
    denials: Vec<Value>,
    changed: BTreeSet<PathBuf>,
    usage: Usage,
    rounds: u64,
}

impl Report {
    /// Takes an event of the run's own work, from any session of the tree.
    pub(crate) fn add(&mut self, event: &Event) {
        match event {
            Event::TurnUsage { usage, .. } => {
                self.usage += *usage;
                self.rounds += 1;
            }
            Event::Compacted { usage, .. } => self.usage += *usage,
            Event::ItemStarted { item } => self.is_under_way |= item.round > 0,
            Event::TurnRetrying { attempt, .. } => self.is_under_way |= *attempt > 1,
            Event::ItemCompleted { item } if let Some(call) = item.call() => {
                self.changed.extend(call.changed.iter().chain(&call.uncertain).cloned());
                if let Some(denial) = &call.denial {
                    let reason = denial.to_string();
                    let denied = json!({"tool": call.name, "input": call.input, "reason": reason});
                    self.denials.push(denied);
                }
            }
            _ => {}
        }
    }

    pub fn to_json(&self, ending: Ending, duration: Duration) -> Value {
        let status = match ending {
            Ending::Done => "completed",
            Ending::NoAnswer => "noAnswer",
            Ending::Failed | Ending::Misused => "failed",
            Ending::Interrupted => "interrupted",
        };
        let mut report = json!({
            "session": self.session,
            "status": status,
            "result": self.answer,
            "denials": self.denials,
            "changed": self.changed,
            "usage": self.usage,
            "rounds": self.rounds,
            "durationMs": duration.as_millis() as u64,
        });
        if let Some(structured) = &self.structured {
            report["structured"] = structured.clone();
        }
        if let Some(micro_dollars) = self.usage.micro_dollars {
            report["costUsd"] = json!(micro_dollars as f64 / 1e6);
        }
        if let Some(goal) = &self.goal {
            report["goal"] = json!({"status": goal.status, "tries": goal.tries});
        }
        if let Some(error) = self.error.as_ref().filter(|_| ending != Ending::Done) {
            report["error"] = json!(error);
        }
        report
    }
}
