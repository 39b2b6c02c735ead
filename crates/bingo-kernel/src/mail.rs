//! The two ways into a session. Clients write to its `Address`, which leads through the intake, so
//! that all that one client sends stays in order. Its own jobs write to its `Mailbox`.

use std::sync::Arc;

use bingo_sdk::{
    Attachment, Code, Error, Frame, Frames, Input, Intent, IntentId, Origin, Result, Seq, SessionId,
};
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot::{self, Sender};

use crate::answerers::{Applicant, ClientId};
use crate::machine::{Control, Machine, Message};
use crate::plugin_state::Change;
use crate::secrets::{Masked, Secrets};

/// What the actor reads. A reply that is dropped unanswered says that the session has ended.
pub(crate) enum Mail {
    /// Boxed, since each idle session has two channels with room for 32 of these.
    Machine(Box<Masked<Message>>),
    Control(Control),
    /// This process is leaving. A root passes that on to its tree.
    Leave,
    Attach(Box<Applicant>, Sender<Attachment>),
    Resubscribe(ClientId, Sender<(CatchUp, Frames)>),
    CatchUp(Sender<CatchUp>),
    Detach(ClientId, Sender<()>),
    Set(Change, Sender<Result<()>>),
    /// A child is opening. The reply is `false` if the session is stopping.
    AddChild(SessionId, Address, Sender<bool>),
    RemoveChild(SessionId),
    /// The plugins are done with a post.
    Delivered,
    Look(Box<dyn FnOnce(&Machine) + Send>),
}

impl Mail {
    pub(crate) fn look<T: Send + 'static>(
        at: impl FnOnce(&Machine) -> T + Send + 'static,
        reply: Sender<T>,
    ) -> Self {
        Self::Look(Box::new(move |machine| {
            reply.send(at(machine)).ok();
        }))
    }
}

/// The session at one moment: its journal up to a frame, and all that the journal lacks.
pub(crate) struct CatchUp {
    pub(crate) last_stored: Seq,
    pub(crate) unstored: Vec<Arc<Frame>>,
}

/// What reaches a session from outside.
#[allow(clippy::large_enum_variant, reason = "neither kind is rare")]
pub(crate) enum Inbound {
    Intent {
        id: IntentId,
        /// With its place among the sender's undecided intents, or the reason why it got none.
        intent: Box<Result<(Intent, OwnedSemaphorePermit)>>,
        origin: Origin,
    },
    /// A plugin has something to tell the model.
    News {
        id: IntentId,
        origin: Origin,
        input: Input,
        wakes: bool,
    },
    Mail(Mail),
}

pub(crate) fn closed() -> Error {
    Error::new(Code::Closed, "the session has closed").hint("open it again")
}

#[derive(Clone)]
pub(crate) struct Address(pub(crate) UnboundedSender<Inbound>);

impl Address {
    pub(crate) fn send(&self, mail: Mail) {
        self.0.send(Inbound::Mail(mail)).ok();
    }

    /// There is no answer if the session ends first. By then it can be opened again.
    pub(crate) async fn ask<T>(&self, mail: impl FnOnce(Sender<T>) -> Mail) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(mail(reply));
        let answer = answer.await.ok();
        if answer.is_none() {
            self.0.closed().await;
        }
        answer
    }

    pub(crate) async fn set(&self, change: Change) -> Result<()> {
        self.ask(|reply| Mail::Set(change, reply)).await.ok_or_else(closed)?
    }

    pub(crate) async fn stop(&self) {
        self.send(Mail::Control(Control::Stop));
        self.0.closed().await;
    }
}

pub(crate) struct Mailbox {
    pub(crate) sender: UnboundedSender<Mail>,
    pub(crate) secrets: Secrets,
}

impl Mailbox {
    /// Once the actor has gone, nobody needs the mail.
    pub(crate) fn post(&self, mail: Mail) {
        self.sender.send(mail).ok();
    }

    pub(crate) fn report(&self, message: Message) {
        self.post(Mail::Machine(Box::new(self.secrets.masked(message))));
    }

    pub(crate) fn warn(&self, warning: Error) {
        self.report(Message::Warn(warning));
    }

    /// Asks the actor for something of its machine, as it stands after the mail so far.
    pub(crate) async fn look<T: Send + 'static>(
        &self,
        at: impl FnOnce(&Machine) -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.post(Mail::look(at, reply));
        answer.await.map_err(|_| closed())
    }

    pub(crate) async fn set(&self, change: Change) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        self.post(Mail::Set(change, reply));
        answer.await.map_err(|_| closed())?
    }

    /// Returns once all that was reported before has been journaled, and synced if it asked for
    /// that.
    pub(crate) async fn wait_until_journaled(&self) -> Result<()> {
        self.look(|_| ()).await
    }
}
