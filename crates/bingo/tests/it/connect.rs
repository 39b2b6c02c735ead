//! `bingo --connect`, also through a proxy that cuts its connections.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use bingo_sdk::{Event, Frame};
use serde_json::json;

use crate::listen::{Listening, TOKEN};
use crate::support::pty::key::ENTER;
use crate::support::{Run, Sandbox};
use crate::tui::armed;

const ALL: u64 = u64::MAX;

/// Cuts each connection once it has carried so many bytes up, or so many down.
/// It gives its URL and the count of its connections.
fn proxy(server: &Listening, limits: fn(usize) -> (u64, u64)) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    let (address, count) = (server.address.clone(), Arc::new(AtomicUsize::new(0)));
    let counted = count.clone();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            relay(near, &address, limits(counted.fetch_add(1, Ordering::Relaxed)));
        }
    });
    (url, count)
}

fn relay(near: TcpStream, address: &str, (up, down): (u64, u64)) {
    let (near, far) = (Arc::new(near), Arc::new(TcpStream::connect(address).unwrap()));
    for (from, to, most) in [(near.clone(), far.clone(), up), (far, near, down)] {
        thread::spawn(move || {
            io::copy(&mut (&*from).take(most), &mut &*to).ok();
            to.shutdown(Shutdown::Both).ok();
            from.shutdown(Shutdown::Both).ok();
        });
    }
}

pub(crate) fn connect(sandbox: &Sandbox, url: &str) -> Command {
    let mut command = sandbox.bingo();
    // The client keeps no session, and so needs no store.
    command.env("BINGO_HOME", sandbox.root.join("client"));
    command.env("BINGO_TOKEN", TOKEN).args(["--connect", url]);
    command
}

/// Answers its first connections with `statuses`, and passes the later ones on to `server`.
fn gateway(server: &Listening, statuses: &'static [u16]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, address) =
        (format!("ws://{}", listener.local_addr().unwrap()), server.address.clone());
    thread::spawn(move || {
        for (status, near) in statuses.iter().zip(listener.incoming().flatten()) {
            BufReader::new(&near).lines().map_while(Result::ok).find(String::is_empty);
            let response = format!("HTTP/1.1 {status} -\r\nContent-Length: 0\r\n\r\n");
            (&near).write_all(response.as_bytes()).unwrap();
        }
        for near in listener.incoming().flatten() {
            relay(near, &address, (ALL, ALL));
        }
    });
    url
}

fn words(count: usize) -> String {
    Vec::from_iter((0..count).map(|number| format!("w{number}"))).join(" ")
}

#[test]
fn a_tree_that_is_cut_in_mid_stream_comes_with_no_gap_and_no_double() {
    let sandbox = Sandbox::new();
    let replies = json!([
        {"tools": [{"name": "agent", "input": {"prompt": "scout"}}]},
        {"when": "scout", "text": words(300), "chunks": 300, "delay_ms": 5},
        {"text": words(300), "chunks": 300, "delay_ms": 5},
    ]);
    let server = Listening::start(&sandbox, replies, &[]);
    let (url, connections) = proxy(&server, |count| (ALL, 30_000 + 5000 * count as u64));
    let ran = connect(&sandbox, &url).args(["-p", "--output-format", "json", "Go"]).ran().exits(0);
    assert!(connections.load(Ordering::Relaxed) > 1);
    assert_eq!(sandbox.sessions().len(), 2);
    for session in sandbox.sessions() {
        let told = Vec::from_iter(ran.frames().into_iter().filter(|it| it.session == session));
        assert!(told.is_sorted_by(|earlier, later| earlier.seq < later.seq));
        let durable = Vec::from_iter(told.into_iter().filter(|it| it.event.is_durable()));
        assert!(sandbox.journal(session).starts_with(&durable));
        assert!(durable.iter().any(|it| matches!(it.event, Event::TurnCompleted { .. })));
    }
}

#[test]
fn a_prompt_that_is_cut_on_its_way_runs_once_and_its_reply_is_printed_once() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": words(400), "chunks": 400, "delay_ms": 5}]);
    let server = Listening::start(&sandbox, replies, &[]);
    let (url, connections) = proxy(&server, |count| match count {
        0 => (3000, ALL),
        1 => (ALL, 40_000),
        _ => (ALL, ALL),
    });
    let ran = connect(&sandbox, &url).args(["-p", &words(1000)]).ran().exits(0);
    assert_eq!(ran.stdout, words(400) + "\n");
    assert!(connections.load(Ordering::Relaxed) > 1);
    let is_turn = |frame: &&Frame| matches!(frame.event, Event::TurnStarted { .. });
    assert_eq!(sandbox.journal(sandbox.sessions()[0]).iter().filter(is_turn).count(), 1);
}

#[test]
fn the_terminal_ui_answers_a_question_after_a_cut() {
    let sandbox = Sandbox::new();
    let write = json!({"name": "write", "input": {"path": "new.txt", "content": "hello"}});
    let replies = json!([{"tools": [write]}, {"text": "It is written."}]);
    let server = Listening::start(&sandbox, replies, &[]);
    let (url, _) = proxy(&server, |count| (if count == 0 { 2000 } else { ALL }, ALL));
    let mut pty = sandbox.pty(connect(&sandbox, &url).arg(words(500)), (80, 24));
    armed(pty.wait_for("Allow once")).send(ENTER).wait_for("It is written.");
    assert_eq!(sandbox.read("new.txt"), "hello");
}

#[test]
fn continue_and_resume_find_the_servers_sessions() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": "One."}, {"text": "Two."}, {"text": "Three."}]);
    let server = Listening::start(&sandbox, replies, &[]);
    let print = |more: &[&str]| {
        connect(&sandbox, &server.url()).args(["-p", "Go"]).args(more).ran().exits(0).stdout
    };
    assert_eq!(print(&["--cwd", "."]), "One.\n");
    assert_eq!(print(&["--continue"]), "Two.\n");
    assert_eq!(print(&["--resume", &sandbox.sessions()[0].to_string()[..12]]), "Three.\n");
}

#[test]
fn what_cannot_apply_on_a_server_is_an_error() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, json!([{}]), &[]);
    for (arguments, message) in [
        (&["-p", "Go", "--deny", "read(.env)"][..], "cannot be used with"),
        (&["-p", "Go", "--permission-mode", "plan"], "cannot be used with"),
        (&["-p", "Go", "--continue", "--model", "a/b"], "for a new session alone"),
        (&["sessions", "list"], "is for the terminal UI and --print"),
        (&["-p", "Go", "--connect", "http://127.0.0.1"], "not a ws:// or wss:// URL"),
    ] {
        let ran = connect(&sandbox, &server.url()).args(arguments).ran().exits(2);
        assert!(ran.stderr.contains(message), "{}", ran.stderr);
    }
    let with =
        |token| connect(&sandbox, &server.url()).env("BINGO_TOKEN", token).args(["-p", "Go"]).ran();
    assert!(with("").exits(2).stderr.contains("needs the server's token"));
    let stderr = with("the-wrong-token").exits(1).stderr;
    assert!(stderr.contains("refused the token") && !stderr.contains("the-wrong-token"));
    assert_eq!(sandbox.sessions(), []);
}

#[test]
fn unloading_an_idle_session_does_not_bring_the_servers_flags_back() {
    let sandbox = Sandbox::new();
    let write = json!({"name": "write", "input": {"path": "new.txt", "content": "hello"}});
    let replies = json!([{"tools": [write]}, {"text": "Tried."}]);
    let server = Listening::start(&sandbox, replies, &["--permission-mode", "bypass"]);
    connect(&sandbox, &server.url()).args(["-p", "/mode plan"]).ran().exits(0);
    let ran = connect(&sandbox, &server.url()).args(["-p", "-c", "Go"]).ran().exits(0);
    assert_eq!(ran.stdout, "Tried.\n");
    assert!(!sandbox.project.join("new.txt").exists());
}

#[test]
fn a_first_connection_outwaits_a_gateway_whose_server_is_away_but_not_a_wrong_path() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, json!([{"text": "Hello."}]), &[]);
    let print = |statuses, more: &[&str]| {
        connect(&sandbox, &gateway(&server, statuses)).args(["-p", "Go"]).args(more).ran()
    };
    assert_eq!(print(&[502, 503, 504], &[]).exits(0).stdout, "Hello.\n");
    let id = sandbox.sessions()[0].to_string();
    assert_eq!(print(&[502], &["--resume", &id[..12]]).exits(0).stdout, "Hello.\n");
    assert!(print(&[404], &[]).exits(2).stderr.contains("404"));
}
