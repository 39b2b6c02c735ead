//! Long sessions, which open from a snapshot and are read through an index.

use std::collections::BTreeMap;
use std::sync::Arc;

use bingo_kernel::check_snapshot;
use bingo_sdk::*;
use serde_json::json;

use crate::doubles::{Read, Reply};
use crate::rig::Rig;

const PARTS: [&str; 4] = ["state", "index", "record", "observers"];

async fn session() -> Rig {
    Rig::with([], |script| script.tuning.snapshot_bytes = 100_000).await
}

/// Every item that the journal has and no rewind or retry has dropped.
fn all_items(journal: &[Frame]) -> Vec<Arc<Item>> {
    let mut all = BTreeMap::new();
    for Frame { event, .. } in journal {
        all.extend(event.item().map(|item| (item.id, item.clone())));
        match event {
            Event::Rewound { dropped, .. } | Event::TurnRetrying { dropped, .. } => {
                all.retain(|id, _| !dropped.contains(id))
            }
            Event::Redone { items, .. } => all.extend(items.iter().map(|it| (it.id, it.clone()))),
            _ => {}
        }
    }
    all.into_values().collect()
}

/// With the number of pages.
async fn paged_items(rig: &Rig) -> (Vec<Arc<Item>>, usize) {
    let (mut items, mut until, mut pages) = (Vec::new(), None, 0);
    loop {
        let page = rig.kernel.history(rig.id(), until).await.unwrap();
        items.splice(..0, page.items);
        until = page.earlier;
        pages += 1;
        if until.is_none() {
            return (items, pages);
        }
    }
}

async fn parts(rig: &Rig) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    for name in PARTS {
        all.push(rig.store.cache(rig.id(), name).await.unwrap_or_default());
    }
    all
}

/// What the model is sent of the past.
fn history(rig: &Rig) -> serde_json::Value {
    let context = rig.context();
    json!((
        context.summary(),
        context.elided_through(),
        Vec::from_iter(context.items().map(|item| item.id))
    ))
}

async fn play(seed: u64) -> (usize, bool) {
    let (mut dice, mut rig) = (fastrand::Rng::with_seed(seed), session().await);
    // The context before each turn that is still there.
    let mut contexts = Vec::new();
    let (mut stale, mut had_snapshot) = (parts(&rig).await, false);
    for step in 0..60 {
        let send = async |rig: &mut Rig, text: &str| {
            rig.session.submit(step.to_string().into(), Input::text(text));
            rig.settle().await;
        };
        match dice.u8(..16) {
            0 => send(&mut rig, "/compact").await,
            1 | 2 if !contexts.is_empty() => {
                let depth = [1, 2, contexts.len()][dice.usize(..3)].min(contexts.len());
                let (kept, now) = (contexts.len() - dice.usize(1..=depth), history(&rig));
                send(&mut rig, &format!("/rewind {}", kept + 1)).await;
                assert!(history(&rig) == contexts[kept], "seed {seed}, step {step}");
                if dice.bool() {
                    rig.session.submit(format!("redo {step}").into(), Input::text("/redo"));
                    rig.settle().await;
                    assert!(history(&rig) == now, "seed {seed}, step {step}");
                } else {
                    contexts.truncate(kept);
                }
            }
            3 => rig = rig.restart().await,
            4 => rig = rig.crash().await,
            5 => {
                let part = dice.usize(..PARTS.len());
                let mut bytes = std::mem::replace(&mut stale, parts(&rig).await).swap_remove(part);
                if dice.bool() {
                    bytes.truncate(bytes.len() / 2);
                }
                rig.kernel.shutdown().await;
                rig.store.put_cache(rig.id(), PARTS[part], bytes).await;
                rig = rig.restart().await;
            }
            _ => {
                let text = "word ".repeat(dice.usize(..20_000));
                let replies =
                    [Reply::calls(&[("change", json!({"write": "a"}))]), Reply::says(&text)];
                rig.script().replies = replies.into();
                rig.script().window = Some(10_000_000);
                let before = history(&rig);
                send(&mut rig, "go on").await;
                contexts.push(before);
            }
        }
        if step % 20 == 19 {
            had_snapshot |= check_snapshot(&rig.store, rig.id()).await.unwrap();
            assert!(
                paged_items(&rig).await.0 == all_items(&rig.journal()),
                "seed {seed}, step {step}"
            );
        }
    }
    (paged_items(&rig).await.1, had_snapshot)
}

#[tokio::test(start_paused = true)]
async fn opening_paging_and_rewinding_give_what_the_whole_journal_does() {
    let (mut most_pages, mut had_snapshot) = (0, false);
    for seed in 0..6 {
        let (pages, snapshot) = play(seed).await;
        most_pages = most_pages.max(pages);
        had_snapshot |= snapshot;
    }
    assert!(most_pages > 1 && had_snapshot);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_of_frames_that_a_power_cut_took_is_not_used() {
    let mut rig = session().await;
    rig.run("kept").await;
    let kept = rig.journal().len();
    rig.script().replies = [Reply::says(&"lost ".repeat(40_000))].into();
    rig.run("lost").await;
    assert_eq!(check_snapshot(&rig.store, rig.id()).await, Ok(true));

    let mut rig = rig.restart_with(kept).await;
    assert_eq!(check_snapshot(&rig.store, rig.id()).await, Ok(false));
    for text in ["one", "two", "three"] {
        rig.run(text).await;
    }
    let rig = rig.crash().await;
    assert!(!rig.transcript().contains("lost"));
    check_snapshot(&rig.store, rig.id()).await.unwrap();
}

/// Runs a turn that starts with `reply`, and checks the page that ends at each of its items.
async fn check_pages_after(reply: Reply) {
    let mut rig = session().await;
    // The second reply is long enough for another snapshot.
    rig.script().replies = [reply, Reply::says(&"word ".repeat(30_000))].into();
    rig.script().window = Some(10_000_000);
    rig.run("go").await;
    assert_eq!(check_snapshot(&rig.store, rig.id()).await, Ok(true));

    let journal = rig.journal();
    let all = Vec::from_iter(all_items(&journal).iter().map(|item| item.id));
    for until in journal.iter().filter_map(|frame| frame.event.item()).map(|item| item.id) {
        let page = rig.kernel.history(rig.id(), Some(until)).await.unwrap();
        let paged = Vec::from_iter(page.items.iter().map(|item| item.id));
        assert_eq!(paged, Vec::from_iter(all.iter().copied().filter(|id| *id <= until)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_leaves_out_a_finished_text_that_a_retry_dropped() {
    let text = Reply::default().block(BlockKind::Text, &"word ".repeat(60_000));
    check_pages_after(text.then(Read::Fail(ModelError::transient("cut")))).await;
}

#[tokio::test(start_paused = true)]
async fn a_page_has_a_call_that_was_stored_after_a_later_item() {
    let kind = BlockKind::ToolInput { call_id: String::new(), name: "change".into() };
    let call = Read::Events(vec![
        ModelEvent::Start { block: 0, kind },
        ModelEvent::Delta { block: 0, data: json!({"write": "a"}).to_string() },
    ]);
    let reply = Reply(vec![call]).block(BlockKind::Text, &"word ".repeat(60_000));
    check_pages_after(reply.finish(FinishReason::ToolCalls)).await;
}
