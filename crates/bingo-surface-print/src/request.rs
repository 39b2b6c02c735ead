//! Follows one submitted input through the frames, to its answer and its ending.
//!
//! Work that its turn left in the background may wake the model again. The last such turn counts.

use std::sync::Arc;

use bingo_sdk::{
    Body, Code, Error, Event, IntentId, InterruptReason, Item, ItemStatus, Origin, Outcome, Part,
    SessionId, SessionState, Stop, ToolCall, TurnId, TurnStatus,
};

use crate::progress::{Progress, failure, remark};

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Done,
    /// stderr has said why, unless it is that the reader of stdout left.
    Failed,
    /// The input was a command that cannot be used in that way, or a file of the set-up is wrong.
    Misused,
    /// The turn ended with no whole answer: the reply was cut, refused or empty.
    NoAnswer,
    Interrupted,
}

impl Ending {
    /// The model had its last word, so what it said is printed.
    fn is_completed(self) -> bool {
        matches!(self, Self::Done | Self::NoAnswer)
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::Misused => 2,
            Self::NoAnswer => 3,
            Self::Interrupted => 130,
        }
    }
}

pub(crate) struct Request {
    session: SessionId,
    intent: IntentId,
    turn: Option<TurnId>,
    /// What the model has said in this round, unless a call of its own followed it.
    reply: Vec<Arc<Item>>,
    kind: Kind,
    /// What the last turn ended with, if it completed.
    answer: Option<String>,
    /// The process that ran the turn died, which nobody asked for.
    has_crashed: bool,
    /// A `sessionLost` came, and stderr has shown it.
    was_lost: bool,
    /// The failure that paused the queue while the input was in it.
    pause: Option<Error>,
    pub(crate) ending: Option<Ending>,
    /// The session that `/new` started.
    pub(crate) successor: Option<SessionId>,
}

/// What the frames have shown the input to be.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Other,
    /// `!command`, whose output is the answer.
    Calls {
        any_failed: bool,
    },
    Compaction,
}

impl Request {
    pub(crate) fn new(session: SessionId, intent: IntentId) -> Self {
        let (reply, kind) = (Vec::new(), Kind::Other);
        Self {
            session,
            intent,
            turn: None,
            reply,
            kind,
            answer: None,
            has_crashed: false,
            was_lost: false,
            pause: None,
            ending: None,
            successor: None,
        }
    }

    /// Takes one step, and gives what a command shows.
    pub(crate) fn apply(&mut self, event: &Event, progress: &mut Progress) -> Option<String> {
        match event {
            Event::TurnStarted { turn, inputs, .. } if inputs.contains(&self.intent) => {
                self.turn = Some(*turn);
            }
            Event::TurnStarted { turn, origin, .. }
                if self.turn.is_some() && !matches!(origin, Origin::User { .. }) =>
            {
                (self.turn, self.kind) = (Some(*turn), Kind::Other);
                (self.answer, self.ending) = (None, None);
                self.reply.clear();
            }
            Event::IntentAck { intent, outcome } if *intent == self.intent => {
                self.acknowledged(outcome, progress);
            }
            Event::ItemStarted { item } if self.is_ours(item) => match item.body {
                Body::ToolCall(_) => self.kind = Kind::Calls { any_failed: false },
                Body::Compaction { .. } => self.kind = Kind::Compaction,
                _ => {}
            },
            Event::ItemCompleted { item } => return self.completed(item),
            Event::Compacted { tokens_before, tokens_after, .. } => {
                let change = format!("the history from {tokens_before} tokens to {tokens_after}");
                if self.kind == Kind::Compaction && self.ending.is_none() {
                    return Some(format!("Compacted {change}."));
                }
                progress.say(&format!("compacted {change}"));
            }
            Event::TurnRetrying { dropped, .. } => {
                self.reply.retain(|item| !dropped.contains(&item.id));
            }
            Event::TurnCompleted { turn, status, .. } if self.turn == Some(*turn) => {
                self.answer = self.ended(status, progress);
            }
            Event::TurnCompleted { status, .. } => {
                if let Some(remark) = remark(status) {
                    progress.say(&format!("another turn: {remark}"));
                }
            }
            // If the frames go on, the session was recovered and a waiting input still runs. A
            // second loss ends the run, since that input may be what cannot be stored.
            Event::Notice { code: Code::SessionLost, .. } => {
                if self.was_lost || self.ending.is_some() {
                    self.ending = Some(Ending::Failed);
                }
                self.was_lost = true;
            }
            _ => {}
        }
        None
    }

    /// The latest turn that follows from the input.
    pub(crate) fn turn(&self) -> Option<TurnId> {
        self.turn
    }

    /// Gives the intent to withdraw, if the input is in a paused queue.
    pub(crate) fn give_up_if_paused(&mut self, state: &SessionState) -> Option<IntentId> {
        self.pause = Some(state.pause_holding(&self.intent)?.clone());
        Some(self.intent.clone())
    }

    /// An interrupt found the model waiting for its sub-agents.
    pub(crate) fn cut_short(&mut self, progress: &mut Progress) {
        if self.ending.is_some_and(Ending::is_completed) {
            progress.say(&format!("interrupted\n{}", self.way_on()));
            self.ending = Some(Ending::Interrupted);
        }
    }

    /// Gives the answer. No later turn follows from the input.
    pub(crate) fn conclude(&mut self, progress: &mut Progress) -> Option<String> {
        self.turn = None;
        if self.ending.is_none() && !self.was_lost {
            let message = format!("the session ended before its answer; {}", self.way_on());
            progress.say(&failure(&Code::Closed, &message));
        }
        self.ending.get_or_insert(Ending::Failed);
        self.answer.take().filter(|_| self.ending.is_some_and(Ending::is_completed))
    }

    fn acknowledged(&mut self, outcome: &Outcome, progress: &mut Progress) {
        if let (Outcome::Rejected { .. }, Some(pause)) = (outcome, &self.pause) {
            let message = format!("the prompt did not run, since the queue is paused: {pause}");
            progress.say(&failure(&pause.code, &message));
            self.ending = Some(Ending::Failed);
            return;
        }
        match outcome {
            // A compaction that has begun is `queued` until it ends.
            Outcome::Queued if self.kind != Kind::Compaction => {
                progress.say("the prompt is queued: earlier input runs first");
            }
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
                let is_mistake = matches!(code, Code::InvalidInput | Code::NotFound | Code::Config);
                let never_began = self.kind == Kind::Other;
                self.ending =
                    Some(if is_mistake && never_began { Ending::Misused } else { Ending::Failed });
            }
            _ => {}
        }
    }

    fn is_ours(&self, item: &Item) -> bool {
        item.intent.as_ref() == Some(&self.intent)
    }

    fn completed(&mut self, item: &Arc<Item>) -> Option<String> {
        let is_ours = self.is_ours(item);
        match &item.body {
            Body::Action { view, session, .. } if is_ours => {
                self.successor = *session;
                if item.status == ItemStatus::Failed {
                    self.ending = Some(Ending::Failed);
                }
                return Some(view.to_string());
            }
            Body::Rewind { view, .. } if is_ours && item.status == ItemStatus::Completed => {
                return Some(view.to_string());
            }
            // Input that steers joins a turn that it did not start.
            Body::User { .. } if is_ours => self.turn = item.turn.or(self.turn),
            _ if self.turn.is_none() || item.turn != self.turn => {}
            Body::Interruption { reason: InterruptReason::Crash } => self.has_crashed = true,
            Body::Assistant { .. } => {
                self.reply.retain(|earlier| earlier.round == item.round);
                self.reply.push(item.clone());
            }
            // A rule's command, such as a formatter after the last word, is no part of the answer.
            Body::ToolCall(call) if matches!(call.origin, Some(Origin::Proactive { .. })) => {}
            Body::ToolCall(call) if self.kind != Kind::Other => return self.called(call),
            Body::ToolCall(_) => self.reply.clear(),
            _ => {}
        }
        None
    }

    /// A call that was refused has printed nothing: its line on stderr says why.
    fn called(&mut self, call: &ToolCall) -> Option<String> {
        let output = call.output.as_ref()?;
        if output.is_error {
            self.kind = Kind::Calls { any_failed: true };
        }
        call.duration_ms.map(|_| Part::plain_text(&output.parts))
    }

    fn ended(&mut self, status: &TurnStatus, progress: &mut Progress) -> Option<String> {
        let texts = self.reply.iter().filter_map(|item| match &item.body {
            Body::Assistant { text } if !text.is_empty() => Some(text.as_str()),
            _ => None,
        });
        let answer = texts.collect::<Vec<_>>().join("\n\n");
        let is_empty = self.kind == Kind::Other && answer.trim().is_empty();
        let ending = match status {
            TurnStatus::Completed { .. } if self.kind == (Kind::Calls { any_failed: true }) => {
                Ending::Failed
            }
            TurnStatus::Completed { stop: Stop::End } if !is_empty => Ending::Done,
            TurnStatus::Completed { .. } => Ending::NoAnswer,
            TurnStatus::Interrupted if !self.has_crashed => Ending::Interrupted,
            TurnStatus::Failed { code: Code::Config, .. } => Ending::Misused,
            _ => Ending::Failed,
        };
        self.ending = Some(ending);
        match remark(status) {
            Some(remark) if *status == (TurnStatus::Completed { stop: Stop::Refusal }) => {
                progress.say(&remark);
            }
            Some(remark) => progress.say(&format!("{remark}\n{}", self.way_on())),
            None if is_empty => progress.say("the model ended its turn without an answer"),
            None => {}
        }
        ending.is_completed().then_some(answer)
    }

    fn way_on(&self) -> String {
        format!("to go on from here, run again with --resume {}", self.session)
    }
}
