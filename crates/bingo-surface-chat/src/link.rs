//! A conversation's hold on its session, and the errands that carry people's intents there.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Attachment, Code, Error, Event, Frame, Frames, Input, Intent, IntentId, OpenOptions, Origin,
    Part, QueueEntry, Result, Selector, Seq, Session, SessionId, Work, image,
};
use tokio::time::sleep;

use crate::backoff::Backoff;
use crate::desk::Office;
use crate::platform::Fault;

const DOWNLOAD_TRIES: usize = 5;

pub(crate) struct Link {
    pub(crate) session: Arc<dyn Session>,
    pub(crate) frames: Frames,
    /// The frames up to this one are a replay.
    pub(crate) opened_at: Seq,
    has_turn: bool,
    queue: HashSet<IntentId>,
    pub(crate) is_paused: bool,
    /// The latest frame was `sessionClosed`.
    pub(crate) is_closed: bool,
}

impl Link {
    /// With the frames past `since`.
    pub(crate) fn new(mut attachment: Attachment, since: Seq) -> Self {
        let opened_at = attachment.snapshot.seq;
        if since != opened_at {
            attachment.frames = attachment.session.events_since(since);
            attachment.snapshot.seq = since;
        }
        let Attachment { session, snapshot, frames } = attachment.self_healing();
        let queue = prompts(&snapshot.queue).collect();
        let has_turn = snapshot.turn.is_some();
        let is_paused = snapshot.paused.is_some();
        Self { session, frames, opened_at, has_turn, queue, is_paused, is_closed: false }
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.has_turn || !self.queue.is_empty() && !self.is_paused
    }

    pub(crate) fn apply(&mut self, frame: &Frame) {
        self.is_closed = matches!(frame.event, Event::SessionClosed { .. });
        match &frame.event {
            _ if frame.seq <= self.opened_at => {}
            Event::TurnStarted { .. } => self.has_turn = true,
            Event::TurnCompleted { .. } => self.has_turn = false,
            Event::QueuePaused { .. } => self.is_paused = true,
            Event::QueueResumed => self.is_paused = false,
            Event::QueueChanged { joined, left } => {
                self.queue.retain(|intent| !left.contains(intent));
                self.queue.extend(prompts(joined));
            }
            _ => {}
        }
    }
}

/// A note starts no turn, so it may stay in an idle session's queue.
fn prompts(queue: &[QueueEntry]) -> impl Iterator<Item = IntentId> {
    queue.iter().filter(|entry| entry.work != Some(Work::Note)).map(|entry| entry.intent.clone())
}

pub(crate) async fn open(office: &Office, selector: Selector) -> Result<Attachment> {
    let origin = Origin::User { name: office.channel.name.into(), remote: true };
    office.host.open(selector, OpenOptions::new(origin)).await
}

/// Whether the same may work a little later.
pub(crate) fn is_passing(error: &Error) -> bool {
    use Code::{Busy, Closed, Interrupted, Io, Locked, SessionLost};
    matches!(error.code, Busy | Closed | Interrupted | Io | Locked | SessionLost)
}

/// One intent on its way. An attachment has one origin, so each errand opens its own.
pub(crate) struct Errand {
    pub(crate) session: SessionId,
    pub(crate) origin: Origin,
    pub(crate) id: IntentId,
    pub(crate) intent: Intent,
    pub(crate) images: Vec<String>,
}

impl Errand {
    pub(crate) async fn run(self, office: &Office) -> Result<()> {
        let Self { session, origin, id, mut intent, images } = self;
        let selector = Selector::ById { id: session };
        let session = office.host.open(selector, OpenOptions::new(origin)).await?.session;
        if let (Intent::Submit(input), false) = (&mut intent, images.is_empty()) {
            let mut parts = input.to_parts();
            parts.retain(|part| *part != Part::text(""));
            for image in &images {
                parts.push(session.store_image(download(office, image).await?).await?);
            }
            *input = Input::Parts { parts, steer: false };
        }
        session.send(id, intent);
        session.close().await;
        Ok(())
    }
}

async fn download(office: &Office, image: &str) -> Result<Vec<u8>> {
    let mut backoff = Backoff::default();
    let mut tries = 1..DOWNLOAD_TRIES;
    let why = loop {
        let result = office.channel.platform.download(image, image::MAX_BYTES).await;
        match (result, tries.next()) {
            (Ok(bytes), _) => return Ok(bytes),
            (Err(Fault::Throttled(wait)), Some(_)) => {
                sleep(wait.min(Duration::from_secs(60))).await
            }
            (Err(Fault::Unreachable(_)), Some(_)) => sleep(backoff.failed()).await,
            (Err(fault), _) => break fault.to_string(),
        }
    };
    let message = format!("the image could not be fetched: {why}");
    Err(Error::new(Code::InvalidInput, message).hint("send the message again"))
}
