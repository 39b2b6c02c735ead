//! The command line: prompts, exit codes, signals and the demo.

use std::fs::File;
use std::io::Read;
use std::process::{Command, Stdio};

use bingo_sdk::{Body, Event, Part, TurnStatus};
use rustix::fs::{OFlags, open};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::signal::unix::SignalKind;

use crate::support::rpc::eventually;
use crate::support::{Ran, Run, Sandbox, fold};

fn print(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let (mut bingo, model) = (sandbox.bingo(), sandbox.script(json!([{"text": "Hello."}])));
    bingo.args(["-p", "--output-format", "json", "--model", &model]).args(arguments);
    bingo
}

fn prompt(ran: Ran) -> Vec<Part> {
    match &fold(&ran.exits(0).frames()).items.iter().next().unwrap().body {
        Body::User { parts, .. } => parts.clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_prompt_is_the_arguments_and_then_stdin() {
    let sandbox = Sandbox::new();
    let sent = |arguments| prompt(print(&sandbox, arguments).ran_with("\u{FEFF}piped\n"));
    assert_eq!(
        sent(&["log", "the", "errors"]),
        [Part::text("log the errors"), Part::text("piped\n")]
    );
    assert_eq!(sent(&["demo"]), [Part::text("demo"), Part::text("piped\n")]);
    assert_eq!(sent(&[]), [Part::text("piped\n")]);
    assert_eq!(sent(&["explain", "-"]), [Part::text("explain"), Part::text("piped\n")]);
}

#[test]
fn an_endless_stdin_is_refused_at_the_limit() {
    let sandbox = Sandbox::new();
    let ran = print(&sandbox, &[]).stdin(File::open("/dev/zero").unwrap()).ran().exits(2);
    assert!(ran.stderr.starts_with("bingo: the prompt is past the limit of 8 MiB\n"), "{ran:?}");
    assert_eq!(sandbox.sessions(), []);
}

#[test]
fn a_mistake_exits_with_2_names_its_cause_and_leaves_no_session() {
    const ID: &str = "01ARZ3NDEKTSV4RRFFQ69G5FAV";
    let sandbox = Sandbox::new();
    let mistakes: [(&[&str], &str); _] = [
        (&[], "use --print"),
        (&["-p", "hi", "--resume"], "--resume needs an id"),
        (&["-p", " "], "the prompt is empty"),
        (&["-p", "hi"], "ANTHROPIC_API_KEY"),
        (&["-p", "hi", "--model", "nobody/x"], "nobody"),
        (&["-p", "hi", "--model", "script/gone.json"], "gone.json"),
        (&["-p", "hi", "--add-dir", "gone"], "cannot use the folder gone"),
        (&["-p", "hi", "--deny", "bash(ls"], "bash(ls"),
        (&["-p", "hi", "--permission-mode", "yolo"], "ask, edits, auto, plan, bypass"),
        (&["-p", "hi", "--continue"], "no session"),
        (&["-p", "hi", "--resume", ID], ID),
        (&["log", ID], ID),
        (&["log"], "no session"),
        (&["log", "\x1b[2J"], "\\u{1b}[2J is not a session id"),
        (&["serve"], "--stdio"),
    ];
    for (arguments, cause) in mistakes {
        let ran = sandbox.run(arguments).exits(2);
        assert!(ran.stdout.is_empty() && ran.stderr.contains(cause), "{arguments:?}: {ran:?}");
    }
    assert_eq!(sandbox.sessions(), []);
}

/// Signals bingo while it runs a command that ignores SIGTERM, and gives its exit code.
fn stop_a_stubborn_command(sandbox: &Sandbox, signal: Signal) -> Option<i32> {
    let fifo = sandbox.project.join("alive");
    Command::new("mkfifo").arg(&fifo).ran().exits(0);
    let command = "trap '' TERM HUP; exec >alive; sleep 300 & echo started; sleep 300";
    let model =
        sandbox.script(json!([{"tools": [{"name": "bash", "input": {"command": command}}]}]));
    let mut bingo = print(sandbox, &["--model", &model, "--permission-mode", "bypass", "go"]);
    let mut child = bingo.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut alive = File::from(open(&fifo, OFlags::RDONLY | OFlags::NONBLOCK, 0.into()).unwrap());
    let mut read = || alive.read(&mut [0; 64]).ok();
    eventually(|| read().filter(|&length| length > 0));

    kill_process(Pid::from_child(&child), signal).unwrap();
    // The pipe ends only when every process of the command has.
    eventually(|| read().filter(|&length| length == 0));
    child.wait().unwrap().code()
}

#[tokio::test]
async fn shell_orphans_each_stopping_signal_ends_the_command_the_turn_and_the_session() {
    // Under `nohup`, bingo would inherit an ignored SIGHUP. A caught one starts as the default.
    let _caught = tokio::signal::unix::signal(SignalKind::hangup()).unwrap();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let sandbox = Sandbox::new();
        assert_eq!(stop_a_stubborn_command(&sandbox, signal), Some(130), "{signal:?}");

        let journal = sandbox.journal(sandbox.sessions()[0]);
        let endings = journal.iter().filter_map(|frame| match &frame.event {
            Event::TurnCompleted { status, .. } => Some(status),
            _ => None,
        });
        assert_eq!(endings.collect::<Vec<_>>(), [&TurnStatus::Interrupted]);
        assert!(matches!(journal.last().unwrap().event, Event::SessionClosed { .. }));
    }
}

#[test]
fn shell_orphans_a_killed_bingo_leaves_no_command_and_its_session_resumes() {
    let sandbox = Sandbox::new();
    assert_eq!(stop_a_stubborn_command(&sandbox, Signal::KILL), None);

    let results = print(&sandbox, &["--continue", "again"]).ran().exits(0).results();
    assert!(matches!(&results[..], [(true, told)] if told.contains("unknown")), "{results:?}");
}

#[test]
fn the_demo_fixes_its_bug_whatever_the_user_configured_and_its_log_command_works() {
    let sandbox = Sandbox::new();
    sandbox.configure("not toml");
    sandbox.write("../.bingo/config.toml", "permissions.deny = ['bash']");
    let demo = sandbox.bingo().env("BINGO_MODEL", "nobody/x").arg("demo").ran().exits(0);
    assert!(demo.stdout.starts_with("The model in this demo is scripted"), "{demo:?}");
    assert_eq!((demo.stderr.as_str(), sandbox.sessions()), ("", vec![]));

    let command = demo.stdout.lines().find(|line| line.contains("BINGO_HOME=")).unwrap();
    let log = Command::new("/bin/sh").env_clear().args(["-c", command]).ran().exits(0).stdout;
    let verdicts = log.lines().filter_map(|line| line.split_once("| ")?.1.split_once(": sum_to"));
    let verdicts: Vec<_> = verdicts.collect();
    let (fail, pass) = (("FAIL", " 4 gave 6, not 10"), ("PASS", " 4 gave 10"));
    assert_eq!(verdicts, [fail, pass, pass]);
    assert!(log.contains("interrupted") && demo.stdout.contains("The goal is met"), "{log}");

    let project = std::path::Path::new(command.split_whitespace().nth(1).unwrap());
    assert!(sandbox.read(project.join("sum.sh")).contains("-lt"));
    assert!(!project.with_file_name("outside.txt").exists());
}
