//! Stands between a conversation and its session: it serves arrivals, and folds frames.
//! It never waits for the platform.

use std::collections::HashSet;
use std::future::pending;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Attachment, Backoff, Code, Error, Event, Frame, Level, Result, Selector, SessionId,
    SessionState,
};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use tokio::time::timeout;

use crate::backoff::BACKOFF;
use crate::conversation::Conversation;
use crate::link::{self, Link};
use crate::state::State;
use crate::wording;

mod recovery;
mod serving;

/// A replay lacks ephemeral frames, so it may fall silent short of the snapshot's `seq`.
const REPLAY_SILENCE: Duration = Duration::from_secs(2);

pub(crate) struct Driver<'a> {
    conversation: &'a Conversation,
    link: Option<Link>,
    /// Each ends with the id of its arrival.
    dispatches: FuturesUnordered<BoxFuture<'a, (String, Result<()>)>>,
    /// The arrivals that wait for an ack.
    begun: HashSet<String>,
    /// The arrival that waits for the end of the turn.
    deferred: Option<String>,
    backoff: Backoff,
}

impl<'a> Driver<'a> {
    pub(crate) fn new(conversation: &'a Conversation) -> Self {
        Self {
            conversation,
            link: None,
            dispatches: FuturesUnordered::new(),
            begun: HashSet::new(),
            deferred: None,
            backoff: BACKOFF,
        }
    }

    /// Ends only if the record cannot be stored.
    pub(crate) async fn run(mut self) -> Result<()> {
        loop {
            if self.step().await? {
                continue;
            }
            let idle = self.conversation.context.channel.idle;
            let limit = if self.conversation.state().live { idle } else { REPLAY_SILENCE };
            tokio::select! {
                frame = next_frame(&mut self.link, limit) => match frame {
                    Some(Some(frame)) => self.fold(&frame).await?,
                    Some(None) => self.recover("the session ended").await?,
                    None => Box::pin(self.rest()).await?,
                },
                Some((id, result)) = self.dispatches.next() => match result {
                    Ok(()) => {}
                    Err(error) if link::is_passing(&error) => self.recover(&error.message).await?,
                    Err(error) => self.refuse(&id, &error).await?,
                },
                () = self.conversation.arrived.notified() => {}
            }
        }
    }

    /// Opens the session or serves one arrival, and says whether it did.
    async fn step(&mut self) -> Result<bool> {
        let (position, is_ready) = {
            let state = self.conversation.state();
            let record = &state.record;
            let is_wanted = record.awake || !record.waiting.is_empty();
            let position =
                record.position.as_ref().filter(|_| is_wanted).map(|position| position.session);
            (position, !record.waiting.is_empty() && (state.live || record.position.is_none()))
        };
        if position != self.link.as_ref().map(|link| link.session.id()) {
            self.unlink();
            if let Some(id) = position {
                Box::pin(self.reopen(id)).await?;
            }
            return Ok(true);
        }
        Ok(is_ready && Box::pin(self.serve_next()).await?)
    }

    async fn reopen(&mut self, id: SessionId) -> Result<()> {
        match link::open(&self.conversation.context, Selector::ById { id }).await {
            Ok(attachment) => self.follow(attachment).await,
            Err(error) if link::is_passing(&error) => self.recover(&error.message).await,
            Err(error) => self.give_up(id, &error).await,
        }
    }

    async fn follow(&mut self, attachment: Attachment) -> Result<()> {
        let since = self.conversation.state().timeline.seq;
        let link = self.link.insert(Link::new(attachment, since));
        let is_live = since >= link.opened_at;
        let wake = |state: &mut State| {
            state.record.awake = true;
            state.live = is_live;
        };
        self.conversation.update(wake).await
    }

    /// What was begun and not acknowledged is sent again, under the same id.
    fn unlink(&mut self) {
        self.link = None;
        self.dispatches.clear();
        self.begun.clear();
        self.deferred = None;
        self.conversation.state().live = false;
    }

    async fn fold(&mut self, frame: &Frame) -> Result<()> {
        let conversation = self.conversation;
        let Some(link) = &mut self.link else { return Ok(()) };
        link.apply(frame);
        match &frame.event {
            // No replay would pass this frame, so the timeline must not either.
            Event::Notice { code: Code::SessionLost, text, .. } => {
                conversation.log(text);
                return Ok(());
            }
            Event::Notice { level: Level::Warning | Level::Error, text, .. } => {
                conversation.log(text)
            }
            Event::TurnCompleted { .. } | Event::IntentAck { .. } => self.backoff.reset(),
            _ => {}
        }
        let must_save = {
            let mut state = conversation.state();
            state.live |= frame.seq >= link.opened_at;
            state.apply(frame)
        };
        match frame.event {
            Event::TurnCompleted { .. }
            | Event::InteractionOpened { .. }
            | Event::InteractionResolved { .. }
            | Event::InteractionCancelled { .. }
            | Event::IntentAck { .. } => conversation.publish_now(),
            _ => conversation.changed.notify_one(),
        }
        if must_save { conversation.save().await } else { Ok(()) }
    }

    /// No frame has come for a while.
    async fn rest(&mut self) -> Result<()> {
        let is_idle = {
            let mut state = self.conversation.state();
            let is_done = state.is_at_rest() && state.record.waiting.is_empty();
            if mem::replace(&mut state.live, true) {
                self.backoff.reset();
            }
            is_done && !state.record.is_attached()
        };
        self.conversation.publish_now();
        let Some(link) = self.link.as_ref().filter(|link| is_idle && !link.is_busy()) else {
            return Ok(());
        };
        // A signal stands for something that closing would end, such as a background command.
        // A schedule runs only in a session that is open.
        let session = link.session.clone();
        let may_close =
            |snapshot: SessionState| snapshot.signals.is_empty() && snapshot.summary.due.is_none();
        if !session.snapshot().await.is_ok_and(may_close) {
            return Ok(());
        }
        session.close().await;
        while let Some(Some(frame)) = next_frame(&mut self.link, REPLAY_SILENCE).await {
            self.fold(&frame).await?;
        }
        // If a sub-agent or another client keeps the session open, it may yet speak.
        let is_closed = self.link.as_ref().is_some_and(|link| link.is_closed);
        self.unlink();
        let sleep = |state: &mut State| {
            state.record.awake = !is_closed || !state.timeline.blocks.is_empty();
        };
        self.conversation.update(sleep).await
    }

    async fn refuse(&mut self, id: &str, error: &Error) -> Result<()> {
        self.conversation.log(&error.explained());
        self.reply(id, wording::problem("Not done", &error.explained())).await
    }
}

/// Nothing if `limit` runs out.
async fn next_frame(link: &mut Option<Link>, limit: Duration) -> Option<Option<Arc<Frame>>> {
    match link {
        Some(link) => timeout(limit, link.frames.next()).await.ok(),
        None => pending().await,
    }
}
