//! Commands that run in the background, through the real binary.

use std::sync::mpsc::channel;
use std::time::Duration;

use bingo_sdk::{Body, Event, Exit, Frame, ItemStatus, Origin, Outcome, Part, SessionId, View};
use serde_json::{Value, json};

use crate::agents::{endings, stored, told};
use crate::support::rpc::{Rpc, eventually};
use crate::support::server::{Block, Server, Wire};
use crate::support::{Run, Sandbox, bash, fold};

const BYPASS: [&str; 2] = ["--permission-mode", "bypass"];
const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.02; done";
/// The FIFO `held` has a writer for as long as any of it lives.
const SERVER: &str = "trap '' TERM; exec 3>held; timeout 600 sh -c 'touch up; sleep 300' | tail";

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
    start_job_call(sandbox, rpc, session, input);
    let result = result(rpc);
    rpc.turn_end();
    result
}

fn start_job_call(sandbox: &Sandbox, rpc: &mut Rpc, session: SessionId, input: Value) {
    let model =
        sandbox.script(json!([{"tools": [{"name": "job", "input": input}]}, {"text": "ok"}]));
    rpc.submit(session, &format!("/model {model}"));
    rpc.submit(session, &format!("look with {model}"));
    rpc.until(|event| {
        event.item().filter(|item| item.status == ItemStatus::Running)?.call().map(drop)
    });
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
    assert!(output.len() < 32 << 10 && output.contains("use read or grep on the path output:"));
    assert_eq!(job(&sandbox, &mut rpc, session, json!({"id": id})), running);
}

#[test]
fn the_stop_action_of_jobs_kills_every_group_and_wakes_nobody() {
    let sandbox = Sandbox::new();
    let await_end = watch_server(&sandbox);
    let (mut rpc, session, ..) = running(&sandbox, SERVER);
    await_file(&sandbox, "up");
    rpc.submit(session, "/jobs");
    let actions = rpc.until(|event| match &event.item()?.body {
        Body::Action { view: View::Actions { actions }, .. } => Some(actions.clone()),
        _ => None,
    });
    assert!(actions.len() == 1 && actions[0].label.contains(&SERVER[..40]), "{actions:?}");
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

#[test]
fn a_wait_ends_at_its_limit_at_an_interrupt_or_with_the_command() {
    let sandbox = Sandbox::new();
    let (mut rpc, session, id, _) = running(&sandbox, &format!("{AWAIT_GO}; echo built"));
    let still_running = format!("[Running in the background with id {id}.]");
    assert_eq!(job(&sandbox, &mut rpc, session, json!({"id": id, "wait_s": 1})), still_running);

    start_job_call(&sandbox, &mut rpc, session, json!({"id": id, "wait_s": u64::MAX}));
    let params = json!({"session": session, "intent": "stop", "scope": {"kind": "head"}});
    rpc.call("session/interrupt", params);
    assert_eq!(result(&mut rpc), still_running);
    rpc.turn_end();

    start_job_call(&sandbox, &mut rpc, session, json!({"id": id, "wait_s": 600}));
    sandbox.write("go", "");
    let end = result(&mut rpc);
    assert!(end.starts_with("built\n") && end.ends_with("has ended. Exit code 0.]"), "{end}");
}

/// What the model has been reminded of, as it was about to end its turn.
fn reminders(frames: &[Frame]) -> Vec<String> {
    let reminder = |frame: &Frame| match &frame.event.item()?.body {
        Body::User { parts, origin: Origin::Proactive { name, .. } } if name == "jobs" => {
            Some(Part::plain_text(parts))
        }
        _ => None,
    };
    frames.iter().filter_map(reminder).collect()
}

#[test]
fn under_print_the_model_is_told_that_nothing_wakes_it_and_gets_to_wait() {
    let sandbox = Sandbox::new();
    let go = sandbox.project.join("go");
    let call = |name, input: Value| Wire::Chat.reply(&[Block::Call(name, &input.to_string())]);
    let server = Server::answering(move |number, request| {
        let history = request.body["messages"].to_string();
        let line = format!("{AWAIT_GO}; sleep 1; echo x > built; sh test.sh");
        match number {
            0 => call("bash", json!({"command": line, "background": true})),
            1 => Wire::Chat.says("I will wait for the build."),
            2 => {
                std::fs::write(&go, "").unwrap();
                let id = &history.split_once("with id ").unwrap().1[..6];
                call("job", json!({"id": id, "wait_s": 600}))
            }
            _ => Wire::Chat.says("It is built."),
        }
    });
    sandbox.write("test.sh", "exit 3");
    let ran = Wire::Chat.bingo(&sandbox, &server.url).args(BYPASS).arg("go").ran().exits(0);
    assert_eq!(sandbox.read("built"), "x\n");
    assert!(ran.results()[0].1.contains("killed as soon as you answer"));
    assert_eq!(reminders(&ran.frames()).len(), 1);
    let exit = Exit::new(vec!["sh".into(), "test.sh".into()], 3);
    assert_eq!(ran.calls()[1].output.as_ref().unwrap().exits, [exit]);
    assert!(!ran.stderr.contains("stopped"), "{}", ran.stderr);
}

#[test]
fn a_server_left_running_earns_one_reminder_and_does_not_hold_the_exit_up() {
    let sandbox = Sandbox::new();
    let await_end = watch_server(&sandbox);
    let await_up = bash("until [ -e up ]; do sleep 0.02; done");
    let replies = json!([{"tools": [start(SERVER), await_up]}, {"text": "It is up."}]);
    let ran = sandbox.print(replies, &[&BYPASS[..], &["go"]].concat()).exits(0);
    assert_eq!(reminders(&ran.frames()).len(), 1);
    assert!(ran.stderr.contains("bingo: stopped background command "), "{}", ran.stderr);
    await_end();
}

#[test]
fn a_sub_agent_is_reminded_too_but_a_session_that_stays_open_is_not() {
    let sandbox = Sandbox::new();
    let errand = json!({"name": "agent", "input": {"prompt": "errand"}});
    let replies = json!([{"tools": [start("sleep 300"), errand]}, {"text": "Ok."},
        {"when": "errand", "tools": [start("sleep 300")]}, {"when": "errand", "text": "Waiting."}]);
    let mut rpc = Rpc::start(&sandbox, replies, &BYPASS);
    let root = rpc.create(&sandbox);
    rpc.submit(root, "go");
    eventually(|| endings(&sandbox, root).pop());
    let counts = [root, told(&sandbox, "errand")].map(|id| reminders(&stored(&sandbox, id)).len());
    assert_eq!(counts, [0, 1]);
}
