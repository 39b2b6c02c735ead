//! The `Host` that runs sessions in this process.

mod fork;
mod opening;
mod sharing;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bingo_sdk::{
    Attachment, BlobId, Catalog, Child, Code, Error, History, Host, ItemId, Listing, LocalHost,
    OpenOptions, Result, Selector, SessionId, SessionInfo, SessionState, Store, TurnId,
    async_trait,
};
use futures::future::join_all;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot};

use self::opening::{Launch, Opened, Resume, Start};
use crate::answerers::Applicant;
use crate::guests::Guests;
use crate::kit::{Assembly, Opening};
use crate::mail::{Address, Inbound, Mail, closed};
use crate::services::{Services, Sessions};
use crate::toolsets::Toolsets;
use crate::world::{RealWorld, World, ulid};
use crate::{history, snapshot};

/// Clones share their sessions.
#[derive(Clone)]
pub struct Kernel {
    store: Arc<dyn Store>,
    assembly: Arc<dyn Assembly>,
    world: Arc<dyn World>,
    registry: Arc<Mutex<Registry>>,
    guests: Guests,
    keyed_creations: Arc<tokio::sync::Mutex<()>>,
    toolsets: Toolsets,
}

#[derive(Default)]
struct Registry {
    live: BTreeMap<SessionId, Address>,
    /// Of those that have finished loading.
    services: BTreeMap<SessionId, Arc<Services>>,
    shut_down: bool,
}

enum Found {
    Live(Address),
    Launched(oneshot::Receiver<Result<Opened>>),
}

/// Takes a session off the list when its task ends, however it ends.
struct Registration(Kernel, SessionId);

impl Drop for Registration {
    fn drop(&mut self) {
        let mut registry = self.0.registry();
        registry.live.remove(&self.1);
        let services = registry.services.remove(&self.1);
        // Dropping them runs the plugins' code, which may call the kernel.
        drop(registry);
        drop(services);
    }
}

/// Keeps whoever opens a session waiting until it is dropped.
struct Reservation {
    _registration: Registration,
    _inbox: mpsc::UnboundedReceiver<Inbound>,
}

impl Kernel {
    pub fn new(store: Arc<dyn Store>, assembly: Arc<dyn Assembly>) -> Self {
        Self::in_world(store, assembly, Arc::new(RealWorld))
    }

    pub fn in_world(
        store: Arc<dyn Store>,
        assembly: Arc<dyn Assembly>,
        world: Arc<dyn World>,
    ) -> Self {
        Self {
            store,
            assembly,
            world,
            registry: Arc::default(),
            guests: Guests::default(),
            keyed_creations: Arc::default(),
            toolsets: Toolsets::default(),
        }
    }

    fn new_session_id(&self) -> SessionId {
        ulid(self.world.now(), self.world.random()).into()
    }

    fn registry(&self) -> MutexGuard<'_, Registry> {
        self.registry.lock()
    }

    fn services(&self, id: SessionId) -> Option<Arc<Services>> {
        self.registry().services.get(&id).cloned()
    }

    fn reserve(&self, id: SessionId) -> Reservation {
        let (address, _inbox) = mpsc::unbounded_channel();
        self.registry().live.insert(id, Address(address));
        Reservation { _registration: Registration(self.clone(), id), _inbox }
    }

    fn live(&self, id: SessionId) -> Option<Address> {
        self.registry().live.get(&id).cloned()
    }

    fn find_or_launch(&self, id: SessionId, start: Start, applicant: Applicant) -> Result<Found> {
        let (address, mut inbox) = mpsc::unbounded_channel();
        let address = Address(address);
        {
            let mut registry = self.registry();
            if registry.shut_down {
                return Err(Error::new(Code::Closed, "bingo is shutting down"));
            }
            if let Some(live) = registry.live.get(&id) {
                return Ok(Found::Live(live.clone()));
            }
            registry.live.insert(id, address.clone());
        }
        let (opener, opened) = oneshot::channel();
        let launch = Launch { kernel: self.clone(), id, address, applicant, opener };
        let registration = Registration(self.clone(), id);
        tokio::spawn(async move {
            launch.run(start, &mut inbox).await;
            // Those who wait for the inbox to close must find the session gone.
            drop(registration);
        });
        Ok(Found::Launched(opened))
    }

    /// There is none if the session was just closing.
    async fn attach(
        &self,
        id: SessionId,
        start: Start,
        applicant: Applicant,
    ) -> Result<Option<Attachment>> {
        match self.find_or_launch(id, start, applicant.clone())? {
            Found::Live(address) => {
                Ok(address.ask(|reply| Mail::Attach(Box::new(applicant), reply)).await)
            }
            Found::Launched(opened) => {
                let lost = |_| Error::new(Code::Internal, "the session ended while it was opening");
                let Opened { attachment, receipt } = opened.await.map_err(lost)??;
                receipt.send(()).ok();
                Ok(Some(attachment))
            }
        }
    }

    async fn resolve(
        &self,
        selector: Selector,
        options: &OpenOptions,
    ) -> Result<(SessionId, Start)> {
        let id = match selector {
            Selector::Create { spec } => {
                let key_guard = match spec.key {
                    Some(_) => Some(self.keyed_creations.clone().lock_owned().await),
                    None => None,
                };
                return Ok((self.new_session_id(), Start::Create { spec, key_guard }));
            }
            stored => self.find(stored).await?,
        };
        let fallback_cwd = options.fallback_cwd.clone();
        Ok((id, Start::Resume(Resume { fallback_cwd, keeps_settings: false })))
    }

    async fn latest(&self, cwd: &Path) -> Result<SessionId> {
        let cwd = self.assembly.folder(cwd)?;
        self.store.latest(&cwd).await?.ok_or_else(|| {
            Error::new(Code::NotFound, format!("there is no session in {}", cwd.display()))
                .hint("start a new one, or resume one by its id")
        })
    }
}

#[async_trait]
impl Sessions for Kernel {
    async fn spawn(
        &self,
        parent: Arc<Services>,
        child: Child,
        options: OpenOptions,
    ) -> Result<Attachment> {
        let start = Start::Spawn { parent, child: Box::new(child) };
        self.attach(self.new_session_id(), start, options.into()).await?.ok_or_else(closed)
    }

    async fn successor(&self, of: &SessionInfo) -> Result<SessionId> {
        self.fork_empty(of).await
    }
}

#[async_trait]
impl Host for Kernel {
    async fn open(&self, selector: Selector, options: OpenOptions) -> Result<Attachment> {
        loop {
            let (id, start) = self.resolve(selector.clone(), &options).await?;
            if let Some(attachment) = self.attach(id, start, options.clone().into()).await? {
                return Ok(attachment);
            }
        }
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        self.store.list().await
    }

    async fn history(&self, session: SessionId, until: Option<ItemId>) -> Result<History> {
        history::page(&*self.store, session, until).await
    }

    async fn peek(&self, session: SessionId) -> Result<SessionState> {
        snapshot::state(&*self.store, session).await
    }

    async fn fork(&self, session: SessionId, turn: Option<TurnId>) -> Result<SessionId> {
        self.copy(session, turn).await
    }

    async fn delete(&self, session: SessionId) -> Result<()> {
        if let Some(address) = self.live(session) {
            address.stop().await;
        }
        // The deepest first, so that a failure leaves no session without its parent.
        for descendant in self.store.descendants(session).await?.into_iter().rev() {
            self.store.delete(descendant.id).await?;
        }
        self.store.delete(session).await
    }

    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>> {
        self.store.blob(id).await
    }

    async fn catalog(&self, session: Option<SessionId>) -> Result<Catalog> {
        let Some(id) = session else {
            let cwd = self.assembly.folder(Path::new("."))?;
            let kit = self.assembly.kit(&cwd, Opening::Catalog).await?;
            let session = SessionInfo::new(0.into(), cwd, Arc::new(kit.config.clone()));
            return Ok(kit.catalog(&session).await);
        };
        let closed =
            || Error::new(Code::Closed, format!("session {id} is not open")).hint("open it");
        let address = self.live(id).ok_or_else(closed)?;
        let info = address.ask(|reply| Mail::look(|machine| machine.state().info(), reply)).await;
        let (session, services) = info.zip(self.services(id)).ok_or_else(closed)?;
        Ok(services.kit.catalog(&services.node.confine(session).await?).await)
    }

    async fn shutdown(&self) {
        let live: Vec<Address> = {
            let mut registry = self.registry();
            registry.shut_down = true;
            registry.live.values().cloned().collect()
        };
        join_all(live.iter().map(Address::stop)).await;
    }
}
