//! Streamed text reaches the journal within a second, so a crash keeps it.

use std::time::Duration;

use bingo_sdk::*;
use serde_json::json;

use crate::doubles::{KEY, Read, Reply};
use crate::rig::Rig;

/// An open block whose pieces come 300 ms apart.
fn trickle<'a>(kind: BlockKind, pieces: impl IntoIterator<Item = &'a str>) -> Reply {
    let start = Reply(vec![Read::Events(vec![ModelEvent::Start { block: 0, kind }])]);
    pieces.into_iter().fold(start, |reply, data| {
        let delta = Read::Events(vec![ModelEvent::Delta { block: 0, data: data.into() }]);
        reply.then(delta).then(Read::Pause(Duration::from_millis(300)))
    })
}

async fn silent_after(reply: Reply) -> Rig {
    let mut rig = Rig::new([reply.then(Read::Hang)]).await;
    rig.submit("go");
    rig.pause(6000).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn text_and_reasoning_before_a_silence_survive_a_crash_as_interrupted() {
    for (kind, name) in [(BlockKind::Text, "assistant"), (BlockKind::Reasoning, "reasoning")] {
        let rig = silent_after(trickle(kind, ["né "; 9])).await;
        let text = ["né"; 9].join(" ");
        assert_eq!(rig.transcript(), format!("user: go\n[running] {name}: {text}"));
        let history = rig.kernel.history(rig.id(), None).await.unwrap();
        assert_eq!(history.items.last(), rig.view.items.iter().next_back());

        let mut rig = rig.crash().await;
        rig.settle().await;
        let expected = format!("user: go\n[interrupted] {name}: {text}\ninterrupted: crash");
        assert_eq!(rig.transcript(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn each_byte_is_stored_once_and_a_client_that_skips_the_frame_sees_the_same() {
    let rig = silent_after(trickle(BlockKind::Text, ["word "; 400])).await;
    let stored = rig.journal().into_iter().filter_map(|frame| match frame.event {
        Event::TextStored { data, .. } => Some(data),
        _ => None,
    });
    let stored = Vec::from_iter(stored);
    assert_eq!((stored.concat(), stored.len()), ("word ".repeat(400), 100));

    let mut released = SessionState::new(rig.id());
    let known = rig.seen.iter().filter(|it| !matches!(it.event, Event::TextStored { .. }));
    known.for_each(|frame| released.apply(frame));
    assert_eq!(released.items, rig.view.items);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_masked_wherever_the_stream_splits_it() {
    for at in 1..KEY.len() {
        let pieces = ["It is ", &KEY[..at], &KEY[at..], ", not sk-"];
        let mut rig = Rig::new([trickle(BlockKind::Text, pieces).finish(FinishReason::Stop)]).await;
        rig.run("go").await;
        assert_eq!(
            rig.transcript(),
            "user: go\nassistant: It is [secret masked by bingo], not sk-"
        );
        assert!(!json!(rig.seen).to_string().contains(&KEY[..5]));
    }
}
