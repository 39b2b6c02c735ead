//! Two terminal UIs on one session.

use super::*;
use crate::support::pty::{Pty, key};

/// The first holds a turn that runs until the file `go` exists.
fn two_terminals(sandbox: &Sandbox) -> (Pty, Pty) {
    let wait =
        json!({"name": "bash", "input": {"command": "until [ -e go ]; do sleep 0.05; done"}});
    let replies = json!([{"tools": [wait]}, {"text": "Finished."}, {"text": "Carried on."}]);
    let mut holder = sandbox.tui(replies, &["--permission-mode", "bypass", "first"]);
    holder.wait_for("running");
    let mut guest = sandbox.pty(sandbox.bingo().arg("--continue"), (80, 24));
    guest.wait_for("running");
    (holder, guest)
}

fn await_journal(sandbox: &Sandbox, text: &str) {
    let path = sandbox.journal_path(sandbox.sessions()[0]);
    eventually(|| sandbox.read(&path).contains(text).then_some(()));
}

#[test]
fn a_holder_that_quits_can_wait_for_the_turn() {
    let sandbox = Sandbox::new();
    let (mut holder, mut guest) = two_terminals(&sandbox);
    holder.send(key::ctrl('d')).wait_for("[W/i]").send("\r").wait_for("Waiting for the turn");
    sandbox.write("go", "");
    assert_eq!(holder.exit_code(), 0);
    guest.wait_for("Finished.").submit("second").wait_for("Carried on.");
}

#[test]
fn a_holder_that_quits_can_interrupt_the_turn() {
    let sandbox = Sandbox::new();
    let (mut holder, mut guest) = two_terminals(&sandbox);
    assert_eq!(holder.send(key::ctrl('d')).wait_for("[W/i]").send("i\r").exit_code(), 0);
    guest.submit("second").wait_for("Finished.");
    await_journal(&sandbox, r#""status":{"kind":"interrupted"}"#);
}

#[test]
fn ctrl_c_takes_back_only_that_terminals_queued_input() {
    let sandbox = Sandbox::new();
    let (mut holder, mut guest) = two_terminals(&sandbox);
    holder.queue("stays");
    // In one write, so that Ctrl-C comes before the terminal hears that its input is queued.
    guest.wait_for("stays").send(format!("goes back{}{}", key::ENTER, key::ctrl('c')));
    await_journal(&sandbox, "withdrawn");
    guest.wait_for("› goes back");
    sandbox.write("go", "");
    holder.wait_for("Finished.").wait_for("Carried on.");
    assert_eq!(prompts(&sandbox.journal(sandbox.sessions()[0])), ["first", "stays"]);
}
