//! A conversation's hold on its session, and the dispatches that carry people's intents there.

use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Attachment, Code, Error, Event, Frame, Frames, Input, Intent, IntentId, OpenOptions, Origin,
    Part, Result, Selector, Seq, Session, SessionId, TreeState, image,
};
use tokio::time::sleep;

use crate::backoff::BACKOFF;
use crate::conversation::Context;
use crate::platform::Fault;

const DOWNLOAD_TRIES: usize = 5;

pub(crate) struct Link {
    pub(crate) session: Arc<dyn Session>,
    pub(crate) frames: Frames,
    /// The frames up to this one are a replay.
    pub(crate) opened_at: Seq,
    tree: TreeState,
    /// The latest frame was `sessionClosed`.
    pub(crate) is_closed: bool,
}

impl Link {
    /// With the frames past `since`.
    pub(crate) fn new(mut attachment: Attachment, since: Seq) -> Self {
        let opened_at = attachment.snapshot.seq;
        let tree = TreeState::new(attachment.snapshot.clone());
        if since != opened_at {
            attachment.frames = attachment.session.events_since(since);
            attachment.snapshot.seq = since;
        }
        let Attachment { session, frames, .. } = attachment.self_healing();
        Self { session, frames, opened_at, tree, is_closed: false }
    }

    pub(crate) fn is_busy(&self) -> bool {
        bingo_client::is_busy(&self.tree)
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.tree.root().paused.is_some()
    }

    pub(crate) fn apply(&mut self, frame: &Frame) {
        self.is_closed = matches!(frame.event, Event::SessionClosed { .. });
        self.tree.apply(frame);
    }
}

pub(crate) async fn open(context: &Context, selector: Selector) -> Result<Attachment> {
    let origin = Origin::User { name: context.channel.name.into(), remote: true };
    context.host.open(selector, OpenOptions::new(origin)).await
}

/// Whether trying again may work. Opening a session is `interrupted` when its holder stops, and
/// another process then takes the session over.
pub(crate) fn is_passing(error: &Error) -> bool {
    error.is_transient() || error.code == Code::Interrupted
}

/// One intent on its way. An attachment has one origin, so each dispatch opens its own.
pub(crate) struct Dispatch {
    pub(crate) session: SessionId,
    pub(crate) origin: Origin,
    pub(crate) id: IntentId,
    pub(crate) intent: Intent,
    pub(crate) images: Vec<String>,
}

impl Dispatch {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let Self { session, origin, id, mut intent, images } = self;
        let selector = Selector::ById { id: session };
        let session = context.host.open(selector, OpenOptions::new(origin)).await?.session;
        if let Intent::Submit(input) = &mut intent
            && !images.is_empty()
        {
            let mut parts = input.to_parts();
            parts.retain(|part| *part != Part::text(""));
            for image in &images {
                parts.push(session.store_image(download(context, image).await?).await?);
            }
            *input = Input::Parts { parts, steer: false };
        }
        session.send(id, intent);
        session.close().await;
        Ok(())
    }
}

async fn download(context: &Context, image: &str) -> Result<Vec<u8>> {
    let mut backoff = BACKOFF;
    let mut tries = 1..DOWNLOAD_TRIES;
    let why = loop {
        let result = context.channel.platform.download(image, image::MAX_BYTES).await;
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
