//! Every surface shows the preview that the tool made, where the session runs.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use bingo_sdk::{Event, Part};
use serde_json::{Value, json};

use crate::acp::editor::Editor;
use crate::chat::bot::{ANN, Bot};
use crate::chat::telegram;
use crate::chat::world::{Who, World};
use crate::connect::connect;
use crate::copilot::request;
use crate::listen::Listening;
use crate::support::Sandbox;
use crate::tui::armed;

/// What a person must be shown of each call.
const SHOWN: [&[&str]; 3] = [
    &["-old line", "+new line"],
    &["-cat one", "-cat two", "+dog one", "+dog two", "It replaces all 2 matches."],
    &["touch made", "It keeps running in the background."],
];

fn call(name: &str, input: Value) -> Value {
    json!({"name": name, "input": input})
}

fn replies(sandbox: &Sandbox) -> Value {
    sandbox.write("a.txt", "old line\n");
    sandbox.write("b.txt", "cat one\ncat two\n");
    let edit =
        json!({"path": "b.txt", "old_string": "cat", "new_string": "dog", "replace_all": true});
    json!([
        {"tools": [call("read", json!({"path": "a.txt"}))]},
        {"tools": [call("write", json!({"path": "a.txt", "content": "new line\n"}))]},
        {"tools": [call("edit", edit)]},
        {"tools": [call("bash", json!({"command": "touch made", "background": true}))]},
        {"text": "Done."},
    ])
}

fn in_the_terminal() -> Vec<String> {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, replies(&sandbox), &[]);
    // The client's folder has files of the same names, which must not show.
    let elsewhere = sandbox.write(sandbox.root.join("elsewhere/a.txt"), "the client's own\n");
    let mut command = connect(&sandbox, &format!("ws://{}", server.address));
    command.arg("--cwd").arg(&sandbox.project);
    let mut tui = sandbox.pty(command.current_dir(elsewhere.parent().unwrap()), (80, 40));
    tui.wait_for(" mode").submit("go");
    let shown = ["Overwrite a.txt?", "Edit b.txt?", "Run this command?"].map(|title| {
        let screen = armed(tui.wait_for(title)).screen();
        tui.send("1");
        screen[screen.find(title).unwrap()..].to_owned()
    });
    shown.into()
}

fn in_an_editor() -> Vec<String> {
    let sandbox = Sandbox::new();
    let mut editor = Editor::open(&sandbox, replies(&sandbox), &[]);
    let prompt = editor.send("session/prompt", crate::acp::editor::text("go"));
    editor.response(prompt).unwrap();
    let marked = |mark, text: &Value| -> String {
        text.as_str().unwrap_or_default().lines().map(|line| format!("{mark}{line}\n")).collect()
    };
    let show = |it: &Value| {
        marked("-", &it["oldText"])
            + &marked("+", &it["newText"])
            + &marked("", &it["content"]["text"])
    };
    let asked = editor.asked("session/request_permission").into_iter();
    asked
        .map(|it| it["toolCall"]["content"].as_array().unwrap().iter().map(show).collect())
        .collect()
}

fn to_a_copilot_client() -> Vec<String> {
    let sandbox = Sandbox::new();
    let model = sandbox.script(replies(&sandbox));
    let mut command = sandbox.bingo();
    command.args(["--headless", "--stdio"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = command.current_dir(&sandbox.root).spawn().unwrap();
    let (mut input, mut output) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
    let mut send = |method, mut params: Value| {
        params["sessionId"] = "s".into();
        input.write_all(request(1, method, params).as_bytes()).unwrap();
    };
    send(
        "session.create",
        json!({"model": model, "workingDirectory": sandbox.project, "requestPermission": true}),
    );
    send("session.send", json!({"prompt": "go"}));
    let mut shown = Vec::new();
    while shown.len() < SHOWN.len() {
        let header = String::from_iter((&mut output).lines().take(2).map(Result::unwrap));
        let length = header.strip_prefix("Content-Length: ").unwrap().parse().unwrap();
        let message: Value = serde_json::from_reader((&mut output).take(length)).unwrap();
        let data = &message["params"]["event"]["data"];
        if let Some(asked) = data.get("permissionRequest") {
            shown.push(asked.to_string());
            let answer =
                json!({"requestId": data["requestId"], "result": {"kind": "approve-once"}});
            send("session.permissions.handlePendingPermissionRequest", answer);
        }
    }
    server.kill().unwrap();
    server.wait().unwrap();
    shown
}

fn in_a_chat() -> Vec<String> {
    let world = telegram::world();
    let mut bot = Bot::new(&world);
    bot.script(replies(&bot.sandbox));
    bot.start();
    world.say(Who::Ann, ANN, "go");
    let shown = ["Overwrite a.txt?", "Edit b.txt?", "Run this command?"].map(|title| {
        bot.asks(ANN, title, 4);
        let text = bot.shows(ANN, title).text;
        world.say(Who::Ann, ANN, "1");
        text
    });
    shown.into()
}

#[test]
fn every_surface_shows_the_same_change() {
    for (surface, questions) in [
        ("terminal", in_the_terminal()),
        ("editor", in_an_editor()),
        ("Copilot", to_a_copilot_client()),
        ("chat", in_a_chat()),
    ] {
        assert_eq!(questions.len(), SHOWN.len(), "{surface}");
        for (question, lines) in questions.iter().zip(SHOWN) {
            assert!(lines.iter().all(|line| question.contains(line)), "{surface}: {question}");
        }
    }
}

/// How many questions a run asked, and the result of each call.
fn unattended(sandbox: &Sandbox, calls: Value) -> (usize, Vec<String>) {
    let replies = json!([{"tools": calls}, {"text": "Done."}]);
    let frames = sandbox.print(replies, &["--output-format", "json", "go"]).frames();
    let asked = frames.iter().filter(|it| matches!(it.event, Event::InteractionOpened { .. }));
    let results = frames.iter().filter_map(|frame| match &frame.event {
        Event::ItemCompleted { item } => {
            Some(Part::plain_text(&item.call()?.output.as_ref()?.parts))
        }
        _ => None,
    });
    (asked.count(), results.collect())
}

fn edit(path: impl serde::Serialize, old: &str, new: &str) -> Value {
    call("edit", json!({"path": path, "old_string": old, "new_string": new}))
}

#[test]
fn a_call_that_cannot_succeed_fails_without_asking() {
    let sandbox = Sandbox::new();
    sandbox.write("a.txt", "one\n");
    let calls = json!([
        edit("a.txt", "two", "2"),
        edit("none.txt", "a", "b"),
        call("bash", json!({"command": " "}))
    ]);
    let (asked, results) = unattended(&sandbox, calls);
    assert_eq!(asked, 0);
    for (result, cause) in results.iter().zip(["is not in a.txt", "does not exist", "is empty"]) {
        assert!(result.contains(cause), "{result}");
    }
}

#[test]
fn a_preview_tells_the_model_nothing_of_a_file_that_it_may_not_read() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "PIN=1234\n");
    let outside = sandbox.write(sandbox.root.join("outside.txt"), "PIN=1234\n");
    let calls = json!([
        edit(".env", "PIN=9", "x"),
        edit(".env", "PIN=1", "x"),
        edit(&outside, "PIN=9", "x"),
        edit(&outside, "PIN=1", "x")
    ]);
    let (asked, results) = unattended(&sandbox, calls);
    assert_eq!(asked, 4);
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
}

#[test]
fn an_edit_is_previewed_after_the_one_before_it_in_the_reply() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("a.txt", "one\n");
    let replies = json!([{"tools": [edit("a.txt", "one", "two"), edit("a.txt", "two", "three")]}, {"text": "Done."}]);
    Editor::open(&sandbox, replies, &["--set", "rules.unverified-completion.enabled=false"])
        .prompt("go");
    assert_eq!(std::fs::read_to_string(file).unwrap(), "three\n");
}
