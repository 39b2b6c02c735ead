//! Following one intent through its session's frames, to its end.

use bingo_sdk::{
    Body, Error, Event, Intent, IntentId, Origin, Outcome, Session, SessionState, TreeState,
    TurnId, TurnStatus,
};

/// What has become of an intent. Work that its turn left in the background may wake the model
/// again, and then that later turn counts as its own.
#[derive(Clone, Debug)]
pub struct Submission {
    id: IntentId,
    turn: Option<TurnId>,
    end: Option<End>,
    /// A turn that no person starts counts as its own.
    follows_on: bool,
    /// The failure that paused the queue, once the input has been withdrawn because of it.
    pause: Option<Error>,
}

/// How an intent ended.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// It needed no turn.
    Applied,
    Rejected(Error),
    /// It was taken back from a paused queue. The error says so, and why the queue is paused.
    NotRun(Error),
    Turn(TurnStatus),
}

/// What an event meant for a [`Submission`].
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Queued,
    /// A turn that follows from its own has begun, so its earlier end no longer counts.
    Woken,
    Ended(End),
}

impl Submission {
    pub fn new(id: IntentId) -> Self {
        Self { id, turn: None, end: None, follows_on: false, pause: None }
    }

    /// Stands for the input of work that was begun earlier, and is now in `turn` or between turns.
    pub fn earlier(turn: Option<TurnId>) -> Self {
        Self { turn, follows_on: true, ..Self::new(IntentId::generate()) }
    }

    pub fn id(&self) -> &IntentId {
        &self.id
    }

    /// The latest turn that follows from it.
    pub fn turn(&self) -> Option<TurnId> {
        self.turn
    }

    pub fn end(&self) -> Option<&End> {
        self.end.as_ref()
    }

    /// Takes an event of the session that the intent was sent to.
    pub fn apply(&mut self, event: &Event) -> Option<Step> {
        let end = match event {
            Event::IntentAck { intent, outcome } if *intent == self.id => match outcome {
                Outcome::Queued => return Some(Step::Queued),
                Outcome::TurnStarted { turn } => return self.join(*turn),
                Outcome::Applied if self.turn.is_none() => End::Applied,
                Outcome::Rejected { code, message } => match &self.pause {
                    Some(pause) => End::NotRun(not_run(pause)),
                    None => End::Rejected(Error::new(code.clone(), message)),
                },
                _ => return None,
            },
            Event::TurnStarted { turn, inputs, .. } if inputs.contains(&self.id) => {
                return self.join(*turn);
            }
            Event::TurnStarted { turn, origin, .. } if self.follows_on && !is_user(origin) => {
                self.turn = Some(*turn);
                self.end = None;
                return Some(Step::Woken);
            }
            // Input that steers joins a turn that it did not start.
            Event::ItemCompleted { item }
                if item.intent.as_ref() == Some(&self.id)
                    && matches!(item.body, Body::User { .. }) =>
            {
                return self.join(item.turn?);
            }
            Event::TurnCompleted { turn, status, .. } if self.turn == Some(*turn) => {
                End::Turn(status.clone())
            }
            _ => return None,
        };
        self.end = Some(end.clone());
        Some(Step::Ended(end))
    }

    fn join(&mut self, turn: TurnId) -> Option<Step> {
        self.turn = Some(turn);
        self.follows_on = true;
        None
    }

    /// Whether it has ended, and nothing that it started can wake the model again.
    pub fn is_over(&self, tree: &TreeState) -> bool {
        let is_overtaken = tree.root().turn.as_ref().is_some_and(|turn| is_user(&turn.origin));
        self.end.is_some() && (self.turn.is_none() || tree.is_settled() || is_overtaken)
    }

    /// For a client that cannot let a paused queue go on: takes the input back if it waits in one,
    /// and says whether it did. It then ends as [`End::NotRun`].
    pub fn withdraw_if_paused(&mut self, state: &SessionState, session: &dyn Session) -> bool {
        let Some(pause) = state.pause_holding(&self.id) else { return false };
        self.pause = Some(pause.clone());
        session.send(IntentId::generate(), Intent::Withdraw(self.id.clone()));
        true
    }
}

fn not_run(pause: &Error) -> Error {
    let message = format!("the prompt did not run, since the queue is paused: {pause}");
    Error::new(pause.code.clone(), message).hint("send it again")
}

fn is_user(origin: &Origin) -> bool {
    matches!(origin, Origin::User { .. })
}
