//! What the kernel does with input that a plugin has expanded.

use bingo_sdk::*;
use insta::assert_snapshot;
use serde_json::json;

use crate::doubles::Reply;
use crate::rig::Rig;

// cache-bust
#[tokio::test(start_paused = true)]
async fn an_action_takes_effect_during_a_turn_lasts_and_is_hidden_from_the_model() {
    let mut rig = Rig::new([Reply::calls(&[("change", json!({"ms": 900, "say": "ok"}))])]).await;
    rig.submit("go");
    rig.pause(10).await;
    ["/plan", "/model fake/other", "/title Mine"].into_iter().for_each(|text| rig.submit(text));
    rig.pause(10).await;
    assert!(rig.view.turn.is_some());
    assert_eq!(rig.acks("/plan"), ["applied"]);
    rig.settle().await;
    assert_eq!(rig.last_request(), "user: go\nchange: ok");

    let SessionState { summary, config, .. } = rig.crash().await.view;
    assert_eq!(config.mode, Some(Mode::Plan));
    assert_eq!(
        (summary.model.unwrap(), summary.title.unwrap()),
        ("fake/other".into(), "Mine".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_typed_call_needs_no_request_and_a_deny_holds() {
    let mut rig = Rig::new([]).await;
    rig.run(r#"! {"say":"ran"}"#).await;
    rig.run(r#"! {"gate":"deny"}"#).await;
    assert!(rig.script().requests.is_empty());
    rig.run(r#"@ {"say":"read"}"#).await;
    assert_snapshot!(rig.last_request(), @r#"
    change: ran
    [failed] change: Denied, and not run: never
    user: @ {"say":"read"}
    attached
    look: read
    "#);
    assert_eq!(rig.ends(), ["end"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_typed_call_is_asked_about_if_a_gate_says_so() {
    let mut rig = Rig::new([]).await;
    let remote = OpenOptions::new(Origin::User { name: "far".into(), remote: true });
    let far = rig.kernel.open(Selector::ById { id: rig.id() }, remote).await.unwrap();
    far.session.submit("a".into(), Input::text(r#"! {"gate":"ask"}"#));
    rig.settle().await;
    assert_eq!((rig.view.interactions.len(), rig.script().log.len()), (1, 0));
}

// orphan-call
#[tokio::test(start_paused = true)]
async fn a_typed_call_never_runs_twice_wherever_the_process_dies() {
    for frames in 3..=10 {
        let mut rig = Rig::new([]).await;
        rig.run("! {}").await;
        let mut rig = rig.restart_with(frames).await;
        let is_recorded = rig.transcript().contains("change");
        rig.script().log.clear();
        rig.run("! {}").await;
        assert_eq!(rig.script().log.is_empty(), is_recorded, "after {frames} frames");
        assert_eq!(rig.transcript().matches("change:").count(), 1, "after {frames} frames");
    }
}

#[tokio::test(start_paused = true)]
async fn parts_are_never_expanded() {
    let mut rig = Rig::new([]).await;
    rig.session.submit("a".into(), Input::Parts { parts: vec![Part::text("! {}")], steer: false });
    rig.settle().await;
    assert_eq!(rig.transcript(), "user: ! {}\nassistant: Done.");
}

#[tokio::test(start_paused = true)]
async fn a_broken_command_is_rejected_and_a_sound_one_is_masked() {
    let mut rig = Rig::new([]).await;
    ["/panic", "/hang", "/show $KEY"].into_iter().for_each(|text| rig.submit(text));
    rig.settle().await;
    assert_eq!([rig.acks("/panic"), rig.acks("/hang")], [["internal"], ["internal"]]);
    assert_eq!(rig.transcript(), "/show: [secret masked by bingo]");
}

#[tokio::test(start_paused = true)]
async fn new_names_one_empty_session_with_the_same_settings() {
    let mut rig = Rig::new([]).await;
    for text in ["/plan", "hi", "/new", "/new"] {
        rig.run(text).await;
    }
    let last = rig.view.items.iter().next_back().unwrap();
    let Body::Action { session: Some(id), .. } = last.body else { panic!("{last:?}") };
    assert_eq!(rig.kernel.list().await.unwrap().len(), 2);
    let new = Rig::open(rig.store, rig.parts, Selector::ById { id }).await;
    assert_eq!((new.transcript(), &new.view.config.mode), (String::new(), &Some(Mode::Plan)));
}

#[tokio::test(start_paused = true)]
async fn the_catalog_lists_commands_with_or_without_a_session() {
    let rig = Rig::new([]).await;
    for session in [None, Some(rig.id())] {
        assert_eq!(rig.kernel.catalog(session).await.unwrap().commands[0].name, "compact");
    }
}
