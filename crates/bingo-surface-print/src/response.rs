//! Follows one submitted input through the frames, to its answer and its ending.
//!
//! Work that its turn left in the background may wake the model again. The last such turn counts.

use std::sync::Arc;

use bingo_client::goal::{Goal, Status};
use bingo_client::{End, Step, Submission};
use bingo_sdk::{
    Body, Code, Error, Event, InterruptReason, Item, ItemStatus, Origin, Outcome, Part, SessionId,
    SessionState, Stop, ToolCall, TurnStatus,
};

use crate::ending::Ending;
use crate::progress::{Progress, failure, remark};
use crate::report::Report;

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
    /// The run has no input of its own.
    pub(crate) is_following: bool,
    /// The input is stored.
    pub(crate) is_accepted: bool,
    /// Why the run interrupted its own turn. It is reported in place of `error`.
    pub(crate) failure: Option<Error>,
    /// Why the input or its turn failed.
    error: Option<Error>,
    /// What the model said last, however its turn ended, or what a command showed.
    last_words: String,
    /// The goal that this run has worked on.
    goal: Option<Goal>,
    /// The session has had an open goal during a turn of the run.
    has_seen_goal: bool,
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
    pub(crate) fn new(snapshot: &SessionState, submission: Submission, is_following: bool) -> Self {
        Self {
            session: snapshot.summary.id,
            submission,
            is_following,
            is_accepted: is_following,
            failure: None,
            error: None,
            last_words: String::new(),
            goal: None,
            has_seen_goal: is_following && Goal::current(snapshot).is_some(),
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
        let step = self.submission.apply(event);
        if let Event::IntentAck { intent, outcome } = event
            && intent == self.submission.id()
        {
            self.is_accepted |= !matches!(outcome, Outcome::Rejected { .. });
        }
        if let Some(step) = step {
            self.take(step, progress);
            return None;
        }
        match event {
            Event::ItemStarted { item } if self.is_ours(item) => match item.body {
                Body::ToolCall(_) => self.kind = Kind::Calls { any_failed: false },
                Body::Compaction { .. } => self.kind = Kind::Compaction,
                _ => {}
            },
            Event::ItemCompleted { item } => {
                return self.completed(item).inspect(|shown| self.last_words.clone_from(shown));
            }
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

    /// Whether what the session does now is this run's work.
    pub(crate) fn is_at_work(&self) -> bool {
        self.submission.turn().is_some() || self.kind == Kind::Compaction
    }

    /// Whether the run's success depends on the session's goal. It does not if the input is a
    /// command.
    pub(crate) fn answers_for_goal(&self) -> bool {
        self.is_following || self.submission.turn().is_some() && self.kind == Kind::Other
    }

    pub(crate) fn see_goal(&mut self, session: &SessionState) {
        let running = session.turn.as_ref().map(|turn| turn.id);
        let is_ours = running.is_some() && running == self.submission.turn();
        self.has_seen_goal |= is_ours && session.has_unfinished_work();
    }

    pub(crate) fn fill_in(&self, report: &mut Report) {
        report.answer.clone_from(&self.last_words);
        report.goal.clone_from(&self.goal);
        report.error = self.failure.clone().or(self.error.clone());
    }

    /// An interrupt found the model waiting for its sub-agents.
    pub(crate) fn cut_short(&mut self, progress: &mut Progress) {
        if self.ending.is_some_and(Ending::is_completed) {
            progress.say(&format!("interrupted\n{}", self.resume_hint()));
            self.ending = Some(Ending::Interrupted);
        }
    }

    /// Gives the answer. No later turn follows from the input.
    pub(crate) fn conclude(
        &mut self,
        goal: Option<Goal>,
        until: Option<&str>,
        progress: &mut Progress,
    ) -> Option<String> {
        if self.has_seen_goal && self.answers_for_goal() {
            self.goal = goal.filter(|goal| until.is_none() || goal.check.as_deref() == until);
            self.hold_to_goal(progress);
        } else if until.is_some() && self.ending.is_some_and(Ending::is_completed) {
            let error = Error::new(Code::InvalidInput, "--until needs a task for the model");
            self.fail(error, Ending::Misused, progress);
        }
        if self.failure.is_some() {
            self.ending = Some(Ending::Failed);
        }
        self.submission = Submission::new(self.submission.id().clone());
        if self.ending.is_none() && !self.was_lost {
            let message = format!("the session ended before its answer; {}", self.resume_hint());
            progress.say(&failure(&Code::Closed, &message));
        }
        self.ending.get_or_insert(Ending::Failed);
        self.answer.take().filter(|_| self.ending.is_some_and(Ending::is_completed))
    }

    /// Only a goal that is met is a success.
    fn hold_to_goal(&mut self, progress: &mut Progress) {
        let has_mismatch = self.error.as_ref().is_some_and(|it| it.code == Code::SchemaMismatch);
        let why = match self.goal.as_ref().map(|goal| goal.status) {
            _ if has_mismatch => return,
            Some(Status::Met) => {
                if self.ending.is_none() || self.has_crashed {
                    progress.say("the goal was met before this run");
                    self.ending = Some(Ending::Done);
                }
                return;
            }
            Some(status) => format!("its status is {status}"),
            None => "it was cleared or replaced".into(),
        };
        if self.ending.is_none_or(Ending::is_completed) {
            let error = Error::new(Code::Goal, format!("the goal is not met: {why}"));
            self.fail(error, Ending::Failed, progress);
        }
    }

    fn fail(&mut self, error: Error, ending: Ending, progress: &mut Progress) {
        progress.say(&failure(&error.code, &error.message));
        self.error = Some(error);
        self.ending = Some(ending);
    }

    fn take(&mut self, step: Step, progress: &mut Progress) {
        match step {
            // A compaction that has begun is `queued` until it ends.
            Step::Queued if self.kind == Kind::Compaction => {}
            Step::Queued => progress.say("the prompt is queued: earlier input runs first"),
            Step::Woken => {
                self.has_crashed = false;
                self.error = None;
                self.kind = Kind::Other;
                self.answer = None;
                self.ending = None;
                self.reply.clear();
            }
            Step::Ended(End::Turn(status)) => self.answer = self.ended(&status, progress),
            Step::Ended(End::Applied) => self.ending = self.ending.or(Some(Ending::Done)),
            Step::Ended(End::NotRun(error)) => self.fail(error, Ending::Failed, progress),
            Step::Ended(End::Rejected(Error {
                code: Code::Withdrawn | Code::Interrupted, ..
            })) => {
                progress.say("interrupted: the prompt did not run");
                self.ending = Some(Ending::Interrupted);
            }
            Step::Ended(End::Rejected(Error { code, message, .. })) => {
                let is_mistake = matches!(code, Code::InvalidInput | Code::NotFound | Code::Config);
                let never_began = self.kind == Kind::Other;
                let ending =
                    if is_mistake && never_began { Ending::Misused } else { Ending::Failed };
                self.fail(Error::new(code, message), ending, progress);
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
            Body::ToolCall(call)
                if matches!(
                    call.origin,
                    Some(Origin::Proactive { .. } | Origin::Plugin { .. })
                ) => {}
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
        if self.kind == Kind::Other {
            self.last_words.clone_from(&answer);
        }
        if let TurnStatus::Failed { code, message, .. } = status {
            self.error = Some(Error::new(code.clone(), message));
        }
        let is_empty = self.kind == Kind::Other && answer.trim().is_empty();
        let ending = match status {
            TurnStatus::Completed { .. } if self.kind == (Kind::Calls { any_failed: true }) => {
                Ending::Failed
            }
            TurnStatus::Completed { stop: Stop::End } if !is_empty => Ending::Done,
            TurnStatus::Completed { .. } => Ending::NoAnswer,
            TurnStatus::Interrupted if !self.has_crashed => Ending::Interrupted,
            TurnStatus::Failed { code: Code::Config, .. } => Ending::Misused,
            TurnStatus::Failed { code: Code::SchemaMismatch, .. } => Ending::NoAnswer,
            _ => Ending::Failed,
        };
        self.ending = Some(ending);
        match remark(status) {
            Some(remark) if *status == (TurnStatus::Completed { stop: Stop::Refusal }) => {
                progress.say(&remark);
            }
            // A goal goes on by itself.
            Some(_) if self.has_crashed && self.has_seen_goal => {}
            Some(remark) => progress.say(&format!("{remark}\n{}", self.resume_hint())),
            None if is_empty => progress.say("the model ended its turn without an answer"),
            None => {}
        }
        matches!(status, TurnStatus::Completed { .. }).then_some(answer)
    }

    fn resume_hint(&self) -> String {
        format!("to go on from here, run again with --resume {}", self.session)
    }
}
