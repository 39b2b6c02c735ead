//! The sessions that this process has joined. Each outlasts its holder.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bingo_sdk::{Attachment, Code, Error, Result, Session, SessionId};
use bingo_surface_rpc::{Client, enduring};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::search::{Search, Tie};

/// For a holder to note that a guest leaves. A frozen one never does.
const PATIENCE: Duration = Duration::from_secs(1);

struct Stay {
    search: Search,
    /// There is none once this process has taken the session over.
    holder: Mutex<Option<Tie>>,
}

impl Stay {
    fn holder(&self) -> Option<Client> {
        self.holder.lock().as_ref().map(|tie| tie.client.clone())
    }

    async fn reopen(self: Arc<Self>) -> Result<Attachment> {
        if self.holder().is_none() {
            return Err(Error::new(Code::Interrupted, "this process has ended the session itself"));
        }
        let (attachment, holder) = self.search.take_over().await?;
        *self.holder.lock() = holder;
        Ok(attachment)
    }
}

type Entry = (Weak<Stay>, Weak<dyn Session>);

/// A stay lasts as long as its attachment.
#[derive(Default)]
pub(super) struct Stays(Mutex<Vec<Entry>>);

impl Stays {
    pub(super) fn begin(&self, joined: Attachment, holder: Tie, search: Search) -> Attachment {
        let stay = Arc::new(Stay { search, holder: Mutex::new(Some(holder)) });
        let weak = Arc::downgrade(&stay);
        let attachment = enduring(joined, move || stay.clone().reopen());
        let mut stays = self.0.lock();
        stays.retain(|(stay, _)| stay.strong_count() > 0);
        stays.push((weak, Arc::downgrade(&attachment.session)));
        attachment
    }

    /// The other process that runs a session.
    pub(super) fn holder(&self, id: SessionId) -> Option<Client> {
        let stays = self.0.lock();
        let latest =
            stays.iter().filter_map(|(stay, _)| stay.upgrade()).rfind(|it| it.search.id == id);
        latest?.holder()
    }

    /// Leaves the sessions that run elsewhere, so that this process takes none of them over.
    pub(super) async fn end(&self) {
        let elsewhere = |(stay, session): &Entry| stay.upgrade()?.holder().zip(session.upgrade());
        let joined: Vec<_> = self.0.lock().iter().filter_map(elsewhere).collect();
        let leave = |(holder, session): (Client, Arc<dyn Session>)| async move {
            if timeout(PATIENCE, session.close()).await.is_err() {
                // This ends the frames, and the calls that still wait for the holder.
                holder.disconnect();
            }
        };
        join_all(joined.into_iter().map(leave)).await;
    }
}
