//! The ways that an actor ends. Each lets go of the journal before anyone is told, since a client
//! may then open the session at once, from any process.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{CloseReason, Code, Error, Event, Frame, Journal, Level, Seq};
use futures::FutureExt;
use futures::future::join_all;
use tokio::time::timeout;

use super::Actor;
use crate::contain::guarded;
use crate::mail::Address;
use crate::services::Services;
use crate::subscribers::Subscribers;

/// Less than a process waits for its sessions to close.
const CLOSING_STEP_LIMIT: Duration = Duration::from_millis(1500);

/// The next opening is sure to use a snapshot taken at closing, so this many times fewer new bytes
/// are enough for one.
const SOONER_AT_CLOSE: usize = 16;

impl Actor {
    /// The open failed or was cancelled, so there is nobody to tell.
    pub(crate) async fn abandon(self) {
        drop(self.jobs);
        let_go(self.journal).await;
    }

    /// If this frame is lost, the next open treats the session as crashed, which does no harm.
    pub(super) async fn close(mut self) {
        self.jobs.finish().await;
        let session = self.machine.state().info();
        let plugins = self.services.kit.plugins.iter();
        let closings = plugins.map(|it| guarded(it.name(), it.before_close(&session)));
        let _ = timeout(CLOSING_STEP_LIMIT, join_all(closings)).await;
        if self.unsaved >= self.services.kit.tuning.snapshot_bytes / SOONER_AT_CLOSE
            && let Some(record) = self.machine.stored_record()
        {
            let _ = timeout(CLOSING_STEP_LIMIT, self.services.take_snapshot(record)).await;
        }
        let stopped = self.machine.is_stopping();
        let reason = if stopped { CloseReason::Shutdown } else { CloseReason::Detached };
        // The frame may be committed though the lease ends first. The next holder then counts on
        // from it, so the notice of that loss needs a `seq` below it.
        let spare = self.services.lease.0.is_some().then(|| self.machine.spare_seq());
        let closed = self.machine.close(reason, self.services.world.now());
        let append = self.journal.append(slice::from_ref(&closed));
        if let Err(error) = self.services.lease.while_held(append).await {
            return self.lose(&error, spare).await;
        }
        self.journal.release().await;
        tracing::info!(session = %closed.session, stopped, "session closed");
        self.end_guard.member.told(closed.seq);
        end_with(&closed, &mut self.subscribers, &self.services);
    }

    /// The machine may be ahead of the journal now, so nothing more of it may be seen.
    pub(super) async fn lose(mut self, error: &Error, seq: Option<Seq>) {
        self.jobs.abort().await;
        let text = format!(
            "the session could not be saved, so it has stopped: {}. Resume it once that is mended",
            error.explained()
        );
        let notice = Event::Notice { level: Level::Error, code: Code::SessionLost, text };
        let mut notice = self.machine.aside(notice);
        tracing::error!(session = %notice.session, code = %error.code, "session lost");
        if let Some(seq) = seq {
            Arc::make_mut(&mut notice).seq = seq;
        }
        let_go(self.journal).await;
        self.end_guard.member.lost(notice.clone());
        end_with(&notice, &mut self.subscribers, &self.services);
        // No child outlives its parent, or it would work on outside the tree's next life.
        join_all(self.jobs.children.values().map(Address::stop)).await;
    }
}

/// With a lease that is lost there is nothing to give back, and no store to wait for.
async fn let_go(journal: Box<dyn Journal>) {
    if journal.lease().is_none_or(|lease| lease.lost().now_or_never().is_none()) {
        journal.release().await;
    }
}

fn end_with(last: &Arc<Frame>, subscribers: &mut Subscribers, services: &Services) {
    subscribers.end_with(Some(last));
    services.node.subtree.end_with(Some(last));
    services.node.lineage().skip(1).for_each(|above| above.subtree.publish(slice::from_ref(last)));
}
