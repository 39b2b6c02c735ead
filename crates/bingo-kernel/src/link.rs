//! A plugin's end of a session: what it may find out, and what it may do.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;

use bingo_sdk::{
    Attachment, BlobId, Catalog, Child, Code, ContextView, Error, Event, Frame, Host, Input,
    IntentId, Level, ModelInfo, OpenOptions, Origin, Outcome, Outline, Part, Result, Seq,
    SessionInfo, SessionLink, SessionReader, SessionState, Summary, Timestamp, TurnId, async_trait,
};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use serde_json::Value;

use crate::contain::guarded;
use crate::machine::{Limit, Machine, Message};
use crate::mail::{Inbound, Mail, closed};
use crate::plugin_state::Change;
use crate::services::Services;

pub(crate) struct PluginLink {
    pub(crate) services: Arc<Services>,
    pub(crate) session: SessionInfo,
    /// Of the input that is being expanded.
    pub(crate) sender: Option<Origin>,
}

impl PluginLink {
    pub(crate) fn new(services: &Arc<Services>, session: SessionInfo) -> Self {
        Self { services: services.clone(), session, sender: None }
    }

    async fn tell(&self, id: IntentId, origin: Origin, input: Input, wakes: bool) -> Result<()> {
        let address = &self.services.node.address;
        address.0.send(Inbound::News { id: id.clone(), origin, input, wakes }).ok();
        let outcome = |reply| Mail::look(move |machine| machine.outcome(&id).cloned(), reply);
        match address.ask(outcome).await.ok_or_else(closed)? {
            Some(Outcome::Rejected { code, message }) => Err(Error::new(code, message)),
            _ => Ok(()),
        }
    }

    /// The events past `after`, with each sub-agent's writes put in at the time they were made.
    /// `see` is also told whether an event is the session's own.
    pub(crate) async fn events(&self, after: Seq, mut see: impl FnMut(&Event, bool)) -> Result<()> {
        let mut frames = self.journal(after).peekable();
        let since = match Pin::new(&mut frames).peek().await {
            Some(Ok(first)) if after > 0 => Some(first.ts),
            _ => None,
        };
        let writes = self.descendants_writes(since).await?;
        let mut writes = writes.iter().peekable();
        while let Some(frame) = frames.try_next().await? {
            while let Some(write) = writes.next_if(|write| write.ts < frame.ts) {
                see(&write.event, false);
            }
            see(&frame.event, true);
        }
        for write in writes {
            see(&write.event, false);
        }
        Ok(())
    }

    /// The sub-agents' calls that wrote a file, oldest first. It does not read the journal of a
    /// sub-agent that had finished before `since`.
    async fn descendants_writes(&self, since: Option<Timestamp>) -> Result<Vec<Frame>> {
        let mut calls = BTreeMap::new();
        for Summary { id, running, .. } in self.descendants().await? {
            if !running && let Some(since) = since {
                let last_update = self.services.store.last_update(id).await?;
                if last_update.is_some_and(|last| last.ts < since) {
                    continue;
                }
            }
            let mut frames = self.services.store.read(id, 0);
            while let Some(frame) = frames.try_next().await? {
                let Some(item) = frame.event.item().cloned() else { continue };
                calls.remove(&item.id);
                // A sub-agent that died and was never opened again has not completed its last call.
                if item.call().is_some_and(|it| it.files.iter().any(|file| file.before.is_some())) {
                    calls.insert(item.id, Frame { event: Event::ItemCompleted { item }, ..frame });
                }
            }
        }
        let mut writes: Vec<Frame> = calls.into_values().collect();
        writes.sort_by_key(|frame| frame.ts);
        Ok(writes)
    }
}

#[async_trait]
impl SessionReader for PluginLink {
    fn session(&self) -> &SessionInfo {
        &self.session
    }

    fn sender(&self) -> Option<&Origin> {
        self.sender.as_ref()
    }

    async fn has_open_children(&self) -> bool {
        self.services.mailbox().look(Machine::has_children).await.unwrap_or(false)
    }

    async fn snapshot(&self) -> Result<SessionState> {
        self.services.mailbox().look(|machine| machine.state().clone()).await
    }

    async fn context(&self) -> Result<Arc<ContextView>> {
        self.services.mailbox().look(Machine::context).await
    }

    fn journal(&self, after: Seq) -> BoxStream<'static, Result<Frame>> {
        self.services.store.read(self.session.id, after)
    }

    async fn outline(&self) -> Result<Outline> {
        let mut outline = Outline::default();
        self.events(0, |event, _| outline.apply(event)).await?;
        Ok(outline)
    }

    async fn turns(&self) -> Result<Outline> {
        self.services.mailbox().look(|machine| machine.index().outline.clone()).await
    }

    async fn before(&self, turn: TurnId) -> Result<Seq> {
        self.services.mailbox().look(move |machine| machine.index().before(turn)).await
    }

    async fn descendants(&self) -> Result<Vec<Summary>> {
        self.services.store.descendants(self.session.id).await
    }

    async fn catalog(&self) -> Catalog {
        self.services.kit.catalog(&self.session).await
    }

    async fn checkpoint(&self, blob: &BlobId) -> Result<Vec<u8>> {
        self.checkpoint_of(blob, &[]).await
    }

    async fn checkpoint_of(&self, blob: &BlobId, present: &[u8]) -> Result<Vec<u8>> {
        self.services.secrets().unseal(self.services.store.blob(blob).await?, present)
    }

    fn model(&self, model: &str) -> Result<ModelInfo> {
        self.services.kit.check_model(Some(model))?;
        let (provider, name) = self.services.kit.model(Some(model))?;
        provider.model(name)
    }
}

#[async_trait]
impl SessionLink for PluginLink {
    async fn wake(&self, id: IntentId, from: Origin, parts: Vec<Part>) -> Result<()> {
        self.tell(id, from, Input::Parts { parts, steer: true }, true).await
    }

    async fn note(&self, id: IntentId, from: Origin, parts: Vec<Part>) -> Result<()> {
        self.tell(id, from, Input::Parts { parts, steer: true }, false).await
    }

    async fn submit(&self, id: IntentId, from: Origin, input: Input) -> Result<()> {
        self.tell(id, from, input, true).await
    }

    fn announce(&self, level: Level, code: Code, text: String) {
        self.services.mailbox().report(Message::Announce { level, code, text });
    }

    async fn extend(&self, plugin: &str, kind: &str, payload: Value) -> Result<()> {
        self.services.node.address.set(Change::extension(plugin, kind, payload)).await
    }

    async fn signal(&self, plugin: &str, kind: &str, payload: Value) -> Result<()> {
        self.services.node.address.set(Change::signal(plugin, kind, payload)).await
    }

    async fn store(&self, bytes: Vec<u8>) -> Result<BlobId> {
        self.services.store.put_blob(self.session.id, self.services.secrets().seal(bytes)).await
    }

    fn warn(&self, warning: Error) {
        self.services.mailbox().warn(warning);
    }

    fn catalog_changed(&self, kind: &str) {
        self.services
            .mailbox()
            .report(Message::Publish(Event::CatalogChanged { kind: kind.into() }));
    }

    fn beside(&self, work: BoxFuture<'static, ()>) {
        let services = self.services.clone();
        let work = async move {
            guarded("a plugin", work).await.map_err(|panic| services.mailbox().warn(panic))
        };
        tokio::spawn(self.services.ended.clone().run_until_cancelled_owned(work).map(drop));
    }

    async fn spawn(&self, child: Child, options: OpenOptions) -> Result<Attachment> {
        let services = &self.services;
        loop {
            let spawned =
                services.sessions.spawn(services.clone(), child.clone(), options.clone()).await;
            let is_at_limit = spawned.as_ref().is_err_and(|error| error.code == Code::MaxAgents);
            if !is_at_limit
                || !services.node.may_go_past(Limit::Agents, child.item, &services.kit.tuning).await
            {
                return spawned;
            }
        }
    }

    fn host(&self) -> Arc<dyn Host> {
        self.services.sessions.clone()
    }
}
