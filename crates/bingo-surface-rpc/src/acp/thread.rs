//! An editor's thread, which is one session. Requests become intents, and frames become messages.

use std::collections::HashSet;
use std::sync::Arc;

use agent_client_protocol_schema::v1 as acp;
use bingo_client::Submission;
use bingo_sdk::{
    Activation, Attachment, Catalog, Code, Error, Event, Frame, Frames, Host, Intent, IntentId,
    Interaction, InteractionId, Origin, Result, Scope, Session, Settings, TreeState,
};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::peer::{Id, Peer};
use super::prompt::{self, Block};
use super::requests::{Pending, Purpose};
use super::updates::Updates;
use super::{calls, questions, settings};

pub(super) enum Mail {
    /// Answers the request that opened the session.
    Greet {
        id: Id,
        replay: bool,
    },
    Prompt(Id, Vec<Block>),
    Set(Id, Purpose, Settings),
    Answer(InteractionId, Value),
    Cancel(Id),
    Close(Id),
}

pub(super) struct Thread {
    host: Arc<dyn Host>,
    session: Arc<dyn Session>,
    frames: Frames,
    tree: TreeState,
    catalog: Catalog,
    peer: Peer,
    updates: Updates,
    requests: Vec<Pending>,
    /// The questions that the editor is showing.
    asked: HashSet<InteractionId>,
    has_forms: bool,
    closing: Option<Id>,
}

impl Thread {
    pub(super) fn new(host: Arc<dyn Host>, to: Attachment, peer: Peer, has_forms: bool) -> Self {
        let Attachment { session, snapshot, frames } = to;
        let updates = Updates::new(host.clone(), peer.clone(), &snapshot);
        Self {
            host,
            session,
            frames,
            tree: TreeState::new(snapshot),
            catalog: Catalog::default(),
            peer,
            updates,
            requests: Vec::new(),
            asked: HashSet::new(),
            has_forms,
            closing: None,
        }
    }

    pub(super) async fn run(mut self, mut mailbox: UnboundedReceiver<Mail>, owns_host: bool) {
        // The greeting comes before any frame, or the editor would not know whose updates they are.
        if let Some(greeting) = mailbox.recv().await {
            self.receive(greeting).await;
        }
        while self.closing.is_none() || !self.requests.is_empty() {
            tokio::select! {
                mail = mailbox.recv(), if self.closing.is_none() => match mail {
                    Some(mail) => self.receive(mail).await,
                    None => break,
                },
                frame = self.frames.next() => match frame {
                    Some(frame) => self.follow(&frame).await,
                    None => break,
                },
            }
        }
        mailbox.close();
        let mut unanswered = Vec::from_iter(self.requests.drain(..).map(|request| request.id));
        while let Some(mail) = mailbox.recv().await {
            match mail {
                Mail::Greet { id, .. } | Mail::Prompt(id, _) | Mail::Set(id, ..) => {
                    unanswered.push(id);
                }
                Mail::Cancel(id) | Mail::Close(id) => self.peer.respond(id, Ok(json!({}))).await,
                Mail::Answer(..) => {}
            }
        }
        for id in unanswered {
            let error = Error::new(Code::Closed, "the session ended before its answer");
            self.peer.respond(id, Err(error.hint("load it again"))).await;
        }
        self.session.close().await;
        if owns_host {
            self.host.hand_over().await;
            self.host.shutdown().await;
        }
        self.peer.respond(self.closing.flatten(), Ok(json!({}))).await;
    }

    async fn receive(&mut self, mail: Mail) {
        match mail {
            Mail::Greet { id, replay } => {
                if let Err(error) = self.greet(id.clone(), replay).await {
                    self.peer.respond(id, Err(error)).await;
                }
            }
            Mail::Prompt(id, blocks) => {
                match prompt::input(blocks, &self.catalog.commands, &*self.session).await {
                    Ok(input) => self.send(id, Purpose::Prompt, Intent::Submit(input)),
                    Err(error) => self.peer.respond(id, Err(error)).await,
                }
            }
            Mail::Set(id, purpose, settings) => self.send(id, purpose, Intent::Configure(settings)),
            Mail::Answer(id, result) => {
                let open = self.tree.root().interactions.iter().find(|open| open.id == id);
                if let Some(open) = open.filter(|_| self.asked.remove(&id)) {
                    let answer = questions::answer(&open.question, &result);
                    self.session.answer(IntentId::generate(), id, answer, Activation::Programmatic);
                }
            }
            Mail::Cancel(id) => {
                self.cancel();
                self.peer.respond(id, Ok(json!({}))).await;
            }
            Mail::Close(id) => {
                // A turn that another client began is not this editor's to end.
                if !self.requests.is_empty() {
                    self.cancel();
                }
                self.closing = Some(id);
            }
        }
    }

    async fn greet(&mut self, id: Id, replay: bool) -> Result<()> {
        self.catalog = self.host.catalog(Some(self.session.id())).await?;
        let root = self.tree.root();
        if replay {
            self.updates.replay(root).await?;
        }
        // What opening causes, such as the settings and the end of a dead holder's questions, is
        // still among the frames to come.
        let now = self.session.snapshot().await?;
        let opened = acp::NewSessionResponse::new(self.session.id().to_string())
            .modes(settings::modes(&now.config))
            .config_options(settings::options(&now.config, &self.catalog));
        let result = json!(opened);
        self.peer.respond(id, Ok(result)).await;
        self.updates.send(settings::commands(&self.catalog)).await;
        let known = root.interactions.clone();
        for open in now.interactions.iter().filter(|open| known.contains(open)) {
            self.ask(open).await;
        }
        Ok(())
    }

    fn send(&mut self, id: Id, purpose: Purpose, intent: Intent) {
        let submission = Submission::new(IntentId::generate());
        self.session.send(submission.id().clone(), intent);
        self.requests.push(Pending { id, submission, purpose, is_cancelled: false });
    }

    fn cancel(&mut self) {
        for request in &mut self.requests {
            request.is_cancelled = true;
        }
        self.session.interrupt(IntentId::generate(), Scope::All);
    }

    async fn follow(&mut self, frame: &Frame) {
        self.tree.apply(frame);
        let intent = frame.event.item().and_then(|item| item.intent.as_ref());
        let is_own = self.requests.iter().any(|request| Some(request.submission.id()) == intent);
        self.updates.show(frame, &self.tree, is_own).await;
        if frame.session == self.session.id() {
            for request in &mut self.requests {
                request.submission.apply(&frame.event);
            }
            self.react(&frame.event).await;
        }
        // A prompt lasts while its sub-agents work, so that the editor can still cancel them.
        let over =
            Vec::from_iter(self.requests.extract_if(.., |it| it.submission.is_over(&self.tree)));
        for request in over {
            let options = || settings::options(&self.tree.root().config, &self.catalog);
            let reply = request.response(options);
            self.peer.respond(request.id, reply).await;
        }
    }

    async fn react(&mut self, event: &Event) {
        match event {
            Event::InteractionOpened { interaction } => self.ask(interaction).await,
            Event::InteractionResolved { id, .. } | Event::InteractionCancelled { id, .. }
                if self.asked.remove(id) =>
            {
                let request = questions::request_id(self.session.id(), *id);
                self.peer.output.notify("$/cancel_request", &json!({"requestId": request})).await;
            }
            Event::ConfigChanged { config } => {
                for update in settings::changes(config, &self.tree.root().config, &self.catalog) {
                    self.updates.send(update).await;
                }
            }
            // The protocol has no word for a pause, so each waiting prompt goes back to the editor.
            Event::QueuePaused { .. } => {
                for request in &mut self.requests {
                    request.submission.withdraw_if_paused(self.tree.root(), &*self.session);
                }
            }
            Event::CatalogChanged { .. } => {
                if let Ok(catalog) = self.host.catalog(Some(self.session.id())).await {
                    self.catalog = catalog;
                    self.updates.send(settings::commands(&self.catalog)).await;
                }
            }
            // A background result that was on its way when the cancel came has woken the model.
            Event::TurnStarted { origin, .. }
                if !matches!(origin, Origin::User { .. })
                    && self.requests.iter().any(|request| request.is_cancelled) =>
            {
                self.session.interrupt(IntentId::generate(), Scope::Head);
            }
            _ => {}
        }
    }

    async fn ask(&mut self, open: &Interaction) {
        let session = self.session.id();
        let asker = open.asker.as_ref();
        let item = self.tree.get(asker.map_or(session, |asker| asker.session));
        let item = item.and_then(|state| state.items.get(open.item));
        let who = asker.map(|asker| asker.name.as_str());
        let cwd = &self.tree.root().summary.cwd;
        let call = item.and_then(|item| calls::describe(item, who, cwd));
        let mut call = call.map_or_else(
            || acp::ToolCallUpdate::new(open.item.to_string(), acp::ToolCallUpdateFields::new()),
            Into::into,
        );
        if let Some(preview) = bingo_client::preview(&open.question) {
            call.fields.content = Some(calls::proposed(&preview, &*self.host).await);
        }
        let Some((method, params)) = questions::request(open, session, call, self.has_forms) else {
            let answer = questions::cannot_ask();
            self.session.answer(IntentId::generate(), open.id, answer, Activation::Programmatic);
            return;
        };
        if self.asked.insert(open.id) {
            let id = questions::request_id(session, open.id);
            self.peer.output.request(&id, method, params).await;
        }
    }
}
