//! Sub-agents, through the binary.

mod background;
mod named;

use bingo_sdk::{Body, Event, Frame, Origin, Part, SessionId, TurnStatus};
use serde_json::{Value, json};

use crate::commands::{User, write};
use crate::support::rpc::{Rpc, eventually};
use crate::support::{Sandbox, fold, frames};

pub(crate) fn call(name: &str, input: Value) -> Value {
    json!({"tools": [{"name": name, "input": input}]})
}

pub(crate) fn when(text: &str, mut reply: Value) -> Value {
    reply["when"] = text.into();
    reply
}

fn agent(prompt: &str) -> Value {
    json!({"name": "agent", "input": {"prompt": prompt}})
}

/// The whole lines of a journal that may be in use.
pub(crate) fn stored(sandbox: &Sandbox, session: SessionId) -> Vec<Frame> {
    let text = std::fs::read_to_string(sandbox.journal_path(session)).unwrap_or_default();
    let whole = text.split_once('\n').and_then(|(_, rest)| rest.rsplit_once('\n'));
    frames(whole.map_or("", |(whole, _)| whole))
}

/// Whether each finished call of a session failed, and what the model was told.
pub(crate) fn results(sandbox: &Sandbox, session: SessionId) -> Vec<(bool, String)> {
    let state = fold(&stored(sandbox, session));
    let outputs = state.items.iter().filter_map(|item| item.call()?.output.as_ref());
    outputs.map(|output| (output.is_error, Part::plain_text(&output.parts))).collect()
}

/// What agents have told a session.
pub(crate) fn notes(sandbox: &Sandbox, session: SessionId) -> Vec<String> {
    let note = |frame: &Frame| match &frame.event.item()?.body {
        Body::User { parts, origin: Origin::Agent { .. } } => Some(Part::plain_text(parts)),
        _ => None,
    };
    stored(sandbox, session).iter().filter_map(note).collect()
}

pub(crate) fn endings(sandbox: &Sandbox, session: SessionId) -> Vec<TurnStatus> {
    let ending = |frame: Frame| match frame.event {
        Event::TurnCompleted { status, .. } => Some(status),
        _ => None,
    };
    stored(sandbox, session).into_iter().filter_map(ending).collect()
}

/// Waits for a session that was told `text` by an agent.
pub(crate) fn told(sandbox: &Sandbox, text: &str) -> SessionId {
    let was_told = |id: &SessionId| notes(sandbox, *id).iter().any(|note| note.contains(text));
    eventually(|| sandbox.sessions().into_iter().find(was_told))
}

fn interrupt(rpc: &mut Rpc, session: SessionId) {
    let params = json!({"session": session, "intent": "stop", "scope": {"kind": "head"}});
    rpc.call("session/interrupt", params);
}

#[test]
fn the_first_request_of_a_plain_session_is_small_and_names_no_skill() {
    let sandbox = Sandbox::new();
    let config = fold(&sandbox.print(json!([{"text": "Hi."}]), &["hi"]).exits(0).frames()).config;
    let size = |names: &[&str]| {
        let tools = config.tools.iter().flat_map(|all| all.iter());
        json!(Vec::from_iter(tools.filter(|it| names.contains(&&*it.name)))).to_string().len()
    };
    assert!((1000..2000).contains(&size(&["agent", "room", "tasks"])));
    let agent = config.tools.iter().flat_map(|all| all.iter()).find(|it| it.name == "agent");
    assert_eq!(agent.unwrap().input_schema.get("required"), None, "stopping needs no prompt");
    let texts = config.system.iter().flat_map(|all| all.iter()).map(|section| &section.text);
    let request = json!([Vec::from_iter(texts), config.tools]).to_string();
    assert!(request.len() < 9500, "{}", request.len());
    assert!(!request.contains("skill") && !request.contains("named agent"), "{request}");
}

#[test]
fn children_answer_their_own_calls_and_none_of_their_text_is_the_roots() {
    let sandbox = Sandbox::new();
    let model = sandbox.script(json!([
        {"tools": [agent("/help one"), agent("!two"), agent("three"), agent("four"), agent(" ")]},
        {"text": "Root."},
        {"when": "/help one", "text": "Looking.", "tools": [{"name": "glob", "input": {"pattern": "*"}}]},
        {"when": "/help one", "text": "First."},
        {"when": "!two", "text": "Second."},
        {"when": "three", "status": 400},
        {"when": "four", "text": "Half", "finish": "length"},
    ]));
    assert_eq!(sandbox.run(&["-p", "--model", &model, "go"]).exits(0).stdout, "Root.\n");
    let results = results(&sandbox, sandbox.sessions()[0]);
    let expected = [
        (false, "First.\n\n["),
        (false, "Second."),
        (true, "it failed"),
        (true, "cut off"),
        (true, "empty"),
    ];
    assert_eq!(results.len(), expected.len());
    for ((failed, text), (fails, part)) in results.iter().zip(expected) {
        assert!(*failed == fails && text.contains(part) && !text.contains("Looking"), "{text}");
    }
    let child = fold(&stored(&sandbox, told(&sandbox, "/help one")));
    let is_input = |item: &&std::sync::Arc<bingo_sdk::Item>| matches!(item.body, Body::User { .. });
    assert_eq!(child.items.iter().filter(is_input).count(), 1);
}

#[test]
fn a_follow_up_reaches_ones_own_child_and_no_other_session() {
    let sandbox = Sandbox::new();
    let replies = json!([{"tools": [agent("job A")]}, {"text": "Ok."},
        {"when": "job A", "text": "One."}, {"when": "job A", "text": "Two."}]);
    let root = sandbox.print(replies, &["go"]).exits(0).session();
    let child = told(&sandbox, "job A");
    assert!(results(&sandbox, root)[0].1.contains(&child.to_string()));

    let again = json!([call("agent", json!({"prompt": "more", "id": child})), {"text": "Ok."}]);
    let stranger = sandbox.print(again.clone(), &["go"]).exits(0).session();
    assert!(results(&sandbox, stranger)[0].1.contains("you started no agent"));
    sandbox.print(again, &["--resume", &root.to_string(), "go on"]).exits(0);
    assert!(results(&sandbox, root)[1].1.starts_with("Two."));
    assert_eq!(notes(&sandbox, child), ["job A", "more"]);
}

#[test]
fn a_child_is_told_once_that_its_follow_up_was_rewound() {
    let sandbox = Sandbox::new();
    let script = |input: Value| {
        json!([call("agent", input), {"text": "Ok."}, {"when": "job A", "text": "One."},
            {"when": "job A", "tools": [write("x", "1")]}, {"when": "job A", "text": "Two."}])
    };
    let root = sandbox.print(script(json!({"prompt": "job A"})), &["go"]).exits(0).session();
    let (child, root) = (told(&sandbox, "job A"), root.to_string());
    for text in ["write", "/rewind", "again", "last"] {
        let arguments = ["--permission-mode", "edits", "--resume", &root, text];
        sandbox.print(script(json!({"prompt": text, "id": child})), &arguments).exits(0);
    }
    let notes = notes(&sandbox, child);
    assert!(notes[2].contains("rewound") && notes[2].ends_with("/x]\n\nagain"), "{notes:?}");
    assert_eq!([&notes[1], &notes[3]], ["write", "last"]);
}

fn grandchild_that(reply: Value) -> Value {
    json!([{"tools": [agent("job A")]}, {"text": "Root."},
        {"when": "job A", "tools": [agent("job B")]}, {"when": "job A", "text": "A."},
        when("job B", reply), {"when": "job B", "text": "B."}])
}

#[test]
fn a_grandchilds_question_is_labelled_at_the_root_and_its_write_is_rewound() {
    let sandbox = Sandbox::new();
    let mut user = User::new(&sandbox, grandchild_that(json!({"tools": [write("x", "1")]})), &[]);
    user.rpc.submit(user.session, "go");
    let question = user.rpc.until(|event| match event {
        Event::InteractionOpened { interaction } => Some(interaction),
        _ => None,
    });
    assert_eq!(question.asker.unwrap().name, "job B");
    user.rpc.call(
        "session/answer",
        json!({"session": user.session, "intent": "yes",
        "interaction": question.id, "answer": {"kind": "allowOnce"}, "activation": "keyboard"}),
    );
    user.rpc.turn_end();
    assert_eq!(sandbox.read("x"), "1");
    assert!(user.say("/agents").contains("job B"));
    user.say("/rewind");
    assert!(!sandbox.project.join("x").exists());
}

#[test]
fn a_grandchild_cannot_write_with_nobody_to_ask_or_under_plan_mode() {
    for mode in ["ask", "plan"] {
        let sandbox = Sandbox::new();
        let replies = grandchild_that(json!({"tools": [write("x", "1")]}));
        sandbox.print(replies, &["--permission-mode", mode, "go"]).exits(0);
        assert!(results(&sandbox, told(&sandbox, "job B"))[0].0);
        assert!(!sandbox.project.join("x").exists());
    }
}

#[test]
fn an_interrupt_ends_the_subtree_and_its_processes_and_the_parent_is_told() {
    let sandbox = Sandbox::new();
    let replies =
        grandchild_that(call("bash", json!({"command": "echo $$ > pid; exec sleep 300"})));
    let mut user = User::new(&sandbox, replies, &["--permission-mode", "bypass"]);
    user.rpc.submit(user.session, "go");
    user.rpc.until(|event| match event {
        Event::ItemDelta { data, .. } => data.contains("bash echo").then_some(()),
        _ => None,
    });
    let pid: u32 = eventually(|| {
        std::fs::read_to_string(sandbox.project.join("pid")).ok()?.trim().parse().ok()
    });
    interrupt(&mut user.rpc, user.session);
    assert_eq!(user.rpc.turn_end(), TurnStatus::Interrupted);
    for session in sandbox.sessions() {
        eventually(|| (endings(&sandbox, session) == [TurnStatus::Interrupted]).then_some(()));
    }
    assert!(results(&sandbox, user.session)[0].1.to_lowercase().contains("interrupted"));
    let stat = format!("/proc/{pid}/stat");
    eventually(|| {
        (!std::fs::read_to_string(&stat).is_ok_and(|it| !it.contains(") Z"))).then_some(())
    });
}

#[test]
fn children_that_each_start_two_stop_at_the_depth_limit_or_the_budget() {
    let (two, usage) = ([agent("split"), agent("split")], json!({"input": 100}));
    let replies = json!([{"tools": two, "usage": usage}, {"text": "Root.", "usage": usage},
        {"when": "split", "tools": two, "usage": usage}, {"when": "split", "text": "Ok.", "usage": usage}]);
    let sandbox = Sandbox::new();
    let mut user = User::new(&sandbox, replies.clone(), &[]);
    user.say("go");
    let sessions = sandbox.sessions();
    assert_eq!(sessions.len(), 1 + 2 + 4 + 8);
    let all = sessions.iter().flat_map(|id| results(&sandbox, *id));
    assert_eq!(all.filter(|(_, text)| text.contains("3 levels deep")).count(), 16);
    let usage = user.say("/usage");
    assert!(usage.contains("3,000") && usage.contains("2,800"), "{usage}");

    let sandbox = Sandbox::new();
    sandbox.print(replies, &["--max-rounds", "4", "go"]).exits(1);
    let frames = sandbox.sessions().into_iter().flat_map(|id| stored(&sandbox, id));
    assert_eq!(frames.filter(|it| matches!(it.event, Event::TurnUsage { .. })).count(), 4);
}

#[test]
fn after_a_kill_in_mid_child_the_call_has_one_honest_result() {
    let sandbox = Sandbox::new();
    let mut user =
        User::new(&sandbox, grandchild_that(json!({"text": "…", "stall_after": 0})), &[]);
    user.rpc.submit(user.session, "go");
    told(&sandbox, "job B");
    user.rpc.kill();
    sandbox.print(json!([{"text": "Back."}]), &["--continue", "go on"]).exits(0);
    let results = results(&sandbox, user.session);
    assert!(
        matches!(&results[..], [(true, text)] if text.contains("outcome unknown")),
        "{results:?}"
    );
}
