//! Picking up the sessions that have work waiting and that no process holds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Attachment, Backoff, Cluster, Code, Error, LocalHost, OpenOptions, Origin, Result, SessionId,
    Store, Summary, Timestamp,
};
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use crate::directory::has_folder;

const EVERY: Duration = Duration::from_millis(500);
const BACKOFF: Backoff = Backoff::new(EVERY, Duration::from_secs(30));
/// Each reads a whole journal.
const AT_ONCE: usize = 8;

/// A session that is still abandoned after a try waits longer and longer for the next.
struct Tried {
    /// A new due time shows that the session has made progress, so its backoff starts again.
    due: Option<Timestamp>,
    next: Instant,
    backoff: Backoff,
}

/// Never ends. `warn` hears once of each session that cannot be taken, and of each outage.
pub(crate) async fn run(local: &Arc<dyn LocalHost>, store: &dyn Store, warn: impl Fn(&Error)) {
    let mut tried = HashMap::<SessionId, Tried>::new();
    let mut was_failing = false;
    loop {
        let abandoned = match store.cluster() {
            Some(cluster) => cluster.abandoned().await,
            None => store.due(Timestamp::now()).await,
        };
        if let Err(error) = &abandoned
            && !was_failing
        {
            warn(error);
        }
        was_failing = abandoned.is_err();
        let abandoned = abandoned.unwrap_or_default();
        tried = abandoned
            .iter()
            .filter_map(|it| tried.remove_entry(&it.id).filter(|(_, tried)| tried.due == it.due))
            .collect();
        let is_due = |it: &Summary| tried.get(&it.id).is_none_or(|it| it.next <= Instant::now());
        let due = Vec::from_iter(abandoned.into_iter().filter(is_due));
        let mut tries =
            stream::iter(due).map(|it| take(local, store, it)).buffer_unordered(AT_ONCE);
        while let Some((Summary { id, due, .. }, taken)) = tries.next().await {
            let last = tried.get(&id).map(|it| it.backoff);
            match taken {
                // Another node was quicker, or this one is leaving.
                Err(Error { code: Code::Locked | Code::Closed, .. }) => continue,
                Err(error) if last.is_none() => warn(&error),
                _ => {}
            }
            let mut backoff = last.unwrap_or(BACKOFF);
            tried.insert(id, Tried { due, next: Instant::now() + backoff.failed(), backoff });
        }
        sleep(EVERY).await;
    }
}

/// The tree works on with no client, and closes once it is idle.
async fn take(
    local: &Arc<dyn LocalHost>,
    store: &dyn Store,
    root: Summary,
) -> (Summary, Result<()>) {
    let taken = async {
        has_folder(&root)?;
        match store.cluster() {
            Some(cluster) => wake(local, cluster, root.id).await,
            None => open(local, root.id).await.map(drop),
        }
    };
    let taken = taken.await;
    (root, taken)
}

/// Opens each session of the tree that has work, since opening a root recovers no sub-agent.
pub(crate) async fn wake(
    local: &Arc<dyn LocalHost>,
    cluster: &dyn Cluster,
    member: SessionId,
) -> Result<()> {
    // Kept to the end, so that the root is opened once. One that fails holds up no other.
    let mut opened = Vec::new();
    for id in cluster.waiting(member).await? {
        opened.push(open(local, id).await);
    }
    opened.into_iter().try_for_each(|it| it.map(drop))
}

async fn open(local: &Arc<dyn LocalHost>, id: SessionId) -> Result<Attachment> {
    let options = OpenOptions::new(Origin::System { name: "takeover".into() });
    local.take_over(id, options).await.map_err(|mut error| {
        error.message = format!("cannot take over session {id}: {error}");
        error
    })
}
