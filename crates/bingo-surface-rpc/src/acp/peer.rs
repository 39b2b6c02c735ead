//! The editor at the other end: JSON-RPC's envelopes, in both directions.

use std::io;
use std::pin::pin;

use bingo_sdk::{Code, Error, Result, limits};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;

use crate::backlog::{Backlog, Room};
use crate::fault::{
    INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, invalid,
    too_long,
};
use crate::message::leading_id;

const RESOURCE_NOT_FOUND: i32 = -32002;

/// The id of a request. A notification has none, and gets no response.
pub(super) type Id = Option<Value>;

pub(super) enum Incoming {
    Call {
        id: Id,
        method: String,
        params: Value,
    },
    /// The result is `null` if the editor answered with an error.
    Response {
        id: Value,
        result: Value,
    },
}

/// While the backlog is full senders wait, and later catch up from the journal.
#[derive(Clone)]
pub(super) struct Peer {
    sender: mpsc::UnboundedSender<(String, Room)>,
    backlog: Backlog,
}

impl Peer {
    /// The future writes until every clone is dropped.
    pub(super) fn new(output: impl AsyncWrite) -> (Self, impl Future<Output = io::Result<()>>) {
        let (sender, mut messages) = mpsc::unbounded_channel::<(String, Room)>();
        let writing = async move {
            let mut output = pin!(BufWriter::new(output));
            while let Some((message, _room)) = messages.recv().await {
                output.write_all(message.as_bytes()).await?;
                if messages.is_empty() {
                    output.flush().await?;
                }
            }
            Ok(())
        };
        (Self { sender, backlog: Backlog::new() }, writing)
    }

    /// Gives nothing for a blank line, or for one that it has refused.
    pub(super) async fn read(&self, line: &[u8]) -> Option<Incoming> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let (number, error) = match parse(line) {
            Ok(incoming) => return incoming,
            Err(refusal) => refusal,
        };
        self.refuse(Some(json!(leading_id(line))), number, error).await;
        None
    }

    pub(super) async fn notify(&self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params})).await;
    }

    pub(super) async fn request(&self, id: &str, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).await;
    }

    pub(super) async fn respond(&self, id: Id, reply: Result<Value>) {
        match (id, reply) {
            (None, _) => {}
            (Some(id), Ok(result)) => {
                self.send(json!({"jsonrpc": "2.0", "id": id, "result": result})).await;
            }
            (id, Err(error)) => {
                // Never -32000, which asks the editor for a login that bingo does not have.
                let number = match error.code {
                    Code::InvalidInput | Code::Limit => INVALID_PARAMS,
                    Code::NotFound => RESOURCE_NOT_FOUND,
                    _ => INTERNAL_ERROR,
                };
                self.refuse(id, number, error).await;
            }
        }
    }

    pub(super) async fn unknown_method(&self, id: Id, method: &str) {
        let error = Error::new(Code::NotFound, format!("method not found: {method:.80}"));
        self.refuse(id, METHOD_NOT_FOUND, error).await;
    }

    /// The hint goes in the message, which is what editors show.
    async fn refuse(&self, id: Id, number: i32, error: Error) {
        let Some(id) = id else { return };
        let message = error.explained();
        let error = json!({"code": number, "message": message, "data": {"code": error.code}});
        self.send(json!({"jsonrpc": "2.0", "id": id, "error": error})).await;
    }

    async fn send(&self, message: Value) {
        let line = format!("{message}\n");
        if let Some(room) = self.backlog.reserve(line.len()).await {
            // It fails once the output has closed, which ends the connection.
            let _ = self.sender.send((line, room));
        }
    }
}

fn parse(line: &[u8]) -> Result<Option<Incoming>, (i32, Error)> {
    if line.len() > limits::MESSAGE {
        return Err((INVALID_REQUEST, too_long()));
    } else if line.trim_ascii().is_empty() {
        return Ok(None);
    }
    limits::check_values(line).map_err(|error| (INVALID_REQUEST, error))?;
    limits::check_nesting(line).map_err(|error| (INVALID_REQUEST, error))?;
    let mut message: Value = serde_json::from_slice(line).map_err(|error| {
        let error = invalid(format!("the message is not JSON: {error}"));
        (PARSE_ERROR, error.hint("send each message as one line of JSON, in UTF-8"))
    })?;
    let mut take = |name| message.get_mut(name).map(Value::take);
    let is_versioned = take("jsonrpc").is_some_and(|version| version == "2.0");
    let result = take("result").or(take("error").map(|_| Value::Null));
    match (take("id"), take("method"), result) {
        (id, Some(Value::String(method)), _) if is_versioned => {
            Ok(Some(Incoming::Call { id, method, params: take("params").unwrap_or(json!({})) }))
        }
        (Some(id), None, Some(result)) => Ok(Some(Incoming::Response { id, result })),
        _ => {
            let hint = r#"send {"jsonrpc":"2.0","id":1,"method":"…","params":{…}}"#;
            Err((INVALID_REQUEST, invalid("the message is not a request").hint(hint)))
        }
    }
}

/// The cause is cut short, since a parser quotes the value that it refuses.
pub(super) fn params<T: DeserializeOwned>(params: &Value) -> Result<T> {
    serde_path_to_error::deserialize(params).map_err(|error| {
        let (field, cause) = (error.path().to_string(), error.inner().to_string());
        invalid(format!("params {field:.200}: {cause:.400}"))
    })
}

/// The params of every method that acts on a session.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Addressed {
    pub(super) session_id: String,
}
