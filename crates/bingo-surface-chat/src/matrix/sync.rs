//! Follows `/sync`. The cursor moves only with the arrivals before it, and a gap is filled first.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Matrix;
use super::reading::{ENCRYPTED, Room, replied_to};
use crate::json::list;
use crate::platform::{Action, Arrival, Audience, Fault, Inbox};

const POLL_MS: &str = "25000";
/// Events a room in one answer.
const PAGE: usize = 50;
/// How far before the bot's join its invitation is looked for, in events.
const INVITATION_DEPTH: usize = 500;
/// Strangers can invite without end, so only their latest invitations are kept.
const INVITATIONS_KEPT: usize = 100;

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// A position means nothing to another account.
    account: String,
    since: Option<String>,
    /// Rooms and who invited to each. `/sync` tells of one once, and they may be admitted later.
    invitations: Vec<(String, String)>,
}

pub(super) struct Follower<'a> {
    matrix: &'a Matrix,
    inbox: &'a dyn Inbox,
    bot: &'a str,
    cursor: Cursor,
    members: HashMap<String, Value>,
    /// Encrypted rooms in which an admitted user has been told so.
    warned: HashSet<String>,
}

impl<'a> Follower<'a> {
    pub(super) fn new(matrix: &'a Matrix, inbox: &'a dyn Inbox, bot: &'a str) -> Self {
        let stored = serde_json::from_value::<Cursor>(inbox.cursor()).ok();
        let cursor = stored
            .filter(|cursor| cursor.account == bot)
            .unwrap_or_else(|| Cursor { account: bot.to_owned(), ..Cursor::default() });
        Self { matrix, inbox, bot, cursor, members: HashMap::new(), warned: HashSet::new() }
    }

    pub(super) async fn run(mut self) -> Result<(), Fault> {
        self.step("0").await?;
        self.inbox.connected(self.bot);
        loop {
            self.accept_invitations().await?;
            self.step(POLL_MS).await?;
        }
    }

    async fn step(&mut self, timeout: &str) -> Result<(), Fault> {
        let since = self.cursor.since.clone();
        let filter = sync_filter(if since.is_some() { PAGE } else { 1 }).to_string();
        let mut query = vec![("filter", filter.as_str()), ("timeout", timeout)];
        query.extend(since.as_deref().map(|since| ("since", since)));
        let batch = self.matrix.api.get(&["v3", "sync"], &query).await?;
        let next = batch["next_batch"].as_str();
        let next = next.ok_or_else(|| Fault::Unreachable("/sync gave no next_batch".into()))?;

        let mut arrivals = Vec::new();
        // What was said before bingo first ran is not for it.
        if let Some(since) = &since {
            for (room, update) in rooms(&batch, "join") {
                match self.read(room, &update["timeline"], since).await {
                    Ok(read) => arrivals.extend(read),
                    Err(Fault::Refused(why)) => {
                        self.inbox.log(&format!("cannot read {room}: {why}"));
                    }
                    Err(fault) => return Err(fault),
                }
            }
        }
        self.note_invitations(&batch);
        self.cursor.since = Some(next.to_owned());
        self.inbox.accept(arrivals, Some(json!(self.cursor))).await
    }

    fn note_invitations(&mut self, batch: &Value) {
        let invitations = &mut self.cursor.invitations;
        for (room, _) in ["join", "leave", "invite"].into_iter().flat_map(|is| rooms(batch, is)) {
            invitations.retain(|(known, _)| known != room);
        }
        for (room, update) in rooms(batch, "invite") {
            let state = list(&update["invite_state"]["events"]);
            let invitation = state.iter().rfind(|event| becomes(event, self.bot, "invite"));
            let Some(inviter) = invitation.and_then(|event| event["sender"].as_str()) else {
                continue;
            };
            if !self.inbox.admits(inviter) {
                self.inbox
                    .log(&format!("{inviter} invited the bot to {room}, and is not in `allow`"));
            }
            invitations.push((room.clone(), inviter.to_owned()));
        }
        let mut excess = invitations.len().saturating_sub(INVITATIONS_KEPT);
        invitations.retain(|(_, inviter)| {
            let dropped = excess > 0 && !self.inbox.admits(inviter);
            excess -= usize::from(dropped);
            !dropped
        });
    }

    async fn accept_invitations(&mut self) -> Result<(), Fault> {
        let admitted = |(_, inviter): &mut (String, String)| self.inbox.admits(inviter);
        // The stored cursor keeps them until the next step, so a fault here loses none.
        let invitations: Vec<_> = self.cursor.invitations.extract_if(.., admitted).collect();
        for (room, _) in invitations {
            match self.matrix.join(&room).await {
                Err(Fault::Refused(why)) => self.inbox.log(&format!("cannot join {room}: {why}")),
                other => other?,
            }
        }
        Ok(())
    }

    async fn read(
        &mut self,
        id: &str,
        timeline: &Value,
        since: &str,
    ) -> Result<Vec<Arrival>, Fault> {
        let events = self.unseen(id, timeline, since).await?;
        if events.iter().any(|event| event["type"] == "m.room.member") {
            self.members.remove(id);
        }
        let mut arrivals = Vec::new();
        for event in events.iter().filter(|event| event["sender"] != self.bot) {
            if !self.members.contains_key(id) {
                let path = ["v3", "rooms", id, "joined_members"];
                let members = self.matrix.api.get(&path, &[]).await?["joined"].take();
                self.members.insert(id.to_owned(), members);
            }
            let room = Room { id, bot: self.bot, members: &self.members[id] };
            let answers_bot = !room.is_direct() && self.answers_bot(id, event).await?;
            arrivals.extend(room.read(event, answers_bot));
        }
        self.warn_of_encryption(id, &mut arrivals);
        Ok(arrivals)
    }

    /// Whom an encrypted message names cannot be known, so the first is taken to be for the bot.
    fn warn_of_encryption(&mut self, room: &str, arrivals: &mut [Arrival]) {
        for Arrival { sender, action, .. } in arrivals {
            if let Action::Unreadable { why, audience } = action
                && why == ENCRYPTED
                && self.inbox.admits(&sender.id)
                && self.warned.insert(room.to_owned())
            {
                self.inbox.log(&format!("{room} is encrypted, so its messages cannot be read"));
                if *audience != Audience::Direct {
                    *audience = Audience::Addressed;
                }
            }
        }
    }

    async fn answers_bot(&self, room: &str, event: &Value) -> Result<bool, Fault> {
        let Some(id) = replied_to(event) else { return Ok(false) };
        match self.matrix.api.get(&["v3", "rooms", room, "event", id], &[]).await {
            Ok(answered) => Ok(answered["sender"] == self.bot),
            Err(Fault::Refused(_)) => Ok(false),
            Err(fault) => Err(fault),
        }
    }

    /// The room's events after `since` or, if the bot has just joined, after its invitation.
    async fn unseen(&self, room: &str, timeline: &Value, since: &str) -> Result<Vec<Value>, Fault> {
        let mut newest_first: Vec<_> = list(&timeline["events"]).iter().rev().cloned().collect();
        let earlier = timeline["prev_batch"].as_str().filter(|_| timeline["limited"] == true);
        let mut earlier = earlier.map(str::to_owned);
        let filter = event_filter(PAGE).to_string();
        let mut join = None;
        let mut searched = 0;
        loop {
            for (index, event) in newest_first.iter().enumerate().skip(searched) {
                if join.is_none() && becomes(event, self.bot, "join") {
                    join = Some(index);
                } else if join.is_some() && becomes(event, self.bot, "invite") {
                    return Ok(newest_first.drain(..=index).rev().collect());
                }
            }
            searched = newest_first.len();
            let in_reach = join.is_none_or(|join| searched - join < INVITATION_DEPTH);
            let Some(from) = earlier.take().filter(|_| in_reach) else {
                newest_first.truncate(join.map_or(searched, |join| join + 1));
                return Ok(newest_first.into_iter().rev().collect());
            };
            let limit = PAGE.to_string();
            let mut query =
                vec![("dir", "b"), ("from", &from), ("filter", &filter), ("limit", &limit)];
            query.extend(join.is_none().then_some(("to", since)));
            let page = self.matrix.api.get(&["v3", "rooms", room, "messages"], &query).await?;
            newest_first.extend_from_slice(list(&page["chunk"]));
            earlier = page["end"].as_str().filter(|end| *end != from).map(str::to_owned);
        }
    }
}

/// A change of name or picture repeats the membership, and is no change of it.
fn becomes(event: &Value, user: &str, membership: &str) -> bool {
    event["type"] == "m.room.member"
        && event["state_key"] == user
        && event["content"]["membership"] == membership
        && event["unsigned"]["prev_content"]["membership"] != membership
}

fn rooms<'a>(
    batch: &'a Value,
    is: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    batch["rooms"][is].as_object().into_iter().flatten()
}

fn event_filter(limit: usize) -> Value {
    let types = ["m.room.message", "m.room.encrypted", "m.reaction", "m.room.member"];
    json!({"types": types, "limit": limit})
}

fn sync_filter(limit: usize) -> Value {
    let none = json!({"not_types": ["*"]});
    let state = json!({"not_types": ["*"], "lazy_load_members": true});
    json!({
        "presence": none,
        "account_data": none,
        "room": {
            "timeline": event_filter(limit),
            "state": state,
            "ephemeral": none,
            "account_data": none,
        },
    })
}
