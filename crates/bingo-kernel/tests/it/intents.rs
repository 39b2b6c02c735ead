//! Acks, the queue and its limits.

use std::time::Duration;

use bingo_sdk::limits::{PROMPT, QUEUED_INPUTS};
use bingo_sdk::testing::PNG;
use bingo_sdk::*;
use insta::assert_snapshot;
use serde_json::json;
use tokio::time::sleep;

use crate::doubles::{KEY, Read, Reply};
use crate::rig::Rig;

#[tokio::test(start_paused = true)]
async fn input_waits_its_turn_unless_it_steers_or_is_withdrawn() {
    let mut rig = Rig::new([Reply::calls(&[("change", json!({"ms": 1000, "say": "ok"}))])]).await;
    rig.submit("first");
    rig.pause(10).await;
    rig.submit("second");
    rig.submit("never");
    rig.session.submit("steer".into(), Input::Text { text: "go left".into(), steer: true });
    rig.session.send("w1".into(), Intent::Withdraw("never".into()));
    rig.session.send("w2".into(), Intent::Withdraw("first".into()));
    rig.settle().await;

    assert_snapshot!(rig.transcript(), @r"
    user: first
    change: ok
    user: go left
    assistant: Done.
    user: second
    assistant: Done.
    ");
    let acks = ["second", "never", "steer", "w1", "w2"].map(|intent| rig.acks(intent).join(" "));
    let expected =
        ["queued turnStarted", "queued withdrawn", "queued applied", "applied", "notFound"];
    assert_eq!(acks, expected);
}

#[tokio::test(start_paused = true)]
async fn interrupting_the_head_serves_the_queue_and_interrupting_all_hands_it_back() {
    let mut rig = Rig::new([Reply::hangs(), Reply::hangs()]).await;
    ["a", "b", "c"].into_iter().for_each(|text| rig.submit(text));
    for (intent, scope) in [("head", Scope::Head), ("head", Scope::Head), ("all", Scope::All)] {
        rig.pause(10).await;
        rig.session.interrupt(intent.into(), scope);
    }
    rig.settle().await;
    assert_eq!(rig.transcript(), "user: a\ninterrupted: user\nuser: b\ninterrupted: user");
    assert_eq!(rig.acks("c"), ["queued", "withdrawn"]);
}

// intent-replay
#[tokio::test(start_paused = true)]
async fn a_repeated_intent_gets_its_outcome_again_and_does_nothing() {
    let mut rig = Rig::new([]).await;
    rig.run("hi").await;
    let ack = |rig: &Rig| rig.events().find(|it| matches!(it, Event::IntentAck { .. })).cloned();
    let first = ack(&rig);

    let mut rig = rig.crash().await;
    rig.run("hi").await;
    assert_eq!(ack(&rig), first);
    assert_eq!(rig.transcript(), "user: hi\nassistant: Done.");
}

#[tokio::test(start_paused = true)]
async fn input_past_a_limit_is_refused_and_the_session_goes_on() {
    let mut rig = Rig::new([Reply::hangs()]).await;
    let submit = |intent: &str, text: String| rig.session.submit(intent.into(), Input::text(text));
    submit("blank", " \n".into());
    submit("huge", "x".repeat(PROMPT));
    submit("running", "go".into());
    ["big 1", "big 2", "big 3"].into_iter().for_each(|intent| submit(intent, "x".repeat(6 << 20)));
    rig.pause(10).await;
    let acks = ["blank", "huge", "big 2", "big 3"].map(|intent| rig.acks(intent).join(" "));
    assert_eq!(acks, ["invalidInput", "limit", "queued", "limit"]);

    rig.session.send("w1".into(), Intent::Withdraw("big 1".into()));
    rig.session.send("w2".into(), Intent::Withdraw("big 2".into()));
    for n in 0..=QUEUED_INPUTS {
        rig.submit(&n.to_string());
        if n % 100 == 0 || n == QUEUED_INPUTS {
            rig.pause(10).await;
        }
    }
    assert_eq!([rig.acks("255"), rig.acks("256")], [["queued"], ["limit"]]);
}

// poisoned-history
#[tokio::test(start_paused = true)]
async fn only_a_stored_and_sound_image_enters_the_history() {
    let mut rig = Rig::new([]).await;
    let image = |blob| Part::Image { blob, media_type: "image/png".into() };
    let text = rig.store.put_blob(rig.id(), b"text".into()).await.unwrap();
    let sound = rig.session.store_image(PNG.into()).await.unwrap();
    for (intent, part) in [("a", image(BlobId::of(b"?"))), ("b", image(text)), ("c", sound)] {
        rig.session.submit(intent.into(), Input::Parts { parts: vec![part], steer: false });
    }
    rig.settle().await;
    let acks = ["a", "b", "c"].map(|intent| rig.acks(intent).join(" "));
    assert_eq!(acks, ["notFound", "invalidInput", "turnStarted"]);
}

#[tokio::test(start_paused = true)]
async fn a_pasted_key_reaches_no_frame() {
    let mut rig = Rig::new([]).await;
    rig.session.submit("a".into(), Input::text(format!("why is {KEY} refused?")));
    rig.settle().await;
    assert_eq!(rig.view.summary.title.as_deref(), Some("why is [secret masked by bingo] refused?"));
    assert!(!json!(rig.seen).to_string().contains(KEY));
}

#[tokio::test(start_paused = true)]
async fn steering_that_prolongs_a_turn_can_no_longer_be_withdrawn() {
    let slow = Reply::begins("Hi").then(Read::Pause(Duration::from_millis(100)));
    let mut rig = Rig::with([slow.finish(FinishReason::Stop)], |it| it.briefing_ms = 50).await;
    rig.submit("a");
    sleep(Duration::from_millis(100)).await;
    rig.steer("b");
    sleep(Duration::from_millis(75)).await;
    rig.session.send("w".into(), Intent::Withdraw("b".into()));
    rig.settle().await;
    assert_eq!(rig.last_request(), "user: a\nassistant: Hi\nuser: b");
    assert_eq!(rig.acks("w"), ["notFound"]);
}
