//! Who is in a room. Only the room's own plugin writes it, as it goes through the posts.

use bingo_sdk::{Seq, SessionId, SessionState, View};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::PLUGIN;
use crate::names;

pub(super) const KIND: &str = "roster";
pub(super) const MOST_MEMBERS: usize = 256;
/// How often agents may wake each other between two posts of a person.
pub(super) const MOST_WAKES: u32 = 12;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Roster {
    pub(super) members: Vec<Member>,
    /// The last post that has been dealt with.
    pub(super) through: Seq,
    /// How often agents have named each other since a person posted.
    pub(super) wakes: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Member {
    pub(super) name: String,
    /// A person has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) session: Option<SessionId>,
    /// It is the room's child, and its answers are posted.
    pub(super) invited: bool,
    /// The last post that it was woken with.
    pub(super) seen: Seq,
}

impl Roster {
    pub(super) fn of(room: &SessionState) -> Self {
        room.extension(PLUGIN, KIND).unwrap_or_default()
    }

    pub(super) fn payload(&self) -> Value {
        let row = |member: &Member| {
            let kind = if member.session.is_some() { "agent" } else { "person" };
            vec![member.name.clone(), kind.into()]
        };
        let header = vec!["Member".into(), "Is".into()];
        let rows = self.members.iter().map(row);
        let mut payload = json!(self);
        payload["view"] = json!(View::Table { header, rows: rows.collect() });
        payload
    }

    pub(super) fn named(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| names::same(&member.name, name))
    }

    pub(super) fn of_session(&self, session: SessionId) -> Option<&Member> {
        self.members.iter().find(|member| member.session == Some(session))
    }

    pub(super) fn admits(&self, name: &str) -> bool {
        self.members.len() < MOST_MEMBERS && self.named(name).is_none()
    }

    /// Says whether there was a place for it.
    pub(super) fn add(&mut self, name: &str, session: Option<SessionId>, invited: bool) -> bool {
        let admitted = self.admits(name) && session.is_none_or(|id| self.of_session(id).is_none());
        if admitted {
            self.members.push(Member { name: name.into(), session, invited, seen: 0 });
        }
        admitted
    }
}
