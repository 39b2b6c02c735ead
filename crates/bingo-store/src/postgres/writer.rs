//! Writing a journal, which only the holder of its tree's lease may do.
//!
//! Once `append` returns, its frames are committed, so `sync` has nothing left to do.

use std::mem;
use std::sync::Arc;

use bingo_sdk::{
    CloseReason, Code, Error, Event, Frame, IntentId, Journal, Lease, Result, async_trait,
};
use tokio::sync::oneshot;

use super::commit::{Append, BATCH_BYTES, Committer};
use super::share::LeaseShare;
use super::{digest, listing};
use crate::line;

/// As much of a session's state as the store needs in order to go on with it.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) last_seq: i64,
    pub(super) running: bool,
    pub(super) queue: Vec<String>,
}

impl Progress {
    fn add(&mut self, frame: &Frame, append: &mut Append) -> Result<()> {
        let fault =
            |why| Error::new(Code::Internal, format!("cannot store frame {}: {why}", frame.seq));
        let seq = i64::try_from(frame.seq).ok().filter(|&seq| seq > self.last_seq);
        let seq = seq.ok_or_else(|| fault(format!("it cannot follow seq {}", self.last_seq)))?;
        let mut json = Vec::new();
        line::write(&mut json, frame, self.last_seq.cast_unsigned())
            .map_err(|error| fault(error.to_string()))?;
        if append.frames.is_empty() {
            append.follows = self.last_seq;
        }
        self.last_seq = seq;
        match &frame.event {
            Event::SessionUpdated { summary, .. } => {
                append.summary_seq = Some(seq);
                append.due_ms = summary.due.map(|due| due.as_millisecond());
                append.cwd_hash = Some(listing::cwd_hash(&summary.cwd));
                append.parent = summary.parent.map(|parent| parent.session.to_string());
            }
            Event::TurnStarted { .. } => self.running = true,
            Event::TurnCompleted { .. } | Event::SessionClosed { .. } => self.running = false,
            Event::QueueChanged { joined, left } => {
                let left = Vec::from_iter(left.iter().map(short_hash));
                self.queue.retain(|intent| !left.contains(intent));
                self.queue.extend(joined.iter().map(|entry| short_hash(&entry.intent)));
                append.queue = Some(self.queue.join(" "));
            }
            _ => {}
        }
        append.last_seq = seq;
        append.updated_ms = frame.ts.as_millisecond();
        // Only an idle session closes as detached, so its queue is paused and needs no takeover.
        let is_idle = frame.event == Event::SessionClosed { reason: CloseReason::Detached };
        append.running = self.running;
        append.waiting = self.running || !self.queue.is_empty() && !is_idle;
        append.bytes += json.len();
        append.frames.push((seq, json));
        Ok(())
    }
}

fn short_hash(intent: &IntentId) -> String {
    format!("{:.16}", digest(intent.as_str()))
}

pub(super) struct Writer {
    committer: Arc<Committer>,
    share: Arc<LeaseShare>,
    progress: Progress,
    /// Kept here, so that an append whose caller stopped waiting still comes before the next.
    in_flight: Option<oneshot::Receiver<Result<()>>>,
    /// Nothing may follow a frame that may be missing, so the first failure is final.
    failure: Option<Error>,
}

impl Writer {
    pub(super) fn new(committer: Arc<Committer>, share: LeaseShare, progress: Progress) -> Self {
        Self { committer, share: Arc::new(share), progress, in_flight: None, failure: None }
    }

    async fn write(&mut self, frames: &[Arc<Frame>]) -> Result<()> {
        let mut append = Append::default();
        for (index, frame) in frames.iter().enumerate() {
            self.progress.add(frame, &mut append)?;
            if append.bytes >= BATCH_BYTES || index + 1 == frames.len() {
                let answer = self.committer.send(self.share.clone(), mem::take(&mut append));
                self.in_flight = Some(answer);
                self.settle().await?;
            }
        }
        Ok(())
    }

    async fn settle(&mut self) -> Result<()> {
        if let Some(answer) = &mut self.in_flight {
            let grant = &self.share.grant;
            let answer = async { answer.await.unwrap_or_else(|_| Err(grant.end())) };
            // A statement that was given up on may yet arrive, and must then find no lease.
            self.failure = grant.during(answer).await.inspect_err(|_| drop(grant.end())).err();
            self.in_flight = None;
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

#[async_trait]
impl Journal for Writer {
    fn torn_bytes(&self) -> u64 {
        0
    }

    async fn append(&mut self, frames: &[Arc<Frame>]) -> Result<()> {
        self.settle().await?;
        if !self.share.grant.holds() {
            return Err(self.share.grant.end());
        }
        self.write(frames).await.inspect_err(|error| self.failure = Some(error.clone()))
    }

    async fn sync(&mut self) -> Result<()> {
        self.settle().await
    }

    fn lease(&self) -> Option<Arc<dyn Lease>> {
        Some(self.share.grant.clone())
    }

    async fn release(mut self: Box<Self>) {
        let _ = self.settle().await;
        if let Some(share) = Arc::into_inner(self.share) {
            share.release().await;
        }
    }
}
