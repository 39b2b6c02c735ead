//! Runs that end with no whole answer, or while nobody reads them.

use std::io::{PipeReader, PipeWriter, Write, pipe};
use std::process::Child;
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::signal::unix::SignalKind;

use super::{await_event, print};
use crate::listen::{Listening, TOKEN};
use crate::support::rpc::{Rpc, eventually};
use crate::support::{Run, Sandbox};

#[test]
fn a_reply_that_is_cut_refused_or_empty_exits_with_3_in_each_format_wherever_it_runs() {
    for (reply, shown, cause) in [
        (json!({"text": "So far", "finish": "length"}), "So far\n", "cut off"),
        (json!({"text": "No.", "finish": "content_filter"}), "No.\n", "refused"),
        (json!({"finish": "SAFETY"}), "", "refused"),
        (json!({}), "", "without an answer"),
        (json!({"reasoning": "Hm."}), "", "without an answer"),
    ] {
        let (sandbox, replies) = (Sandbox::new(), json!([reply]));
        let server = Listening::start(&sandbox, replies.clone(), &[]);
        let mut holder = Rpc::start(&sandbox, replies.clone(), &[]);
        let places = [
            ["--model".into(), sandbox.script(replies)],
            ["--resume".into(), holder.create(&sandbox).to_string()],
            ["--connect".into(), server.url()],
        ];
        for place in &places {
            for format in ["text", "json"] {
                let mut bingo = sandbox.bingo();
                bingo.env("BINGO_TOKEN", TOKEN).args(place);
                let run = bingo.args(["-p", "--output-format", format, "go"]).ran().exits(3);
                assert!(run.stderr.contains(cause), "{place:?}: {run:?}");
                assert!(format == "json" || run.stdout == shown, "{place:?}: {run:?}");
            }
        }
    }
}

/// A pipe that takes no more, for as long as its reader is kept.
fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, writer) = pipe().unwrap();
    let mut filler = writer.try_clone().unwrap();
    thread::spawn(move || while filler.write_all(&[b'x'; 1 << 20]).is_ok() {});
    (reader, writer)
}

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

fn exit_code(child: &mut Child) -> Option<i32> {
    eventually(|| child.try_wait().unwrap()).code()
}

#[tokio::test]
async fn one_signal_ends_a_run_whose_stdout_or_stderr_is_never_read_and_closes_its_session() {
    // Under `nohup`, bingo would inherit an ignored SIGHUP. A caught one starts as the default.
    let _caught = tokio::signal::unix::signal(SignalKind::hangup()).unwrap();
    let long = json!([{"text": "x".repeat(1 << 20)}]);
    let runs = [
        (Signal::TERM, "text", long.clone(), false),
        (Signal::INT, "json", long.clone(), false),
        (Signal::HUP, "text", long, false),
        (Signal::TERM, "text", json!([{"status": 401}]), true),
    ];
    let runs = runs.map(|(kind, format, replies, is_stderr_full)| {
        let (sandbox, (unread, full)) = (Sandbox::new(), full_pipe());
        let mut bingo = print(&sandbox, replies);
        if is_stderr_full {
            bingo.stderr(full);
        }
        let child = bingo.args(["--output-format", format, "go"]).spawn().unwrap();
        await_event(&sandbox, "turnCompleted");
        signal(&child, kind);
        (sandbox, child, unread)
    });
    for (sandbox, mut child, _unread) in runs {
        assert_eq!(exit_code(&mut child), Some(130));
        await_event(&sandbox, "sessionClosed");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn one_signal_ends_a_run_whose_only_thread_is_blocked_on_stderr() {
    let (sandbox, (_unread, full)) = (Sandbox::new(), full_pipe());
    let (silent, _writer) = pipe().unwrap();
    let mut child =
        print(&sandbox, json!([{}])).arg("go").stdin(silent).stderr(full).spawn().unwrap();
    // It gets stuck in saying that stdin is silent: a system call whose first argument is stderr.
    let call = || std::fs::read_to_string(format!("/proc/{}/syscall", child.id())).unwrap();
    eventually(|| (call().split(' ').nth(1) == Some("0x2")).then_some(()));
    signal(&child, Signal::TERM);
    assert_eq!(exit_code(&mut child), Some(130));
}

#[test]
fn one_signal_ends_a_followed_log_that_is_never_read() {
    let sandbox = Sandbox::new();
    sandbox.print(json!([{"text": "x".repeat(1 << 20)}]), &["go"]).exits(0);
    let (mut reader, writer) = pipe().unwrap();
    let mut child = sandbox.bingo().args(["log", "--follow"]).stdout(writer).spawn().unwrap();
    std::io::Read::read_exact(&mut reader, &mut [0]).unwrap();
    signal(&child, Signal::TERM);
    assert_eq!(exit_code(&mut child), Some(130));
}
