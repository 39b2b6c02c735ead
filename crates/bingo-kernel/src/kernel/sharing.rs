//! What it takes to share sessions with other processes: guests, takeover and hand-over.

use bingo_sdk::limits::TREE_DEPTH;
use bingo_sdk::{
    Attachment, Code, Error, Event, LocalHost, OpenOptions, Result, Selector, SessionId,
    async_trait,
};
use futures::future::join_all;

use super::Kernel;
use super::opening::{Resume, Start};
use crate::answerers::Applicant;
use crate::mail::Mail;

impl Kernel {
    async fn root_of(&self, mut id: SessionId) -> Result<SessionId> {
        for _ in 0..=TREE_DEPTH {
            let update = self.store.last_update(id).await?.map(|frame| frame.event);
            let Some(Event::SessionUpdated { summary, .. }) = update else { break };
            let Some(parent) = summary.parent else { break };
            id = parent.session;
        }
        Ok(id)
    }
}

#[async_trait]
impl LocalHost for Kernel {
    async fn find(&self, selector: Selector) -> Result<SessionId> {
        match selector {
            Selector::ById { id } => Ok(id),
            Selector::ByKey { key } => self.store.find(&key).await?.ok_or_else(|| {
                Error::new(Code::NotFound, format!("no session has the key `{key:.200}`"))
                    .hint("create one with that key")
            }),
            Selector::Latest { cwd } => self.latest(&cwd).await,
            _ => Err(Error::new(Code::InvalidInput, "that selector is not known")),
        }
    }

    async fn admit(&self, id: SessionId, options: OpenOptions) -> Result<Attachment> {
        let elsewhere = || Error::new(Code::Locked, format!("session {id} is not open here"));
        let root = self.root_of(id).await?;
        self.live(root).ok_or_else(elsewhere)?;
        let applicant = Applicant { options, guest: Some(self.guests.admit(root)) };
        let start = Start::Resume(Resume { fallback_cwd: None, keeps_settings: true });
        self.attach(id, start, applicant).await?.ok_or_else(elsewhere)
    }

    async fn take_over(&self, id: SessionId, options: OpenOptions) -> Result<Attachment> {
        let resume = Resume { fallback_cwd: options.fallback_cwd.clone(), keeps_settings: true };
        loop {
            let start = Start::Resume(resume.clone());
            if let Some(attachment) = self.attach(id, start, options.clone().into()).await? {
                return Ok(attachment);
            }
        }
    }

    fn has_guests(&self, root: SessionId) -> bool {
        self.guests.are_in(root)
    }

    async fn retire(&self) {
        let live: Vec<_> = self.registry().live.values().cloned().collect();
        live.iter().for_each(|address| address.send(Mail::Leave));
        join_all(live.iter().map(|address| address.0.closed())).await;
    }
}
