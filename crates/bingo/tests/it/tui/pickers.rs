//! Local commands, pickers, and what Ctrl-O and Ctrl-T open.

use serde_json::json;

use super::{READY, bash, gate, prompts, quit, stalls, state};
use crate::support::Sandbox;
use crate::support::pty::key::{DOWN, ENTER, ESCAPE, UP, ctrl};
use crate::support::rpc::Rpc;

#[test]
fn help_lists_local_commands_beside_the_sessions_and_copy_sends_the_answer() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([{"text": "**hi**"}]), &["go"]);
    tui.wait_for("% context").wait_for_no("Working").submit("/copy");
    tui.wait_for_raw("\x1b]52;c;KipoaSoq").submit("/help").wait_for("Run a shell command");
    let help = tui.history();
    assert!(help.contains("/compact [focus]") && help.contains("Leave bingo"), "{help}");
    tui.submit("/keys").wait_for("Shift-Tab").send("/res").wait_for("Go on with another");
}

#[test]
fn resume_with_no_id_picks_a_session_and_creates_none() {
    let sandbox = Sandbox::new();
    for name in ["apples", "pears"] {
        sandbox.print(json!([{"text": format!("About {name}.")}]), &[name]).exits(0);
    }
    let mut tui = sandbox.pty(sandbox.bingo().arg("--resume"), (80, 24));
    insta::assert_snapshot!(tui.wait_for("Resume a session").masked(), @r"
    bingo 0.2.0 · [root]/project

    Resume a session  1/2
    / type to filter · Esc closes
    › pears   just now
      apples  just now
    ");
    tui.submit("app").wait_for("About apples.").submit("/resume").wait_for("Resume a session");
    quit(tui.send(ENTER).wait_for("About pears."));
    assert!(tui.screen().ends_with(&format!("--resume {}", sandbox.sessions()[1])));

    let mut tui = sandbox.pty(sandbox.bingo().arg("--resume"), (80, 24));
    assert_eq!(tui.wait_for("Resume a session").send(ESCAPE).exit_code(), 0);
    assert_eq!(sandbox.sessions().len(), 2);
}

#[test]
fn new_is_followed_and_what_is_typed_after_it_goes_there() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([{"text": "Hello."}]), &["old"]);
    tui.wait_for("Hello.").wait_for_no("Working").send("/new\rfresh\r");
    quit(tui.wait_until("two answers", |screen| screen.matches("Hello.").count() == 2));
    assert_eq!((sandbox.sessions().len(), prompts(&sandbox)), (2, vec!["fresh".into()]));
}

#[test]
fn a_working_session_is_not_left_behind() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([stalls()]), &["go"]);
    tui.wait_for("Half").submit("/new").wait_for("Wait for the turn to end").wait_for("› /new");
    assert_eq!(sandbox.sessions().len(), 1);
}

#[test]
fn the_model_is_picked_from_those_that_can_be_called() {
    let sandbox = Sandbox::new();
    sandbox.configure(
        "[providers.local]\nwire = 'chat'\nbase_url = 'http://model.invalid'\n\
         default_model = 'tiny'",
    );
    let mut tui = sandbox.tui(json!([{"text": "Unused."}]), &[]);
    tui.wait_for(READY).submit("/model").wait_for("in use").submit("tiny");
    tui.wait_for("tiny · ask mode");
}

#[test]
fn rewind_picks_a_turn_and_its_prompt_comes_back() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": "First."}, {"text": "Second."}, {"text": "Third."}]);
    let mut tui = sandbox.tui(replies, &["one"]);
    tui.wait_for("First.").wait_for_no("Working");
    for (prompt, reply) in [("two", "Second."), ("three", "Third.")] {
        tui.submit(prompt).wait_for(reply).wait_for_no("Working");
    }
    insta::assert_snapshot!(tui.submit("/rewind").wait_for("Rewind to").masked(), @r"
    bingo 0.2.0 · [root]/project

    › one

    First.

    › two

    Second.

    › three

    Third.

    Rewind to before which turn?  1/3
    / type to filter · Esc closes
    › three  just now
      two    just now
      one    just now
      [tmp].json · ask mode · 1% context · /help
    ");
    tui.send(DOWN).send(ENTER).wait_for("No file would change").wait_for("Rewind what?");
    tui.send(ENTER).wait_for("no longer count").wait_for("\n› two\n  ");
    quit(tui.send(ctrl('c')));
    assert_eq!(prompts(&sandbox), ["one"]);
}

#[test]
fn escape_twice_offers_a_rewind_that_redo_undoes() {
    let sandbox = Sandbox::new();
    let replies = json!([{"tools": [crate::support::bash("touch made")]}, {"text": "First."}]);
    let flags = [
        "--permission-mode",
        "bypass",
        "--set",
        "rules.unverified-completion.enabled=false",
        "one",
    ];
    let mut tui = sandbox.tui(replies, &flags);
    tui.wait_for("First.").wait_for_no("Working").send(ESCAPE).wait_for("Esc again");
    tui.send(ESCAPE)
        .wait_for("which turn?")
        .send(ENTER)
        .wait_for("Would delete made.")
        .wait_for("Rewind what?");
    assert!(sandbox.project.join("made").exists());
    tui.send(ENTER)
        .wait_for("Deleted made.")
        .send(ctrl('c'))
        .submit("/redo")
        .wait_for("Restored made.");
    quit(&mut tui);
    assert!(sandbox.project.join("made").exists() && prompts(&sandbox) == ["one"]);
}

#[test]
fn rewind_reaches_turns_that_the_snapshot_has_let_go_of() {
    let sandbox = Sandbox::new();
    let long = format!("Hm.\n{}", "x".repeat(3 << 20));
    let replies =
        json!([{"reasoning": long, "text": "First."}, {"reasoning": long, "text": "Second."}]);
    let mut tui = sandbox.tui(replies, &["--context-window", "100000000", "one"]);
    tui.wait_for("First.").submit("two").wait_for("Second.").wait_for_no("Working");
    tui.submit("/rewind").wait_for("Earlier turns…").submit("Earlier").wait_for("› one  just now");
    tui.send(ENTER).wait_for("Rewind what?");
    quit(tui.send(ENTER).wait_for("no longer count").wait_for("\n› one\n  ").send(ctrl('c')));
    assert!(prompts(&sandbox).is_empty());
}

#[test]
fn ctrl_o_opens_a_call_with_all_of_its_output_and_reasoning_and_the_transcript() {
    let sandbox = Sandbox::new();
    let replies = json!([
        {"reasoning": "One.\n\nTwo.\n\nThree.\n\nFour.\n\nDeep down.", "tools": [bash("seq 20000")]},
        {"text": "Counted."},
    ]);
    let mut tui = sandbox.tui(replies, &["--permission-mode", "bypass", "count"]);
    let before = tui.wait_for("Counted.").wait_for_no("Working").screen();
    assert!(before.contains("… much more (Ctrl-O)"), "{before}");
    tui.send(ctrl('o')).wait_for("Open in full").send(ENTER).wait_for_no("Counted.");
    // The model was given the head and the tail, so these lines are in the blob alone.
    tui.send(" ".repeat(400)).wait_for("9200").submit("/12345").wait_for("12346");
    tui.send("q").wait_for("Counted.");
    tui.send(ctrl('o')).submit("Reasoning").wait_for_no("Counted.").wait_for("Deep down.");
    tui.send("q").send(ctrl('o')).send(UP).send(ENTER).wait_for_no("bypass mode").send("q");
    tui.wait_until("the screen as it was", |screen| screen == before);
}

#[test]
fn ctrl_t_follows_a_sub_agent_and_after_a_resume_reads_it_without_opening_it() {
    let sandbox = Sandbox::new();
    let mut waits = gate();
    (waits["when"], waits["text"]) = ("survey".into(), "Looking around.".into());
    let replies = json!([
        {"tools": [{"name": "agent", "input": {"prompt": "survey"}}]},
        {"text": "All done."},
        waits,
        {"when": "survey", "text": "Found it."},
    ]);
    let mut tui = sandbox.tui(replies, &["--permission-mode", "bypass", "go"]);
    tui.wait_for("1 sub-agent").send(ctrl('t')).wait_for("Sub-agents and rooms");
    tui.wait_for("working").send(ENTER).wait_for_no("bypass mode").wait_for("Looking around.");
    sandbox.write("open", "");
    quit(tui.wait_for("Found it.").send("q").wait_for("All done.").wait_for_no("Working"));

    let child = sandbox.sessions()[1];
    let journal = sandbox.journal(child);
    let mut tui = sandbox.pty(sandbox.bingo().arg("--continue"), (80, 24));
    tui.wait_for("All done.").send(ctrl('t')).wait_for("at rest").send(ENTER);
    quit(tui.wait_for("Looking around.").send("q"));
    assert_eq!(sandbox.journal(child), journal);
}

#[test]
fn ctrl_t_visits_a_room_to_post_and_escape_comes_back() {
    let sandbox = Sandbox::new();
    let spec = json!({"cwd": sandbox.project, "room": true, "key": "design"});
    let mut client = Rpc::start(&sandbox, json!([{"text": "Unused."}]), &[]);
    client.open(json!({"kind": "create", "spec": spec}));
    client.call("shutdown", json!({}));
    drop(client);

    let mut tui = sandbox.tui(json!([{"text": "Unused."}]), &[]);
    tui.wait_for(READY).send(ctrl('t')).wait_for("design").send(ENTER).wait_for("Room: design");
    tui.submit("hello all").wait_for("hello all").wait_for("tui");
    tui.send(ctrl('o')).wait_for("Open in full").send(ENTER).wait_for("q closes");
    tui.wait_for("tui: hello all").send("q").wait_for("Esc goes back");
    quit(tui.send(ESCAPE).wait_for("Back in").wait_for_no("Esc goes back"));
    assert_eq!(state(&sandbox).summary.key.as_deref(), Some("design"));
    assert_eq!(prompts(&sandbox), ["hello all"]);
}
