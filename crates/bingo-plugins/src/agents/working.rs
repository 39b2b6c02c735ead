//! The sub-agents of one tree that are at work for a call, or in the background.

use std::collections::HashMap;
use std::sync::Arc;

use bingo_sdk::{IntentId, Scope, Session, SessionId};
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Clone, Default)]
pub(super) struct Working(Arc<Mutex<HashMap<SessionId, Worker>>>);

#[derive(Clone)]
struct Worker {
    session: Arc<dyn Session>,
    guard: watch::Receiver<()>,
}

/// A child counts as working until this is dropped.
pub(super) struct WorkGuard {
    working: Working,
    child: SessionId,
    _lasts: watch::Sender<()>,
}

impl Working {
    pub(super) fn has(&self, child: SessionId) -> bool {
        self.0.lock().contains_key(&child)
    }

    /// None if it is at work already.
    pub(super) fn begin(&self, session: &Arc<dyn Session>) -> Option<WorkGuard> {
        let child = session.id();
        let mut workers = self.0.lock();
        if workers.contains_key(&child) {
            return None;
        }
        let (lasts, guard) = watch::channel(());
        workers.insert(child, Worker { session: session.clone(), guard });
        Some(WorkGuard { working: self.clone(), child, _lasts: lasts })
    }

    /// Waits for its end, and says whether it was working.
    pub(super) async fn stop(&self, child: SessionId, id: IntentId) -> bool {
        let Some(Worker { session, mut guard }) = self.0.lock().get(&child).cloned() else {
            return false;
        };
        session.interrupt(id, Scope::All);
        guard.changed().await.ok();
        true
    }
}

impl Drop for WorkGuard {
    fn drop(&mut self) {
        self.working.0.lock().remove(&self.child);
    }
}
