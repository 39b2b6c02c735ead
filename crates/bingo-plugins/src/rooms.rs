//! Rooms: sessions with no model, where people and agents post and wake each other.

mod answers;
mod call;
mod dispatcher;
mod post;
mod roster;

use std::sync::Arc;

use bingo_client::room::{HEARD, PLUGIN};
use bingo_sdk::{
    Code, Command, Error, Expansion, Frame, Item, Plugin, Result, SessionInfo, SessionLink,
    SessionReader, Tool, Work, async_trait,
};
use futures::TryStreamExt;
use futures::future::ready;
use tokio::sync::Mutex;

use self::dispatcher::Dispatcher;
use self::post::{Meaning, Post};
use self::roster::{MOST_MEMBERS, Roster};
use crate::invalid;
use crate::library::{self, Library};

/// The `room` tool, and what runs a room. Each root session needs its own.
pub struct Rooms {
    library: Arc<Library>,
    state: Mutex<RoomState>,
}

#[derive(Default)]
struct RoomState {
    is_recovered: bool,
    /// It is newer than the stored one, which is not written for a post that changes nothing.
    roster: Option<Roster>,
}

impl Rooms {
    pub fn new(library: Arc<Library>) -> Self {
        Self { library, state: Mutex::default() }
    }

    /// Deals with the new posts. A signal then tells clients that those named have been woken.
    async fn attend(&self, room: &Arc<dyn SessionLink>) -> Result<()> {
        let mut state = self.state.lock().await;
        let seq = room.snapshot().await?.seq;
        let caught_up = self.catch_up(room, &mut state).await;
        caught_up.and(room.signal(PLUGIN, HEARD, seq.into()).await)
    }

    async fn catch_up(&self, room: &Arc<dyn SessionLink>, state: &mut RoomState) -> Result<()> {
        if !state.is_recovered {
            answers::recover(&**room, &room.snapshot().await?).await?;
            state.is_recovered = true;
        }
        // Taken out, so that after a failure the stored one counts again.
        let roster = match state.roster.take() {
            Some(roster) => roster,
            None => Roster::of(&room.snapshot().await?),
        };
        state.roster = Some(Dispatcher { room, library: &self.library, roster }.catch_up().await?);
        Ok(())
    }
}

#[async_trait]
impl Plugin for Rooms {
    fn name(&self) -> &str {
        PLUGIN
    }

    async fn run(&self, session: Arc<dyn SessionLink>) {
        if session.session().is_room()
            && let Err(error) = self.attend(&session).await
        {
            session.warn(error);
        }
    }

    async fn posted(&self, _: &Item, room: Arc<dyn SessionLink>) {
        self.run(room).await;
    }

    async fn tools(&self, _: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        vec![Arc::new(call::RoomTool)]
    }

    async fn commands(&self, session: &SessionInfo) -> Vec<Command> {
        let invite = Command::new("invite", "NAME", "Bring a named agent into the room");
        let dismiss = Command::new("dismiss", "NAME", "Take a member off the roster");
        if session.is_room() { vec![invite, dismiss] } else { Vec::new() }
    }

    /// Both commands are posts. This only refuses those that are bound to fail.
    async fn expand(&self, text: &str, session: &dyn SessionReader) -> Result<Option<Expansion>> {
        let Some(order) = post::order(text).filter(|_| session.session().is_room()) else {
            return Ok(None);
        };
        let roster = Roster::of(&session.snapshot().await?);
        // The roster follows the posts, so it cannot judge while an order before this one waits.
        let is_an_order = |frame: Frame| {
            let post = frame.event.item().and_then(|item| Post::of(item));
            ready(post.is_some_and(|post| post::order(&post.text).is_some()))
        };
        let is_current = !session.journal(roster.through).try_any(is_an_order).await?;
        match order {
            Meaning::Invite(name) => {
                let name = &library::find(&self.library.agents, "named agent", name)?.name;
                if is_current && !roster.admits(name) {
                    let why = format!("is a member already, or the room has its {MOST_MEMBERS}");
                    return Err(invalid(format!("`{name}` {why}")));
                }
            }
            Meaning::Dismiss(name) if is_current && roster.named(name).is_none() => {
                return Err(Error::new(Code::NotFound, format!("there is no member `{name:.64}`")));
            }
            _ => {}
        }
        Ok(Some(Expansion::Work(Work::Note)))
    }
}
