//! The rules of work that goes on by itself: goals, waiting questions, waits and schedules.

use std::time::Duration;

use bingo_sdk::*;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::referee::{Checked, Referee, ensure};
use super::run::Stage;

pub(super) const COMMANDS: [&str; 5] = [
    "/goal win --until check",
    "/goal win --until check",
    "/goal win",
    "/goal resume",
    "/every 10m look around",
];

/// The shell that runs a goal's check.
pub(super) struct Shell(pub(super) Stage);

#[async_trait]
impl Tool for Shell {
    fn definition(&self) -> ToolDefinition {
        ToolDefinition::new("bash", "", json!({"type": "object"}))
    }

    fn effects(&self, _: &Value, _: &SessionInfo) -> Result<Vec<Effect>, String> {
        Ok(vec![Effect::Opaque { reason: "a check".into() }])
    }

    async fn run(&self, _: Value, _: &dyn ToolContext) -> ToolResult {
        sleep(Duration::from_millis(self.0.roll(60))).await;
        if self.0.roll(3) == 0 { ToolOutput::text("ok") } else { ToolOutput::error("no") }.into()
    }
}

impl Referee {
    /// The frame is about to be added to its book.
    pub(super) fn check_unattended(&mut self, frame: &Frame) -> Checked {
        let Some(state) = self.books.get(&frame.session).map(|book| &book.state) else {
            return Ok(());
        };
        let mut milestone = None;
        match &frame.event {
            Event::Extension { plugin, payload, .. } if plugin == "goal" => {
                let is_check =
                    |call: &&ToolCall| matches!(call.origin, Some(Origin::Plugin { .. }));
                let last = state.items.iter().rev().find_map(|item| item.call()).filter(is_check);
                let has_passed =
                    last.and_then(|call| call.output.as_ref()).is_some_and(|it| !it.is_error);
                ensure!(
                    "goal-earned",
                    payload["status"] != "met" || payload["check"].is_null() || has_passed,
                    frame
                );
                let words = [
                    ("met", "goal met"),
                    ("stalled", "goal stalled"),
                    ("paused", "goal paused"),
                    ("outOfBudget", "goal out of budget"),
                ];
                milestone = words
                    .into_iter()
                    .find(|(status, _)| payload["status"] == *status)
                    .map(|it| it.1);
            }
            Event::TurnStarted { origin: Origin::Plugin { .. }, .. } => {
                milestone = Some("goal resumed")
            }
            Event::TurnStarted { origin: Origin::User { name, .. }, .. }
                if name.starts_with("schedule") =>
            {
                milestone = Some("schedule ran");
            }
            Event::Extension { plugin, payload, .. }
                if plugin == "schedules" && !payload.is_null() =>
            {
                let next: Timestamp = payload[ALARM].as_str().unwrap().parse().unwrap();
                ensure!("no-burst", next + Duration::from_secs(5) > frame.ts, frame);
            }
            Event::InteractionCancelled {
                id,
                reason: InterruptReason::Crash | InterruptReason::Shutdown,
            } => {
                let open = state.interactions.iter().find(|open| open.id == *id).unwrap();
                let call = state.items.get(open.item).filter(|it| it.status == ItemStatus::Pending);
                ensure!("question-waits", open.asker.is_some() || call.is_none(), frame);
            }
            Event::ItemUpdated { item } if item.status == ItemStatus::Running => {
                let is_approval = |open: &Interaction| {
                    open.item == item.id && matches!(open.question, Question::Permission { .. })
                };
                ensure!("question-waits", !state.interactions.iter().any(is_approval), frame);
            }
            Event::SessionUpdated { opened: true, .. } => {
                milestone = state.interactions.first().map(|_| "question survived");
                // A turn that a new holder takes up asks its observers afresh.
                self.consultations.retain(|(session, _), _| *session != frame.session);
                self.waits.remove(&frame.session);
            }
            Event::TurnRetrying { delay_ms, reason, .. } => {
                milestone = (*delay_ms > 60_000)
                    .then_some("long wait")
                    .or(reason.contains("going on with").then_some("fallback"));
                self.waits.insert(frame.session, Instant::now() + Duration::from_millis(*delay_ms));
            }
            Event::TurnCompleted { .. } | Event::IntentAck { outcome: Outcome::Applied, .. } => {
                self.waits.remove(&frame.session);
            }
            _ => {}
        }
        milestone.into_iter().for_each(|what| self.count(what));
        Ok(())
    }

    pub(super) fn check_wait(&self, session: SessionId) -> Checked {
        let until = self.waits.get(&session);
        ensure!("wait-kept", until.is_none_or(|until| *until <= Instant::now()), until);
        Ok(())
    }
}
