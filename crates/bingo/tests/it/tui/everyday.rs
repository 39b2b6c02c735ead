//! Keys that spare a step.

use bingo_sdk::testing::PNG;
use bingo_sdk::{Event, Mode, TurnStatus};
use serde_json::{Value, json};

use super::{READY, armed, quit, state};
use crate::support::pty::key::{ENTER, ESCAPE, ctrl};
use crate::support::{Sandbox, bash, prompts};

const WAITS: &str = "echo begun; until [ -e open ]; do sleep 0.05; done; echo ended";

fn write(path: &str) -> Value {
    json!({"name": "write", "input": {"path": path, "content": "x"}})
}

fn turns(sandbox: &Sandbox) -> Vec<TurnStatus> {
    let events = sandbox.journal(sandbox.sessions()[0]).into_iter().map(|frame| frame.event);
    events
        .filter_map(|event| {
            if let Event::TurnCompleted { status, .. } = event { Some(status) } else { None }
        })
        .collect()
}

#[test]
fn ctrl_b_sends_the_command_to_the_background_and_its_end_is_reported() {
    let sandbox = Sandbox::new();
    let replies =
        json!([{"tools": [bash(WAITS)]}, {"text": "Going on."}, {"text": "Heard of its end."}]);
    let mut tui = sandbox.tui(replies, &["--permission-mode", "bypass", "go"]);
    tui.wait_until("its output", |screen| screen.matches("begun").count() > 1)
        .send(ctrl('b'))
        .wait_for("Going on.");
    sandbox.write("open", "");
    quit(tui.wait_for("Heard of its end."));
    let journal = sandbox.read(sandbox.journal_path(sandbox.sessions()[0]));
    assert!(
        journal.contains(r"begun\n[The user sent it to the background.]")
            && journal.contains(r"Its last output:\nended")
    );
}

#[test]
fn enter_steers_and_ctrl_q_queues() {
    let sandbox = Sandbox::new();
    let replies = json!([{"tools": [bash(WAITS)]}, {"text": "First."}, {"text": "Second."}]);
    let mut tui = sandbox.tui(replies, &["--permission-mode", "bypass", "go"]);
    tui.wait_for("begun")
        .queue("later")
        .submit("now")
        .wait_for("queued: later")
        .wait_for("steers: now");
    sandbox.write("open", "");
    quit(tui.wait_for("Second."));
    assert_eq!(prompts(&sandbox.journal(sandbox.sessions()[0])), ["go", "now", "later"]);
    assert_eq!(turns(&sandbox).len(), 2);
}

#[test]
fn one_esc_refuses_a_batch_and_stops_the_turn_and_quitting_takes_two_keys() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox
        .tui(json!([{"tools": [write("a"), write("b"), write("c")]}, {"text": "Never."}]), &["go"]);
    armed(&mut tui).send(ESCAPE).wait_for("Interrupted").wait_for_no("Working");
    tui.send(ctrl('c')).wait_for("Ctrl-C again to quit").send(ctrl('c'));
    assert_eq!(tui.exit_code(), 0);
    assert_eq!(turns(&sandbox), [TurnStatus::Interrupted]);
    assert_eq!(std::fs::read_dir(&sandbox.project).unwrap().count(), 0);
}

#[test]
fn a_number_means_the_same_in_every_question_and_one_allows_all_edits() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(
        json!([{"tools": [bash("$PROGRAM a"), write("a"), write("b")]}, {"text": "Over."}]),
        &["go"],
    );
    assert!(!armed(&mut tui).screen().contains("2. "));
    tui.send("4").send(ENTER).wait_for("5. Allow all edits");
    quit(armed(&mut tui).send("5").wait_for("Over."));
    assert_eq!(
        (sandbox.read("b"), state(&sandbox).config.mode.clone()),
        ("x".into(), Some(Mode::Edits))
    );
}

#[test]
fn a_long_paste_folds_and_a_path_is_attached_beside_an_image() {
    let sandbox = Sandbox::new();
    sandbox.write("notes.txt", "the notes");
    let (image, long) = (sandbox.write("a.png", PNG), "a line\n".repeat(120));
    let mut tui = sandbox.tui(json!([{"text": "Seen."}]), &[]);
    tui.wait_for(READY).send("see @notes.txt ").paste(&long).wait_for("[Paste #1, 120 lines]");
    quit(tui.paste(image.to_str().unwrap()).wait_for("[Image #1").send(ENTER).wait_for("Seen."));
    let journal = sandbox.journal(sandbox.sessions()[0]);
    assert!(prompts(&journal)[0].contains(&long) && prompts(&journal)[0].ends_with("[image]"));
    assert!(serde_json::to_string(&journal).unwrap().contains("the notes"));
}
