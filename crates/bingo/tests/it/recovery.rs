//! What survives the death of the real binary, a full disk and a window that is too small.

mod kills;
mod orphans;
mod queue;

use bingo_sdk::{Event, Interaction, ItemStatus, Mode, Outcome, SessionId};
use serde_json::{Value, json};

use crate::support::rpc::{Rpc, eventually};
use crate::support::server::{Reply, Server, Wire};
use crate::support::{Run, Sandbox, bash, fold, limited, prompts};

const BYPASS: [&str; 2] = ["--permission-mode", "bypass"];

/// A reply that says a little and then never ends.
fn hang() -> Value {
    json!({"text": "Let me think about it.", "chunks": 4, "stall_after": 3})
}

fn streaming(rpc: &mut Rpc) {
    rpc.until(|event| matches!(event, Event::ItemDelta { .. }).then_some(()));
}

fn question(rpc: &mut Rpc) -> Interaction {
    rpc.until(|event| match event {
        Event::InteractionOpened { interaction } => Some(interaction),
        _ => None,
    })
}

fn answer(rpc: &mut Rpc, session: SessionId, question: &Interaction, kind: &str) {
    let (id, answer) = (question.id, json!({"kind": kind}));
    let params = json!({"session": session, "intent": id, "interaction": id, "answer": answer});
    rpc.send("session/answer", params);
}

/// What users said, in the order that it entered the history.
#[test]
fn orphan_call_each_of_three_calls_gets_one_true_result_and_none_runs_again() {
    let sandbox = Sandbox::new();
    let calls = ["echo 1 >>ran", "echo 2 >>ran; sleep 300", "echo 3 >>ran"].map(bash);
    let mut rpc = Rpc::start(&sandbox, json!([{"tools": calls}]), &BYPASS);
    let (session, ran) = (rpc.create(&sandbox), sandbox.write("ran", ""));
    rpc.submit(session, "go");
    eventually(|| sandbox.read(&ran).contains('2').then_some(()));
    rpc.kill();

    let results = sandbox.print(json!([{"text": "ok"}]), &["--continue", "on"]).exits(0).results();
    let [(true, running), (true, pending)] = &results[..] else { panic!("{results:?}") };
    assert!(running.contains("outcome unknown") && pending.contains("not run"), "{results:?}");
    assert_eq!(sandbox.read(ran), "1\n2\n");
}

#[test]
fn a_prompt_that_nobody_attends_denies_the_question_that_a_crash_left() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([{"tools": [bash("touch made")]}]), &[]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "go");
    question(&mut rpc);
    rpc.kill();

    let resumed = sandbox.print(json!([{"text": "ok"}]), &["--continue", "on"]).exits(0);
    assert!(matches!(&resumed.results()[..], [(true, told)] if told.contains("not run")));
    assert_eq!(fold(&sandbox.journal(session)).interactions, []);
    assert!(!sandbox.project.join("made").exists());
}

#[test]
fn seq_reuse_a_client_whose_last_frame_was_a_delta_misses_nothing_after_a_kill() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([hang()]), &[]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "go");
    streaming(&mut rpc);
    rpc.kill();
    let (since, stored) = (rpc.frames.last().unwrap().seq, sandbox.journal(session));
    assert!(since > stored.last().unwrap().seq);

    let mut rpc = Rpc::start(&sandbox, json!([hang()]), &[]);
    rpc.call("session/events", json!({"session": session, "since": since}));
    rpc.turn_end();
    rpc.close_stdin().exit_code();
    rpc.frames.retain(|frame| frame.event.is_durable());
    assert_eq!(rpc.frames, sandbox.journal(session)[stored.len()..]);
}

#[test]
fn intent_replay_a_resend_after_a_kill_gets_the_same_outcome_and_no_second_turn() {
    let sandbox = Sandbox::new();
    let mut session = None;
    let [first, again] = [(); 2].map(|()| {
        let mut rpc = Rpc::start(&sandbox, json!([hang()]), &[]);
        let session = *session.get_or_insert_with(|| rpc.create(&sandbox));
        rpc.reopen(session);
        rpc.submit(session, "once");
        let outcome = rpc.ack("once");
        rpc.kill();
        outcome
    });
    assert!(matches!(first, Outcome::TurnStarted { .. }));
    assert_eq!(first, again);
    assert_eq!(prompts(&sandbox.journal(session.unwrap())), ["once"]);
}

#[test]
fn settings_from_flags_and_answers_survive_a_kill_and_a_flag_changes_them() {
    let sandbox = Sandbox::new();
    let replies = json!([{"tools": [bash("sh -n /dev/null")]}, hang()]);
    let flags = ["--permission-mode", "edits", "--deny", "read(.env)", "--allow", "bash(make *)"];
    let mut rpc = Rpc::start(&sandbox, replies, &[&flags[..], &["--effort", "low"]].concat());
    let session = rpc.create(&sandbox);
    rpc.submit(session, "go");
    let asked = question(&mut rpc);
    answer(&mut rpc, session, &asked, "allowSession");
    streaming(&mut rpc);
    rpc.kill();
    let config = fold(&rpc.frames).config;
    assert_eq!(config.allow.as_ref().map(Vec::len), Some(2));

    let mut rpc = Rpc::spawn(&sandbox, &[]).initialized();
    rpc.reopen(session);
    rpc.turn_end();
    assert_eq!(rpc.reopen(session).config, config);
    rpc.kill();

    sandbox.write(".env", "secret");
    let read = json!({"name": "read", "input": {"path": ".env"}});
    let replies =
        json!([{"text": "On.", "tools": [bash("sh -n /dev/null"), read]}, {"text": "ok"}]);
    let resumed = sandbox.print(replies, &["--continue", "--permission-mode", "ask", "on"]);
    assert!(matches!(resumed.exits(0).results()[..], [(false, _), (true, _)]));
    assert_eq!(fold(&sandbox.journal(session)).config.mode, Some(Mode::Ask));
}

#[test]
fn silent_unsaved_wherever_the_disk_fills_the_run_fails_and_no_command_runs_unrecorded() {
    let round = |n| json!({"tools": [bash(&format!("echo {n} >>ran"))]});
    for blocks in 60..68 {
        let sandbox = Sandbox::new();
        sandbox.write("ran", "");
        let model = sandbox.script((0..100).map(round).collect());
        let mut bingo = crate::support::server::print(&sandbox, &model);
        let lost = limited(&[&format!("-f {blocks}")], bingo.args(BYPASS).arg("go")).ran().exits(1);
        assert!(lost.stderr.contains("journal.jsonl: File too large"), "{}", lost.stderr);

        sandbox.print(json!([{"text": "ok"}]), &["--continue", "again"]).exits(0);
        let (journal, mut seen) = (sandbox.journal(lost.session()), lost.frames());
        seen.retain(|frame| frame.event.is_durable());
        assert!(journal.starts_with(&seen));
        let items = journal.iter().filter_map(|frame| frame.event.item());
        let started = items.filter(|it| it.call().is_some() && it.status == ItemStatus::Running);
        assert!((1..=started.count()).contains(&sandbox.read("ran").lines().count()));
    }
}

#[test]
fn local_window_an_overflow_is_compacted_and_the_request_is_sent_again() {
    let (sandbox, wire) = (Sandbox::new(), Wire::Chat);
    let error = json!({"code": 400, "type": "exceed_context_size_error", "message": "too long"});
    let (long, overflow) = (wire.says(&"word ".repeat(8000)), Reply::error(400, &[], error));
    let server = Server::start([long, overflow, wire.says("The gist."), wire.says("Done.")]);
    wire.bingo(&sandbox, &server.url).arg("one").ran().exits(0);
    let run = wire.bingo(&sandbox, &server.url).args(["--continue", "two"]).ran().exits(0);

    assert!(run.stderr.starts_with("bingo: compacted the history from "), "{}", run.stderr);
    let sent: Vec<_> = server.requests().iter().map(|it| it.body["messages"].to_string()).collect();
    assert_eq!(sent.len(), 4);
    assert!(sent[3].contains("The gist.") && sent[3].contains("two"));
    assert!(sent[3].len() < sent[1].len() / 2);
}

#[test]
fn local_window_a_server_that_counts_far_less_than_was_sent_gets_a_warning() {
    let counted = json!([{"text": "ok", "usage": {"input": 4096, "output": 1}}]);
    let run = Sandbox::new().print(counted, &[&"word ".repeat(16_000)]).exits(0);
    assert!(run.stderr.contains("may have truncated the prompt"), "{}", run.stderr);
}
