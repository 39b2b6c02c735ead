//! A model that plays back replies from a list, for demos and tests.

mod files;
mod reply;

use std::collections::HashMap;
use std::str::FromStr;

use bingo_sdk::{
    Code, ContextView, Error, Message, ModelInfo, ModelStream, Part, Provider, Request, Result,
    SessionId, limits,
};
use parking_lot::Mutex;

pub(crate) use self::files::ScriptFiles;
use self::reply::Reply;

pub(crate) const ID: &str = "script";
const WINDOW: u64 = 200_000;
const SHAPE: &str = r#"write a JSON list of replies, like [{"text": "Hello."}]"#;

/// Answers each request with its next reply, and repeats the last. Its provider id is `script`,
/// and it serves any model name.
///
/// If the first request's history ends in the script's opening replies, another process played
/// those, and it carries on after them. A script that was played to its end starts again.
///
/// Replies with a `when` are set apart for sub-agents, each of which keeps its own place in them.
#[derive(Debug)]
pub(crate) struct Script {
    replies: Vec<Reply>,
    /// The place of the next reply, once there has been a request.
    next: Mutex<Option<usize>>,
    asides: Vec<Reply>,
    next_aside: Mutex<HashMap<SessionId, usize>>,
}

impl Script {
    fn checked(parsed: serde_json::Result<Vec<Reply>>) -> Result<Self> {
        let invalid = |message: String| Error::new(Code::Config, message).hint(SHAPE);
        let replies = parsed.map_err(|error| invalid(error.to_string()))?;
        let (asides, replies): (Vec<_>, _) = replies.into_iter().partition(|it| it.when.is_some());
        if replies.is_empty() {
            return Err(invalid("a script needs at least one reply with no `when`".into()));
        }
        Ok(Self { replies, next: Mutex::default(), asides, next_aside: Mutex::default() })
    }

    fn aside(&self, request: &Request) -> Option<ModelStream> {
        if self.asides.is_empty() {
            return None;
        }
        let messages = request.context.messages();
        let Message::User(first) = messages.first()? else { return None };
        let first = Part::plain_text(first);
        let when = self.asides.iter().flat_map(|it| &it.when).find(|when| first.contains(*when))?;
        let own: Vec<_> = self.asides.iter().filter(|it| it.when.as_ref() == Some(when)).collect();
        let rounds = messages.iter().filter(|it| matches!(it, Message::Assistant(_))).count();
        let mut places = self.next_aside.lock();
        let next = places.entry(request.session).or_insert(rounds);
        let place = *next;
        *next += 1;
        Some(own[place.min(own.len() - 1)].play(place))
    }

    fn place_after(&self, context: &ContextView) -> usize {
        let messages = context.messages();
        let rounds: Vec<_> = (messages.iter())
            .filter_map(|message| match message {
                Message::Assistant(blocks) => Some(blocks),
                Message::User(_) => None,
            })
            .collect();
        let kept: Vec<_> = self.replies.iter().enumerate().filter(|(_, r)| r.is_kept()).collect();
        let ends_with = |played: &usize| {
            let recent = &rounds[rounds.len() - played..];
            kept.iter().zip(recent).all(|((_, reply), blocks)| reply.gave(blocks))
        };
        let played = (1..=kept.len().min(rounds.len())).rev().find(ends_with);
        played.map_or(0, |played| (kept[played - 1].0 + 1) % self.replies.len())
    }
}

impl FromStr for Script {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self> {
        limits::check_values(json.as_bytes())?;
        limits::check_nesting(json.as_bytes())?;
        Self::checked(serde_json::from_str(json))
    }
}

impl Provider for Script {
    fn id(&self) -> &str {
        ID
    }

    fn model(&self, _name: &str) -> Result<ModelInfo> {
        Ok(ModelInfo::new(WINDOW))
    }

    fn stream(&self, request: Request) -> ModelStream {
        if let Some(aside) = self.aside(&request) {
            return aside;
        }
        let mut next = self.next.lock();
        let place = next.unwrap_or_else(|| self.place_after(&request.context));
        *next = Some(place + 1);
        self.replies[place.min(self.replies.len() - 1)].play(place)
    }
}
