//! `bingo acp`, as an editor sees it.

mod bad_input;
mod calls;
mod conformance;
pub(crate) mod editor;

use bingo_sdk::{Body, Event, Part};
use bingo_store::testing::Postgres;
use serde_json::{Value, json};

use self::editor::{Editor, rounds, text};
use crate::imported::hooks::{assert_the_hooks_worked, usual_hooks, usual_work};
use crate::support::{Sandbox, fold};

const MESSAGE: &str = "agent_message_chunk";

#[test]
fn a_retry_says_that_the_text_before_it_is_withdrawn() {
    let replies = json!([{"text": "wrong wrong", "chunks": 4, "cut_after": 2}, {"text": "right"}]);
    let sandbox = Sandbox::new();
    let mut editor = Editor::open(&sandbox, replies, &[]);
    assert_eq!(editor.prompt("go"), "end_turn");
    let said = editor.said(MESSAGE);
    assert!(said.starts_with("wro") && said.ends_with("is withdrawn.\n\nright"), "{said}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn editors_share_a_session_on_postgresql() {
    let (sandbox, database) = (Sandbox::new(), Postgres::start());
    sandbox.configure(&format!("store.url = \"{}\"", database.url()));
    let mut first = Editor::open(&sandbox, rounds(&[]), &[]);
    assert_eq!(first.prompt("one"), "end_turn");
    let mut second = Editor::spawn(&sandbox, &[]);
    let mut listed = second.call("session/list", json!({"cwd": sandbox.project})).unwrap();
    second.session = listed["sessions"][0]["sessionId"].take();
    second.call("session/load", json!({"cwd": sandbox.project, "mcpServers": []})).unwrap();
    assert_eq!(second.said("user_message_chunk"), "one");
    assert_eq!(second.prompt("two"), "end_turn");
    first.until(|message| message["params"]["update"]["sessionUpdate"] == "user_message_chunk");
    assert_eq!(first.said("user_message_chunk"), "two");
    assert_eq!(database.psql("SELECT count(*) FROM bingo_sessions"), "1");
}

#[test]
fn each_way_to_stop_has_its_reason() {
    let look = json!({"tools": [{"name": "glob", "input": {"pattern": "*"}}]});
    for (reply, reason) in [
        (json!({"text": "cut", "finish": "length"}), "max_tokens"),
        (json!({"text": "no", "finish": "content_filter"}), "refusal"),
        (look, "max_turn_requests"),
    ] {
        let sandbox = Sandbox::new();
        let mut editor = Editor::open(&sandbox, json!([reply]), &["--max-rounds", "1"]);
        assert_eq!(editor.prompt("go"), reason);
    }
}

#[test]
fn a_prompt_in_a_paused_queue_goes_back_to_the_editor() {
    let wait = json!({"tools": [crate::support::bash("until [ -e open ]; do sleep 0.02; done")]});
    let replies = json!([wait, {"status": 401}, {"text": "Done."}]);
    let sandbox = Sandbox::new();
    let mut editor = Editor::open(&sandbox, replies, &["--permission-mode", "bypass"]);
    editor.send("session/prompt", text("one"));
    let queued = editor.send("session/prompt", text("two"));
    let journal = sandbox.journal_path(sandbox.sessions()[0]);
    crate::support::rpc::eventually(|| {
        sandbox.read(&journal).contains("queueChanged").then_some(())
    });
    sandbox.write("open", "");
    let refusal = editor.response(queued).unwrap_err().to_string();
    assert!(refusal.contains("did not run, since the queue is paused"), "{refusal}");
    assert_eq!(editor.prompt("three"), "end_turn");
}

#[test]
fn attachments_reach_the_model_and_are_never_expanded() {
    let sandbox = Sandbox::new();
    sandbox.write("secret", "hidden");
    let mut editor = Editor::open(&sandbox, rounds(&[]), &[]);
    let dot = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let blocks = json!([
        {"type": "resource", "resource": {"uri": "note:1", "text": "!touch ran @secret"}},
        {"type": "text", "text": " and "},
        {"type": "resource_link", "name": "a b", "uri": "file:///src/a%20b"},
        {"type": "image", "mimeType": "image/png", "data": dot},
    ]);
    editor.call("session/prompt", json!({"prompt": blocks})).unwrap();
    let state = fold(&sandbox.journal(sandbox.sessions()[0]));
    let Body::User { parts, .. } = &state.items.iter().next().unwrap().body else { panic!() };
    let resource = "<resource uri=\"note:1\">\n!touch ran @secret\n</resource>";
    let expected = format!("<note:1> and [/src/a b](file:///src/a%20b)\n{resource}\n[image]");
    assert_eq!(Part::plain_text(parts), expected);
    assert_eq!((editor.calls().len(), editor.updates("user_message_chunk").len()), (0, 0));
}

#[test]
fn commands_are_offered_and_show_their_output() {
    let sandbox = Sandbox::new();
    let mut editor = Editor::open(&sandbox, rounds(&[]), &[]);
    assert_eq!(editor.prompt("/mode plan"), "end_turn");
    assert!(editor.said(MESSAGE).contains("Mode set to plan."));
    assert_eq!(editor.updates("current_mode_update").last().unwrap()["currentModeId"], "plan");
    let offered = editor.updates("available_commands_update")[0]["availableCommands"].to_string();
    assert!(offered.contains(r#""name":"compact""#) && !offered.contains(r#""name":"new""#));

    let link = json!({"type": "resource_link", "name": "a", "uri": "file:///a"});
    let blocks = json!([{"type": "text", "text": "/title About"}, link]);
    editor.call("session/prompt", json!({"prompt": blocks})).unwrap();
    assert_eq!(editor.updates("session_info_update")[0]["title"], "About file:///a");
    assert_eq!(
        editor.call("session/prompt", text("/nonsense")).unwrap_err()["data"]["code"],
        "notFound"
    );
}

#[test]
fn a_new_session_is_announced_with_the_settings_of_the_flags() {
    let sandbox = Sandbox::new();
    let model = sandbox.script(rounds(&[]));
    let mut editor = Editor::spawn(&sandbox, &["--model", &model, "--permission-mode", "plan"]);
    let new = editor.new_session(&sandbox, json!([])).unwrap();
    assert_eq!(new["modes"]["currentModeId"], "plan");
    assert_eq!(new["configOptions"][1]["currentValue"], model);
}

#[test]
fn pickers_change_the_settings_and_leave_the_thread_alone() {
    let sandbox = Sandbox::new();
    let write = ("write", json!({"path": "a", "content": "x"}));
    let mut editor = Editor::open(&sandbox, rounds(&[write]), &[]);
    editor.call("session/set_mode", json!({"modeId": "edits"})).unwrap();
    let effort = json!({"configId": "effort", "value": "high"});
    let options = editor.call("session/set_config_option", effort).unwrap()["configOptions"].take();
    assert_eq!([&options[0]["currentValue"], &options[2]["currentValue"]], ["edits", "high"]);
    editor.call("session/set_mode", json!({"modeId": "wild"})).unwrap_err();
    editor
        .call("session/set_config_option", json!({"configId": "rewind", "value": "1"}))
        .unwrap_err();
    editor.prompt("go");
    assert_eq!((sandbox.read("a"), editor.said(MESSAGE)), ("x".into(), "Done.".into()));
    assert!(editor.asked("session/request_permission").is_empty());
}

#[test]
fn a_load_replays_more_than_a_snapshot_holds_and_the_plan() {
    let sandbox = Sandbox::new();
    let tasks =
        json!({"tasks": [{"text": "A", "status": "done"}, {"text": "B", "status": "doing"}]});
    let mut first =
        Editor::open(&sandbox, rounds(&[("tasks", tasks)]), &["--context-window", "9000000"]);
    let prompts = ["a", "b", "c"].map(|letter| letter.repeat(1_500_000));
    prompts.iter().for_each(|prompt| assert_eq!(first.prompt(prompt), "end_turn"));
    let entry = |text, status| json!({"content": text, "priority": "medium", "status": status});
    let plan = json!([entry("A", "completed"), entry("B", "in_progress")]);
    assert_eq!(first.updates("plan")[0]["entries"], plan);
    first.call("session/close", json!({})).unwrap();

    let mut second = Editor::spawn(&sandbox, &[]);
    let mut listed = second.call("session/list", json!({"cwd": sandbox.project})).unwrap();
    second.session = listed["sessions"][0]["sessionId"].take();
    second.call("session/load", json!({"cwd": sandbox.project, "mcpServers": []})).unwrap();
    assert!(second.said("user_message_chunk") == prompts.concat());
    assert_eq!(second.said(MESSAGE), first.said(MESSAGE));
    assert_eq!(second.updates("plan")[0]["entries"], plan);
    let statuses =
        |editor: &Editor| Value::from_iter(editor.calls().iter().map(|it| it["status"].clone()));
    assert_eq!(statuses(&second), statuses(&first));
}

#[test]
fn an_editor_that_leaves_in_a_turn_leaves_its_session_closed() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": "never whole", "chunks": 4, "stall_after": 2}]);
    let mut editor = Editor::open(&sandbox, replies, &[]);
    editor.send("session/prompt", text("go"));
    editor.until(|message| message["params"]["update"]["sessionUpdate"] == MESSAGE);
    assert_eq!(editor.leave(), Some(0));
    let last = sandbox.journal(sandbox.sessions()[0]).pop().unwrap();
    assert!(matches!(last.event, Event::SessionClosed { .. }), "{last:?}");
}

#[test]
fn a_second_editor_joins_and_the_first_sees_its_prompt() {
    let sandbox = Sandbox::new();
    let mut first = Editor::open(&sandbox, rounds(&[]), &[]);
    let mut second = Editor::spawn(&sandbox, &[]);
    second.session = first.session.clone();
    second.call("session/load", json!({"cwd": sandbox.project, "mcpServers": []})).unwrap();
    assert_eq!(second.prompt("from the second"), "end_turn");
    first.until(|message| message["params"]["update"]["sessionUpdate"] == MESSAGE);
    assert_eq!(first.said("user_message_chunk"), "from the second");
}

#[test]
fn a_formatter_a_guard_and_a_stop_hook_work() {
    let sandbox = usual_hooks("Stop");
    let mut editor = Editor::open(&sandbox, json!(usual_work()), &["--permission-mode", "bypass"]);
    assert_eq!(editor.prompt("go"), "end_turn");
    assert_the_hooks_worked(&sandbox);
}

#[test]
fn a_missing_key_has_the_code_on_which_editors_offer_a_login() {
    let sandbox = Sandbox::new();
    let session = json!({"cwd": sandbox.project, "mcpServers": []});
    let error = Editor::spawn(&sandbox, &[]).call("session/new", session).unwrap_err();
    assert_eq!(error["code"], -32000, "{error}");
}
