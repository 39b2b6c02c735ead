//! Extensions, signals and rooms, as a client in any language has them.

use bingo_sdk::Outcome;
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::rpc::Rpc;

#[test]
fn an_extension_outlasts_the_process_and_a_signal_is_never_stored() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "hi"}]), &[]);
    let session = rpc.create(&sandbox);
    let state =
        |payload| json!({"session": session, "plugin": "p", "kind": "k", "payload": payload});
    rpc.call("session/extend", state(json!({"n": 1})));
    let stored = sandbox.journal(session);
    rpc.call("session/signal", state(json!("passing")));
    assert_eq!(sandbox.journal(session), stored);
    assert_eq!(rpc.reopen(session).signals["p"]["k"], "passing");

    let refusal = rpc.refusal("session/extend", state(json!("x".repeat(1 << 20))));
    assert_eq!(refusal["data"]["code"], "limit");
    let forgotten = json!({"session": session, "plugin": "p", "kind": "k"});
    assert_eq!(rpc.refusal("session/extend", forgotten)["code"], -32602, "only `null` removes");
    rpc.kill();

    let mut rpc = Rpc::spawn(&sandbox, &[]).initialized();
    assert_eq!(rpc.refusal("session/signal", state(json!(1)))["data"]["code"], "notFound");
    rpc.reopen(session);
    let resumed = rpc.reopen(session);
    assert_eq!((&resumed.extensions["p"]["k"], resumed.signals.len()), (&json!({"n": 1}), 0));
    rpc.call("session/extend", state(Value::Null));
    assert!(rpc.reopen(session).extensions.is_empty());
}

#[test]
fn a_room_needs_no_model_and_its_transcripts_name_who_posted() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::spawn(&sandbox, &[]).initialized();
    let spec = json!({"cwd": sandbox.project, "room": true});
    let room = rpc.open(json!({"kind": "create", "spec": spec})).summary.id;
    rpc.submit(room, "hello all");
    assert_eq!(rpc.ack("hello all"), Outcome::Applied);
    assert!(rpc.roots.iter().all(Option::is_none), "a plain attachment has no `root`");

    let room = room.to_string();
    let log = sandbox.run(&["log", &room]).exits(0).stdout;
    assert!(log.ends_with("post from test: hello all\n"), "{log}");
    let export = sandbox.run(&["sessions", "export", &room]).exits(0).stdout;
    assert!(export.contains("Post from test"), "{export}");
}
