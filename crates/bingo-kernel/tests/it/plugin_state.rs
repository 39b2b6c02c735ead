//! Extensions and signals.

use bingo_sdk::limits::PLUGIN_PAYLOAD;
use bingo_sdk::*;
use serde_json::{Value, json};

use crate::doubles::KEY;
use crate::rig::Rig;

#[tokio::test(start_paused = true)]
async fn an_extension_is_synced_and_its_latest_payload_is_the_whole_state() {
    let rig = Rig::new([]).await;
    for (kind, payload) in
        [("a", json!({"x": 1})), ("a", json!({"y": 2})), ("b", json!(3)), ("b", Value::Null)]
    {
        rig.session.extend("p", kind, payload).await.unwrap();
        assert_eq!(rig.store.synced(rig.id()), rig.journal().len());
    }
    assert_eq!(json!(rig.crash().await.view.extensions), json!({"p": {"a": {"y": 2}}}));
}

#[tokio::test(start_paused = true)]
async fn a_signal_is_never_written_is_removed_by_null_and_is_gone_after_a_resume() {
    let mut rig = Rig::new([]).await;
    let journal = rig.journal();
    for (kind, payload) in [("a", json!(1)), ("b", json!(2)), ("a", Value::Null)] {
        rig.session.signal("p", kind, payload).await.unwrap();
    }
    rig.settle().await;
    assert_eq!((json!(rig.view.signals), rig.journal()), (json!({"p": {"b": 2}}), journal));

    let kept = rig.view.clone();
    let mut rig = rig.crash().await;
    assert!(rig.view.signals.is_empty());
    (rig.frames, rig.view) = (rig.session.events_since(kept.seq), kept);
    rig.settle().await;
    assert!(rig.view.signals.is_empty());
}

#[tokio::test(start_paused = true)]
async fn healing_brings_each_signals_latest_payload_and_null_for_a_removed_one() {
    let four = 4.try_into().unwrap();
    let mut rig = Rig::with([], |script| script.tuning.event_buffer_capacity = four).await;
    rig.session.signal("p", "gone", json!(0)).await.unwrap();
    for count in 0..100 {
        rig.session.signal("p", "kept", json!(count)).await.unwrap();
    }
    rig.session.signal("p", "gone", Value::Null).await.unwrap();
    rig.settle().await;
    assert!(matches!(rig.events().last(), Some(Event::Lagged { .. })));
    assert_eq!(rig.view.signals["p"]["gone"], 0);

    (rig.frames, rig.seen) = (rig.session.events_since(rig.view.seq), Vec::new());
    rig.settle().await;
    let signal =
        |kind: &str, payload| Event::Signal { plugin: "p".into(), kind: kind.into(), payload };
    assert!(rig.events().eq(&[signal("gone", Value::Null), signal("kept", json!(99))]));
    assert_eq!(json!(rig.view.signals), json!({"p": {"kept": 99}}));
}

#[tokio::test(start_paused = true)]
async fn a_payload_may_be_a_view_and_holds_no_secret() {
    let rig = Rig::new([]).await;
    let view = View::Progress { label: format!("using {KEY}"), done: 1, total: Some(2) };
    rig.session.extend("p", "k", json!(view)).await.unwrap();
    let payload = rig.restart().await.view.extensions["p"]["k"].clone();
    let text = serde_json::from_value::<View>(payload).unwrap().to_string();
    assert!(text.starts_with("using ") && text.ends_with(": 1/2") && !text.contains(KEY));
}

#[tokio::test(start_paused = true)]
async fn past_a_limit_a_change_is_refused_and_the_session_goes_on() {
    let mut rig = Rig::new([]).await;
    let text = |encoded: usize| json!("x".repeat(encoded - 2));
    let refusal = |result: Result<()>| result.map_err(|error| error.code).err();
    let session = rig.session.clone();
    assert_eq!(
        refusal(session.signal("p", "k", text(PLUGIN_PAYLOAD + 1)).await),
        Some(Code::Limit)
    );
    assert_eq!(refusal(session.extend("", "k", json!(1)).await), Some(Code::InvalidInput));
    for kind in ["a", "b", "c"] {
        session.extend("p", kind, text(PLUGIN_PAYLOAD)).await.unwrap();
    }
    assert_eq!(refusal(session.extend("p", "d", text(PLUGIN_PAYLOAD)).await), Some(Code::Limit));
    session.extend("p", "a", Value::Null).await.unwrap();
    session.extend("p", "d", text(PLUGIN_PAYLOAD)).await.unwrap();
    rig.run("go").await;
    assert_eq!(rig.ends(), ["end"]);
    session.close().await;
    assert_eq!(refusal(session.signal("p", "k", json!(1)).await), Some(Code::Closed));
}
