//! JSON-RPC's envelopes: what a message asks for, and the text that answers it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use bingo_sdk::{Code, Error, Frame, SessionId, limits};
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde::{Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::fault::{Fault, invalid, too_long};

/// The most requests in one batch.
pub(crate) const BATCH: usize = 1024;

/// Kept as it was written, so that a number of any size comes back the same.
pub(crate) type Id = Box<RawValue>;

/// One request or response, in any of the protocols.
pub(crate) enum Envelope<'a> {
    /// A notification has no `id`, and gets no response. The params are JSON.
    Request { id: Option<Id>, method: String, params: &'a str },
    /// An error has no `result`.
    Response { id: Id, result: Option<Value> },
    /// An invalid message. It is answered even if it has no usable id, and then under `null`.
    Refused { id: Id, fault: Fault },
}

/// What came as one line or frame.
pub(crate) struct Message<'a> {
    pub(crate) is_batch: bool,
    pub(crate) envelopes: Vec<Envelope<'a>>,
}

impl<'a> Message<'a> {
    /// Gives `None` for a blank message. A message past the size limit may be passed in cut short,
    /// as long as what is left is still past the limit.
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        // Some runtimes begin what they write to a pipe with a byte order mark.
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        if bytes.len() <= limits::MESSAGE && bytes.trim_ascii().is_empty() {
            return None;
        }
        let refuse = |fault| Self::of(Envelope::refused(leading_id(bytes), fault));
        Some(Self::from_json(bytes).unwrap_or_else(refuse))
    }

    fn of(envelope: Envelope<'a>) -> Self {
        Self { is_batch: false, envelopes: vec![envelope] }
    }

    fn from_json(json: &'a [u8]) -> Result<Self, Fault> {
        if json.len() > limits::MESSAGE {
            return Err(Fault::past_limit(too_long()));
        }
        limits::check_values(json).map_err(Fault::past_limit)?;
        let text = str::from_utf8(json)
            .map_err(|error| Fault::unparsable(format!("the message is not UTF-8: {error}")))?;
        let not_json = |error| Fault::unparsable(format!("the message is not JSON: {error}"));
        if !text.trim_ascii_start().starts_with('[') {
            let single: &RawValue = serde_json::from_str(text).map_err(not_json)?;
            return Ok(Self::of(Envelope::from_json(single)));
        }
        // Counted first, so that refusing a huge batch takes no memory.
        match serde_json::from_str::<Vec<IgnoredAny>>(text).map_err(not_json)?.len() {
            0 => Err(Fault::invalid_request("the batch is empty")),
            1..=BATCH => {
                let members: Vec<&RawValue> = serde_json::from_str(text).map_err(not_json)?;
                Ok(Self {
                    is_batch: true,
                    envelopes: members.into_iter().map(Envelope::from_json).collect(),
                })
            }
            _ => {
                let message = format!("the batch is past the limit of {BATCH} requests");
                Err(Fault::past_limit(Error::new(Code::Limit, message).hint("split it")))
            }
        }
    }
}

impl<'a> Envelope<'a> {
    /// For a protocol that has no batches.
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut message = Message::parse(bytes)?;
        if message.is_batch {
            let fault = Fault::invalid_request("this protocol has no batches");
            return Some(Self::refused(None, fault));
        }
        message.envelopes.pop()
    }

    fn from_json(json: &'a RawValue) -> Self {
        let Ok(fields) = serde_json::from_str::<HashMap<String, &RawValue>>(json.get()) else {
            return Self::refused(None, Fault::invalid_request("the request is not an object"));
        };
        let id = fields.get("id").map(|&id| id.to_owned());
        let text = |name| serde_json::from_str::<String>(fields.get(name)?.get()).ok();
        if id.as_deref().is_some_and(|id| !is_id(id)) {
            return Self::refused(None, Fault::invalid_request("`id` is not a string or a number"));
        }
        if text("jsonrpc").as_deref() != Some("2.0") {
            return Self::refused(id, Fault::invalid_request(r#"`jsonrpc` is not "2.0""#));
        }
        if let Err(error) = limits::check_nesting(json.get().as_bytes()) {
            return Self::refused(id, Fault::past_limit(error));
        }
        match (text("method"), id) {
            (Some(method), id) => {
                let params =
                    fields.get("params").map(|params| params.get()).filter(|&json| json != "null");
                Self::Request { id, method, params: params.unwrap_or("{}") }
            }
            (None, Some(id)) if fields.contains_key("result") || fields.contains_key("error") => {
                let result =
                    fields.get("result").and_then(|it| serde_json::from_str(it.get()).ok());
                Self::Response { id, result }
            }
            (None, id) => Self::refused(id, Fault::invalid_request("`method` is not a string")),
        }
    }

    pub(crate) fn refused(id: Option<Id>, fault: Fault) -> Self {
        Self::Refused { id: id.unwrap_or_else(|| RawValue::NULL.to_owned()), fault }
    }
}

/// The cause is cut short, since a parser quotes the value that it refuses.
pub(crate) fn decode<T: DeserializeOwned>(params: &Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(params).map_err(|error| {
        let field = error.path().to_string();
        let cause = error.inner().to_string();
        invalid(format!("params {field:.200}: {cause:.400}"))
    })
}

fn is_id(json: &RawValue) -> bool {
    json.get().starts_with(|first| matches!(first, '"' | '-' | '0'..='9' | 'n'))
}

/// The id of a request that was cut short, so that its sender does not wait for ever.
pub(crate) fn leading_id(json: &[u8]) -> Option<Id> {
    struct Finder<'a>(&'a mut Option<Id>);

    impl<'de> Visitor<'de> for Finder<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a request")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while fields.next_key::<String>()?.is_some_and(|name| name != "id") {
                fields.next_value::<IgnoredAny>()?;
            }
            *self.0 = Some(fields.next_value()?);
            Ok(())
        }
    }

    let mut id = None;
    // This always ends in an error, since the object is never read to its end.
    let _ = serde_json::Deserializer::from_slice(json).deserialize_map(Finder(&mut id));
    id.filter(|id| is_id(id))
}

/// The JSON of a request's result, or its error.
pub(crate) type Reply = Result<String, Fault>;

pub(crate) fn encode(result: &impl Serialize) -> Reply {
    serde_json::to_string(result).map_err(|error| {
        Error::new(Code::Internal, format!("the result cannot be written as JSON: {error}")).into()
    })
}

pub(crate) fn response(id: &RawValue, reply: Reply) -> String {
    match reply {
        Ok(result) => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#),
        Err(fault) => {
            format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{}}}"#, serde_json::json!(fault))
        }
    }
}

pub(crate) fn notification(method: &str, params: &impl Serialize) -> serde_json::Result<String> {
    let params = serde_json::to_string(params)?;
    Ok(format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#))
}

/// The params of an `event`: a frame, and the tree that it is sent for.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "EventParams")]
pub(crate) struct Relayed {
    #[serde(flatten)]
    pub(crate) frame: Arc<Frame>,
    /// The session that was opened with `children`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) root: Option<SessionId>,
}
