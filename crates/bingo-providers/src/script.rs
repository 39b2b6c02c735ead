//! A model that plays back replies from a list, for demos and tests.

mod files;
mod reply;

use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use bingo_sdk::{
    Code, ContextView, Error, Message, ModelInfo, ModelStream, Provider, Request, Result, limits,
};
use serde_json::Value;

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
#[derive(Debug)]
pub struct Script {
    replies: Vec<Reply>,
    /// The place of the next reply, once there has been a request.
    next: Mutex<Option<usize>>,
}

impl Script {
    /// Takes a list of replies, as described in `docs/models.md`.
    pub fn new(replies: Value) -> Result<Self> {
        Self::checked(serde_json::from_value(replies))
    }

    fn checked(parsed: serde_json::Result<Vec<Reply>>) -> Result<Self> {
        let invalid = |message: String| Error::new(Code::Config, message).hint(SHAPE);
        let replies = parsed.map_err(|error| invalid(error.to_string()))?;
        if replies.is_empty() {
            return Err(invalid("a script needs at least one reply".into()));
        }
        Ok(Self { replies, next: Mutex::default() })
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
        limits::check_nesting(json.as_bytes())?;
        Self::checked(serde_json::from_str(json))
    }
}

impl Provider for Script {
    fn id(&self) -> &str {
        ID
    }

    fn model(&self, _name: &str) -> Result<ModelInfo> {
        Ok(ModelInfo { window: WINDOW })
    }

    fn stream(&self, request: Request) -> ModelStream {
        let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
        let place = next.unwrap_or_else(|| self.place_after(&request.context));
        *next = Some(place + 1);
        self.replies[place.min(self.replies.len() - 1)].play(place)
    }
}
