//! Writes that a call announces, and those that a plugin watches for.

use bingo_sdk::*;
use serde_json::json;

use crate::doubles::Reply;
use crate::rig::Rig;
use crate::watcher::{Notes, Watcher};

#[tokio::test(start_paused = true)]
async fn a_watch_adds_its_changes_to_a_call_that_may_change_something_and_runs() {
    let calls = [
        ("change", json!({"write": "own"})),
        ("look", json!({})),
        ("change", json!({"gate": "deny"})),
    ];
    let (mut rig, watcher) = Watcher::rig(Notes::default(), [Reply::calls(&calls)]).await;
    rig.run("a").await;
    let ToolCall { changed, uncertain, .. } = rig.first_call();
    assert_eq!(json!([changed, uncertain]), json!([["own", "seen"], ["maybe"]]));
    assert_eq!(watcher.notes().watched, ["change"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_hangs_or_panics_is_reported_and_costs_the_call_nothing() {
    for method in [&["watch"], &["changes"]] {
        let hangs = Notes { hangs: method, ..Notes::default() };
        for notes in [hangs, Notes { panics: method, ..Notes::default() }] {
            let reply = Reply::calls(&[("change", json!({"say": "ok"}))]);
            let (mut rig, _) = Watcher::rig(notes, [reply]).await;
            rig.run("a").await;
            assert_eq!(rig.transcript(), "user: a\nchange: ok\nassistant: Done.");
            assert_eq!(rig.notices(), [Code::Internal]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_interrupted_while_it_waits_for_a_watch_never_starts() {
    let notes = Notes { hangs: &["watch"], ..Notes::default() };
    let (mut rig, _) = Watcher::rig(notes, [Reply::calls(&[("change", json!({}))])]).await;
    rig.submit("a");
    rig.pause(100).await;
    rig.session.interrupt("stop".into(), Scope::Head);
    rig.settle().await;
    assert_eq!((rig.ends(), rig.script().log.len()), (vec!["interrupted".into()], 0));
}

#[tokio::test(start_paused = true)]
async fn a_rewind_undoes_an_announced_write_once_however_its_call_ends() {
    for (mut input, crashes) in [
        (json!({"write": "file"}), false),
        (json!({"panic": true}), false),
        (json!({"ms": 60_000}), false),
        (json!({"ms": 60_000, "stubborn": true}), false),
        (json!({"ms": 60_000}), true),
    ] {
        input["announce"] = "file".into();
        let mut rig = Rig::new([Reply::calls(&[("change", input.clone())])]).await;
        rig.submit("a");
        rig.pause(100).await;
        if crashes {
            let synced = rig.store.synced(rig.id());
            rig = rig.restart_with(synced).await;
        }
        rig.session.interrupt("stop".into(), Scope::Head);
        rig.settle().await;
        assert_eq!(rig.first_call().files[0].unconfirmed, input["write"].is_null(), "{input}");
        rig.run("/rewind 1").await;
        assert_eq!(rig.transcript(), "rewind: Rewound to before turn 1: a\nRestored file");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_announcement_cannot_be_journaled_is_not_made() {
    let reply = || [Reply::calls(&[("change", json!({"announce": "file"}))])];
    let mut whole = Rig::new(reply()).await;
    let opening = whole.journal().len();
    whole.run("a").await;
    let has_files = |item: &Item| item.call().is_some_and(|call| !call.files.is_empty());
    let announces = |frame: &Frame| frame.event.item().is_some_and(|item| has_files(item));
    let position = whole.journal().iter().position(announces).unwrap();

    let mut rig = Rig::new(reply()).await;
    rig.store.fail_after(Some(position - opening));
    rig.run("a").await;
    assert_eq!(rig.notices(), [Code::SessionLost]);
    assert_eq!(rig.script().log, ["+"]);
}
