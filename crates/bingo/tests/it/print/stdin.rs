//! What becomes of stdin in a headless run.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write, pipe};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use bingo_sdk::{Event, TurnStatus};
use serde_json::json;

use super::{await_event, finish, print, ran, stalled};
use crate::listen::{Listening, TOKEN};
use crate::support::rpc::Rpc;
use crate::support::{Run, Sandbox, prompts};

const SILENT: &str = "bingo: stdin was silent for 3 s, so the run goes on without it; add `-` ";

fn ask(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut bingo = print(sandbox, json!([{"text": "ok"}]));
    bingo.args(arguments);
    bingo
}

fn sent(sandbox: &Sandbox) -> Vec<String> {
    sandbox.sessions().into_iter().flat_map(|id| prompts(&sandbox.journal(id))).collect()
}

#[test]
fn a_pipe_a_file_or_a_socket_joins_the_prompt_and_an_empty_one_adds_nothing() {
    let sandbox = Sandbox::new();
    let (piped, mut writer) = pipe().unwrap();
    writer.write_all(b"pipe").unwrap();
    drop(writer);
    let (socket, mut writer) = UnixStream::pair().unwrap();
    writer.write_all(b"socket").unwrap();
    drop(writer);
    let file =
        |content| Stdio::from(File::open(sandbox.write(format!("{content}.md"), content)).unwrap());
    for stdin in [piped.into(), file("file"), OwnedFd::from(socket).into(), file("")] {
        assert_eq!(ask(&sandbox, &["review"]).stdin(stdin).ran(), ran(0, "ok\n", ""));
    }
    assert_eq!(sent(&sandbox), ["review\npipe", "review\nfile", "review\nsocket", "review"]);
}

#[test]
fn a_path_expands_in_the_arguments_and_never_in_piped_text_wherever_the_session_runs() {
    for place in ["here", "joined", "server"] {
        let sandbox = Sandbox::new();
        sandbox.write("typed.txt", "wanted");
        sandbox.write("piped.txt", "unwanted");
        let replies = json!([{"text": "ok"}]);
        let mut bingo = sandbox.bingo();
        let mut holder = (place == "joined").then(|| Rpc::start(&sandbox, replies.clone(), &[]));
        let server = (place == "server").then(|| Listening::start(&sandbox, replies.clone(), &[]));
        match (&mut holder, &server) {
            (Some(holder), _) => bingo.args(["--resume", &holder.create(&sandbox).to_string()]),
            (_, Some(server)) => bingo.env("BINGO_TOKEN", TOKEN).args(["--connect", &server.url()]),
            _ => bingo.args(["--model", &sandbox.script(replies)]),
        };
        bingo.args(["-p", "--output-format", "json", "see @typed.txt"]);
        let results = bingo.ran_with("and @piped.txt").exits(0).results();

        assert!(
            matches!(&results[..], [(false, text)] if text.contains("\twanted")),
            "{results:?}"
        );
        assert_eq!(sent(&sandbox), ["see @typed.txt\nand @piped.txt"], "{place}");
    }
}

#[test]
fn a_command_leaves_stdin_unread_and_a_sentence_that_starts_like_one_does_not() {
    for (typed, left) in [
        ("/usage", "next line"),
        (" !echo hi", "next line"),
        ("/tmp is full", ""),
        ("/usr/bin/env fails", ""),
        ("!!! urgent", ""),
    ] {
        let sandbox = Sandbox::new();
        let (mut reader, mut writer) = pipe().unwrap();
        writer.write_all(b"next line").unwrap();
        drop(writer);
        ask(&sandbox, &[typed]).stdin(reader.try_clone().unwrap()).ran().exits(0);
        let mut unread = String::new();
        reader.read_to_string(&mut unread).unwrap();
        assert_eq!(unread, left, "{typed}");
    }
}

#[test]
fn with_a_dash_a_skill_gets_stdin_and_another_command_is_refused() {
    let sandbox = Sandbox::new();
    let skill = "---\ndescription: Reviews\n---\nLook for races.";
    sandbox.write(sandbox.bingo_home.join("skills/review/SKILL.md"), skill);
    ask(&sandbox, &["/review", "-"]).ran_with("the diff").exits(0);
    let prompt = sent(&sandbox).remove(0);
    assert!(prompt.contains("the diff") && prompt.contains("Look for races."), "{prompt}");

    let refused = ask(&sandbox, &["!touch made", "-"]).ran_with("text").exits(2);
    assert!(refused.stderr.contains("takes no piped"), "{refused:?}");
    assert!(!sandbox.project.join("made").exists());
}

#[test]
fn a_stdin_that_stays_silent_is_left_out_and_stderr_says_so() {
    let sandbox = Sandbox::new();
    let (reader, _writer) = pipe().unwrap();
    let run = ask(&sandbox, &["hi"]).stdin(reader).ran().exits(0);
    assert!(run.stderr.starts_with(SILENT) && run.stdout == "ok\n", "{run:?}");
    assert_eq!(sent(&sandbox), ["hi"]);
}

#[test]
fn data_that_comes_after_the_silence_ends_the_turn_and_fails_the_run() {
    let sandbox = Sandbox::new();
    let (reader, mut writer) = pipe().unwrap();
    let child = print(&sandbox, stalled()).arg("review").stdin(reader).spawn().unwrap();
    let session = await_event(&sandbox, "itemStarted");
    writer.write_all(b"the diff").unwrap();

    let run = finish(child).exits(1);
    assert!(run.stdout.is_empty() && run.stderr.contains("data came on stdin after"), "{run:?}");
    let is_interrupted = |event: &Event| {
        matches!(event, Event::TurnCompleted { status: TurnStatus::Interrupted, .. })
    };
    assert!(sandbox.journal(session).iter().any(|frame| is_interrupted(&frame.event)));
}

#[test]
fn a_pipe_that_has_begun_or_is_asked_for_is_awaited_to_its_end() {
    let sandbox = Sandbox::new();
    let (reader, mut asked_for) = pipe().unwrap();
    let patient = ask(&sandbox, &["slow", "-"]).stdin(reader).spawn().unwrap();
    let (reader, mut begun) = pipe().unwrap();
    begun.write_all(b"one, ").unwrap();
    let mut child = ask(&sandbox, &["paused"]).stdin(reader).spawn().unwrap();
    let mut said = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut said).unwrap();
    assert_eq!(said, "bingo: waiting for the end of stdin, which is part of the prompt\n");

    begun.write_all(b"two").unwrap();
    drop(begun);
    assert_eq!(finish(child), ran(0, "ok\n", ""));
    asked_for.write_all(b"at last").unwrap();
    drop(asked_for);
    assert_eq!(finish(patient), ran(0, "ok\n", ""));
    assert_eq!(sent(&sandbox), ["paused\none, two", "slow\nat last"]);
}

#[test]
fn stdin_with_a_byte_order_mark_is_decoded_and_any_other_encoding_is_named_as_the_cause() {
    let sandbox = Sandbox::new();
    let units = || "\u{feff}修复".encode_utf16();
    let little = Vec::from_iter(units().flat_map(u16::to_le_bytes));
    let big = Vec::from_iter(units().flat_map(u16::to_be_bytes));
    for bytes in ["\u{feff}修复".into(), little.clone(), big] {
        ask(&sandbox, &[]).ran_with(bytes).exits(0);
    }
    for (bytes, encoding) in
        [(&b"\xD0\xDE\xB8\xB4"[..], "UTF-8"), (b"caf\xE9", "UTF-8"), (&little[..5], "UTF-16")]
    {
        let stderr = ask(&sandbox, &["fix"]).ran_with(bytes).exits(2).stderr;
        assert!(stderr.contains(&format!("is not {encoding}")) && stderr.contains("iconv"));
    }
    assert_eq!(sent(&sandbox), ["修复"; 3]);
}
