//! One session in several real processes.

mod large;
mod leaving;
mod suspended;
mod terminals;

use std::fs;
use std::io::{BufRead, BufReader, Lines, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};

use bingo_sdk::{Body, Code, Event, Frame, Outcome, SessionId, SessionState, TurnStatus};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::rpc::{Rpc, eventually};
use crate::support::{Sandbox, frames, prompts};

/// A process that runs beside the test. Dropping it kills it.
struct Beside {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
}

impl Beside {
    fn start(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        let mut command = sandbox.bingo();
        command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn print(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        Self::start(sandbox, &[&["--print", "--output-format", "json"], arguments].concat())
    }

    /// Reads up to the first line that holds `text`.
    #[track_caller]
    fn until(&mut self, text: &str) -> String {
        self.stdout.by_ref().map(Result::unwrap).find(|line| line.contains(text)).expect(text)
    }

    fn interrupt(&self) {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
    }

    /// The exit code, the rest of stdout, and stderr.
    fn end(&mut self) -> (Option<i32>, String, String) {
        let stdout = self.stdout.by_ref().map(|line| line.unwrap() + "\n").collect();
        let mut stderr = String::new();
        self.child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        (self.child.wait().unwrap().code(), stdout, stderr)
    }
}

impl Drop for Beside {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn hold(sandbox: &Sandbox, replies: Value) -> (Rpc, SessionId) {
    let mut holder = Rpc::start(sandbox, replies, &[]);
    let session = holder.create(sandbox);
    (holder, session)
}

fn join(sandbox: &Sandbox, session: SessionId) -> (Rpc, SessionState) {
    let mut guest = Rpc::spawn(sandbox, &[]).initialized();
    let snapshot = guest.reopen(session);
    (guest, snapshot)
}

/// A reply that keeps its turn running until its question is answered.
fn asking() -> Value {
    json!({"tools": [{"name": "write", "input": {"path": "made.txt", "content": "yes"}}]})
}

fn question(client: &mut Rpc) -> Value {
    client.until(|event| match event {
        Event::InteractionOpened { interaction } => Some(json!(interaction.id)),
        _ => None,
    })
}

fn answer(client: &mut Rpc, session: SessionId, question: &Value, kind: &str) -> Outcome {
    let params = json!({"session": session, "intent": kind, "interaction": question,
        "answer": {"kind": kind}, "activation": "keyboard"});
    client.call("session/answer", params);
    client.ack(kind)
}

fn completes(client: &mut Rpc) {
    let status = client.turn_end();
    assert!(matches!(status, TurnStatus::Completed { .. }), "{status:?}");
}

fn openings(journal: &[Frame]) -> usize {
    journal
        .iter()
        .filter(|it| matches!(it.event, Event::SessionUpdated { opened: true, .. }))
        .count()
}

/// `client` saw each durable frame from its snapshot to its latest, once and in order.
#[track_caller]
fn missed_nothing(client: &Rpc, snapshot: &SessionState, journal: &[Frame]) {
    assert!(client.frames.is_sorted_by(|a, b| a.seq < b.seq));
    let seqs = snapshot.seq + 1..=client.frames.last().unwrap().seq;
    let seen = Vec::from_iter(client.frames.iter().filter(|it| it.event.is_durable()));
    assert_eq!(seen, Vec::from_iter(journal.iter().filter(|it| seqs.contains(&it.seq))));
}

fn sockets(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.bingo_home.join("sockets")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_second_writer_joins_and_both_see_the_same_frames() {
    let sandbox = Sandbox::new();
    let (mut holder, session) = hold(&sandbox, json!([{"text": "one two three", "chunks": 3}]));
    let ran = sandbox.run(&["-p", "--output-format", "json", "--continue", "hello"]).exits(0);
    completes(&mut holder);

    let seen = ran.frames();
    let first = holder.frames.iter().position(|frame| *frame == seen[0]).unwrap();
    assert!(seen.starts_with(&holder.frames[first..]));
    assert_eq!(openings(&sandbox.journal(session)), 1);
}

#[test]
fn attaching_mid_turn_again_and_again_leaves_no_gap_and_an_interrupt_still_works() {
    let sandbox = Sandbox::new();
    let text = "0123456789".repeat(10_000);
    let (mut holder, session) =
        hold(&sandbox, json!([{"text": text, "chunks": 10_000, "delay_ms": 20}]));
    holder.submit(session, "go");
    let delta = |event| matches!(event, Event::ItemDelta { .. }).then_some(());
    holder.until(delta);
    let mut guests = [(); 2].map(|()| {
        let (mut guest, snapshot) = join(&sandbox, session);
        guest.until(delta);
        (guest, snapshot)
    });
    let stop = json!({"session": session, "intent": "stop", "scope": {"kind": "head"}});
    guests[1].0.call("session/interrupt", stop);

    for (guest, snapshot) in &mut guests {
        assert_eq!(guest.turn_end(), TurnStatus::Interrupted);
        missed_nothing(guest, snapshot, &sandbox.journal(session));
        let mut state = snapshot.clone();
        for frame in &guest.frames {
            state.apply(frame);
            let last = state.items.iter().next_back();
            if let Some(Body::Assistant { text: so_far }) = last.map(|item| &item.body) {
                assert!(text.starts_with(so_far));
            }
        }
    }
}

#[test]
fn the_first_answer_wins() {
    let sandbox = Sandbox::new();
    let (mut holder, session) = hold(&sandbox, json!([asking(), {"text": "done"}]));
    let (mut guest, _) = join(&sandbox, session);
    holder.submit(session, "go");
    let asked = question(&mut guest);

    assert_eq!(answer(&mut guest, session, &asked, "allowOnce"), Outcome::Applied);
    let late = answer(&mut holder, session, &asked, "deny");
    assert!(matches!(late, Outcome::Rejected { code: Code::NotFound, .. }), "{late:?}");
    completes(&mut guest);
    assert_eq!(sandbox.read("made.txt"), "yes");
}

#[test]
fn print_waits_for_the_answer_of_another_client() {
    let sandbox = Sandbox::new();
    let (mut holder, session) = hold(&sandbox, json!([asking(), {"text": "done"}]));
    let mut print = Beside::print(&sandbox, &["--continue", "go"]);
    print.until(r#""code":"attended""#);
    let asked = question(&mut holder);
    assert_eq!(answer(&mut holder, session, &asked, "allowOnce"), Outcome::Applied);

    let (code, _, stderr) = print.end();
    assert_eq!((code, &*stderr), (Some(0), "bingo: waiting for an answer from test\n"));
    assert_eq!(sandbox.read("made.txt"), "yes");
}

#[test]
fn print_denies_once_the_last_client_that_could_answer_has_left() {
    let sandbox = Sandbox::new();
    let (mut holder, session) = hold(&sandbox, json!([asking(), {"text": "done"}]));
    let mut print = Beside::print(&sandbox, &["--continue", "go"]);
    print.until(r#""code":"attended""#);
    holder.call("session/close", json!({"session": session}));

    let (code, _, stderr) = print.end();
    assert!(code == Some(0) && stderr.contains("to allow it, run again with"), "{stderr}");
    assert!(!sandbox.project.join("made.txt").exists());
}

#[test]
fn a_flag_that_differs_is_refused_and_one_that_agrees_is_not() {
    let sandbox = Sandbox::new();
    let (_holder, session) = hold(&sandbox, json!([{"text": "ok"}]));
    let other_model = sandbox.script(json!([]));
    for flag in
        [["--permission-mode", "bypass"], ["--deny", "bash(rm *)"], ["--model", &other_model]]
    {
        let stderr = sandbox.run(&["-p", "-c", flag[0], flag[1], "refused"]).exits(2).stderr;
        assert!(stderr.contains(flag[0]) && stderr.contains(flag[1]), "{stderr}");
    }
    sandbox.run(&["-p", "-c", "--set", r#"permissions.deny=["bash"]"#, "refused"]).exits(2);
    sandbox.run(&["-p", "-c", "--permission-mode", "ask", "agreed"]).exits(0);
    assert_eq!(prompts(&sandbox.journal(session)), ["agreed"]);
}

#[test]
fn the_socket_is_private_and_works_under_a_long_path() {
    let mut sandbox = Sandbox::new();
    sandbox.bingo_home = sandbox.root.join("long".repeat(50));
    let (mut holder, _) = hold(&sandbox, json!([{"text": "ok"}]));
    assert_eq!(sandbox.run(&["-p", "-c", "hello"]).exits(0).stdout, "ok\n");

    let folder = fs::metadata(sandbox.bingo_home.join("sockets")).unwrap();
    assert_eq!((folder.permissions().mode() & 0o777, sockets(&sandbox).len()), (0o700, 1));
    assert_eq!(holder.close_stdin().exit_code(), Some(0));
    assert_eq!(sockets(&sandbox), [""; 0].map(PathBuf::from));
}

#[test]
fn with_no_socket_a_session_still_runs_and_a_second_writer_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.bingo_home.join("sockets"), "in the way");
    let (mut holder, session) = hold(&sandbox, json!([{"text": "ok"}]));
    holder.submit(session, "go");
    completes(&mut holder);
    let stderr = sandbox.run(&["-p", "-c", "me too"]).exits(1).stderr;
    assert!(stderr.contains("open in another bingo process"), "{stderr}");
}

#[test]
fn log_follows_a_session_from_holder_to_holder_and_starts_nothing() {
    let sandbox = Sandbox::new();
    let session = sandbox.print(json!([{"text": "one"}, {"text": "two"}]), &["first"]).session();
    let (id, before) = (session.to_string(), sandbox.journal(session));
    let mut text = Beside::start(&sandbox, &["log", &id, "--follow"]);
    let mut json = Beside::start(&sandbox, &["log", &id, "--follow", "--output-format", "json"]);
    let mut read = |count| {
        frames(&String::from_iter(json.stdout.by_ref().take(count).map(|it| it.unwrap() + "\n")))
    };
    text.until("one");
    assert_eq!((&read(before.len()), &sandbox.journal(session)), (&before, &before));

    sandbox.run(&["-p", "-c", "second"]).exits(0);
    let later = sandbox.journal(session).split_off(before.len());
    assert_eq!(read(later.len()), later);
    text.until("two");
    text.interrupt();
    assert_eq!(text.end().0, Some(130));
}

#[test]
fn a_guest_is_warned_of_flags_that_only_a_holder_heeds() {
    let sandbox = Sandbox::new();
    let (_holder, session) = hold(&sandbox, json!([{"text": "Hi"}]));
    let flags = ["--max-rounds", "5", "--append-system-prompt", "Be brief."];
    let ran = sandbox.run(&[&["-p", "--resume", &session.to_string(), "go"], &flags[..]].concat());
    let stderr = ran.exits(0).stderr;
    assert!(stderr.contains("leaves: --max-rounds, --append-system-prompt\n"), "{stderr}");
}
