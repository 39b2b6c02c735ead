//! Input that waits, and the moment at which it enters the history.

use std::sync::Arc;

use bingo_sdk::limits::{QUEUED_BYTES, QUEUED_INPUTS, encoded_len};
use bingo_sdk::{
    Body, CallRequest, Code, Error, Event, IntentId, Item, ItemId, ItemStatus, Origin, Outcome,
    QueueEntry, Result, ToolCall, Work,
};

use super::pause::is_prompt;
use super::turn::Task;
use super::{Job, Machine};

impl Machine {
    pub(super) fn submit(&mut self, entry: QueueEntry) -> Result<()> {
        if self.may_serve() {
            self.serve(entry);
            return Ok(());
        }
        let queue = &self.state().queue;
        let full = |limit: String| {
            let message = format!("the queue is at its limit of {limit}");
            let hint = if self.is_paused() {
                "it is paused: let it go on, or withdraw input"
            } else {
                "wait for a turn to end, or withdraw input"
            };
            Err(Error::new(Code::Limit, message).hint(hint))
        };
        if queue.len() >= QUEUED_INPUTS {
            return full(format!("{QUEUED_INPUTS} inputs"));
        }
        let size = |entry: &QueueEntry| {
            encoded_len(&entry.input) + entry.work.as_ref().map_or(0, encoded_len)
        };
        if queue.iter().chain([&entry]).map(size).sum::<usize>() > QUEUED_BYTES {
            return full(format!("{} MiB", QUEUED_BYTES >> 20));
        }
        let intent = entry.intent.clone();
        let ends_a_pause = is_prompt(&entry);
        self.emit(Event::QueueChanged { joined: vec![entry], left: Vec::new() });
        if ends_a_pause {
            self.resume_for_prompt();
        }
        self.ack(intent, Outcome::Queued);
        Ok(())
    }

    pub(super) fn is_queued(&self, intent: &IntentId) -> bool {
        self.state().queue.iter().any(|entry| entry.intent == *intent)
    }

    pub(super) fn hand_back(&mut self, intents: Vec<IntentId>) {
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

    fn may_serve(&self) -> bool {
        self.is_idle()
            && !self.is_stopping()
            && !self.is_paused()
            && !self.alarms.is_asking_plugins()
    }

    pub(super) fn serve_queue(&mut self) {
        if self.is_paused() && !self.has_queued_prompt() {
            self.resume_queue();
        }
        while self.may_serve()
            && let Some(entry) = self.state().queue.first()
        {
            self.serve(entry.clone());
        }
    }

    fn serve(&mut self, entry: QueueEntry) {
        self.cause = Some(entry.intent.clone());
        match entry.work {
            Some(Work::Compact { focus }) => self.start_compact_command(entry.intent, focus),
            Some(Work::Note) => {
                self.take(entry, Outcome::Applied);
            }
            _ => self.start_turn(entry),
        }
    }

    pub(super) fn is_steered(&self) -> bool {
        self.state().queue.iter().any(|entry| steers(entry) && entry.work != Some(Work::Note))
    }

    pub(super) fn take_steering(&mut self) {
        let steering = self.state().queue.iter().filter(|entry| steers(entry));
        for entry in steering.cloned().collect::<Vec<_>>() {
            let cause = self.cause.replace(entry.intent.clone());
            self.take(entry, Outcome::Applied);
            self.cause = cause;
        }
    }

    /// Gives the prompt's headline, and leaves the input's calls pending. The input is in the
    /// history before it leaves the queue, so it is always in one of them.
    pub(super) fn take(&mut self, entry: QueueEntry, outcome: Outcome) -> Option<String> {
        let QueueEntry { intent, input, origin, work } = entry;
        let (more, calls) = match work {
            Some(Work::Calls { calls }) if !calls.is_empty() => (None, calls),
            Some(Work::Prompt { more, calls }) => (Some(more), calls),
            _ => (Some(Vec::new()), Vec::new()),
        };
        // Only the first item names the intent.
        let mut unclaimed = Some(intent.clone());
        let mut headline = None;
        if let Some(more) = more {
            let parts = [input.to_parts(), more].concat();
            let prompt = self.add(Body::User { parts, origin: origin.clone() }, unclaimed.take());
            headline = prompt.headline();
            if self.state().summary.is_room() {
                self.step.jobs.push(Job::Posted { session: self.state().info(), post: prompt });
            }
            if let Some(activity) = &mut self.activity {
                activity.task = Task::Reply;
            }
        }
        for call in calls {
            self.add_call(call, origin.clone(), unclaimed.take());
        }
        self.leave_queue(Vec::from_iter(self.is_queued(&intent).then(|| intent.clone())));
        self.ack(intent, outcome);
        headline
    }

    /// Leaves a call pending that is not the model's.
    pub(super) fn add_call(&mut self, call: CallRequest, by: Origin, intent: Option<IntentId>) {
        let id: ItemId = self.mint();
        let CallRequest { name, input, plugin, .. } = call;
        let by = plugin.map_or(by, |name| Origin::Plugin { name, approved: false });
        let call_id = format!("call_{id}");
        let origin = Some(by);
        let call = Box::new(ToolCall { call_id, name, input, origin, ..ToolCall::default() });
        let item = self.draft(id, ItemStatus::Pending, Body::ToolCall(call));
        self.emit(Event::ItemStarted { item: Arc::new(Item { intent, ..item }) });
    }
}

/// A compaction is no part of a turn, so it waits for the end of this one.
fn steers(entry: &QueueEntry) -> bool {
    entry.input.steers() && !matches!(entry.work, Some(Work::Compact { .. }))
}
