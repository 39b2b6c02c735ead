//! The queue pauses after a failure that the next input would meet too.

use std::time::Duration;

use bingo_sdk::*;

use crate::doubles::{Read, Reply};
use crate::grove::{Grove, after};
use crate::rig::{Rig, create};

fn fails(failure: ModelError) -> Reply {
    after(100, Reply(vec![Read::Fail(failure)]))
}

fn rate_limit() -> ModelError {
    let mut failure = ModelError::from(Error::new(Code::RateLimit, "slow down"));
    failure.retryable = true;
    failure.retry_after = Some(Duration::from_secs(120));
    failure
}

/// The turn of `first` fails while `count` inputs wait.
async fn failed_with(failure: ModelError, count: usize) -> Rig {
    let mut rig = Rig::with([fails(failure)], |script| script.tuning.retries = 0).await;
    rig.submit("first");
    (0..count).for_each(|number| rig.submit(&number.to_string()));
    rig.pause(2000).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_would_recur_fails_one_turn_and_keeps_fifty_inputs() {
    let refused = || ModelError::from(Error::new(Code::Provider, "no"));
    let (mut unpaid, mut no_such_model) = (refused(), refused());
    unpaid.is_unpaid = true;
    no_such_model.http_status = Some(404);
    let bad_key = Error::new(Code::Auth, "no").into();
    let outage = ModelError::transient("cannot connect");
    for failure in [rate_limit(), bad_key, outage, unpaid, no_such_model] {
        let cause = failure.error.clone();
        let mut rig = failed_with(failure, 50).await;
        assert_eq!((rig.ends().len(), rig.view.queue.len()), (1, 50));
        assert_eq!(rig.view.paused, Some(cause));

        rig.session.interrupt("go on".into(), Scope::Pause);
        rig.settle().await;
        assert_eq!(rig.ends()[1..], ["end"; 50]);
        assert_eq!(rig.view.paused, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_of_one_request_or_with_nothing_queued_pauses_nothing() {
    let rig = failed_with(Error::new(Code::Provider, "bad request").into(), 2).await;
    assert_eq!(rig.ends(), ["provider", "end", "end"]);
    assert_eq!(failed_with(rate_limit(), 0).await.view.paused, None);
}

#[tokio::test(start_paused = true)]
async fn a_paused_session_closes_and_its_next_prompt_runs_after_the_queue() {
    for crashes in [false, true] {
        let rig = failed_with(rate_limit(), 2).await;
        let mut rig = if crashes {
            rig.crash().await
        } else {
            rig.session.close().await;
            let closed = Event::SessionClosed { reason: CloseReason::Detached };
            assert_eq!(rig.journal().pop().unwrap().event, closed);
            rig.restart().await
        };
        rig.pause(2000).await;
        assert_eq!((rig.ends().len(), rig.view.paused.is_some()), (1, true));
        rig.run("next").await;
        let expected =
            "user: first\nuser: 0\nassistant: Done.\nuser: 1\nassistant: Done.\nuser: next";
        assert_eq!(rig.last_request(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_crossed_the_pause_joins_it_and_a_later_one_ends_it() {
    let replies = [fails(rate_limit())];
    let mut grove = Grove::with(&[], create(None), |it| it.replies = replies.into()).await;
    grove.submit("first");
    grove.submit("second");
    grove.pause(200).await;
    grove.submit("crossed");
    grove.pause(2000).await;
    let pauses = grove.seen.iter().filter(|it| matches!(it.event, Event::QueuePaused { .. }));
    assert_eq!((grove.requests(), pauses.count(), grove.tree.is_settled()), (1, 2, true));
    grove.run("later").await;
    assert_eq!(grove.requests(), 4);
}

#[tokio::test(start_paused = true)]
async fn taking_the_input_back_ends_the_pause_and_a_fork_has_none() {
    let mut rig = failed_with(rate_limit(), 2).await;
    let fork = rig.kernel.fork(rig.id(), None).await.unwrap();
    let is_pause = |frame: &Frame| matches!(frame.event, Event::QueuePaused { .. });
    assert!(!rig.store.frames(fork).iter().any(is_pause));

    rig.session.interrupt("stop".into(), Scope::All);
    rig.settle().await;
    assert_eq!(rig.acks("1"), ["queued", "withdrawn"]);
    assert_eq!(rig.view.paused, None);
}

#[tokio::test(start_paused = true)]
async fn a_pause_ends_by_itself_at_the_reset_and_one_for_a_bad_key_does_not() {
    let mut rig = failed_with(rate_limit(), 2).await.crash().await;
    rig.pause(100_000).await;
    assert_eq!(rig.ends(), ["rateLimit"]);
    rig.settle().await;
    assert_eq!(rig.ends(), ["rateLimit", "end", "end"]);

    let mut rig = failed_with(Error::new(Code::Auth, "no").into(), 2).await;
    rig.settle().await;
    assert_eq!(rig.ends(), ["auth"]);
}
