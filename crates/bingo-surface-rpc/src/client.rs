//! The other end of the JSON-RPC: a [`Host`] whose sessions run in another process.

mod handle;
mod wire;

use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bingo_sdk::{
    Attachment, BlobId, Catalog, Error, History, Host, ItemId, Listing, OpenOptions, Origin,
    Result, Selector, SessionId, TurnId, async_trait,
};
use futures::{Sink, Stream};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};

use self::wire::{Wire, garbled};
use crate::methods::{BlobResult, ForkResult, ListResult, OpenResult};
use crate::{PROTOCOL, lines};

/// One connection to a server. It closes once this and all that it opened are dropped.
///
/// When it is lost, frames end and calls fail with the code `closed`. To reconnect, see
/// [`enduring`](bingo_client::enduring).
/// It holds a session once, so opening one again ends the earlier attachment.
#[derive(Clone)]
pub struct Client(Arc<Wire>);

impl Client {
    /// Greets the server at the other end of `messages` and `sink`.
    pub(crate) async fn over_messages(
        messages: impl Stream<Item = io::Result<Vec<u8>>> + Send + 'static,
        sink: impl Sink<String, Error = io::Error> + Send + 'static,
    ) -> Result<Self> {
        let wire = Wire::start(messages, sink);
        wire.call::<IgnoredAny>("initialize", greeting(&Origin::user("bingo"))).await?;
        Ok(Self(wire))
    }

    /// Connects over a pair of byte streams, with one message a line.
    pub async fn over_lines(
        input: impl AsyncRead + Send + 'static,
        output: impl AsyncWrite + Send + 'static,
    ) -> Result<Self> {
        Self::over_messages(lines::read_whole(input), lines::write(output)).await
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.0.is_connected()
    }

    /// Gives the connection up as lost, with no word to a server that may never answer.
    pub fn disconnect(&self) {
        self.0.lose();
    }
}

fn greeting(origin: &Origin) -> Value {
    let client = match origin {
        Origin::User { name, remote } => json!({"name": name, "remote": remote}),
        _ => json!({"name": "bingo", "remote": true}),
    };
    json!({"client": client, "protocol": PROTOCOL, "endings": true})
}

#[async_trait]
impl Host for Client {
    async fn open(&self, selector: Selector, options: OpenOptions) -> Result<Attachment> {
        // The server opens a session in the name that it last heard.
        self.0.notify("initialize", greeting(&options.origin));
        let is_tree = options.children;
        let options =
            json!({"children": is_tree, "answers": options.answers, "dormant": options.dormant});
        let params = json!({"selector": selector, "options": options});
        let attach = move |wire: &Arc<Wire>, opened: OpenResult| {
            handle::attach(wire.clone(), opened.snapshot, is_tree)
        };
        self.0.call_then("session/open", params, attach).await
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        Ok(self.0.call::<ListResult>("session/list", json!({})).await?.sessions)
    }

    async fn history(&self, session: SessionId, until: Option<ItemId>) -> Result<History> {
        self.0.call("session/history", json!({"session": session, "until": until})).await
    }

    async fn fork(&self, session: SessionId, turn: Option<TurnId>) -> Result<SessionId> {
        let params = json!({"session": session, "turn": turn});
        Ok(self.0.call::<ForkResult>("session/fork", params).await?.session)
    }

    async fn delete(&self, session: SessionId) -> Result<()> {
        self.0.call::<IgnoredAny>("session/delete", json!({"session": session})).await?;
        self.0.end(session);
        Ok(())
    }

    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        loop {
            let params = json!({"blob": id, "offset": bytes.len()});
            let page: BlobResult = self.0.call("blob/read", params).await?;
            BASE64_STANDARD.decode_vec(&page.data, &mut bytes).map_err(garbled)?;
            if bytes.len() >= page.size || page.data.is_empty() {
                return Ok(bytes);
            }
        }
    }

    async fn catalog(&self, session: Option<SessionId>) -> Result<Catalog> {
        self.0.call("catalog/read", json!({"session": session})).await
    }

    /// Ends the connection. Only a server with no other client, as on stdio, ends with it.
    async fn shutdown(&self) {
        let _ = self.0.call::<IgnoredAny>("shutdown", json!({})).await;
    }
}
