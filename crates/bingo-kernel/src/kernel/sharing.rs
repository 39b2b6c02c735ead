//! What it takes to share sessions with other processes: guests, takeover and hand-over.

use std::collections::btree_map::Entry;

use bingo_sdk::limits::TREE_DEPTH;
use bingo_sdk::{Attachment, Code, Error, Event, OpenOptions, Result, Selector, SessionId};
use futures::future::join_all;

use super::Kernel;
use crate::actor::Mail;
use crate::attendance::Role;
use crate::handle;
use crate::opening::{Resume, Start};

/// Counts as one guest of a tree until it is dropped.
pub(crate) struct Visit(Kernel, SessionId);

impl Drop for Visit {
    fn drop(&mut self) {
        if let Entry::Occupied(mut guests) = self.0.sessions().guests.entry(self.1) {
            *guests.get_mut() -= 1;
            if *guests.get() == 0 {
                guests.remove();
            }
        }
    }
}

impl Kernel {
    /// The stored session that `selector` names. It opens nothing.
    pub async fn find(&self, selector: Selector) -> Result<SessionId> {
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

    /// Attaches a client of another process. It fails with `Locked` unless the tree is open here.
    pub async fn admit(&self, id: SessionId, options: OpenOptions) -> Result<Attachment> {
        let elsewhere = || Error::new(Code::Locked, format!("session {id} is not open here"));
        let root = self.root_of(id).await?;
        self.live(root).ok_or_else(elsewhere)?;
        *self.sessions().guests.entry(root).or_default() += 1;
        let visit = Visit(self.clone(), root);
        let mut role = Role::of(&options);
        role.is_guest = true;
        let start = Start::Resume(Resume { fallback_cwd: None, keeps_settings: true });
        let attached = self.attach(id, start, role).await?.ok_or_else(elsewhere)?;
        Ok(handle::attachment(attached, options.origin, self.store.clone(), Some(visit)))
    }

    /// Opens a session whose holder has gone. Its settings stay, whatever this process's are.
    pub async fn take_over(&self, id: SessionId, options: OpenOptions) -> Result<Attachment> {
        let resume = Resume { fallback_cwd: options.fallback_cwd.clone(), keeps_settings: true };
        loop {
            let start = Start::Resume(resume.clone());
            if let Some(attached) = self.attach(id, start, Role::of(&options)).await? {
                return Ok(handle::attachment(attached, options.origin, self.store.clone(), None));
            }
        }
    }

    /// Whether a client of another process is attached to the tree of this root.
    pub fn has_guests(&self, root: SessionId) -> bool {
        self.sessions().guests.contains_key(&root)
    }

    /// Closes every session and keeps its queue. In a tree with guests, running turns finish first.
    pub async fn retire(&self) {
        let live: Vec<_> = self.sessions().live.values().cloned().collect();
        live.iter().for_each(|address| address.send(Mail::Retire));
        join_all(live.iter().map(|address| address.0.closed())).await;
    }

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
