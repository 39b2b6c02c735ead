//! One subscription to a whole tree.

use std::time::Duration;

use bingo_sdk::*;
use serde_json::json;
use tokio::time::sleep;

use crate::doubles::{Read, Reply, Script};
use crate::grove::{Grove, call, spawns, spawns_behind};
use crate::rig::{create, options};

fn tiny_buffer(script: &mut Script) {
    script.tuning.event_buffer_capacity = 2.try_into().unwrap();
}

fn durable(mut frames: Vec<Frame>) -> Vec<Frame> {
    frames.retain(|frame| frame.event.is_durable());
    frames
}

/// The child `done` has finished, and `live` is in the middle of a text.
async fn one_finished_and_one_live() -> Grove {
    let go = [spawns("done"), spawns_behind("live")];
    let mut grove =
        Grove::new(&[("go", &go), ("live", &[Reply::begins("So").then(Read::Hang)])]).await;
    grove.run("go").await;
    grove
}

#[tokio::test(start_paused = true)]
async fn later_descendants_come_from_their_first_frame_between_their_call_and_its_result() {
    let mut grove = Grove::new(&[("go", &[spawns("a")]), ("a", &[spawns("b")])]).await;
    grove.run("go").await;
    grove.root.close().await;
    grove.settle().await;
    let [go, a, b] = ["go", "a", "b"].map(|title| grove.id(title));
    for id in [go, a, b] {
        assert_eq!(durable(grove.seen_of(id)), grove.store.frames(id));
    }
    let mut order: Vec<_> = grove.seen.iter().map(|frame| frame.session).collect();
    order.dedup();
    assert_eq!(order, [go, a, b, a, go]);
}

// Pitfall child-attribution.
#[tokio::test(start_paused = true)]
async fn a_late_client_gets_a_live_child_whole_and_a_finished_ones_last_summary() {
    let grove = one_finished_and_one_live().await;
    let mut late = grove.join().await;
    late.settle().await;
    let done = grove.id("done");
    assert_eq!(late.seen_of(done), Vec::from_iter(grove.store.last_update(done).await.unwrap()));
    assert_eq!(late.transcript("live"), "note: live\n[running] assistant: So");
    late.assert_agrees(grove.id("live")).await;
    assert!(!late.tree.is_settled());
}

#[tokio::test(start_paused = true)]
async fn a_plain_client_sees_no_frame_of_a_child() {
    let mut grove = Grove::new(&[("go", &[spawns("a")])]).await;
    let id = grove.root.id();
    let plain = grove.kernel.open(Selector::ById { id }, options()).await.unwrap();
    grove.frames = plain.frames;
    grove.run("go").await;
    assert!(grove.tree.descendants().count() == 0 && grove.transcript("go").contains("a said"));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_client_is_healed_in_the_kernel() {
    let signal = |kind, payload| call("set", json!({"kind": kind, "payload": payload}));
    let live = [signal("kept", 1), signal("kept", 2), Reply::begins("So").then(Read::Hang)];
    let roles = [("go", &[spawns("done"), spawns("live")][..]), ("live", &live)];
    let mut grove = Grove::with(&roles, create(None), tiny_buffer).await;
    grove.submit("go");
    sleep(Duration::from_secs(1)).await;
    grove.settle().await;
    for id in ["go", "done", "live"].map(|title| grove.id(title)) {
        assert_eq!(durable(grove.seen_of(id)), grove.store.frames(id));
    }
    grove.assert_agrees(grove.id("go")).await;
    grove.assert_agrees(grove.id("live")).await;
    assert_eq!(grove.state("live").signals["agents"]["kept"], 2);
}

#[tokio::test(start_paused = true)]
async fn since_a_seq_brings_the_rest_of_the_root_and_every_descendant_whole() {
    let mut grove = one_finished_and_one_live().await;
    let journal = grove.store.frames(grove.id("go"));
    (grove.frames, grove.seen) = (grove.root.events_since(journal[4].seq), Vec::new());
    grove.settle().await;
    assert_eq!(durable(grove.seen_of(grove.id("go"))), journal[5..]);
    for id in ["done", "live"].map(|title| grove.id(title)) {
        assert_eq!(durable(grove.seen_of(id)), grove.store.frames(id));
    }
}

#[tokio::test(start_paused = true)]
async fn since_a_map_brings_only_what_each_session_lacks_even_in_another_process() {
    let grove = one_finished_and_one_live().await;
    let [go, done, live] = ["go", "done", "live"].map(|title| grove.id(title));
    let (mut cursors, journal) = (grove.tree.cursors(), grove.store.frames(done));
    cursors.insert(done, journal[2].seq);
    let mut grove = grove.crash().await;
    grove.frames = grove.root.tree_since(cursors);
    grove.settle().await;
    assert_eq!((grove.seen_of(done), grove.seen_of(live)), (journal[3..].to_vec(), Vec::new()));
    assert!(matches!(grove.seen_of(go)[0].event, Event::SessionUpdated { opened: true, .. }));
}

#[tokio::test(start_paused = true)]
async fn a_follow_up_continues_a_finished_childs_stream_with_no_gap() {
    let mut grove = Grove::new(&[("go", &[spawns("a")])]).await;
    grove.run("go").await;
    let (child, mut late) = (grove.id("a"), grove.join().await);
    late.settle().await;
    let follow_up = call("agent", json!({"name": "more", "to": child}));
    grove.parts.0.lock().unwrap().roles.insert("go".into(), [follow_up].into());
    grove.run("again").await;
    late.settle().await;
    assert_eq!(grove.transcript("a"), "note: a\nassistant: Done.\nnote: more\nassistant: Done.");
    assert!(grove.store.frames(child).ends_with(&durable(late.seen_of(child))));
    assert!(late.transcript("a").ends_with("note: more\nassistant: Done."));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_client_hears_of_a_lost_child_and_gets_its_untold_frames_in_its_next_life() {
    let roles = [("go", &[spawns("a")][..]), ("a", &[Reply::says("Hi."), Reply::hangs()])];
    let mut grove = Grove::with(&roles, create(None), tiny_buffer).await;
    grove.run("go").await;
    let id = grove.id("a");
    // The root stays "running" when the child goes, and so writes nothing to the failing store.
    let root = Selector::ById { id: grove.tree.root().summary.id };
    let root = grove.kernel.open(root, options()).await.unwrap();
    root.session.signal("p", "work", serde_json::json!({"kind": "progress"})).await.unwrap();
    let child = grove.kernel.open(Selector::ById { id }, options()).await.unwrap();
    child.session.submit("more".into(), Input::text("more"));
    sleep(Duration::from_secs(1)).await;
    grove.store.fail_after(Some(1));
    child.session.submit("title".into(), Input::text("/title a"));
    sleep(Duration::from_secs(1)).await;
    grove.store.fail_after(None);
    grove.settle().await;
    assert!(grove.tree.is_settled() && grove.state("a").turn.is_some());

    let _child = grove.kernel.open(Selector::ById { id }, options()).await.unwrap();
    grove.settle().await;
    assert_eq!(durable(grove.seen_of(id)), grove.store.frames(id));
    grove.assert_agrees(id).await;
}

#[tokio::test(start_paused = true)]
async fn the_replay_of_a_child_that_a_crash_cut_off_ends_in_its_loss_so_nobody_waits_for_it() {
    let grove = one_finished_and_one_live().await;
    let live = grove.id("live");
    let mut grove = grove.crash().await;
    grove.settle().await;
    grove.tree = TreeState::new(grove.tree.root().clone());
    grove.frames = grove.root.events_since(grove.tree.root().seq);
    grove.settle().await;
    let last = grove.seen_of(live).pop().unwrap().event;
    assert!(matches!(last, Event::Notice { code: Code::SessionLost, .. }));
    assert!(grove.state("live").turn.is_some() && grove.tree.is_settled());
}
