//! Servers that hang, crash, flood or leak.

use std::fs;

use serde_json::json;

use super::{BYPASS, failures, mock, notices, offered, rounds, run, states, tail, with_mock};
use crate::support::rpc::{Rpc, eventually};
use crate::support::server::{Reply, Server};
use crate::support::{Run, Sandbox};

#[track_caller]
fn assert_has(text: &str, pieces: &[&str]) {
    assert!(pieces.iter().all(|piece| text.contains(piece)), "{pieces:?} in {text}");
}

fn all_end(sandbox: &Sandbox, mode: &str) {
    let runs = |pid| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
    let pids = sandbox.read(format!("{mode}.pids"));
    eventually(|| (!pids.lines().any(runs)).then_some(()));
}

#[test]
fn servers_that_fail_to_start_become_notices_and_the_rest_work() {
    let config = [
        mock("late", "hangs") + "wait_s = 0.1",
        mock("mute", "hangs") + "start_timeout_s = 0.5",
        mock("loud", "floods") + "wait_s = 60",
        mock("many", "many") + "wait_s = 60",
        mock("round", "circles") + "wait_s = 60",
        "\n[mcp.gone]\ncommand = 'no-such-program'".into(),
        "\n[mcp.dies]\ncommand = 'sh'\nargs = ['-c', 'echo no license >&2; exit 3']".into(),
    ];
    let sandbox = with_mock(&config.concat());
    let ran = run(&sandbox, &["m__echo"], &BYPASS);
    assert_eq!(failures(&ran), [false]);
    let expected = [
        "`late` is still starting",
        "`mute` did not start: it gave no answer within its start_timeout_s of 0.5",
        "`loud` did not start: it flooded stdout",
        "`many` has tools that are left out: its list is past the limit of 8 MiB",
        "`round` has tools that are left out: its list is past the limit of 1000 pages",
        "`gone` did not start: cannot run `no-such-program`",
        "`dies` did not start: it ended with exit status: 3 (its stderr ends: no license)",
    ];
    assert_has(&notices(&ran), &expected);
    assert_eq!(offered(&ran).len(), 11 + 1);
    all_end(&sandbox, "hangs");
}

#[test]
fn a_crashed_server_starts_again_at_the_next_call_but_not_for_ever() {
    let sandbox = with_mock("");
    let calls = ["m__crash", "m__echo", "m__crash", "m__crash", "m__crash", "m__echo"];
    let ran = run(&sandbox, &calls, &BYPASS);
    assert_eq!(failures(&ran), [true, false, true, true, true, true]);
    assert_has(&ran.results()[0].1, &["exit status: 1", "boom"]);
    assert_has(&ran.results()[5].1, &["was not run", "3 times a minute"]);
    assert_eq!(sandbox.read("plain.pids").lines().count(), 4);
}

#[test]
fn floods_and_unreadable_answers_cost_at_most_one_call() {
    let ran = run(&with_mock(""), &["m__noisy", "m__odd", "m__huge", "m__echo"], &BYPASS);
    assert_eq!(failures(&ran), [false, true, true, false]);
    assert_has(&ran.results()[1].1, &["not a valid MCP message"]);
    assert_has(&ran.results()[2].1, &["limit of 16 MiB"]);
}

#[test]
fn json_past_the_nesting_limit_costs_only_its_own_tool_or_its_part_of_a_result() {
    let ran = run(&with_mock(&mock("d", "deep")), &["d__echo"], &BYPASS);
    assert_has(&notices(&ran), &["past the limit of 64 levels in a schema"]);
    assert_eq!(offered(&ran).len(), 11 + 1);
    assert_has(&ran.results()[0].1, &["echo {}", "left out", "limit of 64 levels"]);
}

#[test]
fn a_call_times_out_and_a_server_that_is_stuck_is_replaced() {
    let sandbox = with_mock("timeout_s = 2");
    let ran = run(&sandbox, &["m__freeze", "m__echo"], &BYPASS);
    assert_eq!(failures(&ran), [true, false]);
    assert_has(&ran.results()[0].1, &["timeout_s of 2"]);
    assert_has(&notices(&ran), &["`m` stopped: it no longer answers"]);
}

#[test]
fn a_stuck_server_dies_with_its_session_and_with_a_killed_bingo() {
    for is_killed in [false, true] {
        let sandbox = with_mock("");
        let mut rpc = Rpc::start(&sandbox, rounds(&["m__freeze"]), &BYPASS);
        let session = rpc.create(&sandbox);
        rpc.submit(session, "go");
        tail(&mut rpc);
        assert_has(&states(&mut rpc, session), &[r#""11","ready""#]);
        if is_killed {
            rpc.kill();
        } else {
            super::interrupt(&mut rpc, session);
            rpc.turn_end();
            rpc.call("session/close", json!({"session": session}));
        }
        all_end(&sandbox, "plain");
    }
}

#[test]
fn a_server_gets_no_key_of_bingo_and_its_own_token_reaches_no_frame() {
    let sandbox = with_mock("env = { MOCK_TOKEN = '${MINE}', STAGE = '${UNSET:-production}' }");
    let model = sandbox.script(rounds(&["m__env", "m__crash"]));
    let mut bingo = crate::support::server::print(&sandbox, &model);
    bingo.env("MINE", "hunter-two-three").env("OPENAI_API_KEY", "sk-of-bingo-itself");
    let ran = bingo.args(BYPASS).arg("go").ran().exits(0);
    let env = &ran.results()[0].1;
    assert_has(
        env,
        &[r#""MOCK_TOKEN": "[secret masked"#, r#""STAGE": "production""#, "BINGO_HOME"],
    );
    assert!(!env.contains("OPENAI_API_KEY"));
    assert!(!(ran.stdout + &ran.stderr).contains("hunter-two"));
}

#[test]
fn an_http_failure_names_its_cause_and_no_token() {
    for (reply, cause) in [
        (Reply::error(401, &["www-authenticate: Bearer"], json!({})), "bingo mcp login"),
        (Reply::new(403, &[], &["bad hunter-two-three"]), "403"),
        (Reply::new(200, &["content-type: text/html"], &["<p>"]), "text/html"),
        (Reply::new(200, &["content-type: application/json"], &[" ".repeat(17 << 20)]), "size"),
    ] {
        let (sandbox, server) = (Sandbox::new(), Server::start([reply]));
        let headers = "headers = { Authorization = 'Bearer hunter-two-three' }";
        sandbox.configure(&format!("[mcp.h]\nurl = '{}/?k=short'\n{headers}", server.url));
        let ran = run(&sandbox, &[], &[]);
        assert_has(&notices(&ran), &["`h` did not start", cause]);
        assert!(!ran.stdout.contains("hunter-two") && !ran.stdout.contains("k=short"));
        assert_has(&format!("{:?}", server.requests()[0]), &["Bearer hunter-two-three"]);
    }
}
