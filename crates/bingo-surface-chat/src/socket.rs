//! A WebSocket to a platform. Its address holds a ticket, so no fault names it.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use reqwest::header::SEC_WEBSOCKET_ACCEPT;
use reqwest::{StatusCode, Upgraded};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use url::Url;

use crate::http;
use crate::platform::Fault;

/// How long a write or the answer to a ping may take.
const WRITE_LIMIT: Duration = Duration::from_secs(20);
/// How long the platform may be silent before it is pinged.
const QUIET: Duration = Duration::from_secs(20);
const MAX_MESSAGE: usize = 4 << 20;

pub(crate) struct Socket {
    stream: WebSocketStream<Upgraded>,
}

impl Socket {
    pub(crate) async fn connect(url: &str) -> Result<Self, Fault> {
        let config = WebSocketConfig::default()
            .max_message_size(Some(MAX_MESSAGE))
            .max_frame_size(Some(MAX_MESSAGE));
        let stream =
            WebSocketStream::from_raw_socket(upgrade(url).await?, Role::Client, Some(config)).await;
        tracing::debug!("connected to a chat platform's WebSocket");
        Ok(Self { stream })
    }

    pub(crate) async fn send(&mut self, message: Message) -> Result<(), Fault> {
        in_time(self.stream.send(message)).await
    }

    /// The next text or binary message. Pings are answered, and a connection that stays silent
    /// when pinged is a fault. Dropping the call loses no message, and starts that wait anew.
    pub(crate) async fn next(&mut self) -> Result<Message, Fault> {
        loop {
            let read = match timeout(QUIET, self.stream.next()).await {
                Ok(read) => read.transpose().map_err(fault)?,
                Err(_) => {
                    self.send(Message::Ping(Default::default())).await?;
                    in_time(async { self.stream.next().await.transpose() }).await?
                }
            };
            match read {
                Some(message @ (Message::Text(_) | Message::Binary(_))) => return Ok(message),
                Some(Message::Close(_)) | None => return Err(fault(Error::ConnectionClosed)),
                Some(Message::Ping(_) | Message::Pong(_) | Message::Frame(_)) => {}
            }
        }
    }
}

/// The handshake is a call like the platform's others, so that it goes through the same proxy.
async fn upgrade(url: &str) -> Result<Upgraded, Fault> {
    let url = url.strip_prefix("ws").and_then(|rest| Url::parse(&format!("http{rest}")).ok());
    let url =
        url.ok_or_else(|| Fault::Unreachable("the WebSocket's address is not usable".into()))?;
    // The channel's first client was built, so whatever fails now may pass.
    let client = http::upgrading_client(&url).map_err(|error| Fault::Unreachable(error.message))?;
    let key = generate_key();
    let request = client
        .get(url)
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", &key);
    let response = http::send(request).await?;
    let (status, proof) = (response.status(), response.headers().get(SEC_WEBSOCKET_ACCEPT));
    if status != StatusCode::SWITCHING_PROTOCOLS
        || proof.is_none_or(|it| *it != derive_accept_key(key.as_bytes()))
    {
        return Err(Fault::Unreachable(format!(
            "the server's answer ({status}) opens no WebSocket"
        )));
    }
    response.upgrade().await.map_err(http::unreachable)
}

async fn in_time<T>(step: impl Future<Output = Result<T, Error>>) -> Result<T, Fault> {
    match timeout(WRITE_LIMIT, step).await {
        Ok(done) => done.map_err(fault),
        Err(_) => Err(Fault::Unreachable("the WebSocket did not answer in time".into())),
    }
}

fn fault(error: Error) -> Fault {
    Fault::Unreachable(match error {
        Error::ConnectionClosed => "the WebSocket was closed".into(),
        error => format!("the WebSocket failed: {error}"),
    })
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn an_answer_that_is_no_handshake_is_a_fault_without_the_ticket() {
        for status in ["403 Forbidden", "101 Switching Protocols"] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("ws://{}/?ticket=secret", listener.local_addr().unwrap());
            let answer = async {
                let (mut peer, _) = listener.accept().await.unwrap();
                peer.read_u8().await.unwrap();
                peer.write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes()).await.unwrap();
                peer
            };
            let (socket, _peer) = tokio::join!(Socket::connect(&url), answer);
            let why = format!("the server's answer ({status}) opens no WebSocket");
            assert_eq!(socket.err(), Some(Fault::Unreachable(why)));
        }
    }

    #[tokio::test]
    async fn a_peer_that_answers_no_ping_is_a_fault() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("ws://{}/?ticket=secret", listener.local_addr().unwrap());
        let accept = async { tokio_tungstenite::accept_async(listener.accept().await?.0).await };
        let (socket, _silent) = tokio::join!(Socket::connect(&url), accept);
        tokio::time::pause();
        let fault = Fault::Unreachable("the WebSocket did not answer in time".into());
        assert_eq!(socket.unwrap().next().await, Err(fault));
    }
}
