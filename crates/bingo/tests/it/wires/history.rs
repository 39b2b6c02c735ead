//! What a later request carries of the rounds before it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use bingo_sdk::testing::PNG;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::outline::{history, outline};
use crate::support::rpc::eventually;
use crate::support::server::Block::{Call, Text, Thought};
use crate::support::server::{KEY, Reply, Request, Server, Wire, print, seal};
use crate::support::{Run, Sandbox};

const BYPASS: [&str; 2] = ["--permission-mode", "bypass"];
const READ: &str = r#"{"path":"a"}"#;
const WRITE: &str = r#"{"path":"a","content":"x"}"#;

/// The request that goes on with the sandbox's session on `wire`.
fn next_request(sandbox: &Sandbox, wire: Wire) -> Request {
    let server = Server::start([wire.says("ok")]);
    wire.bingo(sandbox, &server.url).args(["--continue", "next"]).ran().exits(0);
    server.requests().remove(0)
}

/// The request that goes on with it on a preset of the Chat wire.
fn next_request_to(sandbox: &Sandbox, model: &str, reply: Reply) -> Request {
    let (server, provider) = (Server::start([reply]), model.split_once('/').unwrap().0);
    let url = format!("{}/v1", server.url);
    sandbox
        .configure(&format!("providers.{provider} = {{ base_url = {url:?}, api_key = {KEY:?} }}"));
    print(sandbox, model).args(["--continue", "next"]).ran().exits(0);
    server.requests().remove(0)
}

fn thoughts(request: &Request) -> Vec<String> {
    outline(request)
        .iter()
        .filter_map(|line| Some(line.strip_prefix("thought: ")?.into()))
        .collect()
}

#[test]
fn an_interrupt_or_a_kill_at_any_point_of_a_reply_leaves_a_valid_history() {
    for wire in Wire::ALL {
        // Each has the delta after which the signal is sent, if it has any.
        for (blocks, last_delta) in [
            (&[][..], None),
            (&[Text(" \n")], Some(r#""data":" \n""#)),
            (&[Thought("Half a")], Some("Half a")),
            (&[Thought("Whole."), Text("Hel")], Some("Hel\"")),
            (&[Call("write", WRITE), Text("Hel"), Call("write", &WRITE[..9])], Some("Hel\"")),
        ] {
            for signal in [Signal::INT, Signal::KILL] {
                let sandbox = Sandbox::new();
                let server = Server::start([wire.unfinished(blocks, &[]).stalled()]);
                let mut bingo = wire.bingo(&sandbox, &server.url);
                bingo.args(BYPASS).arg("go").stdout(Stdio::piped()).stderr(Stdio::null());
                let mut child = bingo.spawn().unwrap();
                eventually(|| server.requests().pop());
                if let Some(delta) = last_delta {
                    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
                    let is_it = |line: &str| line.contains("itemDelta") && line.contains(delta);
                    assert!(lines.any(|line| is_it(&line.unwrap())));
                }
                kill_process(Pid::from_child(&child), signal).unwrap();
                child.wait_with_output().unwrap();

                let sent = outline(&next_request(&sandbox, wire));
                assert_eq!([&sent[0], &sent[sent.len() - 1]], ["user: go", "user: next"]);
                assert!(!sent.concat().contains("Half a"), "{wire:?}: {sent:?}");
                assert!(!sandbox.project.join("a").exists());
            }
        }
    }
}

#[test]
fn empty_and_odd_replies_and_results_leave_a_history_that_every_wire_takes() {
    let calls = [
        Text("\n"),
        Call("bash", r#"{"command":"true"}"#),
        Call("bash", r#"{"command":"echo ' '"}"#),
        Call("read", r#"{"path":"empty"}"#),
        Call("read", r#"{"path":"a.png"}"#),
        Call("read", r#"{"path":"cut.png"}"#),
        Call("no such.tool!", ""),
        Call("read", "[1]"),
    ];
    for wire in Wire::ALL {
        let sandbox = Sandbox::new();
        for (path, content) in [("empty", &b""[..]), ("a.png", b"text"), ("cut.png", &PNG[..40])] {
            sandbox.write(path, content);
        }
        let refused = Reply::error(400, &[], json!("no"));
        let endings = [wire.reply(&[]), wire.says(" \n"), wire.reply(&[Thought("Hm.")]), refused];
        for (turn, ending) in endings.into_iter().enumerate() {
            let server = Server::start([wire.reply(&calls), ending]);
            let mut bingo = wire.bingo(&sandbox, &server.url);
            bingo.args(BYPASS).args((turn > 0).then_some("--continue")).arg("go").ran();
        }
        for next in Wire::ALL {
            let sent = outline(&next_request(&sandbox, next));
            let count = |kind| sent.iter().filter(|line| line.starts_with(kind)).count();
            assert_eq!(["call", "result", "image", "thought"].map(count), [28, 28, 0, 0]);
        }
    }
}

#[test]
fn reasoning_goes_back_exactly_and_in_order_to_its_own_model_alone() {
    let (first, second) = (" Première\r\n\"idée\" 名 ", "Second.\n");
    for wire in Wire::ALL {
        let sandbox = Sandbox::new();
        let server = Server::start([
            wire.unfinished(&[Thought("Cut off")], &[]),
            wire.reply(&[Thought(first), Call("read", READ)]),
            wire.reply(&[Thought(second), Text("Done.")]),
        ]);
        wire.bingo(&sandbox, &server.url).arg("go").ran().exits(0);

        let own = [first, second].map(|text| match wire {
            Wire::Chat => text.to_owned(),
            _ => format!("{text}{}", seal(text)),
        });
        assert_eq!(thoughts(&server.requests()[2]), own[..1]);
        for next in Wire::ALL.into_iter().chain([wire]) {
            let request = next_request(&sandbox, next);
            if next == wire {
                let kinds = outline(&request);
                let kinds: Vec<_> = kinds.iter().map(|l| l.split_once(':').unwrap().0).collect();
                assert_eq!(kinds[1..6], ["thought", "call", "result", "thought", "assistant"]);
                assert_eq!(thoughts(&request), own);
            } else {
                assert!(thoughts(&request).is_empty(), "{wire:?} to {next:?}");
                assert!(!request.body.to_string().contains("item_"), "{wire:?} to {next:?}");
            }
        }

        let mut sibling = print(&sandbox, &format!("{}-2", wire.model()));
        let aimed = wire.bingo(&sandbox, &server.url);
        sibling.envs(aimed.get_envs().map(|(name, value)| (name, value.unwrap())));
        sibling.args(["--continue", "next"]).ran().exits(0);
        assert!(thoughts(&server.requests()[3]).is_empty(), "{wire:?}");
    }
}

#[test]
fn presets_get_a_foreign_history_in_the_form_that_they_demand() {
    let sandbox = Sandbox::new();
    let call = Wire::Anthropic.reply(&[Thought("Foreign."), Call("read", READ)]);
    let server = Server::start([call, Reply::error(400, &[], json!("no"))]);
    Wire::Anthropic.bingo(&sandbox, &server.url).arg("go").ran().exits(1);
    let next = |model| {
        let reply = Wire::Chat.reply(&[Thought("Own."), Text("ok")]);
        next_request_to(&sandbox, model, reply)
    };

    let mistral = next("mistral/test");
    let roles: Vec<_> = history(&mistral).iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
    let id = history(&mistral)[3]["tool_call_id"].as_str().unwrap();
    assert!(id.len() == 9 && id.bytes().all(|c| c.is_ascii_alphanumeric()), "{id}");
    assert!(thoughts(&mistral).is_empty());

    assert_eq!(thoughts(&next("deepseek/test")), ["", ""]);
    assert_eq!(thoughts(&next("deepseek/test")), ["", "", "Own."]);
    next("groq/test");
    assert!(thoughts(&next("groq/test")).is_empty());

    let gemini = next("gemini/test");
    let google = &history(&gemini)[2]["tool_calls"][0]["extra_content"]["google"];
    assert_eq!(google["thought_signature"], "skip_thought_signature_validator");
}

#[test]
fn input_that_was_cut_off_is_never_repaired_and_run() {
    for wire in Wire::ALL {
        for len in [0, 1, WRITE.len() - 2, WRITE.len() - 1] {
            let calls =
                [Call("write", r#"{"path":"b","content":"y"}"#), Call("write", &WRITE[..len])];
            // Some servers do not own up to the limit.
            for reply in [wire.at_the_limit(&calls), wire.reply(&calls)] {
                let (sandbox, server) = (Sandbox::new(), Server::start([reply, wire.says("ok")]));
                let ran = wire.bingo(&sandbox, &server.url).args(BYPASS).arg("go").ran().exits(0);

                let failed: Vec<_> = ran.results().into_iter().map(|(failed, _)| failed).collect();
                assert_eq!(failed, [false, true], "{wire:?}, {len} bytes");
                assert_eq!(sandbox.read("b"), "y");
                assert!(!sandbox.project.join("a").exists());
                assert_eq!(outline(&server.requests()[1])[2], "call: write {}");
            }
        }
    }
}

fn without_cache_marks(value: &mut Value) {
    match value {
        Value::Array(values) => values.iter_mut().for_each(without_cache_marks),
        Value::Object(fields) => {
            fields.shift_remove("cache_control");
            fields.values_mut().for_each(without_cache_marks);
        }
        _ => {}
    }
}

#[test]
fn each_request_extends_the_last_when_the_mode_the_date_or_the_instructions_change() {
    for wire in Wire::ALL {
        let sandbox = Sandbox::new();
        let round = [wire.reply(&[Thought("Hm."), Call("read", READ)]), wire.says("ok")];
        let server = Server::start(round.iter().cycle().take(8).cloned().collect::<Vec<_>>());
        // These two zones are 26 hours apart, so they never share a date.
        for (turn, (mode, zone, rule, news)) in [
            ("ask", "AAA12", "Use tabs.", "go"),
            ("plan", "AAA12", "Use tabs.", "mode is plan"),
            ("plan", "AAA-14", "Use tabs.", "Today is"),
            ("plan", "AAA-14", "Use spaces.", "Use spaces."),
        ]
        .into_iter()
        .enumerate()
        {
            sandbox.write("AGENTS.md", rule);
            let mut bingo = wire.bingo(&sandbox, &server.url);
            bingo.env("TZ", zone).args((turn > 0).then_some("--continue"));
            bingo.args(["--permission-mode", mode, "go"]).ran().exits(0);
            let sent = outline(&server.requests()[2 * turn]);
            assert!(sent.iter().rev().take(2).any(|line| line.contains(news)), "{news}: {sent:?}");
        }

        let mut requests = server.requests();
        for request in &mut requests {
            let marks = request.body.to_string().matches("cache_control").count();
            let allowed = if wire == Wire::Anthropic { 2..=4 } else { 0..=0 };
            assert!(allowed.contains(&marks), "{wire:?} has {marks} cache marks");
            without_cache_marks(&mut request.body);
        }
        for [earlier, later] in requests.array_windows() {
            // The history is the last field, so the bytes before its closing `]}` are the prefix.
            let (earlier, later) = (earlier.body.to_string(), later.body.to_string());
            assert!(later.starts_with(earlier.strip_suffix("]}").unwrap()), "{earlier}\n{later}");
        }
    }
}
