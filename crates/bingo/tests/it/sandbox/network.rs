//! What a confined command can connect to. Every listener is the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::sync::mpsc::{Receiver, channel};

use bingo_sdk::{Answer, Event, Question};
use serde_json::json;

use super::{Trial, on_each_system};
use crate::support::rpc::Rpc;
use crate::support::{Run, bash};

/// Answers any request with 200, and tells the first line of each.
fn server() -> (u16, Receiver<String>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = Vec::from_iter(
                BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty()),
            );
            let _ = sender.send(head.first().cloned().unwrap_or_default());
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\nhello\n");
        }
    });
    (port, requests)
}

/// Succeeds if the sandbox's proxy answers `request` with 200.
fn through_the_proxy(request: &str) -> String {
    format!(
        r"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; printf '{request} HTTP/1.1\r\n\r\n' >&3; head -1 <&3 | grep 200"
    )
}

#[test]
fn no_service_of_the_machine_is_reached_without_a_rule() {
    on_each_system("true", |trial| {
        let ((port, requests), udp) = (server(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let lines = [
            format!("echo >/dev/tcp/127.0.0.1/{port}"),
            format!("echo >/dev/tcp/0.0.0.0/{port}"),
            format!("echo >/dev/tcp/::ffff:127.0.0.1/{port}"),
            format!("echo >/dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port()),
            through_the_proxy(&format!("CONNECT 127.0.0.1:{port}")),
            through_the_proxy(&format!("GET http://localhost:{port}/")),
        ];
        trial.fails(&lines.each_ref().map(String::as_str), &["--allow", "net(*)"]);
        udp.set_nonblocking(true).unwrap();
        assert!(requests.try_recv().is_err() && udp.recv(&mut [0]).is_err());

        trial.succeeds(&[&lines[0], &lines[5]], &["--allow", &format!("net(localhost:{port})")]);
        assert_eq!([(); 2].map(|()| requests.recv().unwrap()), ["", "GET / HTTP/1.1"]);
    });
}

#[test]
fn an_allowed_host_is_reached_through_the_users_own_proxy() {
    let (trial, (port, requests)) = (Trial::new("true"), server());
    let calls = ["CONNECT a.invalid:443", "GET http://a.invalid/x", "CONNECT b.invalid:443"]
        .map(|it| bash(&through_the_proxy(it)));
    let mut bingo = trial.command(&calls, &["--allow", "net(a.invalid)"]);
    let results = bingo.env("ALL_PROXY", format!("http://127.0.0.1:{port}")).ran().results();
    assert!(results[2].1.contains("refused connecting to b.invalid"), "{results:?}");
    assert_eq!(
        Vec::from_iter(requests.try_iter()),
        ["CONNECT a.invalid:443 HTTP/1.1", "GET http://a.invalid/x HTTP/1.1"]
    );
}

#[test]
fn a_new_host_asks_once_while_the_command_waits() {
    let (trial, (port, requests)) = (Trial::new("true"), server());
    let connect =
        bash(&format!("echo >/dev/tcp/127.0.0.1/{port} && echo >/dev/tcp/127.0.0.1/{port}"));
    let replies = json!([{"tools": [connect, connect]}, {"text": "Done."}]);
    let mut rpc = Rpc::start(&trial.sandbox, replies, &["--permission-mode", "auto"]);
    let session = rpc.create(&trial.sandbox);
    rpc.submit(session, "go");
    let asked = rpc.until(|event| match event {
        Event::InteractionOpened { interaction } => Some(interaction.clone()),
        _ => None,
    });
    assert!(
        matches!(&asked.question, Question::Permission { rules, .. } if *rules == [format!("net(127.0.0.1:{port})")])
    );
    rpc.call("session/answer", json!({"session": session, "intent": "yes", "interaction": asked.id, "answer": Answer::AllowSession}));
    rpc.turn_end();
    assert_eq!(requests.iter().take(4).count(), 4);
}

#[test]
#[ignore = "needs Python"]
fn a_server_of_the_session_answers_and_no_unix_socket_outside_does() {
    on_each_system("true", |trial| {
        let outside = UnixListener::bind(trial.sandbox.project.join("s")).unwrap();
        let python = |code: &str| format!("python3 -c 'import socket as s, os; {code}'");
        trial.fails(&[
            &python(r#"s.socket(s.AF_UNIX).connect("s")"#),
            &python(r#"s.socketpair(type=s.SOCK_DGRAM)"#),
            &python(r#"s.socket(s.AF_INET, s.SOCK_STREAM, 262)"#),
            &python(r#"s.socket().sendto(b"", s.MSG_FASTOPEN, ("127.0.0.1", 1))"#),
            &python(r#"import ctypes; exit(ctypes.CDLL(None).ptrace(0x4206, int(os.environ["PARENT"]), 0, 0))"#).replace("python3", "PARENT=$PPID python3"),
        ], &[]);
        outside.set_nonblocking(true).unwrap();
        assert!(outside.accept().is_err());

        let serve = r#"a = s.create_server(("127.0.0.1", 0)); u = s.socket(s.AF_UNIX); u.bind("own"); u.listen()
open("port", "w").write(f"{a.getsockname()[1]} {os.getpid()}\n"); print(flush=True); a.accept()[0].send(b"hi\n"); import time; time.sleep(60)"#;
        let job = json!({"name": "bash", "input": {"command": python(serve), "background": true}});
        let ask = format!(
            "until [ -s port ]; do sleep 0.01; done; read port id <port; head -1 </dev/tcp/127.0.0.1/$port && {} && kill $id",
            python(r#"s.socket(s.AF_UNIX).connect("own")"#)
        );
        assert_eq!(trial.run(&[job, bash(&ask)], &[]).results()[1].1, "hi\n");
    });
}
