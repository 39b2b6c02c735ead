//! Limits on the rounds and tokens spent since a person's last input.

use std::time::Duration;

use bingo_sdk::*;
use serde_json::json;

use crate::doubles::{Read, Reply};
use crate::grove::{Grove, spawns};
use crate::rig::{Rig, create};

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
    assert!(ending.contains(cause) && ending.contains("max_rounds"), "{ending}");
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

fn go_on() -> Answer {
    Answer::Text { text: "Go on".into() }
}

fn last_failure(grove: &Grove) -> String {
    let mut frames = grove.seen_of(grove.root.id()).into_iter().rev();
    let failure = frames.find_map(|frame| match frame.event {
        Event::TurnCompleted { status: TurnStatus::Failed { code, message, .. }, .. } => {
            Some(format!("{code}: {message}"))
        }
        _ => None,
    });
    failure.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_prompt_asks_at_each_hundred_sub_agents_and_fails_by_name_when_refused() {
    let mut grove = Grove::new(&[("go", &vec![spawns("child"); 250])]).await;
    grove.run("go").await;
    assert_eq!(grove.tree.descendants().count(), 100);
    grove.answer(go_on()).await;
    assert_eq!(grove.tree.descendants().count(), 200);
    grove.answer(Answer::Deny { reason: None }).await;
    let failure = last_failure(&grove);
    assert!(failure.starts_with("maxAgents: the limit of 200 sub-agents"), "{failure}");
    assert!(failure.contains("max_agents") && grove.tree.is_settled(), "{failure}");
}

#[tokio::test(start_paused = true)]
async fn the_thousandth_round_of_a_tree_asks_once_and_a_refusal_fails_the_root() {
    let both = Reply::calls(&[("agent", json!({"name": "a"})), ("agent", json!({"name": "b"}))]);
    let busy = vec![costly_call(); 600];
    let mut grove = Grove::new(&[("go", &[both]), ("a", &busy), ("b", &busy)]).await;
    grove.run("go").await;
    assert_eq!((grove.requests(), grove.tree.root().interactions.len()), (1000, 1));
    grove.answer(Answer::Text { text: "Stop".into() }).await;
    let failure = last_failure(&grove);
    assert!(failure.starts_with("maxRounds") && failure.contains("max_rounds"), "{failure}");
    assert_eq!((grove.requests(), grove.tree.is_settled()), (1000, true));
}

#[tokio::test(start_paused = true)]
async fn a_person_lets_a_long_turn_go_on_and_a_set_limit_never_asks() {
    let mut rig = Rig::new(vec![costly_call(); 1001]).await;
    rig.run("a").await;
    rig.answer("yes", go_on());
    rig.settle().await;
    assert_eq!((rig.ends(), rig.script().requests.len()), (vec!["end".into()], 1002));

    let replies = vec![costly_call(); 1010];
    let mut rig = Rig::with(replies, |it| it.tuning.max_rounds = 1005.try_into().ok()).await;
    rig.run("a").await;
    assert_eq!((rig.ends(), rig.script().requests.len()), (vec!["maxRounds".into()], 1005));

    let roles = [("go", &vec![spawns("child"); 5][..])];
    let limit = 2.try_into().ok();
    let mut grove = Grove::with(&roles, create(None), |it| it.tuning.max_agents = limit).await;
    grove.run("go").await;
    assert!(last_failure(&grove).starts_with("maxAgents: the limit of 2 sub-agents"));
}

#[tokio::test(start_paused = true)]
async fn an_empty_reply_is_asked_for_once_more() {
    let thinks = Reply::default().block(BlockKind::Reasoning, "Hm.").finish(FinishReason::Stop);
    for (second, end) in [(Reply::says("Here."), "end"), (thinks, "empty")] {
        let mut rig = Rig::new([Reply::says(" \n"), second]).await;
        rig.run("a").await;
        assert_eq!((rig.ends(), rig.script().requests.len()), (vec![end.into()], 2));
        assert!(rig.last_request().contains("note: Your last reply was empty."));
    }
}
