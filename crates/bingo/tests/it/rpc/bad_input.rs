//! Whatever is sent, the answer names the cause and the server stays up.

use bingo_sdk::{Code, Outcome, SessionId, limits};
use serde_json::{Value, json};

use super::{DONE, PNG_BASE64};
use crate::support::Sandbox;
use crate::support::rpc::Rpc;

const LIST: &str = r#"{"jsonrpc":"2.0","id":"list","method":"session/list"}"#;

fn server(sandbox: &Sandbox) -> Rpc {
    Rpc::start(sandbox, json!([{"text": "Hello."}]), &[])
}

fn gist(error: &Value) -> String {
    assert!(error["data"]["hint"].is_string(), "{error}");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    format!("{} {}: {}", error["code"], text(&error["data"]["code"]), text(&error["message"]))
}

/// Sends a line, and gives the next message in short.
fn answer(rpc: &mut Rpc, line: impl AsRef<[u8]>) -> String {
    fn short(response: &Value) -> String {
        match (response, response.get("error")) {
            (Value::Array(all), _) => {
                format!("[{}]", all.iter().map(short).collect::<Vec<_>>().join(" | "))
            }
            (_, Some(error)) => format!("{} {}", response["id"], gist(error)),
            _ => format!("{} ok", response["id"]),
        }
    }
    rpc.write([line.as_ref(), b"\n"].concat());
    short(&rpc.message().unwrap())
}

#[test]
fn what_is_not_a_request_gets_the_standard_error() {
    let sandbox = Sandbox::new();
    let mut rpc = server(&sandbox);
    let nested = |depth| {
        format!(
            r#"{},"params":{{"a":{}{}}}}}"#,
            &LIST[..LIST.len() - 1],
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    let lines: [Vec<u8>; _] = [
        b"hello".into(),
        br#"{"jsonrpc":"2.0","id":"a""#.into(),
        b"\"caf\xe9\"".into(),
        b"7".into(),
        b"[]".into(),
        br#"{"id":"a","method":"shutdown"}"#.into(),
        br#"{"jsonrpc":"2.0","id":{},"method":"shutdown"}"#.into(),
        br#"{"jsonrpc":"2.0","method":1}"#.into(),
        br#"{"jsonrpc":"2.0","id":"a","method":"session/merge"}"#.into(),
        br#"{"jsonrpc":"2.0","id":null,"method":"shutdown","params":[]}"#.into(),
        nested(62).into(),
        nested(63).into(),
        nested(1_000_000).into(),
        format!("[{}1]", "1,".repeat(1024)).into(),
        LIST.into(),
    ];
    insta::assert_snapshot!(lines.map(|line| answer(&mut rpc, line)).join("\n"));
}

#[test]
fn bad_params_name_the_field() {
    let sandbox = Sandbox::new();
    let mut rpc = server(&sandbox);
    let (session, unknown) = (rpc.create(&sandbox), SessionId::from(1));
    let submit =
        |input| ("session/submit", json!({"session": session, "intent": "a", "input": input}));
    let parts = |parts| submit(json!({"kind": "parts", "parts": parts}));
    let image = |data| json!({"kind": "image", "data": data});
    let open = |selector| ("session/open", json!({"selector": selector}));
    let answer = |answer, activation| {
        let params = json!({
            "session": session, "intent": "a", "interaction": unknown,
            "answer": {"kind": answer}, "activation": activation,
        });
        ("session/answer", params)
    };
    let requests = [
        ("session/submit", json!({"session": session})),
        ("session/submit", json!({"session": session, "intent": 1})),
        ("session/close", json!({"session": "../../x"})),
        ("session/close", json!({"session": unknown})),
        ("session/events", json!({"session": session, "since": -1})),
        ("session/interrupt", json!({"session": session, "intent": "a", "scope": {"kind": "x"}})),
        ("blob/read", json!({"blob": "../config.toml"})),
        submit(json!("Hi")),
        submit(json!({"kind": "text"})),
        submit(json!({"kind": "speech"})),
        parts(json!([{"kind": "image"}])),
        parts(json!([image(PNG_BASE64), image("data:image/png;base64,AAAA")])),
        parts(json!([image("AAAA")])),
        parts(json!(vec![image(PNG_BASE64); 101])),
        answer("yes", "keyboard"),
        answer("deny", "voice"),
        open(json!({"kind": "create", "spec": {}})),
        open(json!({"kind": "create", "spec": {"cwd": ".", "room": "yes"}})),
        (
            "session/open",
            json!({"selector": {"kind": "byId", "id": session}, "options": {"children": 1}}),
        ),
    ];
    let errors = requests.map(|(method, params)| gist(&rpc.refusal(method, params)));
    insta::assert_snapshot!(errors.join("\n"));

    rpc.submit(session, "a");
    assert_eq!(rpc.turn_end(), DONE, "none of those used up the intent");
}

#[test]
fn what_does_not_exist_is_named() {
    let sandbox = Sandbox::new();
    let mut rpc = server(&sandbox);
    let (unknown, blob) = (SessionId::from(1).to_string(), "0".repeat(64));
    for (method, params, name) in [
        ("session/open", json!({"selector": {"kind": "byId", "id": unknown}}), &*unknown),
        ("session/open", json!({"selector": {"kind": "byKey", "key": "lost"}}), "lost"),
        ("session/open", json!({"selector": {"kind": "create", "spec": {"cwd": "gone"}}}), "gone"),
        ("session/events", json!({"session": unknown, "since": 0}), &unknown),
        ("session/history", json!({"session": unknown}), &unknown),
        ("session/delete", json!({"session": unknown}), &unknown),
        ("blob/read", json!({"blob": blob}), &blob),
    ] {
        let error = gist(&rpc.refusal(method, params));
        assert!(error.starts_with("-32000 notFound") && error.contains(name), "{method}: {error}");
    }
    assert_eq!(sandbox.sessions(), []);
}

#[test]
fn initialize_comes_first_and_must_agree_on_the_protocol() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::spawn(&sandbox, &[]);
    let hello = |protocol| json!({"client": {"name": "test"}, "protocol": protocol});
    let refused = gist(&rpc.refusal("initialize", hello(2)));
    assert_eq!(refused, "-32000 version: protocol: this bingo speaks 1, not 2");
    let early = gist(&rpc.refusal("session/list", json!({})));
    assert_eq!(early, "-32002 invalidInput: the connection is not initialized");
    let server = json!({"protocol": 1, "name": "bingo", "version": env!("CARGO_PKG_VERSION")});
    assert_eq!(rpc.call("initialize", hello(1)), server);
}

#[test]
fn a_bom_crlf_blank_lines_and_no_last_newline_change_nothing() {
    let sandbox = Sandbox::new();
    let mut rpc = server(&sandbox);
    assert_eq!(answer(&mut rpc, format!("\u{feff}{LIST}\r")), r#""list" ok"#);
    assert_eq!(answer(&mut rpc, format!("\n\r\n \t\n  {LIST} ")), r#""list" ok"#);
    rpc.write(LIST);
    let last = json!({"jsonrpc": "2.0", "id": "list", "result": {"sessions": []}});
    assert_eq!([rpc.close_stdin().message(), rpc.message()], [Some(last), None]);
}

#[test]
fn a_batch_is_answered_as_one_and_notifications_not_at_all() {
    let sandbox = Sandbox::new();
    let mut rpc = server(&sandbox);
    let notify = |method| json!({"jsonrpc": "2.0", "method": method});
    let (good, bad) = (notify("session/list"), notify("nothing"));
    rpc.write(format!("{good}\n{bad}\n[{good},{bad}]\n"));
    assert_eq!(
        answer(&mut rpc, format!("[1,{good},{LIST}]")),
        r#"[null -32600 invalidInput: the request is not an object | "list" ok]"#
    );
    assert_eq!(
        answer(&mut rpc, format!("[{},{LIST}]", notify("shutdown"))),
        r#"["list" -32000 closed: the server is shutting down]"#
    );
    assert_eq!(rpc.exit_code(), Some(0));
}

#[test]
fn a_message_may_have_32_mib_and_no_more() {
    let sandbox = Sandbox::new();
    let mut rpc = server(&sandbox);
    let padded = |length: usize| format!("{LIST}{}", " ".repeat(length - LIST.len()));
    let refusal = r#""list" -32600 limit: the message is past the limit of 32 MiB"#;
    assert_eq!(answer(&mut rpc, padded(limits::MESSAGE) + "\r"), r#""list" ok"#);
    assert_eq!(answer(&mut rpc, padded(limits::MESSAGE + 1)), refusal);

    // The refusal does not wait for the end of the line, and what is left of it is no request.
    rpc.write(padded(limits::MESSAGE + 2));
    assert_eq!(rpc.message().unwrap()["error"]["data"]["code"], "limit");
    assert_eq!(answer(&mut rpc, format!("{}\n{LIST}", "x".repeat(1 << 20))), r#""list" ok"#);
}

#[test]
fn a_prompt_past_its_limit_is_rejected_and_the_session_goes_on() {
    let sandbox = Sandbox::new();
    let mut rpc = server(&sandbox);
    let session = rpc.create(&sandbox);
    let input = json!({"kind": "text", "text": "x".repeat(limits::PROMPT)});
    rpc.call("session/submit", json!({"session": session, "intent": "big", "input": input}));
    assert!(matches!(rpc.ack("big"), Outcome::Rejected { code: Code::Limit, .. }));
    rpc.submit(session, "small");
    assert_eq!(rpc.turn_end(), DONE);
}
