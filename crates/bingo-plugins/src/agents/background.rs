//! Children that outlast their call. The parent hears of each one's end exactly once.
//!
//! Each is an extension until its parent has been told. The report and the note that it was lost
//! share an intent id, so a crash between telling and removing cannot bring both.

use std::sync::Arc;

use bingo_sdk::limits::TOOL_OUTPUT;
use bingo_sdk::{Code, IntentId, ItemId, Origin, Part, Result, SessionId, SessionLink};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::PLUGIN;
use super::isolation::{self, Isolated};
use super::working::{WorkGuard, Working};
use crate::delegation::{Delegation, Ending, abridged};

#[derive(Serialize, Deserialize)]
pub(super) struct Pending {
    pub(super) name: String,
    pub(super) session: SessionId,
    /// A fork has a copy of the extension, but not the child.
    pub(super) parent: SessionId,
    /// The call that gave it its work.
    pub(super) item: ItemId,
}

impl Pending {
    pub(super) async fn record(&self, parent: &dyn SessionLink) -> Result<()> {
        parent.extend(PLUGIN, &self.item.to_string(), json!(self)).await
    }

    pub(super) async fn erase(&self, parent: &dyn SessionLink) -> Result<()> {
        parent.extend(PLUGIN, &self.item.to_string(), Value::Null).await
    }

    pub(super) async fn watch(
        self,
        mut delegation: Delegation,
        isolated: Option<Isolated>,
        _guard: WorkGuard,
        parent: Arc<dyn SessionLink>,
    ) {
        let id = self.session;
        let ending = delegation.settle(&mut drop).await;
        let answer = ending.and_then(Ending::answer);
        let stopped =
            delegation.left_running() + &isolation::finish(isolated, answer.is_ok()).await;
        let told = match answer {
            Ok(answer) => {
                let text = format!("Agent {id} has finished:\n{answer}{stopped}");
                self.tell(&text, true, &*parent).await
            }
            Err(error) => {
                // Whoever stopped it does not want a new turn for that.
                let wakes = !matches!(error.code, Code::Interrupted | Code::Closed);
                let text = format!("Agent {id} did not finish: {error}{stopped}");
                self.tell(&text, wakes, &*parent).await
            }
        };
        if let Err(error) = told {
            parent.warn(error);
        }
    }

    async fn tell(&self, text: &str, wakes: bool, parent: &dyn SessionLink) -> Result<()> {
        let id = IntentId::from(format!("agent-end:{}", self.item));
        let from = Origin::Agent { name: self.name.clone() };
        let parts = vec![Part::text(abridged(text, TOOL_OUTPUT))];
        if wakes {
            parent.wake(id, from, parts).await?
        } else {
            parent.note(id, from, parts).await?
        }
        self.erase(parent).await
    }
}

/// Tells a session that has just opened of the children that its last holder left unfinished.
pub(super) async fn note_the_lost(parent: &dyn SessionLink, working: &Working) -> Result<()> {
    let mut extensions = parent.snapshot().await?.extensions;
    for payload in extensions.remove(PLUGIN).unwrap_or_default().into_values() {
        let Ok(pending) = Pending::deserialize(payload) else { continue };
        if pending.parent != parent.session().id {
            let text = format!(
                "Agent {} belongs to the session that this one was forked from, and reports \
                 only there. Do not wait for it.",
                pending.session
            );
            pending.tell(&text, false, parent).await?;
        } else if !working.has(pending.session) {
            let text = format!(
                "Agent {} was lost: bingo stopped before it reported, and it is not running. \
                 Check what it did, or send it a follow-up.",
                pending.session
            );
            pending.tell(&text, false, parent).await?;
        }
    }
    Ok(())
}
