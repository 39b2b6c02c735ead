//! `bingo serve --listen` under load: `cargo bench -p bingo --bench server`. Linux only.
//!
//! One server holds 1,000 sessions that wait for an answer, and one 10,000 idle ones. On a third, 200
//! clients follow one session while a model sends 1,000 deltas a second, and one never reads.
//! Each delta holds the time at which the model wrote it, so a delay is from model to client.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run should stop")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use bingo_sdk::{Event, Host, Input, OpenOptions, Origin, Selector, SessionId, Spec};
use bingo_surface_rpc::{Client, Remote};
use futures::{SinkExt, StreamExt};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Message};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

const TOKEN: &str = "the-benchmark's-token";
const SESSIONS: usize = 1000;
const IDLE_SESSIONS: usize = 10_000;
const CLIENTS: usize = 200;
const DELTAS: u32 = 10_000;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

struct Server {
    child: Child,
    address: SocketAddr,
    home: TempDir,
}

impl Server {
    fn start(deltas: u32) -> Self {
        let home = TempDir::new().unwrap();
        let mut command = Command::new(
            std::env::var_os("BINGO_BIN").unwrap_or(env!("CARGO_BIN_EXE_bingo").into()),
        );
        command.args(["serve", "--listen", "0", "--model", "openai-chat/clock"]);
        command.env_clear().env("HOME", home.path()).env("BINGO_TOKEN", TOKEN);
        command.env("OPENAI_BASE_URL", format!("http://{}/v1", model(deltas)));
        let mut child = command.current_dir(&home).stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, address: line.split_once("ws://").expect(&line).1.parse().unwrap(), home }
    }

    async fn dial(&self) -> Client {
        let remote = Remote::new(&format!("ws://{}", self.address), TOKEN.parse().unwrap());
        remote.unwrap().dial().await.unwrap()
    }

    fn create(&self) -> Selector {
        Selector::Create { spec: Spec { cwd: self.home.path().into(), ..Spec::default() } }
    }

    fn peak_memory(&self) -> String {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        let kib: f64 = line.trim_end_matches("kB").trim().parse().unwrap();
        format!("{:.0} MB at the peak", kib * 1024.0 / 1e6)
    }

    fn cpu_ticks(&self) -> u64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }

    /// A bare socket, so that the time goes to the server and not to 200 parsers of JSON.
    async fn follow(&self, id: SessionId) -> WebSocketStream<TcpStream> {
        let stream = TcpStream::connect(self.address).await.unwrap();
        let request = ClientRequestBuilder::new(format!("ws://{}", self.address).parse().unwrap())
            .with_header("Authorization", format!("Bearer {TOKEN}"));
        let config = Some(WebSocketConfig::default().read_buffer_size(8 << 10));
        let mut socket = client_async_with_config(request, stream, config).await.unwrap().0;
        for (method, params) in [
            ("initialize", json!({"client": {"name": "bench"}, "protocol": 1})),
            ("session/open", json!({"selector": Selector::ById { id }})),
        ] {
            let request = json!({"jsonrpc": "2.0", "id": 0, "method": method, "params": params});
            socket.send(Message::text(request.to_string())).await.unwrap();
            socket.next().await.unwrap().unwrap();
        }
        socket
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// A Chat Completions server that says the time, in microseconds, every millisecond.
fn model(deltas: u32) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream.set_nodelay(true).unwrap();
            stream.read_exact(&mut [0]).unwrap();
            let mut say = |text: &str| stream.write_all(text.as_bytes()).ok();
            say("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n");
            let begun = Instant::now();
            for due in (0..deltas).map(|count| Duration::from_millis(count.into())) {
                thread::sleep(due.saturating_sub(begun.elapsed()));
                let delta = json!({"content": format!("@{} ", START.elapsed().as_micros())});
                say(&format!("data: {}\n\n", json!({"choices": [{"delta": delta}]})));
            }
            let last = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
            say(&format!("data: {last}\n\ndata: [DONE]\n\n"));
            stream.shutdown(Shutdown::Write).ok();
            std::io::copy(&mut stream, &mut std::io::sink()).ok();
        }
    });
    address
}

fn options() -> OpenOptions {
    OpenOptions::new(Origin::user("bench"))
}

async fn many_sessions() {
    let server = Server::start(1);
    let (client, mut open) = (server.dial().await, Vec::new());
    for _ in 0..IDLE_SESSIONS {
        let mut attachment = client.open(server.create(), options()).await.unwrap();
        attachment.session.submit("first".into(), Input::text("What time is it?"));
        while !matches!(attachment.frames.next().await.unwrap().event, Event::TurnCompleted { .. })
        {
        }
        open.push(attachment);
    }
    println!("{} open sessions: {}", open.len(), server.peak_memory());
}

async fn waiting_sessions() {
    let server = Server::start(1);
    let client = server.dial().await;
    for _ in 0..SESSIONS {
        let mut attachment = client.open(server.create(), options()).await.unwrap();
        // A remote client's command asks.
        attachment.session.submit("first".into(), Input::text("!touch made"));
        while !matches!(
            attachment.frames.next().await.unwrap().event,
            Event::InteractionOpened { .. }
        ) {}
        attachment.session.close().await;
    }
    let before = server.cpu_ticks();
    tokio::time::sleep(Duration::from_secs(10)).await;
    let ticks = server.cpu_ticks() - before;
    println!(
        "{SESSIONS} sessions that wait for an answer: {}, {ticks} CPU ticks in 10 s",
        server.peak_memory()
    );
}

/// The delay of each delta in microseconds, and whether the client was cut off as `lagged`.
async fn delays(mut socket: WebSocketStream<TcpStream>) -> (Vec<u128>, bool) {
    let mut delays = Vec::new();
    while let Some(Ok(message)) = socket.next().await {
        let (text, now) = (message.to_text().unwrap(), START.elapsed().as_micros());
        if text.contains(r#""type":"itemDelta""#) {
            let times = text.split('@').skip(1).map(|rest| rest.split_once(' ').unwrap().0);
            delays.extend(times.map(|time| now - time.parse::<u128>().unwrap()));
        } else if text.contains(r#""type":"turnCompleted""#) {
            return (delays, false);
        } else if text.contains(r#""type":"lagged""#) {
            break;
        }
    }
    (delays, true)
}

async fn many_clients() {
    let server = Server::start(DELTAS);
    let session = server.dial().await.open(server.create(), options()).await.unwrap().session;
    let stalled = server.follow(session.id()).await;
    // Its socket is full before the first delta.
    for payload in (0..16).map(|count| json!([count, "x".repeat(1_000_000)])).chain([json!(null)]) {
        session.signal("bench", "filler", payload).await.unwrap();
    }
    let mut readers = Vec::new();
    for _ in 1..CLIENTS {
        readers.push(tokio::spawn(delays(server.follow(session.id()).await)));
    }
    session.submit("first".into(), Input::text("Keep telling the time."));
    let (mut all, mut cut_off) = (Vec::new(), 0);
    for reader in readers {
        let (delays, lagged) = reader.await.unwrap();
        all.extend(delays);
        cut_off += usize::from(lagged);
    }
    all.sort_unstable();
    let [p50, p99, most] = [50, 99, 100].map(|rank| all[(all.len() - 1) * rank / 100] as f64 / 1e3);
    println!("{CLIENTS} clients: p50 {p50:.1} ms, p99 {p99:.1} ms, most {most:.1} ms");
    let expected = (CLIENTS - 1) * DELTAS as usize;
    println!("  {} of {expected} deltas read; {cut_off} readers cut off", all.len());
    println!("  the stalled client was cut off: {}", delays(stalled).await.1);
    println!("  {}", server.peak_memory());
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    waiting_sessions().await;
    many_clients().await;
    many_sessions().await;
}
