//! Questions that outlast their process.
//!
//! A turn whose question can wait is left open in the journal. The next holder takes it up at that
//! question, and starts nothing until it is answered.

use bingo_sdk::secrets::MASK;
use bingo_sdk::{Answer, Body, Interaction, InterruptReason, Item, ItemId, ItemStatus, Question};

use super::turn::{Activity, Phase, Task};
use super::{Job, Machine};

impl Machine {
    pub(super) fn can_wait_for_answer(&self) -> bool {
        self.state().interactions.iter().any(|interaction| self.can_wait(interaction))
    }

    /// A sub-agent's cannot, since the call that waits for the sub-agent ends with the process.
    fn can_wait(&self, Interaction { item, asker, question, .. }: &Interaction) -> bool {
        if asker.is_some() || self.state().turn.is_none() {
            return false;
        }
        // With no call, it is the question whether to go on.
        let Some(item) = self.state().items.get(*item) else { return true };
        let Some(call) = item.call().filter(|call| !call.input.to_string().contains(MASK)) else {
            return false;
        };
        match (&item.status, question) {
            (ItemStatus::Pending, Question::Permission { .. }) => true,
            // It does nothing but ask, so it can start again.
            (ItemStatus::Running, Question::Question { .. }) => call.effects.is_empty(),
            _ => false,
        }
    }

    /// Ends all of the turn but the questions that can wait, and the calls that have not started.
    /// If there is no such question it does nothing, and says so.
    pub(super) fn wait_for_answers(&mut self, reason: &InterruptReason) -> bool {
        let kept = Vec::from_iter(
            self.state().interactions.iter().filter(|it| self.can_wait(it)).cloned(),
        );
        let Some(first) = kept.first() else { return false };
        self.step.jobs.push(Job::CancelTurn);
        self.askers.retain(|id, _| kept.iter().all(|it| it.id != *id));
        self.cancel_interactions(|open| !kept.contains(open), reason);
        let is_lost = |item: &Item| {
            item.status == ItemStatus::Running && kept.iter().all(|it| it.item != item.id)
        };
        self.cut_short(is_lost, &ItemStatus::Interrupted);
        self.activity = Some(self.activity_of_open_turn());
        if self.state().items.get(first.item).is_some() {
            self.hold_open_calls();
        } else {
            let ticket = self.ticket();
            self.enter(Phase::AskingForRounds(ticket));
        }
        true
    }

    fn activity_of_open_turn(&self) -> Activity {
        let turn = self.state().turn.as_ref().map(|turn| turn.id);
        let items = || self.state().items.iter().filter(|item| item.turn == turn);
        let round = items().map(|item| item.round).max().unwrap_or(0);
        let has_prompt =
            items().any(|item| item.intent.is_some() && matches!(item.body, Body::User { .. }));
        let task = if round > 0 || has_prompt { Task::Reply } else { Task::Calls };
        Activity { round, ..Activity::new(task) }
    }

    /// Takes an answer that no job waits for. What asked starts again, and then finds it.
    pub(super) fn answered(&mut self, item: ItemId, question: Question, answer: Answer) {
        let Some(activity) = &mut self.activity else { return };
        activity.answers.insert(item, (question, answer));
        if let Phase::AskingForRounds(_) = activity.phase {
            self.ask_for_rounds(item);
        } else {
            self.judge_again(item);
        }
    }
}
