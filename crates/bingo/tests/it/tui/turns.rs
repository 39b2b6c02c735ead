//! During a turn: interrupting, the queue, the status, and the ways out.

use bingo_sdk::{Event, Mode, TurnStatus};
use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::{READY, bash, gate, prompts, quit, stalls, state};
use crate::support::pty::Pty;
use crate::support::pty::key::{ALT_UP, ENTER, ESCAPE, SHIFT_TAB, ctrl};
use crate::support::{Sandbox, limited};

#[test]
fn a_prompt_given_as_an_argument_is_answered_and_quitting_says_how_to_resume() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([{"text": "Hello **there**."}]), &["say", "hello"]);
    tui.wait_for("Hello there.").wait_for("% context").wait_for_no("Working");
    insta::assert_snapshot!(tui.masked(), @r"
    bingo 0.2.0 · [root]/project

    › say hello

    Hello there.

    ›
      [tmp].json · ask mode · 1% context · /help
    ");
    quit(&mut tui);
    insta::assert_snapshot!(tui.masked(), @r"
    bingo 0.2.0 · [root]/project

    › say hello

    Hello there.

    To go on: bingo --resume [id]
    ");
    assert!(tui.is_restored());
}

#[test]
fn quitting_with_nothing_said_leaves_no_session() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([{"text": "Unused."}]), &[]);
    tui.wait_for(READY).submit("/usage").wait_for("Input").submit("/EXIT");
    assert_eq!((tui.exit_code(), sandbox.sessions()), (0, vec![]));
    assert!(!tui.screen().contains("--resume"));
}

#[test]
fn escape_keeps_what_was_said_and_the_queue_goes_on() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([stalls(), {"text": "Second answer."}]), &["first"]);
    tui.wait_for("Half").queue("second").wait_for("queued: second");
    insta::assert_snapshot!(tui.masked(), @r"
    bingo 0.2.0 · [root]/project

    › first

    Half

    * Working · [time] · Esc interrupts
      queued: second
      Alt-Up edits · Enter steers · Ctrl-Q queues

    ›
      [tmp].json · ask mode · /help
    ");
    tui.send(ESCAPE).wait_for("Second answer.").wait_for_no("Working");
    insta::assert_snapshot!(tui.masked(), @r"
    bingo 0.2.0 · [root]/project

    › first

    Half

    ■ Interrupted

    › second

    Second answer.

    ›
      [tmp].json · ask mode · 1% context · /help
    ");
}

#[test]
fn queued_input_can_be_edited_and_made_to_steer() {
    let sandbox = Sandbox::new();
    let replies = json!([gate(), {"text": "Done."}]);
    let mut tui = sandbox.tui(replies, &["--permission-mode", "bypass", "start"]);
    tui.wait_for("Working").queue("use tabs").wait_for("queued: use tabs");
    tui.send(ALT_UP).wait_for("› use tabs").queue(" only").wait_for("queued: use tabs only");
    tui.send(ctrl('s')).wait_for("steers: use tabs only");
    tui.send("and hurry").send(ctrl('s')).wait_for("steers: and hurry");
    sandbox.write("open", "");
    quit(tui.wait_for("Done.").wait_for_no("Working"));

    assert_eq!(prompts(&sandbox), ["start", "use tabs only", "and hurry"]);
    let journal = sandbox.journal(sandbox.sessions()[0]);
    let turns = journal.iter().filter(|frame| matches!(frame.event, Event::TurnStarted { .. }));
    assert_eq!(turns.count(), 1);
}

#[test]
fn input_that_is_taken_back_as_its_turn_starts_runs_or_returns_but_never_both() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([{"text": "a b c", "chunks": 3, "delay_ms": 2}]), &[]);
    tui.wait_for(READY);
    let inputs: Vec<_> = (0..30).map(|n| format!("input-{n:02}")).collect();
    for (n, input) in (0..).zip(&inputs) {
        tui.queue(input);
        std::thread::sleep(std::time::Duration::from_millis(n % 7 * 3));
        tui.send(if n % 2 == 0 { ALT_UP.into() } else { ctrl('s') });
    }
    tui.send(ENTER).submit(" last").wait_for("last");
    kill_process(tui.pid(), Signal::TERM).unwrap();
    tui.exit_code();

    let history = tui.history();
    let returned = history.split_once("Not sent:").map_or("", |(_, draft)| draft);
    let queued = state(&sandbox).queue.into_iter().map(|entry| entry.input.to_parts());
    let queued = String::from_iter(queued.map(|parts| bingo_sdk::Part::plain_text(&parts)));
    let all = prompts(&sandbox).concat() + &queued + returned;
    let counts: Vec<_> = inputs.iter().map(|input| all.matches(input).count()).collect();
    assert_eq!(counts, [1; 30], "{history}");
}

#[test]
fn ctrl_c_clears_then_interrupts_and_returns_the_queue_then_quits() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([stalls()]), &["first"]);
    tui.wait_for("Half").queue("one").queue("two").wait_for("queued: two");
    tui.send("draft").wait_for("› draft").send(ctrl('c')).wait_for_no("draft");
    assert!(tui.screen().contains("Working"));
    tui.send(ctrl('c')).wait_for("› one\n  two").wait_for_no("Working");
    assert_eq!(tui.send(ctrl('c').repeat(3)).exit_code(), 0);
    assert_eq!(prompts(&sandbox), ["first"]);
}

#[test]
fn rejected_input_comes_back_to_the_draft() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([{"text": "Unused."}]), &[]);
    tui.wait_for(READY).submit("/nosuch thing").wait_for("there is no command");
    insta::assert_snapshot!(tui.wait_for("› /nosuch thing").masked(), @r"
    bingo 0.2.0 · [root]/project

    ✗ there is no command `/nosuch`; try /help; to send it as a prompt, put a word
      first

    › /nosuch thing
      [tmp].json · ask mode · /help
    ");
}

#[test]
fn a_signal_keeps_the_queue_closes_the_session_and_restores_the_terminal() {
    for signal in [Signal::TERM, Signal::INT] {
        let sandbox = Sandbox::new();
        let mut tui = sandbox.tui(json!([stalls()]), &["first"]);
        tui.wait_for("Half").queue("later").wait_for("queued: later");
        kill_process(tui.send("half typed").wait_for("half typed").pid(), signal).unwrap();
        assert_eq!(tui.exit_code(), 130);
        let farewell = "Kept in the session's queue: 1\n\nNot sent:\nhalf typed\n";
        assert!(tui.screen().contains(farewell) && tui.is_restored(), "{}", tui.screen());

        let mut events = sandbox.journal(sandbox.sessions()[0]).into_iter().map(|it| it.event);
        assert!(matches!(events.next_back(), Some(Event::SessionClosed { .. })));
        assert!(events.any(|it| {
            matches!(it, Event::TurnCompleted { status: TurnStatus::Interrupted, .. })
        }));

        quit(sandbox.tui(json!([{"text": "Served."}]), &["-c"]).wait_for("Served."));
        assert_eq!(prompts(&sandbox), ["first", "later"]);
    }
}

#[test]
fn input_that_has_no_ack_yet_when_the_user_quits_runs_on_resume() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([stalls()]), &["first"]);
    tui.wait_for("Half").send(format!("one{ENTER}two{ENTER}three{ENTER}{}", ctrl('d')));
    assert_eq!((tui.exit_code(), state(&sandbox).queue.len()), (0, 3));

    let replies = json!([{"text": "Served."}]);
    sandbox.print(replies, &["-c", "last"]).exits(0);
    assert_eq!(prompts(&sandbox), ["first", "one", "two", "three", "last"]);
}

#[test]
fn a_paused_queue_is_shown_also_after_a_restart_and_enter_lets_it_go_on() {
    let sandbox = Sandbox::new();
    let replies = json!([gate(), {"status": 429, "headers": {"retry-after": "1200"}}]);
    let mut tui = sandbox.tui(replies, &["--permission-mode", "bypass", "start"]);
    tui.wait_for("Working").queue("one").queue("two").wait_for("queued: two");
    sandbox.write("open", "");
    quit(tui.wait_for("Queue paused: ").wait_for("Enter goes on").wait_for_no("Working"));

    let mut tui = sandbox.tui(json!([{"text": "Served."}]), &["-c"]);
    tui.wait_for("Queue paused: ").send(ENTER).wait_for("Served.").wait_for_no("queued: two");
    quit(&mut tui);
    assert_eq!(prompts(&sandbox), ["start", "one", "two"]);
}

#[test]
fn shift_tab_cycles_the_mode_and_leaves_no_line() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([{"text": "Hello."}]), &[]);
    tui.wait_for(READY).send(SHIFT_TAB).wait_for("edits mode");
    tui.send(SHIFT_TAB.repeat(6)).submit("hi").wait_for("Hello.").wait_for("plan mode");
    assert!(!tui.history().contains("Mode set"), "{}", tui.history());
    quit(&mut tui);
    assert_eq!(state(&sandbox).config.mode, Some(Mode::Plan));
}

#[test]
fn only_a_long_turn_ends_with_a_bell() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": "Quick."}, {"tools": [bash("sleep 10")]}, {"text": "Slow."}]);
    let mut tui = sandbox.tui(replies, &["--permission-mode", "bypass", "one"]);
    let bells = |tui: &Pty| tui.raw().matches('\x07').count();
    let before = bells(tui.wait_for("Quick.").submit("two").wait_for("sleep 10"));
    assert_eq!((before, bells(tui.wait_for("Slow.").wait_for_no("Working"))), (0, 1));
}

#[test]
fn a_retry_shows_its_wait_and_fits_40_columns() {
    let sandbox = Sandbox::new();
    let model = sandbox.script(json!([{"status": 429, "headers": {"retry-after": "50"}}]));
    let mut tui = sandbox.pty(sandbox.bingo().args(["--model", &model, "go"]), (40, 12));
    let screen = tui.wait_for("Retry 1 in ").masked();
    assert!(screen.contains("* Retry 1 in [time] · [time]") && screen.contains("ask mode"));
}

#[test]
fn a_lost_session_says_so_and_opens_again() {
    let sandbox = Sandbox::new();
    let model = sandbox.script(json!([{"text": "x".repeat(600_000)}]));
    let mut bingo = limited(&["-f 512"], &sandbox.bingo());
    let mut tui =
        sandbox.pty(bingo.args(["--permission-mode", "ask", "--model", &model, "go"]), (80, 24));
    tui.wait_for("The session was lost").wait_for("lost: Enter opens it again");
    tui.send(ENTER).wait_for("Resumed: go").submit("/title Found").wait_for("Title set to: Found");
}
