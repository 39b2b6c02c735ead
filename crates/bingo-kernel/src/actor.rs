//! The one task that writes a session. It waits for its mail and for the store, and nothing else.

mod ending;
mod trace;

use std::sync::Arc;

use bingo_sdk::{Attachment, Event, Frame, Journal, Result, SessionInfo};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot::Sender;

use crate::answerers::{Answerers, Applicant, ClientId};
use crate::guests::Guests;
use crate::handle::{self, Client};
use crate::jobs::Jobs;
use crate::machine::{Control, Machine, Message, Step};
use crate::mail::{CatchUp, Mail};
use crate::secrets::Masked;
use crate::services::Services;
use crate::subscribers::Subscribers;
use crate::tree::{Follower, Member, Subtree};
use crate::weight::weight;

pub(crate) struct Actor {
    machine: Machine,
    journal: Box<dyn Journal>,
    services: Arc<Services>,
    jobs: Jobs,
    subscribers: Subscribers,
    answerers: Answerers,
    last_client: ClientId,
    end_guard: EndGuard,
    guests: Guests,
    /// The weight of the frames since the last snapshot.
    unsaved: usize,
}

/// Ends what the tree knows of the session, however the actor ends.
struct EndGuard {
    member: Arc<Member>,
    subtree: Arc<Subtree>,
}

impl Drop for EndGuard {
    fn drop(&mut self) {
        self.member.end();
        self.subtree.end_with(None);
    }
}

impl Actor {
    pub(crate) fn new(
        machine: Machine,
        journal: Box<dyn Journal>,
        services: Arc<Services>,
        guests: Guests,
        unsaved: usize,
    ) -> Self {
        let member = Arc::new(Member::new(services.node.address.clone(), machine.last_stored()));
        let id = machine.state().summary.id;
        tracing::info!(session = %id, "session opened");
        services.node.lineage().for_each(|above| above.subtree.enrol(id, member.clone()));
        Self {
            machine,
            journal,
            jobs: Jobs::new(services.clone()),
            subscribers: Subscribers::new(services.kit.tuning.event_buffer_capacity),
            answerers: Answerers::default(),
            last_client: 0,
            end_guard: EndGuard { member, subtree: services.node.subtree.clone() },
            guests,
            services,
            unsaved,
        }
    }

    pub(crate) fn info(&self) -> SessionInfo {
        self.machine.state().info()
    }

    pub(crate) async fn run(mut self: Box<Self>, mailbox: &mut UnboundedReceiver<Mail>) {
        let services = self.services.clone();
        let served = services.lease.while_held(self.serve(mailbox)).await;
        // Descendants that wait for a reply must hear that none will come.
        mailbox.close();
        while mailbox.try_recv().is_ok() {}
        match served {
            Ok(()) => Box::pin(self.close()).await,
            Err(error) => Box::pin(self.lose(&error, None)).await,
        }
    }

    async fn serve(&mut self, mailbox: &mut UnboundedReceiver<Mail>) -> Result<()> {
        let mut leaving: Option<(ClientId, Sender<()>)> = None;
        while !self.is_done(leaving.as_ref().map(|(client, _)| *client)) {
            // It was not the last to leave an idle session, so there is nothing to wait for.
            if let Some((client, reply)) = leaving.take() {
                self.subscribers.detach(client);
                self.services.node.subtree.detach(client);
                if self.answerers.detach(client) {
                    self.tell_of_answerers();
                }
                reply.send(()).ok();
            }
            if self.is_stranded() {
                self.services.mailbox().post(Mail::Control(Control::Stop));
            }
            match mailbox.recv().await {
                None => break,
                Some(Mail::Detach(client, reply)) => leaving = Some((client, reply)),
                // Boxed, like the endings, so that an idle session keeps no room for it.
                Some(mail) => Box::pin(self.read(mail)).await?,
            }
        }
        Ok(())
    }

    /// An error is the store's.
    async fn read(&mut self, mail: Mail) -> Result<()> {
        match mail {
            Mail::Machine(message) => self.masked_step(*message).await?,
            Mail::Control(control) => self.step(Message::Control(control)).await?,
            Mail::Leave if self.machine.state().summary.parent.is_some() => {}
            Mail::Leave if self.has_guests() => {
                self.answerers.keep_guests();
                self.tell_of_answerers();
                self.step(Message::Control(Control::Retire)).await?;
            }
            Mail::Leave => self.step(Message::Control(Control::Stop)).await?,
            Mail::Attach(applicant, reply) => {
                let is_dormant = applicant.options.dormant;
                let attachment = self.attach(*applicant);
                if !is_dormant {
                    self.step(Message::Awake).await?;
                }
                self.tell_of_answerers();
                reply.send(attachment).ok();
            }
            Mail::Resubscribe(client, reply) => {
                reply.send((self.catch_up(), self.subscribers.subscribe(client))).ok();
            }
            Mail::CatchUp(reply) => {
                reply.send(self.catch_up()).ok();
            }
            Mail::Detach(..) => {}
            Mail::Set(change, reply) => {
                let admitted = match change.admit(self.machine.state()) {
                    Ok(event) => Ok(self.step(Message::Publish(event)).await?),
                    Err(refusal) => Err(refusal),
                };
                reply.send(admitted).ok();
            }
            Mail::AddChild(child, address, reply) => {
                let is_accepted = !self.machine.is_stopping();
                if is_accepted {
                    self.step(Message::HasChildren(true)).await?;
                    self.jobs.children.insert(child, address);
                }
                reply.send(is_accepted).ok();
            }
            Mail::RemoveChild(child) => {
                self.jobs.children.remove(&child);
                if self.jobs.children.is_empty() {
                    self.step(Message::HasChildren(false)).await?;
                }
            }
            Mail::Delivered => self.jobs.posts -= 1,
            Mail::Look(at) => at(&self.machine),
        }
        Ok(())
    }

    fn is_done(&self, leaving: Option<ClientId>) -> bool {
        let is_wanted = !self.machine.is_stopping() && self.subscribers.has_other_than(leaving);
        self.machine.may_close() && !is_wanted && !self.jobs.is_holding()
    }

    fn has_guests(&self) -> bool {
        self.guests.are_in(self.machine.state().summary.id)
    }

    fn has_question(&self) -> bool {
        !self.machine.state().interactions.is_empty()
    }

    /// The turn that was to finish has a question, and the guests have left too.
    fn is_stranded(&self) -> bool {
        self.machine.is_retiring() && self.has_question() && !self.has_guests()
    }

    fn answerers_notice(&mut self) -> Option<Arc<Frame>> {
        if !self.has_question() {
            return None;
        }
        let notice = self.answerers.notice()?;
        Some(self.machine.aside(notice))
    }

    fn tell_of_answerers(&mut self) {
        if let Some(notice) = self.answerers_notice() {
            self.publish(&[notice]);
        }
    }

    fn publish(&mut self, frames: &[Arc<Frame>]) {
        self.subscribers.publish(frames, |event| self.machine.aside(event));
        self.services.node.lineage().for_each(|above| above.subtree.publish(frames));
    }

    pub(crate) fn attach(&mut self, applicant: Applicant) -> Attachment {
        self.last_client += 1;
        let id = self.last_client;
        let snapshot = self.machine.state().clone();
        let services = &self.services;
        self.subscribers.attach(id);
        let follower = applicant.options.children.then(|| {
            Follower::new(
                snapshot.summary.id,
                id,
                services.node.subtree.clone(),
                services.store.clone(),
            )
        });
        let frames = match &follower {
            Some(follower) => follower.after_snapshot(snapshot.seq),
            None => self.subscribers.subscribe(id),
        };
        let client = Client {
            id,
            address: services.node.address.clone(),
            member: self.end_guard.member.clone(),
            follower,
        };
        self.answerers.attach(id, &applicant);
        let session = handle::new(snapshot.summary.id, client, applicant, services.store.clone());
        Attachment { session, snapshot, frames }
    }

    fn catch_up(&mut self) -> CatchUp {
        let mut unstored = self.machine.unstored();
        unstored.extend(self.answerers_notice());
        CatchUp { last_stored: self.machine.last_stored(), unstored }
    }

    pub(crate) async fn step(&mut self, message: Message) -> Result<()> {
        self.masked_step(self.services.secrets().masked(message)).await
    }

    async fn masked_step(&mut self, message: Masked<Message>) -> Result<()> {
        let now = self.services.world.now();
        let Step { frames, sync, jobs } =
            self.machine.step(message, now, &mut self.services.node.limits.spent());
        let durable: Vec<Arc<Frame>> =
            frames.iter().filter(|frame| frame.event.is_durable()).cloned().collect();
        if !durable.is_empty() {
            self.journal.append(&durable).await?;
        }
        if sync && self.services.kit.tuning.sync {
            self.journal.sync().await?;
        }
        self.end_guard.member.told(self.machine.last_stored());
        durable.iter().for_each(|frame| trace::stored(frame));
        for plugin in &self.services.kit.plugins {
            durable.iter().for_each(|frame| plugin.stored(frame));
        }
        self.services.observers.enqueue(&durable);
        self.publish(&frames);
        if frames.iter().any(|frame| {
            matches!(
                frame.event,
                Event::InteractionOpened { .. } | Event::SessionUpdated { opened: true, .. }
            )
        }) {
            self.tell_of_answerers();
        }
        for job in jobs {
            self.jobs.start(job);
        }
        self.unsaved += durable.iter().map(|frame| weight(frame)).sum::<usize>();
        if self.unsaved >= self.services.kit.tuning.snapshot_bytes
            && let Some(record) = self.machine.stored_record()
        {
            self.unsaved = 0;
            self.jobs.take_snapshot(record);
        }
        Ok(())
    }
}
