//! What a post means, and how posts are put to a model.

use std::collections::VecDeque;

use bingo_sdk::syntax::slash;
use bingo_sdk::{Body, IntentId, Item, ItemId, Origin, Part, SessionId};

use crate::delegation::abridged;

const LONGEST_POST: usize = 12 << 10;
const DIGEST_BYTES: usize = 28 << 10;

pub(super) struct Post<'a> {
    pub(super) item: &'a Item,
    pub(super) origin: &'a Origin,
    pub(super) text: String,
}

pub(super) enum Meaning<'a> {
    Join(SessionId),
    Leave(SessionId),
    Invite(&'a str),
    Dismiss(&'a str),
    Words,
}

/// The id of a post of the `room` tool. No model chooses it, so no text can pass for a join.
pub(super) fn intent(action: &str, session: SessionId, call: ItemId) -> IntentId {
    format!("room:{action}:{session}:{call}").into()
}

/// What a person's `/invite NAME` or `/dismiss NAME` asks for.
pub(super) fn order(text: &str) -> Option<Meaning<'_>> {
    let (command, name) = slash(text)?;
    let name = name.trim_start_matches('@');
    match &*command.to_lowercase() {
        "invite" => Some(Meaning::Invite(name)),
        "dismiss" => Some(Meaning::Dismiss(name)),
        _ => None,
    }
}

impl<'a> Post<'a> {
    pub(super) fn of(item: &'a Item) -> Option<Self> {
        let Body::User { parts, origin } = &item.body else { return None };
        Some(Self { item, origin, text: Part::plain_text(parts) })
    }

    pub(super) fn author(&self) -> &str {
        match self.origin {
            Origin::User { name, .. }
            | Origin::Agent { name }
            | Origin::Tool { name }
            | Origin::Proactive { name, .. } => name,
            _ => "bingo",
        }
    }

    pub(super) fn is_by_a_person(&self) -> bool {
        matches!(self.origin, Origin::User { .. })
    }

    pub(super) fn is_by_agent(&self, agent: &str) -> bool {
        matches!(self.origin, Origin::Agent { name } if name == agent)
    }

    pub(super) fn meaning(&self) -> Meaning<'_> {
        let intent = self.item.intent.as_ref().map_or("", IntentId::as_str);
        let of = |start| intent.strip_prefix(start)?.split(':').next()?.parse().ok();
        let meaning = if self.is_by_a_person() {
            order(&self.text)
        } else {
            of("room:join:").map(Meaning::Join).or(of("room:leave:").map(Meaning::Leave))
        };
        meaning.unwrap_or(Meaning::Words)
    }
}

/// The newest posts that fit in a message.
#[derive(Default)]
pub(super) struct Digest {
    lines: VecDeque<String>,
    bytes: usize,
    left_out: usize,
}

impl Digest {
    pub(super) fn push(&mut self, post: &Post<'_>) {
        let kind = if post.is_by_a_person() { " (person)" } else { "" };
        // Indented, so that no line of a post can pass for another's.
        let text = abridged(&post.text, LONGEST_POST).replace('\n', "\n  ");
        let line = format!("{:.64}{kind}: {text}", post.author());
        self.bytes += line.len();
        self.lines.push_back(line);
        while self.bytes > DIGEST_BYTES && self.lines.len() > 1 {
            self.bytes -= self.lines.pop_front().map_or(0, |line| line.len());
            self.left_out += 1;
        }
    }

    pub(super) fn text(mut self) -> String {
        if self.left_out > 0 {
            self.lines.push_front(format!("[{} earlier posts are left out]", self.left_out));
        }
        self.lines.make_contiguous().join("\n")
    }
}
