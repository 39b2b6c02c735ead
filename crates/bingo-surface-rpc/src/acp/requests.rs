//! A request that became an intent, followed through the frames until it can be answered.

use bingo_sdk::{
    Code, Error, Event, IntentId, Origin, Outcome, Result, Stop, TreeState, TurnId, TurnStatus,
};
use serde_json::{Value, json};

use super::peer::Id;

pub(super) enum Purpose {
    Prompt,
    Mode,
    ConfigOption,
}

pub(super) struct Request {
    pub(super) id: Id,
    pub(super) intent: IntentId,
    pub(super) is_cancelled: bool,
    /// The failure that paused the queue while the input was in it.
    pub(super) pause: Option<Error>,
    purpose: Purpose,
    turn: Option<TurnId>,
    /// The stop reason, unless a turn that follows from this one gives another.
    ending: Option<Result<&'static str>>,
}

impl Request {
    pub(super) fn new(id: Id, intent: IntentId, purpose: Purpose) -> Self {
        Self { id, intent, is_cancelled: false, pause: None, purpose, turn: None, ending: None }
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::IntentAck { intent, outcome } if *intent == self.intent => match outcome {
                Outcome::TurnStarted { turn } => self.turn = Some(*turn),
                Outcome::Applied => self.ending = Some(Ok("end_turn")),
                Outcome::Rejected { code, message } => {
                    let paused = self.pause.as_ref().map(|pause| Err(not_run(pause)));
                    self.ending = paused.or_else(|| Some(failure(code, message)));
                }
                _ => {}
            },
            // A sub-agent's report has woken the model.
            Event::TurnStarted { turn, origin, .. } if self.turn.is_some() && !is_user(origin) => {
                (self.turn, self.ending) = (Some(*turn), None);
            }
            Event::TurnCompleted { turn, status, .. } if self.turn == Some(*turn) => {
                self.ending = Some(stop_reason(status));
            }
            _ => {}
        }
    }

    /// A prompt lasts while its sub-agents work, so that the editor can still cancel them.
    pub(super) fn is_over(&self, tree: &TreeState) -> bool {
        let has_successor = tree.root().turn.as_ref().is_some_and(|turn| is_user(&turn.origin));
        self.ending.is_some() && (self.turn.is_none() || tree.is_settled() || has_successor)
    }

    pub(super) fn conclude(self, options: impl FnOnce() -> Value) -> (Id, Result<Value>) {
        let ending = self.ending.unwrap_or(Ok("cancelled"));
        let reply = match self.purpose {
            Purpose::Prompt if self.is_cancelled => Ok(json!({"stopReason": "cancelled"})),
            Purpose::Prompt => ending.map(|reason| json!({"stopReason": reason})),
            Purpose::Mode => ending.map(|_| json!({})),
            Purpose::ConfigOption => ending.map(|_| json!({"configOptions": options()})),
        };
        (self.id, reply)
    }
}

fn not_run(pause: &Error) -> Error {
    let message = format!("the prompt did not run, since the queue is paused: {pause}");
    Error::new(pause.code.clone(), message).hint("send it again")
}

fn is_user(origin: &Origin) -> bool {
    matches!(origin, Origin::User { .. })
}

fn stop_reason(status: &TurnStatus) -> Result<&'static str> {
    match status {
        TurnStatus::Completed { stop: Stop::Length } => Ok("max_tokens"),
        TurnStatus::Completed { stop: Stop::Refusal } => Ok("refusal"),
        TurnStatus::Interrupted => Ok("cancelled"),
        TurnStatus::Failed { code, message, .. } => failure(code, message),
        _ => Ok("end_turn"),
    }
}

fn failure(code: &Code, message: &str) -> Result<&'static str> {
    match code {
        Code::MaxRounds => Ok("max_turn_requests"),
        Code::MaxTokens => Ok("max_tokens"),
        Code::Withdrawn | Code::Interrupted => Ok("cancelled"),
        _ => Err(Error::new(code.clone(), message)),
    }
}
