//! The one task that writes a session. It waits for its mail and for the store, and nothing else.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bingo_sdk::{
    CloseReason, Code, Error, Event, Frame, Frames, Journal, Level, Result, Seq, SessionInfo,
    SessionState,
};
use futures::{StreamExt, stream};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot::Sender;

use crate::World;
use crate::handle::{Address, Client};
use crate::jobs::{Jobs, Workshop};
use crate::machine::{Machine, Message, Step};
use crate::subscribers::{ClientId, Subscribers};

/// A reply that is dropped unanswered says that the session has ended.
#[expect(clippy::large_enum_variant, reason = "nearly all mail is for the machine")]
pub(crate) enum Mail {
    Machine(Message),
    Attach(Sender<Attached>),
    Resubscribe(ClientId, Sender<Resubscribed>),
    Detach(ClientId, Sender<()>),
    Look(Box<dyn FnOnce(&Machine) + Send>),
    Inspect(Sender<(SessionInfo, Arc<Workshop>)>),
}

impl Mail {
    pub(crate) fn look<T: Send + 'static>(
        at: impl FnOnce(&Machine) -> T + Send + 'static,
        reply: Sender<T>,
    ) -> Self {
        Self::Look(Box::new(move |machine| drop(reply.send(at(machine)))))
    }
}

pub(crate) struct Attached {
    pub(crate) client: Client,
    pub(crate) snapshot: SessionState,
    pub(crate) frames: Frames,
}

pub(crate) struct Resubscribed {
    /// `frames` go on from this one in the journal.
    pub(crate) last_stored: Seq,
    pub(crate) frames: Frames,
}

pub(crate) struct Actor {
    pub(crate) machine: Machine,
    pub(crate) journal: Box<dyn Journal>,
    pub(crate) subscribers: Subscribers,
    pub(crate) jobs: Jobs,
    pub(crate) world: Arc<dyn World>,
    pub(crate) address: Address,
    /// The last durable frame that clients may see. A failed step can leave more in the journal.
    pub(crate) last_told: Arc<AtomicU64>,
}

impl Actor {
    pub(crate) async fn run(mut self, mailbox: &mut UnboundedReceiver<Mail>) {
        let mut leaving: Option<(ClientId, Sender<()>)> = None;
        while !self.is_done(leaving.as_ref().map(|(client, _)| *client)) {
            // It was not the last to leave an idle session, so there is nothing to wait for.
            if let Some((client, reply)) = leaving.take() {
                self.subscribers.detach(client);
                reply.send(()).ok();
            }
            let Some(mail) = mailbox.recv().await else { break };
            match mail {
                Mail::Machine(message) => {
                    if let Err(error) = self.step(message).await {
                        return self.lose(&error).await;
                    }
                }
                Mail::Detach(client, reply) => leaving = Some((client, reply)),
                Mail::Attach(reply) => drop(reply.send(self.attach())),
                Mail::Resubscribe(client, reply) => drop(reply.send(self.resubscribe(client))),
                Mail::Look(at) => at(&self.machine),
                Mail::Inspect(reply) => {
                    drop(reply.send((self.machine.state().info(), self.jobs.shop.clone())));
                }
            }
        }
        self.close().await;
    }

    fn is_done(&self, leaving: Option<ClientId>) -> bool {
        let is_wanted = !self.machine.is_stopping() && self.subscribers.has_other_than(leaving);
        self.machine.is_idle() && !is_wanted
    }

    pub(crate) fn attach(&mut self) -> Attached {
        let (id, frames) = self.subscribers.attach();
        let client = Client::new(id, self.address.clone(), self.last_told.clone());
        Attached { client, snapshot: self.machine.state().clone(), frames }
    }

    fn resubscribe(&mut self, client: ClientId) -> Resubscribed {
        let live = self.subscribers.subscribe(client);
        let frames = stream::iter(self.machine.unstored()).chain(live).boxed();
        Resubscribed { last_stored: self.machine.last_stored(), frames }
    }

    pub(crate) async fn step(&mut self, message: Message) -> Result<()> {
        let Step { frames, sync, jobs } = self.machine.step(message, self.world.now());
        let durable: Vec<Arc<Frame>> =
            frames.iter().filter(|frame| frame.event.is_durable()).cloned().collect();
        if !durable.is_empty() {
            self.journal.append(&durable).await?;
        }
        if sync && self.jobs.shop.kit.tuning.sync {
            self.journal.sync().await?;
        }
        self.last_told.store(self.machine.last_stored(), Ordering::Release);
        self.subscribers.publish(&frames, |event| self.machine.aside(event));
        jobs.into_iter().for_each(|job| self.jobs.start(job));
        Ok(())
    }

    /// The machine is ahead of the journal now, so nothing more of it may be seen.
    async fn lose(mut self, error: &Error) {
        self.jobs.abort().await;
        let text = format!(
            "the session could not be saved, so it has stopped: {}. Resume it once that is mended",
            error.explained()
        );
        let notice = Event::Notice { level: Level::Error, code: Code::SessionLost, text };
        self.subscribers.end_with(&self.machine.aside(notice));
    }

    /// If this frame is lost, the next open treats the session as crashed, which does no harm.
    async fn close(mut self) {
        self.jobs.finish().await;
        let stopped = self.machine.is_stopping();
        let reason = if stopped { CloseReason::Shutdown } else { CloseReason::Detached };
        let closed = self.machine.close(reason, self.world.now());
        if self.journal.append(std::slice::from_ref(&closed)).await.is_ok() {
            // A client that sees the frame may open the session at once, from any process.
            drop(self.journal);
            self.last_told.store(closed.seq, Ordering::Release);
            self.subscribers.end_with(&closed);
        }
    }
}
