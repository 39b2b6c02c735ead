//! The journal's record of a background command, kept until the model has been told of its end.
//!
//! The message that it ended and the message that it was lost have the same intent id, so even
//! after a crash the model gets only one of them.

use bingo_sdk::{ItemId, Origin, Part, Result, SessionId, SessionLink};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The plugin name of the jobs' extensions and signals, whose kinds are their ids.
pub(super) const PLUGIN: &str = "jobs";

#[derive(Serialize, Deserialize)]
pub(super) struct Unreported {
    pub(super) id: String,
    /// The id, and the start of the command.
    pub(super) title: String,
    pub(super) session: SessionId,
    pub(super) call: ItemId,
}

impl Unreported {
    pub(super) async fn all(link: &dyn SessionLink) -> Result<Vec<Self>> {
        let payloads = link.snapshot().await?.extensions.remove(PLUGIN).unwrap_or_default();
        Ok(payloads.into_values().filter_map(|it| Self::deserialize(it).ok()).collect())
    }

    pub(super) async fn record(&self, link: &dyn SessionLink) -> Result<()> {
        link.extend(PLUGIN, &self.id, json!(self)).await
    }

    pub(super) async fn erase(&self, link: &dyn SessionLink) -> Result<()> {
        link.extend(PLUGIN, &self.id, Value::Null).await
    }

    pub(super) async fn tell(
        &self,
        news: String,
        wakes: bool,
        link: &dyn SessionLink,
    ) -> Result<()> {
        let id = format!("job:{}", self.call).into();
        let parts = vec![Part::text(news)];
        let from = Origin::Tool { name: "bash".into() };
        if wakes {
            link.wake(id, from, parts).await?
        } else {
            link.note(id, from, parts).await?
        }
        self.erase(link).await
    }

    pub(super) async fn tell_of_loss(&self, link: &dyn SessionLink) -> Result<()> {
        let fate = if self.session == link.session().id {
            "was killed when this session closed or bingo stopped. Start it again if need be"
        } else {
            "belongs to the session that this one was forked from. Do not wait for it"
        };
        self.tell(format!("The {} {fate}.", self.title), false, link).await
    }
}
