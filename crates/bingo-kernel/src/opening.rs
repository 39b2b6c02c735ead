//! Bringing a session to life. Nothing is written unless it can run and its opener still waits.

use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{Code, Error, Journal, Result, SessionId, Spec};
use futures::TryStreamExt;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::sync::{OwnedMutexGuard, oneshot};

use crate::actor::{Actor, Attached};
use crate::handle::Address;
use crate::intake::{Intake, Letter};
use crate::jobs::{Jobs, Workshop};
use crate::kernel::Shared;
use crate::machine::{Machine, Message, Open, Record};
use crate::subscribers::Subscribers;
use crate::{Kit, Opening};

pub(crate) enum Start {
    /// The guard keeps a retry from meeting the key of a creation that is being undone.
    Create {
        spec: Spec,
        key_guard: Option<OwnedMutexGuard<()>>,
    },
    Resume {
        fallback_cwd: Option<PathBuf>,
    },
}

/// The opener fires the second half to say that it has the first.
pub(crate) type Delivery = Result<(Attached, oneshot::Sender<()>)>;

pub(crate) struct Launch {
    pub(crate) kernel: Arc<Shared>,
    pub(crate) id: SessionId,
    pub(crate) address: Address,
    pub(crate) opener: oneshot::Sender<Delivery>,
}

struct Loaded {
    record: Record,
    journal: Box<dyn Journal>,
    cwd: PathBuf,
    kit: Kit,
}

impl Launch {
    /// The whole life of a session in this process.
    pub(crate) async fn run(self, start: Start, inbox: &mut UnboundedReceiver<Letter>) {
        let (loaded, is_new, key_guard) = match start {
            Start::Create { spec, key_guard } => (self.create(spec).await, true, key_guard),
            Start::Resume { fallback_cwd } => (self.load(fallback_cwd).await, false, None),
        };
        let Self { kernel, id, address, opener } = self;
        let Loaded { record, journal, cwd, kit } = match loaded {
            Ok(loaded) => loaded,
            Err(error) => return drop(opener.send(Err(error))),
        };
        let open = Open { cwd, config: kit.config.clone(), warnings: kit.warnings.clone() };
        let (post, mut mailbox) = mpsc::unbounded_channel();
        let shop = Arc::new(Workshop::new(kit, kernel.store.clone(), post));
        let mut actor = Actor {
            machine: Machine::new(record, shop.kit.tuning, kernel.world.random() as u64),
            journal,
            subscribers: Subscribers::new(shop.kit.tuning.event_buffer_capacity),
            jobs: Jobs::new(shop.clone()),
            world: kernel.world.clone(),
            address,
            last_told: Arc::default(),
        };

        let attached = actor.attach();
        let opened = match opener.is_closed() {
            true => Err(Error::new(Code::Closed, "the open was cancelled")),
            false => actor.step(Message::Open(Box::new(open))).await,
        };
        let (receipt, received) = oneshot::channel();
        let failed = opened.is_err();
        opener.send(opened.map(|()| (attached, receipt))).ok();
        if is_new && received.await.is_err() {
            drop(actor);
            return drop(kernel.store.delete(id).await);
        }
        drop(key_guard);
        if !failed {
            let intake = Intake { kernel: &kernel, shop: &shop };
            tokio::select! {
                biased;
                () = actor.run(&mut mailbox) => {}
                () = intake.run(inbox) => {}
            }
        }
    }

    async fn create(&self, Spec { cwd, key, model }: Spec) -> Result<Loaded> {
        let assembly = &self.kernel.assembly;
        let cwd = assembly.folder(&cwd)?;
        let kit = assembly.kit(&cwd, Opening::New { model: model.as_deref() }).await?;
        let mut record = Record::new(self.id);
        check_model(&kit, &record)?;
        let journal = self.kernel.store.create(self.id, key.as_deref()).await?;
        let summary = &mut record.state.summary;
        (summary.cwd, summary.key, summary.model) = (cwd.clone(), key, kit.config.model.clone());
        Ok(Loaded { record, journal, cwd, kit })
    }

    async fn load(&self, fallback_cwd: Option<PathBuf>) -> Result<Loaded> {
        let Shared { store, assembly, .. } = &*self.kernel;
        let journal = store.hold(self.id).await?;
        let mut record = Record::new(self.id);
        let mut frames = store.read(self.id, 0);
        while let Some(frame) = frames.try_next().await? {
            record.apply(&frame);
        }
        if record.state.seq == 0 {
            let message = format!("session {} was cut off before its first frame", self.id);
            return Err(Error::new(Code::NotFound, message).hint("delete it, and start a new one"));
        }

        let stored_cwd = &record.state.summary.cwd;
        let (cwd, moved) = match (assembly.folder(stored_cwd), fallback_cwd) {
            (Ok(cwd), _) => (cwd, false),
            (Err(_), Some(fallback)) => (assembly.folder(&fallback)?, true),
            (Err(error), None) => {
                return Err(error.hint("restore it, or run `bingo --resume` where it has moved to"));
            }
        };
        let mut kit = assembly.kit(&cwd, Opening::Stored { config: &record.state.config }).await?;
        check_model(&kit, &record)?;
        if moved {
            let (from, to) = (stored_cwd.display(), cwd.display());
            let message = format!("the folder {from} is gone, so the session goes on in {to}");
            kit.warnings.push(Error::new(Code::FolderMoved, message));
        }
        if let torn @ 1.. = journal.torn_bytes() {
            let message = format!("repaired the journal: cut off a torn last line of {torn} bytes");
            kit.warnings.push(Error::new(Code::JournalRepaired, message));
        }
        Ok(Loaded { record, journal, cwd, kit })
    }
}

fn check_model(kit: &Kit, record: &Record) -> Result<()> {
    let model = kit.config.model.as_ref().or(record.state.config.model.as_ref());
    let (provider, name) = kit.model(model.map(String::as_str))?;
    provider.model(name).map(drop)
}
