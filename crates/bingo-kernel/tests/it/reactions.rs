//! What the kernel does at an observer's word.

use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::Moment::{BeforeEnd, BeforeRequest};
use bingo_sdk::limits::SEND_BACKS;
use bingo_sdk::*;
use serde_json::json;
use tokio::time::sleep;

use crate::doubles::{KEY, Reply};
use crate::rig::{Rig, line};
use crate::watcher::{Notes, Watcher, call};

fn once(moment: Moment, acts: impl IntoIterator<Item = Act>) -> Notes {
    Notes { acts: acts.into_iter().map(|act| (moment, act)).collect(), ..Notes::default() }
}

fn every_act() -> [Act; 5] {
    let (text, change) = (|| "x".to_owned(), call("change", json!({"say": "x"})));
    let tell = Act::Tell(Level::Warning, text());
    [tell, Act::Note(text()), change, Act::SendBack(text()), Act::Stop(text())]
}

/// The items of the view on one line. Those that the rule caused are starred.
fn story(rig: &Rig) -> String {
    let rule = Origin::Proactive { name: "rule".into(), cause: Some("fact".into()) };
    let word = |item: &Arc<Item>| {
        let (text, origin) = match &item.body {
            Body::Notice { code, text, origin, .. } => (format!("{code}: {text}"), origin.as_ref()),
            Body::User { origin, .. } => (line(item), Some(origin)),
            _ => (line(item), item.call().and_then(|call| call.origin.as_ref())),
        };
        format!("{}{text}", if origin == Some(&rule) { "*" } else { "" })
    };
    rig.view.items.iter().map(word).collect::<Vec<_>>().join(" | ")
}

#[tokio::test(start_paused = true)]
async fn each_act_before_a_request_is_journaled_and_the_model_hears_only_what_is_for_it() {
    let expected = [
        ("*rule: x | assistant: Done.", Some("user: a"), "end"),
        ("*note: x | assistant: Done.", Some("user: a\nnote: x"), "end"),
        ("*change: x | assistant: Done.", Some("user: a\nchange: x"), "end"),
        ("*note: x | assistant: Done.", Some("user: a\nnote: x"), "end"),
        ("*stopped: x", None, "stopped"),
    ];
    for (act, (rest, request, end)) in every_act().into_iter().zip(expected) {
        let (mut rig, _) = Watcher::rig(once(BeforeRequest, [act]), []).await;
        rig.run("a").await;
        assert_eq!((story(&rig), rig.ends()), (format!("user: a | {rest}"), vec![end.into()]));
        let was_asked = !rig.script().requests.is_empty();
        assert_eq!(was_asked.then(|| rig.last_request()).as_deref(), request);
    }
}

#[tokio::test(start_paused = true)]
async fn each_act_before_the_end_is_journaled_and_only_a_send_back_costs_a_round() {
    let expected = [
        ("*rule: x", "end"),
        ("*note: x", "end"),
        ("*change: x", "end"),
        ("*note: x | assistant: Done.", "end"),
        ("*stopped: x", "stopped"),
    ];
    for (act, (rest, end)) in every_act().into_iter().zip(expected) {
        let (mut rig, _) = Watcher::rig(once(BeforeEnd, [act]), []).await;
        rig.run("a").await;
        assert_eq!(story(&rig), format!("user: a | assistant: Done. | {rest}"));
        assert_eq!(rig.ends(), [end]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_observer_is_asked_once_a_round_and_not_at_the_end_of_a_failed_turn() {
    let notes = Notes { repeats: true, ..once(BeforeRequest, [call("look", json!({}))]) };
    let replies =
        [Reply::calls(&[("look", json!({}))]), Reply::says("Hi"), Reply::fails(Code::Auth)];
    let (mut rig, watcher) = Watcher::rig(notes, replies).await;
    rig.run("a").await;
    rig.run("b").await;
    assert_eq!(watcher.notes().moments, [BeforeRequest, BeforeRequest, BeforeEnd, BeforeRequest]);
}

#[tokio::test(start_paused = true)]
async fn a_call_passes_the_gates_and_a_stop_cancels_one_before_it() {
    let denied = vec![call("change", json!({"gate": "deny"}))];
    for acts in [denied, vec![call("change", json!({})), Act::Stop("x".into())]] {
        let (mut rig, _) = Watcher::rig(once(BeforeEnd, acts), []).await;
        rig.run("a").await;
        assert!(rig.first_call().output.unwrap().is_error && rig.script().log.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn no_key_in_a_reaction_reaches_the_journal() {
    let acts = [Act::Note(KEY.into()), call("look", json!({"say": KEY})), Act::Stop(KEY.into())];
    let (mut rig, _) = Watcher::rig(once(BeforeEnd, acts), []).await;
    rig.run("a").await;
    assert_eq!(rig.ends(), ["stopped"]);
    assert!(!json!(rig.journal()).to_string().contains(KEY));
}

#[tokio::test(start_paused = true)]
async fn send_backs_end_at_their_cap_or_the_budget_and_each_turn_has_its_own() {
    for (max_rounds, rounds) in [(0, 1 + SEND_BACKS as usize), (3, 3)] {
        let acts = vec![Act::SendBack("Again.".into()); 2];
        let watcher = Watcher::new(Notes { repeats: true, ..once(BeforeEnd, acts) });
        let mut rig = Rig::with([], |it| {
            it.more_plugins.push(Arc::new(watcher));
            it.tuning.max_rounds = max_rounds.try_into().ok();
        })
        .await;
        rig.run("a").await;
        rig.run("b").await;
        assert_eq!((rig.script().requests.len(), rig.view.turn.is_some()), (2 * rounds, false));
        assert_eq!(rig.ends(), ["end", "end"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_send_back_after_the_users_own_command_calls_no_model() {
    let (mut rig, _) = Watcher::rig(once(BeforeEnd, [Act::SendBack("x".into())]), []).await;
    rig.run("! {}").await;
    assert_eq!((story(&rig), rig.script().requests.len()), ("change: | *note: x".into(), 0));
}

#[tokio::test(start_paused = true)]
async fn a_blank_send_back_still_gives_the_model_something_to_answer() {
    let (mut rig, _) = Watcher::rig(once(BeforeEnd, [Act::SendBack(" ".into())]), []).await;
    rig.run("a").await;
    assert!(rig.last_request().ends_with("`rule` says that the work is not done. Go on."));
}

/// A slow observer does all but stop, and its call is slow too.
async fn busy(moment: Moment) -> (Rig, Watcher) {
    let [tell, note, _, send_back, _] = every_act();
    let acts = [tell, call("change", json!({"ms": 20})), note, send_back];
    Watcher::rig(Notes { reaction_ms: 20, ..once(moment, acts) }, []).await
}

async fn assert_recovers(mut rig: Rig, watcher: &Watcher) {
    watcher.notes().acts.clear();
    rig.settle().await;
    let calls = rig.script().log.clone();
    rig.run("b").await;
    assert_eq!(rig.ends().last().unwrap(), "end");
    assert!(rig.last_request().ends_with("user: b"));
    assert!(!rig.view.items.iter().any(|item| item.is_open()));
    assert_eq!(rig.script().log, calls);
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_frame_of_a_reaction_recovers_and_runs_nothing_again() {
    for moment in [BeforeRequest, BeforeEnd] {
        let (mut whole, _) = busy(moment).await;
        let opening = whole.journal().len();
        whole.run("a").await;
        for frames in opening..whole.journal().len() {
            let (mut rig, watcher) = busy(moment).await;
            rig.run("a").await;
            let rig = rig.restart_with(frames).await;
            assert_eq!(rig.script().log, ["+", "-"]);
            assert_recovers(rig, &watcher).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_at_any_time_in_a_reaction_ends_the_turn_and_nothing_follows_it() {
    for moment in [BeforeRequest, BeforeEnd] {
        for millis in 0..60 {
            let (mut rig, watcher) = busy(moment).await;
            rig.submit("a");
            sleep(Duration::from_millis(millis)).await;
            rig.session.interrupt("stop".into(), Scope::Head);
            rig.settle().await;
            assert_eq!(rig.ends(), ["interrupted"], "{millis}");
            assert!(story(&rig).ends_with("interrupted: user"), "{}", story(&rig));
            assert_recovers(rig, &watcher).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn steering_during_a_reaction_joins_the_next_request_or_else_starts_a_turn() {
    for (moment, act, millis, ack) in [
        (BeforeRequest, Act::Note("x".into()), 10, "applied"),
        (BeforeEnd, Act::SendBack("x".into()), 30, "applied"),
        (BeforeEnd, Act::Note("x".into()), 30, "turnStarted"),
    ] {
        let (mut rig, _) = Watcher::rig(Notes { reaction_ms: 20, ..once(moment, [act]) }, []).await;
        rig.submit("a");
        sleep(Duration::from_millis(millis)).await;
        rig.steer("b");
        rig.settle().await;
        assert_eq!(rig.acks("b"), ["queued", ack]);
        assert!(rig.last_request().ends_with("note: x\nuser: b"));
    }
}
