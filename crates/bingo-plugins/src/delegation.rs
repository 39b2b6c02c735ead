//! Giving another session something to do, and following it until all that it started has ended.

use std::sync::Arc;

use bingo_client::{End, Step, Submission};
use bingo_sdk::{
    Attachment, Body, Code, Error, Event, Frame, Frames, Input, IntentId, Item, ItemStatus,
    OpenOptions, Origin, Part, Result, Session, SessionState, Stop, TreeState, TurnId, TurnStatus,
    View,
};
use futures::StreamExt;
use serde::Deserialize;

pub(crate) struct Delegation {
    pub(crate) session: Arc<dyn Session>,
    frames: Frames,
    tree: TreeState,
    /// Turns that ended before the input was taken.
    earlier: Vec<Ending>,
}

/// How a turn ended, with the text of its last round.
pub(crate) struct Ending {
    pub(crate) turn: TurnId,
    pub(crate) status: TurnStatus,
    pub(crate) text: String,
}

impl Delegation {
    pub(crate) fn options(from: impl Into<String>) -> OpenOptions {
        let mut options = OpenOptions::new(Origin::Agent { name: from.into() });
        options.children = true;
        options
    }

    /// The attachment must follow the whole tree.
    pub(crate) fn new(Attachment { session, snapshot, frames }: Attachment) -> Self {
        Self { session, frames, tree: TreeState::new(snapshot), earlier: Vec::new() }
    }

    /// Returns once the text is stored, so whoever follows an ancestor has seen the work begin.
    pub(crate) async fn give(&mut self, id: IntentId, text: String, steer: bool) -> Result<()> {
        self.session.submit(id.clone(), Input::Parts { parts: vec![Part::text(text)], steer });
        let mut submission = Submission::new(id);
        loop {
            let frame = self.step().await?;
            self.earlier.extend(self.ending(&frame));
            if !self.is_own(&frame) {
                continue;
            }
            match submission.apply(&frame.event) {
                Some(Step::Ended(End::Rejected(error) | End::NotRun(error))) => return Err(error),
                // Nobody watches that session to let its queue go on.
                Some(Step::Queued)
                    if submission.withdraw_if_paused(self.state(), &*self.session) => {}
                _ => {
                    if let Event::IntentAck { intent, .. } = &frame.event
                        && intent == submission.id()
                    {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// The next end of a turn, or none once the subtree has settled. `show` gets a line for each
    /// step.
    pub(crate) async fn next(
        &mut self,
        show: &mut (dyn FnMut(String) + Send),
    ) -> Result<Option<Ending>> {
        if !self.earlier.is_empty() {
            return Ok(Some(self.earlier.remove(0)));
        }
        while !self.tree.is_settled() {
            let frame = self.step().await?;
            if let Some(ending) = self.ending(&frame) {
                return Ok(Some(ending));
            }
            if let Some(line) = activity(&frame.event) {
                show(line);
            }
        }
        Ok(None)
    }

    /// How the last turn ended.
    pub(crate) async fn settle(&mut self, show: &mut (dyn FnMut(String) + Send)) -> Result<Ending> {
        let mut last = None;
        while let Some(ending) = self.next(show).await? {
            last = Some(ending);
        }
        last.ok_or_else(|| Error::new(Code::Interrupted, "it was stopped before it began"))
    }

    pub(crate) async fn step(&mut self) -> Result<Arc<Frame>> {
        let closed = || Error::new(Code::Closed, "its session closed first");
        let frame = self.frames.next().await.ok_or_else(closed)?;
        match &frame.event {
            // Only whole items matter here, so no second copy of a streaming text is built.
            Event::ItemDelta { .. } | Event::TextStored { .. } => {}
            Event::Notice { code: Code::SessionLost, text, .. } if self.is_own(&frame) => {
                return Err(Error::new(Code::SessionLost, text));
            }
            _ => self.tree.apply(&frame),
        }
        Ok(frame)
    }

    pub(crate) fn state(&self) -> &SessionState {
        self.tree.root()
    }

    /// A line for each piece of work that closing the session stops, to follow its answer.
    pub(crate) fn left_running(&self) -> String {
        let payloads = self.state().signals.values().flat_map(|kinds| kinds.values());
        let line = |payload| match View::deserialize(payload) {
            Ok(View::Progress { label, .. }) => {
                Some(format!("\n[Stopped when the agent ended: {label:.200}]"))
            }
            _ => None,
        };
        payloads.filter_map(line).collect()
    }

    fn is_own(&self, frame: &Frame) -> bool {
        frame.session == self.session.id()
    }

    fn ending(&self, frame: &Frame) -> Option<Ending> {
        let Event::TurnCompleted { turn, status, .. } = &frame.event else { return None };
        // A session that only waits for its own children has no turn for an interrupt to end.
        let is_halted = *status == TurnStatus::Interrupted && self.state().turn.is_none();
        (self.is_own(frame) || is_halted).then(|| {
            let text = last_words(self.state().items.iter(), *turn);
            Ending { turn: *turn, status: status.clone(), text }
        })
    }
}

/// What the model said in the last round of `turn`.
pub(crate) fn last_words<'a>(items: impl Iterator<Item = &'a Arc<Item>>, turn: TurnId) -> String {
    let mut round = 0;
    let mut texts = Vec::new();
    for item in items.filter(|item| item.turn == Some(turn)) {
        if item.round > round && matches!(item.body, Body::Assistant { .. } | Body::ToolCall(_)) {
            round = item.round;
            texts = Vec::new();
        }
        if let Body::Assistant { text } = &item.body {
            texts.push(text.as_str());
        }
    }
    texts.join("\n\n").trim().to_owned()
}

impl Ending {
    /// The answer, or else what happened instead, as words to follow the agent's name.
    pub(crate) fn answer(self) -> Result<String> {
        let (code, what) = match self.status {
            TurnStatus::Completed { stop: Stop::End } if !self.text.is_empty() => {
                return Ok(self.text);
            }
            TurnStatus::Completed { stop: Stop::Length } => {
                (Code::Limit, "it was cut off at the model's output limit".into())
            }
            TurnStatus::Completed { stop: Stop::Refusal } => (Code::Provider, "it refused".into()),
            TurnStatus::Interrupted => (Code::Interrupted, "it was interrupted".into()),
            TurnStatus::Failed { code, message, .. } => (code, format!("it failed: {message}")),
            _ => (Code::Provider, "it ended with nothing to say".into()),
        };
        if self.text.is_empty() {
            return Err(Error::new(code, what));
        }
        Err(Error::new(code, format!("{what}. Its last words:\n{}", self.text)))
    }
}

fn activity(event: &Event) -> Option<String> {
    let item = event.item()?;
    let line = match (&item.body, event) {
        (Body::ToolCall(call), _) if item.status == ItemStatus::Running => {
            format!("{:.64} {:.120}", call.name, call.label().subject)
        }
        (Body::Assistant { text }, Event::ItemCompleted { .. }) => format!("{:.120}", text.trim()),
        _ => return None,
    };
    line.lines().next().map(Into::into)
}

/// The start and the end of `text`, if all of it would crowd a model's window.
pub(crate) fn abridged(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    let head = text.floor_char_boundary(bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - bytes / 2);
    format!("{}\n[{} bytes are left out]\n{}", &text[..head], tail - head, &text[tail..])
}
