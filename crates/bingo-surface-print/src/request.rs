//! Follows one submitted input through the frames, to its answer and its ending.

use std::sync::Arc;

use bingo_sdk::{
    Body, Code, Event, IntentId, Item, ItemStatus, Outcome, SessionId, Stop, TurnId, TurnStatus,
};

use crate::progress::{Progress, failure, remark};

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Done,
    /// stderr has said why, unless it is that the reader of stdout left.
    Failed,
    Interrupted,
}

impl Ending {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::Interrupted => 130,
        }
    }
}

pub(crate) struct Request {
    session: SessionId,
    intent: IntentId,
    turn: Option<TurnId>,
    /// What the model has said in this round, unless a tool call followed it.
    reply: Vec<Arc<Item>>,
    pub(crate) ending: Option<Ending>,
}

impl Request {
    pub(crate) fn new(session: SessionId, intent: IntentId) -> Self {
        Self { session, intent, turn: None, reply: Vec::new(), ending: None }
    }

    /// Takes one step, and gives the answer when there is one.
    pub(crate) fn apply(&mut self, event: &Event, progress: &mut Progress) -> Option<String> {
        match event {
            Event::TurnStarted { turn, inputs, .. } if inputs.contains(&self.intent) => {
                self.turn = Some(*turn);
            }
            Event::IntentAck { intent, outcome } if *intent == self.intent => {
                self.acknowledged(outcome, progress);
            }
            Event::ItemCompleted { item } => return self.completed(item),
            Event::TurnRetrying { dropped, .. } => {
                self.reply.retain(|item| !dropped.contains(&item.id));
            }
            Event::TurnCompleted { turn, status, .. } if self.turn == Some(*turn) => {
                return self.ended(status, progress);
            }
            Event::TurnCompleted { status, .. } => {
                if let Some(remark) = remark(status) {
                    progress.say(&format!("another turn: {remark}"));
                }
            }
            Event::Notice { code: Code::SessionLost, .. } => self.ending = Some(Ending::Failed),
            _ => {}
        }
        None
    }

    /// The frames have ended.
    pub(crate) fn abandon(&mut self, progress: &mut Progress) {
        if self.ending.is_none() {
            let message = format!("the session ended before its answer; {}", self.way_on());
            progress.say(&failure(&Code::Closed, &message));
            self.ending = Some(Ending::Failed);
        }
    }

    fn acknowledged(&mut self, outcome: &Outcome, progress: &mut Progress) {
        match outcome {
            Outcome::Queued => progress.say("the prompt is queued: earlier input runs first"),
            Outcome::TurnStarted { turn } => self.turn = Some(*turn),
            Outcome::Applied if self.turn.is_none() => {
                self.ending.get_or_insert(Ending::Done);
            }
            Outcome::Rejected { code: Code::Withdrawn | Code::Interrupted, .. } => {
                progress.say("interrupted: the prompt did not run");
                self.ending = Some(Ending::Interrupted);
            }
            Outcome::Rejected { code, message } => {
                progress.say(&failure(code, message));
                self.ending = Some(Ending::Failed);
            }
            _ => {}
        }
    }

    fn completed(&mut self, item: &Arc<Item>) -> Option<String> {
        let is_ours = item.intent.as_ref() == Some(&self.intent);
        match &item.body {
            Body::Action { view, .. } if is_ours => {
                if item.status == ItemStatus::Failed {
                    self.ending = Some(Ending::Failed);
                }
                return Some(view.to_string());
            }
            // Input that steers joins a turn that it did not start.
            Body::User { .. } if is_ours => self.turn = item.turn.or(self.turn),
            _ if self.turn.is_none() || item.turn != self.turn => {}
            Body::Assistant { .. } => {
                self.reply.retain(|earlier| earlier.round == item.round);
                self.reply.push(item.clone());
            }
            Body::ToolCall(_) => self.reply.clear(),
            _ => {}
        }
        None
    }

    fn ended(&mut self, status: &TurnStatus, progress: &mut Progress) -> Option<String> {
        let ending = match status {
            TurnStatus::Completed { .. } => Ending::Done,
            TurnStatus::Interrupted => Ending::Interrupted,
            _ => Ending::Failed,
        };
        self.ending = Some(ending);
        match remark(status) {
            Some(remark) if *status == (TurnStatus::Completed { stop: Stop::Refusal }) => {
                progress.say(&remark);
            }
            Some(remark) => progress.say(&format!("{remark}\n{}", self.way_on())),
            None => {}
        }
        let texts = self.reply.iter().filter_map(|item| match &item.body {
            Body::Assistant { text } if !text.is_empty() => Some(text.as_str()),
            _ => None,
        });
        (ending == Ending::Done).then(|| texts.collect::<Vec<_>>().join("\n\n"))
    }

    fn way_on(&self) -> String {
        format!("to go on from here, run again with --resume {}", self.session)
    }
}
