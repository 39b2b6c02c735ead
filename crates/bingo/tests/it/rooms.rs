//! Rooms, through the binary.

use bingo_sdk::{Body, Event, Frame, Origin, Outcome, Part, SessionId, TurnStatus, View};
use serde_json::{Value, json};

use crate::agents::{call, endings, notes, results, stored};
use crate::support::rpc::{Rpc, eventually};
use crate::support::{Sandbox, fold};

fn room(rpc: &mut Rpc, sandbox: &Sandbox, agents: &[&str]) -> SessionId {
    for name in agents {
        sandbox.write(format!(".agents/agents/{name}.md"), "---\ndescription: d\n---\nHelp.");
    }
    let spec = json!({"cwd": sandbox.project, "room": true, "key": "Design"});
    let room = rpc.open(json!({"kind": "create", "spec": spec})).summary.id;
    agents.iter().for_each(|name| post(rpc, room, &format!("/invite {name}")));
    room
}

fn post(rpc: &mut Rpc, room: SessionId, text: &str) {
    rpc.submit(room, text);
    assert_eq!(rpc.ack(text), Outcome::Applied);
}

fn notices(sandbox: &Sandbox, room: SessionId) -> Vec<String> {
    let notice = |frame: &Frame| match &frame.event.item()?.body {
        Body::User { parts, origin: Origin::System { .. } } => Some(Part::plain_text(parts)),
        _ => None,
    };
    stored(sandbox, room).iter().filter_map(notice).collect()
}

/// The inputs that people's posts gave a member.
fn wakes(sandbox: &Sandbox, member: SessionId) -> Vec<String> {
    let wake = |frame: &Frame| match &frame.event.item()?.body {
        Body::User { parts, origin: Origin::User { remote: true, .. } } => {
            Some(Part::plain_text(parts))
        }
        _ => None,
    };
    stored(sandbox, member).iter().filter_map(wake).collect()
}

fn told(sandbox: &Sandbox, text: &str) -> SessionId {
    let was_told = |id: &SessionId| wakes(sandbox, *id).iter().any(|wake| wake.contains(text));
    eventually(|| sandbox.sessions().into_iter().find(was_told))
}

fn roster(sandbox: &Sandbox, room: SessionId) -> String {
    let view = fold(&stored(sandbox, room)).extensions["rooms"]["roster"]["view"].clone();
    serde_json::from_value::<View>(view).unwrap().to_string()
}

fn act(action: &str, more: &str) -> Value {
    call("room", json!({"action": action, "room": "design", "name": more, "text": more}))
}

#[test]
fn an_invited_agent_is_woken_with_what_it_has_not_seen_and_its_answer_is_posted() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "Yes."}, {"text": "Again."}]), &[]);
    let room = room(&mut rpc, &sandbox, &["Zoë"]);
    for text in ["first, for me@zoë.org", "@ZOË, well?", "second", "and now, @zoë"] {
        post(&mut rpc, room, text);
    }
    eventually(|| (notes(&sandbox, room) == ["Yes.", "Again."]).then_some(()));
    let woken = wakes(&sandbox, told(&sandbox, "named as @Zoë"));
    assert!(woken.len() == 2 && woken[0].contains("first") && !woken[0].contains("second"));
    assert!(woken[1].contains("second") && !woken[1].contains("first"), "{woken:?}");
    assert_eq!(roster(&sandbox, room), "Member  Is\ntest    person\nZoë     agent");

    for refused in ["/invite zoë", "/invite nobody", "/dismiss nobody"] {
        rpc.submit(room, refused);
        assert!(matches!(rpc.ack(refused), Outcome::Rejected { .. }));
    }
    post(&mut rpc, room, "/dismiss @zoë");
    eventually(|| (!roster(&sandbox, room).contains("Zoë")).then_some(()));
}

#[test]
fn agents_that_answer_each_other_stop_at_the_cap_until_a_person_posts() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": "?"},
        {"when": "as @ann", "text": "@bob and @ann?"}, {"when": "as @bob", "text": "@ann?"}]);
    let mut rpc = Rpc::start(&sandbox, replies, &[]);
    let room = room(&mut rpc, &sandbox, &["ann", "bob"]);
    for round in 1..=2 {
        post(&mut rpc, room, &format!("@ann, round {round}"));
        rpc.until(|event| {
            matches!(event.item()?.body, Body::User { origin: Origin::System { .. }, .. })
                .then_some(())
        });
        assert_eq!(notes(&sandbox, room).len(), 13 * round);
        assert!(notices(&sandbox, room)[round - 1].contains("12 times"));
    }
}

#[test]
fn a_sessions_agent_joins_posts_is_woken_when_closed_and_leaves() {
    let sandbox = Sandbox::new();
    let replies = json!([act("post", "early"), act("join", "dev"), act("post", "hello"), {"text": "In."},
        act("read", ""), act("leave", ""), act("read", ""), {"text": "Out."}]);
    let model = sandbox.script(replies);
    let print = ["-p", "--output-format", "json", "--model", &model];
    sandbox.run(&[&print[..], &["go"]].concat()).exits(0);
    assert_eq!(sandbox.sessions().len(), 1, "joining needs leave");
    let member =
        sandbox.run(&[&print[..], &["--allow", "tool(room)", "go"]].concat()).exits(0).session();

    let mut rpc = Rpc::spawn(&sandbox, &[]).initialized();
    let room = rpc.open(json!({"kind": "byKey", "key": "design"})).summary.id;
    post(&mut rpc, room, "over to you, @Dev");
    eventually(|| (endings(&sandbox, member).len() == 2).then_some(()));
    let results = results(&sandbox, member);
    assert_eq!(
        Vec::from_iter(results.iter().map(|it| it.0)),
        [true, false, false, false, false, true]
    );
    assert!(results[3].1.contains("dev: hello\ntest (person): over to you"), "{results:?}");
    assert_eq!(notes(&sandbox, room), ["(joins)", "hello", "(leaves)"]);
    assert!(!roster(&sandbox, room).contains("dev"));
}

#[test]
fn a_crash_at_any_frame_after_a_post_wakes_and_answers_once() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": "Yes."}]);
    let mut rpc = Rpc::start(&sandbox, replies.clone(), &[]);
    let room = room(&mut rpc, &sandbox, &["ann"]);
    post(&mut rpc, room, "@ann well?");
    let is_settled = || {
        let state = fold(&stored(&sandbox, room));
        let kinds = state.extensions.get("rooms")?;
        let has_seen = kinds.get("roster")?["members"][1]["seen"].as_u64()? > 0;
        (has_seen && kinds.len() == 1 && !notes(&sandbox, room).is_empty()).then_some(())
    };
    eventually(is_settled);
    rpc.close_stdin().exit_code();
    let (child, journal) = (told(&sandbox, "well?"), sandbox.read(sandbox.journal_path(room)));
    let lines: Vec<_> = journal.split_inclusive('\n').collect();
    let posted = lines.iter().position(|line| line.contains("@ann well?")).unwrap();
    for cut in posted + 1..lines.len() {
        // The child's turn is stored, so the room had recorded by then that an answer was owed.
        let prefix = lines[..cut].concat();
        sandbox.write(sandbox.journal_path(room), &prefix);
        let mut rpc = Rpc::start(&sandbox, replies.clone(), &[]);
        rpc.reopen(room);
        if prefix.contains("owed:") {
            eventually(is_settled);
            assert_eq!(notes(&sandbox, room), ["Yes."], "cut at {cut}");
        } else {
            rpc.until(|event| {
                matches!(event, Event::Extension { payload: Value::Null, .. }).then_some(())
            });
        }
        rpc.close_stdin().exit_code();
        assert_eq!((wakes(&sandbox, child).len(), sandbox.sessions().len()), (1, 2));
    }
}

#[test]
fn a_kill_in_mid_answer_leaves_a_notice() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "…", "stall_after": 0}]), &[]);
    let room = room(&mut rpc, &sandbox, &["ann"]);
    post(&mut rpc, room, "@ann well?");
    let child = told(&sandbox, "well?");
    rpc.kill();
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "Yes."}]), &[]);
    rpc.reopen(room);
    assert!(eventually(|| notices(&sandbox, room).pop()).contains("ann gave no answer"));
    assert_eq!(wakes(&sandbox, child).len(), 1);
}

#[test]
fn print_waits_for_the_answers_to_its_post() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": "?"},
        {"when": "as @ann", "text": "Ask @bob."}, {"when": "as @bob", "text": "Yes."}]);
    let mut rpc = Rpc::start(&sandbox, replies.clone(), &[]);
    let room = room(&mut rpc, &sandbox, &["ann", "bob"]).to_string();
    rpc.close_stdin().exit_code();
    let model = sandbox.script(replies);
    let say = |text| {
        let mut bingo = sandbox.bingo();
        bingo.env("BINGO_MODEL", &model).args(["-p", "--resume", &room, text]);
        crate::support::Run::ran(&mut bingo).exits(0).stdout
    };
    assert_eq!([say("@ann well?"), say("thanks")], ["ann: Ask @bob.\nbob: Yes.\n", ""]);
}

#[test]
fn a_shutdown_just_after_a_post_loses_no_wake() {
    let (sandbox, replies) = (Sandbox::new(), json!([{"text": "Yes."}]));
    let mut rpc = Rpc::start(&sandbox, replies.clone(), &[]);
    let room = room(&mut rpc, &sandbox, &["ann"]);
    rpc.submit(room, "@ann well?");
    rpc.close_stdin().exit_code();
    let mut rpc = Rpc::start(&sandbox, replies, &[]);
    rpc.reopen(room);
    assert_eq!(wakes(&sandbox, told(&sandbox, "well?")).len(), 1);
    assert!(!notices(&sandbox, room).concat().contains("could not"));
}

#[test]
fn a_persons_post_renews_a_members_budget_and_its_failure_is_announced() {
    let sandbox = Sandbox::new();
    let replies = json!([act("join", "dev"), {"text": "In."}, {"text": "Here."}, {"status": 400}]);
    let mut rpc = Rpc::start(&sandbox, replies, &["--max-rounds", "2", "--allow", "tool(room)"]);
    let (room, member) = (room(&mut rpc, &sandbox, &[]), rpc.create(&sandbox));
    rpc.submit(member, "go");
    rpc.turn_end();
    post(&mut rpc, room, "@dev one");
    let ending = eventually(|| endings(&sandbox, member).get(1).cloned());
    assert!(matches!(ending, TurnStatus::Completed { .. }), "{ending:?}");
    post(&mut rpc, room, "@dev two");
    assert!(eventually(|| notices(&sandbox, room).pop()).contains("dev gave no answer: it failed"));
}

#[test]
fn a_members_paused_queue_holds_up_no_room_and_goes_on_with_a_later_post() {
    let sandbox = Sandbox::new();
    let wait = call("bash", json!({"command": "until [ -e open ]; do sleep 0.02; done"}));
    let replies = json!([wait, {"status": 401}, {"text": "Two."}, {"text": "Three."}]);
    let mut rpc = Rpc::start(&sandbox, replies, &["--permission-mode", "bypass"]);
    let room = room(&mut rpc, &sandbox, &["ann"]);
    post(&mut rpc, room, "@ann one");
    post(&mut rpc, room, "@ann two");
    let member = told(&sandbox, "one");
    eventually(|| fold(&stored(&sandbox, member)).queue.pop());
    sandbox.write("open", "");
    assert!(eventually(|| notices(&sandbox, room).pop()).contains("ann gave no answer: it failed"));
    let is_closed = |last: &Frame| matches!(last.event, Event::SessionClosed { .. });
    eventually(|| stored(&sandbox, member).pop().filter(is_closed));
    assert!(fold(&stored(&sandbox, member)).paused.is_some());

    post(&mut rpc, room, "@ann three");
    eventually(|| (notes(&sandbox, room) == ["Two.", "Three."]).then_some(()));
}

#[test]
fn dismissing_an_invited_agent_stops_it() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "…", "stall_after": 0}]), &[]);
    let room = room(&mut rpc, &sandbox, &["ann"]);
    post(&mut rpc, room, "@ann well?");
    post(&mut rpc, room, "/dismiss ann");
    let child = told(&sandbox, "well?");
    assert_eq!(eventually(|| endings(&sandbox, child).pop()), TurnStatus::Interrupted);
}
