//! The bare binary as the runtime of a Copilot SDK.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Command, Stdio};

use bingo_sdk::limits;
use serde_json::{Value, json};

use crate::support::{Run, Sandbox, program};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn framed(body: &str) -> String {
    format!("Content-Length: {}\r\n\r\n{body}", body.len())
}

pub(crate) fn request(id: u32, method: &str, params: Value) -> String {
    framed(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string())
}

/// The id and the error code of each response.
fn outcomes(mut output: &str) -> Value {
    let mut outcomes = Vec::new();
    while let Some((header, rest)) = output.split_once("\r\n\r\n") {
        let length = header.strip_prefix("Content-Length: ").unwrap().parse().unwrap();
        let message: Value = serde_json::from_str(&rest[..length]).unwrap();
        if message.get("method").is_none() {
            outcomes.push(json!([message["id"], message["error"]["code"]]));
        }
        output = &rest[length..];
    }
    assert_eq!(output, "");
    outcomes.into()
}

fn served(sandbox: &Sandbox, flags: &str, input: &[String]) -> Value {
    outcomes(&sandbox.bingo().args(flags.split(' ')).ran_with(input.concat()).stdout)
}

#[test]
fn the_flags_of_each_sdk_are_taken() {
    for flags in [
        "--headless --no-auto-update --stdio",
        "--headless --no-auto-update --log-level info --stdio --no-auto-login --remote",
        "--server --stdio --no-auto-update --auth-token-env TOKEN --session-idle-timeout 60",
    ] {
        let connect = [request(1, "connect", json!({}))];
        assert_eq!(served(&Sandbox::new(), flags, &connect), json!([[1, null]]), "{flags}");
    }
}

#[test]
fn a_bad_message_is_refused_and_the_next_is_served() {
    let deep = (0..70).fold(json!(0), |inner, _| json!([inner]));
    let cases = [
        (framed("{not json"), json!([null, -32700])),
        (framed("7"), json!([null, -32600])),
        ("Content-Length: many\r\n\r\n{}".into(), json!([null, -32600])),
        (request(1, "ping", json!({"message": "x".repeat(limits::MESSAGE)})), json!([1, -32600])),
        (request(1, "ping", deep), json!([1, -32600])),
        (request(1, "session.sendAndWait", json!({})), json!([1, -32601])),
        (request(1, "session.create", json!({"tools": 3})), json!([1, -32602])),
        (request(1, "session.create", json!({"provider": {"baseUrl": ""}})), json!([1, -32602])),
        (request(1, "session.send", json!({"sessionId": "none"})), json!([1, -32000])),
        (request(1, "session.resume", json!({"sessionId": "none"})), json!([1, -32000])),
    ];
    for (message, refusal) in cases {
        let input = [message, request(2, "ping", json!({}))];
        let outcomes = served(&Sandbox::new(), "--headless --stdio", &input);
        assert_eq!(outcomes, json!([refusal, [2, null]]), "{:.200}", input[0]);
    }
}

#[test]
fn any_string_names_a_session_once() {
    let sandbox = Sandbox::new();
    let create =
        json!({"sessionId": "../a: 你好", "model": sandbox.script(json!([{"text": "Hi"}]))});
    let input = [1, 2].map(|id| request(id, "session.create", create.clone()));
    assert_eq!(served(&sandbox, "--headless --stdio", &input), json!([[1, null], [2, -32000]]));
    let resume = [request(1, "session.resume", create)];
    assert_eq!(served(&sandbox, "--headless --stdio", &resume), json!([[1, null]]));
    assert_eq!(sandbox.sessions().len(), 1);
}

#[test]
fn a_paused_queue_is_a_warning_and_then_idle() {
    let sandbox = Sandbox::new();
    let looks = json!({"name": "glob", "input": {"pattern": "*"}});
    let slow = json!({"text": "a b", "chunks": 2, "delay_ms": 1000, "tools": [looks]});
    let create = json!({"sessionId": "s", "model": sandbox.script(json!([slow, {"status": 401}]))});
    let send = |id| request(id, "session.send", json!({"sessionId": "s", "prompt": "go"}));
    let mut command = sandbox.bingo();
    command.args(["--headless", "--stdio"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let input = [request(1, "session.create", create), send(2), send(3), send(4)].concat();
    server.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    let objects = BufReader::new(server.stdout.take().unwrap()).split(b'}');
    let texts = objects.map(|bytes| String::from_utf8(bytes.unwrap()).unwrap());
    let before_idle = String::from_iter(texts.take_while(|it| !it.contains("session.idle")));
    server.kill().unwrap();
    server.wait().unwrap();
    assert_eq!(before_idle.matches("session.error").count(), 1, "{before_idle}");
    assert!(before_idle.contains("the queue is paused"), "{before_idle}");
}

#[test]
fn a_port_serves_only_a_client_that_gives_the_token() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run(&["--headless"]).stderr.contains("set COPILOT_CONNECTION_TOKEN"));

    let mut command = sandbox.bingo();
    command.arg("--headless").env("COPILOT_CONNECTION_TOKEN", "right").stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let port: u16 = line.strip_prefix("listening on port ").unwrap().parse().unwrap();
    let outputs = ["right", "wrong"].map(|token| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let list = |id| request(id, "session.list", json!({}));
        let input = [list(1), request(2, "connect", json!({"token": token})), list(3)];
        stream.write_all(input.concat().as_bytes()).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        let mut output = String::new();
        stream.read_to_string(&mut output).unwrap();
        output
    });
    server.kill().unwrap();
    server.wait().unwrap();
    assert_eq!(outcomes(&outputs[0]), json!([[1, -32000], [2, null], [3, null]]));
    assert_eq!(outcomes(&outputs[1]), json!([[1, -32000], [2, -32000], [3, -32000]]));
}

/// Its stdout. Of this process's environment it has only `PATH`.
fn client(sandbox: &Sandbox, program: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(&sandbox.project).env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &sandbox.home);
    command.env("BINGO_HOME", &sandbox.bingo_home).env("PYTHONPATH", format!("{ROOT}/scripts"));
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{stdout}\n{stderr}");
    stdout
}

#[test]
#[ignore = "needs Node and the packages in .ci/clients"]
fn the_node_sdk_passes_every_check() {
    let script = format!("{ROOT}/scripts/copilot_client_check.mjs");
    let (modules, bingo) = (format!("{ROOT}/.ci/clients"), program());
    let arguments = [&script, "--modules", &modules, "--runtime", bingo.to_str().unwrap()];
    let report = client(&Sandbox::new(), "node", &arguments);
    assert!(report.ends_with("28 passed, 0 failed\n"), "{report}");
}

#[test]
#[ignore = "needs the packages of .ci/clients/requirements.txt in target/copilot-venv"]
fn the_python_sdk_completes_a_turn_with_a_tool_and_a_sub_agent() {
    let (sandbox, python) = (Sandbox::new(), format!("{ROOT}/target/copilot-venv/bin/python"));
    let script = format!("{ROOT}/crates/bingo/tests/it/copilot/turn.py");
    let events = client(&sandbox, &python, &["-B", &script, program().to_str().unwrap()]);
    assert_eq!(events, include_str!("copilot/turn.txt"));
    assert_eq!(sandbox.read("made.txt"), "");
}

#[test]
#[ignore = "needs the packages of .ci/clients/requirements.txt in target/copilot-venv"]
fn the_python_sdk_brings_hooks_mcp_servers_and_agents() {
    let (sandbox, python) = (Sandbox::new(), format!("{ROOT}/target/copilot-venv/bin/python"));
    let script = format!("{ROOT}/crates/bingo/tests/it/copilot/parts.py");
    let told = client(&sandbox, &python, &["-B", &script, program().to_str().unwrap()]);
    assert_eq!(told, "mcp__m__echo success\nwrite success\nagent success\n");
    let exists =
        ["made.txt", "asked.txt", "denied"].map(|file| sandbox.project.join(file).exists());
    assert_eq!(exists, [true, false, false]);
}
