//! A server's address, and dialling it.

use std::fmt::{self, Display};
use std::io;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{Code, Error, Result};
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::client_async_tls_with_config;
use tokio_tungstenite::tungstenite::http::{HeaderMap, StatusCode, Uri};
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder};

use super::heartbeat::{Activity, Heartbeat};
use super::socket::{self, HANDSHAKE, Socket};
use crate::Client;

/// A handshake may take this long even if the server's lease is shorter.
const QUICKEST_HANDSHAKE: Duration = Duration::from_secs(2);

/// It is shown as its host and port, since the rest may hold a secret.
#[derive(Clone)]
pub(super) struct Endpoint {
    url: Uri,
    /// How long a handshake may take. A load balancer may lead to a frozen node again, so this is
    /// no longer than the server that last answered may be silent.
    handshake_limit: Arc<Mutex<Duration>>,
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        let url = url.trim().split_once("://").and_then(|(scheme, rest)| {
            format!("{}://{rest}", scheme.to_ascii_lowercase()).parse::<Uri>().ok()
        });
        let url =
            url.filter(|url| matches!(url.scheme_str(), Some("ws" | "wss"))).ok_or_else(|| {
                Error::new(Code::InvalidInput, "the server's address is not a ws:// or wss:// URL")
                    .hint("give one such as ws://127.0.0.1:7700")
            })?;
        Ok(Self { url, handshake_limit: Arc::new(Mutex::new(HANDSHAKE)) })
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.url.host().unwrap_or_default())?;
        self.url.port().map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl Endpoint {
    /// No message is sent unless `is_genuine` accepts the headers of the server's answer.
    pub(super) async fn dial(
        &self,
        authorization: String,
        is_genuine: impl FnOnce(&HeaderMap) -> bool,
    ) -> Result<Client> {
        #[allow(deprecated, reason = "ring lacks post-quantum keys, but is small to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let request =
            ClientRequestBuilder::new(self.url.clone()).with_header("Authorization", authorization);
        let dial = async {
            let config = Some(socket::config(None));
            let activity = Activity::default();
            let stream = self.connect().await.map_err(|error| self.failure(Code::Io, error))?;
            let stream = activity.watch(stream);
            let dialled = client_async_tls_with_config(request, stream, config, None).await;
            let (socket, response) = dialled.map_err(|error| self.explain(error))?;
            if !is_genuine(response.headers()) {
                return Err(self.failure(Code::Auth, "it did not prove who it is"));
            }
            let heartbeat = Heartbeat::announced(response.headers());
            *self.handshake_limit.lock() = heartbeat.timeout.clamp(QUICKEST_HANDSHAKE, HANDSHAKE);
            let (sink, messages) = Socket::new(socket, activity, heartbeat).split();
            Client::over_messages(messages, sink).await
        };
        let late = |_| Err(self.failure(Code::Io, "it did not answer in time"));
        let handshake_limit = *self.handshake_limit.lock();
        timeout(handshake_limit, dial).await.unwrap_or_else(late)
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        let usual_port = if self.url.scheme_str() == Some("wss") { 443 } else { 80 };
        let port = self.url.port_u16().unwrap_or(usual_port);
        let host = self.url.host().unwrap_or_default();
        let stream = TcpStream::connect(format!("{host}:{port}")).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    fn explain(&self, error: tungstenite::Error) -> Error {
        match error {
            tungstenite::Error::Http(response) => match response.status() {
                StatusCode::UNAUTHORIZED => self
                    .failure(Code::Auth, "it refused the token")
                    .hint("give the server's token in BINGO_TOKEN or with --token-file"),
                // A proxy says so while the server behind it restarts.
                status @ (StatusCode::BAD_GATEWAY
                | StatusCode::SERVICE_UNAVAILABLE
                | StatusCode::GATEWAY_TIMEOUT) => self.failure(Code::Busy, status),
                status if status.is_server_error() => self.failure(Code::Io, status),
                status => self.failure(Code::Config, status),
            },
            error => self.failure(Code::Io, error),
        }
    }

    fn failure(&self, code: Code, cause: impl Display) -> Error {
        Error::new(code, format!("cannot connect to {self}: {cause}"))
            .hint("check the URL, and that `bingo serve --listen` runs there")
    }
}
