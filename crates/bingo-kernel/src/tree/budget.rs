//! Asking a person whether a prompt may go past one of the default limits.

use bingo_sdk::{Answer, ItemId, Question};

use super::Node;
use crate::kit::Tuning;
use crate::machine::Limit;

const GO_ON: &str = "Go on";
const STOP: &str = "Stop";

impl Node {
    /// Says whether the tree may go on past `limit`. If it may not, all of its turns fail.
    pub(crate) async fn may_go_past(&self, limit: Limit, item: ItemId, tuning: &Tuning) -> bool {
        // Many sessions can reach the limit together, and one answer holds for them all.
        let _asking = self.limits.budget_question.lock().await;

        let before = *self.limits.spent();
        if before.is_stopped() || !before.has_reached(limit, tuning) {
            return !before.is_stopped();
        }
        let is_approved = limit.setting(tuning).is_none()
            && is_yes(&self.ask(item, question(limit, before.used(limit))).await);
        let mut spent = self.limits.spent();
        // A new prompt may have renewed the budget while the question was open.
        if spent.has_reached(limit, tuning) {
            if is_approved {
                spent.approve(limit);
            } else {
                spent.stop(limit);
            }
        }
        !spent.is_stopped()
    }
}

fn question(limit: Limit, used: u32) -> Question {
    let text = format!(
        "This prompt has taken {}. Go on for another {}?",
        limit.describe(used),
        limit.unasked()
    );
    Question::Question { text, choices: vec![GO_ON.into(), STOP.into()] }
}

/// Some clients have the answer typed rather than picked.
fn is_yes(answer: &Answer) -> bool {
    let Answer::Text { text } = answer else { return false };
    [GO_ON, "yes", "y", "continue"].iter().any(|yes| text.trim().eq_ignore_ascii_case(yes))
}
