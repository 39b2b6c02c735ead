//! How every session stands. It is read from the store, so no session notices that it is watched.

use std::collections::HashMap;
use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bingo_client::goal::Goal;
use bingo_sdk::text::glimpse;
use bingo_sdk::{
    Body, Host, Interaction, Item, Listing, Result, SessionId, SessionState, State, Store,
    Timestamp,
};
use futures::TryStreamExt;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// Only so many idle sessions are read for their goal and their last step.
pub(crate) const IDLE_SHOWN: usize = 50;
const LEAST_PAUSE: Duration = Duration::from_millis(40);
const IDLE_PAUSE: Duration = Duration::from_millis(200);
/// A large store is listed less often, so that watching takes a bounded share of a core.
const PAUSES_PER_LISTING: u32 = 4;
/// Idle sessions are read a few at a time, so that a page never waits long for them.
const TIME_FOR_IDLE: Duration = Duration::from_millis(40);

type Branch = dyn Fn(&Path) -> Option<String> + Send + Sync;

pub(crate) struct Board {
    host: Arc<dyn Host>,
    store: Arc<dyn Store>,
    branch: Box<Branch>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    cards: Arc<Vec<Card>>,
    good_until: Option<Instant>,
    details: HashMap<SessionId, Arc<Detail>>,
    /// Of the sessions that are not idle, which are followed frame by frame.
    states: HashMap<SessionId, SessionState>,
}

pub(crate) struct Card {
    pub(crate) listing: Listing,
    /// With that of its sub-agents.
    pub(crate) micro_dollars: Option<u64>,
    pub(crate) detail: Option<Arc<Detail>>,
}

pub(crate) struct Detail {
    as_of: Timestamp,
    micro_dollars: Option<u64>,
    pub(crate) goal: Option<Goal>,
    pub(crate) branch: Option<String>,
    pub(crate) last_step: Option<String>,
    pub(crate) questions: Vec<Interaction>,
}

impl Board {
    pub(crate) fn new(host: Arc<dyn Host>, store: Arc<dyn Store>, branch: Box<Branch>) -> Self {
        Self { host, store, branch, known: Mutex::default() }
    }

    /// Sub-agents too, the most recently written first. All callers share one reading.
    pub(crate) async fn cards(&self) -> Result<Arc<Vec<Card>>> {
        let mut known = self.known.lock().await;
        if known.good_until.is_none_or(|until| until <= Instant::now()) {
            let started = Instant::now();
            let listings = self.host.list().await?;
            let is_busy = listings.iter().any(|listing| listing.state == State::Running);
            let least = if is_busy { LEAST_PAUSE } else { IDLE_PAUSE };
            let pause = least.max(started.elapsed() * PAUSES_PER_LISTING);
            self.read_details(&mut known, &listings).await;
            known.cards = Arc::new(cards(listings, &known.details));
            known.good_until = Some(Instant::now() + pause);
        }
        Ok(known.cards.clone())
    }

    /// Something has changed, so the next caller reads afresh.
    pub(crate) async fn expire(&self) {
        self.known.lock().await.good_until = None;
    }

    async fn read_details(&self, known: &mut Known, listings: &[Listing]) {
        let roots = listings.iter().filter(|it| it.summary.parent.is_none());
        let (idle, active): (Vec<_>, Vec<_>) = roots.partition(|it| it.state == State::Idle);
        let mut details = mem::take(&mut known.details);
        let mut states = mem::take(&mut known.states);
        let mut deadline = None;
        for listing in active.into_iter().chain(idle.into_iter().take(IDLE_SHOWN)) {
            let id = listing.summary.id;
            let is_idle = listing.state == State::Idle;
            let mut detail = details.remove(&id);
            let mut state = states.remove(&id);
            // Frames of one millisecond share a time, so a recent time that has not changed does
            // not prove that no frame was added.
            let is_settled = Timestamp::now().duration_since(listing.updated_at).as_secs() > 0;
            let is_stale =
                !is_settled || detail.as_ref().is_none_or(|it| it.as_of != listing.updated_at);
            let has_time = !is_idle
                || Instant::now() < *deadline.get_or_insert(Instant::now() + TIME_FOR_IDLE);
            // A damaged journal is skipped here. The error is shown to whoever opens the session.
            if is_stale
                && has_time
                && let Ok(present) = self.bring_up_to_date(id, state.take()).await
            {
                detail = Some(Arc::new(self.detail(&present, listing.updated_at)));
                state = Some(present);
            }
            known.details.extend(detail.map(|detail| (id, detail)));
            known.states.extend(state.filter(|_| !is_idle || !is_settled).map(|state| (id, state)));
        }
    }

    async fn bring_up_to_date(
        &self,
        id: SessionId,
        state: Option<SessionState>,
    ) -> Result<SessionState> {
        let Some(mut state) = state else { return self.host.peek(id).await };
        catch_up(&mut state, &*self.store).await?;
        Ok(state)
    }

    fn detail(&self, state: &SessionState, as_of: Timestamp) -> Detail {
        Detail {
            as_of,
            micro_dollars: state.summary.usage.micro_dollars,
            goal: Goal::current(state),
            branch: (self.branch)(&state.summary.cwd),
            last_step: state.items.iter().rev().find_map(|item| step(item)),
            questions: state.interactions.clone(),
        }
    }
}

/// Applies the frames that were stored since.
pub(crate) async fn catch_up(state: &mut SessionState, store: &dyn Store) -> Result<()> {
    let mut frames = store.read(state.summary.id, state.seq);
    while let Some(frame) = frames.try_next().await? {
        state.apply(&frame);
    }
    Ok(())
}

fn cards(listings: Vec<Listing>, details: &HashMap<SessionId, Arc<Detail>>) -> Vec<Card> {
    let card = |listing: Listing| {
        let detail = details.get(&listing.summary.id).cloned();
        let micro_dollars = detail
            .as_ref()
            .and_then(|it| it.micro_dollars)
            .max(listing.summary.usage.micro_dollars);
        Card { listing, micro_dollars, detail }
    };
    let mut cards = Vec::from_iter(listings.into_iter().map(card));
    let mut places = Vec::from_iter(
        cards.iter().enumerate().map(|(place, card)| (card.listing.summary.id, place)),
    );
    places.sort();
    // A child is younger than its parent, so each total is whole before it is passed up.
    for &(_, child) in places.iter().rev() {
        if let (Some(parent), Some(cost)) =
            (cards[child].listing.summary.parent, cards[child].micro_dollars)
            && let Ok(found) = places.binary_search_by_key(&parent.session, |(id, _)| *id)
        {
            let total = cards[places[found].1].micro_dollars.get_or_insert(0);
            *total = total.saturating_add(cost);
        }
    }
    cards
}

fn step(item: &Item) -> Option<String> {
    Some(match &item.body {
        Body::ToolCall(call) => glimpse(&format!("{} {}", call.name, call.label().subject), 160),
        Body::Assistant { text } if text.trim().is_empty() => "Answering".into(),
        Body::Assistant { text } | Body::Notice { text, .. } => glimpse(text, 160),
        Body::Reasoning { .. } | Body::User { .. } if item.turn.is_some() => "Thinking".into(),
        Body::Interruption { .. } => "Interrupted".into(),
        Body::Rewind { redo: false, .. } => "Rewound".into(),
        Body::Rewind { redo: true, .. } => "Undid a rewind".into(),
        _ => return None,
    })
}
