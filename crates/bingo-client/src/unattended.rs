//! Keeping a session open for work that nobody watches, and ending that work from elsewhere.

use bingo_sdk::{
    Attachment, Code, Error, Event, IntentId, OpenOptions, Origin, Result, Scope, TreeState,
};
use futures::StreamExt;
use serde_json::Value;

use crate::is_busy;

/// The signal that asks [`keep_open`] to wait for no background command.
const STOP: (&str, &str) = ("unattended", "stop");

/// What a client says when it is the last to leave a session that has schedules.
pub const SCHEDULES_REST: &str =
    "the session's schedules run only while it is open, or while `bingo serve --listen` runs";

/// For an attachment that stands in for a person who will come back, so that a headless run which
/// joins does not deny the questions.
pub fn options() -> OpenOptions {
    let mut options = OpenOptions::new(Origin::user("a person (see `bingo answer`)"));
    options.children = true;
    options
}

/// Whether closing the session now would cut something short.
pub fn has_work(tree: &TreeState) -> bool {
    let root = tree.root();
    let will_resume = root.paused.is_some() && root.summary.due.is_some();
    is_busy(tree) || root.has_unfinished_work() || root.has_background_work() || will_resume
}

/// Follows a tree until it has no work left, and then detaches.
pub async fn keep_open(Attachment { session, snapshot, mut frames }: Attachment) {
    let mut tree = TreeState::new(snapshot);
    while has_work(&tree)
        && let Some(frame) = frames.next().await
    {
        tree.apply(&frame);
        if let Event::Signal { plugin, kind, payload } = &frame.event
            && (&**plugin, &**kind) == STOP
            && *payload == true
        {
            break;
        }
    }
    session.close().await;
}

/// Ends a tree's turns, hands back its queue and pauses its goal. Returns once that is done.
pub async fn stop(Attachment { session, snapshot, mut frames }: Attachment) -> Result<()> {
    let mut tree = TreeState::new(snapshot);
    let interrupt = IntentId::generate();
    session.interrupt(interrupt.clone(), Scope::All);
    let mut is_acked = false;
    while !is_acked || is_busy(&tree) || tree.root().has_unfinished_work() {
        let closed = || Error::new(Code::Closed, "the session closed first").hint("try again");
        let frame = frames.next().await.ok_or_else(closed)?;
        is_acked |= matches!(&frame.event, Event::IntentAck { intent, .. } if *intent == interrupt);
        tree.apply(&frame);
    }
    // The holder may be gone already, which is what this asks for.
    for payload in [true.into(), Value::Null] {
        session.signal(STOP.0, STOP.1, payload).await.ok();
    }
    session.close().await;
    Ok(())
}
