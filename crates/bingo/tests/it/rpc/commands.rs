//! Forks, and commands over RPC.

use bingo_sdk::{Body, Catalog, Event, Outcome, SessionId};
use serde_json::json;

use super::{first_delta, hang, transcript};
use crate::support::Sandbox;
use crate::support::rpc::Rpc;

#[test]
fn a_fork_has_the_history_up_to_its_turn_and_neither_the_key_nor_the_queue() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "One."}, hang()]), &[]);
    let create = json!({"kind": "create", "spec": {"cwd": sandbox.project, "key": "k"}});
    let session = rpc.open(create).summary.id;
    rpc.submit(session, "first");
    let Outcome::TurnStarted { turn } = rpc.ack("first") else { panic!("no turn") };
    rpc.turn_end();
    rpc.submit(session, "second");
    first_delta(&mut rpc);
    rpc.submit(session, "third");
    rpc.ack("third");

    let [early, whole] = [json!(turn), json!(null)].map(|turn| {
        let mut forked = rpc.call("session/fork", json!({"session": session, "turn": turn}));
        let fork: SessionId = serde_json::from_value(forked["session"].take()).unwrap();
        let state = rpc.reopen(fork);
        assert_eq!((&state.summary.key, &state.queue), (&None, &vec![]));
        transcript(&state)
    });
    assert_eq!(early, ["test: first", "model: One."]);
    assert_eq!(whole[..3], ["test: first", "model: One.", "test: second"]);
    assert_eq!(rpc.reopen(session).queue.len(), 1);
    let refusal = rpc.refusal("session/fork", json!({"session": session, "turn": session}));
    assert_eq!(refusal["data"]["code"], "notFound");
}

#[test]
fn the_catalog_lists_commands_and_new_names_a_session_to_open() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([hang()]), &[]);
    let catalog: Catalog = serde_json::from_value(rpc.call("catalog/read", json!({}))).unwrap();
    for name in ["help", "new", "compact", "rewind", "usage"] {
        assert!(catalog.commands.iter().any(|command| command.name == name), "{name}");
    }
    let session = rpc.create(&sandbox);
    rpc.submit(session, "/new");
    let new = rpc.until(|event| match event {
        Event::ItemCompleted { item } => match item.body {
            Body::Action { session, .. } => session,
            _ => None,
        },
        _ => None,
    });
    assert_ne!(new, session);
    assert_eq!(transcript(&rpc.reopen(new)), [""; 0]);
}
