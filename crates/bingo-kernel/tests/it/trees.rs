//! What the sessions of a tree share: questions, permissions, interrupts, a budget and an end.

use bingo_sdk::*;
use serde_json::json;

use crate::doubles::Reply;
use crate::grove::{Grove, after, call, spawns, spawns_behind};
use crate::rig::{create, options};

fn asks(id: &str) -> Reply {
    call("change", json!({"gate": "ask", "id": id}))
}

/// The root `go` waits for `a`, which waits for `b`.
async fn nested(replies: &[Reply]) -> Grove {
    let mut grove =
        Grove::new(&[("go", &[spawns("a")]), ("a", &[spawns("b")]), ("b", replies)]).await;
    grove.run("go").await;
    grove
}

// Pitfall child-attribution.
#[tokio::test(start_paused = true)]
async fn a_child_is_a_session_with_a_fresh_context_whose_summary_alone_names_its_parent() {
    let mut grove = Grove::new(&[("go", &[spawns("a")]), ("a", &[Reply::says("Hi.")])]).await;
    grove.run("go").await;
    assert_eq!(grove.transcript("go"), "user: go\nagent: a said Hi.\nassistant: Done.");
    assert_eq!(grove.transcript("a"), "note: a\nassistant: Hi.");
    let (root, child) = (grove.id("go"), grove.id("a"));
    let item = grove.tree.root().items.iter().nth(1).unwrap().id;
    assert_eq!(grove.state("a").summary.parent, Some(Parent { session: root, item }));
    let journal = serde_json::to_string(&grove.store.frames(root)).unwrap();
    assert!(!journal.contains(&child.to_string()));
    assert!(grove.is_closed(child) && !grove.is_closed(root) && grove.tree.is_settled());
}

#[tokio::test(start_paused = true)]
async fn a_background_child_keeps_its_parent_open_and_wakes_it() {
    let slow = [after(5000, Reply::says("Late."))];
    let mut grove = Grove::new(&[("go", &[spawns_behind("a")]), ("a", &slow)]).await;
    grove.submit("go");
    grove.pause(100).await;
    assert!(grove.tree.root().turn.is_none() && !grove.tree.is_settled());
    grove.root.close().await;
    tokio::time::sleep(std::time::Duration::from_secs(10)).await;
    assert!(grove.is_closed(grove.id("go")) && grove.is_closed(grove.id("a")));
    assert!(grove.join().await.transcript("go").ends_with("note: a said Late.\nassistant: Done."));
}

// Pitfall child-prompt.
#[tokio::test(start_paused = true)]
async fn a_grandchilds_question_opens_on_the_root_and_names_it() {
    let mut grove = nested(&[asks("1"), call("look", json!({"ask": "Sure?", "id": "2"}))]).await;
    let asker = Some(Asker { session: grove.id("b"), name: "b".into() });
    assert_eq!(grove.tree.root().interactions[0].asker, asker);
    assert!(grove.tree.descendants().all(|state| state.interactions.is_empty()));
    grove.answer(Answer::Deny { reason: Some("Nobody is here.".into()) }).await;
    assert_eq!(grove.tree.root().interactions[0].asker, asker);
    grove.answer(Answer::Text { text: "Yes.".into() }).await;
    let transcript = grove.transcript("b");
    assert!(transcript.contains("Nobody is here.") && transcript.contains("Yes."), "{transcript}");
    assert!(grove.log() == "+2" && grove.tree.is_settled());
}

#[tokio::test(start_paused = true)]
async fn allowing_a_childs_call_for_the_session_is_a_rule_of_the_root_for_the_whole_tree() {
    let mut grove = nested(&[asks("1"), asks("2")]).await;
    grove.answer(Answer::AllowSession).await;
    assert_eq!(grove.log(), "+1 -1 +2 -2");
    assert_eq!(grove.tree.root().config.allow, Some(vec!["change".into()]));
    assert_eq!(grove.state("b").config.allow, None);
}

// Pitfall child-cancel.
#[tokio::test(start_paused = true)]
async fn stopping_a_child_ends_its_subtree_takes_back_its_questions_and_tells_the_parent() {
    let calls = [("look", json!({"ms": 60_000, "id": "1"})), ("look", json!({"gate": "ask"}))];
    let mut grove = nested(&[Reply::calls(&calls)]).await;
    assert_eq!(grove.tree.root().interactions.len(), 1);
    let child = grove.kernel.open(Selector::ById { id: grove.id("a") }, options()).await.unwrap();
    child.session.interrupt("stop".into(), Scope::Head);
    drop(child);
    grove.settle().await;
    assert!(grove.transcript("b").contains("[interrupted] look: stopped"));
    assert_eq!(
        grove.transcript("go"),
        "user: go\n[failed] agent: a did not finish\nassistant: Done."
    );
    assert!(grove.tree.root().interactions.is_empty());
    assert!(grove.is_closed(grove.id("a")) && grove.is_closed(grove.id("b")));
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_of_an_idle_root_halts_its_background_children() {
    let mut grove = Grove::new(&[("go", &[spawns_behind("a")]), ("a", &[Reply::hangs()])]).await;
    grove.run("go").await;
    grove.root.interrupt("stop".into(), Scope::Head);
    grove.settle().await;
    assert_eq!(grove.transcript("a"), "note: a\ninterrupted: user");
    assert!(grove.transcript("go").ends_with("note: a did not finish") && grove.tree.is_settled());
}

// Pitfall child-escalation.
#[tokio::test(start_paused = true)]
async fn a_child_has_no_more_permission_than_its_parent_whatever_it_asks_for() {
    let config = json!({"mode": "bypass", "allow": ["look"]});
    let replies = [call("change", json!({})), call("look", json!({"gate": "ask"}))];
    let go = [call("agent", json!({"name": "a", "config": config}))];
    let mut grove = Grove::new(&[("go", &go), ("a", &replies)]).await;
    grove.run("/plan").await;
    grove.run("go").await;
    assert!(grove.transcript("a").contains("change: Denied, and not run: plan mode"));
    assert_eq!((grove.tree.root().interactions.len(), grove.log()), (1, String::new()));
}

#[tokio::test(start_paused = true)]
async fn a_change_of_mode_on_the_root_holds_for_a_running_childs_next_call() {
    let write = |id| call("change", json!({"id": id}));
    let mut grove = nested(&[write("1"), after(60_000, write("2"))]).await;
    grove.submit("/plan");
    grove.pause(100_000).await;
    assert_eq!(grove.log(), "+1 -1");
    assert!(grove.transcript("b").contains("Denied, and not run: plan mode"));
}

// Pitfall child-runaway.
#[tokio::test(start_paused = true)]
async fn children_that_each_spawn_two_stop_at_the_limit_of_depth() {
    let two =
        |name| Reply::calls(&[("agent", json!({"name": name})), ("agent", json!({"name": name}))]);
    let levels = [("go", "a", 1), ("a", "b", 2), ("b", "c", 4), ("c", "d", 8)];
    let replies = levels.map(|(name, next, count)| (name, vec![after(5, two(next)); count]));
    let mut grove = Grove::new(&replies.each_ref().map(|(name, all)| (*name, &all[..]))).await;
    grove.run("go").await;
    assert_eq!(grove.tree.descendants().count(), 2 + 4 + 8);
    assert!(grove.transcript("c").contains("limit of 3 levels deep"));
}

// Pitfall child-runaway.
#[tokio::test(start_paused = true)]
async fn a_tree_has_one_budget_which_only_a_person_renews_and_its_usage_shows_live() {
    let endless = vec![after(100, call("look", json!({}))); 20];
    let roles = [("go", &[spawns_behind("a")][..]), ("a", &endless)];
    let limit = |script: &mut crate::doubles::Script| script.tuning.max_rounds = 5.try_into().ok();
    let mut grove = Grove::with(&roles, create(None), limit).await;
    grove.submit("go");
    tokio::time::sleep(std::time::Duration::from_millis(150)).await;
    grove.pause(10).await;
    assert!(grove.state("a").turn.is_some() && grove.state("a").summary.usage.total() > 0);
    grove.settle().await;
    assert_eq!(grove.requests(), 5);
    grove.run("more").await;
    assert_eq!(grove.requests(), 6);
}

#[tokio::test(start_paused = true)]
async fn the_seventeenth_running_child_is_refused_and_leaves_no_session() {
    let many = Reply::calls(&vec![("agent", json!({"name": "a"})); 17]);
    let slow = vec![after(100, Reply::says("Hi.")); 16];
    let mut grove = Grove::new(&[("go", &[many, spawns("b")]), ("a", &slow)]).await;
    grove.run("go").await;
    let transcript = grove.transcript("go");
    assert_eq!(transcript.matches("limit of 16 running").count(), 1);
    assert!(transcript.contains("b said Done."));
    assert_eq!(grove.kernel.list().await.unwrap().len(), 1 + 16 + 1);
}

#[tokio::test(start_paused = true)]
async fn a_rewind_undoes_the_writes_of_children_in_their_place_and_only_once() {
    let write = |path| call("change", json!({"write": path}));
    let done = Reply::says("Done.");
    let go = [spawns("early"), done, write("1"), spawns("a"), write("5")];
    let mut grove = Grove::new(&[
        ("go", &go),
        ("early", &[write("0")]),
        ("a", &[write("2"), spawns("b"), write("4")]),
        ("b", &[write("3")]),
    ])
    .await;
    let restored = |grove: &Grove| {
        let transcript = grove.transcript("go");
        transcript.lines().filter_map(|line| line.strip_prefix("Restored ")).collect::<String>()
    };
    for text in ["go", "again", "/rewind 2"] {
        grove.run(text).await;
    }
    assert_eq!(restored(&grove), "12345");
    grove.run("/rewind 1").await;
    assert_eq!(restored(&grove), "0");
}

#[tokio::test(start_paused = true)]
async fn a_rewind_is_refused_while_a_child_works() {
    let mut grove = Grove::new(&[("go", &[spawns_behind("a")]), ("a", &[Reply::hangs()])]).await;
    grove.run("go").await;
    grove.run("/rewind 1").await;
    assert_eq!(grove.refusal("/rewind 1"), Some(Code::Busy));
}

#[tokio::test(start_paused = true)]
async fn opening_a_grandchild_by_id_opens_its_ancestors_and_is_confined_by_them() {
    let mut grove = nested(&[Reply::says("Hi."), call("change", json!({}))]).await;
    grove.run("/plan").await;
    grove.root.close().await;
    let ids = ["go", "a", "b"].map(|title| grove.id(title));
    let child = grove.kernel.open(Selector::ById { id: ids[2] }, options()).await.unwrap();
    child.session.submit("more".into(), Input::text("more"));
    let mut grove = grove.join().await;
    grove.settle().await;
    assert!(grove.transcript("b").starts_with("note: b\nassistant: Hi.\nuser: more\n"));
    assert!(grove.transcript("b").contains("plan mode"));
    assert_eq!(ids.map(|id| grove.is_closed(id)), [false; 3]);
    drop(child);
    grove.settle().await;
    assert_eq!(ids.map(|id| grove.is_closed(id)), [false, true, true]);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_session_ends_and_deletes_its_subtree_and_no_more() {
    let mut grove = nested(&[Reply::hangs()]).await;
    grove.kernel.delete(grove.id("a")).await.unwrap();
    grove.settle().await;
    assert_eq!(grove.kernel.list().await.unwrap().len(), 1);
    assert!(grove.transcript("go").contains("a did not finish") && grove.tree.is_settled());

    let grove = nested(&[Reply::hangs()]).await;
    grove.kernel.delete(grove.id("go")).await.unwrap();
    assert_eq!(grove.kernel.list().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_lost_parent_stops_its_descendants_before_it_can_be_opened_again() {
    let mut grove = nested(&[call("look", json!({"ms": 60_000, "stubborn": true}))]).await;
    grove.store.fail_after(Some(0));
    grove.submit("/title Mine");
    grove.settle().await;
    grove.store.fail_after(None);
    let last = &grove.seen.last().unwrap().event;
    assert!(matches!(last, Event::Notice { code: Code::SessionLost, .. }));
    let mut again = grove.join().await;
    for title in ["a", "b"] {
        assert!(grove.store.hold(grove.id(title)).await.is_ok(), "{title} is still held");
    }
    again.settle().await;
    assert!(again.tree.is_settled());
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_the_parents_call_has_one_result_and_the_childs_question_is_gone() {
    let mut grove = nested(&[asks("1")]).await.crash().await;
    grove.settle().await;
    let call = grove.tree.root().items.iter().nth(1).unwrap();
    assert!(call.status == ItemStatus::Interrupted && call.call().unwrap().output.is_some());
    assert!(grove.tree.root().interactions.is_empty() && grove.tree.is_settled());
    assert_eq!((grove.tree.descendants().count(), grove.log()), (2, String::new()));
}
