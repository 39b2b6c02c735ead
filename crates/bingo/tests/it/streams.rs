//! Responses recorded from real services, played to the binary over HTTP.

use std::fs;
use std::path::PathBuf;

use bingo_sdk::{Body, Event, Part, Stop, TurnStatus};
use serde_json::{Value, json};

use crate::support::server::{Reply, Request, Server, Wire};
use crate::support::{Run, Sandbox};

struct Recording {
    name: String,
    wire: Wire,
    body: String,
    expected: Value,
}

fn recordings() -> Vec<Recording> {
    let root = PathBuf::from(std::env::var_os("BINGO_RECORDINGS").expect("set BINGO_RECORDINGS"));
    let mut all = Vec::new();
    for (folder, wire) in ["anthropic", "responses", "chat"].into_iter().zip(Wire::ALL) {
        let files = fs::read_dir(root.join(folder)).expect("the recordings are missing");
        let paths = files.map(|file| file.unwrap().path());
        for path in paths.filter(|path| path.extension().is_some_and(|end| end == "sse")) {
            let expected = fs::read(path.with_extension("expected.json")).unwrap();
            all.push(Recording {
                name: format!("{folder}/{}", path.file_stem().unwrap().display()),
                wire,
                body: fs::read_to_string(&path).unwrap(),
                expected: serde_json::from_slice(&expected).unwrap(),
            });
        }
    }
    assert_eq!(all.len(), 32);
    all
}

/// What a client makes of the first round, in the form of an `expected.json`; and the requests.
fn play(wire: Wire, reads: &[&[u8]]) -> (Value, Vec<Request>) {
    let (sandbox, server) =
        (Sandbox::new(), Server::start([Reply::new(200, &[], reads), wire.reply(&[])]));
    let flags = ["--permission-mode", "plan", "--set", "store.sync=false", "go"];
    let mut bingo = wire.bingo(&sandbox, &server.url);
    // Such a slip of the model's is rightly retried, which would withdraw what is compared here.
    if String::from_utf8_lossy(&reads.concat()).contains("tool_use_failed") {
        bingo.args(["--set", "stream.retries=0"]);
    }
    let frames = bingo.args(flags).ran().frames();

    let (mut text, mut reasoning, mut tools) = (String::new(), String::new(), Vec::new());
    let (mut finish, mut counts) = (None, Value::Null);
    for frame in frames {
        match frame.event {
            Event::ItemCompleted { item } => match &item.body {
                Body::Assistant { text: more } => text += more,
                Body::Reasoning { text: more } => reasoning += more,
                Body::ToolCall(call) => {
                    let result = Part::plain_text(&call.output.as_ref().unwrap().parts);
                    if result.starts_with("Not run: the reply hit the output limit") {
                        finish = Some("length");
                    } else {
                        tools.push(json!({"name": call.name, "input": call.input}));
                    }
                }
                _ => {}
            },
            Event::TurnUsage { usage: u, estimated: false, .. } => {
                counts = json!({
                    "input": u.input, "output": u.output,
                    "cached": u.cached, "reasoning": u.reasoning
                });
            }
            Event::TurnCompleted { status, .. } => {
                finish = finish.or(Some(match status {
                    TurnStatus::Completed { stop: Stop::Refusal } => "refusal",
                    TurnStatus::Completed { stop: Stop::Length } => "length",
                    TurnStatus::Completed { .. } if tools.is_empty() => "stop",
                    TurnStatus::Completed { .. } => "toolCalls",
                    _ => "error",
                }));
            }
            Event::TurnRetrying { reason, .. } => panic!("it was retried: {reason}"),
            _ => {}
        }
    }
    let folded = json!({
        "text": text, "reasoning": reasoning, "tools": tools, "finish": finish, "usage": counts
    });
    (folded, server.requests())
}

fn split(mut bytes: &[u8], mut size: impl FnMut() -> usize) -> Vec<&[u8]> {
    let mut reads = Vec::new();
    while !bytes.is_empty() {
        reads.extend(bytes.split_off(..size().min(bytes.len())));
    }
    reads
}

#[test]
#[ignore = "reads the folder that BINGO_RECORDINGS names"]
fn every_recording_folds_as_expected_however_it_is_split() {
    for Recording { name, wire, body, expected } in recordings() {
        let check = |how: &str, reads: Vec<&[u8]>| {
            assert_eq!(play(wire, &reads).0, expected, "{name}, {how}");
        };
        let crlf = format!("\u{feff}{}", body.replace('\n', "\r\n"));
        check("whole", vec![body.as_bytes()]);
        check("byte by byte", split(body.as_bytes(), || 1));
        for (seed, body, longest) in [(1, &body, 20), (2, &body, 2000), (3, &crlf, 20)] {
            let mut random = fastrand::Rng::with_seed(seed);
            check(&format!("seed {seed}"), split(body.as_bytes(), || random.usize(1..longest)));
        }
    }
}

/// The last value of the field `name` that is a string and not empty.
fn last_string<'a>(value: &'a Value, name: &str) -> Option<&'a str> {
    let own = value.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    let mut inner = fields.chain(value.as_array().into_iter().flatten());
    own.or_else(|| inner.by_ref().filter_map(|value| last_string(value, name)).next_back())
}

#[test]
#[ignore = "reads the folder that BINGO_RECORDINGS names"]
fn recorded_signatures_go_back_with_the_next_request() {
    let recordings = recordings();
    for (name, field) in [
        ("anthropic/signed-thinking-tool", "signature"),
        ("responses/encrypted-summary-tool", "encrypted_content"),
        ("chat/openrouter-signed-reasoning-tool", "signature"),
        ("chat/gemini-no-index-stop-tool", "thought_signature"),
    ] {
        let Recording { wire, body, .. } = recordings.iter().find(|r| r.name == name).unwrap();
        let data = body.lines().filter_map(|line| line.strip_prefix("data:"));
        let events = data.filter_map(|data| serde_json::from_str::<Value>(data).ok());
        // The closing event of Responses seals the same reasoning anew.
        let events = events.filter(|event| event["type"] != "response.completed").collect();
        let given = last_string(&events, field).expect(name);

        let (_, requests) = play(*wire, &[body.as_bytes()]);
        assert_eq!(last_string(&requests[1].body, field), Some(given), "{name}");
    }
}
