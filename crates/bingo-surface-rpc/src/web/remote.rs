//! The host of `bingo --connect`: a server on WebSocket, dialled again whenever it is lost.

use std::sync::Arc;
use std::time::Duration;

use bingo_client::enduring;
use bingo_sdk::{
    Attachment, BlobId, Catalog, Code, Error, History, Host, ItemId, Listing, OpenOptions, Result,
    Selector, SessionId, Sharing, TurnId, async_trait,
};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::access::Token;
use super::endpoint::Endpoint;
use crate::Client;

/// How long a proxy may say that the server behind it is away, when no session is open yet.
const WAIT_FOR_PROXY: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(500);

/// Each attachment has a connection of its own, and is [`enduring`].
#[derive(Clone)]
pub struct Remote {
    endpoint: Endpoint,
    token: Token,
    /// For the calls that open nothing.
    client: Arc<Mutex<Option<Client>>>,
}

impl Remote {
    /// `url` is `ws://…` or `wss://…`. Nothing is dialled yet.
    pub fn new(url: &str, token: Token) -> Result<Self> {
        Ok(Self { endpoint: url.parse()?, token, client: Arc::default() })
    }

    /// One new connection, which is not dialled again.
    pub async fn dial(&self) -> Result<Client> {
        self.endpoint.dial(format!("Bearer {}", self.token.reveal()), |_| true).await
    }

    /// Tries again while a proxy says that its server is away. Other failures, such as a refused
    /// connection, more likely mean a wrong URL, and are returned at once.
    async fn dial_patiently(&self) -> Result<Client> {
        let deadline = Instant::now() + WAIT_FOR_PROXY;
        loop {
            match self.dial().await {
                Err(Error { code: Code::Busy, .. }) if Instant::now() < deadline => {
                    sleep(PAUSE).await
                }
                dialled => return dialled,
            }
        }
    }

    async fn client(&self) -> Result<Client> {
        let mut kept = self.client.lock().await;
        match kept.clone().filter(Client::is_connected) {
            Some(client) => Ok(client),
            None => Ok(kept.insert(self.dial_patiently().await?).clone()),
        }
    }

    async fn attach(self, selector: Selector, options: OpenOptions) -> Result<Attachment> {
        self.dial().await?.open(selector, options).await
    }
}

#[async_trait]
impl Host for Remote {
    async fn open(&self, selector: Selector, mut options: OpenOptions) -> Result<Attachment> {
        let attachment = self.dial_patiently().await?.open(selector, options.clone()).await?;
        // Work that was running when the connection broke is to go on.
        options.dormant = false;
        let this = self.clone();
        let id = attachment.session.id();
        let reopen = move || this.clone().attach(Selector::ById { id }, options.clone());
        Ok(enduring(attachment, reopen))
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        self.client().await?.list().await
    }

    async fn history(&self, session: SessionId, until: Option<ItemId>) -> Result<History> {
        self.client().await?.history(session, until).await
    }

    async fn fork(&self, session: SessionId, turn: Option<TurnId>) -> Result<SessionId> {
        self.client().await?.fork(session, turn).await
    }

    async fn delete(&self, session: SessionId) -> Result<()> {
        self.client().await?.delete(session).await
    }

    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>> {
        self.client().await?.blob(id).await
    }

    async fn catalog(&self, session: Option<SessionId>) -> Result<Catalog> {
        self.client().await?.catalog(session).await
    }

    /// The sessions are the server's, and go on.
    async fn shutdown(&self) {}

    fn sharing(&self, _: SessionId) -> Sharing {
        Sharing::Guest
    }
}
