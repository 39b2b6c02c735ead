//! Bringing a session to life. Nothing is written unless it can run and its opener still waits.

mod loading;

use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{
    Attachment, Child, Code, Error, Result, SessionConfig, SessionId, SessionLink, Spec,
};
use futures::FutureExt;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::sync::{OwnedMutexGuard, oneshot};
use tokio_util::sync::CancellationToken;

use self::loading::Loaded;
use super::Kernel;
use crate::actor::Actor;
use crate::answerers::Applicant;
use crate::intake::Intake;
use crate::lease::MaybeLease;
use crate::link::PluginLink;
use crate::machine::{Machine, Message, Open};
use crate::mail::Mail;
use crate::mail::{Address, Inbound, Mailbox};
use crate::observers::Observers;
use crate::secrets::Secrets;
use crate::services::Services;
use crate::tree::Node;
use crate::tree::ParentHold;

pub(super) enum Start {
    /// The guard keeps a retry from meeting the key of a creation that is being undone.
    Create {
        spec: Spec,
        key_guard: Option<OwnedMutexGuard<()>>,
    },
    Spawn {
        parent: Arc<Services>,
        child: Box<Child>,
    },
    Resume(Resume),
}

#[derive(Clone)]
pub(super) struct Resume {
    pub(super) fallback_cwd: Option<PathBuf>,
    /// The stored settings rank above this process's flags.
    pub(super) keeps_settings: bool,
}

pub(super) struct Opened {
    pub(super) attachment: Attachment,
    /// The opener fires it on getting the attachment. A new session that nobody got is deleted.
    pub(super) receipt: oneshot::Sender<()>,
}

pub(super) struct Launch {
    pub(super) kernel: Kernel,
    pub(super) id: SessionId,
    pub(super) address: Address,
    pub(super) applicant: Applicant,
    pub(super) opener: oneshot::Sender<Result<Opened>>,
}

struct Running {
    actor: Box<Actor>,
    services: Arc<Services>,
    inner_mail: UnboundedReceiver<Mail>,
    /// Keeps the parent open until this session has ended.
    _parent: Option<ParentHold>,
}

impl Launch {
    /// The whole life of a session in this process.
    pub(super) async fn run(self, start: Start, inbox: &mut UnboundedReceiver<Inbound>) {
        // Boxed, so that an open session does not keep the memory that opening it took.
        let Some(mut running) = Box::pin(self.open(start)).await else { return };
        let intake = Intake { services: &running.services };
        tokio::select! {
            biased;
            () = running.actor.run(&mut running.inner_mail) => {}
            () = intake.run(inbox) => {}
        }
    }

    /// If it fails, the opener has been told.
    async fn open(self, start: Start) -> Option<Running> {
        let (loaded, is_new, key_guard) = match start {
            Start::Create { spec, key_guard } => (self.create(spec).await, true, key_guard),
            Start::Spawn { parent, child } => (self.spawn(&parent, *child).await, true, None),
            Start::Resume(resume) => (self.load(resume).await, false, None),
        };
        let Self { kernel, id, address, applicant, opener } = self;
        let Loaded { record, recalled, spent, journal, cwd, kit, parent } = match loaded {
            Ok(loaded) => loaded,
            Err(error) => {
                opener.send(Err(error)).ok();
                return None;
            }
        };
        let open = Open {
            cwd,
            config: kit.config.clone(),
            warnings: kit.warnings.clone(),
            is_dormant: applicant.options.dormant,
        };
        let mut config = SessionConfig::clone(&record.state.config);
        config.merge(&open.config);
        let mut session = record.state.info();
        session.cwd = open.cwd.clone();
        session.config = config.into();
        let unsaved = recalled.bytes;
        let observers = Observers::new(&kit, &session, record.state.seq, recalled);

        let machine =
            Machine::new(record, kit.tuning, !observers.is_empty(), kernel.world.random() as u64);
        let (sender, inner_mail) = mpsc::unbounded_channel();
        let mailbox = Mailbox { sender, secrets: Secrets::new(&kit.secrets) };
        let above = parent.as_ref().map(|hold| hold.parent.clone());
        let capacity = kit.tuning.event_buffer_capacity;
        let services = Arc::new(Services {
            node: Arc::new(Node::new(
                &machine.state().summary,
                address,
                mailbox,
                above,
                capacity,
                spent,
            )),
            world: kernel.world.clone(),
            kit,
            toolsets: kernel.toolsets.clone(),
            store: kernel.store.clone(),
            observers,
            lease: MaybeLease(journal.lease()),
            sessions: Arc::new(kernel.clone()),
            ended: CancellationToken::new(),
        });
        kernel.registry().services.insert(id, services.clone());
        let mut actor = Actor::new(machine, journal, services.clone(), kernel.guests, unsaved);
        let attachment = actor.attach(applicant);
        let opened = if opener.is_closed() {
            Err(Error::new(Code::Closed, "the open was cancelled"))
        } else {
            actor.step(Message::Open(Box::new(open))).await
        };
        if let Err(error) = opened {
            actor.abandon().await;
            opener.send(Err(error)).ok();
            if is_new {
                services.store.delete(id).await.ok();
            }
            return None;
        }
        let (receipt, received) = oneshot::channel();
        opener.send(Ok(Opened { attachment, receipt })).ok();
        if is_new && received.await.is_err() {
            actor.abandon().await;
            services.store.delete(id).await.ok();
            return None;
        }
        drop(key_guard);
        let link = Arc::new(PluginLink::new(&services, actor.info()));
        for plugin in services.kit.plugins.clone() {
            let session = link.clone();
            link.beside(async move { plugin.run(session).await }.boxed());
        }
        Some(Running { actor: Box::new(actor), services, inner_mail, _parent: parent })
    }
}
