//! The host of `bingo --connect`: a server on WebSocket, dialled again whenever it is lost.

use std::fmt::Display;
use std::sync::Arc;

use bingo_sdk::{
    Attachment, BlobId, Catalog, Code, Error, History, Host, ItemId, Listing, OpenOptions, Result,
    Selector, SessionId, Sharing, TurnId, async_trait,
};
use futures::StreamExt;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::http::{StatusCode, Uri};
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder};

use super::access::Token;
use super::socket::{self, HANDSHAKE, Socket};
use crate::{Client, enduring};

/// Each attachment has a connection of its own, and is [`enduring`].
#[derive(Clone)]
pub struct Remote {
    url: Uri,
    token: Token,
    /// For the calls that open nothing.
    errands: Arc<Mutex<Option<Client>>>,
}

impl Remote {
    /// `url` is `ws://…` or `wss://…`. Nothing is dialled yet.
    pub fn new(url: &str, token: Token) -> Result<Self> {
        // Not repeated in the error, since it may hold a secret.
        let url = url.trim().split_once("://").and_then(|(scheme, rest)| {
            format!("{}://{rest}", scheme.to_ascii_lowercase()).parse::<Uri>().ok()
        });
        let url = url.filter(|url| matches!(url.scheme_str(), Some("ws" | "wss")));
        let url = url.ok_or_else(|| {
            Error::new(Code::InvalidInput, "the server's address is not a ws:// or wss:// URL")
                .hint("give one such as ws://127.0.0.1:7700")
        })?;
        Ok(Self { url, token, errands: Arc::default() })
    }

    /// One new connection, which is not dialled again.
    pub async fn dial(&self) -> Result<Client> {
        #[allow(deprecated, reason = "ring lacks post-quantum keys, but is small to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let request = ClientRequestBuilder::new(self.url.clone())
            .with_header("Authorization", format!("Bearer {}", self.token.reveal()));
        let dial = async {
            let config = Some(socket::config(None));
            let dialled = tokio_tungstenite::connect_async_with_config(request, config, true).await;
            let (sink, messages) = Socket::new(dialled.map_err(|it| self.explain(it))?.0).split();
            Client::over_messages(messages, sink).await
        };
        let late = |_| Err(self.failure(Code::Io, "it did not answer in time"));
        timeout(HANDSHAKE, dial).await.unwrap_or_else(late)
    }

    fn explain(&self, error: tungstenite::Error) -> Error {
        match error {
            tungstenite::Error::Http(response) => match response.status() {
                StatusCode::UNAUTHORIZED => self
                    .failure(Code::Auth, "it refused the token")
                    .hint("give the server's token in BINGO_TOKEN or with --token-file"),
                // A proxy says so while the server behind it restarts.
                status if status.is_server_error() => self.failure(Code::Io, status),
                status => self.failure(Code::Config, status),
            },
            error => self.failure(Code::Io, error),
        }
    }

    fn failure(&self, code: Code, cause: impl Display) -> Error {
        let host = self.url.host().unwrap_or_default();
        let port = self.url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Error::new(code, format!("cannot connect to {host}{port}: {cause}"))
            .hint("check the URL, and that `bingo serve --listen` runs there")
    }

    async fn errand(&self) -> Result<Client> {
        let mut kept = self.errands.lock().await;
        match kept.clone().filter(Client::is_connected) {
            Some(client) => Ok(client),
            None => Ok(kept.insert(self.dial().await?).clone()),
        }
    }

    async fn attach(self, selector: Selector, options: OpenOptions) -> Result<Attachment> {
        self.dial().await?.open(selector, options).await
    }
}

#[async_trait]
impl Host for Remote {
    async fn open(&self, selector: Selector, options: OpenOptions) -> Result<Attachment> {
        let attachment = self.clone().attach(selector, options.clone()).await?;
        let (this, id) = (self.clone(), attachment.session.id());
        let reopen = move || this.clone().attach(Selector::ById { id }, options.clone());
        Ok(enduring(attachment, reopen))
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        self.errand().await?.list().await
    }

    async fn history(&self, session: SessionId, until: Option<ItemId>) -> Result<History> {
        self.errand().await?.history(session, until).await
    }

    async fn fork(&self, session: SessionId, turn: Option<TurnId>) -> Result<SessionId> {
        self.errand().await?.fork(session, turn).await
    }

    async fn delete(&self, session: SessionId) -> Result<()> {
        self.errand().await?.delete(session).await
    }

    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>> {
        self.errand().await?.blob(id).await
    }

    async fn catalog(&self, session: Option<SessionId>) -> Result<Catalog> {
        self.errand().await?.catalog(session).await
    }

    /// The sessions are the server's, and go on.
    async fn shutdown(&self) {}

    fn sharing(&self, _: SessionId) -> Sharing {
        Sharing::Guest
    }
}
