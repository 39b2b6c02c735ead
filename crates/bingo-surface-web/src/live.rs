//! The WebSocket that keeps a page up to date.
//!
//! Each message has the lists that changed, as the ids of their fragments and the HTML of those
//! that are new. The first has all of them, so a page that reconnects needs no cursor.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::http::header::SEC_WEBSOCKET_PROTOCOL;
use axum::response::Response;
use bingo_sdk::{
    Attachment, Body, Code, Error, Event, Item, ItemId, Level, OpenOptions, Result, Selector,
    SessionId, SessionState,
};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep_until};

use crate::board::{Card, catch_up};
use crate::guard::Visitor;
use crate::html::fragment::{Fragment, List};
use crate::html::{item, overview, session};
use crate::site::Site;

const TICK: Duration = Duration::from_millis(50);
/// For a session that is not joined, and for the other sessions on its page.
const SLOW_TICK: Duration = Duration::from_millis(250);
/// The script takes a longer silence for a lost connection.
const HEARTBEAT: Duration = Duration::from_secs(5);
const JOIN_AGAIN_AFTER: Duration = Duration::from_secs(5);
/// The page keeps the items before these as they are.
const MOST_FOLLOWED: usize = 200;
const MOST_NOTICES: usize = 3;

#[derive(Deserialize)]
pub(crate) struct Watched {
    session: Option<SessionId>,
    #[serde(default)]
    overview: bool,
}

pub(crate) async fn connect(
    State(site): State<Arc<Site>>,
    Extension(visitor): Extension<Visitor>,
    Query(watched): Query<Watched>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    // A browser wants its subprotocol back, which is the key.
    let key =
        headers.get(SEC_WEBSOCKET_PROTOCOL).and_then(|key| key.to_str().ok()).map(String::from);
    let upgrade = upgrade.protocols(key);
    upgrade.max_message_size(1024).on_upgrade(async move |mut socket| {
        tokio::select! {
            // After a failure the page connects again, and is sent everything.
            _ = serve(&site, &visitor, watched, &mut socket) => {}
            () = signed_out(&site, &visitor) => {}
        }
    })
}

async fn signed_out(site: &Site, visitor: &Visitor) {
    while site.setup.browsers.find(&visitor.cookie).is_some() {
        tokio::time::sleep(SLOW_TICK).await;
    }
}

async fn serve(
    site: &Arc<Site>,
    visitor: &Visitor,
    watched: Watched,
    socket: &mut WebSocket,
) -> Result<()> {
    let mut followed = match watched.session {
        Some(id) => Some(Followed::new(site.setup.host.peek(id).await?)),
        None => None,
    };
    let mut sent = Sent::default();
    let mut cards = Arc::<Vec<Card>>::default();
    let mut next_slow_tick = Instant::now();
    let mut next_heartbeat = Instant::now();
    loop {
        let is_slow_tick = next_slow_tick <= Instant::now();
        if is_slow_tick || watched.overview {
            cards = board(site).await?;
            next_slow_tick = Instant::now() + SLOW_TICK;
        }
        if let Some(followed) = followed.as_mut().filter(|_| is_slow_tick) {
            followed.poll(site, visitor, &cards).await?;
        }

        let started = Instant::now();
        sent.add(overview::alerts(&cards));
        if watched.overview {
            for list in overview::lists(&cards) {
                sent.add(list);
            }
        }
        if let Some(Followed { state, notices, .. }) = &followed {
            sent.add_transcript(state);
            for list in session::lists(state, &cards, notices) {
                sent.add(list);
            }
        }
        // A long text that streams is rendered less often.
        let next_tick = Instant::now() + TICK.max(started.elapsed() * 4);
        if !sent.unsent.is_empty() || next_heartbeat <= Instant::now() {
            next_heartbeat = Instant::now() + HEARTBEAT;
            let message = Value::Object(mem::take(&mut sent.unsent)).to_string();
            if socket.send(Message::text(message)).await.is_err() {
                return Ok(());
            }
        }
        tokio::select! {
            () = sleep_until(next_tick) => {}
            () = follow(followed.as_mut()) => return Ok(()),
            message = socket.recv() => {
                if !matches!(message, Some(Ok(Message::Ping(_) | Message::Pong(_)))) {
                    return Ok(());
                }
            }
        }
    }
}

/// In a task of its own, so that a page which leaves does not cut the shared reading short.
async fn board(site: &Arc<Site>) -> Result<Arc<Vec<Card>>> {
    let site = site.clone();
    let read = tokio::spawn(async move { site.board.cards().await }).await;
    read.map_err(|error| Error::new(Code::Internal, error.to_string()))?
}

struct Followed {
    state: SessionState,
    attachment: Option<Attachment>,
    may_join_at: Instant,
    notices: Vec<(Level, String)>,
}

impl Followed {
    fn new(state: SessionState) -> Self {
        Self { state, attachment: None, may_join_at: Instant::now(), notices: Vec::new() }
    }

    /// Reads the journal, except while a process runs a turn, whose text only an attachment gets as
    /// it streams. A longer attachment would keep the session open after its owner has left.
    async fn poll(&mut self, site: &Site, visitor: &Visitor, cards: &[Card]) -> Result<()> {
        if self.state.turn.is_none() {
            self.attachment = None;
        }
        if self.attachment.is_some() {
            return Ok(());
        }
        catch_up(&mut self.state, &*site.setup.store).await?;
        let id = self.state.summary.id;
        let is_running = self.state.turn.is_some()
            && cards.iter().any(|card| {
                card.listing.summary.id == id && card.listing.state == bingo_sdk::State::Running
            });
        // A sub-agent that had a client would not close, and its parent would wait for that.
        if !is_running || self.state.summary.parent.is_some() || Instant::now() < self.may_join_at {
            return Ok(());
        }
        let mut options = OpenOptions::new(visitor.origin());
        options.dormant = true;
        // A script that denies its questions must not wait for whoever has a tab open.
        options.answers = false;
        match site.setup.host.open(Selector::ById { id }, options).await {
            Ok(attachment) => {
                self.state = attachment.snapshot.clone();
                self.notices.clear();
                self.attachment = Some(attachment.self_healing());
            }
            Err(error) => {
                self.notices = vec![(Level::Warning, error.explained())];
                self.may_join_at = Instant::now() + JOIN_AGAIN_AFTER;
            }
        }
        Ok(())
    }
}

/// Applies frames, and returns if they end before the turn does. It may be dropped at any time.
async fn follow(followed: Option<&mut Followed>) {
    if let Some(Followed { state, attachment, notices, .. }) = followed {
        while let Some(Attachment { frames, .. }) = attachment {
            let Some(frame) = frames.next().await else { return };
            state.apply(&frame);
            match &frame.event {
                Event::Notice {
                    code: Code::Attended | Code::Unattended | Code::Recovered, ..
                } => {}
                Event::Notice { level, text, .. } => notices.push((level.clone(), text.clone())),
                Event::TurnRetrying { reason, delay_ms, .. } => {
                    let text = format!("Trying again in {} s: {reason}", delay_ms.div_ceil(1000));
                    *notices = vec![(Level::Warning, text)];
                }
                Event::TurnStarted { .. } | Event::TurnUsage { .. } => notices.clear(),
                Event::TurnCompleted { .. } => *attachment = None,
                _ => {}
            }
            notices.drain(..notices.len().saturating_sub(MOST_NOTICES));
        }
    }
    std::future::pending().await
}

/// What the page has.
#[derive(Default)]
struct Sent {
    lists: HashMap<&'static str, Vec<(String, u64)>>,
    items: Option<Vec<Arc<Item>>>,
    last_rewind: Option<ItemId>,
    unsent: Map<String, Value>,
}

impl Sent {
    fn add(&mut self, List { id, fragments }: List) {
        let present = Vec::from_iter(fragments.iter().map(|it| (it.id.clone(), it.version)));
        let earlier = self.lists.insert(id, present.clone());
        if earlier.as_ref() != Some(&present) {
            let earlier: HashMap<_, _> = earlier.into_iter().flatten().collect();
            let entry = |it: Fragment| {
                json!([it.id, (earlier.get(&it.id) != Some(&it.version)).then_some(it.html.0)])
            };
            self.unsent.insert(id.into(), fragments.into_iter().map(entry).collect());
        }
    }

    /// Items are costly to render, and one that has not changed is the same `Arc`.
    fn add_transcript(&mut self, state: &SessionState) {
        let mut earlier = self.items.take();
        // A redo brings back items that are older than those which the page has.
        let rewind = state
            .items
            .iter()
            .rev()
            .take(MOST_FOLLOWED)
            .find(|item| matches!(item.body, Body::Rewind { .. }) && !item.is_open())
            .map(|item| item.id);
        if rewind.is_some() && rewind != self.last_rewind {
            earlier = None;
        }
        self.last_rewind = rewind;
        let first = earlier
            .iter()
            .flatten()
            .next()
            .map(|item| item.id)
            .filter(|id| state.items.get(*id).is_some());
        let mut present = match first {
            Some(first) => Vec::from_iter(
                state.items.iter().rev().take_while(|item| item.id >= first).cloned(),
            ),
            None => session::newest(state),
        };
        present.sort_by_key(|item| item.id);
        let known: HashMap<ItemId, &Arc<Item>> =
            earlier.iter().flatten().map(|item| (item.id, item)).collect();
        let is_known =
            |item: &Arc<Item>| known.get(&item.id).is_some_and(|it| Arc::ptr_eq(it, item));
        if earlier.is_none() || present.len() != known.len() || !present.iter().all(is_known) {
            let entry = |item: &Arc<Item>| {
                json!([
                    item::element_id(item.id),
                    (!is_known(item)).then(|| item::fragment(state.summary.id, item).html.0)
                ])
            };
            self.unsent.insert(session::TRANSCRIPT.into(), present.iter().map(entry).collect());
        }
        let is_dropped = |item: &&Arc<Item>| !item.is_open();
        let dropped = present
            .iter()
            .take(present.len().saturating_sub(MOST_FOLLOWED))
            .take_while(is_dropped)
            .count();
        present.drain(..dropped);
        self.items = Some(present);
    }
}
