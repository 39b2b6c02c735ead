//! A client's end of a session.

use std::sync::Arc;

use bingo_sdk::limits::{MESSAGE, encoded_len};
use bingo_sdk::{
    Code, Cursors, Error, Frames, Intent, IntentId, Origin, Part, Result, Seq, Session, SessionId,
    SessionState, Store, async_trait, image,
};
use futures::future::ready;
use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::answerers::{Applicant, ClientId};
use crate::guests::Guest;
use crate::mail::{Address, CatchUp, Inbound, Mail};
use crate::plugin_state::Change;
use crate::tree::{Follower, Member};

/// The bytes of one client's input that may wait for the intake, as while the store is slow.
const MOST_UNDECIDED: usize = 2 * MESSAGE;

/// A place among a session's subscribers. Dropping it gives up that place and no other.
pub(crate) struct Client {
    pub(crate) id: ClientId,
    pub(crate) address: Address,
    pub(crate) member: Arc<Member>,
    /// It follows the whole tree.
    pub(crate) follower: Option<Follower>,
}

impl Drop for Client {
    fn drop(&mut self) {
        self.address.send(Mail::Detach(self.id, oneshot::channel().0));
    }
}

struct Handle {
    session: SessionId,
    /// Dropped before the client, so that the session no longer counts it when that detaches.
    _guest: Option<Guest>,
    client: Client,
    origin: Origin,
    store: Arc<dyn Store>,
    undecided: Arc<Semaphore>,
}

impl Handle {
    /// An interrupt takes no room, so it always gets through.
    fn reserve(&self, intent: &Intent) -> Result<OwnedSemaphorePermit> {
        let bytes = match intent {
            Intent::Submit(input) => encoded_len(input),
            Intent::Answer { answer, .. } => encoded_len(answer),
            Intent::Compact { focus } => encoded_len(focus),
            _ => 0,
        };
        // The intake has better words for an input that is too large by itself.
        self.undecided.clone().try_acquire_many_owned(bytes.min(MESSAGE) as u32).map_err(|_| {
            let mib = MOST_UNDECIDED >> 20;
            let message = format!("the input that has no ack yet is at its limit of {mib} MiB");
            Error::new(Code::Limit, message).hint("wait for an ack, and send it under a new id")
        })
    }
}

pub(crate) fn new(
    session: SessionId,
    client: Client,
    applicant: Applicant,
    store: Arc<dyn Store>,
) -> Arc<dyn Session> {
    let Applicant { options, guest } = applicant;
    let undecided = Arc::new(Semaphore::new(MOST_UNDECIDED));
    Arc::new(Handle { session, _guest: guest, client, origin: options.origin, store, undecided })
}

#[async_trait]
impl Session for Handle {
    fn id(&self) -> SessionId {
        self.session
    }

    fn send(&self, id: IntentId, intent: Intent) {
        let intent = Box::new(self.reserve(&intent).map(|place| (intent, place)));
        self.client
            .address
            .0
            .send(Inbound::Intent { id, intent, origin: self.origin.clone() })
            .ok();
    }

    fn events_since(&self, since: Seq) -> Frames {
        if let Some(follower) = &self.client.follower {
            return follower.since(Cursors::from([(self.session, since)]));
        }
        let (reply, resubscribed) = oneshot::channel();
        self.client.address.send(Mail::Resubscribe(self.client.id, reply));
        let store = self.store.clone();
        let session = self.session;
        let member = self.client.member.clone();
        let frames = async move {
            let ended = |_| (member.ended(), stream::empty().boxed());
            let (CatchUp { last_stored, unstored }, live) =
                resubscribed.await.unwrap_or_else(ended);
            let frames = stream::iter(unstored).chain(live);
            let stored = store
                .read(session, since)
                .take_while(move |read| ready(!read.as_ref().is_ok_and(|it| it.seq > last_stored)));
            // Going on after a failed read would leave a gap, so the subscription ends instead.
            let all = stored.map(|read| read.ok().map(Arc::new)).chain(frames.map(Some));
            all.scan((), |(), frame| ready(frame))
        };
        stream::once(frames).flatten().fuse().boxed()
    }

    fn tree_since(&self, since: Cursors) -> Frames {
        match &self.client.follower {
            Some(follower) => follower.since(since),
            None => self.events_since(since.get(&self.session).copied().unwrap_or(0)),
        }
    }

    async fn snapshot(&self) -> Result<SessionState> {
        let snapshot = |reply| Mail::look(|machine| machine.state().clone(), reply);
        self.client.address.ask(snapshot).await.ok_or_else(|| {
            Error::new(Code::Closed, format!("session {} has closed", self.session))
                .hint("open it again")
        })
    }

    async fn extend(&self, plugin: &str, kind: &str, payload: Value) -> Result<()> {
        self.client.address.set(Change::extension(plugin, kind, payload)).await
    }

    async fn signal(&self, plugin: &str, kind: &str, payload: Value) -> Result<()> {
        self.client.address.set(Change::signal(plugin, kind, payload)).await
    }

    async fn store_image(&self, bytes: Vec<u8>) -> Result<Part> {
        let media_type = image::check(&bytes)?.to_owned();
        Ok(Part::Image { blob: self.store.put_blob(self.session, bytes).await?, media_type })
    }

    async fn close(&self) {
        self.client.address.ask(|reply| Mail::Detach(self.client.id, reply)).await;
    }
}
