//! Copying a session.

use std::time::Duration;

use bingo_sdk::*;
use serde_json::json;
use tokio::time::sleep;

use crate::doubles::Reply;
use crate::rig::{Rig, create, options};

async fn fork(rig: &Rig, turn: Option<TurnId>) -> Rig {
    let id = rig.kernel.fork(rig.id(), turn).await.unwrap();
    let mut copy = Rig::open(rig.store.clone(), rig.parts.clone(), Selector::ById { id }).await;
    copy.settle().await;
    copy
}

#[tokio::test(start_paused = true)]
async fn a_fork_ends_with_its_turn_and_has_the_present_settings_but_no_key_or_intents() {
    let mut rig = Rig::open(<_>::default(), <_>::default(), create(Some("key"))).await;
    for text in ["a", "b", "/compact", "/plan"] {
        rig.run(text).await;
    }
    let (journal, first) = (rig.journal(), rig.view.items.iter().next().unwrap().turn);
    let mut copy = fork(&rig, first).await;
    assert_eq!((&copy.view.summary.key, &copy.view.config.mode), (&None, &Some(Mode::Plan)));
    copy.run("a").await;
    assert_eq!(copy.last_request(), "user: a\nassistant: Done.\nuser: a");
    assert_eq!(rig.journal(), journal);
}

#[tokio::test(start_paused = true)]
async fn a_whole_fork_keeps_compactions_and_rewinds_and_can_be_rewound() {
    let mut rig = Rig::new([]).await;
    for text in ["a", "b", "/compact", "c", "/rewind 3"] {
        rig.run(text).await;
    }
    let mut copy = fork(&rig, None).await;
    assert_eq!(copy.transcript(), rig.transcript());
    assert_eq!(copy.context().messages(), rig.context().messages());
    copy.run("/rewind 2").await;
    copy.run("d").await;
    assert_eq!(copy.last_request(), "user: a\nassistant: Done.\nuser: d");
}

#[tokio::test(start_paused = true)]
async fn a_fork_in_mid_turn_runs_neither_the_call_nor_the_queue() {
    let mut rig = Rig::new([Reply::calls(&[("change", json!({"ask": "Sure?"}))])]).await;
    rig.submit("a");
    rig.run("queued").await;
    let copy = fork(&rig, None).await;
    assert_eq!(copy.ends(), ["interrupted"]);
    assert!(copy.view.queue.is_empty() && copy.view.interactions.is_empty());
    assert_eq!(copy.script().log, ["+"]);
    assert_eq!(rig.session.snapshot().await.unwrap().queue.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_fork_that_fails_leaves_no_session() {
    let mut rig = Rig::new([]).await;
    rig.run("a").await;
    let no_turn = rig.kernel.fork(rig.id(), Some(1.into())).await.unwrap_err();
    let no_session = rig.kernel.fork(1.into(), None).await.unwrap_err();
    rig.store.fail_after(Some(3));
    let no_room = rig.kernel.fork(rig.id(), None).await.unwrap_err();
    let codes = [no_turn.code, no_session.code, no_room.code];
    assert_eq!(codes, [Code::NotFound, Code::NotFound, Code::Io]);
    assert_eq!(rig.kernel.list().await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn opening_a_fork_that_is_still_being_written_waits_for_it() {
    let mut rig = Rig::new([]).await;
    rig.run("a").await;
    rig.store.slow_down(|| sleep(Duration::from_millis(10)));
    let open_once_listed = async {
        let id = loop {
            sleep(Duration::from_millis(1)).await;
            let mut ids = rig.kernel.list().await.unwrap().into_iter().map(|it| it.summary.id);
            if let Some(id) = ids.find(|&id| id != rig.id()) {
                break id;
            }
        };
        assert_eq!(rig.store.hold(id).await.err().unwrap().code, Code::Locked);
        rig.kernel.open(Selector::ById { id }, options()).await.unwrap().snapshot
    };
    let (forked, copy) = tokio::join!(rig.kernel.fork(rig.id(), None), open_once_listed);
    assert_eq!((copy.summary.id, copy.items.iter().count()), (forked.unwrap(), 2));
}
