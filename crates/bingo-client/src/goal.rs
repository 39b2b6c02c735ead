//! A session's goal, as its plugin stores it and as clients set and read it.

use std::fmt;

use bingo_sdk::text::glimpse;
use bingo_sdk::{BlobId, Seq, SessionState, TurnId, UNFINISHED, View};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const PLUGIN: &str = "goal";
pub const KIND: &str = "state";

/// The model is told the objective again and again, so a long one keeps only its start.
const LONGEST_OBJECTIVE: usize = 4000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Goal {
    pub objective: String,
    /// The shell line that must exit with 0. Without one, the model says when the goal is met.
    pub check: Option<String>,
    /// A person on the session's machine gave the check, so it runs with no question.
    pub approved: bool,
    pub status: Status,
    /// What the model has said of the goal in this try: that it is met or blocked, and why.
    pub claim: Option<(Status, String)>,
    /// The tries that have ended. Each lasts until the model stops.
    pub tries: u32,
    /// How many of the latest tries changed nothing.
    pub idle_tries: u32,
    /// The frame after which this try began.
    pub since: Seq,
    /// How often the holder has died at the same point, and the hash of the last call by then.
    pub crashes: Option<(u32, BlobId)>,
    /// The turn in which it was met.
    pub met_in: Option<TurnId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Status {
    #[default]
    Open,
    Paused,
    Met,
    Blocked,
    OutOfBudget,
    Stalled,
    Failed,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Open => "open",
            Self::Paused => "paused",
            Self::Met => "met",
            Self::Blocked => "blocked",
            Self::OutOfBudget => "out of budget",
            Self::Stalled => "stalled",
            Self::Failed => "failed",
        })
    }
}

impl Goal {
    /// An open goal for a session that has come as far as `since`.
    pub fn new(objective: &str, check: Option<&str>, approved: bool, since: Seq) -> Self {
        let objective = match (objective.trim(), check) {
            ("", Some(check)) => format!("Make `{check}` pass."),
            (objective, _) => format!("{objective:.LONGEST_OBJECTIVE$}"),
        };
        Self { objective, check: check.map(Into::into), approved, since, ..Self::default() }
    }

    pub fn of(session: &SessionState) -> Option<Self> {
        session.extension(PLUGIN, KIND)
    }

    /// The goal, unless it was met and the session has gone on to other work.
    pub fn current(session: &SessionState) -> Option<Self> {
        let last_turn = session.items.iter().rev().find_map(|item| item.turn);
        Self::of(session).filter(|goal| goal.status != Status::Met || goal.met_in == last_turn)
    }

    pub fn is_open(&self) -> bool {
        self.status == Status::Open
    }

    /// The extension that stores it. Surfaces draw its `view` until it is met.
    pub fn payload(&self) -> Value {
        let mut payload = json!(self);
        if self.status != Status::Met {
            payload["view"] = json!(View::text(self.to_string()));
        }
        if self.is_open() {
            payload[UNFINISHED] = true.into();
        }
        payload
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Status::Open => write!(f, "Goal (try {})", self.tries + 1)?,
            status => write!(f, "Goal ({status})")?,
        }
        write!(f, ": {}", glimpse(&self.objective, 100))?;
        if let Some(check) = &self.check {
            write!(f, "\nCheck: {}", glimpse(check, 100))?;
        }
        Ok(())
    }
}
