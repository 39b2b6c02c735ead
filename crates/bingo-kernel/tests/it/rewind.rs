//! Dropping turns.

use bingo_sdk::*;
use insta::assert_snapshot;
use serde_json::json;

use crate::doubles::Reply;
use crate::rig::Rig;

/// Each of the turns `a`, `b` and `c` writes a file of its name.
async fn three_turns() -> Rig {
    let turn = |path| [Reply::calls(&[("change", json!({"write": path}))]), Reply::says("Done.")];
    let mut rig = Rig::new(["a", "b", "c"].map(turn).concat()).await;
    for text in ["a", "b", "c"] {
        rig.run(text).await;
    }
    rig
}

#[tokio::test(start_paused = true)]
async fn a_rewind_drops_later_turns_from_view_context_and_history_and_undoes_their_writes() {
    let mut rig = three_turns().await;
    rig.run("/rewind 2").await;
    assert_eq!(rig.acks("/rewind 2"), ["applied"]);
    assert_snapshot!(rig.transcript(), @r"
    user: a
    change:
    assistant: Done.
    rewind: Rewound to before turn 2: b
    Restored b
    Restored c
    ");
    let history = rig.kernel.history(rig.id(), None).await.unwrap();
    assert!(history.items.iter().eq(rig.view.items.iter()));
    rig.run("d").await;
    assert_eq!(rig.last_request(), "user: a\nchange:\nassistant: Done.\nuser: d");
    rig.run("/rewind 1").await;
    assert_eq!(rig.transcript(), "rewind: Rewound to before turn 1: a\nRestored a");
}

#[tokio::test(start_paused = true)]
async fn usage_settings_and_seen_intents_stay() {
    let mut rig = three_turns().await;
    rig.run("/plan").await;
    let before = rig.view.clone();
    rig.run("/rewind 1").await;
    let mut rig = rig.crash().await;
    rig.run("b").await;
    assert_eq!((&rig.view.summary, &rig.view.config), (&before.summary, &before.config));
    assert_eq!((rig.acks("b"), rig.ends().len()), (vec!["turnStarted".into()], 3));
}

#[tokio::test(start_paused = true)]
async fn a_rewind_undoes_the_compactions_after_its_turn_and_no_others() {
    let mut rig = three_turns().await;
    let whole = rig.context();
    rig.run("d").await;
    rig.run("/compact one").await;
    let compacted = rig.context();
    for text in ["e", "/compact two", "/rewind 5"] {
        rig.run(text).await;
    }
    assert_eq!(rig.context(), compacted);
    rig.run("/rewind 4").await;
    assert_eq!((rig.view.context.used, rig.context()), (whole.tokens(), whole));
}

#[tokio::test(start_paused = true)]
async fn it_is_rejected_during_a_turn_and_for_a_turn_that_is_not_there() {
    let mut rig = Rig::new([Reply::hangs()]).await;
    ["a", "/rewind 1", "/rewind 2"].into_iter().for_each(|text| rig.submit(text));
    rig.pause(10).await;
    assert_eq!([rig.acks("/rewind 1"), rig.acks("/rewind 2")], [["busy"], ["notFound"]]);
    assert_eq!(rig.transcript(), "user: a");
}

#[tokio::test(start_paused = true)]
async fn input_sent_during_a_rewind_runs_after_it() {
    let mut rig = three_turns().await;
    rig.submit("/rewind 1");
    rig.run("d").await;
    assert_eq!(rig.acks("d"), ["queued", "turnStarted"]);
    assert_eq!(rig.last_request(), "user: d");
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_the_ack_says_whether_it_happened() {
    for (frames, ack, turns) in [(1, "interrupted", 3), (2, "applied", 1), (3, "applied", 1)] {
        let mut rig = three_turns().await;
        let before = rig.journal().len();
        rig.run("/rewind 2").await;
        let mut rig = rig.restart_with(before + frames).await;
        rig.settle().await;
        assert_eq!(rig.acks("/rewind 2"), [ack]);
        assert_eq!(rig.transcript().matches("user:").count(), turns);
        assert!(!rig.view.items.iter().any(|item| Item::is_open(item)));
    }
}
