//! Commands that run in the background, through the real binary.

use std::sync::mpsc::channel;
use std::time::Duration;

use bingo_sdk::{Body, Event, Origin, Outcome, Part, SessionId, View};
use serde_json::{Value, json};

use crate::agents::{endings, stored};
use crate::support::rpc::{Rpc, eventually};
use crate::support::{Sandbox, fold};

const BYPASS: [&str; 2] = ["--permission-mode", "bypass"];
const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.02; done";
/// The FIFO `held` has a writer for as long as any of it lives.
const SERVER: &str = "trap '' TERM; exec 3>held; touch up; sleep 300 & wait";

fn start(command: &str) -> Value {
    json!({"name": "bash", "input": {"command": command, "background": true}})
}

/// A session whose model has started `command`, with the job's id and the call's result.
fn running(sandbox: &Sandbox, command: &str) -> (Rpc, SessionId, String, String) {
    let replies = json!([{"tools": [start(command)]}, {"text": "started"}, {"text": "noted"}]);
    let mut rpc = Rpc::start(sandbox, replies, &BYPASS);
    let session = rpc.create(sandbox);
    rpc.submit(session, "go");
    let result = result(&mut rpc);
    rpc.turn_end();
    let (id, _) = rpc.reopen(session).signals.remove("jobs").unwrap().pop_first().unwrap();
    (rpc, session, id, result)
}

fn result(rpc: &mut Rpc) -> String {
    rpc.until(|event| match event {
        Event::ItemCompleted { item } => {
            Some(Part::plain_text(&item.call()?.output.as_ref()?.parts))
        }
        _ => None,
    })
}

/// Has the model make one `job` call.
fn job(sandbox: &Sandbox, rpc: &mut Rpc, session: SessionId, input: Value) -> String {
    let model =
        sandbox.script(json!([{"tools": [{"name": "job", "input": input}]}, {"text": "ok"}]));
    rpc.submit(session, &format!("/model {model}"));
    rpc.submit(session, &format!("look with {model}"));
    let result = result(rpc);
    rpc.turn_end();
    result
}

/// Gives a function that waits until every process of [`SERVER`] has ended.
fn watch_server(sandbox: &Sandbox) -> impl FnOnce() + use<> {
    let path = sandbox.project.join("held");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let (ended, end) = channel();
    std::thread::spawn(move || ended.send(std::fs::read(path)));
    move || drop(end.recv_timeout(Duration::from_secs(60)).expect("a process was left running"))
}

fn await_file(sandbox: &Sandbox, name: &str) {
    eventually(|| sandbox.project.join(name).exists().then_some(()));
}

#[test]
fn its_end_wakes_the_model_with_the_status_and_the_last_output() {
    let sandbox = Sandbox::new();
    let (mut rpc, session, id, first) =
        running(&sandbox, &format!("{AWAIT_GO}; echo oops; exit 3"));
    assert_eq!(first, format!("[Running in the background with id {id}.]"));
    sandbox.write("go", "");
    let (news, origin) = rpc.until(|event| match &event.item()?.body {
        Body::User { parts, origin } => Some((Part::plain_text(parts), origin.clone())),
        _ => None,
    });
    assert_eq!(origin, Origin::Tool { name: "bash".into() });
    assert!(
        news.contains(&id) && news.ends_with("Exit code 3. Its last output:\noops\n"),
        "{news}"
    );
    rpc.turn_end();
    assert!(rpc.reopen(session).signals.is_empty());
}

#[test]
fn a_flood_is_read_once_in_bounded_size_and_shown_as_progress() {
    let sandbox = Sandbox::new();
    let command = format!("{AWAIT_GO}; echo first; yes | head -c 20000000; echo last; sleep 300");
    let (mut rpc, session, id, _) = running(&sandbox, &command);
    sandbox.write("go", "");
    rpc.until(|event| match event {
        Event::Signal { payload, .. } => (payload["done"] == 20_000_011).then_some(()),
        _ => None,
    });
    let output = job(&sandbox, &mut rpc, session, json!({"id": id}));
    let running = format!("[Running in the background with id {id}.]");
    assert!(output.starts_with("first\ny\n") && output.ends_with(&format!("last\n{running}")));
    assert!(output.len() < 32 << 10 && output.contains(" bytes omitted]"));
    assert_eq!(job(&sandbox, &mut rpc, session, json!({"id": id})), running);
}

#[test]
fn the_stop_action_of_jobs_kills_the_whole_group_and_wakes_nobody() {
    let sandbox = Sandbox::new();
    let await_end = watch_server(&sandbox);
    let (mut rpc, session, ..) = running(&sandbox, SERVER);
    await_file(&sandbox, "up");
    rpc.submit(session, "/jobs");
    let actions = rpc.until(|event| match &event.item()?.body {
        Body::Action { view: View::Actions { actions }, .. } => Some(actions.clone()),
        _ => None,
    });
    assert!(actions.len() == 1 && actions[0].label.contains(SERVER), "{actions:?}");
    rpc.submit(session, &actions[0].input);
    assert!(result(&mut rpc).ends_with("has ended. It was stopped.]"));
    rpc.turn_end();
    await_end();

    rpc.submit(session, "/jobs stop nope");
    assert!(matches!(rpc.ack("/jobs stop nope"), Outcome::Rejected { .. }));
    assert!(rpc.reopen(session).signals.is_empty());
    let turns = rpc.frames.iter().filter(|it| matches!(it.event, Event::TurnStarted { .. }));
    assert_eq!(turns.count(), 2);
}

#[test]
fn it_dies_with_its_session() {
    let sandbox = Sandbox::new();
    let await_end = watch_server(&sandbox);
    let (mut rpc, session, ..) = running(&sandbox, SERVER);
    await_file(&sandbox, "up");
    rpc.call("session/close", json!({"session": session}));
    await_end();
}

#[test]
fn it_dies_with_bingo_and_its_id_then_gets_an_honest_answer() {
    let sandbox = Sandbox::new();
    let await_end = watch_server(&sandbox);
    let (mut rpc, session, id, _) = running(&sandbox, SERVER);
    await_file(&sandbox, "up");
    rpc.kill();
    await_end();

    let mut rpc = Rpc::spawn(&sandbox, &[]).initialized();
    rpc.reopen(session);
    let answer = job(&sandbox, &mut rpc, session, json!({"id": id}));
    assert!(answer.contains("it was killed then, and its output is gone"), "{answer}");
}

#[test]
fn print_refuses_a_ninth_and_names_each_one_that_it_stops() {
    let sandbox = Sandbox::new();
    let replies = json!([{"tools": vec![start("echo up; sleep 300"); 9]}, {"text": "done"}]);
    let ran = sandbox.print(replies, &[&BYPASS[..], &["go"]].concat()).exits(0);
    let refusals = Vec::from_iter(ran.results().into_iter().filter(|(failed, _)| *failed));
    assert!(refusals.len() == 1 && refusals[0].1.contains("limit of 8"), "{refusals:?}");
    assert_eq!(ran.stderr.matches("bingo: stopped background command ").count(), 8);
}

#[test]
fn it_passes_the_same_gates() {
    let sandbox = Sandbox::new();
    let ran = sandbox.print(json!([{"tools": [start("touch a")]}, {"text": "no"}]), &["go"]);
    assert!(ran.stderr.starts_with("bingo: denied bash touch a"), "{}", ran.stderr);
    assert!(ran.results()[0].0 && !sandbox.project.join("a").exists());
}

/// What `bash` has told the model, once it owes nothing more.
fn news(sandbox: &Sandbox, session: SessionId) -> Vec<String> {
    let is_paid = |state: &bingo_sdk::SessionState| !state.extensions.contains_key("jobs");
    let state = eventually(|| Some(fold(&stored(sandbox, session))).filter(is_paid));
    let notes = state.items.iter().filter_map(|item| match &item.body {
        Body::User { parts, origin: Origin::Tool { .. } } => Some(Part::plain_text(parts)),
        _ => None,
    });
    notes.collect()
}

#[test]
fn the_model_is_told_once_of_a_command_that_a_kill_or_a_close_took() {
    for is_clean in [false, true] {
        let sandbox = Sandbox::new();
        let (mut rpc, session, id, _) = running(&sandbox, "sleep 300");
        if is_clean {
            rpc.close_stdin().exit_code();
        } else {
            rpc.kill();
        }
        for _ in 0..2 {
            let mut rpc = Rpc::spawn(&sandbox, &[]).initialized();
            rpc.reopen(session);
            let (news, part) = (news(&sandbox, session), format!("{id} (sleep 300) was killed"));
            assert!(news.len() == 1 && news[0].contains(&part), "{news:?}");
            rpc.close_stdin().exit_code();
        }
        assert_eq!(endings(&sandbox, session).len(), 1);
    }
}

#[test]
fn the_end_of_a_command_from_a_rewound_turn_starts_no_turn() {
    let sandbox = Sandbox::new();
    let (mut rpc, session, ..) = running(&sandbox, AWAIT_GO);
    rpc.submit(session, "/rewind");
    rpc.until(|event| matches!(event, Event::Rewound { .. }).then_some(()));
    sandbox.write("go", "");
    assert!(news(&sandbox, session)[0].contains("Exit code 0"));
    assert!(rpc.reopen(session).turn.is_none() && endings(&sandbox, session).len() == 1);
}
