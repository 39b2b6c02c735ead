//! Posting what invited agents answer. An answer that is owed is an extension, so a crash cannot
//! leave the room waiting in silence.

use std::sync::Arc;

use bingo_sdk::limits::PLUGIN_PAYLOAD;
use bingo_sdk::{
    Body, ItemId, ItemStatus, Origin, Part, Result, SessionId, SessionLink, SessionState, TurnId,
    TurnStatus,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::PLUGIN;
use super::roster::Member;
use crate::delegation::{Delegation, abridged, last_words};

#[derive(Serialize, Deserialize)]
pub(super) struct PendingAnswer {
    name: String,
    session: SessionId,
    post: ItemId,
}

impl PendingAnswer {
    pub(super) async fn record(
        room: &dyn SessionLink,
        member: &Member,
        session: SessionId,
        post: ItemId,
    ) -> Result<Self> {
        let pending = Self { name: member.name.clone(), session, post };
        room.extend(PLUGIN, &pending.kind(), json!(pending)).await?;
        Ok(pending)
    }

    fn kind(&self) -> String {
        format!("owed:{}:{}", self.post, self.session)
    }

    pub(super) async fn collect(self, mut delegation: Delegation, room: Arc<dyn SessionLink>) {
        let collected = async {
            while let Some(ending) = delegation.next(&mut drop).await? {
                self.post(ending.turn, ending.answer().map_err(|it| it.message), &*room).await?;
            }
            room.extend(PLUGIN, &self.kind(), Value::Null).await
        };
        if let Err(error) = collected.await {
            room.warn(error);
        }
    }

    /// One post for each turn, however many follow it.
    async fn post(
        &self,
        turn: TurnId,
        answer: Result<String, String>,
        room: &dyn SessionLink,
    ) -> Result<()> {
        let id = format!("answer:{turn}");
        let name = self.name.clone();
        match answer {
            Ok(text) => {
                let parts = vec![Part::text(abridged(&text, PLUGIN_PAYLOAD))];
                room.note(id.into(), Origin::Agent { name }, parts).await
            }
            Err(why) => announce(room, id, format!("{name} gave no answer: {why:.2000}")).await,
        }
    }
}

fn pending_answers(room: &SessionState) -> Vec<PendingAnswer> {
    let payloads = room.extensions.get(PLUGIN).into_iter().flat_map(|kinds| kinds.values());
    payloads.filter_map(|it| PendingAnswer::deserialize(it).ok()).collect()
}

pub(super) fn is_owed_by(session: SessionId, room: &SessionState) -> bool {
    pending_answers(room).iter().any(|pending| pending.session == session)
}

/// A member that was not invited posts for itself, which it cannot do if its turn fails.
pub(super) async fn report_failure(
    name: String,
    mut delegation: Delegation,
    room: Arc<dyn SessionLink>,
) {
    if let Ok(Some(ending)) = delegation.next(&mut drop).await
        && let TurnStatus::Failed { message, .. } = ending.status
    {
        let text = format!("{name} gave no answer: it failed: {message:.2000}");
        if let Err(error) = announce(&*room, format!("answer:{}", ending.turn), text).await {
            room.warn(error);
        }
    }
}

/// Settles what was owed when the room's last holder stopped.
pub(super) async fn recover(room: &dyn SessionLink, state: &SessionState) -> Result<()> {
    for pending in pending_answers(state) {
        let items = room.host().history(pending.session, None).await.unwrap_or_default().items;
        if let Some((last, turn)) = items.last().and_then(|last| Some((last, last.turn?))) {
            let answer = match (&last.body, &last.status) {
                (Body::Assistant { .. }, ItemStatus::Completed) => {
                    Ok(last_words(items.iter(), turn))
                }
                _ => Err("bingo stopped first. Name it again to have it go on".into()),
            };
            pending.post(turn, answer, room).await?;
        }
        room.extend(PLUGIN, &pending.kind(), Value::Null).await?;
    }
    Ok(())
}

/// A post of bingo's own, which wakes nobody.
pub(super) async fn announce(room: &dyn SessionLink, id: String, text: String) -> Result<()> {
    room.note(id.into(), Origin::System { name: "room".into() }, vec![Part::text(text)]).await
}
