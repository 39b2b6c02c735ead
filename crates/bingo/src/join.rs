//! The command line's `Host`: a kernel that other processes of this user can reach, and that joins
//! one of them when it holds the session.
//!
//! The journal's lock alone decides who holds a session. Whoever does not get it asks every socket.

mod flags;
mod reception;
mod search;
mod sockets;
mod stay;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bingo_kernel::Kernel;
use bingo_sdk::{
    Attachment, BlobId, Catalog, Code, Error, History, Host, ItemId, Listing, OpenOptions, Result,
    Selector, SessionConfig, SessionId, Sharing, TurnId, async_trait,
};

use self::reception::Reception;
use self::search::Search;
use self::sockets::Sockets;
use self::stay::Stays;
use crate::Options;
use crate::assembly::{self, Custom};
use crate::places::Places;

pub(crate) fn host(options: Options) -> Result<Arc<dyn Host>> {
    let places = Places::find(&options.env, &options.cwd)?;
    Ok(Arc::new(Joining {
        flags: flags::given(&options, &places)?,
        opened: Mutex::default(),
        kernel: assembly::kernel(options, Custom::default())?,
        sockets: Sockets::new(&places.data),
        reception: OnceLock::new(),
        stays: Stays::default(),
    }))
}

struct Joining {
    kernel: Kernel,
    flags: SessionConfig,
    /// The sessions that the flags have been applied to.
    opened: Mutex<HashSet<SessionId>>,
    sockets: Sockets,
    /// From the first session on. There is none if no socket could be made.
    reception: OnceLock<Option<Reception>>,
    stays: Stays,
}

impl Joining {
    fn opened(&self) -> MutexGuard<'_, HashSet<SessionId>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Flags apply to a session once. Otherwise unloading an idle one would undo a `/mode`.
    async fn hold(&self, selector: Selector, options: OpenOptions) -> Result<Attachment> {
        if !matches!(selector, Selector::Create { .. }) && !self.opened().is_empty() {
            let id = self.kernel.find(selector.clone()).await?;
            if self.opened().contains(&id) {
                return self.kernel.take_over(id, options).await;
            }
        }
        self.kernel.open(selector, options).await
    }

    async fn join(&self, id: SessionId, options: OpenOptions) -> Result<Attachment> {
        let search =
            Search { kernel: self.kernel.clone(), sockets: self.sockets.clone(), id, options };
        match search.open().await? {
            (attachment, None) => Ok(attachment),
            (attachment, Some(holder)) => {
                if !self.opened().contains(&id) {
                    flags::check(&self.flags, &attachment.snapshot)?;
                }
                Ok(self.stays.begin(attachment, holder, search))
            }
        }
    }
}

#[async_trait]
impl Host for Joining {
    async fn open(&self, selector: Selector, options: OpenOptions) -> Result<Attachment> {
        let attachment = match self.hold(selector.clone(), options.clone()).await {
            Err(Error { code: Code::Locked, .. })
                if !matches!(selector, Selector::Create { .. }) =>
            {
                self.join(self.kernel.find(selector).await?, options).await?
            }
            opened => opened?,
        };
        self.opened().insert(attachment.session.id());
        self.reception.get_or_init(|| Reception::open(&self.kernel, &self.sockets).ok());
        Ok(attachment)
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        self.kernel.list().await
    }

    async fn history(&self, session: SessionId, until: Option<ItemId>) -> Result<History> {
        self.kernel.history(session, until).await
    }

    async fn fork(&self, session: SessionId, turn: Option<TurnId>) -> Result<SessionId> {
        self.kernel.fork(session, turn).await
    }

    async fn delete(&self, session: SessionId) -> Result<()> {
        if self.kernel.has_guests(session) {
            let message = format!("session {session} is open in another bingo process too");
            return Err(Error::new(Code::Locked, message).hint("close it there first"));
        }
        self.kernel.delete(session).await
    }

    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>> {
        self.kernel.blob(id).await
    }

    async fn catalog(&self, session: Option<SessionId>) -> Result<Catalog> {
        match session.and_then(|id| self.stays.holder(id)) {
            Some(holder) => holder.catalog(session).await,
            None => self.kernel.catalog(session).await,
        }
    }

    async fn shutdown(&self) {
        tokio::join!(self.stays.end(), self.kernel.shutdown());
        self.reception.get().into_iter().flatten().for_each(Reception::close);
    }

    fn sharing(&self, session: SessionId) -> Sharing {
        match self.stays.holder(session) {
            Some(_) => Sharing::Guest,
            None if self.kernel.has_guests(session) => Sharing::Holder,
            None => Sharing::Alone,
        }
    }

    async fn hand_over(&self) {
        tokio::join!(self.stays.end(), self.kernel.retire());
    }
}
