//! One attached session: its folded state, and what its frames mean for this client.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bingo_sdk::limits::BACKLOG;
use bingo_sdk::{
    Attachment, Body, Code, Event, Frame, Frames, IntentId, InteractionId, Mode, Outcome, Part,
    Session, SessionId, SessionState, TreeState, TurnId,
};
use futures::StreamExt;
use futures::future::poll_immediate;

use super::offer::Offer;
use super::outbox::Sent;
use crate::transcript::Transcript;

/// The most deltas that are folded between two looks at the keyboard.
const FRAME_BATCH: usize = 128;
/// What an item takes besides its text.
const ITEM_BYTES: u64 = 1024;
/// After so long, the user has probably turned to something else.
const LONG_TURN: Duration = Duration::from_secs(10);

pub(super) struct Link {
    pub(super) session: Arc<dyn Session>,
    frames: Frames,
    pub(super) tree: TreeState,
    pub(super) transcript: Transcript,
    /// About how many bytes of finished items have come since the scrollback was last written.
    pub(super) unprinted: u64,
    /// Our input that has no final outcome yet, oldest first.
    pub(super) sent: Vec<Sent>,
    /// Input that did not run or was rewound, on its way back to the draft.
    pub(super) returned: Vec<Part>,
    /// Our answers that have no outcome yet.
    pub(super) answers: Vec<(IntentId, InteractionId)>,
    pub(super) offer: Offer,
    pub(super) retry: Option<Retry>,
    pub(super) news: Vec<News>,
    /// We created it, and nothing has been said in it.
    pub(super) is_blank: bool,
    pub(super) picked: PickedModel,
    /// Ctrl-C has been pressed in this turn.
    pub(super) is_stopping: bool,
    pub(super) is_lost: bool,
}

pub(super) struct Retry {
    pub(super) attempt: u32,
    pub(super) at: Instant,
}

/// The model that the session has changed to while it was shown.
#[derive(Default)]
pub(super) struct PickedModel {
    pub(super) model: Option<String>,
    /// The last event opened the session. Settings that follow it come from flags and defaults.
    follows_opening: bool,
}

impl PickedModel {
    fn apply(&mut self, event: &Event) {
        if let Event::ConfigChanged { config } = event
            && config.model.is_some()
            && !self.follows_opening
        {
            self.model.clone_from(&config.model);
        }
        self.follows_opening = matches!(event, Event::SessionUpdated { opened: true, .. });
    }
}

/// What the frames ask of the rest of the UI.
pub(super) enum News {
    Bell(&'static str),
    Successor(SessionId),
    /// What a rewind to this turn would do has been shown.
    Previewed(TurnId, Vec<Part>),
    /// The same for a command that was typed.
    PreviewedTyped(String),
    Catalog,
    Lost,
}

impl Link {
    pub(super) fn new(Attachment { session, snapshot, frames }: Attachment) -> Self {
        let mut transcript = Transcript::new();
        transcript.replay(&snapshot);
        Self {
            session,
            frames: frames.fuse().boxed(),
            offer: Offer::of(&snapshot),
            tree: TreeState::new(snapshot),
            transcript,
            unprinted: 0,
            sent: Vec::new(),
            returned: Vec::new(),
            answers: Vec::new(),
            retry: None,
            news: vec![News::Catalog],
            picked: PickedModel::default(),
            is_blank: false,
            is_stopping: false,
            is_lost: false,
        }
    }

    pub(super) fn root(&self) -> &SessionState {
        self.tree.root()
    }

    pub(super) fn mode(&self) -> Mode {
        self.root().config.mode.clone().unwrap_or(Mode::Ask)
    }

    pub(super) fn is_room(&self) -> bool {
        self.root().summary.is_room()
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.is_lost && bingo_client::is_busy(&self.tree)
    }

    /// While the editor, the pager or a room has the screen, nothing is printed. Past this much,
    /// further frames are left with the host, which has them in the journal.
    pub(super) fn is_full(&self) -> bool {
        self.unprinted > BACKLOG as u64
    }

    /// The next frames, or none once the subscription has ended. Any frame but a delta may be
    /// large, so it ends the batch. Once it has one frame it does not wait, so it can be cancelled.
    pub(super) async fn next_frames(&mut self) -> Option<Vec<Arc<Frame>>> {
        let mut frames = vec![self.frames.next().await?];
        while frames.len() < FRAME_BATCH
            && frames.last().is_some_and(|last| matches!(last.event, Event::ItemDelta { .. }))
            && let Some(Some(frame)) = poll_immediate(self.frames.next()).await
        {
            frames.push(frame);
        }
        Some(frames)
    }

    /// Folds the next frames. There are none once the subscription has ended.
    pub(super) fn take(&mut self, frames: Option<&[Arc<Frame>]>) {
        let Some(frames) = frames else {
            self.is_lost = true;
            return self.news.push(News::Lost);
        };
        for frame in frames {
            let started = self.root().turn.as_ref().map(|turn| turn.started_at);
            self.tree.apply(frame);
            if frame.session != self.session.id() {
                continue;
            }
            if self.is_to_show(&frame.event) {
                self.transcript.apply(frame);
                if let Event::ItemCompleted { item } = &frame.event {
                    self.unprinted += ITEM_BYTES + 4 * item.tokens();
                }
            }
            self.offer.apply(&frame.event, self.tree.root());
            self.picked.apply(&frame.event);
            self.react(&frame.event);
            if let (Some(started), None) = (started, &self.root().turn)
                && frame.ts.duration_since(started).unsigned_abs() >= LONG_TURN
                && self.root().queue.is_empty()
            {
                self.news.push(News::Bell("The turn has ended"));
            }
        }
        self.is_stopping &= self.is_busy();
    }

    /// Other clients' outcomes are theirs to show. An answer or a withdrawal that came too late
    /// needs no word either: the transcript shows what happened instead.
    fn is_to_show(&self, event: &Event) -> bool {
        let Event::IntentAck { intent, outcome } = event else { return true };
        let is_late = matches!(outcome, Outcome::Rejected { code: Code::NotFound, .. });
        self.sent.iter().any(|sent| sent.id == *intent)
            || !is_late && self.answers.iter().any(|(id, _)| id == intent)
    }

    fn react(&mut self, event: &Event) {
        match event {
            Event::TurnStarted { .. } => {
                self.is_blank = false;
                self.is_stopping = false;
            }
            Event::TurnRetrying { attempt, delay_ms, .. } => {
                let at = Instant::now() + Duration::from_millis(*delay_ms);
                self.retry = Some(Retry { attempt: *attempt, at });
            }
            Event::ItemStarted { .. } | Event::TurnUsage { .. } | Event::TurnCompleted { .. } => {
                self.retry = None;
            }
            Event::ItemCompleted { item } => match &item.body {
                Body::User { .. } => self.is_blank = false,
                Body::Action { session: Some(next), .. }
                    if self.sent.iter().any(|sent| Some(&sent.id) == item.intent.as_ref()) =>
                {
                    self.news.push(News::Successor(*next));
                }
                _ => {}
            },
            Event::SessionUpdated { summary, .. } => self.is_blank &= summary.due.is_none(),
            Event::QueuePaused { .. } => self.news.push(News::Bell("The queue is paused")),
            Event::InteractionOpened { .. } => self.news.push(News::Bell("A question waits")),
            Event::IntentAck { intent, outcome } => {
                self.acknowledged(intent, outcome);
                self.answers.retain(|(id, _)| id != intent);
            }
            Event::CatalogChanged { .. } => self.news.push(News::Catalog),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use bingo_sdk::{SessionConfig, Summary};

    use super::*;

    #[test]
    fn the_model_that_a_session_opens_with_was_not_picked() {
        let change_to = |model: &str| Event::ConfigChanged {
            config: SessionConfig { model: Some(model.into()), ..SessionConfig::default() },
        };
        let summary = Summary::new(SessionId::from(1_u128), "/project".into());
        let mut picked = PickedModel::default();
        picked.apply(&Event::SessionUpdated { summary, opened: true });
        picked.apply(&change_to("fake/flag"));
        assert_eq!(picked.model, None);

        picked.apply(&change_to("fake/picked"));
        assert_eq!(picked.model.as_deref(), Some("fake/picked"));
    }
}
