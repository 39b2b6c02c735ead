//! What becomes of an open goal when its session has no turn.

use bingo_client::goal::{Goal, PLUGIN, Status};
use bingo_sdk::{BlobId, Code, IdleCause, Level, Origin, Part, Result, SessionLink, SessionState};

use super::store;

/// So many deaths of the holder with no new call between them end the goal.
const MOST_CRASHES: u32 = 5;

pub(super) const PAUSED: &str = "The goal is paused. /goal resume goes on with it.";

pub(super) async fn go_on_or_end(
    mut goal: Goal,
    cause: &IdleCause,
    session: &dyn SessionLink,
) -> Result<()> {
    let state = session.snapshot().await?;
    match cause {
        IdleCause::Interrupted => return end(goal, Status::Paused, PAUSED, session).await,
        IdleCause::Failed(error) => {
            let (status, what) = match error.code {
                Code::MaxRounds | Code::MaxTokens | Code::MaxCost | Code::MaxAgents => {
                    (Status::OutOfBudget, "is out of budget")
                }
                _ => (Status::Failed, "failed with its turn"),
            };
            let text = format!("The goal {what}. /goal resume goes on with it.");
            return end(goal, status, &text, session).await;
        }
        _ if session.has_open_children().await => return Ok(()),
        IdleCause::Crash => {
            let point = last_call(&state);
            let count = match goal.crashes.take() {
                Some((earlier, last)) if last == point => earlier + 1,
                _ => 1,
            };
            if count >= MOST_CRASHES {
                let text = format!(
                    "The goal failed: bingo died {count} times at the same point. Look at the \
                     last call, then send /goal resume."
                );
                return end(goal, Status::Failed, &text, session).await;
            }
            goal.crashes = Some((count, point));
            store(&goal, session).await?;
        }
        _ => {}
    }
    session.announce(Level::Info, Code::Goal, "Going on with the goal.".into());
    let origin = Origin::Plugin { name: PLUGIN.into(), approved: false };
    let note = Part::text("The goal is still open. See how far the work has come, and go on.");
    session.wake(format!("goal:{}", state.seq).into(), origin, vec![note]).await
}

async fn end(goal: Goal, status: Status, text: &str, session: &dyn SessionLink) -> Result<()> {
    // First, since a client may leave as soon as the goal is not open.
    session.announce(Level::Info, Code::Goal, text.into());
    store(&Goal { status, ..goal }, session).await
}

fn last_call(state: &SessionState) -> BlobId {
    let last = state.items.iter().rev().find_map(|item| item.call());
    let text = last.map(|call| format!("{} {}", call.name, call.input)).unwrap_or_default();
    BlobId::of(text.as_bytes())
}
