//! Servers that refuse, stall, break off or talk nonsense.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use bingo_sdk::{Code, Event, Frame, TurnStatus, limits};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{ask, said};
use crate::support::server::Block::{Call, Text};
use crate::support::server::{KEY, Reply, Server, Wire, print};
use crate::support::{Ran, Run, Sandbox, fold};

const AT_ONCE: &str = "retry-after: 0";
const NO_RETRY: [&str; 2] = ["--set", "stream.retries=0"];

/// Each retry's delay in milliseconds, and its reason.
pub(super) fn retries(ran: &Ran) -> Vec<(u64, String)> {
    let retry = |frame: Frame| match frame.event {
        Event::TurnRetrying { delay_ms, reason, .. } => Some((delay_ms, reason)),
        _ => None,
    };
    ran.frames().into_iter().filter_map(retry).collect()
}

/// Why the only turn failed.
#[track_caller]
pub(super) fn failure(frames: Vec<Frame>) -> (Code, String) {
    let ends = frames.into_iter().filter_map(|frame| match frame.event {
        Event::TurnCompleted { status, .. } => Some(status),
        _ => None,
    });
    match &ends.collect::<Vec<_>>()[..] {
        [TurnStatus::Failed { code, message, .. }] => (code.clone(), message.clone()),
        ends => panic!("not one failed turn: {ends:?}"),
    }
}

/// An error inside a stream, in the wire's own form.
fn error_event(wire: Wire, code: &str) -> Value {
    let error = json!({"type": code, "code": code, "message": "it broke"});
    match wire {
        Wire::Anthropic => json!({"type": "error", "error": error}),
        Wire::Responses => json!({"type": "response.failed", "response": {"error": error}}),
        Wire::Chat => json!({"error": error}),
    }
}

#[test]
fn a_reply_that_breaks_off_is_withdrawn_and_asked_for_again() {
    for wire in Wire::ALL {
        let blocks = [Call("write", r#"{"path":"a","content":"x"}"#), Text("Hel")];
        let start = |more: &[Value]| wire.unfinished(&blocks, more);
        for (broken, cause) in [
            (start(&[]).stalled(), "stalled"),
            (start(&[]), "cut off"),
            (start(&[]).cut(), "cut off"),
            (start(&[error_event(wire, "overloaded_error")]), "it broke"),
            (start(&[json!(7)]), "malformed"),
            (Reply::default(), "cannot reach"),
        ] {
            let idle = format!("stream.idle_timeout_s={}", if cause == "stalled" { 1 } else { 60 });
            let (ran, server) = ask(wire, [broken, wire.says("Hello")], &["--set", &idle]);
            let ran = ran.exits(0);
            assert!(retries(&ran)[0].1.contains(cause), "{wire:?}: {:?}", retries(&ran));
            assert_eq!(said(&ran), ["Hello"]);
            assert!(ran.calls().is_empty());
            let requests = server.requests();
            assert_eq!(requests[0].body, requests[1].body);
        }
    }
}

#[test]
fn the_wait_for_a_first_token_and_the_wait_for_the_next_have_their_own_limits() {
    for wire in Wire::ALL {
        for (silent, key) in [
            (Reply::default(), "stream.first_token_timeout_s"),
            (Reply::events([]), "stream.first_token_timeout_s"),
            (wire.unfinished(&[Text("Hel")], &[]), "stream.idle_timeout_s"),
        ] {
            let flags = ["--set", &format!("{key}=0.1"), "--set", "stream.retries=1"];
            let ran = ask(wire, [silent.stalled()], &flags).0.exits(1);
            let (_, message) = failure(ran.frames());
            assert!(message.contains("stalled") && message.contains(key), "{wire:?}: {message}");
            assert_eq!(retries(&ran).len(), 1);
        }
    }
}

#[test]
fn only_failures_that_may_pass_are_retried_and_only_so_often() {
    let code = |code| json!({"code": code, "message": "no"});
    let spent = json!({"details": {"error_code": "enforced_spend_limit_reached"}});
    for wire in Wire::ALL {
        for (status, header, error, requests) in [
            (408, None, json!("no"), 3),
            (409, None, json!("no"), 3),
            (429, None, json!("You exceeded your current quota"), 3),
            (500, None, json!("no"), 3),
            (529, None, json!("no"), 3),
            (400, Some("x-should-retry: true"), json!("no"), 3),
            (500, Some("x-should-retry: false"), json!("no"), 1),
            (400, None, json!("no"), 1),
            (402, None, json!("no"), 1),
            (404, None, json!("no"), 1),
            (429, None, code("insufficient_quota"), 1),
            (429, None, code("project_spend_limit_exceeded"), 1),
            (429, None, spent.clone(), 1),
        ] {
            let headers: Vec<_> = header.into_iter().chain([AT_ONCE]).collect();
            let reply = Reply::error(status, &headers, error.clone());
            let (ran, server) = ask(wire, [reply], &["--set", "stream.retries=2"]);
            assert_eq!(server.requests().len(), requests, "{wire:?}: {status} {header:?} {error}");
            assert!(failure(ran.exits(1).frames()).1.contains(&format!("HTTP {status}")));
        }
    }
}

#[test]
fn a_short_wait_is_shown_and_a_long_one_fails_now_and_names_the_reset() {
    for wire in Wire::ALL {
        let limited = |header| [Reply::error(429, &[header], json!("slow down")), wire.says("ok")];
        for (header, delay) in [
            ("retry-after: 0.02", 20),
            ("retry-after-ms: 30", 30),
            ("retry-after: Thu, 01 Jan 2015 00:00:00 GMT", 0),
        ] {
            let ran = ask(wire, limited(header), &[]).0.exits(0);
            assert!(
                matches!(&retries(&ran)[..], [(ms, why)] if *ms == delay && why.contains("429"))
            );
        }
        for (header, reset) in [
            ("retry-after: 864000", "resets in 864000 s, at 2"),
            ("retry-after-ms: 864000000", "resets in 864000 s, at 2"),
            ("retry-after: Fri, 01 Jan 2100 12:00:30 GMT", "at 2100-01-01T12:00"),
            ("retry-after: 1e99", "resets in"),
        ] {
            let (ran, server) = ask(wire, limited(header), &[]);
            let (code, message) = failure(ran.exits(1).frames());
            assert!(code == Code::RateLimit && message.contains(reset), "{message}");
            assert_eq!(server.requests().len(), 1);
        }
    }
}

#[test]
fn the_wait_before_a_retry_can_be_interrupted() {
    for wire in Wire::ALL {
        let server = Server::start([Reply::error(429, &["retry-after: 59"], json!("slow down"))]);
        let sandbox = Sandbox::new();
        let mut bingo = wire.bingo(&sandbox, &server.url);
        let mut child =
            bingo.arg("go").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(r#""delayMs":59000"#)));
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        assert_eq!(child.wait_with_output().unwrap().status.code(), Some(130));
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn every_failure_ends_the_turn_once_in_the_journal_with_a_cause_and_a_next_step() {
    for wire in Wire::ALL {
        let after_text = |event| wire.unfinished(&[Call("read", "{}"), Text("Hel")], &[event]);
        let body = |status, text: &str| Reply::new(status, &["location: /elsewhere"], &[text]);
        let deep = format!("data: {{\"a\":{}{}}}\n\n", "[".repeat(99), "]".repeat(99));
        for (reply, code, cause) in [
            (body(502, "<html>\x1b[2JBad gateway"), Code::Provider, "Bad gateway"),
            (body(503, "Over").stalled(), Code::Provider, "HTTP 503: Over"),
            (body(307, ""), Code::Provider, "redirects are not followed"),
            (body(200, "<html>Log in"), Code::Provider, "no event stream"),
            (body(200, r#"{"error":"no such model"}"#), Code::Provider, "no such model"),
            (body(200, ""), Code::Provider, "cut off"),
            (body(200, "data: {oops\n\n"), Code::Provider, "malformed"),
            (body(200, &deep), Code::Limit, "64"),
            (body(400, "prompt is too long"), Code::ContextOverflow, "too long"),
            (after_text(error_event(wire, "insufficient_quota")), Code::Provider, "credit"),
            (after_text(error_event(wire, "rate_limit_error")), Code::RateLimit, "it broke"),
        ] {
            let (sandbox, server) = (Sandbox::new(), Server::start([reply]));
            let ran = wire.bingo(&sandbox, &server.url).args(NO_RETRY).arg("go").ran().exits(1);
            let journal = sandbox.journal(ran.session());
            let acks = journal.iter().filter(|f| matches!(f.event, Event::IntentAck { .. }));
            assert_eq!(acks.count(), 1);
            assert!(fold(&journal).items.iter().all(|item| item.completed_at.is_some()));

            let (given, message) = failure(journal);
            assert!(given == code && message.contains(cause), "{wire:?}: {given:?}, {message}");
            assert!(message.contains("; ") && !message.contains('\x1b'), "{message:?}");
            assert_eq!(server.requests().len(), 1);
        }
    }
}

#[test]
fn an_event_past_32_mib_is_refused_and_not_asked_for_again() {
    for wire in Wire::ALL {
        // It never ends, so the refusal cannot wait for it to.
        let endless = Reply::new(200, &[], &["data: \"", &"x".repeat(limits::MESSAGE)]).stalled();
        let (ran, server) = ask(wire, [endless], &[]);
        let (code, message) = failure(ran.exits(1).frames());
        assert!(code == Code::Limit && message.contains("32 MiB"), "{message}");
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn a_refused_key_is_named_by_its_variable_and_never_shown() {
    for wire in Wire::ALL {
        let error = json!({"code": "invalid_api_key", "message": format!("Bad API key {KEY}.")});
        let in_stream = Reply::events([json!({"type": "error", "error": error})]);
        let statuses = [400, 401, 403].map(|status| Reply::error(status, &[], error.clone()));
        for reply in statuses.into_iter().chain([in_stream]) {
            let (sandbox, server) = (Sandbox::new(), Server::start([reply]));
            let ran = wire.bingo(&sandbox, &server.url).arg("go").ran().exits(1);
            assert_eq!(failure(ran.frames()).0, Code::Auth);
            let step = format!("Bad API key [key]; check the key in {}", wire.key_variable());
            assert!(ran.stderr.contains(&step), "{}", ran.stderr);
            let journal = sandbox.read(sandbox.journal_path(ran.session()));
            assert!(![ran.stdout, ran.stderr, journal].concat().contains(KEY));
            assert_eq!(server.requests().len(), 1);
        }
    }
}

#[test]
fn a_missing_or_unusable_key_is_a_config_error_that_says_what_to_set() {
    let (sandbox, server) = (Sandbox::new(), Server::start([Reply::default()]));
    let stderr = sandbox.run(&["--print", "go"]).exits(2).stderr;
    assert!(stderr.contains("set ANTHROPIC_API_KEY or OPENAI_API_KEY"), "{stderr}");

    for (model, vendor) in [("anthropic/a", "ANTHROPIC"), ("openai/a", "OPENAI"), ("xai/a", "XAI")]
    {
        let variable = format!("{vendor}_API_KEY");
        for key in [None, Some(" \n"), Some("“secret-words”")] {
            let mut bingo = print(&sandbox, model);
            bingo.env(format!("{vendor}_BASE_URL"), &server.url);
            let stderr =
                bingo.envs(key.map(|key| (&variable, key))).arg("go").ran().exits(2).stderr;
            assert!(stderr.contains(&variable) && !stderr.contains("secret-words"), "{stderr}");
        }
    }
    assert!(server.requests().is_empty() && sandbox.sessions().is_empty());
}
