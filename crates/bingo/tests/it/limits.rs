//! The limits that no other test crosses end to end. Each refusal names its limit, and the session goes on.

mod far;
mod stalled;

use bingo_sdk::{Event, TurnStatus, limits};
use serde_json::json;

use crate::support::Sandbox;
use crate::support::rpc::Rpc;

/// Small as text, and fifty times that once parsed.
fn too_many_values() -> String {
    format!("[{}0]", "0,".repeat(limits::VALUES))
}

#[test]
fn a_request_of_too_many_values_is_refused_under_its_id() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "Done."}]), &[]);
    let session = rpc.create(&sandbox);
    let state = format!(r#""session":"{session}","plugin":"p","kind":"k""#);
    let params = format!(r#"{{{state},"payload":{}}}"#, too_many_values());
    rpc.write(format!(
        r#"{{"jsonrpc":"2.0","id":99,"method":"session/extend","params":{params}}}"#
    ));
    rpc.write("\n");
    let refusal = std::iter::from_fn(|| rpc.message()).find(|it| it["id"] == 99).unwrap();
    assert_eq!(refusal["error"]["message"], "the JSON is past the limit of 1048576 values");
    rpc.submit(session, "a");
    assert!(matches!(rpc.turn_end(), TurnStatus::Completed { .. }));
}

#[test]
fn a_call_that_is_too_deep_or_has_too_many_values_is_not_run() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let calls = [nested(limits::NESTING - 1), nested(limits::NESTING), too_many_values()]
        .map(|more| json!({"name": "glob", "input": format!(r#"{{"pattern":"*","a":{more}}}"#)}));
    let replies = json!([{"tools": calls}, {"text": "Done."}]);
    let ran = Sandbox::new().print(replies, &["--context-window", "9000000", "Go"]).exits(0);
    let told = |limit| ran.results().iter().filter(|(_, text)| text.contains(limit)).count();
    assert_eq!(["limit of 64 levels", "limit of 1048576 values"].map(told), [1, 1]);
}

#[test]
fn with_nobody_to_ask_a_prompt_fails_at_100_sub_agents_or_at_the_set_number() {
    let start = |number| json!({"name": "agent", "input": {"prompt": format!("Task {number}")}});
    let round =
        |tens| json!({"tools": Vec::from_iter((0..10).map(|ones| start(tens * 10 + ones)))});
    let mut replies = Vec::from_iter((0..12).map(round));
    replies.extend([json!({"text": "All done."}), json!({"when": "Task", "text": "Done."})]);
    for (flags, children) in [(&["go"][..], 100), (&["--set", "max_agents=3", "go"], 3)] {
        let sandbox = Sandbox::new();
        let stderr = sandbox.print(json!(replies), flags).exits(1).stderr;
        assert!(stderr.contains("error (maxAgents)") && stderr.contains("max_agents"), "{stderr}");
        assert_eq!(sandbox.sessions().len(), 1 + children);
    }
}

#[test]
fn of_160_sub_agents_16_run_and_the_rest_are_refused() {
    let start = json!({"name": "agent", "input": {"prompt": "Wait", "background": true}});
    let replies = json!([
        {"tools": vec![start; 10 * limits::TREE_RUNNING]},
        {"text": "Started."},
        {"when": "Wait", "text": "a b", "chunks": 2, "stall_after": 1},
    ]);
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, replies, &[]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "a");
    assert!(matches!(rpc.turn_end(), TurnStatus::Completed { .. }));
    let failed = |frame: bingo_sdk::Frame| match frame.event {
        Event::ItemCompleted { item } => item.call()?.output.clone().filter(|it| it.is_error),
        _ => None,
    };
    let refusals: Vec<_> = sandbox.journal(session).into_iter().filter_map(failed).collect();
    assert_eq!(refusals.len(), 9 * limits::TREE_RUNNING);
    assert!(json!(refusals).to_string().contains("its limit of 16 running sub-agents"));
}
