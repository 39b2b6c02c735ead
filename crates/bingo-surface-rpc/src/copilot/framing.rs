//! Messages under a `Content-Length` header, and the JSON-RPC that they hold.

use std::io;

use bingo_sdk::{Code, Error, limits};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use crate::backlog::{Backlog, Room};
use crate::fault::{Fault, too_long};
use crate::message::{Id, leading_id, response};

/// As much of a header line, or of a message past the limit, as is held.
const HEAD: u64 = 8 << 10;

pub(super) enum Incoming {
    Request {
        id: Option<Id>,
        method: String,
        params: Value,
    },
    /// It has no result if it is an error.
    Response {
        id: Id,
        result: Option<Value>,
    },
    Refused {
        id: Option<Id>,
        fault: Fault,
    },
}

/// The next message, or none once the input has ended. A bad one spoils no later one.
pub(super) async fn read(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Incoming>> {
    let (mut length, mut has_header) = (None, false);
    loop {
        let mut line = Vec::new();
        if input.take(HEAD).read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        }
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        // The body of a message that had no length may stand before it.
        if let Some((_, value)) = line.rsplit_once("content-length:") {
            length = value.trim().parse::<u64>().ok();
        }
        match line.trim().is_empty() {
            true if has_header => break,
            is_blank => has_header |= !is_blank,
        }
    }
    let Some(length) = length else {
        let fault = Fault::invalid_request("the header has no Content-Length in bytes");
        return Ok(Some(Incoming::Refused { id: None, fault }));
    };
    let is_too_long = length > limits::MESSAGE as u64;
    let (held, mut body) = (if is_too_long { HEAD } else { length }, Vec::new());
    if (input.take(held).read_to_end(&mut body).await? as u64) < held {
        return Ok(None);
    }
    if is_too_long {
        tokio::io::copy_buf(&mut input.take(length - held), &mut tokio::io::sink()).await?;
        let fault = Fault::past_limit(too_long());
        return Ok(Some(Incoming::Refused { id: leading_id(&body), fault }));
    }
    Ok(Some(
        parse(&body).unwrap_or_else(|fault| Incoming::Refused { id: leading_id(&body), fault }),
    ))
}

fn parse(body: &[u8]) -> Result<Incoming, Fault> {
    #[derive(Deserialize)]
    struct Fields {
        id: Option<Id>,
        method: Option<String>,
        params: Option<Value>,
        result: Option<Value>,
    }

    limits::check_values(body).map_err(Fault::past_limit)?;
    limits::check_nesting(body).map_err(Fault::past_limit)?;
    let fields = serde_json::from_slice(body).map_err(|error| match error.is_data() {
        true => Fault::invalid_request("the message is not a request"),
        false => Fault::unparsable(format!("the message is not JSON: {error}")),
    })?;
    match fields {
        Fields { id, method: Some(method), params, .. } => {
            let params = params.unwrap_or_else(|| serde_json::json!({}));
            Ok(Incoming::Request { id, method, params })
        }
        Fields { id: Some(id), result, .. } => Ok(Incoming::Response { id, result }),
        _ => Err(Fault::invalid_request("the message has no `method`")),
    }
}

pub(super) fn decode<T: DeserializeOwned>(params: &Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(params).map_err(|error| {
        Error::new(Code::InvalidInput, format!("bad params: {:.400}", error.to_string()))
    })
}

/// The way to the client. Sending waits while the client does not read, and does nothing once it has left.
#[derive(Clone)]
pub(super) struct Output {
    sender: mpsc::UnboundedSender<(String, Room)>,
    backlog: Backlog,
}

impl Output {
    /// The future writes until every clone is dropped.
    pub(super) fn new(to: impl AsyncWrite) -> (Self, impl Future<Output = io::Result<()>>) {
        let (sender, mut messages) = mpsc::unbounded_channel::<(String, Room)>();
        let write = async move {
            let mut to = std::pin::pin!(tokio::io::BufWriter::new(to));
            while let Some((message, _room)) = messages.recv().await {
                to.write_all(format!("Content-Length: {}\r\n\r\n", message.len()).as_bytes())
                    .await?;
                to.write_all(message.as_bytes()).await?;
                if messages.is_empty() {
                    to.flush().await?;
                }
            }
            Ok(())
        };
        (Self { sender, backlog: Backlog::new() }, write)
    }

    pub(super) async fn send(&self, message: String) {
        if let Some(room) = self.backlog.reserve(message.len()).await {
            self.sender.send((message, room)).ok();
        }
    }

    pub(super) async fn has_room(&self) {
        self.backlog.reserve(0).await;
    }

    /// The SDKs show only an error's message, so the hint goes into it.
    pub(super) async fn reply(&self, id: Option<Id>, result: Result<impl ToString, Error>) {
        let Some(id) = id else { return };
        let explain = |error: Error| Error::new(error.code.clone(), error.explained()).into();
        let reply = result.map(|json| json.to_string()).map_err(explain);
        self.send(response(&id, reply)).await;
    }

    pub(super) async fn refuse(&self, id: Option<Id>, fault: Fault) {
        let id = id.as_deref().unwrap_or(serde_json::value::RawValue::NULL);
        self.send(response(id, Err(fault))).await;
    }
}
