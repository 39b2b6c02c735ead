//! A new session that starts as a copy of another.

use std::collections::HashSet;
use std::sync::Arc;

use bingo_sdk::{
    ALARM, BlobId, CloseReason, Code, Error, Event, Frame, InterruptReason, Item, Journal, Result,
    SessionConfig, SessionId, SessionInfo, SessionState, Store, Summary, TurnId, UNFINISHED,
};
use futures::TryStreamExt;
use jiff::Timestamp;

use super::{Kernel, Reservation};

const BATCH: usize = 512;

impl Kernel {
    pub(super) async fn copy(&self, from: SessionId, until: Option<TurnId>) -> Result<SessionId> {
        let mut copy = self.begin_copy().await?;
        let copied = copy.history(from, until, self.world.now()).await;
        copy.finish(copied, self.world.now()).await
    }

    /// Takes the settings alone. What was allowed "for this session" stays behind.
    pub(super) async fn fork_empty(&self, from: &SessionInfo) -> Result<SessionId> {
        let mut copy = self.begin_copy().await?;
        let now = self.world.now();
        let config = SessionConfig { allow: None, ..from.config.settings() };
        let summary = Summary::new(copy.state.summary.id, from.cwd.clone());
        let summary = Summary { model: config.model.clone(), ..summary };
        copy.push(now, Event::SessionUpdated { summary, opened: true });
        copy.push(now, Event::ConfigChanged { config });
        copy.finish(Ok(()), now).await
    }

    async fn begin_copy(&self) -> Result<Copy<'_>> {
        let id = self.new_session_id();
        // It shows in lists before it is whole.
        let _reservation = self.reserve(id);
        let journal = self.store.create(id, None).await?;

        Ok(Copy {
            store: &*self.store,
            journal,
            state: SessionState::new(id),
            unwritten: Vec::new(),
            blobs: HashSet::new(),
            _reservation,
        })
    }
}

struct Copy<'a> {
    store: &'a dyn Store,
    journal: Box<dyn Journal>,
    state: SessionState,
    unwritten: Vec<Arc<Frame>>,
    blobs: HashSet<BlobId>,
    _reservation: Reservation,
}

impl Copy<'_> {
    async fn history(
        &mut self,
        from: SessionId,
        until: Option<TurnId>,
        now: Timestamp,
    ) -> Result<()> {
        let mut frames = self.store.read(from, 0);
        let mut settings = SessionConfig::default();
        let (mut has_started, mut has_ended) = (false, false);
        while let Some(Frame { ts, event, .. }) = frames.try_next().await? {
            if let Event::ConfigChanged { config } = &event {
                settings.merge(config);
            }
            if has_ended {
                continue;
            }
            has_started |= matches!(event, Event::TurnStarted { turn, .. } if Some(turn) == until);
            has_ended = has_started && matches!(event, Event::TurnCompleted { .. });
            self.adopt(ts, event).await?;
        }
        if let Some(turn) = until.filter(|_| !has_started) {
            return Err(Error::new(Code::NotFound, format!("session {from} has no turn {turn}")));
        }
        if self.state.seq == 0 {
            return Err(Error::new(Code::NotFound, format!("session {from} has no frames")));
        }
        // One question must not let a call run twice.
        for id in Vec::from_iter(self.state.interactions.iter().map(|open| open.id)) {
            self.push(now, Event::InteractionCancelled { id, reason: InterruptReason::Done });
        }
        let config = settings.settings();
        let config = config.differing_from(&self.state.config);
        if config != SessionConfig::default() {
            self.push(now, Event::ConfigChanged { config });
        }
        Ok(())
    }

    /// Leaves out all that ties an event to the first session's clients.
    async fn adopt(&mut self, ts: Timestamp, mut event: Event) -> Result<()> {
        let id = self.state.summary.id;
        match &mut event {
            Event::QueueChanged { .. }
            | Event::QueuePaused { .. }
            | Event::QueueResumed
            | Event::IntentAck { .. } => return Ok(()),
            Event::SessionUpdated { summary, .. } => {
                summary.id = id;
                summary.key = None;
                summary.parent = None;
                summary.running = false;
                summary.asking = false;
                summary.due = None;
            }
            // Otherwise both sessions would do that work by themselves.
            Event::Extension { payload, .. }
                if payload[UNFINISHED] == true || payload[ALARM].is_string() =>
            {
                payload.take();
            }
            Event::TurnStarted { inputs, .. } => inputs.clear(),
            Event::Redone { items, .. } => {
                items.iter_mut().for_each(|item| Arc::make_mut(item).intent = None)
            }
            Event::ItemStarted { item }
            | Event::ItemUpdated { item }
            | Event::ItemCompleted { item } => {
                Arc::make_mut(item).intent = None;
                self.keep_blobs(item).await?;
            }
            _ => {}
        }
        self.push(ts, event);
        if self.unwritten.len() >= BATCH {
            self.journal.append(&std::mem::take(&mut self.unwritten)).await?;
        }
        Ok(())
    }

    async fn keep_blobs(&mut self, item: &Item) -> Result<()> {
        for blob in item.blobs() {
            if self.blobs.insert(blob.clone()) {
                self.store.put_blob(self.state.summary.id, self.store.blob(blob).await?).await?;
            }
        }
        Ok(())
    }

    fn push(&mut self, ts: Timestamp, event: Event) {
        let seq = self.state.seq + 1;
        let session = self.state.summary.id;
        let frame = Frame { seq, ts, session, cause: None, event };
        self.state.apply(&frame);
        self.unwritten.push(Arc::new(frame));
    }

    /// A copy that fails is deleted, so that none is mistaken for a whole one.
    async fn finish(mut self, copied: Result<()>, now: Timestamp) -> Result<SessionId> {
        let summary = self.state.summary.clone();
        let id = summary.id;
        self.push(now, Event::SessionUpdated { summary, opened: false });
        self.push(now, Event::SessionClosed { reason: CloseReason::Detached });
        let Self { store, mut journal, unwritten, .. } = self;
        let written = async {
            copied?;
            journal.append(&unwritten).await?;
            journal.sync().await
        };
        let written = written.await;
        journal.release().await;
        if let Err(error) = written {
            store.delete(id).await.ok();
            return Err(error);
        }
        Ok(id)
    }
}
