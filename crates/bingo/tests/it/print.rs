//! `bingo --print` and `bingo log`, through the real kernel, tools and store.

mod commands;
mod endings;
mod stdin;
mod trees;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use bingo_sdk::{Body, Event, Frame, Origin, Part, SessionId, SessionState};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Ran, Run, Sandbox, fold, limited};

const JSON: [&str; 2] = ["--output-format", "json"];

fn print(sandbox: &Sandbox, replies: Value) -> Command {
    let mut bingo = sandbox.bingo();
    bingo.args(["--print", "--model", &sandbox.script(replies)]);
    bingo.stdout(Stdio::piped()).stderr(Stdio::piped());
    bingo
}

fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

fn ran(code: i32, stdout: &str, stderr: &str) -> Ran {
    Ran { code, stdout: stdout.into(), stderr: stderr.into() }
}

/// A reply that begins and never ends.
fn stalled() -> Value {
    json!([{"text": "so far", "stall_after": 1}])
}

/// Waits until the sandbox's one journal has an event of this type.
fn await_event(sandbox: &Sandbox, kind: &str) -> SessionId {
    let (start, tag) = (Instant::now(), format!(r#""type":"{kind}""#));
    loop {
        let has_it = |id: &SessionId| {
            fs::read_to_string(sandbox.journal_path(*id)).is_ok_and(|text| text.contains(&tag))
        };
        if let Some(session) = sandbox.sessions().into_iter().find(has_it) {
            return session;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "no {kind} came");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn durable(frames: &[Frame]) -> Vec<Frame> {
    frames.iter().filter(|frame| frame.event.is_durable()).cloned().collect()
}

/// What the user and the model said.
fn conversation(state: &SessionState) -> Vec<String> {
    let said = state.items.iter().filter_map(|item| match &item.body {
        Body::User { parts, origin: Origin::User { .. } } => Some(Part::plain_text(parts)),
        Body::Assistant { text } => Some(text.clone()),
        _ => None,
    });
    said.collect()
}

#[test]
fn text_mode_puts_the_answer_on_stdout_and_a_line_for_each_call_on_stderr() {
    let sandbox = Sandbox::new();
    sandbox.write("a.txt", "one\n");
    let replies = json!([
        {"text": "Looking.", "tools": [{"name": "read", "input": {"path": "a.txt"}}]},
        {"tools": [{"name": "write", "input": {"path": "b\u{202e}.txt", "content": "two"}}]},
        {"reasoning": "Hm.", "text": "Done: \u{1b}[1mé\r\n", "chunks": 3},
    ]);
    let mut run = print(&sandbox, replies).args(["--permission-mode", "edits", "go"]).ran();

    // A loaded machine may take long enough for the time to be shown.
    let lines = run.stderr.lines().map(|line| line.split(" (").next().unwrap().to_owned() + "\n");
    run.stderr = lines.collect();
    let calls = "read a.txt ... ok\nwrite b\\u{202e}.txt ... ok\n";
    assert_eq!(run, ran(0, "Done: \u{1b}[1mé\r\n", calls));
}

#[test]
fn json_mode_and_log_both_give_every_stored_frame() {
    let sandbox = Sandbox::new();
    let run = sandbox.print(json!([{"text": "Hello there.", "chunks": 3}]), &["hi"]).exits(0);
    let (session, live) = (run.session(), run.frames());

    assert_eq!(run.stderr, "");
    assert_eq!(durable(&live), sandbox.journal(session));
    assert!(matches!(live.last().unwrap().event, Event::SessionClosed { .. }));
    let logged = sandbox.run(&["log", &session.to_string(), "--output-format", "json"]).exits(0);
    assert_eq!(logged.frames(), durable(&live));
}

#[test]
fn log_gives_a_transcript_and_on_damage_all_that_came_before_it() {
    let sandbox = Sandbox::new();
    let call = json!({"name": "bash", "input": {"command": "echo out"}});
    let session = sandbox.print(json!([{"tools": [call]}, {"text": "Done."}]), &["go"]).session();
    let log = || sandbox.run(&["log", &session.to_string()]);

    let whole = log().exits(0).stdout;
    let steps = whole.lines().skip(4).map(|line| line.split(" (").next().unwrap());
    let expected =
        ["user: go", "tool bash echo out ... ok", "  | out", "assistant: Done.", "--- done"];
    assert_eq!(steps.collect::<Vec<_>>(), expected, "{whole}");

    let journal = sandbox.read(sandbox.journal_path(session)) + "not a frame\n";
    let path = sandbox.write(sandbox.journal_path(session), &journal);
    let damaged = log().exits(1);
    assert_eq!(damaged.stdout, whole);
    let place = format!("{} is damaged at line {}:", path.display(), journal.lines().count());
    assert!(damaged.stderr.contains(&place), "{}", damaged.stderr);
}

#[test]
fn a_piped_prompt_is_answered_with_or_without_an_argument() {
    for (arguments, prompt) in [(&[][..], "piped"), (&["review", "-"][..], "review\npiped")] {
        let sandbox = Sandbox::new();
        let run = print(&sandbox, json!([{"text": "ok"}])).args(arguments).ran_with("piped");
        assert_eq!(run, ran(0, "ok\n", ""));
        assert_eq!(conversation(&fold(&sandbox.journal(sandbox.sessions()[0]))), [prompt, "ok"]);
    }
}

#[test]
fn a_question_is_denied_in_both_formats_and_the_advice_on_stderr_works() {
    for format in ["text", "json"] {
        let sandbox = Sandbox::new();
        let call = json!({"name": "bash", "input": {"command": "touch made"}});
        let replies = json!([{"tools": [call]}, {"text": "Over."}]);
        let go = || {
            let mut bingo = print(&sandbox, replies.clone());
            bingo.args(["--output-format", format, "go"]);
            bingo
        };

        let stderr = go().ran().exits(0).stderr;
        assert!(stderr.starts_with("bingo: denied bash touch made: "), "{stderr}");
        assert!(!sandbox.project.join("made").exists());
        let rule = stderr.split_once("--allow '").unwrap().1.split_once('\'').unwrap().0;
        go().args(["--allow", rule]).ran().exits(0);
        assert!(sandbox.project.join("made").exists());
    }
}

#[test]
fn a_question_for_the_user_is_declined_and_shown() {
    let call = json!({"name": "ask", "input": {"question": "Which one?"}});
    let run = Sandbox::new().print(json!([{"tools": [call]}, {"text": "A."}]), &["go"]).exits(0);
    let stderr = "bingo: declined a question: Which one?\n  \
                  to answer it, run again with --continue and your answer\n";
    assert_eq!(run.stderr, stderr);
}

#[test]
fn print_exit_a_long_reply_reaches_a_slow_pipe_whole() {
    let text = "0123456789abcdef".repeat(1 << 16);
    for format in ["text", "json"] {
        let sandbox = Sandbox::new();
        let mut bingo = print(&sandbox, json!([{"text": text, "chunks": 64}]));
        let child = bingo.args(["--output-format", format, "go"]).spawn().unwrap();
        let session = await_event(&sandbox, "turnCompleted");

        let run = finish(child).exits(0);
        match format {
            "text" => assert!(run.stdout == format!("{text}\n")),
            _ => assert!(durable(&run.frames()) == sandbox.journal(session)),
        }
    }
}

#[test]
fn print_exit_a_failed_turn_exits_with_1_and_says_why_and_how_to_go_on() {
    let sandbox = Sandbox::new();
    let run = print(&sandbox, json!([{"status": 401, "body": "bad key"}])).arg("go").ran().exits(1);
    assert_eq!(run.stdout, "");
    assert!(run.stderr.starts_with("bingo: error (auth): "), "{}", run.stderr);
    assert!(run.stderr.ends_with(&format!("--resume {}\n", sandbox.sessions()[0])));
}

#[test]
fn print_exit_a_closed_pipe_interrupts_the_turn_quietly() {
    let sandbox = Sandbox::new();
    let endless = json!([{"text": "x".repeat(10_000), "chunks": 10_000, "delay_ms": 20}]);
    let mut child = print(&sandbox, endless).args(JSON).arg("go").spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();

    assert_eq!(finish(child), ran(1, "", ""));
    let session = await_event(&sandbox, "sessionClosed");
    let log = sandbox.run(&["log", &session.to_string()]).stdout;
    assert!(log.contains("\n--- interrupted"), "{log}");
}

#[test]
fn lagged_a_reader_that_pauses_for_50000_deltas_holds_nothing_up_and_ends_with_the_same_view() {
    let (sandbox, text) = (Sandbox::new(), "word ".repeat(50_000));
    let mut bingo = print(&sandbox, json!([{"text": text, "chunks": 50_000}]));
    let child = bingo.args(JSON).args(["--set", "event_buffer_capacity=8", "go"]).spawn().unwrap();
    let session = await_event(&sandbox, "turnCompleted");

    let (seen, stored) = (finish(child).exits(0).frames(), sandbox.journal(session));
    assert!(seen.len() < 50_000, "the reader never fell behind");
    assert!(seen.is_sorted_by(|a, b| a.seq < b.seq));
    assert!(!seen.iter().any(|frame| matches!(frame.event, Event::Lagged { .. })));
    assert!(durable(&seen) == stored);
    assert!(fold(&seen) == fold(&stored));
    assert!(conversation(&fold(&seen)) == ["go", &text]);
}

#[test]
fn lagged_the_smallest_buffer_still_carries_questions_and_the_answer() {
    let sandbox = Sandbox::new();
    let call = json!({"name": "bash", "input": {"command": "touch made"}});
    let mut bingo = print(&sandbox, json!([{"tools": [call]}, {"text": "Over.", "chunks": 5}]));
    let run = bingo.args(["--set", "event_buffer_capacity=1", "go"]).ran().exits(0);
    assert_eq!((&*run.stdout, run.stderr.matches("to allow it").count()), ("Over.\n", 1));
}

#[test]
fn ctrl_c_ends_the_turn_closes_the_session_and_prints_no_answer() {
    let sandbox = Sandbox::new();
    let child = print(&sandbox, stalled()).arg("go").spawn().unwrap();
    let session = await_event(&sandbox, "itemStarted");
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();

    let stderr =
        format!("bingo: interrupted\n  to go on from here, run again with --resume {session}\n");
    assert_eq!(finish(child), ran(130, "", &stderr));
    assert!(matches!(sandbox.journal(session).pop().unwrap().event, Event::SessionClosed { .. }));
}

#[test]
fn continue_and_log_take_the_folders_latest_session_and_resume_takes_any() {
    let sandbox = Sandbox::new();
    let say = |arguments: &[&str]| sandbox.print(json!([{"text": "ok"}]), arguments).exits(0);
    let (first, second) = (say(&["one"]).session(), say(&["two"]).session());
    print(&sandbox, json!([{"text": "ok"}])).current_dir(&sandbox.home).arg("away").ran().exits(0);

    assert!(sandbox.run(&["log"]).exits(0).stdout.starts_with(&format!("session {second} in ")));
    assert_eq!(say(&["--continue", "three"]).session(), second);
    assert_eq!(say(&["--resume", &first.to_string(), "four"]).session(), first);
    assert_eq!(say(&["--continue", "five"]).session(), first);
    let said = conversation(&fold(&sandbox.journal(first)));
    assert_eq!(said, ["one", "ok", "four", "ok", "five", "ok"]);
}

#[test]
fn a_held_session_refuses_another_model_can_be_read_and_is_free_once_its_holder_dies() {
    let sandbox = Sandbox::new();
    let mut holder = print(&sandbox, stalled()).arg("first").spawn().unwrap();
    let id = await_event(&sandbox, "itemStarted").to_string();
    let resume = || print(&sandbox, json!([{"text": "ok"}])).args(["--resume", &id, "next"]).ran();
    let (refused, log) = (resume(), sandbox.run(&["log", &id]));
    holder.kill().unwrap();
    holder.wait().unwrap();

    let stderr = refused.exits(2).stderr;
    assert!(stderr.contains("is running in another process"), "{stderr}");
    assert!(log.exits(0).stdout.contains("\nuser: first\n"));
    assert_eq!(resume().exits(0).stdout, "ok\n");
}

#[test]
fn a_journal_that_cannot_grow_fails_the_run_and_resumes_with_all_that_was_shown() {
    let sandbox = Sandbox::new();
    let mut bingo = print(&sandbox, json!([{"text": "x".repeat(1 << 20)}]));
    let lost = limited(&["-f 512"], bingo.args(JSON).arg("go")).ran().exits(1);
    assert!(lost.stderr.contains("journal.jsonl: File too large"), "{}", lost.stderr);

    let resumed = sandbox.print(json!([{"text": "ok"}]), &["--continue", "again"]).exits(0);
    assert!(resumed.stderr.contains("torn"), "{}", resumed.stderr);
    assert!(sandbox.journal(lost.session()).starts_with(&durable(&lost.frames())));
}
