//! What a conversation does while its session cannot be reached.

use bingo_sdk::{Error, Result, SessionId};
use tokio::time::{sleep, timeout};

use super::Driver;
use crate::platform::Action;
use crate::state::State;
use crate::{command, wording};

/// After this many failures in a row the chat is told, and may leave.
const STALLED: u32 = 4;

impl Driver<'_> {
    /// Waits before the session is opened again.
    pub(super) async fn recover(&mut self, why: &str) -> Result<()> {
        self.unlink();
        let conversation = self.conversation;
        let wait = self.backoff.failed();
        conversation.log(&format!("{why}; opening the session again"));
        if self.backoff.failures() == STALLED {
            conversation.update(|state| report(state, why)).await?;
        }
        if self.backoff.failures() < STALLED {
            sleep(wait).await;
            return Ok(());
        }
        let asks_to_leave = async {
            loop {
                if let Some(at) = command::way_out(&conversation.state()) {
                    return at;
                }
                conversation.arrived.notified().await;
            }
        };
        let Ok(at) = timeout(wait, asks_to_leave).await else { return Ok(()) };
        self.backoff.reset();
        let leave = |state: &mut State| {
            let id = state.record.waiting[at].id.clone();
            state.record.serve(&id);
            let text = format!("This chat has left that session.{}", hand_back(state, at));
            go_home(state, format!("{id}:reply"), text);
        };
        conversation.update(leave).await
    }

    /// The session will never open.
    pub(super) async fn give_up(&mut self, id: SessionId, error: &Error) -> Result<()> {
        self.conversation.log(&error.explained());
        let what = format!("This chat has left session `{id}`, which cannot be opened");
        let mut text = wording::problem(&what, &error.explained());
        let leave = |state: &mut State| {
            if state.record.is_attached() {
                text += &hand_back(state, state.record.waiting.len());
            }
            go_home(state, format!("{id}@{}:left", state.timeline.seq), text);
        };
        self.conversation.update(leave).await
    }
}

fn report(state: &mut State, why: &str) {
    let Some(position) = &state.record.position else { return };
    let id = position.session;
    let command = if position.attached { "/detach" } else { "/new" };
    let problem = wording::problem(&format!("Session `{id}` cannot be reached"), why);
    let text =
        format!("{problem}\n\nMessages wait while bingo keeps trying. `{command}` leaves it.");
    state.record.tell(format!("{id}@{}:stalled", state.timeline.seq), text);
}

/// Drops the first `count` arrivals, and says so. They were meant for one session, and could do
/// harm in another, whose folder may differ.
fn hand_back(state: &mut State, count: usize) -> String {
    let mut text = String::new();
    for arrival in Vec::from_iter(state.record.waiting.iter().take(count).cloned()) {
        state.record.serve(&arrival.id);
        if let Action::Wrote(message) = &arrival.action {
            text += &format!("\n\nNot sent: {}", wording::glimpse(&message.text));
        }
    }
    text
}

fn go_home(state: &mut State, key: String, text: String) {
    let home = state.record.home.take();
    state.move_to(home);
    state.record.tell(key, text);
}
