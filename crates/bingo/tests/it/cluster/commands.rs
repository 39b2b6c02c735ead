//! The commands that read, delete and copy sessions, on PostgreSQL.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use bingo_sdk::testing::PNG;
use bingo_sdk::{BlobId, SessionId, Store};
use bingo_store::testing::Postgres;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::pty::key::ESCAPE;
use crate::support::rpc::Rpc;
use crate::support::{Ran, Run, Sandbox};

const QUEUED_IMAGE: &[u8] = b"named by the queue alone";

/// Its lease is so long that one left behind would fail the next command.
fn on(database: &Postgres, sandbox: &Sandbox) -> Command {
    let mut bingo = sandbox.bingo();
    bingo.env("BINGO_STORE_URL", database.url()).args(["--set", "store.lease_s=600"]);
    bingo
}

fn run(database: &Postgres, sandbox: &Sandbox, arguments: &[&str]) -> Ran {
    on(database, sandbox).args(arguments).ran()
}

fn ask(database: &Postgres, sandbox: &Sandbox, replies: Value, arguments: &[&str]) -> Ran {
    let print = ["-p", "--output-format", "json", "--model", &sandbox.script(replies)];
    run(database, sandbox, &[&print, arguments].concat())
}

fn delegation() -> Value {
    json!([
        {"tools": [{"name": "agent", "input": {"prompt": "job A"}}]},
        {"text": "Delegated."},
        {"when": "job A", "text": "Done."},
    ])
}

/// Copies, and gives each session's outcome.
fn copy(database: &Postgres, sandbox: &Sandbox, arguments: &[&str]) -> Vec<String> {
    let line = [&["sessions", "copy", "--output-format", "json"], arguments].concat();
    let lines = run(database, sandbox, &line).exits(0).stdout;
    let outcome = |line| serde_json::from_str::<Value>(line).unwrap()["outcome"].to_string();
    lines.lines().map(|line| outcome(line).replace('"', "")).collect()
}

/// Every journal and blob, by its path.
fn files(sandbox: &Sandbox) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for session in sandbox.sessions() {
        for entry in fs::read_dir(sandbox.journal_path(session).with_file_name("")).unwrap() {
            let (name, path) = entry.map(|it| (it.file_name(), it.path())).unwrap();
            files.insert(format!("{session}/{}", name.display()), fs::read(path).unwrap());
        }
    }
    files.retain(|name, _| !name.ends_with("bookmark.json"));
    files
}

/// As a process that died would leave it: an image waits, which no item names yet.
fn queue_an_image(sandbox: &Sandbox, session: SessionId) {
    let (path, blob) = (sandbox.journal_path(session), BlobId::of(QUEUED_IMAGE));
    sandbox.write(path.with_file_name(format!("{blob}.blob")), QUEUED_IMAGE);
    let mut frame = sandbox.journal(session).pop().unwrap();
    let parts = json!([{"kind": "image", "blob": blob, "mediaType": "image/png"}]);
    let input = json!({"kind": "parts", "parts": parts});
    let entry = json!({"intent": "late", "input": input, "origin": bingo_sdk::Origin::user("me")});
    let event = json!({"type": "queueChanged", "joined": [entry], "left": []});
    (frame.seq, frame.event) = (frame.seq + 1, serde_json::from_value(event).unwrap());
    let store = bingo_store::FileStore::new(sandbox.bingo_home.clone(), false);
    let append = async { store.hold(session).await?.append(&[frame.into()]).await };
    tokio::runtime::Runtime::new().unwrap().block_on(append).unwrap();
}

#[test]
fn a_wrong_store_setting_stops_the_reading_commands_and_shows_no_password() {
    let sandbox = Sandbox::new();
    for set in [
        "store=postgres://me:hunter2222@127.0.0.1/db",
        "store.lease_s=postgres://me:hunter2222@127.0.0.1/db",
        "store.url=mysql://me:hunter2222@127.0.0.1/db",
        "store.url=",
        "store.lease_s=0.1",
        "store.lease_s=nan",
    ] {
        let said = sandbox.run(&["sessions", "list", "--set", set]).exits(2).stderr;
        assert!(said.contains("store") && !said.contains("hunter"), "{said}");
    }
    sandbox.run(&["sessions", "list", "--set", "store.lease_s=1.5"]).exits(0);
    let said = sandbox.run(&["sessions", "copy", "--all", "--to", "Files"]).exits(2).stderr;
    assert!(said.contains("the same store"), "{said}");
    sandbox.write(".bingo/config.toml", "store.lease_s = 1");
    assert!(sandbox.print(json!([]), &["hi"]).exits(2).stderr.contains("a project cannot set"));
    sandbox.configure("[store]\nurl = postgres://me:hunter2222@127.0.0.1/db");
    for command in [&["log"][..], &["sessions", "verify"], &["rules", "replay"]] {
        let said = sandbox.run(command).exits(2).stderr;
        assert!(said.contains("config.toml, line 2") && !said.contains("hunter"), "{said}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_command_works_on_postgres_and_leaves_no_lease() {
    let (database, sandbox) = (Postgres::start(), Sandbox::new());
    let id = ask(&database, &sandbox, delegation(), &["apples"]).exits(0).session().to_string();
    let said = |arguments: &[&str]| run(&database, &sandbox, arguments).exits(0).stdout;
    for resume in [&["--continue", "on"][..], &["--resume", &id, "on"]] {
        let resumed = ask(&database, &sandbox, json!([{"text": "Again."}]), resume).exits(0);
        assert_eq!(resumed.session().to_string(), id);
    }
    let set = format!("store.url={}", database.url());
    for at in 0..=3 {
        let mut line = vec!["sessions", "search", "delegated"];
        line.splice(at..at, ["--set", &set]);
        line.extend(["--set", "store.lease_s=600"]);
        assert!(sandbox.run(&line).exits(0).stdout.contains(&id), "{line:?}");
    }
    assert!(sandbox.run(&["log", "--set", &set]).exits(0).stdout.contains("Again."));
    assert!(sandbox.run(&["log", "--facts", "--set", &set]).exits(0).stdout.contains("apples"));
    sandbox.run(&["rules", "replay", &id[..20], "--set", &set]).exits(0);
    assert!(said(&["sessions", "export"]).contains("Delegated."));
    assert_eq!(said(&["sessions", "list", "--subagents"]).lines().count(), 2);
    assert_eq!(said(&["sessions", "verify"]).matches("  ok  ").count(), 2);
    let refusal = run(&database, &sandbox, &["sessions", "repair", &id]).exits(2).stderr;
    assert!(refusal.contains("repair is for files"), "{refusal}");
    let mut picker = sandbox.pty(on(&database, &sandbox).arg("--resume"), (80, 24));
    assert_eq!(picker.wait_for("apples").send(ESCAPE).exit_code(), 0);

    let fork = said(&["sessions", "fork"]);
    assert_eq!(said(&["sessions", "delete", &id, fork.trim()]).lines().count(), 3);
    assert_eq!(said(&["sessions", "list", "--subagents"]), "");
    assert_eq!(sandbox.sessions(), []);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_password_reaches_no_command_and_no_frame() {
    let (database, sandbox) = (Postgres::start(), Sandbox::new());
    sandbox.write("notes", database.password());
    let bash = json!({"name": "bash", "input": {"command": "env; cat notes"}});
    let replies = json!([{"tools": [bash]}, {"text": "Ok."}]);
    let ran = ask(&database, &sandbox, replies, &["--permission-mode", "bypass", "go"]).exits(0);
    assert!(ran.results()[0].1.contains("[secret masked by bingo]"), "{:?}", ran.results());
    assert!(!ran.stdout.contains(database.password()) && !ran.stdout.contains("BINGO_STORE_URL"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn following_goes_on_through_a_restart_of_the_database() {
    let (database, sandbox) = (Postgres::start(), Sandbox::new());
    ask(&database, &sandbox, json!([{"text": "Before."}]), &["go"]).exits(0);
    let mut log = on(&database, &sandbox);
    let mut log = log.args(["log", "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(log.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("Before.")));
    database.restart();
    ask(&database, &sandbox, json!([{"text": "After."}]), &["-c", "on"]).exits(0);
    assert!(lines.any(|line| line.contains("After.")));
    kill_process(Pid::from_child(&log), Signal::INT).unwrap();
    assert_eq!(log.wait().unwrap().code(), Some(130));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_round_trip_gives_the_same_bytes_and_keys() {
    let (database, here, there) = (Postgres::start(), Sandbox::new(), Sandbox::new());
    let root = here.print(delegation(), &["go"]).exits(0).session();
    let child = here.sessions().into_iter().find(|&id| id != root).unwrap().to_string();
    here.write("a.png", PNG);
    here.write("b.txt", "old");
    let read = |path| json!({"name": "read", "input": {"path": path}});
    let write = json!({"name": "write", "input": {"path": "b.txt", "content": "new"}});
    let replies = json!([
        {"tools": [read("a.png"), read("b.txt")]},
        {"tools": [write]},
        {"text": "NUL \0, \u{2028} and 🦀"},
    ]);
    let edited = here.print(replies, &["--permission-mode", "edits", "go"]).exits(0).session();
    queue_an_image(&here, edited);
    let mut rpc = Rpc::start(&here, json!([{"text": "Ok."}]), &[]);
    let spec = json!({"cwd": here.project, "key": "clé"});
    let keyed = rpc.open(json!({"kind": "create", "spec": spec})).summary.id;
    let running = ["sessions", "copy", &keyed.to_string(), "--from", "files"];
    assert!(run(&database, &here, &running).exits(1).stderr.contains("running session"));
    rpc.close_stdin().exit_code();

    assert_eq!(copy(&database, &here, &[&child, "--from", "files"]), ["copied"; 2]);
    let outcomes = copy(&database, &here, &["--all", "--from", "files"]);
    assert_eq!(outcomes, ["identical", "identical", "copied", "copied"]);
    assert_eq!(copy(&database, &there, &["--all", "--to", "files"]), ["copied"; 4]);
    assert_eq!(files(&here).keys().filter(|name| name.ends_with(".blob")).count(), 3);
    assert!(files(&here) == files(&there));
    for store in ["files", &database.url()] {
        let set = format!("store.url={store}");
        let mut rpc = Rpc::start(&there, json!([{"text": "Ok."}]), &["--set", &set]);
        assert_eq!(rpc.open(json!({"kind": "byKey", "key": "clé"})).summary.id, keyed);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_prefix_is_completed_and_a_different_session_is_left_alone() {
    let (database, sandbox) = (Postgres::start(), Sandbox::new());
    let (ok, up) = (json!([{"text": "Ok."}]), ["--all", "--from", "files"]);
    let id = sandbox.print(ok.clone(), &["one"]).exits(0).session().to_string();
    assert_eq!(copy(&database, &sandbox, &up), ["copied"]);
    let onto_itself = ["sessions", "copy", "--all", "--to", &database.url()];
    assert!(run(&database, &sandbox, &onto_itself).exits(2).stderr.contains("the same store"));
    sandbox.print(ok.clone(), &["-c", "two"]).exits(0);
    assert_eq!(copy(&database, &sandbox, &up), ["completed"]);
    ask(&database, &sandbox, ok.clone(), &["-c", "in the database"]).exits(0);
    assert_eq!(copy(&database, &sandbox, &up), ["ahead"]);

    sandbox.print(ok.clone(), &["-c", "in the files"]).exits(0);
    let other = sandbox.print(ok, &["another"]).exits(0).session().to_string();
    let before = run(&database, &sandbox, &["log", &id]).exits(0);
    let ran = run(&database, &sandbox, &[&["sessions", "copy"], &up[..]].concat()).exits(1);
    assert!(ran.stderr.contains("differently") && ran.stdout.contains(&other), "{ran:?}");
    assert_eq!(run(&database, &sandbox, &["log", &id]), before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_interrupted_copy_cannot_be_opened_until_a_second_run_finishes_it() {
    let (database, sandbox) = (Postgres::start(), Sandbox::new());
    let long = json!([{"text": "word ".repeat(250_000)}]);
    let session = sandbox.print(long, &["go"]).exits(0).session();
    let (id, last) = (session.to_string(), sandbox.journal(session).pop().unwrap().seq);
    run(&database, &sandbox, &["sessions", "list"]).exits(0);
    database.psql(&format!("ALTER TABLE bingo_frames ADD CONSTRAINT cut CHECK (seq < {last})"));
    run(&database, &sandbox, &["sessions", "copy", &id, "--from", "files"]).exits(1);

    let listed = run(&database, &sandbox, &["sessions", "list"]).exits(0).stdout;
    assert!(listed.lines().count() == 1 && listed.contains("(unfinished copy)"), "{listed}");
    let resumed = ask(&database, &sandbox, json!([]), &["--resume", &id, "on"]);
    let others = [&["log"][..], &["sessions", "fork"], &["sessions", "verify"]];
    for ran in others.map(|line| run(&database, &sandbox, line)).into_iter().chain([resumed]) {
        let Ran { stdout, stderr, .. } = ran.exits(1);
        assert!((stdout + &stderr).contains("is unfinished"), "{stderr}");
    }

    database.psql("ALTER TABLE bingo_frames DROP CONSTRAINT cut");
    assert_eq!(copy(&database, &sandbox, &[&id, "--from", "files"]), ["completed"]);
    let log = ["log", "--output-format", "json"];
    assert!(run(&database, &sandbox, &log).exits(0).frames() == sandbox.journal(session));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dump_restores_to_sessions_that_go_on() {
    let (old, new, sandbox) = (Postgres::start(), Postgres::start(), Sandbox::new());
    sandbox.write("a.png", PNG);
    ask(&old, &sandbox, json!([{"text": "A dot."}]), &["see @a.png"]).exits(0);
    let dump = sandbox.root.join("bingo.dump");
    old.client("pg_dump").args(["-Fc", "-f"]).arg(&dump).ran().exits(0);
    new.client("pg_restore").args(["-d", "postgres"]).arg(&dump).ran().exits(0);
    let log = ["log", "--output-format", "json"];
    assert_eq!(run(&new, &sandbox, &log).exits(0), run(&old, &sandbox, &log));
    assert!(run(&new, &sandbox, &["sessions", "verify"]).exits(0).stdout.contains("blobs: 1"));
    ask(&new, &sandbox, json!([{"text": "Ok."}]), &["-c", "on"]).exits(0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn another_node_rewinds_a_command_but_no_secret_is_in_the_database() {
    let (database, sandbox) = (Postgres::start(), Sandbox::new());
    sandbox.write("a", "one");
    sandbox.write(".env", "PIN=made-up");
    let replies = json!([{"tools": [crate::support::bash("rm a .env")]}, {"text": "Done."}]);
    let flags =
        ["--permission-mode", "bypass", "--set", "rules.dangerous-command.enabled=false", "go"];
    ask(&database, &sandbox, replies, &flags).exits(0);
    // Another node has the database and the project, but a data folder of its own.
    fs::remove_dir_all(sandbox.bingo_home.join("checkpoints")).unwrap();

    let report = run(&database, &sandbox, &["-p", "--continue", "/rewind"]).exits(0).stdout;
    assert!(report.contains("Cannot restore .env") && sandbox.read("a") == "one", "{report}");
    run(&database, &sandbox, &["-p", "--continue", "/redo"]).exits(0);
    assert!(!sandbox.project.join("a").exists());
}
