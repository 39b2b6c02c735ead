//! However a turn or a client ends, the journal says so once (no-terminal).

use bingo_sdk::{Event, Frame, Outcome, SessionId, TurnStatus};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{DONE, durable, first_delta, hang, question, transcript};
use crate::support::rpc::{Rpc, eventually};
use crate::support::{Sandbox, fold};

/// The acks, turn ends and closings among `frames`.
fn endings(frames: &[Frame]) -> Vec<String> {
    let kind = |case: Value| case["kind"].as_str().unwrap().to_owned();
    let line = |frame: &Frame| match &frame.event {
        Event::IntentAck { intent, outcome } => Some(format!("{intent}: {}", kind(json!(outcome)))),
        Event::TurnCompleted { status, .. } => Some(kind(json!(status))),
        Event::SessionClosed { .. } => Some("closed".into()),
        _ => None,
    };
    frames.iter().filter_map(line).collect()
}

const CUT_SHORT: [&str; 4] = ["first: turnStarted", "second: queued", "interrupted", "closed"];

/// A server with a turn that runs and an input that waits.
fn busy(sandbox: &Sandbox, reply: Value) -> (Rpc, SessionId) {
    let mut rpc = Rpc::start(sandbox, json!([reply]), &[]);
    let session = rpc.create(sandbox);
    rpc.submit(session, "first");
    first_delta(&mut rpc);
    rpc.submit(session, "second");
    assert_eq!(rpc.ack("second"), Outcome::Queued);
    (rpc, session)
}

fn terminate(rpc: &Rpc) {
    kill_process(Pid::from_child(&rpc.child), Signal::TERM).unwrap();
}

#[test]
fn eof_shutdown_and_a_signal_each_interrupt_the_turn_and_send_the_last_frames() {
    let eof: fn(&mut Rpc) = |rpc| _ = rpc.close_stdin();
    let shutdown: fn(&mut Rpc) = |rpc| {
        rpc.call("shutdown", json!({}));
        assert_eq!(endings(&rpc.frames), CUT_SHORT, "the result comes last");
    };
    for (end, code) in [(eof, 0), (shutdown, 0), (|rpc| terminate(rpc), 130)] {
        let sandbox = Sandbox::new();
        let (mut rpc, session) = busy(&sandbox, hang());
        end(&mut rpc);
        assert_eq!(rpc.exit_code(), Some(code));
        assert_eq!(endings(&rpc.frames), CUT_SHORT);
        assert_eq!(durable(&rpc.frames), sandbox.journal(session));
    }
}

#[test]
fn the_queue_of_a_client_that_left_runs_at_the_next_open() {
    let sandbox = Sandbox::new();
    let (mut rpc, session) = busy(&sandbox, hang());
    rpc.close_stdin().exit_code();
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "Back."}]), &[]);
    assert_eq!(rpc.reopen(session).queue.len(), 1);
    assert_eq!(rpc.turn_end(), DONE);
    assert_eq!(transcript(&rpc.reopen(session))[3..], ["test: second", "model: Back."]);
}

#[test]
fn a_client_that_closes_stdout_ends_the_server() {
    let sandbox = Sandbox::new();
    let endless = json!({"text": "a".repeat(90_000), "chunks": 90_000, "delay_ms": 5});
    let (mut rpc, session) = busy(&sandbox, endless);
    rpc.close_stdout();
    assert_eq!(rpc.exit_code(), Some(0));
    assert_eq!(endings(&sandbox.journal(session)), CUT_SHORT);
}

#[test]
fn a_signal_ends_a_server_whose_client_never_reads() {
    let sandbox = Sandbox::new();
    let (mut rpc, session) = busy(&sandbox, hang());
    let unread_replies = format!("{}\n", json!({"id": "x".repeat(1 << 20)})).repeat(4);
    rpc.write(unread_replies);
    terminate(&rpc);
    assert_eq!(eventually(|| rpc.child.try_wait().unwrap()).code(), Some(130));
    assert_eq!(endings(&sandbox.journal(session)), CUT_SHORT);
}

#[test]
fn a_question_stays_open_when_its_client_leaves() {
    let sandbox = Sandbox::new();
    let touch = json!({"tools": [{"name": "bash", "input": {"command": "touch made"}}]});
    let mut rpc = Rpc::start(&sandbox, json!([touch]), &[]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "first");
    question(&mut rpc);
    assert_eq!(rpc.close_stdin().exit_code(), Some(0));
    assert_eq!(endings(&rpc.frames), ["first: turnStarted", "closed"]);
    assert_eq!(fold(&rpc.frames).interactions.len(), 1);
    assert!(!sandbox.project.join("made").exists());
}

#[test]
fn requests_sent_just_before_eof_are_still_decided() {
    let sandbox = Sandbox::new();
    let session = sandbox.print(json!([{"text": "One."}]), &["zero"]).exits(0).session();
    let mut rpc = Rpc::start(&sandbox, json!([hang()]), &[]);
    rpc.send("session/open", json!({"selector": {"kind": "byId", "id": session}}));
    rpc.submit(session, "first");
    rpc.submit(session, "second");
    assert_eq!(rpc.close_stdin().exit_code(), Some(0));
    assert_eq!(endings(&rpc.frames), CUT_SHORT);
}

#[test]
fn a_refused_key_fails_its_turn_once_and_the_next_one_runs() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([{"status": 401}, {"text": "Hello."}]), &[]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "first");
    assert!(matches!(rpc.turn_end(), TurnStatus::Failed { http_status: Some(401), .. }));
    rpc.submit(session, "second");
    rpc.turn_end();
    rpc.close_stdin().exit_code();
    assert_eq!(
        endings(&sandbox.journal(session)),
        ["first: turnStarted", "failed", "second: turnStarted", "completed", "closed"]
    );
}
