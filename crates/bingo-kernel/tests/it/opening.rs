//! Finding, refusing and recovering sessions.

use std::sync::Arc;

use bingo_kernel::Kernel;
use bingo_sdk::*;
use futures::FutureExt;
use insta::assert_snapshot;
use serde_json::json;

use crate::doubles::{Read, Reply};
use crate::rig::{Rig, create, options};

async fn refusal(kernel: &Kernel, selector: Selector) -> Code {
    kernel.open(selector, options()).await.err().unwrap().code
}

#[tokio::test(start_paused = true)]
async fn an_open_that_cannot_work_is_refused_and_leaves_no_session() {
    let rig = Rig::new([]).await;
    let spec = |cwd: &str, model: &str| Selector::Create {
        spec: Spec { cwd: cwd.into(), model: Some(model.into()), ..Spec::default() },
    };
    assert_eq!(refusal(&rig.kernel, spec("/gone", "fake/x")).await, Code::NotFound);
    assert_eq!(refusal(&rig.kernel, spec("/project", "other/x")).await, Code::Config);
    assert_eq!(refusal(&rig.kernel, spec("/project", "fake")).await, Code::Config);
    assert_eq!(refusal(&rig.kernel, Selector::ById { id: 7.into() }).await, Code::NotFound);
    assert_eq!(refusal(&rig.kernel, Selector::Latest { cwd: "/new".into() }).await, Code::NotFound);
    assert_eq!(rig.kernel.list().await.unwrap().len(), 1);

    let other = Kernel::new(Arc::new(rig.store.clone()), Arc::new(rig.parts.clone()));
    assert_eq!(refusal(&other, Selector::ById { id: rig.id() }).await, Code::Locked);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_creation_leaves_its_key_to_the_retry() {
    let rig = Rig::new([]).await;
    for yields in 0..3 {
        let key = yields.to_string();
        let mut cancelled = rig.kernel.open(create(Some(&key)), options());
        assert!((&mut cancelled).now_or_never().is_none());
        for _ in 0..yields {
            tokio::task::yield_now().await;
        }
        drop(cancelled);

        let retry = rig.kernel.open(create(Some(&key)), options()).await.unwrap();
        let found = rig.kernel.open(Selector::ByKey { key: key.clone() }, options()).await.unwrap();
        assert_eq!(found.session.id(), retry.session.id());
        assert_eq!(refusal(&rig.kernel, create(Some(&key))).await, Code::KeyTaken);
    }
    assert_eq!(rig.kernel.list().await.unwrap().len(), 4);
}

// orphan-call
#[tokio::test(start_paused = true)]
async fn after_a_crash_each_call_has_one_honest_result_and_the_queue_is_served() {
    let calls = [
        ("change", json!({"id": "a", "say": "ok"})),
        ("change", json!({"id": "b", "ms": 9000})),
        ("change", json!({"id": "c"})),
    ];
    let mut rig = Rig::new([Reply::calls(&calls)]).await;
    rig.submit("fix the build");
    rig.submit("then the docs");
    rig.pause(100).await;

    let mut rig = rig.crash().await;
    rig.run("then the docs").await;
    assert_snapshot!(rig.transcript(), @r"
    user: fix the build
    change: ok
    [interrupted] change: Interrupted, outcome unknown: bingo stopped while this call was running. Check what it did before you run it again.
    [interrupted] change: This call was not run: its turn ended before it started.
    interrupted: crash
    user: then the docs
    assistant: Done.
    ");
    assert_eq!(rig.script().log.join(" "), "+a -a +b");
    assert_eq!(rig.notices(), [Code::Recovered]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_interrupts_the_turn_and_keeps_the_queue() {
    let mut rig = Rig::new([Reply(vec![Read::Hang])]).await;
    rig.submit("a");
    rig.submit("b");
    rig.pause(10).await;
    let mut rig = rig.restart().await;
    rig.settle().await;
    assert_eq!(rig.transcript(), "user: a\ninterrupted: shutdown\nuser: b\nassistant: Done.");
}

#[tokio::test(start_paused = true)]
async fn history_pages_back_from_the_snapshot_even_past_an_oversized_item() {
    let sizes = [1, 5 << 20, 3 << 20, 3 << 20];
    let replies = sizes.map(|size| Reply::says(&"x".repeat(size)));
    let mut rig = Rig::with(replies, |script| script.window = Some(1 << 30)).await;
    for prompt in ["a", "b", "c", "d"] {
        rig.run(prompt).await;
    }
    let mut ids: Vec<ItemId> = rig.view.items.iter().map(|item| item.id).collect();
    let mut earlier = rig.view.earlier;
    while earlier.is_some() {
        let page = rig.kernel.history(rig.id(), earlier).await.unwrap();
        ids.splice(..0, page.items.iter().map(|item| item.id));
        earlier = page.earlier;
    }
    assert_eq!(ids.len(), 8);
    assert!(ids.is_sorted_by(|a, b| a < b));
}
