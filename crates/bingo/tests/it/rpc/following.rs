//! Falling behind, catching up, and attaching twice.

use bingo_sdk::{Event, Frame, SessionId, SessionState, TurnStatus};
use serde_json::json;

use super::{DONE, durable, first_delta, hang, transcript};
use crate::support::rpc::{Rpc, eventually};
use crate::support::{Sandbox, fold};

fn assert_rising(frames: &[Frame]) {
    let counted = frames.iter().filter(|frame| !matches!(frame.event, Event::Lagged { .. }));
    assert!(counted.is_sorted_by(|a, b| a.seq < b.seq));
}

fn assert_same_view(mut client: SessionState, kernel: SessionState) {
    client.seq = kernel.seq;
    assert!(client == kernel, "{:.2000}", format!("{client:?}"));
}

/// Reads until `is_last`, and heals each time it lags. It gives how often that was.
fn follow(rpc: &mut Rpc, session: SessionId, is_last: impl Fn(&Event) -> bool) -> usize {
    let mut lags = 0;
    while rpc.until(|event| match event {
        Event::Lagged { .. } => Some(true),
        event => is_last(&event).then_some(false),
    }) {
        lags += 1;
        let since = fold(&rpc.frames).seq;
        rpc.send("session/events", json!({"session": session, "since": since}));
    }
    lags
}

#[test]
fn lagged_a_turn_goes_on_past_a_client_that_stops_reading_which_then_heals() {
    let sandbox = Sandbox::new();
    let reply = json!({"text": "word ".repeat(50_000), "chunks": 50_000});
    let mut rpc = Rpc::start(&sandbox, json!([reply]), &[]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "talk");
    let journal = sandbox.journal_path(session);
    eventually(|| sandbox.read(&journal).contains("turnCompleted").then_some(()));

    let lags = follow(&mut rpc, session, |event| matches!(event, Event::TurnCompleted { .. }));
    assert_eq!(lags, 1);
    assert_same_view(fold(&rpc.frames), rpc.reopen(session));
    assert_rising(&rpc.frames);
    assert_eq!(rpc.close_stdin().exit_code(), Some(0));
    assert!(durable(&rpc.frames) == sandbox.journal(session));
}

#[test]
fn lagged_healing_in_the_middle_of_a_reply_gives_its_whole_text_so_far() {
    let sandbox = Sandbox::new();
    let reply = json!({"text": "a".repeat(5000) + "z!", "chunks": 5002, "stall_after": 5001});
    let mut rpc = Rpc::start(&sandbox, json!([reply]), &["--set", "event_buffer_capacity=1"]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "talk");
    let is_last = |event: &_| matches!(event, Event::ItemDelta { data, .. } if data.ends_with('z'));
    assert!(follow(&mut rpc, session, is_last) > 0);
    let view = fold(&rpc.frames);
    assert_eq!(transcript(&view), ["test: talk".into(), format!("model: {}z", "a".repeat(5000))]);
    assert_same_view(view, rpc.reopen(session));
    assert_rising(&rpc.frames);
}

#[test]
fn opening_again_in_mid_turn_doubles_nothing_and_the_turn_can_be_interrupted() {
    let sandbox = Sandbox::new();
    let reply =
        json!({"text": "ab".repeat(9000), "chunks": 9000, "delay_ms": 1, "stall_after": 9000});
    let mut rpc = Rpc::start(&sandbox, json!([reply]), &["--set", "event_buffer_capacity=20000"]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "talk");
    first_delta(&mut rpc);
    let snapshots = [(); 5].map(|()| (rpc.reopen(session), rpc.frames.len()));
    rpc.send("session/interrupt", json!({"session": session, "intent": "stop"}));
    assert_eq!(rpc.turn_end(), TurnStatus::Interrupted);

    assert_rising(&rpc.frames);
    for (snapshot, frames_before) in snapshots {
        assert_eq!(snapshot, fold(&rpc.frames[..frames_before]));
    }
}

#[test]
fn events_opens_a_stored_session_and_replays_it() {
    let sandbox = Sandbox::new();
    let session = sandbox.print(json!([{"text": "One."}]), &["first"]).exits(0).session();
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "Two."}]), &[]);
    let events = rpc.send("session/events", json!({"session": session, "since": 0}));
    rpc.submit(session, "second");
    assert_eq!((rpc.response(events), rpc.frames.len()), (Ok(json!({})), 0));
    assert_eq!([rpc.turn_end(), rpc.turn_end()], [DONE; 2]);
    assert_eq!(rpc.close_stdin().exit_code(), Some(0));
    assert_eq!(durable(&rpc.frames), sandbox.journal(session));
}

#[test]
fn a_closed_session_runs_on_and_sends_nothing_more() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([hang()]), &[]);
    let left = rpc.create(&sandbox);
    let spec = json!({"cwd": ".", "model": sandbox.script(json!([{"text": "Hello."}]))});
    let other = rpc.open(json!({"kind": "create", "spec": spec})).summary.id;
    rpc.submit(left, "think");
    first_delta(&mut rpc);
    rpc.call("session/close", json!({"session": left}));
    let seen = rpc.frames.len();
    let refused = rpc.submit(left, "more");
    assert_eq!(rpc.response(refused).unwrap_err()["data"]["hint"], "call `session/open` first");
    rpc.submit(other, "Hi");
    assert_eq!(rpc.turn_end(), DONE);
    assert!(rpc.frames[seen..].iter().all(|frame| frame.session == other));
    assert!(rpc.reopen(left).turn.is_some());
}
