//! Slow, late and departing clients.

use bingo_sdk::*;
use futures::StreamExt;
use serde_json::json;

use crate::doubles::{Read, Reply};
use crate::rig::{Rig, options};

fn deltas(count: usize) -> Reply {
    let delta = Read::Events(vec![ModelEvent::Delta { block: 0, data: "é".into() }]);
    (1..count).fold(Reply::begins("é"), |reply, _| reply.then(delta.clone()))
}

async fn join(rig: &Rig) -> Attachment {
    rig.kernel.open(Selector::ById { id: rig.id() }, options()).await.unwrap()
}

async fn assert_healed(rig: &Rig) {
    let mut snapshot = rig.session.snapshot().await.unwrap();
    snapshot.seq = rig.view.seq;
    assert_eq!(rig.view, snapshot);
}

// lagged
#[tokio::test(start_paused = true)]
async fn a_stalled_reader_is_told_that_it_lagged_and_heals() {
    let mut rig = Rig::new([deltas(50_000).then(Read::Hang)]).await;
    rig.submit("go");
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    rig.pause(10).await;

    assert_eq!(rig.seen.len(), 513);
    let Event::Lagged { from, .. } = rig.seen[512].event else { panic!("no marker") };
    assert_eq!(from, rig.view.seq + 1);
    rig.frames = rig.session.events_since(rig.view.seq);
    rig.pause(10).await;
    assert_eq!(rig.transcript(), format!("user: go\n[running] assistant: {}", "é".repeat(50_000)));
    assert_healed(&rig).await;
}

#[tokio::test(start_paused = true)]
async fn a_self_healing_client_ends_equal_even_with_room_for_one_frame() {
    let call = Reply::calls(&[("look", json!({"tail": "half", "ms": 9000}))]);
    let replies = [deltas(500).finish(FinishReason::Stop), call];
    let mut rig =
        Rig::with(replies, |script| script.tuning.event_buffer_capacity = 1.try_into().unwrap())
            .await;
    let healing = join(&rig).await.self_healing();
    (rig.session, rig.view, rig.frames) = (healing.session, healing.snapshot, healing.frames);
    rig.submit("one");
    rig.submit("two");
    rig.pause(100).await;

    assert!(rig.seen.is_sorted_by(|a, b| a.seq < b.seq));
    let call = rig.view.items.iter().find_map(|item| item.call()).unwrap();
    assert_eq!(call.progress.as_deref(), Some("half"));
    assert_healed(&rig).await;
}

// attach-race
#[tokio::test(start_paused = true)]
async fn a_client_that_joins_mid_turn_has_no_gap_and_can_interrupt() {
    let mut rig = Rig::new([Reply::begins("Hel").then(Read::Hang)]).await;
    rig.submit("go");
    rig.pause(10).await;
    drop(join(&rig).await);
    let Attachment { session, mut snapshot, frames } = join(&rig).await;
    session.interrupt("stop".into(), Scope::Head);
    session.close().await;
    rig.settle().await;

    frames.collect::<Vec<_>>().await.iter().for_each(|frame| snapshot.apply(frame));
    assert_eq!(snapshot, rig.view);
    assert_eq!(rig.endings(), [TurnStatus::Interrupted]);
}

// no-terminal
#[tokio::test(start_paused = true)]
async fn a_turn_outlives_its_last_client_and_then_the_session_closes() {
    let mut rig = Rig::new([Reply::calls(&[("change", json!({"ms": 500}))])]).await;
    rig.submit("go");
    rig.session.close().await;
    rig.settle().await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;

    assert_eq!(rig.endings(), [TurnStatus::Completed { stop: Stop::End }]);
    let closed = Event::SessionClosed { reason: CloseReason::Detached };
    assert_eq!(rig.journal().pop().unwrap().event, closed);
    assert!(rig.store.hold(rig.id()).await.is_ok());
}

// seq-reuse
#[tokio::test(start_paused = true)]
async fn no_published_seq_is_used_again_after_a_crash() {
    let mut rig = Rig::new([deltas(30).then(Read::Hang)]).await;
    rig.submit("go");
    rig.pause(10).await;
    let (mut view, published) = (rig.view.clone(), rig.view.seq);

    let mut rig = rig.crash().await;
    rig.frames = rig.session.events_since(published);
    rig.settle().await;
    assert_eq!(rig.seen[0].seq, 1 << 32);
    rig.seen.iter().for_each(|frame| view.apply(frame));
    assert_eq!(view, rig.session.snapshot().await.unwrap());

    let closed = rig.view.seq + 1;
    let mut rig = rig.restart().await;
    rig.settle().await;
    assert_eq!(rig.seen[0].seq, closed + 1);
}

// silent-unsaved
#[tokio::test(start_paused = true)]
async fn a_failed_append_publishes_only_that_the_session_is_lost() {
    let mut rig = Rig::new([Reply::calls(&[("change", json!({"gate": "ask"}))])]).await;
    rig.run("go").await;
    let seen = rig.seen.len();
    rig.store.fail_after(Some(1));
    rig.answer("yes", Answer::AllowOnce);
    rig.settle().await;

    assert_eq!((rig.seen.len(), rig.notices()), (seen + 1, vec![Code::SessionLost]));
    assert!(rig.frames.next().await.is_none());
    rig.store.fail_after(None);
    let mut rig = rig.restart().await;
    rig.settle().await;
    assert_eq!(
        (rig.endings(), rig.acks("yes")),
        (vec![TurnStatus::Interrupted], vec!["applied".into()])
    );
    assert!(rig.script().log.is_empty());
}

#[tokio::test(start_paused = true)]
async fn what_a_failed_append_kept_reaches_a_client_only_once_the_session_is_open_again() {
    let mut rig = Rig::new([]).await;
    rig.store.fail_after(Some(2));
    rig.run("go").await;
    assert_eq!(rig.session.events_since(2).count().await, 0);

    rig.store.fail_after(None);
    let mut view = rig.view.clone();
    let mut rig = rig.restart().await;
    rig.frames = rig.session.events_since(view.seq);
    rig.settle().await;
    rig.seen.iter().for_each(|frame| view.apply(frame));
    assert_eq!(view, rig.session.snapshot().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reader_is_cut_off_by_bytes_long_before_512_frames() {
    let delta = Read::Events(vec![ModelEvent::Delta { block: 0, data: "x".repeat(1 << 20) }]);
    let reply = (0..24).fold(Reply::begins("x"), |reply, _| reply.then(delta.clone()));
    let mut rig = Rig::new([reply.then(Read::Hang)]).await;
    rig.submit("go");
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    rig.pause(10).await;

    let large = |it: &&Event| matches!(it, Event::ItemDelta { data, .. } if data.len() > 1);
    assert_eq!(rig.events().filter(large).count(), limits::BACKLOG >> 20);
    assert!(matches!(rig.events().last(), Some(Event::Lagged { .. })));
    rig.frames = rig.session.events_since(rig.view.seq);
    rig.pause(10).await;
    assert_healed(&rig).await;
}

#[tokio::test(start_paused = true)]
async fn input_that_waits_for_a_slow_intake_is_bounded_and_an_interrupt_still_passes() {
    let mut rig = Rig::new([]).await;
    rig.submit("/hang");
    let blank = Input::text(" ".repeat(limits::PROMPT - 100));
    (0..9).for_each(|number| rig.session.submit(number.to_string().into(), blank.clone()));
    rig.session.interrupt("stop".into(), Scope::Head);
    rig.settle().await;
    let outcomes = ["7", "8", "stop"].map(|intent| rig.acks(intent).concat());
    assert_eq!(outcomes, ["invalidInput", "limit", "applied"]);
}
