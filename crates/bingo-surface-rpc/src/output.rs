//! The way to a client that bingo also makes requests of: an editor, or a Copilot SDK.

use std::io;
use std::pin::pin;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;

use crate::backlog::{Backlog, Room};
use crate::fault::Fault;
use crate::message::{Id, Reply, notification, response};

/// How one message is told from the next.
#[derive(Clone, Copy)]
pub(crate) enum Framing {
    Lines,
    ContentLength,
}

/// Sending waits while the client does not read, and does nothing once it has left.
#[derive(Clone)]
pub(crate) struct Output {
    sender: mpsc::UnboundedSender<(String, Room)>,
    backlog: Backlog,
}

impl Output {
    /// The future writes until every clone is dropped.
    pub(crate) fn new(
        to: impl AsyncWrite,
        framing: Framing,
    ) -> (Self, impl Future<Output = io::Result<()>>) {
        let (sender, mut messages) = mpsc::unbounded_channel::<(String, Room)>();
        let write = async move {
            let mut to = pin!(BufWriter::new(to));
            while let Some((message, _room)) = messages.recv().await {
                let framed = match framing {
                    Framing::Lines => message + "\n",
                    Framing::ContentLength => {
                        format!("Content-Length: {}\r\n\r\n{message}", message.len())
                    }
                };
                to.write_all(framed.as_bytes()).await?;
                if messages.is_empty() {
                    to.flush().await?;
                }
            }
            Ok(())
        };
        (Self { sender, backlog: Backlog::new() }, write)
    }

    pub(crate) async fn wait_for_room(&self) {
        self.backlog.reserve(0).await;
    }

    pub(crate) async fn notify(&self, method: &str, params: &impl Serialize) {
        match notification(method, params) {
            Ok(message) => self.send(message).await,
            Err(error) => tracing::warn!(%error, method, "cannot write a notification"),
        }
    }

    pub(crate) async fn request(&self, id: &str, method: &str, params: Value) {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.send(request.to_string()).await;
    }

    /// A notification has no id, and gets no response.
    pub(crate) async fn respond(&self, id: Option<Id>, reply: Reply) {
        if let Some(id) = id {
            self.send(response(&id, reply.map_err(Fault::with_hint_in_message))).await;
        }
    }

    async fn send(&self, message: String) {
        if let Some(room) = self.backlog.reserve(message.len()).await {
            self.sender.send((message, room)).ok();
        }
    }
}
