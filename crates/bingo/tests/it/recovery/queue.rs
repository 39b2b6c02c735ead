//! Acknowledged input is run or handed back (queue-loss).

use std::process::{Command, Stdio};

use bingo_sdk::{Body, Event, ItemStatus, Outcome, SessionId, TurnStatus};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{hang, prompts, streaming};
use crate::support::rpc::{Rpc, eventually};
use crate::support::{Ran, Run, Sandbox, fold};

/// A session whose holder was killed in the turn `first`, with `queued` waiting.
fn left_with(sandbox: &Sandbox, queued: &[&str]) -> SessionId {
    let mut rpc = Rpc::start(sandbox, json!([hang()]), &[]);
    let session = rpc.create(sandbox);
    rpc.submit(session, "first");
    streaming(&mut rpc);
    for text in queued {
        rpc.submit(session, text);
        assert_eq!(rpc.ack(text), Outcome::Queued);
    }
    rpc.kill();
    session
}

fn resume(sandbox: &Sandbox, replies: Value, prompt: &str) -> Command {
    let mut bingo = sandbox.bingo();
    bingo.args(["--print", "--continue", "--model", &sandbox.script(replies), prompt]);
    bingo
}

#[test]
fn print_serves_the_queue_first_says_so_and_answers_for_its_own_turn_alone() {
    let (fails, says) = (json!({"status": 400}), |text| json!({"text": text}));
    for (replies, code, stdout) in [
        (json!([says("A."), fails, says("Mine.")]), 0, "Mine.\n"),
        (json!([says("A."), says("B."), fails]), 1, ""),
    ] {
        let sandbox = Sandbox::new();
        let session = left_with(&sandbox, &["a", "b"]);
        let before = sandbox.journal(session);
        sandbox.run(&["log"]).exits(0);
        assert_eq!(sandbox.journal(session), before, "log starts nothing");

        let run = resume(&sandbox, replies, "mine").ran().exits(code);
        let served = |line| str::strip_prefix(line, "bingo: serving queued input first: ");
        assert_eq!(run.stderr.lines().filter_map(served).collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!(run.stdout, stdout);
        assert_eq!(prompts(&sandbox.journal(session)), ["first", "a", "b", "mine"]);
    }
}

#[test]
fn print_takes_its_prompt_out_of_a_paused_queue_and_the_next_run_serves_the_rest() {
    let limited = json!({"status": 429, "headers": {"retry-after": "1200"}});
    for (failure, code) in [(limited, "rateLimit"), (json!({"status": 402}), "provider")] {
        let sandbox = Sandbox::new();
        let session = left_with(&sandbox, &["a", "b", "c"]);
        // A slow first reply gives the prompt time to join the queue.
        let slow = json!({"text": "A.", "chunks": 2, "delay_ms": 500});
        let stderr = resume(&sandbox, json!([slow, failure]), "mine").ran().exits(1).stderr;
        assert!(stderr.contains("the queue is paused with 1 waiting"), "{stderr}");
        assert!(stderr.contains(&format!("error ({code})")), "{stderr}");

        let done = json!([{"text": "Done."}]);
        resume(&sandbox, done.clone(), "/usage").ran().exits(0);
        resume(&sandbox, done, "again").ran().exits(0);
        assert_eq!(prompts(&sandbox.journal(session)), ["first", "a", "b", "c", "again"]);
    }
}

#[test]
fn text_that_was_shown_before_a_kill_is_kept() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([hang()]), &[]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "first");
    let shown = rpc.until(|event| match event {
        Event::TextStored { data, .. } => Some(data),
        _ => None,
    });
    rpc.kill();
    assert!(sandbox.run(&["log"]).exits(0).stdout.contains(shown.trim()));
    resume(&sandbox, json!([{"text": "Done."}]), "/usage").ran().exits(0);

    let state = fold(&sandbox.journal(session));
    let reply = state.items.iter().nth(1).unwrap();
    assert!(shown.starts_with("Let") && reply.status == ItemStatus::Interrupted, "{reply:?}");
    assert!(matches!(&reply.body, Body::Assistant { text } if text.starts_with(&shown)));
}

#[test]
fn a_command_that_overtakes_the_queue_does_not_cut_it_short() {
    let sandbox = Sandbox::new();
    let session = left_with(&sandbox, &["a", "/compact"]);
    let slow = json!([{"text": "Slowly.", "chunks": 7, "delay_ms": 30}]);
    resume(&sandbox, slow, "/usage").ran().exits(0);

    let journal = sandbox.journal(session);
    assert!(journal.iter().any(|frame| matches!(frame.event, Event::Compacted { .. })));
    assert_eq!(fold(&journal).queue, []);
}

#[test]
fn ctrl_c_hands_the_whole_text_of_queued_input_back() {
    let sandbox = Sandbox::new();
    let session = left_with(&sandbox, &["a", "b, line 1\nb, line 2"]);
    let mut bingo = resume(&sandbox, json!([hang()]), "mine");
    let child = bingo.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| sandbox.read(sandbox.journal_path(session)).contains("\"mine\"").then_some(()));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();

    let stderr = Ran::from(child.wait_with_output().unwrap()).exits(130).stderr;
    assert!(stderr.contains("(it was withdrawn):\n  b, line 1\n  b, line 2\n"), "{stderr}");
    assert!(stderr.contains("the prompt did not run"), "{stderr}");
    let journal = sandbox.journal(session);
    assert_eq!(
        (prompts(&journal), fold(&journal).queue),
        (vec!["first".into(), "a".into()], vec![])
    );
}

#[test]
fn queue_loss_input_sent_during_a_compaction_runs_once_after_an_interrupt_and_a_kill() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "One."}, hang()]), &[]);
    let session = rpc.create(&sandbox);
    for text in ["first", "/compact"] {
        rpc.submit(session, text);
    }
    rpc.until(|event| matches!(event.item()?.body, Body::Compaction { .. }).then_some(()));
    for text in ["a", "b"] {
        rpc.submit(session, text);
    }
    rpc.send("session/interrupt", json!({"session": session, "intent": "stop"}));
    assert_eq!(rpc.ack("stop"), Outcome::Applied);
    rpc.kill();

    let mut rpc = Rpc::start(&sandbox, json!([{"text": "Back."}]), &[]);
    rpc.reopen(session);
    assert_eq!(rpc.turn_end(), TurnStatus::Interrupted);
    assert!(matches!(rpc.turn_end(), TurnStatus::Completed { .. }));
    rpc.close_stdin().exit_code();
    assert_eq!(prompts(&sandbox.journal(session)), ["first", "a", "b"]);
}
