//! Follows one submitted input through the frames, to its answer and its ending.
//!
//! Work that its turn left in the background may wake the model again. The last such turn counts.

use std::sync::Arc;

use bingo_client::{End, Step, Submission};
use bingo_sdk::{
    Body, Code, Error, Event, IntentId, InterruptReason, Item, ItemStatus, Origin, Part, SessionId,
    Stop, ToolCall, TurnStatus,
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

pub(crate) struct Response {
    session: SessionId,
    pub(crate) submission: Submission,
    /// What the model has said in this round, unless a call of its own followed it.
    reply: Vec<Arc<Item>>,
    kind: Kind,
    /// What the last turn ended with, if it completed.
    answer: Option<String>,
    /// The process that ran the turn died, which nobody asked for.
    has_crashed: bool,
    /// A `sessionLost` came, and stderr has shown it.
    was_lost: bool,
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

impl Response {
    pub(crate) fn new(session: SessionId, intent: IntentId) -> Self {
        Self {
            session,
            submission: Submission::new(intent),
            reply: Vec::new(),
            kind: Kind::Other,
            answer: None,
            has_crashed: false,
            was_lost: false,
            ending: None,
            successor: None,
        }
    }

    /// Takes one step, and gives what a command shows.
    pub(crate) fn apply(&mut self, event: &Event, progress: &mut Progress) -> Option<String> {
        if let Some(step) = self.submission.apply(event) {
            self.take(step, progress);
            return None;
        }
        match event {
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

    /// An interrupt found the model waiting for its sub-agents.
    pub(crate) fn cut_short(&mut self, progress: &mut Progress) {
        if self.ending.is_some_and(Ending::is_completed) {
            progress.say(&format!("interrupted\n{}", self.way_on()));
            self.ending = Some(Ending::Interrupted);
        }
    }

    /// Gives the answer. No later turn follows from the input.
    pub(crate) fn conclude(&mut self, progress: &mut Progress) -> Option<String> {
        self.submission = Submission::new(self.submission.id().clone());
        if self.ending.is_none() && !self.was_lost {
            let message = format!("the session ended before its answer; {}", self.way_on());
            progress.say(&failure(&Code::Closed, &message));
        }
        self.ending.get_or_insert(Ending::Failed);
        self.answer.take().filter(|_| self.ending.is_some_and(Ending::is_completed))
    }

    fn take(&mut self, step: Step, progress: &mut Progress) {
        match step {
            // A compaction that has begun is `queued` until it ends.
            Step::Queued if self.kind == Kind::Compaction => {}
            Step::Queued => progress.say("the prompt is queued: earlier input runs first"),
            Step::Woken => {
                self.kind = Kind::Other;
                self.answer = None;
                self.ending = None;
                self.reply.clear();
            }
            Step::Ended(End::Turn(status)) => self.answer = self.ended(&status, progress),
            Step::Ended(End::Applied) => self.ending = self.ending.or(Some(Ending::Done)),
            Step::Ended(End::NotRun(error)) => {
                progress.say(&failure(&error.code, &error.message));
                self.ending = Some(Ending::Failed);
            }
            Step::Ended(End::Rejected(Error {
                code: Code::Withdrawn | Code::Interrupted, ..
            })) => {
                progress.say("interrupted: the prompt did not run");
                self.ending = Some(Ending::Interrupted);
            }
            Step::Ended(End::Rejected(Error { code, message, .. })) => {
                progress.say(&failure(&code, &message));
                let is_mistake = matches!(code, Code::InvalidInput | Code::NotFound | Code::Config);
                let never_began = self.kind == Kind::Other;
                self.ending =
                    Some(if is_mistake && never_began { Ending::Misused } else { Ending::Failed });
            }
        }
    }

    fn is_ours(&self, item: &Item) -> bool {
        item.intent.as_ref() == Some(self.submission.id())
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
            _ if item.turn.is_none() || item.turn != self.submission.turn() => {}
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
