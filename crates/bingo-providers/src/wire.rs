//! The three wires. Each turns a [`Prompt`] into a request, and server-sent events into a reply.
//! Nothing under here touches the network.

mod anthropic;
mod author;
mod chat;
mod finish;
#[cfg(test)]
mod fuzz;
mod prompt;
mod reader;
mod reply;
mod responses;
mod surrogates;

use std::collections::BTreeMap;

use bingo_sdk::{Code, Error, ModelError, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub(crate) use self::finish::{finish_reason, with_calls};
pub(crate) use self::prompt::Prompt;
pub(crate) use self::reader::Reader;
use self::reply::Reply;
pub(crate) use self::reply::Searches;
use crate::config::Quirk;
pub(crate) use crate::config::Wire;
use crate::failure;

/// Reads the events of one reply.
trait Decoder: Send {
    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<(), ModelError>;

    /// Ends the blocks that only the end of the reply can end.
    fn close(&mut self, _reply: &mut Reply) {}
}

impl Wire {
    /// The path to post to, under a base that may already hold some of it.
    pub(crate) fn path(self, base: &str) -> String {
        let base = base.trim_end_matches('/');
        let under = |route: &str| format!("{}{route}", base.strip_suffix(route).unwrap_or(base));
        match self {
            Self::Anthropic if base.ends_with("/v1") => under("/messages"),
            Self::Anthropic => under("/v1/messages"),
            Self::Responses => under("/responses"),
            Self::Chat => under("/chat/completions"),
        }
    }

    pub(crate) fn encode(self, prompt: &Prompt) -> Result<Vec<u8>> {
        match self {
            Self::Anthropic => {
                with_extras(&anthropic::request(prompt), prompt, anthropic::search_tool())
            }
            Self::Responses => {
                with_extras(&responses::request(prompt), prompt, json!({"type": "web_search"}))
            }
            Self::Chat => with_extras(&chat::request(prompt), prompt, Value::Null),
        }
        .map_err(|error| Error::new(Code::Internal, format!("cannot encode a request: {error}")))
    }

    /// Takes the prompt, so that the session's history is let go before the reply comes.
    pub(crate) fn reader(self, prompt: Prompt) -> Reader {
        let decoder: Box<dyn Decoder> = match self {
            Self::Anthropic => Box::new(anthropic::Events::default()),
            Self::Responses => Box::new(responses::Events::default()),
            Self::Chat => Box::new(chat::Chunks::new(prompt.has(Quirk::ReportsCost))),
        };
        Reader::new(decoder, Reply::new(prompt.author, prompt.model.price))
    }
}

fn with_extras(
    request: &impl Serialize,
    prompt: &Prompt,
    search_tool: Value,
) -> serde_json::Result<Vec<u8>> {
    let extra = &prompt.model.extra_body;
    let without = &prompt.adaptations.without;
    if extra.is_empty() && without.is_empty() && !prompt.searches {
        return serde_json::to_vec(request);
    }
    let mut request = serde_json::to_value(request)?;
    if prompt.searches {
        request["tools"] = json!([search_tool]);
    }
    for path in without {
        let (parent, name) = match path.split_once('.') {
            Some((parent, name)) => (request.get_mut(parent), name),
            None => (Some(&mut request), path.as_str()),
        };
        if let Some(fields) = parent.and_then(Value::as_object_mut) {
            fields.shift_remove(name);
        }
    }
    for (key, value) in extra {
        request[key] = value.clone();
    }
    serde_json::to_vec(&request)
}

/// See [`Sent::fields`](crate::adaptation::Sent::fields).
pub(crate) fn fields(request: &[u8]) -> BTreeMap<String, Option<u64>> {
    type Object<'a> = BTreeMap<String, &'a RawValue>;
    let mut paths = BTreeMap::new();
    for (name, value) in serde_json::from_slice::<Object<'_>>(request).unwrap_or_default() {
        let inner = serde_json::from_str::<Object<'_>>(value.get()).unwrap_or_default();
        paths.extend(inner.keys().map(|inner| (format!("{name}.{inner}"), None)));
        paths.insert(name, value.get().parse().ok());
    }
    paths
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ModelError> {
    serde_json::from_str(json).map_err(failure::malformed)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_anthropic_wire_adds_a_version_and_no_route_is_doubled() {
        for base in ["/", "/v1", "/v1/", "/v1/messages"] {
            assert_eq!(Wire::Anthropic.path(base), "/v1/messages");
        }
        assert_eq!(Wire::Responses.path("/"), "/responses");
        for base in ["/v1beta/openai/", "/v1beta/openai/chat/completions"] {
            assert_eq!(Wire::Chat.path(base), "/v1beta/openai/chat/completions");
        }
    }
}
