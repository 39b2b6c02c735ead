//! Stored sessions, under the ids that clients know them by.

use std::sync::Arc;

use bingo_sdk::{
    Code, Cursors, Error, Event, Frame, Frames, Host, Listing, Result, Session, Timestamp,
};
use futures::StreamExt;
use serde_json::{Value, json};

use super::PLUGIN;
use super::envelope::fresh_uuid;

/// The sessions that are no sub-agents, the latest first.
pub(super) async fn list(host: &dyn Host) -> Result<impl Iterator<Item = Listing>> {
    Ok(host.list().await?.into_iter().filter(|listing| listing.summary.parent.is_none()))
}

pub(super) async fn find(host: &dyn Host, wanted: &str) -> Result<Listing> {
    list(host).await?.find(|listing| name(listing) == wanted).ok_or_else(|| {
        Error::new(Code::NotFound, format!("Session not found: {wanted:.100}"))
            .hint("`session.list` gives the ids")
    })
}

/// One that another surface made may have no key.
pub(super) fn name(Listing { summary, .. }: &Listing) -> String {
    summary.key.clone().unwrap_or_else(|| summary.id.to_string())
}

pub(super) fn metadata(listing: &Listing) -> Value {
    let Listing { summary, updated_at, .. } = listing;
    // A ULID starts with its time, in 48 bits.
    let start = Timestamp::from_millisecond((u128::from(summary.id) >> 80) as i64);
    let start = start.unwrap_or(*updated_at);
    json!({
        "sessionId": name(listing),
        "startTime": format!("{start:.3}"),
        "modifiedTime": format!("{:.3}", start.max(*updated_at)),
        "summary": summary.title,
        "isRemote": false,
        "context": {"cwd": summary.cwd.to_string_lossy()},
    })
}

/// Every frame of the tree so far, and the stream of those to come.
pub(super) async fn replay(session: &dyn Session) -> Result<(Vec<Arc<Frame>>, Frames)> {
    let mut frames = session.tree_since(Cursors::new());
    let mut past = Vec::new();
    // A signal comes after all that is stored, so it marks where that ends.
    let mark = fresh_uuid();
    session.signal(PLUGIN, &mark, true.into()).await?;
    while let Some(frame) = frames.next().await {
        if matches!(&frame.event, Event::Signal { kind, .. } if *kind == mark) {
            session.signal(PLUGIN, &mark, Value::Null).await?;
            return Ok((past, frames));
        }
        past.push(frame);
    }
    Err(Error::new(Code::Damaged, "the session's history cannot be read to its end")
        .hint("check it: bingo sessions verify"))
}
