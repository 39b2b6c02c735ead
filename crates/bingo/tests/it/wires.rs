//! The binary on each model wire, against servers on loopback.

mod elision;
mod endings;
mod failures;
mod history;
mod outline;
mod refusals;
mod search;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use bingo_sdk::testing::PNG;
use bingo_sdk::{Body, Event};
use serde_json::{Value, json};

use self::outline::outline;
use crate::support::rpc::Rpc;
use crate::support::server::Block::{Call, Text};
use crate::support::server::{KEY, Reply, Server, Wire, print};
use crate::support::{Ran, Run, Sandbox, fold};

/// Runs `bingo --print` once, in a new sandbox, against a server that gives `replies`.
fn ask(wire: Wire, replies: impl Into<Vec<Reply>>, flags: &[&str]) -> (Ran, Server) {
    let server = Server::start(replies);
    (wire.bingo(&Sandbox::new(), &server.url).args(flags).arg("go").ran(), server)
}

/// The assistant's texts that a client is left with.
fn said(ran: &Ran) -> Vec<String> {
    let state = fold(&ran.frames());
    let texts = state.items.iter().filter_map(|item| match &item.body {
        Body::Assistant { text } => Some(text.clone()),
        _ => None,
    });
    texts.collect()
}

/// Serves a script, and once stdin closes, prints what it made of the requests.
const STRICT_SERVER: &str = "
import json, sys
from scripted_model import ScriptedModel
with ScriptedModel(json.loads(sys.argv[1])) as model:
    print(model.url, flush=True)
    sys.stdin.read()
print(json.dumps({'requests': len(model.requests), 'rejections': model.rejections}))
";

#[test]
#[ignore = "needs Python"]
fn a_bug_is_fixed_on_each_wire_and_a_strict_server_rejects_no_request() {
    let read = |path| json!({"name": "read", "input": {"path": path}});
    let edit = json!({"path": "sum.sh", "old_string": "$1 - $2", "new_string": "$1 + $2"});
    let script = json!([
        {"reasoning": "Look.", "text": "Reading.", "tools": [read("sum.sh"), read("test.sh")]},
        {"reasoning": "The sign is wrong.", "tools": [{"name": "edit", "input": edit}]},
        {"tools": [{"name": "bash", "input": {"command": "sh test.sh"}}]},
        {"text": "Fixed the sign.", "chunks": 4},
    ]);
    for wire in Wire::ALL {
        let sandbox = Sandbox::new();
        sandbox.write("sum.sh", "echo $(($1 - $2))\n");
        sandbox.write("test.sh", "[ \"$(sh sum.sh 2 3)\" = 5 ] && echo passed\n");
        let mut python = Command::new("python3");
        python.args(["-B", "-c", STRICT_SERVER, &script.to_string()]);
        python.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts"));
        let mut server = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);

        let flags = ["--permission-mode", "edits", "--allow", "bash(sh test.sh)", "fix the test"];
        let ran = wire.bingo(&sandbox, &lines.next().unwrap()).args(flags).ran();
        assert!(server.wait().unwrap().success());

        let verdict: Value = serde_json::from_str(&lines.next().unwrap()).unwrap();
        assert_eq!(verdict, json!({"requests": 4, "rejections": []}), "{wire:?}");
        let ran = ran.exits(0);
        let results = ran.results();
        assert!(results.iter().all(|(failed, _)| !failed), "{results:?}");
        assert_eq!(results[3].1.trim(), "passed");
        assert_eq!(sandbox.read("sum.sh"), "echo $(($1 + $2))\n");
        assert_eq!(said(&ran), ["Reading.", "Fixed the sign."]);
    }
}

#[test]
fn each_wire_gets_its_route_its_key_and_the_effort() {
    let bearer = format!("Bearer {KEY}");
    for (wire, path, header, key, effort) in [
        (Wire::Anthropic, "/v1/messages", "x-api-key", KEY, "/output_config/effort"),
        (Wire::Responses, "/v1/responses", "authorization", &bearer, "/reasoning/effort"),
        (Wire::Chat, "/v1/chat/completions", "authorization", &bearer, "/reasoning_effort"),
    ] {
        for (flags, sent) in [(&["--effort", "high"][..], Some(&json!("high"))), (&[], None)] {
            let (ran, server) = ask(wire, [wire.says("ok")], flags);
            assert_eq!(said(&ran.exits(0)), ["ok"]);
            let request = &server.requests()[0];
            assert_eq!((&*request.path, &*request.headers[header]), (path, key));
            assert_eq!(request.body.pointer(effort), sent, "{wire:?}");
        }
    }
}

const PNG_BASE64: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAACklEQVR4nGMAAQAABQABDQottAAAAABJRU5ErkJggg==";

fn image_line() -> String {
    format!("image: data:image/png;base64,{PNG_BASE64}")
}

#[test]
fn a_users_image_reaches_each_wire() {
    for (wire, name) in Wire::ALL.into_iter().zip(["anthropic", "responses", "chat"]) {
        let (sandbox, server) = (Sandbox::new(), Server::start([wire.says("A dot.")]));
        let url = &server.url;
        sandbox.configure(&format!("providers.own = {{ wire = {name:?}, base_url = {url:?} }}"));
        let mut rpc = Rpc::spawn(&sandbox, &["--model", "own/test"]);
        rpc.call("initialize", json!({"client": {"name": "test"}, "protocol": 1}));
        let session = rpc.create(&sandbox);
        let parts =
            json!([{"kind": "text", "text": "look"}, {"kind": "image", "data": PNG_BASE64}]);
        let input = json!({"kind": "parts", "parts": parts});
        rpc.call("session/submit", json!({"session": session, "intent": "a", "input": input}));
        rpc.turn_end();
        assert_eq!(outline(&server.requests()[0]), ["user: look".into(), image_line()]);
    }
}

#[test]
fn a_tools_image_reaches_each_wire_unless_the_model_takes_none() {
    for wire in Wire::ALL {
        for takes_images in [true, false] {
            let sandbox = Sandbox::new();
            sandbox.write("dot.png", PNG);
            let provider = wire.model().split_once('/').unwrap().0;
            sandbox.configure(&format!("providers.{provider}.models.test.images = {takes_images}"));
            let look = wire.reply(&[Call("read", r#"{"path":"dot.png"}"#)]);
            let server = Server::start([look, wire.says("A dot.")]);
            wire.bingo(&sandbox, &server.url).arg("look").ran().exits(0);
            let sent = outline(&server.requests()[1]);
            assert_eq!(sent.contains(&image_line()), takes_images, "{wire:?}: {sent:?}");
        }
    }
}

#[test]
fn calls_are_told_apart_in_every_local_dialect_and_tokens_are_estimated() {
    let (a, b) = (r#"{"path":"a"}"#, r#"{"path":"b"}"#);
    let part = |index: Option<u8>, id: &str, name: &str, input: Value| {
        let function = json!({"name": name, "arguments": input});
        json!({"index": index, "id": id, "function": function})
    };
    let whole = |index, id, input: &str| part(index, id, "read", json!(input));
    let more = |index, input: &str| part(index, "", "", json!(input));
    let (zero, one) = (Some(0), Some(1));
    let dialects = [
        ("one index", vec![whole(zero, "x", a), whole(zero, "y", b)]),
        ("one index and one id", vec![whole(zero, "x", a), whole(zero, "x", b)]),
        ("one index and no id", vec![whole(zero, "", a), whole(zero, "", b)]),
        ("no index", vec![whole(None, "x", ""), more(None, a), whole(None, "y", b)]),
        ("interleaved", vec![whole(zero, "x", ""), whole(one, "y", b), more(zero, a)]),
        ("echoes", vec![whole(one, "x", &a[..4]), whole(one, "x", &a[4..]), whole(one, "y", b)]),
        ("objects", vec![part(zero, "x", "read", json!({"path": "a"})), whole(zero, "y", b)]),
    ];
    for (dialect, fragments) in dialects {
        let sandbox = Sandbox::new();
        for (path, text) in [("a", "first"), ("b", "second"), ("AGENTS.md", "Be brief.")] {
            sandbox.write(path, text);
        }
        let chunks = fragments.iter().map(|f| json!({"choices": [{"delta": {"tool_calls": [f]}}]}));
        let stop = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
        let server = Server::start([Reply::events(chunks.chain([stop])), Wire::Chat.says("ok")]);
        let mut bingo = print(&sandbox, "ollama/test");
        bingo.env("OLLAMA_BASE_URL", format!("{}/v1", server.url));
        let ran = bingo
            .args(["--context-window", "32768", "--append-system-prompt", "Be kind.", "go"])
            .ran()
            .exits(0);

        let request = &server.requests()[1];
        let sent = outline(request);
        assert_eq!(sent[1..3], [a, b].map(|input| format!("call: read {input}")), "{dialect}");
        assert!(sent[3].contains("first") && sent[4].contains("second"), "{dialect}: {sent:?}");
        let messages = request.body["messages"].as_array().unwrap();
        let roles: Vec<_> = messages.iter().map(|message| &message["role"]).collect();
        assert_eq!(roles, ["system", "user", "assistant", "tool", "tool"]);
        assert!(!request.headers.contains_key("authorization"));
        let estimates = ran.frames().into_iter().filter(|frame| {
            matches!(frame.event, Event::TurnUsage { estimated: true, usage, .. }
                if usage.input > 0 && usage.output > 0)
        });
        assert_eq!(estimates.count(), 2, "{dialect}");
    }
}

#[test]
fn with_no_model_named_the_key_that_is_set_chooses_one() {
    for (wire, vendor, model) in [
        (Wire::Anthropic, "ANTHROPIC", "claude-opus-5-6"),
        (Wire::Responses, "OPENAI", "gpt-6.2-sol"),
        (Wire::Chat, "DEEPSEEK", "deepseek-v4-pro"),
    ] {
        let (sandbox, server) = (Sandbox::new(), Server::start([wire.says("ok")]));
        let mut bingo = sandbox.bingo();
        bingo.env(format!("{vendor}_API_KEY"), KEY).env(format!("{vendor}_BASE_URL"), &server.url);
        assert_eq!(bingo.args(["--print", "go"]).ran().exits(0).stdout, "ok\n");
        assert_eq!(server.requests()[0].body["model"], model);
    }
}

#[test]
fn a_provider_from_the_config_gets_its_own_key_headers_and_fields() {
    let (sandbox, server) = (Sandbox::new(), Server::start([Wire::Chat.says("ok")]));
    sandbox.configure(&format!(
        r#"[providers.lab]
        base_url = "{}/v1/"
        api_key_env = "LAB_KEY"
        default_model = "coder"
        headers.x-team = "tools"
        [providers.lab.models]
        "cod*" = {{ max_output = 99, efforts = ["low", "high"], extra_body = {{ top_k = 7 }} }}"#,
        server.url
    ));
    sandbox.bingo().env("LAB_KEY", KEY).args(["-p", "--effort", "max", "go"]).ran().exits(0);

    let request = &server.requests()[0];
    assert_eq!(request.path, "/v1/chat/completions");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(request.headers["x-team"], "tools");
    let fields = ["model", "max_tokens", "reasoning_effort", "top_k"].map(|f| &request.body[f]);
    assert_eq!(json!(fields), json!(["coder", 99, "high", 7]));
}

#[test]
fn the_first_request_is_under_10_kb_on_every_wire() {
    for wire in [Wire::Anthropic, Wire::Responses, Wire::Chat] {
        let (_, server) = ask(wire, [wire.says("ok")], &[]);
        let size: usize = server.requests()[0].headers["content-length"].parse().unwrap();
        assert!(size < 10_000, "{size} bytes to {}", wire.model());
    }
}

#[test]
fn deltas_that_arrive_together_share_a_frame() {
    let (ran, _) = ask(Wire::Chat, [Wire::Chat.reply(&[Text("ab"); 5000])], &[]);
    assert_eq!(said(&ran), ["ab".repeat(5000)]);
    let deltas = ran.frames().into_iter().filter(|f| matches!(f.event, Event::ItemDelta { .. }));
    assert!((1..500).contains(&deltas.count()));
}
