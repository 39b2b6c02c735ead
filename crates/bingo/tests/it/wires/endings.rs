//! Replies that end in an odd word, make no progress, or never end.

use bingo_sdk::Code;
use serde_json::{Value, json};

use super::failures::{failure, retries};
use super::{ask, said};
use crate::support::server::Block::{Call, Text, Thought};
use crate::support::server::{Reply, Server, Wire};
use crate::support::{Run, Sandbox, limited};

fn chunk(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

/// The events that end a reply with the vendor's word `reason`.
fn ending(wire: Wire, reason: &str) -> Vec<Value> {
    match wire {
        Wire::Anthropic => vec![
            json!({"type": "message_delta", "delta": {"stop_reason": reason}}),
            json!({"type": "message_stop"}),
        ],
        Wire::Responses => {
            let response = json!({"incomplete_details": {"reason": reason}});
            vec![json!({"type": "response.incomplete", "response": response})]
        }
        // Some gateways say `stop` once more, with the usage.
        Wire::Chat => [reason, "stop"].map(|it| json!({"choices": [{"finish_reason": it}]})).into(),
    }
}

/// `events` over and over, in the form that [`Reply::endless`] takes.
fn repeated(events: &[Value]) -> &'static str {
    String::from_iter(events.iter().map(|event| format!("data: {event}\n\n"))).leak()
}

#[test]
fn a_finish_reason_that_means_failure_is_retried_and_none_of_its_calls_runs() {
    let words = ["network_error", "MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"];
    let on_each =
        Wire::ALL.into_iter().flat_map(|wire| words.map(|it| (wire, it, ending(wire, it))));
    let hidden =
        json!({"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"});
    let gemini = "function_call_filter: MALFORMED_FUNCTION_CALL";
    let failed = json!({"type": "response.completed", "response": {"status": "failed"}});
    for (wire, reason, events) in on_each.chain([
        (Wire::Chat, gemini, ending(Wire::Chat, gemini)),
        (Wire::Chat, "MALFORMED_FUNCTION_CALL", vec![json!({"choices": [hidden]})]),
        (Wire::Anthropic, "pause_turn", ending(Wire::Anthropic, "pause_turn")),
        (Wire::Responses, "brand_new", ending(Wire::Responses, "brand_new")),
        (Wire::Responses, "failed", vec![failed]),
    ]) {
        let broken = wire.unfinished(&[Call("glob", r#"{"pattern":"*"}"#), Text("Hel")], &events);
        let ran = ask(wire, [broken, wire.says("Hello")], &[]).0.exits(0);
        assert!(
            matches!(&retries(&ran)[..], [(_, why)] if why.contains(reason)),
            "{wire:?} {reason}"
        );
        assert_eq!(said(&ran), ["Hello"]);
        assert!(ran.calls().is_empty());
    }
}

#[test]
fn other_finish_reasons_are_read_in_any_letter_case_and_an_unknown_one_is_named() {
    for (wire, reason, code, told) in [
        (Wire::Chat, "STOP", 0, ""),
        (Wire::Chat, "eos_token", 0, ""),
        (Wire::Chat, "MAX_TOKENS", 3, "cut off"),
        (Wire::Chat, "content_filter: RECITATION", 3, "refused"),
        (Wire::Anthropic, "guardrail_intervened", 3, "refused"),
        (Wire::Responses, "content_filter", 3, "refused"),
        (Wire::Chat, "brand_new", 0, "`brand_new`"),
        (Wire::Anthropic, "brand_new", 0, "`brand_new`"),
    ] {
        let reply = wire.unfinished(&[Text("Hello")], &ending(wire, reason));
        let stderr = ask(wire, [reply], &[]).0.exits(code).stderr;
        assert!(
            stderr.contains(told) && stderr.is_empty() == told.is_empty(),
            "{reason}: {stderr}"
        );
    }
}

#[track_caller]
fn stalls_at(key: &str, wire: Wire, reply: Reply) {
    let flags = ["--set", &format!("stream.{key}=0.5"), "--set", "stream.retries=0"];
    let (_, message) = failure(ask(wire, [reply], &flags).0.exits(1).frames());
    assert!(message.contains("stalled") && message.contains(key), "{wire:?}: {message}");
}

#[test]
fn comments_pings_and_empty_deltas_put_neither_timeout_off() {
    for wire in Wire::ALL {
        let empty = match wire {
            Wire::Anthropic => json!({"type": "content_block_delta", "delta": {"text": ""}}),
            Wire::Responses => json!({"type": "response.output_text.delta", "delta": ""}),
            Wire::Chat => chunk(json!({"role": "assistant", "content": "", "reasoning": ""})),
        };
        for noise in [": alive\n\n", repeated(&[json!({"type": "ping"})]), repeated(&[empty])] {
            stalls_at("first_token_timeout_s", wire, Reply::events([]).endless(noise));
            stalls_at("idle_timeout_s", wire, wire.unfinished(&[Text("Hel")], &[]).endless(noise));
        }
    }
}

#[test]
fn hidden_reasoning_gets_the_first_token_limit_even_after_text() {
    let sealed =
        chunk(json!({"reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}]}));
    let part_done = json!({"type": "response.reasoning_summary_part.done"});
    let ping = repeated(&[json!({"type": "ping"})]);
    for (wire, last, more) in [
        (Wire::Anthropic, Thought(""), None),
        (Wire::Anthropic, Call("write", r#"{"path":"a""#), None),
        (Wire::Responses, Thought(""), None),
        (Wire::Responses, Thought("A heading"), Some(part_done)),
        (Wire::Chat, Thought(""), Some(sealed)),
    ] {
        let reply = wire.unfinished(&[Text("Let me see."), last], more.as_slice());
        stalls_at("first_token_timeout_s", wire, reply.endless(ping));
    }
}

/// An endless reply passes every size, so this covers the limit and any multiple of it.
#[test]
fn whatever_a_wire_keeps_of_an_endless_reply_stops_at_the_limit_under_a_gibibyte() {
    let long = "x".repeat(30_000);
    let detail = |detail: Value| vec![chunk(json!({"reasoning_details": [detail]}))];
    let calls = |calls: Value| vec![chunk(json!({"tool_calls": calls}))];
    let named = |name: &str| json!({"function": {"name": format!("{name}{long}")}});
    let start = |block: Value| vec![json!({"type": "content_block_start", "content_block": block})];
    let item = |step: &str, item: Value| {
        vec![json!({"type": format!("response.output_item.{step}"), "item": item})]
    };
    let signature = json!({"type": "content_block_delta", "delta": {"signature": long}});
    for (wire, events, limit) in [
        (Wire::Chat, detail(json!({"type": "reasoning.text", "text": long})), "32 MiB"),
        (Wire::Chat, detail(json!({"type": "reasoning.text", "signature": long})), "32 MiB"),
        (Wire::Chat, detail(json!({"type": "reasoning.encrypted", "data": long})), "32 MiB"),
        (Wire::Chat, detail(json!({"type": "reasoning.encrypted", "a": vec![0; 9000]})), "values"),
        (Wire::Chat, calls(json!([{"function": {"arguments": long}}])), "32 MiB"),
        (Wire::Chat, calls(json!([named("a"), named("b")])), "32 MiB"),
        (Wire::Anthropic, vec![signature], "32 MiB"),
        (Wire::Anthropic, start(json!({"type": "redacted_thinking", "data": long})), "32 MiB"),
        (Wire::Anthropic, start(json!({"type": "tool_use", "name": long})), "32 MiB"),
        (Wire::Anthropic, start(json!({"type": "text"})), "4096 blocks"),
        (Wire::Responses, item("added", json!({"type": "message"})), "4096 blocks"),
        (Wire::Responses, item("added", json!({"type": "message", "id": long})), "32 MiB"),
        (
            Wire::Responses,
            item("done", json!({"type": "reasoning", "encrypted_content": long})),
            "32 MiB",
        ),
    ] {
        let reply = wire.unfinished(&[Thought("")], &[]).endless(repeated(&events));
        let (sandbox, server) = (Sandbox::new(), Server::start([reply]));
        let mut bingo = wire.bingo(&sandbox, &server.url);
        let ran = limited(&["-d 1048576", "-t 60"], bingo.arg("go")).ran().exits(1);
        let (code, message) = failure(ran.frames());
        assert!(code == Code::Limit && message.contains(limit), "{wire:?}: {message}");
        assert_eq!(server.requests().len(), 1);
    }
}
