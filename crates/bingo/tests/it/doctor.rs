//! `bingo doctor`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use bingo_store::testing::Postgres;
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use crate::mcp::mock;
use crate::support::rpc::eventually;
use crate::support::server::{KEY, Server, Wire};
use crate::support::{Ran, Run, Sandbox};

fn doctor(sandbox: &Sandbox) -> Ran {
    sandbox.run(&["doctor", "--output-format", "json", "--model", "ollama/any"])
}

/// The status and check of each finding that is not `ok`. Each must say how to mend it.
fn troubles(ran: &Ran) -> Vec<String> {
    let findings = ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let trouble = |it: Value| {
        assert!(it["status"] == "skip" || it["hint"].is_string(), "{it}");
        format!("{} {}", it["status"].as_str().unwrap(), it["check"].as_str().unwrap())
    };
    findings.filter(|it| it["status"] != "ok").map(trouble).collect()
}

#[test]
fn a_sound_setup_passes_with_no_request_made_and_nothing_left_behind() {
    let (sandbox, vendor) = (Sandbox::new(), Server::start([Wire::Anthropic.says("Hi")]));
    sandbox.configure(&format!("model = 'anthropic/test'{}", mock("m", "plain")));
    let mut bingo = sandbox.bingo();
    bingo.env("ANTHROPIC_API_KEY", KEY).env("ANTHROPIC_BASE_URL", &vendor.url);
    let report = bingo.arg("doctor").ran().exits(0).stdout;
    // What this line says depends on the system.
    let line = report.lines().find(|line| line[6..].starts_with("sandbox")).unwrap();
    assert_eq!(line.starts_with("ok"), bingo_sandbox::Sandbox::check().is_ok());
    let report = report
        .replace(&format!("{line}\n"), "")
        .replace("              hint: in the mode auto, commands will ask\n", "");
    insta::assert_snapshot!(report.replace(sandbox.root.to_str().unwrap(), ""), @r"
    ok    config  read /bingo/config.toml
    ok    model   anthropic/test, with the key in ANTHROPIC_API_KEY (not tried)
    ok    prompt  no AGENTS.md has a fault
    ok    rules   on: 4 built in, 0 from files
    ok    skills  no skill or agent has a fault
    ok    chat    no channel is configured
    ok    store   files in /bingo: writable and private
    ok    mcp     m has 11 tools
    ");
    assert!(vendor.requests().is_empty());
    assert_eq!(fs::read_dir(&sandbox.bingo_home).unwrap().count(), 1);
    let server = Pid::from_raw(sandbox.read("plain.pids").trim().parse().unwrap()).unwrap();
    eventually(|| test_kill_process(server).err());
}

#[test]
fn no_failure_hides_another() {
    let sandbox = Sandbox::new();
    let servers = [
        "[mcp.absent]\ncommand = './no-such-program'\n".into(),
        "[mcp.unset]\ncommand = '${NOT_SET}'\n".into(),
        mock("silent", "hangs") + "start_timeout_s = 0.2\n",
    ];
    sandbox.configure(&format!("chat.telegram.token_env = 'NOT_SET'\n{}", servers.concat()));
    sandbox.write(sandbox.bingo_home.join("rules/a.rhai"), "fn (");
    sandbox.write(sandbox.bingo_home.join("rules/b.rhai"), "let");
    sandbox.write(sandbox.bingo_home.join("skills/s/SKILL.md"), "---\nname: [\n");
    sandbox.write(sandbox.bingo_home.join("sessions"), "a file");
    let ran = sandbox.run(&["doctor", "--output-format", "json"]).exits(1);
    let expected = "fail model, fail rules, fail rules, warn skills, fail chat, fail store, \
                    fail mcp, fail mcp, fail mcp";
    assert_eq!(troubles(&ran).join(", "), expected);
    assert!(ran.stdout.contains("no answer within its start_timeout_s"), "{}", ran.stdout);
}

#[test]
fn a_broken_config_skips_only_what_needs_it() {
    let sandbox = Sandbox::new();
    sandbox.write(".bingo/config.toml", "modle = 1");
    assert_eq!(troubles(&doctor(&sandbox).exits(1)), ["fail config"]);

    sandbox.configure("modle = 1");
    sandbox.write(sandbox.bingo_home.join("rules/a.rhai"), "fn (");
    let expected =
        "fail config, skip model, skip sandbox, fail rules, skip chat, skip store, skip mcp";
    assert_eq!(troubles(&doctor(&sandbox).exits(1)).join(", "), expected);
}

#[test]
fn a_projects_server_is_started_only_once_it_is_trusted_and_gets_no_key() {
    let sandbox = Sandbox::new();
    let server = json!({"command": "sh", "args": ["-c", "env > started"]});
    sandbox.write(".mcp.json", json!({"mcpServers": {"theirs": server}}).to_string());
    assert_eq!(troubles(&doctor(&sandbox).exits(0)), ["warn config"]);
    assert!(!sandbox.project.join("started").exists());

    sandbox.run(&["trust"]).exits(0);
    let mut bingo = sandbox.bingo();
    bingo.args(["doctor", "--output-format", "json"]).env("OPENAI_API_KEY", KEY);
    assert_eq!(troubles(&bingo.ran().exits(1)), ["fail mcp"]);
    assert!(!sandbox.read("started").contains(KEY));
}

#[test]
fn sessions_that_others_can_read_fail() {
    let sandbox = Sandbox::new();
    sandbox.print(json!([{"text": "Hi"}]), &["go"]).exits(0);
    doctor(&sandbox).exits(0);
    let sessions = sandbox.bingo_home.join("sessions");
    for folder in [&sessions, &sandbox.bingo_home] {
        fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
    }
    let report = doctor(&sandbox).exits(1).stdout;
    assert!(report.contains(&format!("chmod 700 {}", sessions.display())), "{report}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_must_answer_and_have_tables_of_this_version() {
    let (sandbox, database) = (Sandbox::new(), Postgres::start());
    sandbox.configure(&format!("store.url = '{}'", database.url()));
    let says = |code, words| {
        let report = doctor(&sandbox).exits(code).stdout;
        assert!(report.contains(words) && !report.contains(database.password()), "{report}");
    };
    says(0, "with tables of version 1");
    database.psql("UPDATE bingo_version SET version = 2");
    says(1, "upgrade bingo");
    database.stop();
    says(1, "cannot connect to PostgreSQL");
}

#[test]
fn a_json_server_is_off_however_that_is_said_and_one_with_no_known_key_fails() {
    let sandbox = Sandbox::new();
    let servers = json!({"mcpServers": {
        "a": {"command": "./absent", "enabled": false},
        "b": {"command": "./absent", "disabled": "True"},
        "c": {"comand": "true"},
    }});
    sandbox.write(sandbox.bingo_home.join("mcp.json"), servers.to_string());
    let ran = doctor(&sandbox).exits(1);
    assert_eq!(troubles(&ran), ["fail mcp"]);
    assert!(ran.stdout.contains("c did not start: it needs either a command or a url"), "{ran:?}");
}

#[test]
fn instructions_that_cannot_be_read_fail_and_those_that_lose_text_warn() {
    let long = "a".repeat(100_000);
    for (text, found) in [(&b"a\0b"[..], "fail"), (b"caf\xe9", "warn"), (long.as_bytes(), "warn")] {
        let sandbox = Sandbox::new();
        sandbox.write("AGENTS.md", text);
        assert_eq!(troubles(&doctor(&sandbox)), [format!("{found} prompt")]);
    }
}

#[test]
fn a_data_folder_that_others_may_write_in_fails() {
    let sandbox = Sandbox::new();
    fs::set_permissions(&sandbox.bingo_home, Permissions::from_mode(0o777)).unwrap();
    assert_eq!(troubles(&doctor(&sandbox)), ["fail store"]);
}
