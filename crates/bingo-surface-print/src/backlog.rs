//! The input that an earlier run left queued. It is run or handed back, and stderr says which.

use bingo_sdk::{Body, Code, Event, IntentId, Origin, Outcome, Part, QueueEntry, Work};

use crate::inert::glimpse;
use crate::progress::Progress;

pub(crate) struct Backlog {
    waiting: Vec<QueueEntry>,
    /// A turn or a compaction that one of them began has not ended.
    is_running: bool,
}

impl Backlog {
    /// What agents and tools left there for the model is not the user's to get back.
    pub(crate) fn new(queue: &[QueueEntry]) -> Self {
        let is_the_users = |entry: &&QueueEntry| {
            matches!(entry.origin, Origin::User { .. }) && entry.work != Some(Work::Note)
        };
        Self { waiting: queue.iter().filter(is_the_users).cloned().collect(), is_running: false }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.waiting.is_empty() && !self.is_running
    }

    pub(crate) fn apply(&mut self, event: &Event, progress: &mut Progress) {
        match event {
            Event::ItemStarted { item } | Event::ItemCompleted { item } => {
                if let Some(text) = item.intent.as_ref().and_then(|intent| self.take(intent)) {
                    progress.say(&format!("serving queued input first: {}", glimpse(&text)));
                    self.is_running = true;
                }
                if matches!(item.body, Body::Compaction { .. }) && item.turn.is_none() {
                    self.is_running &= item.is_open();
                }
            }
            Event::TurnCompleted { .. } => self.is_running = false,
            Event::IntentAck { intent, outcome: Outcome::Rejected { code, message } } => {
                if let Some(text) = self.take(intent) {
                    let why = if *code == Code::Withdrawn { "it was withdrawn" } else { message };
                    progress.insist(&format!("this queued input did not run ({why}):\n{text}"));
                }
            }
            Event::QueueChanged { left, .. } => {
                self.waiting.retain(|entry| !left.contains(&entry.intent));
            }
            _ => {}
        }
    }

    fn take(&mut self, intent: &IntentId) -> Option<String> {
        let place = self.waiting.iter().position(|entry| entry.intent == *intent)?;
        Some(Part::plain_text(&self.waiting.remove(place).input.to_parts()))
    }
}

#[cfg(test)]
mod tests {
    use bingo_sdk::Input;

    use super::*;

    #[test]
    fn only_what_a_user_queued_is_handed_back() {
        let entry = |text: &str, origin, work| QueueEntry {
            intent: text.into(),
            input: Input::text(text),
            origin,
            work,
        };
        let queue = [
            entry("wake", Origin::Tool { name: "bash".into() }, None),
            entry("note", Origin::user("me"), Some(Work::Note)),
            entry("prompt", Origin::user("me"), None),
        ];
        let (mut backlog, mut progress) = (Backlog::new(&queue), Progress::default());
        for QueueEntry { intent, .. } in queue {
            let outcome = Outcome::Rejected { code: Code::Withdrawn, message: String::new() };
            backlog.apply(&Event::IntentAck { intent, outcome }, &mut progress);
        }
        assert_eq!(
            progress.take(),
            "bingo: this queued input did not run (it was withdrawn):\n  prompt\n"
        );
    }
}
