//! What observers see, how their gates judge, and what happens when they fail.

use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::*;
use serde_json::json;
use tokio::time::sleep;

use crate::doubles::Reply;
use crate::rig::Rig;
use crate::watcher::{Notes, Watcher};

fn change() -> Reply {
    Reply::calls(&[("change", json!({"say": "ok"}))])
}

/// It was last asked just before the turn's closing summary and its end.
#[track_caller]
fn assert_saw_all(watcher: &Watcher, rig: &Rig) {
    let journal = rig.journal();
    assert_eq!(watcher.notes().seen, journal[..journal.len() - 2]);
}

#[tokio::test(start_paused = true)]
async fn each_durable_frame_is_seen_once_and_from_the_first_after_a_resume_or_a_crash() {
    let (mut rig, watcher) = Watcher::rig(Notes::default(), [change()]).await;
    rig.run("a").await;
    assert_saw_all(&watcher, &rig);
    let mut rig = rig.restart().await;
    rig.run("b").await;
    assert_saw_all(&watcher, &rig);
    let mut rig = rig.crash().await;
    rig.run("c").await;
    assert_saw_all(&watcher, &rig);
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_in_the_middle_of_catching_up_skips_and_repeats_nothing() {
    let (mut rig, watcher) = Watcher::rig(Notes::default(), [change()]).await;
    rig.run("a").await;
    // A session that has been compacted is read from the store a second time.
    rig.run("/compact").await;
    let stored = rig.journal().len();
    let mut rig = rig.restart().await;
    rig.store.slow_down(|| sleep(Duration::from_millis(10)));
    rig.submit("b");
    sleep(Duration::from_millis(55)).await;
    rig.session.interrupt("stop".into(), Scope::Head);
    rig.settle().await;
    assert!((1..stored).contains(&watcher.notes().seen.len()));
    rig.run("c").await;
    assert_eq!(rig.ends(), ["end", "interrupted", "end"]);
    assert_saw_all(&watcher, &rig);
}

#[tokio::test(start_paused = true)]
async fn catching_up_on_the_frames_kept_from_opening_can_be_interrupted_too() {
    let (rig, watcher) = Watcher::rig(Notes::default(), []).await;
    rig.script().tuning.snapshot_bytes = usize::MAX;
    let mut rig = rig.restart().await;
    for number in 0..600 {
        rig.run(&format!("/show {number}")).await;
    }
    let stored = rig.journal().len();
    let mut rig = rig.restart().await;
    rig.submit("a");
    while watcher.notes().seen.is_empty() {
        tokio::task::yield_now().await;
    }
    rig.session.interrupt("stop".into(), Scope::Head);
    rig.settle().await;
    assert!(watcher.notes().seen.len() < stored);
    rig.run("b").await;
    assert_eq!(rig.ends(), ["interrupted", "end"]);
    assert_saw_all(&watcher, &rig);
}

#[tokio::test(start_paused = true)]
async fn frames_that_overflow_the_unread_buffer_are_read_from_the_store() {
    let (mut rig, watcher) = Watcher::rig(Notes::default(), []).await;
    rig.run("a").await;
    let before = rig.journal().len();
    for number in 0..600 {
        rig.run(&format!("/show {number}")).await;
    }
    assert!(rig.journal().len() - before > 1024 && watcher.notes().seen.len() < before);
    rig.run("b").await;
    assert_saw_all(&watcher, &rig);
}

#[tokio::test(start_paused = true)]
async fn a_reaction_that_hangs_or_panics_is_reported_and_the_turn_goes_on() {
    let hangs = (Notes { hangs: &["react"], ..Notes::default() }, "did not answer within 10 s");
    let panics = (Notes { panics: &["react"], ..Notes::default() }, "panicked: no react");
    for (notes, warning) in [hangs, panics] {
        let (mut rig, _) = Watcher::rig(notes, [change()]).await;
        rig.run("a").await;
        assert_eq!(rig.transcript(), "user: a\nchange: ok\nassistant: Done.");
        assert!(rig.warnings().contains(&format!("the observer `watcher` {warning}")));
    }
}

#[tokio::test(start_paused = true)]
async fn the_gate_of_an_observer_that_fails_asks_and_names_itself() {
    let panics = |panics| Notes { panics, ..Notes::default() };
    for (notes, reason) in [
        (panics(&["see"]), "the gate `watcher` cannot judge: watcher panicked: no see"),
        (panics(&["gates"]), "the observer `watcher` panicked: no gates"),
        (panics(&["judge"]), "the gate `watcher` panicked: no judge"),
        (Notes { hangs: &["judge"], ..Notes::default() }, "the gate `watcher` did not answer"),
    ] {
        let (mut rig, _) = Watcher::rig(notes, [change()]).await;
        rig.run("a").await;
        assert!(json!(rig.view.interactions).to_string().contains(reason), "{reason}");
        assert!(rig.script().log.is_empty());
        rig.answer("yes", Answer::AllowOnce);
        rig.settle().await;
        assert_eq!((rig.ends(), rig.script().log.len()), (vec!["end".into()], 2));
    }
}

#[tokio::test(start_paused = true)]
async fn an_observer_that_panics_over_a_frame_does_not_blind_the_others() {
    let broken = Watcher::new(Notes { name: "broken", panics: &["see"], ..Notes::default() });
    let acts = vec![(Moment::BeforeRequest, Act::Note("Hi".into()))];
    let sound = Watcher::new(Notes { acts, ..Notes::default() });
    let plugins = [&broken, &sound].map(|it| Arc::new(it.clone()) as Arc<dyn Plugin>);
    let mut rig = Rig::with([], |it| it.more_plugins = plugins.into()).await;
    rig.run("a").await;
    assert_eq!(rig.last_request(), "user: a\nnote: Hi");
    assert_saw_all(&sound, &rig);
    assert!(broken.notes().moments.is_empty() && rig.warnings().contains("broken panicked"));
}

#[tokio::test(start_paused = true)]
async fn an_objection_is_journaled_on_its_call_before_the_question_and_outlasts_a_crash() {
    for (verdict, denies, reason) in [("ask", false, "sure?"), ("deny", true, "no")] {
        let reply = Reply::calls(&[("change", json!({"watcher": verdict, "gate": "ask"}))]);
        let (mut rig, _) = Watcher::rig(Notes::default(), [reply]).await;
        rig.run("a").await;
        assert_eq!(rig.view.interactions.is_empty(), denies);
        let rig = rig.crash().await;
        let objection = Objection {
            gate: "watcher".into(),
            denies,
            reason: reason.into(),
            remedies: Vec::new(),
        };
        assert_eq!(rig.first_call().objections, [objection]);
        assert!(rig.script().log.is_empty());
    }
}
