//! Orders of events that a real host seldom gives, against one that the test steers.
//! Time is virtual: it passes only once the server has nothing left to do.

#![allow(clippy::unwrap_used, reason = "the helpers of tests are tests too")]

mod host;

use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{SessionId, limits};
use futures::FutureExt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use self::host::SteeredHost;

const MOMENT: Duration = Duration::from_millis(1);

struct Client {
    host: Arc<SteeredHost>,
    input: DuplexStream,
    output: Lines<BufReader<DuplexStream>>,
    stop: oneshot::Sender<()>,
    server: JoinHandle<std::io::Result<()>>,
}

fn request(id: &str, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn open(session: u128) -> Value {
    let selector = json!({"kind": "byId", "id": SessionId::from(session)});
    request("open", "session/open", json!({"selector": selector}))
}

fn interrupt(id: &str, session: u128) -> Value {
    request(id, "session/interrupt", json!({"session": SessionId::from(session), "intent": id}))
}

/// A message in a few words.
fn gist(message: &Value) -> String {
    let id = message["id"].as_str().unwrap_or_default();
    match (message, &message["result"]["snapshot"]["seq"], &message["error"]["data"]["code"]) {
        (Value::Array(batch), ..) => batch.iter().map(gist).collect::<Vec<_>>().join(" + "),
        (_, Value::Number(seq), _) => format!("{id} at {seq}"),
        (.., Value::String(code)) => format!("{id}: {code}"),
        _ if id.is_empty() => format!("frame {}", message["params"]["seq"]),
        _ => id.to_owned(),
    }
}

impl Client {
    /// With session 1 open.
    async fn start() -> Self {
        let host = Arc::new(SteeredHost::default());
        let ((input, stdin), (stdout, output)) = (duplex(1 << 16), duplex(1 << 16));
        let (stop, stopped) = oneshot::channel();
        let serve = bingo_surface_rpc::serve(host.clone(), stdin, stdout, stopped.map(drop));
        let (output, server) = (BufReader::new(output).lines(), tokio::spawn(serve));
        let mut client = Self { host, input, output, stop, server };
        let hello = json!({"client": {"name": "test"}, "protocol": 1});
        client.send(&[request("hello", "initialize", hello), open(1)]).await;
        assert_eq!(client.read().await, ["hello", "open at 0"]);
        client
    }

    async fn send(&mut self, messages: &[Value]) {
        for message in messages {
            self.input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
        }
        sleep(MOMENT).await;
    }

    async fn read(&mut self) -> Vec<String> {
        let mut gists = Vec::new();
        while let Ok(Ok(Some(line))) = timeout(MOMENT, self.output.next_line()).await {
            gists.push(gist(&serde_json::from_str(&line).unwrap()));
        }
        gists
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_open_holds_up_its_own_session_alone() {
    let mut client = Client::start().await;
    let slow = client.host.stall().await;
    client.send(&[open(2), interrupt("second", 2), interrupt("first", 1)]).await;
    client.host.publish(1, "");
    assert_eq!(client.read().await, ["first", "frame 1"]);
    drop(slow);
    assert_eq!(client.read().await, ["open at 0", "second"]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_history_holds_up_no_frame_or_intent() {
    let mut client = Client::start().await;
    let slow = client.host.stall().await;
    let history = request("history", "session/history", json!({"session": SessionId::from(1)}));
    client.send(&[history, interrupt("stop", 1)]).await;
    client.host.publish(1, "");
    assert_eq!(client.read().await, ["stop", "frame 1"]);
    drop(slow);
    assert_eq!(client.read().await, ["history"]);
}

// attach-race
#[tokio::test(start_paused = true)]
async fn frames_that_overtake_a_second_open_are_in_its_snapshot_and_come_once() {
    let mut client = Client::start().await;
    let slow = client.host.stall().await;
    client.send(&[open(1)]).await;
    client.host.publish(1, "");
    assert_eq!(client.read().await, ["frame 1"]);
    drop(slow);
    client.host.publish(1, "");
    assert_eq!(client.read().await, ["open at 1", "frame 2"]);
}

// attach-race
#[tokio::test(start_paused = true)]
async fn frames_not_yet_sent_come_before_a_second_open() {
    let mut client = Client::start().await;
    (0..3).for_each(|_| client.host.publish(1, &"x".repeat(1 << 20)));
    client.send(&[open(1)]).await;
    client.host.publish(1, "");
    assert_eq!(client.read().await, ["frame 1", "frame 2", "frame 3", "open at 3", "frame 4"]);
}

#[tokio::test(start_paused = true)]
async fn frames_wait_for_the_whole_batch_that_opened_their_session() {
    let mut client = Client::start().await;
    client.send(&[json!([open(2), request("list", "session/list", json!({}))])]).await;
    client.host.publish(2, "");
    assert_eq!(client.read().await, [""; 0]);
    sleep(host::LISTING_TAKES).await;
    assert_eq!(client.read().await, ["open at 0 + list", "frame 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_does_not_read_is_still_heard_until_its_backlog_is_full() {
    let mut client = Client::start().await;
    let id = "x".repeat(1 << 20);
    let line = format!("{}\n", request(&id, "nothing", json!({})));
    let mut taken = 0;
    while taken < 100 && timeout(MOMENT, client.input.write_all(line.as_bytes())).await.is_ok() {
        taken += 1;
    }
    // One more is on its way out.
    assert_eq!(taken, limits::MESSAGE / id.len() + 1);
}

#[tokio::test(start_paused = true)]
async fn the_results_of_a_batch_are_bounded() {
    let mut client = Client::start().await;
    let read = request("blob", "blob/read", json!({"blob": "0".repeat(64)}));
    client.send(&[json!([read, read, read])]).await;
    assert_eq!(client.read().await, ["blob + blob + blob: limit"]);
}

#[tokio::test(start_paused = true)]
async fn stopping_refuses_what_waits_and_does_not_wait_for_a_stuck_call() {
    let mut client = Client::start().await;
    let _stuck = client.host.stall().await;
    client.send(&[open(2), interrupt("waiting", 2)]).await;
    std::mem::replace(&mut client.stop, oneshot::channel().0).send(()).unwrap();
    assert_eq!(client.read().await, ["waiting: closed"]);
    timeout(Duration::from_secs(3), client.server).await.unwrap().unwrap().unwrap();
    assert!(client.host.is_shut_down());
}
