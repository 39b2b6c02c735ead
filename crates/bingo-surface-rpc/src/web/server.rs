//! The server of `bingo serve --listen`: a health check, and a WebSocket at any other path.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{SEC_WEBSOCKET_PROTOCOL, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bingo_sdk::{Host, limits};
use futures::{SinkExt, StreamExt};
use hyper::server::conn::http1;
use hyper::service::Service;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::access::{Access, protocols};
use super::heartbeat::Activity;
use super::socket::{self, HANDSHAKE, Socket};
use crate::connection::{GRACE, Peer};
use crate::peer::serve_messages;

const LONGEST_HEAD: usize = 32 << 10;
/// A failed accept mostly means that no file descriptor is left.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

struct Server {
    host: Arc<dyn Host>,
    access: Access,
    stopped: CancellationToken,
    sockets: TaskTracker,
}

/// Serves the clients that `access` admits until `stop` is ready. Then this shuts `host` down,
/// and gives each client two seconds to read its last frames.
pub async fn listen(
    host: Arc<dyn Host>,
    listener: TcpListener,
    access: Access,
    stop: impl Future<Output = ()>,
) {
    let server = Arc::new(Server {
        host,
        access,
        stopped: CancellationToken::new(),
        sockets: TaskTracker::new(),
    });
    let accept = async {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            };
            let stopped = server.stopped.clone();
            tokio::spawn(stopped.run_until_cancelled_owned(serve_http(server.clone(), stream)));
        }
    };
    tokio::select! {
        () = stop => {}
        () = accept => {}
    }
    drop(listener);
    server.host.shutdown().await;
    server.stopped.cancel();
    server.sockets.close();
    let _ = timeout(GRACE, server.sockets.wait()).await;
}

/// `axum::serve` would wait for ever for a client that sends no request.
async fn serve_http(server: Arc<Server>, stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let routes = Router::new()
        .route("/health", get("ok\n"))
        .fallback(upgrade)
        .with_state((server, stream.local_addr()?));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HANDSHAKE).max_buf_size(LONGEST_HEAD);
    let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    connection.with_upgrades().await.map_err(io::Error::other)
}

async fn upgrade(
    State((server, own_address)): State<(Arc<Server>, SocketAddr)>,
    mut request: Request,
) -> Response {
    if let Some(page) = server.access.page_for(&request) {
        let Ok(response) = TowerToHyperService::new(page).call(request).await;
        return response;
    }
    let upgraded = hyper::upgrade::on(&mut request);
    let access = &server.access;
    let headers = request.headers();
    let node = access.admits_node(headers);
    if !access.admits_origin(headers, own_address) {
        let text = "this origin is foreign; start the server with --allow-origin\n";
        return (StatusCode::FORBIDDEN, text).into_response();
    }
    if node.is_none() && !access.admits_token(headers) {
        let text = "send the server's token as `Authorization: Bearer TOKEN`\n";
        return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], text).into_response();
    }
    let Ok(mut response) = create_response_with_body(&request, Body::empty) else {
        return (StatusCode::BAD_REQUEST, "connect with a WebSocket client\n").into_response();
    };
    if protocols(headers).any(|protocol| protocol == "bingo") {
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static("bingo"));
    }
    access.heartbeat.announce(response.headers_mut());
    let (host, peer) = match node {
        Some((own, host)) => {
            own.prove(response.headers_mut());
            (host.clone(), Peer::Local)
        }
        None => (server.host.clone(), Peer::Remote),
    };
    server.sockets.spawn(serve_socket(server.clone(), host, peer, upgraded));
    response
}

async fn serve_socket(
    server: Arc<Server>,
    host: Arc<dyn Host>,
    peer: Peer,
    upgraded: OnUpgrade,
) -> io::Result<()> {
    let activity = Activity::default();
    let stream = activity.watch(TokioIo::new(upgraded.await.map_err(io::Error::other)?));
    let config = Some(socket::config(Some(limits::MESSAGE)));
    let socket = WebSocketStream::from_raw_socket(stream, Role::Server, config).await;
    let (mut sink, messages) = Socket::new(socket, activity, server.access.heartbeat).split();
    let served = serve_messages(host, peer, messages, &mut sink, server.stopped.cancelled()).await;
    let _ = timeout(GRACE, sink.close()).await;
    served
}
