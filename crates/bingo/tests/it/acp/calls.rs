//! Tool calls, and the questions that they ask.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use serde_json::json;

use super::editor::{Editor, choose, rounds, text};
use crate::support::Sandbox;
use crate::support::rpc::eventually;

const PERMISSION: &str = "session/request_permission";

#[test]
fn a_diff_holds_the_whole_file_when_asked_when_done_and_when_loaded() {
    let sandbox = Sandbox::new();
    let replies = rounds(&[
        ("write", json!({"path": "a", "content": "one\ntwo\n"})),
        ("edit", json!({"path": "a", "old_string": "two", "new_string": "二"})),
    ]);
    let mut editor = Editor::open(&sandbox, replies, &[]);
    editor.prompt("go");
    editor.call("session/load", json!({"cwd": sandbox.project, "mcpServers": []})).unwrap();
    let path = sandbox.project.join("a");
    let diff = |old, new| json!({"type": "diff", "path": path, "oldText": old, "newText": new});
    let created = json!({"type": "diff", "path": path, "newText": "one\ntwo\n"});
    let diffs = [created, diff("one\ntwo\n", "one\n二\n")];
    let (calls, asked) = (editor.calls(), editor.asked(PERMISSION));
    for (at, diff) in diffs.iter().enumerate() {
        assert_eq!(asked[at]["toolCall"]["content"][0], *diff);
        assert_eq!([&calls[at]["content"], &calls[at + 2]["content"]], [&json!([diff]); 2]);
        assert_eq!(calls[at]["locations"], json!([{"path": path}]));
    }
    assert_eq!([&calls[1]["kind"], &calls[1]["title"]], ["edit", "edit a"]);
}

#[test]
fn output_shows_while_a_command_runs_and_a_cancel_ends_it() {
    let sandbox = Sandbox::new();
    let bash = ("bash", json!({"command": "echo $((40 + 2))-so-far; sleep 600"}));
    let mut editor = Editor::open(&sandbox, rounds(&[bash]), &[]);
    let prompt = editor.send("session/prompt", text("go"));
    editor.until(|it| it["params"]["update"]["content"].to_string().contains("42-so-far"));
    assert_eq!(editor.calls()[0]["status"], "in_progress");
    editor.send("session/cancel", json!({}));
    assert_eq!(editor.response(prompt).unwrap()["stopReason"], "cancelled");
    assert_eq!(editor.calls()[0]["status"], "failed");
}

#[test]
fn a_cancel_takes_back_an_open_question() {
    let sandbox = Sandbox::new();
    let mut editor =
        Editor::open(&sandbox, rounds(&[("bash", json!({"command": "touch a"}))]), &[]);
    let prompt = editor.send("session/prompt", text("go"));
    let question = editor.until(|message| message["method"] == PERMISSION);
    editor.send("session/cancel", json!({}));
    assert_eq!(editor.response(prompt).unwrap()["stopReason"], "cancelled");
    assert_eq!(editor.asked("$/cancel_request")[0]["requestId"], question["id"]);
    assert!(!sandbox.project.join("a").exists());
}

#[test]
fn only_an_offered_yes_allows_and_one_for_the_session_is_kept() {
    for (option, questions, runs) in [("allowSession", 1, true), ("yes", 2, false)] {
        let sandbox = Sandbox::new();
        let touch = ("bash", json!({"command": "touch a"}));
        let mut editor = Editor::open(&sandbox, rounds(&[touch.clone(), touch]), &[]);
        editor.answer = choose(option);
        editor.prompt("go");
        assert_eq!(editor.asked(PERMISSION).len(), questions);
        assert_eq!(sandbox.project.join("a").exists(), runs);
    }
}

#[test]
fn a_sub_agent_asks_about_a_call_that_the_editor_has_seen() {
    let sandbox = Sandbox::new();
    let replies = json!([
        {"when": "errand", "tools": [{"name": "bash", "input": {"command": "touch a"}}]},
        {"when": "errand", "text": "Touched."},
        {"tools": [{"name": "agent", "input": {"prompt": "errand"}}]},
        {"text": "Done."},
    ]);
    let mut editor = Editor::open(&sandbox, replies, &[]);
    assert_eq!(editor.prompt("go"), "end_turn");
    let (calls, asked) = (editor.calls(), editor.asked(PERMISSION));
    assert_eq!(asked[0]["toolCall"]["toolCallId"], calls[1]["toolCallId"]);
    assert!(asked[0]["toolCall"]["title"].as_str().unwrap().ends_with(": touch a"));
    assert!(sandbox.project.join("a").exists());
    assert_eq!(editor.said("agent_message_chunk"), "Done.");
}

#[test]
fn a_question_is_a_form_or_else_a_choice_or_else_declined() {
    let form = json!({"action": "accept", "content": {"answer": "mauve"}});
    for (capabilities, choices, answer, told) in [
        (json!({"elicitation": {"form": {}}}), json!([]), form, "mauve"),
        (json!({}), json!(["red", "teal"]), choose("1"), "teal"),
        (json!({}), json!([]), json!(null), "cannot show an open question"),
    ] {
        let sandbox = Sandbox::new();
        let model =
            sandbox.script(rounds(&[("ask", json!({"question": "Hue?", "choices": choices}))]));
        let mut editor = Editor::spawn(&sandbox, &["--model", &model]);
        editor.call("initialize", json!({"clientCapabilities": capabilities})).unwrap();
        editor.new_session(&sandbox, json!([])).unwrap();
        editor.answer = answer;
        editor.prompt("go");
        let shown = editor.calls()[0]["content"].to_string();
        assert!(shown.contains(told), "{shown}");
    }
}

#[test]
fn an_editor_that_allows_everything_makes_no_choice_for_the_user() {
    let sandbox = Sandbox::new();
    let ask = ("ask", json!({"question": "Drop the table?", "choices": ["yes", "no"]}));
    let mut editor = Editor::open(&sandbox, rounds(&[ask]), &[]);
    editor.answer = choose("inAMessage");
    editor.prompt("go");
    assert_eq!(editor.asked(PERMISSION)[0]["options"][0]["optionId"], "inAMessage");
    let told = editor.calls()[0]["content"].to_string();
    assert!(told.contains("ask in your reply"), "{told}");
}

#[test]
fn the_editors_mcp_server_serves_only_the_session_that_brought_it() {
    let sandbox = Sandbox::new();
    let mut editor = Editor::open(&sandbox, rounds(&[("mcp__m__env", json!({}))]), &[]);
    let plain = editor.session.clone();
    let mock = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/mcp/mock.py");
    let env = json!([{"name": "FROM_EDITOR", "value": "1"}]);
    let server = json!({"name": "m", "command": "python3", "args": [mock, "plain"], "env": env});
    editor.new_session(&sandbox, json!([server])).unwrap();
    editor.prompt("go");
    editor.session = plain;
    editor.prompt("go");
    let calls = editor.calls();
    assert!(calls[0]["content"].to_string().contains("FROM_EDITOR"), "{}", calls[0]);
    assert_eq!(calls[1]["status"], "failed");
}

#[test]
fn an_http_mcp_server_gets_the_editors_headers() {
    let (sandbox, listener) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut editor = Editor::open(&sandbox, rounds(&[]), &[]);
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let headers = json!([{"name": "X-Editor", "value": "yes"}]);
    let server = json!({"type": "http", "name": "h", "url": url, "headers": headers});
    editor.new_session(&sandbox, json!([server])).unwrap();
    editor.send("session/prompt", text("go"));
    listener.set_nonblocking(true).unwrap();
    let (stream, _) = eventually(|| listener.accept().ok());
    stream.set_nonblocking(false).unwrap();
    let mut head =
        BufReader::new(stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty());
    assert!(head.any(|line| line.eq_ignore_ascii_case("x-editor: yes")));
}
