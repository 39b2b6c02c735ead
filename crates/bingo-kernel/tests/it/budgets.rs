//! Limits on the rounds and tokens spent since a person's last input.

use std::time::Duration;

use bingo_sdk::*;
use serde_json::json;

use crate::doubles::{Read, Reply};
use crate::rig::Rig;

fn costly_call() -> Reply {
    let usage = Usage { input: 60, output: 10, ..Usage::default() };
    Reply::default()
        .call("look", r#"{"say":"ok"}"#)
        .finish_with(FinishReason::ToolCalls, Some(usage))
}

#[tokio::test(start_paused = true)]
async fn the_last_round_runs_its_calls_and_the_next_turn_has_a_new_budget() {
    let replies = vec![costly_call(); 3];
    let mut rig = Rig::with(replies, |it| it.tuning.max_rounds = 2.try_into().ok()).await;
    rig.run("a").await;
    assert_eq!(rig.transcript(), "user: a\nlook: ok\nlook: ok");
    let ending = json!(rig.endings()).to_string();
    let cause = "the limit of 2 rounds since the last prompt is reached, counting any sub-agents";
    assert!(ending.contains(cause) && ending.contains("--max-rounds"), "{ending}");
    rig.run("b").await;
    assert_eq!(rig.ends(), ["maxRounds", "end"]);
}

#[tokio::test(start_paused = true)]
async fn no_request_is_made_once_the_tokens_are_spent() {
    let replies = vec![costly_call(); 3];
    let mut rig = Rig::with(replies, |it| it.tuning.max_tokens = 140.try_into().ok()).await;
    rig.run("a").await;
    assert_eq!((rig.ends(), rig.view.summary.usage.total()), (vec!["maxTokens".into()], 140));
}

#[tokio::test(start_paused = true)]
async fn a_retry_is_no_new_round() {
    let replies = [Reply::begins("cut"), costly_call()];
    let mut rig = Rig::with(replies, |it| it.tuning.max_rounds = 2.try_into().ok()).await;
    rig.run("a").await;
    assert_eq!(rig.ends(), ["end"]);
}

#[tokio::test(start_paused = true)]
async fn steering_that_meets_a_spent_budget_gets_a_turn_of_its_own() {
    let slow = Reply::begins("Hi").then(Read::Pause(Duration::from_secs(1)));
    let replies = [slow.finish(FinishReason::Stop)];
    let mut rig = Rig::with(replies, |it| it.tuning.max_rounds = 1.try_into().ok()).await;
    rig.submit("a");
    rig.pause(10).await;
    rig.steer("b");
    rig.settle().await;
    assert_eq!(rig.ends(), ["end", "end"]);
    assert_eq!(rig.acks("b"), ["queued", "turnStarted"]);
}
