//! The sessions that this process has joined. Each outlasts its holder.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bingo_client::enduring;
use bingo_sdk::{Attachment, Code, Error, Result, Session, SessionId};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::Connection;
use crate::search::{HolderConnection, Search};

/// For a holder to note that a guest leaves. A frozen one never does.
const WAIT_FOR_CLOSE: Duration = Duration::from_secs(1);

struct Joined {
    search: Search,
    /// There is none once this process has taken the session over.
    holder: Mutex<Option<HolderConnection>>,
}

impl Joined {
    fn holder(&self) -> Option<Connection> {
        self.holder.lock().as_ref().map(|watch| watch.client.clone())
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

type Entry = (Weak<Joined>, Weak<dyn Session>);

/// An entry lasts as long as its attachment.
#[derive(Default)]
pub(crate) struct JoinedSessions(Mutex<Vec<Entry>>);

impl JoinedSessions {
    pub(crate) fn begin(
        &self,
        attachment: Attachment,
        holder: HolderConnection,
        mut search: Search,
    ) -> Attachment {
        // Work that was running when its holder went is to go on.
        search.options.dormant = false;
        let entry = Arc::new(Joined { search, holder: Mutex::new(Some(holder)) });
        let weak = Arc::downgrade(&entry);
        let attachment = enduring(attachment, move || entry.clone().reopen());
        let mut joined = self.0.lock();
        joined.retain(|(entry, _)| entry.strong_count() > 0);
        joined.push((weak, Arc::downgrade(&attachment.session)));
        attachment
    }

    /// The other process that runs a session.
    pub(crate) fn holder(&self, id: SessionId) -> Option<Connection> {
        let joined = self.0.lock();
        let latest =
            joined.iter().filter_map(|(entry, _)| entry.upgrade()).rfind(|it| it.search.id == id);
        latest?.holder()
    }

    /// Leaves the sessions that run elsewhere, so that this process takes none of them over.
    pub(crate) async fn end(&self) {
        let elsewhere = |(entry, session): &Entry| entry.upgrade()?.holder().zip(session.upgrade());
        let all: Vec<_> = self.0.lock().iter().filter_map(elsewhere).collect();
        let leave = |(holder, session): (Connection, Arc<dyn Session>)| async move {
            if timeout(WAIT_FOR_CLOSE, session.close()).await.is_err() {
                // This ends the frames, and the calls that still wait for the holder.
                (holder.disconnect)();
            }
        };
        join_all(all.into_iter().map(leave)).await;
    }
}
