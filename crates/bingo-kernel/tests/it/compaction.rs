//! Making room: on command, near the window, and after an overflow.

use bingo_sdk::*;
use serde_json::json;

use crate::doubles::{Read, Reply};
use crate::rig::Rig;

fn output(tokens: u64) -> (&'static str, serde_json::Value) {
    ("look", json!({"say": "word", "times": tokens}))
}

fn section(topic: &str, text: &str) -> Section {
    Section::new(topic, text)
}

#[tokio::test(start_paused = true)]
async fn the_command_compacts_any_history_but_an_empty_one() {
    let mut rig = Rig::new([Reply::says("Hello."), Reply::says("?")]).await;
    for text in ["/compact", "hi", "/compact the tests"] {
        rig.run(text).await;
    }
    assert_eq!(rig.acks("/compact"), ["invalidInput"]);
    assert_eq!(rig.acks("/compact the tests"), ["queued", "applied"]);
    assert!(rig.last_request().ends_with("Dwell on this: the tests"));

    let mut rig = rig.crash().await;
    rig.run("more").await;
    assert_eq!(rig.last_request(), "summary: ?\nuser: hi\nuser: more");
    assert!(rig.transcript().contains("assistant: Hello.\ncompaction"));
}

// compact-loss
#[tokio::test(start_paused = true)]
async fn the_tail_is_whole_rounds_within_twenty_thousand_tokens() {
    let mut rig =
        Rig::new(vec![Reply::calls(&[output(3000), output(3000), output(3000)]); 6]).await;
    rig.run("go").await;
    rig.run("/compact").await;
    let context = rig.context();
    assert_eq!(context.items().filter_map(|item| item.call()).count(), 6);
    assert!(context.items().map(|item| item.tokens()).sum::<u64>() <= 20_000);
    assert_eq!(rig.view.context.used, context.tokens());
}

// compact-loss
#[tokio::test(start_paused = true)]
async fn a_compaction_that_fails_changes_nothing() {
    let cut = vec![Reply::begins("half"); 3];
    for failure in [vec![Reply::says(" \n")], vec![Reply::fails(Code::Provider)], cut] {
        let mut rig = Rig::new([vec![Reply::says("Hello.")], failure].concat()).await;
        rig.run("hi").await;
        let before = rig.context();
        rig.run("/compact").await;
        assert_eq!(rig.acks("/compact"), ["queued", "provider"]);
        assert_eq!(rig.context(), before);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_whole_summary_replaces_the_history() {
    for (reason, cause) in [
        (FinishReason::Length, "cut off at the model's output limit"),
        (FinishReason::Refusal, "refused to write the summary"),
        (FinishReason::ToolCalls, "stopped before the end"),
    ] {
        let partial = Reply::begins("The user asked").finish(reason);
        let mut rig = Rig::new([Reply::says("Hello."), partial.clone(), partial.clone()]).await;
        rig.run("hi").await;
        let before = rig.context();
        rig.run("/compact").await;
        assert_eq!(rig.context(), before);
        let said = json!(rig.events().last()).to_string();
        assert!(said.contains("changed nothing") && said.contains(cause), "{said}");

        let replies = [Reply::calls(&[output(4500)]), partial.clone(), partial];
        let mut rig = Rig::with(replies, |script| script.window = Some(5000)).await;
        rig.run("go").await;
        assert_eq!((rig.context().summary(), rig.notices()), (None, vec![Code::Provider]));
    }
}

// compact-loss
#[tokio::test(start_paused = true)]
async fn near_the_window_it_compacts_and_keeps_the_request_and_the_instructions() {
    let mut rig = Rig::with([Reply::says("Hello.")], |script| {
        (script.window, script.sections) = (Some(5000), vec![section("agents", "Be brief.")]);
    })
    .await;
    rig.run("hi").await;
    rig.script().sections.push(section("mode", "Plan only."));
    rig.script().replies.extend([Reply::calls(&[output(4500)]), Reply::says("So far.")]);
    rig.run("go").await;
    assert_eq!(rig.last_request(), "summary: So far.\nuser: go\nnote: Plan only.");
    assert_eq!(rig.context().system(), "Be brief.");
    assert_eq!(rig.ends(), ["end", "end"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_automatic_compaction_warns_once_and_the_turn_goes_on() {
    let replies = [Reply::calls(&[output(4500)]), Reply::says(""), Reply::calls(&[output(1)])];
    let mut rig = Rig::with(replies, |script| script.window = Some(5000)).await;
    rig.run("go").await;
    assert_eq!((rig.notices(), rig.ends()), (vec![Code::Provider], vec!["end".into()]));
    assert_eq!(rig.script().requests.len(), 4);
}

// local-window
#[tokio::test(start_paused = true)]
async fn an_overflow_compacts_and_asks_again() {
    let overflow = Reply::fails(Code::ContextOverflow);
    let mut rig = Rig::new([Reply::calls(&[output(900)]), overflow, Reply::says("So far.")]).await;
    rig.run("go").await;
    assert_eq!(rig.last_request(), "summary: So far.\nuser: go");
    assert_eq!(rig.ends(), ["end"]);
}

#[tokio::test(start_paused = true)]
async fn what_came_before_an_overflow_is_dropped() {
    let overflow = Reply::default()
        .call("change", "{}")
        .then(Read::Fail(Error::new(Code::ContextOverflow, "no").into()));
    let mut rig = Rig::new([Reply::calls(&[output(900)]), overflow, Reply::says("So far.")]).await;
    rig.run("go").await;
    assert_eq!(rig.last_request(), "summary: So far.\nuser: go");
    assert!(!rig.transcript().contains("change"));
}

// compact-loop
#[tokio::test(start_paused = true)]
async fn what_cannot_fit_ends_in_a_named_error_after_bounded_tries() {
    let overflow = Reply::fails(Code::ContextOverflow);
    let call = Reply::calls(&[output(900)]);
    let endless = vec![[overflow.clone(), Reply::says("So far.")]; 9].concat();
    for (replies, requests) in [(endless, 4), (vec![overflow; 9], 5)] {
        let mut rig = Rig::new([vec![call.clone()], replies].concat()).await;
        rig.run("go").await;
        assert_eq!(rig.ends(), ["contextOverflow"]);
        assert_eq!(rig.script().requests.len(), requests);
    }
}

// compact-loop
#[tokio::test(start_paused = true)]
async fn a_system_prompt_that_fills_the_window_fails_before_any_request() {
    let mut rig = Rig::with([], |script| {
        (script.window, script.sections) = (Some(1000), vec![section("a", &"word".repeat(900))]);
    })
    .await;
    rig.run("go").await;
    assert_eq!(rig.ends(), ["contextOverflow"]);
    assert!(rig.script().requests.is_empty());
}

// queue-loss
#[tokio::test(start_paused = true)]
async fn input_sent_during_a_compaction_runs_once_and_in_order_however_that_ends() {
    for ending in ["interrupt", "restart", "crash"] {
        let mut rig = Rig::new([Reply::says("Hello."), Reply::hangs()]).await;
        for text in ["hi", "/compact", "a", "b"] {
            rig.submit(text);
            rig.pause(10).await;
        }
        match ending {
            "restart" => rig = rig.restart().await,
            "crash" => rig = rig.crash().await,
            _ => rig.session.interrupt("stop".into(), Scope::Head),
        }
        rig.run("/compact").await;
        assert_eq!(rig.acks("/compact").last().unwrap(), "interrupted", "{ending}");
        let expected = "user: hi\nassistant: Hello.\nuser: a\nassistant: Done.\nuser: b";
        assert_eq!(rig.last_request(), expected, "{ending}");
    }
}

// compact-loss
#[tokio::test(start_paused = true)]
async fn steering_does_not_push_the_task_out_of_a_compacted_history() {
    let slow = ("look", json!({"ms": 100, "say": "word", "times": 4500}));
    let replies = [Reply::calls(&[slow]), Reply::says("So far.")];
    let mut rig = Rig::with(replies, |script| script.window = Some(5000)).await;
    rig.submit("the task");
    rig.pause(10).await;
    rig.session.submit("steer".into(), Input::Text { text: "also this".into(), steer: true });
    rig.settle().await;
    assert_eq!(rig.last_request(), "summary: So far.\nuser: the task\nuser: also this");
}

#[tokio::test(start_paused = true)]
async fn the_reply_after_a_compaction_that_was_retried_is_a_round_of_its_own() {
    let call = |tokens| Reply::calls(&[output(tokens)]);
    let mut overload = ModelError::transient("overloaded");
    overload.is_overload = true;
    let overloaded = Reply(vec![Read::Fail(overload)]);
    let replies = [call(1), call(1700), overloaded, Reply::says("A summary."), call(2)];
    let mut rig = Rig::with(replies, |script| script.window = Some(2000)).await;
    rig.run("go").await;
    assert!(
        rig.events().any(|event| matches!(event, Event::TurnRetrying { .. })),
        "{:.999}",
        rig.transcript()
    );
    let calls = rig.view.items.iter().filter(|item| item.call().is_some());
    assert_eq!(Vec::from_iter(calls.map(|item| item.round)), [1, 2, 3]);
}
