//! `bingo serve --listen`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use bingo_sdk::testing::PNG;
use bingo_sdk::{
    Attachment, BlobId, Body, CloseReason, Code, Event, Host, Input, OpenOptions, Origin, Outcome,
    Selector, Spec, limits,
};
use bingo_surface_rpc::Remote;
use futures::StreamExt;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, Message, WebSocket};

use crate::support::rpc::eventually;
use crate::support::{Run, Sandbox};

pub(crate) const TOKEN: &str = "a-token-for-tests";

/// Dropping it kills the server.
pub(crate) struct Listening {
    pub(crate) child: Child,
    pub(crate) address: String,
    /// Its stderr, up to the address.
    said: String,
}

impl Listening {
    pub(crate) fn start(sandbox: &Sandbox, replies: Value, arguments: &[&str]) -> Self {
        let mut command = sandbox.bingo();
        command.args(["serve", "--listen", "0", "--model", &sandbox.script(replies)]);
        Self::spawn(command.args(arguments).env("BINGO_TOKEN", TOKEN))
    }

    pub(crate) fn spawn(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (mut stderr, mut said) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !said.contains("ws://") {
            assert_ne!(stderr.read_line(&mut said).unwrap(), 0, "{said}");
        }
        std::thread::spawn(|| {
            stderr.lines().map_while(Result::ok).for_each(|it| eprintln!("{it}"))
        });
        Self { child, address: said.split_once("ws://").unwrap().1.trim().into(), said }
    }

    pub(crate) fn url(&self) -> String {
        format!("ws://{}", self.address)
    }

    pub(crate) fn remote(&self) -> Remote {
        Remote::new(&self.url(), TOKEN.parse().unwrap()).unwrap()
    }

    /// The socket, or the status with which it was refused.
    fn socket(&self, headers: &[(&str, &str)]) -> Result<WebSocket<TcpStream>, u16> {
        let request = ClientRequestBuilder::new(self.url().parse().unwrap());
        let request =
            headers.iter().fold(request, |it, &(name, value)| it.with_header(name, value));
        match tungstenite::client(request, TcpStream::connect(&self.address).unwrap()) {
            Ok((socket, _)) => Ok(socket),
            Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(response))) => {
                Err(response.status().as_u16())
            }
            Err(error) => panic!("{error}"),
        }
    }

    fn admitted(&self) -> WebSocket<TcpStream> {
        self.socket(&[("Authorization", &format!("Bearer {TOKEN}"))]).unwrap()
    }

    fn http(&self, request: &str) -> String {
        let (mut stream, mut response) =
            (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

pub(crate) fn options() -> OpenOptions {
    OpenOptions::new(Origin::user("test"))
}

pub(crate) async fn create(host: &dyn Host, sandbox: &Sandbox) -> Attachment {
    let spec = Spec { cwd: sandbox.project.clone(), ..Spec::default() };
    host.open(Selector::Create { spec }, options()).await.unwrap()
}

/// Folds frames into the snapshot until `pick` takes one.
pub(crate) async fn until<T>(it: &mut Attachment, mut pick: impl FnMut(&Event) -> Option<T>) -> T {
    loop {
        let frame = it.frames.next().await.unwrap();
        it.snapshot.apply(&frame);
        if let Some(picked) = pick(&frame.event) {
            return picked;
        }
    }
}

pub(crate) async fn turn_end(attachment: &mut Attachment) {
    until(attachment, |event| matches!(event, Event::TurnCompleted { .. }).then_some(())).await;
}

fn call(socket: &mut WebSocket<TcpStream>, method: &str, params: Value) -> Value {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    socket.send(Message::text(request.to_string())).unwrap();
    serde_json::from_str(socket.read().unwrap().to_text().unwrap()).unwrap()
}

fn greet(socket: &mut WebSocket<TcpStream>) -> Value {
    call(socket, "initialize", json!({"client": {"name": "test"}, "protocol": 1}))
}

#[test]
fn only_the_token_from_a_known_origin_gets_in_and_health_needs_neither() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, json!([{}]), &["--allow-origin", "HTTPS://App.test/"]);
    let (bearer, browser) = (format!("bearer {TOKEN}"), format!("bingo, bearer.{TOKEN}"));
    let status = |headers: &[(&str, &str)]| server.socket(headers).err().unwrap_or(101);
    assert_eq!(status(&[]), 401);
    assert_eq!(status(&[("Authorization", &bearer[..bearer.len() - 1])]), 401);
    assert_eq!(status(&[("Sec-WebSocket-Protocol", "bingo, bearer.")]), 401);
    assert_eq!(status(&[("Authorization", &bearer)]), 101);
    for (origin, expected) in [
        ("https://app.test", 101),
        (&format!("http://{}", server.address), 101),
        ("https://app.test.other.test", 403),
        ("http://localhost:1", 403),
        ("null", 403),
    ] {
        assert_eq!(status(&[("Sec-WebSocket-Protocol", &browser), ("Origin", origin)]), expected);
    }
    assert!(server.http("GET /health HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 200 OK"));
    let head = server.http("HEAD /health HTTP/1.0\r\n\r\n");
    assert!(head.starts_with("HTTP/1.0 200 OK") && head.ends_with("\r\n\r\n"), "{head}");
    assert!(server.http("nonsense\r\n\r\n").starts_with("HTTP/1.1 400"));
    assert!(server.address.starts_with("127.0.0.1:") && !server.said.contains(TOKEN));
}

#[test]
fn a_token_that_is_made_is_shown_once_and_reaches_no_command_or_frame() {
    let sandbox = Sandbox::new();
    let bash = json!({"name": "bash", "input": {"command": "env > seen; cat token"}});
    let model = sandbox.script(json!([{"tools": [bash]}, {"text": "Done."}]));
    let serve = ["serve", "--listen", "0", "--permission-mode", "bypass", "--model", &model];
    let server = Listening::spawn(sandbox.bingo().args(serve));
    let token = server.said.split_once("BINGO_TOKEN=").unwrap().1.lines().next().unwrap();
    sandbox.write("token", format!("\u{feff}{token}\r\n"));
    let connect = ["--connect", &server.url(), "--token-file", "token"];
    let ran = sandbox.bingo().args(connect).args(["-p", "--output-format", "json", "Go"]).ran();
    let ran = ran.exits(0);
    assert!(ran.results()[0].1.contains("[secret masked by bingo]"));
    assert!(!ran.stdout.contains(token) && !sandbox.read("seen").contains(token));
    assert_eq!(server.said.matches(token).count(), 1);
}

#[test]
fn bad_messages_and_shutdown_affect_their_own_connection_alone() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, json!([{}]), &[]);
    let [mut good, mut oversized, mut leaving] = [(); 3].map(|()| server.admitted());
    good.send(Message::text("{oops")).unwrap();
    assert!(good.read().unwrap().to_text().unwrap().contains("-32700"));

    // Only the head of a frame: the refusal does not wait for its body.
    let length = (limits::MESSAGE as u64 + 1).to_be_bytes();
    oversized.get_mut().write_all(&[&[0x81, 0xff], &length[..], &[0; 4]].concat()).unwrap();
    let Message::Close(Some(close)) = oversized.read().unwrap() else { panic!("it stayed open") };
    assert_eq!(u16::from(close.code), 1009);

    greet(&mut leaving);
    assert_eq!(call(&mut leaving, "shutdown", json!({}))["result"], json!({}));
    assert!(leaving.read().unwrap().is_close());

    greet(&mut good);
    let selector = json!({"kind": "create", "spec": {"cwd": sandbox.project}});
    let opened = call(&mut good, "session/open", json!({"selector": selector}));
    assert!(opened["result"]["session"].is_string(), "{opened}");
}

#[tokio::test]
async fn a_turn_goes_on_with_no_client_and_its_session_then_unloads() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": "One two three.", "chunks": 3, "delay_ms": 100}]);
    let server = Listening::start(&sandbox, replies, &[]);
    let Attachment { session, .. } = create(&server.remote(), &sandbox).await;
    session.submit("a".into(), Input::text("Count"));
    session.close().await;
    let path = sandbox.journal_path(session.id());
    eventually(|| sandbox.read(&path).contains(r#""reason":"detached""#).then_some(()));
    let items = server.remote().history(session.id(), None).await.unwrap().items;
    let remote = Origin::User { name: "test".into(), remote: true };
    assert!(matches!(&items[0].body, Body::User { origin, .. } if *origin == remote));
    assert!(matches!(&items[1].body, Body::Assistant { text, .. } if text == "One two three."));
}

#[tokio::test]
async fn a_subscriber_that_does_not_read_holds_up_no_other_and_later_catches_up() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, json!([{"text": "Hi."}]), &[]);
    let client = server.remote().dial().await.unwrap();
    let (mut idle, mut busy) = (create(&client, &sandbox).await, create(&client, &sandbox).await);
    let mut deaf = server.admitted();
    greet(&mut deaf);
    call(&mut deaf, "session/open", json!({"selector": Selector::ById { id: idle.session.id() }}));
    for count in 0..3000 {
        idle.session.signal("test", "count", json!([count, "x".repeat(2000)])).await.unwrap();
    }
    busy.session.submit("a".into(), Input::text("Hello"));
    turn_end(&mut busy).await;

    let mut seen = 0;
    until(&mut idle, |event| {
        seen += 1;
        matches!(event, Event::Signal { payload, .. } if payload[0] == 2999).then_some(())
    })
    .await;
    assert!(seen < 2100, "{seen} frames were kept");
    assert_eq!(idle.snapshot.signals, idle.session.snapshot().await.unwrap().signals);
}

#[tokio::test]
async fn a_client_sends_images_and_is_told_of_an_input_too_large_to_send() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, json!([{"text": "A dot."}]), &[]);
    let (host, steer) = (server.remote(), false);
    let mut attachment = create(&host, &sandbox).await;
    attachment.session.submit("huge".into(), Input::text("x".repeat(limits::MESSAGE)));
    let outcome = until(&mut attachment, |event| match event {
        Event::IntentAck { outcome, .. } => Some(outcome.clone()),
        _ => None,
    });
    assert!(matches!(outcome.await, Outcome::Rejected { code: Code::Limit, .. }));

    let parts = vec![attachment.session.store_image(PNG.into()).await.unwrap()];
    attachment.session.submit("image".into(), Input::Parts { parts: parts.clone(), steer });
    turn_end(&mut attachment).await;
    let history = host.history(attachment.session.id(), None).await.unwrap();
    assert!(matches!(&history.items[0].body, Body::User { parts: sent, .. } if *sent == parts));
    assert_eq!(host.blob(&BlobId::of(PNG)).await.unwrap(), PNG);

    host.delete(attachment.session.id()).await.unwrap();
    let last = attachment.frames.collect::<Vec<_>>().await.pop().unwrap();
    assert!(matches!(last.event, Event::Notice { code: Code::SessionLost, .. }));
}

#[tokio::test]
async fn sigterm_closes_each_session_and_its_client_goes_on_with_the_next_server() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": "Let me think.", "chunks": 3, "stall_after": 1}]);
    let mut server = Listening::start(&sandbox, replies, &[]);
    let mut attachment = create(&server.remote(), &sandbox).await;
    attachment.session.submit("a".into(), Input::text("Think"));
    until(&mut attachment, |event| matches!(event, Event::ItemDelta { .. }).then_some(())).await;
    kill_process(Pid::from_child(&server.child), Signal::TERM).unwrap();
    let closed = Event::SessionClosed { reason: CloseReason::Shutdown };
    until(&mut attachment, |event| (*event == closed).then_some(())).await;
    assert_eq!(server.child.wait().unwrap().code(), Some(0));

    attachment.session.submit("b".into(), Input::text("Again"));
    let model = sandbox.script(json!([{"text": "Here."}]));
    let _next = Listening::start(&sandbox, json!([]), &["--listen", &server.address, "-m", &model]);
    turn_end(&mut attachment).await;
    assert_eq!(attachment.snapshot.items, attachment.session.snapshot().await.unwrap().items);
}

#[test]
fn a_bad_address_token_or_origin_is_a_usage_error() {
    let sandbox = Sandbox::new();
    sandbox.write("short", "abc");
    for (arguments, message) in [
        (&["--listen", "70000"][..], "cannot listen on 70000"),
        (&["--listen", "0", "--token-file", "short"], "8 to 1,024"),
        (&["--listen", "0", "--token-file", "absent"], "cannot read the --token-file"),
        (&["--listen", "0", "--allow-origin", "*"], "not an origin"),
        (&["--listen", "0", "--stdio"], "cannot be used with"),
    ] {
        let ran = sandbox.bingo().arg("serve").args(arguments).ran().exits(2);
        assert!(ran.stderr.contains(message), "{}", ran.stderr);
    }
}

#[test]
#[ignore = "needs the Python packages that .ci/run installs"]
fn the_manuals_python_client_prints_a_reply() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let (sandbox, client) = (Sandbox::new(), root.join("docs/guides/client.py"));
    assert!(sandbox.read(root.join("docs/guides/server.md")).contains(&sandbox.read(&client)));
    let server = Listening::start(&sandbox, json!([{"text": "Hello, Zoë.", "chunks": 3}]), &[]);
    let mut python = Command::new(root.join("target/lint-venv/bin/python"));
    python.env_clear().env("BINGO_TOKEN", TOKEN).arg(client).args([&server.url(), "Hi"]);
    assert_eq!(python.ran().exits(0).stdout, "Hello, Zoë.\n");
}
