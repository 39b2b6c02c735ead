//! Goals, and what a script gets from a run.

mod kills;
mod recipes;

use std::process::Stdio;

use bingo_sdk::{Code, Event, TurnStatus};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::rpc::{Rpc, eventually};
use crate::support::server::{Block, Server, Wire};
use crate::support::{Ran, Run, Sandbox, bash, fold};

pub(crate) fn write(path: &str, content: &str) -> Value {
    json!({"tools": [{"name": "write", "input": {"path": path, "content": content}}]})
}

pub(crate) fn says(text: &str) -> Value {
    json!({"text": text})
}

fn claims(status: &str) -> Value {
    json!({"tools": [{"name": "goal", "input": {"status": status, "reason": "I need the password"}}]})
}

fn read_result(ran: Ran) -> (i32, Value) {
    (ran.code, serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}")))
}

/// The exit code and the result of a run in `edits`.
fn run(sandbox: &Sandbox, replies: Value, arguments: &[&str]) -> (i32, Value) {
    let flags = [
        "-p",
        "--output-format",
        "result",
        "--permission-mode",
        "edits",
        "-m",
        &sandbox.script(replies),
    ];
    read_result(sandbox.bingo().args(flags).args(arguments).ran())
}

pub(crate) fn goal_of(sandbox: &Sandbox) -> Value {
    let state = fold(&sandbox.journal(sandbox.sessions()[0]));
    state.extension("goal", "state").unwrap_or_default()
}

#[test]
fn a_failing_check_sends_the_model_back_until_it_passes() {
    let sandbox = Sandbox::new();
    let replies = json!([write("a", "1"), says("Done."), write("b", "1"), says("Really done.")]);
    let (code, mut result) =
        run(&sandbox, replies, &["--until", "cat a b && touch checked", "make both"]);
    for varying in ["session", "usage", "durationMs"] {
        assert!(!result.as_object_mut().unwrap().remove(varying).unwrap().is_null());
    }
    let changed = ["a", "b", "checked"].map(|name| sandbox.project.join(name));
    let goal = json!({"status": "met", "tries": 2});
    assert_eq!(
        (code, result),
        (
            0,
            json!({"status": "completed", "result": "Really done.", "denials": [], "changed": changed, "rounds": 4, "goal": goal})
        )
    );
}

#[test]
fn a_goal_that_is_not_met_says_how_it_ended_and_is_no_success() {
    let cases = [
        (json!([says("Done.")]), &["--until", "false", "go"][..], "stalled", 3),
        (json!([claims("met"), says("Done.")]), &["--until", "false", "go"], "stalled", 4),
        (json!([claims("blocked"), says("Stuck.")]), &["--until", "false", "go"], "blocked", 2),
        (
            json!([says("Done.")]),
            &["--until", "false", "--max-rounds", "2", "go"],
            "outOfBudget",
            2,
        ),
        (json!([says("Done.")]), &["--until", "no-such-program", "go"], "failed", 1),
        (
            json!([says("Done.")]),
            &["--until", "touch x", "--deny", "bash(touch *)", "go"],
            "failed",
            1,
        ),
        (json!([{"status": 401}]), &["--until", "true", "go"], "failed", 0),
        (json!([says("It is surely done.")]), &["/goal tidy up"], "stalled", 3),
    ];
    for (replies, arguments, status, rounds) in cases {
        let (code, result) = run(&Sandbox::new(), replies, arguments);
        let found = (code, &result["status"], &result["goal"]["status"], &result["rounds"]);
        assert_eq!(found, (1, &json!("failed"), &json!(status), &json!(rounds)), "{result}");
    }
}

#[test]
fn with_no_check_the_model_must_say_that_the_goal_is_met() {
    let (code, result) = run(
        &Sandbox::new(),
        json!([says("Hm."), claims("met"), says("Tidy.")]),
        &["/goal tidy up"],
    );
    assert_eq!(
        (code, &result["result"], &result["goal"]),
        (0, &json!("Tidy."), &json!({"status": "met", "tries": 2}))
    );
}

#[test]
fn a_check_stays_in_the_sandbox_and_one_from_a_remote_client_asks() {
    let sandbox = Sandbox::new();
    let outside = sandbox.home.join("escaped");
    let check = format!("touch {}", outside.display());
    sandbox
        .print(json!([says("Done.")]), &["--permission-mode", "auto", "--until", &check, "go"])
        .exits(1);
    assert!(!outside.exists());

    let mut rpc = Rpc::start(&sandbox, json!([says("Done.")]), &[]);
    rpc.call("initialize", json!({"client": {"name": "far", "remote": true}, "protocol": 1}));
    let session = rpc.create(&sandbox);
    rpc.submit(session, &format!("/goal go --until {check}"));
    rpc.until(|event| matches!(event, Event::InteractionOpened { .. }).then_some(()));
    assert!(!outside.exists());
}

#[test]
fn the_model_is_told_of_its_goal_again_after_a_compaction() {
    let (sandbox, wire) = (Sandbox::new(), Wire::Anthropic);
    let server = Server::start([wire.says("Hello.")]);
    wire.bingo(&sandbox, &server.url).arg("hi").ran().exits(0);
    wire.bingo(&sandbox, &server.url)
        .args(["-c", "--until", "false", "reach the moon"])
        .ran()
        .exits(1);
    wire.bingo(&sandbox, &server.url).args(["-c", "/compact"]).ran().exits(0);
    let before = server.requests().len();
    wire.bingo(&sandbox, &server.url).args(["-c", "/goal resume"]).ran().exits(1);
    assert!(
        server.requests()[before].body["messages"]
            .to_string()
            .contains("Work until it is met:\\nreach the moon")
    );
}

#[test]
fn a_goal_waits_for_a_background_agent_before_it_is_judged() {
    let sandbox = Sandbox::new();
    let delegates =
        json!({"tools": [{"name": "agent", "input": {"prompt": "CHILD", "background": true}}]});
    let mut writes = write("a", "1");
    writes["when"] = "CHILD".into();
    writes["delay_ms"] = 500.into();
    let replies = json!([delegates, says("Waiting."), says("It is there."), writes, {"when": "CHILD", "text": "Wrote."}]);
    let (code, result) = run(&sandbox, replies, &["--until", "cat a", "go"]);
    assert_eq!(
        (code, &result["goal"]["tries"], &result["rounds"]),
        (0, &json!(1), &json!(5)),
        "{result}"
    );
}

#[test]
fn a_crash_resumes_only_for_a_client_that_wants_the_work_and_only_so_often() {
    let sandbox = Sandbox::new();
    let kills = json!([{"tools": [bash("echo ran >> ran; kill -9 $PPID")]}]);
    sandbox.print(kills, &["--permission-mode", "bypass", "--until", "false", "go"]).exits(-1);
    sandbox.run(&["-p", "-c", "/usage"]).exits(0);
    assert_eq!(sandbox.read("ran"), "ran\n");
    for _ in 0..4 {
        sandbox.run(&["-p", "-c"]).exits(-1);
    }
    let stderr = sandbox.run(&["-p", "-c"]).exits(1).stderr;
    assert!(stderr.contains("died 5 times at the same point"), "{stderr}");
    assert_eq!(sandbox.read("ran").lines().count(), 5);
}

#[test]
fn a_rewind_after_a_crash_pauses_the_goal_and_a_fork_has_none() {
    let sandbox = Sandbox::new();
    let replies = json!([write("a", "1"), {"tools": [bash("kill -9 $PPID")]}]);
    sandbox.print(replies, &["--permission-mode", "bypass", "--until", "false", "go"]).exits(-1);
    let fork = sandbox.run(&["sessions", "fork"]).exits(0).stdout;
    assert!(!fold(&sandbox.journal(fork.trim().parse().unwrap())).has_unfinished_work());
    sandbox.run(&["-p", "-r", &sandbox.sessions()[0].to_string(), "/rewind"]).exits(0);
    assert_eq!(
        (&goal_of(&sandbox)["status"], sandbox.project.join("a").exists()),
        (&json!("paused"), false)
    );
}

#[test]
fn ctrl_c_pauses_a_goal_and_a_shutdown_leaves_it_open() {
    for (signal, status) in [(Signal::INT, "paused"), (Signal::TERM, "open")] {
        let sandbox = Sandbox::new();
        let model = sandbox.script(json!([{"tools": [bash("touch started; sleep 60")]}]));
        let flags = ["-p", "-m", &model, "--permission-mode", "bypass", "--until", "false", "go"];
        let mut child = sandbox.bingo().args(flags).stderr(Stdio::null()).spawn().unwrap();
        eventually(|| sandbox.project.join("started").exists().then_some(()));
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(
            (child.wait().unwrap().code(), &goal_of(&sandbox)["status"]),
            (Some(130), &json!(status))
        );
    }
}

#[test]
fn an_answer_is_held_to_its_schema_three_times() {
    let sandbox = Sandbox::new();
    sandbox.write("schema.json", "\u{feff}{\"type\": \"object\", \"required\": [\"n\"]}\r\n");
    let flags = ["--json-schema", "schema.json", "count"];
    let (code, result) =
        run(&sandbox, json!([says("Four."), says("{}"), says("```json\n{\"n\": 4}\n```")]), &flags);
    assert_eq!((code, &result["structured"], &result["rounds"]), (0, &json!({"n": 4}), &json!(3)));
    // It held that prompt alone.
    assert_eq!(run(&sandbox, json!([says("Prose.")]), &["-c", "more"]).1["rounds"], 1);

    let (code, result) = run(&sandbox, json!([says("{}")]), &flags);
    assert_eq!((code, &result["status"], &result["rounds"]), (3, &json!("noAnswer"), &json!(3)));
    assert!(result.get("structured").is_none());
}

#[test]
fn bad_input_is_exit_2_with_a_result_and_no_session() {
    let sandbox = Sandbox::new();
    sandbox.write("broken.json", "{");
    sandbox.write("wrong.json", r#"{"type": 5}"#);
    let other = sandbox.write("other.json", "{}");
    sandbox
        .write("refers.json", json!({"$ref": format!("file://{}", other.display())}).to_string());
    let schemas = ["missing.json", "broken.json", "wrong.json", "refers.json"]
        .map(|file| vec!["--json-schema", file, "go"]);
    let others = [
        vec!["--max-cost", "1", "go"],
        vec!["--fallback-model", "nobody/x", "go"],
        vec!["/every soon go"],
        vec!["/every 5m"],
    ];
    for arguments in schemas.into_iter().chain(others) {
        let (code, result) = run(&sandbox, json!([says("Hi.")]), &arguments);
        assert_eq!(
            (code, &result["status"], &result["rounds"]),
            (2, &json!("failed"), &json!(0)),
            "{arguments:?}"
        );
        assert!(result["error"]["message"].is_string(), "{result}");
    }
    for amount in ["0", "NaN", "inf", "lots", "1,50"] {
        sandbox.run(&["-p", "--max-cost", amount, "go"]).exits(2);
    }
    assert_eq!(sandbox.sessions(), []);
}

#[test]
fn a_cost_limit_counts_the_tree_and_stays_with_the_session() {
    let sandbox = Sandbox::new();
    let server = Server::answering(|_, request| {
        let is_child = request.body["messages"].to_string().matches("CHILD").count() == 1
            && request.body["messages"].as_array().unwrap().len() == 2;
        let block = if is_child {
            Block::Text("Fine.")
        } else {
            Block::Call("agent", r#"{"prompt": "CHILD"}"#)
        };
        kills::priced_reply(block)
    });
    sandbox.configure(&kills::config(&server));
    let bingo = |arguments: &[&str]| {
        read_result(sandbox.bingo().args(["-p", "--output-format", "result"]).args(arguments).ran())
    };
    for arguments in [&["-m", "own/first", "--max-cost", "$0.04", "go"][..], &["-c", "more"]] {
        let (code, result) = bingo(arguments);
        assert_eq!(
            (code, &result["error"]["code"], &result["costUsd"], &result["rounds"]),
            (1, &json!("maxCost"), &json!(0.04), &json!(4)),
            "{result}"
        );
    }
}

#[test]
fn a_fallback_answers_for_one_turn_and_an_overload_outlasts_the_ordinary_retries() {
    let sandbox = Sandbox::new();
    let spare = sandbox.script(json!([says("From the spare.")]));
    let mut rpc = Rpc::start(
        &sandbox,
        json!([{"status": 529}, says("Back.")]),
        &["--fallback-model", &spare],
    );
    let session = rpc.create(&sandbox);
    let models = ["one", "two"].map(|prompt| {
        rpc.submit(session, prompt);
        rpc.until(
            |event| if let Event::TurnUsage { model, .. } = event { Some(model) } else { None },
        )
    });
    assert_eq!(models.map(|model| model == spare), [true, false]);

    let limited = json!({"status": 429, "headers": {"retry-after": "3600"}});
    let mut rpc = Rpc::start(&sandbox, json!([limited]), &[]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "plain");
    assert!(matches!(rpc.turn_end(), TurnStatus::Failed { code: Code::RateLimit, .. }));
    let wait = |rpc: &mut Rpc| {
        rpc.until(|event| {
            if let Event::TurnRetrying { delay_ms, .. } = event { Some(delay_ms) } else { None }
        })
    };
    rpc.submit(session, "/goal win");
    assert_eq!(wait(&mut rpc), 3_600_000);
    rpc.kill();
    let mut rpc = Rpc::spawn(&sandbox, &[]).initialized();
    rpc.reopen(session);
    assert!((3_500_000..3_600_000).contains(&wait(&mut rpc)));
    rpc.submit(session, &format!("/model {spare}"));
    assert_eq!(
        rpc.until(|event| if let Event::TurnUsage { model, .. } = event {
            Some(model)
        } else {
            None
        }),
        spare
    );
}

#[test]
fn a_goal_whose_prompt_never_reaches_the_model_is_misuse_and_is_taken_back() {
    let sandbox = Sandbox::new();
    run(&sandbox, json!([says("Hi.")]), &["hello"]);
    for prompt in ["!echo hi", "/usage", "/nosuch"] {
        let (code, result) = run(&sandbox, json!([]), &["-c", "--until", "touch ran", prompt]);
        assert_eq!((code, goal_of(&sandbox)), (2, Value::Null), "{result}");
    }
    assert!(!sandbox.project.join("ran").exists());
}

#[test]
fn a_run_fails_when_its_goal_is_cleared_or_replaced_under_it() {
    for command in ["/goal clear", "/goal other --until true"] {
        let sandbox = Sandbox::new();
        let waits = bash("touch started; until test -e go; do sleep 0.05; done");
        let model = sandbox.script(json!([{"tools": [waits]}, says("Done.")]));
        let flags = ["-p", "-m", &model, "--permission-mode", "bypass", "--until", "false", "go"];
        let mut child = sandbox.bingo().args(flags).stderr(Stdio::null()).spawn().unwrap();
        eventually(|| sandbox.project.join("started").exists().then_some(()));
        let refused = sandbox.run(&["-p", "-c", "--until", "true", "more"]).exits(1).stderr;
        assert!(refused.contains("needs an idle session"), "{refused}");
        sandbox.run(&["-p", "-c", command]).exits(0);
        sandbox.write("go", "");
        assert_eq!(child.wait().unwrap().code(), Some(1), "{command}");
    }
}

#[test]
fn an_old_goal_does_not_excuse_a_later_crash() {
    let sandbox = Sandbox::new();
    assert_eq!(run(&sandbox, json!([says("Done.")]), &["--until", "true", "go"]).0, 0);
    sandbox.run(&["-p", "-c"]).exits(0);
    let kills = json!([{"tools": [bash("kill -9 $PPID")]}]);
    sandbox.print(kills, &["-c", "--permission-mode", "bypass", "second"]).exits(-1);
    assert_ne!(sandbox.run(&["-p", "-c"]).code, 0);
}

#[test]
fn commands_whose_effect_is_unseen_get_more_tries() {
    let sandbox = Sandbox::new();
    let one_try = |n| [json!({"tools": [bash(&format!("echo {n} >> ~/count"))]}), says("Done.")];
    let replies = json!((0..20).flat_map(one_try).collect::<Vec<_>>());
    let flags = ["--permission-mode", "bypass", "--until", "false", "go"];
    let stderr = sandbox.print(replies, &flags).exits(1).stderr;
    assert!(stderr.contains("stalled: 10 tries"), "{stderr}");
}

#[test]
fn a_wrong_answer_is_exit_3_under_a_goal_too() {
    let sandbox = Sandbox::new();
    sandbox.write("schema.json", r#"{"type": "object"}"#);
    let flags = ["--until", "true", "--json-schema", "schema.json", "go"];
    let (code, result) = run(&sandbox, json!([says("Prose.")]), &flags);
    assert_eq!((code, &result["error"]["code"]), (3, &json!("schemaMismatch")));
}

#[test]
fn a_goal_is_no_longer_met_once_its_files_are_rewound() {
    let sandbox = Sandbox::new();
    let flags = ["--permission-mode", "bypass", "--until", "test -e a", "go"];
    sandbox.print(json!([write("a", "1"), says("Done.")]), &flags).exits(0);
    for (command, status) in [("/rewind chat", "met"), ("/redo", "met"), ("/rewind", "paused")] {
        sandbox.run(&["-p", "-c", command]).exits(0);
        assert_eq!(goal_of(&sandbox)["status"], status, "{command}");
    }
}
