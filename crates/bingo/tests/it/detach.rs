//! Leaving work to run, questions that wait, and schedules.

use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use bingo_sdk::{Event, SessionId};
use serde_json::{Value, json};

use crate::goals::{goal_of, says, write};
use crate::support::rpc::{Rpc, eventually};
use crate::support::{Run, Sandbox, bash, fold, program, prompts};

fn wait_for_state(sandbox: &Sandbox, state: &str) {
    eventually(|| {
        let listed = sandbox.run(&["sessions", "list", "--output-format", "json"]).exits(0).stdout;
        (serde_json::from_str::<Value>(&listed).ok()?["state"] == state).then_some(())
    });
}

fn wait_for_no_holder(sandbox: &Sandbox) {
    let sockets = || std::fs::read_dir(sandbox.bingo_home.join("sockets")).unwrap().flatten();
    eventually(|| {
        sockets().all(|socket| UnixStream::connect(socket.path()).is_err()).then_some(())
    });
}

fn detach(sandbox: &Sandbox, replies: Value, arguments: &[&str]) -> String {
    let started = sandbox
        .bingo()
        .args(["-p", "--detach", "-m", &sandbox.script(replies)])
        .args(arguments)
        .ran();
    started.exits(0).stdout.trim().into()
}

/// A session whose holder died while it asked.
fn left_asking(sandbox: &Sandbox, replies: Value) -> SessionId {
    let mut rpc = Rpc::start(sandbox, replies, &[]);
    let session = rpc.create(sandbox);
    rpc.submit(session, "go");
    rpc.until(|event| matches!(event, Event::InteractionOpened { .. }).then_some(()));
    rpc.kill();
    session
}

#[test]
fn a_detached_run_waits_for_its_answer_and_its_holder_ends_with_the_work() {
    let sandbox = Sandbox::new();
    let id =
        detach(&sandbox, json!([{"tools": [bash("echo once >> ran")]}, says("Ran.")]), &["go"]);
    wait_for_state(&sandbox, "waiting");
    assert!(sandbox.run(&["answer", &id]).exits(0).stdout.contains("echo once >> ran"));
    sandbox.run(&["answer", &id, "perhaps"]).exits(2);
    assert!(sandbox.run(&["answer", &id, "Allow"]).exits(0).stdout.contains("echo once >> ran"));
    wait_for_no_holder(&sandbox);
    assert_eq!(sandbox.read("ran"), "once\n");
    assert!(sandbox.run(&["answer", &id, "allow"]).exits(2).stderr.contains("no open question"));
}

#[test]
fn a_detached_run_that_cannot_start_tells_its_caller() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run(&["-p", "--detach", "go"]).exits(2).stderr.contains("no model"));
    let model = sandbox.script(json!([{"status": 401}]));
    assert!(sandbox.run(&["-p", "--detach", "-m", &model, "go"]).exits(1).stderr.contains("auth"));
}

#[test]
fn stop_ends_a_running_session_with_its_command_and_pauses_its_goal() {
    let sandbox = Sandbox::new();
    let replies = json!([{"tools": [bash("touch started; sleep 60")]}]);
    let id = detach(&sandbox, replies, &["--permission-mode", "bypass", "--until", "false", "go"]);
    wait_for_state(&sandbox, "running");
    assert_eq!(sandbox.run(&["sessions", "stop", &id]).exits(0).stdout, format!("stopped {id}\n"));
    wait_for_no_holder(&sandbox);
    assert_eq!(goal_of(&sandbox)["status"], "paused");
    assert!(sandbox.run(&["sessions", "stop", &id]).exits(0).stdout.contains("not running"));
}

#[test]
fn a_crashed_session_is_not_listed_as_running_and_stop_pauses_its_goal() {
    let sandbox = Sandbox::new();
    let replies = json!([{"tools": [bash("echo ran >> ran; kill -9 $PPID")]}]);
    sandbox.print(replies, &["--permission-mode", "bypass", "--until", "false", "go"]).exits(-1);
    wait_for_state(&sandbox, "idle");
    sandbox.run(&["sessions", "stop", &sandbox.sessions()[0].to_string()]).exits(0);
    assert_eq!(
        (&goal_of(&sandbox)["status"], sandbox.read("ran").as_str()),
        (&json!("paused"), "ran\n")
    );
}

#[test]
fn a_question_outlives_its_process_and_asks_again_if_its_preview_is_no_longer_true() {
    let sandbox = Sandbox::new();
    sandbox.write("a.txt", "one\ntwo\n");
    let read = json!({"tools": [{"name": "read", "input": {"path": "a.txt"}}]});
    let session = left_asking(
        &sandbox,
        json!([read, {"tools": [bash("echo x >> link")]}, write("b.txt", "new"), says("Done.")]),
    );
    let id = session.to_string();
    sandbox.run(&["-p", "-c", "/usage"]).exits(0);
    wait_for_state(&sandbox, "waiting");

    std::os::unix::fs::symlink("a.txt", sandbox.project.join("link")).unwrap();
    assert!(sandbox.run(&["answer", &id, "allow"]).exits(1).stderr.contains("asks again"));
    assert_eq!(sandbox.read("a.txt"), "one\ntwo\n");
    let question = fold(&sandbox.journal(session)).interactions[0].id.to_string();
    sandbox.run(&["answer", &question, "allow"]).exits(0);
    eventually(|| sandbox.run(&["answer", &id]).stdout.contains("b.txt").then_some(()));
    sandbox.run(&["answer", &id, "deny", "not", "now"]).exits(0);
    wait_for_no_holder(&sandbox);
    assert_eq!(
        (sandbox.read("a.txt").as_str(), sandbox.project.join("b.txt").exists()),
        ("one\ntwo\nx\n", false)
    );
    sandbox.run(&["-p", "-c", "/rewind"]).exits(0);
    assert_eq!(sandbox.read("a.txt"), "one\ntwo\n");
}

#[test]
fn a_rule_does_not_act_again_when_a_waiting_turn_goes_on() {
    let sandbox = Sandbox::new();
    let rule = r#"on "tool.after" { if fact.tool == "glob" { run(["echo", "ruled"]); } }"#;
    sandbox.write(sandbox.bingo_home.join("rules/once.rhai"), rule);
    let glob = json!({"tools": [{"name": "glob", "input": {"pattern": "*"}}]});
    let session = left_asking(&sandbox, json!([glob, write("a", "1"), says("Done.")]));
    sandbox.run(&["answer", &session.to_string(), "allow"]).exits(0);
    wait_for_no_holder(&sandbox);
    let log = sandbox.run(&["log"]).exits(0).stdout;
    assert_eq!(log.matches("| ruled").count(), 1, "{log}");
}

#[test]
fn the_models_own_question_outlives_its_process_too() {
    let sandbox = Sandbox::new();
    let asks = json!({"tools": [{"name": "ask", "input": {"question": "Which colour?"}}]});
    let session = left_asking(&sandbox, json!([asks, says("Noted.")]));
    assert!(
        sandbox
            .run(&["answer", &session.to_string(), "dark", "green"])
            .exits(0)
            .stdout
            .contains("Which colour?")
    );
    wait_for_no_holder(&sandbox);
    let log = sandbox.run(&["log"]).exits(0).stdout;
    assert!(log.contains("dark green") && log.contains("Noted."), "{log}");
}

#[test]
fn a_crash_cancels_the_question_of_a_call_whose_input_holds_a_mask() {
    let sandbox = Sandbox::new();
    let url = format!("http://127.0.0.1:9/{}", bingo_sdk::secrets::MASK);
    let session =
        left_asking(&sandbox, json!([{"tools": [{"name": "fetch", "input": {"url": url}}]}]));
    sandbox.run(&["answer", &session.to_string(), "allow"]).exits(2);
    assert_eq!(fold(&sandbox.journal(session)).turn, None);
}

#[test]
fn on_question_fail_ends_the_run_at_the_question() {
    let sandbox = Sandbox::new();
    let model = sandbox.script(json!([write("a", "1"), says("Done.")]));
    let ran = sandbox
        .run(&["-p", "-m", &model, "--on-question", "fail", "--output-format", "result", "go"])
        .exits(1);
    let result: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(
        (&result["status"], &result["error"]["code"], &result["rounds"]),
        (&json!("failed"), &json!("unattended"), &json!(1))
    );
}

#[test]
fn detach_keeps_a_background_command_and_its_end_wakes_the_model() {
    let sandbox = Sandbox::new();
    let job = json!({"command": "until [ -e open ]; do sleep 0.02; done; echo built", "background": true});
    let replies = json!([{"tools": [{"name": "bash", "input": job}]}, says("Started."), says("It is built.")]);
    let mut tui = sandbox.tui(replies, &["--permission-mode", "bypass", "build"]);
    tui.wait_for("Started.").submit("/detach");
    assert_eq!(tui.exit_code(), 0);
    assert!(tui.screen().contains("The work goes on") && tui.is_restored(), "{}", tui.screen());
    drop(tui);
    wait_for_state(&sandbox, "running");
    sandbox.write("open", "");
    wait_for_no_holder(&sandbox);
    assert!(sandbox.run(&["log"]).exits(0).stdout.contains("It is built."));
}

#[test]
#[ignore = "needs tmux"]
fn in_tmux_a_turn_outlives_its_terminal_and_is_answered_from_another_shell() {
    let sandbox = Sandbox::new();
    let tmux = |arguments: &[&str]| {
        let mut tmux = Command::new("tmux");
        tmux.arg("-S")
            .arg(sandbox.root.join("tmux"))
            .args(arguments)
            .current_dir(&sandbox.project)
            .env_clear();
        tmux.envs(sandbox.bingo().get_envs().map(|(name, value)| (name, value.unwrap())))
            .ran()
            .stdout
    };
    let open_terminal = |name: &str, line: &str| {
        tmux(&["new-session", "-d", "-s", name, "bash --norc"]);
        tmux(&[
            "send-keys",
            "-t",
            name,
            &format!("{} --permission-mode ask {line}", program().display()),
            "Enter",
        ]);
    };
    let shows = |name: &str, text: &str| {
        eventually(|| tmux(&["capture-pane", "-p", "-t", name]).contains(text).then_some(()))
    };
    tmux(&["new-session", "-d", "-s", "keep", "cat"]);
    let slow = json!({"text": "Let me think.", "chunks": 3, "delay_ms": 500, "tools": [bash("echo once >> ran")]});
    open_terminal(
        "first",
        &format!("-m {} go", sandbox.script(json!([slow, says("All finished.")]))),
    );
    shows("first", "Working");
    tmux(&["kill-session", "-t", "first"]);

    wait_for_state(&sandbox, "waiting");
    sandbox.run(&["answer", &sandbox.sessions()[0].to_string(), "allow"]).exits(0);
    open_terminal("second", "-c");
    shows("second", "All finished.");
    tmux(&["kill-server"]);
    wait_for_no_holder(&sandbox);
    assert_eq!(sandbox.read("ran"), "once\n");
}

#[test]
fn a_server_runs_a_schedule_that_another_process_left_until_it_is_removed() {
    let sandbox = Sandbox::new();
    let mut server =
        sandbox.bingo().args(["serve", "--listen", "0"]).stderr(Stdio::null()).spawn().unwrap();
    sandbox.print(json!([says("Looked.")]), &["/every 1s look around"]).exits(0);
    let runs = || prompts(&sandbox.run(&["log", "--output-format", "json"]).frames()).len();
    eventually(|| (runs() >= 2).then_some(()));
    assert!(sandbox.run(&["-p", "-c", "/every"]).exits(0).stdout.contains("look around"));
    sandbox.run(&["-p", "-c", "/every remove 1"]).exits(0);
    server.kill().unwrap();
    server.wait().unwrap();
    assert_eq!(fold(&sandbox.journal(sandbox.sessions()[0])).summary.due, None);
}
