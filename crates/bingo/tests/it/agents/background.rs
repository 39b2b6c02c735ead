//! Children that outlast their call.

use super::*;

fn background(prompt: &str) -> Value {
    call("agent", json!({"prompt": prompt, "background": true}))
}

fn stalled() -> Value {
    json!([background("job A"), {"text": "Started."},
        when("job A", background("job B")), {"when": "job A", "text": "Waiting."},
        {"when": "job B", "text": "…", "stall_after": 0}])
}

/// A root whose idle child waits for a grandchild that never ends.
fn waiting(sandbox: &Sandbox) -> (User, SessionId) {
    let mut user = User::new(sandbox, stalled(), &[]);
    user.say("go");
    let child = told(sandbox, "job A");
    eventually(|| endings(sandbox, child).pop());
    (user, child)
}

#[test]
fn an_end_wakes_the_parent_and_a_call_waits_for_the_whole_subtree() {
    let sandbox = Sandbox::new();
    let replies = json!([{"tools": [agent("job A")]}, {"text": "Root."},
        when("job A", background("job B")), {"when": "job A", "text": "Waiting."},
        {"when": "job B", "text": "B is done.", "chunks": 2, "delay_ms": 200}]);
    let root = sandbox.print(replies, &["go"]).exits(0).session();
    let child = told(&sandbox, "job A");
    assert!(notes(&sandbox, child)[1].ends_with("has finished:\nB is done."));
    assert!(fold(&stored(&sandbox, child)).extensions.is_empty());
    let ended = |id| stored(&sandbox, id).iter().rfind(|it| it.event.item().is_some()).unwrap().ts;
    assert!(ended(child) <= ended(root));
}

#[test]
fn print_waits_for_a_background_child_and_its_failure_wakes_the_parent() {
    let sandbox = Sandbox::new();
    let replies = json!([background("job A"), {"text": "Started."},
        {"when": "job A", "text": "No.", "chunks": 2, "delay_ms": 200, "finish": "content_filter"}]);
    let root = sandbox.print(replies, &["go"]).exits(0).session();
    assert!(notes(&sandbox, root)[0].contains("it refused"));
    let state = fold(&stored(&sandbox, root));
    assert!(matches!(state.items.iter().last().unwrap().body, Body::Assistant { .. }));
}

#[test]
fn an_interrupted_child_is_noted_and_starts_no_turn() {
    let sandbox = Sandbox::new();
    let (mut user, child) = waiting(&sandbox);
    assert!(user.say("/agents").contains("working"));
    interrupt(&mut user.rpc, user.session);
    assert_eq!(
        told(&sandbox, &format!("{child} did not finish: it was interrupted")),
        user.session
    );
    assert!(fold(&stored(&sandbox, user.session)).turn.is_none());
    assert_eq!((endings(&sandbox, user.session).len(), endings(&sandbox, child).len()), (1, 1));
}

#[test]
fn the_model_can_stop_a_child_and_cannot_give_a_busy_one_more() {
    let sandbox = Sandbox::new();
    let (mut user, child) = waiting(&sandbox);
    let more = call("agent", json!({"prompt": "more", "id": child}));
    let stop = call("agent", json!({"id": child, "stop": true}));
    user.say(&format!("/model {}", sandbox.script(json!([more, stop, stop, {"text": "Ok."}]))));
    user.say("stop it");
    let results = results(&sandbox, user.session);
    for (at, part) in [(1, "still working"), (2, "has stopped"), (3, "already ended")] {
        assert!(results[at].1.contains(part), "{results:?}");
    }
    assert_eq!(endings(&sandbox, told(&sandbox, "job B")), [TurnStatus::Interrupted]);
}

#[test]
fn a_child_that_a_kill_took_is_noted_as_lost_once() {
    let sandbox = Sandbox::new();
    let (mut user, child) = waiting(&sandbox);
    user.rpc.kill();
    for _ in 0..2 {
        let mut rpc = Rpc::start(&sandbox, stalled(), &[]);
        rpc.reopen(user.session);
        eventually(|| fold(&stored(&sandbox, user.session)).extensions.is_empty().then_some(()));
        rpc.close_stdin().exit_code();
    }
    let notes = notes(&sandbox, user.session);
    assert!(
        matches!(&notes[..], [note] if note.contains(&format!("{child} was lost"))),
        "{notes:?}"
    );
    assert_eq!(endings(&sandbox, user.session).len(), 1);
}

#[test]
fn a_fork_is_told_that_the_child_is_not_its_own() {
    let sandbox = Sandbox::new();
    let (mut user, child) = waiting(&sandbox);
    let fork = sandbox.run(&["sessions", "fork", &user.session.to_string()]).exits(0).stdout;
    let fork = fork.trim().parse().unwrap();
    user.rpc.reopen(fork);
    let note = eventually(|| notes(&sandbox, fork).pop());
    assert!(note.contains(&format!("{child} belongs to the session that this one was forked")));
}

#[test]
fn a_long_answer_keeps_its_start_and_its_end() {
    let sandbox = Sandbox::new();
    let answer = format!("First.{}Last.", "é".repeat(40_000));
    let replies = json!([background("job A"), {"text": "Ok."}, {"when": "job A", "text": answer}]);
    let root = sandbox.print(replies, &["go"]).exits(0).session();
    let note = &notes(&sandbox, root)[0];
    assert!(note.contains("First.") && note.ends_with("Last.") && note.len() < 33 << 10);
}

#[test]
fn a_child_and_its_parent_are_told_that_its_command_ends_with_it() {
    for is_background in [false, true] {
        let sandbox = Sandbox::new();
        let serve = call("bash", json!({"command": "echo up; sleep 300", "background": true}));
        let replies = json!([call("agent", json!({"prompt": "job A", "background": is_background})),
            {"text": "Ok."}, when("job A", serve), {"when": "job A", "text": "It is up."}]);
        let root =
            sandbox.print(replies, &["--permission-mode", "bypass", "go"]).exits(0).session();
        assert!(results(&sandbox, told(&sandbox, "job A"))[0].1.contains("killed as soon as you"));
        let news = notes(&sandbox, root).pop().unwrap_or(results(&sandbox, root).remove(0).1);
        assert!(
            news.contains("[Stopped when") && news.ends_with("(echo up; sleep 300)]"),
            "{news}"
        );
    }
}
