//! Following a session with its sub-agents.

use bingo_sdk::{Event, Frame, SessionId};
use serde_json::json;

use crate::support::Sandbox;
use crate::support::rpc::Rpc;

fn stored(frames: &[Frame], session: SessionId) -> Vec<Frame> {
    frames.iter().filter(|it| it.session == session && it.event.is_durable()).cloned().collect()
}

fn read_through(rpc: &mut Rpc, last: &Frame) {
    while !rpc.frames.contains(last) {
        rpc.message().unwrap();
    }
}

#[test]
fn a_tree_comes_with_its_root_asks_on_it_and_resumes_from_a_map() {
    let sandbox = Sandbox::new();
    let replies = json!([
        {"tools": [{"name": "agent", "input": {"prompt": "scout"}}]},
        {"text": "done"},
        {"when": "scout", "tools": [{"name": "bash", "input": {"command": "touch a"}}]},
        {"when": "scout", "text": "touched"},
    ]);
    let mut rpc = Rpc::start(&sandbox, replies, &["--set", "event_buffer_capacity=2"]);
    let selector = json!({"kind": "create", "spec": {"cwd": sandbox.project}});
    let opened =
        rpc.call("session/open", json!({"selector": selector, "options": {"children": true}}));
    let root: SessionId = serde_json::from_value(opened["session"].clone()).unwrap();
    rpc.submit(root, "go");
    let question = rpc.until(|event| match event {
        Event::InteractionOpened { interaction } => Some(interaction),
        _ => None,
    });
    let (child, answer) = (question.asker.unwrap().session, json!({"kind": "allowOnce"}));
    let params =
        json!({"session": root, "intent": "a", "interaction": question.id, "answer": answer});
    rpc.call("session/answer", params);
    rpc.turn_end();
    rpc.turn_end();
    rpc.call("shutdown", json!({}));
    assert_eq!(rpc.exit_code(), Some(0));

    let journal = sandbox.journal(child);
    assert!(sandbox.project.join("a").exists());
    assert_eq!(stored(&rpc.frames, child), journal);
    assert!(rpc.roots.iter().all(|named| *named == Some(root)));
    assert!(!rpc.frames.iter().any(|frame| matches!(frame.event, Event::Lagged { .. })));

    let mut rpc = Rpc::spawn(&sandbox, &[]).initialized();
    let refusal = rpc.refusal("session/events", json!({"session": root, "since": {"nobody": 1}}));
    assert!(refusal["message"].as_str().unwrap().starts_with("since: expected"), "{refusal}");
    let end = sandbox.journal(root).pop().unwrap();
    let since = json!({root.to_string(): end.seq, child.to_string(): journal[2].seq});
    rpc.call("session/events", json!({"session": root, "since": since}));
    read_through(&mut rpc, journal.last().unwrap());
    assert_eq!(stored(&rpc.frames, child), journal[3..]);
    assert!(stored(&rpc.frames, root).iter().all(|frame| frame.seq > end.seq));

    rpc.frames.clear();
    rpc.call("session/events", json!({"session": root, "since": end.seq}));
    read_through(&mut rpc, journal.last().unwrap());
    assert_eq!(stored(&rpc.frames, child), journal, "a number stands for the root alone");
}
