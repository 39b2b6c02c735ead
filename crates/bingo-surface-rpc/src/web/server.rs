//! The server of `bingo serve --listen`: a task for each connection.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{Host, limits};
use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::machine::TryParse;
use tokio_tungstenite::tungstenite::handshake::server::{Request, create_response, write_response};
use tokio_tungstenite::tungstenite::http::header::SEC_WEBSOCKET_PROTOCOL;
use tokio_tungstenite::tungstenite::http::{HeaderValue, StatusCode};
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::sync::CancellationToken;

use super::access::{Access, protocols};
use super::heartbeat::Activity;
use super::socket::{self, HANDSHAKE, Socket};
use crate::peer::{GRACE, Peer, serve_messages};

const LONGEST_HEAD: usize = 32 << 10;
/// After a failed accept, which mostly means that no file descriptor is left.
const RESPITE: Duration = Duration::from_millis(100);

/// Serves the clients that `access` admits until `stop` is ready. Then this shuts `host` down,
/// and gives each client two seconds to read its last frames.
pub async fn listen(
    host: Arc<dyn Host>,
    listener: TcpListener,
    access: Access,
    stop: impl Future<Output = ()>,
) {
    let (access, stopped, mut stop) = (Arc::new(access), CancellationToken::new(), pin!(stop));
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = &mut stop => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    connections.spawn(serve(host.clone(), stream, access.clone(), stopped.child_token()));
                }
                Err(_) => sleep(RESPITE).await,
            },
        }
    }
    drop(listener);
    host.shutdown().await;
    stopped.cancel();
    let _ = timeout(GRACE, async { while connections.join_next().await.is_some() {} }).await;
}

async fn serve(
    host: Arc<dyn Host>,
    mut stream: TcpStream,
    access: Arc<Access>,
    stopped: CancellationToken,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let handshake = stopped.run_until_cancelled(timeout(HANDSHAKE, upgrade(&mut stream, &access)));
    let Some(Ok(Ok(Some(Upgraded { rest, for_node })))) = handshake.await else { return Ok(()) };
    let (host, peer) = for_node.map_or((host, Peer::Remote), |host| (host, Peer::Local));
    let config = Some(socket::config(Some(limits::MESSAGE)));
    let activity = Activity::default();
    let stream = activity.watch(stream);
    let socket = WebSocketStream::from_partially_read(stream, rest, Role::Server, config).await;
    let (mut sink, messages) = Socket::new(socket, activity, access.heartbeat).split();
    let served = serve_messages(host, peer, messages, &mut sink, stopped.cancelled()).await;
    let _ = timeout(GRACE, sink.close()).await;
    served
}

struct Upgraded {
    /// What was read past the request.
    rest: Vec<u8>,
    /// The host to serve instead, if another node has dialled.
    for_node: Option<Arc<dyn Host>>,
}

/// Answers one HTTP request, which may open a WebSocket.
async fn upgrade(stream: &mut TcpStream, access: &Access) -> io::Result<Option<Upgraded>> {
    let mut read = Vec::with_capacity(1024);
    let request = loop {
        if stream.read_buf(&mut read).await? == 0 {
            return Ok(None);
        }
        match Request::try_parse(&read) {
            Ok(None) if read.len() < LONGEST_HEAD => {}
            parsed => break parsed.ok().flatten(),
        }
    };
    // Some probes speak HTTP/1.0, which the WebSocket parser refuses.
    if read.starts_with(b"GET /health ") {
        return answer(stream, StatusCode::OK, "ok").await;
    }
    if read.starts_with(b"HEAD /health ") || read.starts_with(b"HEAD /health?") {
        return stream.write_all(head(StatusCode::OK, "ok").as_bytes()).await.map(|()| None);
    }
    let Some((length, request)) = request else {
        return answer(stream, StatusCode::BAD_REQUEST, "send an HTTP/1.1 GET of up to 32 KiB")
            .await;
    };
    let headers = request.headers();
    let node = access.admits_node(headers);
    let (status, text) = if request.uri().path() == "/health" {
        (StatusCode::OK, "ok")
    } else if !access.admits_origin(headers, stream.local_addr()?) {
        (StatusCode::FORBIDDEN, "this origin is foreign; start the server with --allow-origin")
    } else if node.is_none() && !access.admits_token(headers) {
        (StatusCode::UNAUTHORIZED, "send the server's token as `Authorization: Bearer TOKEN`")
    } else if let Ok(mut response) = create_response(&request) {
        if protocols(headers).any(|protocol| protocol == "bingo") {
            response
                .headers_mut()
                .insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static("bingo"));
        }
        if let Some((own, _)) = node {
            own.prove(response.headers_mut());
        }
        access.heartbeat.announce(response.headers_mut());
        let mut head = Vec::new();
        write_response(&mut head, &response).map_err(io::Error::other)?;
        stream.write_all(&head).await?;
        let for_node = node.map(|(_, host)| host.clone());
        return Ok(Some(Upgraded { rest: read.split_off(length), for_node }));
    } else {
        (StatusCode::BAD_REQUEST, "connect with a WebSocket client")
    };
    answer(stream, status, text).await
}

async fn answer<T>(
    stream: &mut TcpStream,
    status: StatusCode,
    text: &str,
) -> io::Result<Option<T>> {
    let response = format!("{}{text}\n", head(status, text));
    stream.write_all(response.as_bytes()).await.map(|()| None)
}

fn head(status: StatusCode, text: &str) -> String {
    let challenge =
        if status == StatusCode::UNAUTHORIZED { "WWW-Authenticate: Bearer\r\n" } else { "" };
    format!(
        "HTTP/1.1 {status}\r\n{challenge}Content-Type: text/plain\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n",
        text.len() + 1
    )
}
