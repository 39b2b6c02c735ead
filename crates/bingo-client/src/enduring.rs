//! An attachment that outlasts its connection, and the process that held its session.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bingo_sdk::{
    Attachment, Backoff, Code, Cursors, Error, Event, Frame, Frames, Intent, IntentId, Level, Part,
    Result, Seq, Session, SessionId, SessionState, async_trait,
};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(25), Duration::from_secs(3));
/// How long a session may stay out of reach.
const GIVE_UP_AFTER: Duration = Duration::from_secs(300);

type Reopen = Arc<dyn Fn() -> BoxFuture<'static, Result<Attachment>> + Send + Sync>;

/// When the frames of `attachment` end and it was not closed, this calls `reopen`, which must open
/// the same session with the same options. The frames go on with no gap and no double, and the
/// intents that have no ack are sent again, in order. It happens as the frames are read.
///
/// A [transient](Error::is_transient) error is tried again, with growing pauses, for five minutes.
/// `interrupted` just ends the frames, and any other ends them with a `sessionLost` notice.
/// `lagged` passes through.
pub fn enduring<F>(
    attachment: Attachment,
    reopen: impl Fn() -> F + Send + Sync + 'static,
) -> Attachment
where
    F: Future<Output = Result<Attachment>> + Send + 'static,
{
    let Attachment { session, snapshot, frames } = attachment;
    let id = session.id();
    let current = Current { session, unacknowledged: Vec::new(), subscription: None };
    let session = Arc::new_cyclic(|this| Enduring {
        this: this.clone(),
        id,
        reopen: Arc::new(move || reopen().boxed()),
        closed: CancellationToken::new(),
        current: Mutex::new(current),
    });
    let frames = session.follow(Cursors::from([(id, snapshot.seq)]), |_, _| frames);
    Attachment { session, snapshot, frames }
}

struct Enduring {
    this: Weak<Self>,
    id: SessionId,
    reopen: Reopen,
    closed: CancellationToken,
    current: Mutex<Current>,
}

struct Current {
    session: Arc<dyn Session>,
    unacknowledged: Vec<(IntentId, Intent)>,
    /// Dropping it keeps the latest subscription from reconnecting when its frames end.
    subscription: Option<DropGuard>,
}

impl Enduring {
    fn session(&self) -> Arc<dyn Session> {
        self.current.lock().session.clone()
    }

    fn follow(
        &self,
        cursors: Cursors,
        from: impl FnOnce(&dyn Session, Cursors) -> Frames,
    ) -> Frames {
        let over = self.closed.child_token();
        let mut current = self.current.lock();
        current.subscription = Some(over.clone().drop_guard());
        let frames = from(&*current.session, cursors.clone());
        let follower =
            Follower { owner: self.this.clone(), frames, cursors, over, backoff: BACKOFF };
        let next = |mut follower: Follower| async { Some((follower.next().await?, follower)) };
        stream::unfold(follower, next).fuse().boxed()
    }
}

struct Follower {
    owner: Weak<Enduring>,
    frames: Frames,
    cursors: Cursors,
    over: CancellationToken,
    backoff: Backoff,
}

impl Follower {
    async fn next(&mut self) -> Option<Arc<Frame>> {
        loop {
            if let Some(frame) = self.frames.next().await {
                self.note(&frame);
                return Some(frame);
            }
            let reopen = self.owner.upgrade()?.reopen.clone();
            let reopened = self.over.run_until_cancelled(retry(reopen, &mut self.backoff)).await?;
            let owner = self.owner.upgrade()?;
            match reopened {
                Ok(Attachment { session, .. }) => self.resume(&owner, session),
                Err(Error { code: Code::Interrupted, .. }) => return None,
                Err(error) => return Some(self.give_up(owner.id, &error)),
            }
        }
    }

    fn note(&mut self, frame: &Frame) {
        // Only a durable frame shows progress: the others are sent again at each reconnection.
        if frame.event.is_durable() {
            self.backoff.reset();
        }
        // A holder that failed may have stored frames before this notice that it never published.
        let is_loss = matches!(frame.event, Event::Notice { code: Code::SessionLost, .. })
            && self.owner.upgrade().is_some_and(|owner| owner.id == frame.session);
        if !is_loss {
            self.cursors.insert(frame.session, frame.seq);
        }
        match &frame.event {
            Event::Lagged { .. } => self.over.cancel(),
            Event::IntentAck { intent, .. } => {
                if let Some(owner) = self.owner.upgrade().filter(|it| it.id == frame.session) {
                    owner.current.lock().unacknowledged.retain(|(id, _)| id != intent);
                }
            }
            _ => {}
        }
    }

    fn resume(&mut self, owner: &Enduring, session: Arc<dyn Session>) {
        // Held throughout, so that no new intent overtakes an old one.
        let mut current = owner.current.lock();
        self.frames = session.tree_since(self.cursors.clone());
        for (id, intent) in &current.unacknowledged {
            session.send(id.clone(), intent.clone());
        }
        current.session = session;
    }

    fn give_up(&mut self, session: SessionId, error: &Error) -> Arc<Frame> {
        self.over.cancel();
        self.frames = stream::empty().boxed();
        let text = format!("the session is out of reach: {}", error.explained());
        let event = Event::Notice { level: Level::Error, code: Code::SessionLost, text };
        let seq = self.cursors.get(&session).map_or(1, |seq| seq + 1);
        Arc::new(Frame { seq, ts: jiff::Timestamp::now(), session, cause: None, event })
    }
}

async fn retry(reopen: Reopen, backoff: &mut Backoff) -> Result<Attachment> {
    let deadline = Instant::now() + GIVE_UP_AFTER;
    loop {
        let is_first_try = backoff.failures() == 0;
        let wait = backoff.failed();
        if !is_first_try {
            sleep(wait).await;
        }
        match reopen().await {
            Err(error) if error.is_transient() && Instant::now() < deadline => {}
            result => return result,
        }
    }
}

#[async_trait]
impl Session for Enduring {
    fn id(&self) -> SessionId {
        self.id
    }

    fn send(&self, id: IntentId, intent: Intent) {
        let mut current = self.current.lock();
        current.unacknowledged.push((id.clone(), intent.clone()));
        current.session.send(id, intent);
    }

    fn events_since(&self, since: Seq) -> Frames {
        self.tree_since(Cursors::from([(self.id, since)]))
    }

    fn tree_since(&self, since: Cursors) -> Frames {
        self.follow(since, |session, since| session.tree_since(since))
    }

    async fn snapshot(&self) -> Result<SessionState> {
        self.session().snapshot().await
    }

    async fn extend(&self, plugin: &str, kind: &str, payload: Value) -> Result<()> {
        self.session().extend(plugin, kind, payload).await
    }

    async fn signal(&self, plugin: &str, kind: &str, payload: Value) -> Result<()> {
        self.session().signal(plugin, kind, payload).await
    }

    async fn store_image(&self, bytes: Vec<u8>) -> Result<Part> {
        self.session().store_image(bytes).await
    }

    async fn close(&self) {
        self.closed.cancel();
        self.session().close().await;
    }
}
