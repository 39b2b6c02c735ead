//! What is stored of a conversation. It is written whole, so its parts always agree.

use std::collections::{BTreeMap, VecDeque};

use bingo_sdk::{Interaction, Seq, SessionId};
use serde::{Deserialize, Serialize};

use crate::platform::{Arrival, Place, Sent};

/// How many arrivals are known again if the platform repeats them.
const REMEMBERED: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) place: Place,
    /// The session that it follows.
    #[serde(rename = "seat")]
    pub(crate) position: Option<Position>,
    /// Its own session, while it is attached to another.
    pub(crate) home: Option<Position>,
    /// Its session may have more to say, so a restart opens it.
    pub(crate) awake: bool,
    /// Arrivals that no session has acknowledged.
    pub(crate) waiting: VecDeque<Arrival>,
    /// The ids of the latest arrivals that were served.
    served: VecDeque<String>,
    /// Undelivered messages that no replay would bring back.
    pub(crate) notes: Vec<Note>,
    /// What the platform shows of the notes and of the frames past the position's `since`, by key.
    pub(crate) shown: BTreeMap<String, Vec<Shown>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) session: SessionId,
    /// Everything up to this frame has been delivered.
    pub(crate) since: Seq,
    /// The questions that were open at `since`.
    pub(crate) asked: Vec<Interaction>,
    /// It was joined with `/attach`.
    pub(crate) attached: bool,
}

impl Position {
    pub(crate) fn own(session: SessionId) -> Self {
        Self { session, since: 0, asked: Vec::new(), attached: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) key: String,
    pub(crate) text: String,
}

/// One part of a message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shown {
    pub(crate) sent: Option<Sent>,
    /// Of the post that it shows, if that is known.
    pub(crate) digest: Option<String>,
    /// How often it was gone and had to be sent anew.
    pub(crate) losses: u32,
    /// It was refused for good, and the chat was told.
    pub(crate) missed: bool,
    /// Its markup was refused, in a post whose `streaming` was this. What was wrong with a draft
    /// may be right in the end.
    #[serde(skip)]
    pub(crate) plain_when: Option<bool>,
}

impl Record {
    pub(crate) fn new(place: Place) -> Self {
        Self {
            place,
            position: None,
            home: None,
            awake: false,
            waiting: VecDeque::new(),
            served: VecDeque::new(),
            notes: Vec::new(),
            shown: BTreeMap::new(),
        }
    }

    pub(crate) fn is_attached(&self) -> bool {
        self.position.as_ref().is_some_and(|position| position.attached)
    }

    /// Ignores an arrival that came before.
    pub(crate) fn admit(&mut self, arrival: Arrival) {
        let mut known = self.waiting.iter().map(|waiting| &waiting.id).chain(&self.served);
        if !known.any(|id| *id == arrival.id) {
            self.waiting.push_back(arrival);
        }
    }

    pub(crate) fn serve(&mut self, id: &str) {
        let at = self.waiting.iter().position(|arrival| arrival.id == id);
        self.served.extend(at.and_then(|at| self.waiting.remove(at)).map(|arrival| arrival.id));
        if self.served.len() > REMEMBERED {
            self.served.pop_front();
        }
    }

    pub(crate) fn tell(&mut self, key: String, text: String) {
        if self.notes.iter().all(|note| note.key != key) {
            self.notes.push(Note { key, text });
        }
    }

    /// The platform's ids for the parts of one message.
    pub(crate) fn messages(&self, key: &str) -> impl Iterator<Item = &str> {
        let parts = self.shown.get(key).into_iter().flatten();
        parts.filter_map(|part| Some(part.sent.as_ref()?.id.as_str()))
    }
}
