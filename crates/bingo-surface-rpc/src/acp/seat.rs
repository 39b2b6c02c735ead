//! The editor's place in one session: orders become intents, and frames become messages.

use std::collections::HashSet;
use std::sync::Arc;

use bingo_sdk::shared::mint;
use bingo_sdk::{
    Activation, Attachment, Catalog, Code, Error, Event, Frame, Frames, Host, Input, Intent,
    IntentId, Interaction, InteractionId, Origin, Result, Scope, Session, TreeState,
};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::peer::{Id, Peer};
use super::prompt::{self, Block};
use super::requests::{Purpose, Request};
use super::settings::{self, Change};
use super::updates::Updates;
use super::{calls, diffs, questions};

pub(super) enum Order {
    /// Answers the request that opened the session.
    Greet {
        id: Id,
        replay: bool,
    },
    Prompt(Id, Vec<Block>),
    Set(Id, Change),
    Answer(InteractionId, Value),
    Cancel(Id),
    Close(Id),
}

pub(super) struct Seat {
    host: Arc<dyn Host>,
    session: Arc<dyn Session>,
    frames: Frames,
    tree: TreeState,
    catalog: Catalog,
    peer: Peer,
    updates: Updates,
    requests: Vec<Request>,
    /// The questions that the editor is showing.
    asked: HashSet<InteractionId>,
    has_forms: bool,
    closing: Option<Id>,
}

impl Seat {
    pub(super) fn new(host: Arc<dyn Host>, to: Attachment, peer: Peer, has_forms: bool) -> Self {
        let Attachment { session, snapshot, frames } = to;
        let updates = Updates::new(host.clone(), peer.clone(), &snapshot);
        let (tree, (catalog, requests, asked, closing)) =
            (TreeState::new(snapshot), Default::default());
        Self {
            host,
            session,
            frames,
            tree,
            catalog,
            peer,
            updates,
            requests,
            asked,
            has_forms,
            closing,
        }
    }

    pub(super) async fn run(mut self, mut orders: UnboundedReceiver<Order>, owns_host: bool) {
        // The greeting comes before any frame, or the editor would not know whose updates they are.
        if let Some(greeting) = orders.recv().await {
            self.obey(greeting).await;
        }
        while self.closing.is_none() || !self.requests.is_empty() {
            tokio::select! {
                order = orders.recv(), if self.closing.is_none() => match order {
                    Some(order) => self.obey(order).await,
                    None => break,
                },
                frame = self.frames.next() => match frame {
                    Some(frame) => self.follow(&frame).await,
                    None => break,
                },
            }
        }
        orders.close();
        let mut unanswered = Vec::from_iter(self.requests.drain(..).map(|request| request.id));
        while let Some(order) = orders.recv().await {
            match order {
                Order::Greet { id, .. } | Order::Prompt(id, _) | Order::Set(id, _) => {
                    unanswered.push(id);
                }
                Order::Cancel(id) | Order::Close(id) => self.peer.respond(id, Ok(json!({}))).await,
                Order::Answer(..) => {}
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

    async fn obey(&mut self, order: Order) {
        match order {
            Order::Greet { id, replay } => {
                if let Err(error) = self.greet(id.clone(), replay).await {
                    self.peer.respond(id, Err(error)).await;
                }
            }
            Order::Prompt(id, blocks) => {
                let input = prompt::input(blocks, &self.catalog.commands, &*self.session).await;
                self.submit(id, mint(), Purpose::Prompt, input).await;
            }
            Order::Set(id, change) => {
                self.submit(id, settings::intent(), change.purpose(), change.input()).await;
            }
            Order::Answer(id, result) => {
                let open = self.tree.root().interactions.iter().find(|open| open.id == id);
                if let Some(open) = open.filter(|_| self.asked.remove(&id)) {
                    let answer = questions::answer(&open.question, &result);
                    self.session.answer(mint(), id, answer, Activation::Programmatic);
                }
            }
            Order::Cancel(id) => {
                self.cancel();
                self.peer.respond(id, Ok(json!({}))).await;
            }
            Order::Close(id) => {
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
        let result = json!({
            "sessionId": self.session.id(),
            "modes": settings::modes(&now.config),
            "configOptions": settings::options(&now.config, &self.catalog),
        });
        self.peer.respond(id, Ok(result)).await;
        self.updates.send(settings::commands(&self.catalog)).await;
        let known = root.interactions.clone();
        for open in now.interactions.iter().filter(|open| known.contains(open)) {
            self.ask(open).await;
        }
        Ok(())
    }

    async fn submit(&mut self, id: Id, intent: IntentId, purpose: Purpose, input: Result<Input>) {
        match input {
            Ok(input) => {
                self.session.submit(intent.clone(), input);
                self.requests.push(Request::new(id, intent, purpose));
            }
            Err(error) => self.peer.respond(id, Err(error)).await,
        }
    }

    fn cancel(&mut self) {
        self.requests.iter_mut().for_each(|request| request.is_cancelled = true);
        self.session.interrupt(mint(), Scope::All);
    }

    async fn follow(&mut self, frame: &Frame) {
        self.tree.apply(frame);
        let intent = frame.event.item().and_then(|item| item.intent.as_ref());
        let is_own = self.requests.iter().any(|request| Some(&request.intent) == intent);
        self.updates.show(frame, &self.tree, is_own).await;
        if frame.session == self.session.id() {
            self.requests.iter_mut().for_each(|request| request.apply(&frame.event));
            self.react(&frame.event).await;
        }
        let over = Vec::from_iter(self.requests.extract_if(.., |it| it.is_over(&self.tree)));
        for request in over {
            let options = || settings::options(&self.tree.root().config, &self.catalog);
            let (id, reply) = request.conclude(options);
            self.peer.respond(id, reply).await;
        }
    }

    async fn react(&mut self, event: &Event) {
        match event {
            Event::InteractionOpened { interaction } => self.ask(interaction).await,
            Event::InteractionResolved { id, .. } | Event::InteractionCancelled { id, .. }
                if self.asked.remove(id) =>
            {
                let request = questions::request_id(self.session.id(), *id);
                self.peer.notify("$/cancel_request", json!({"requestId": request})).await;
            }
            Event::ConfigChanged { config } => {
                for update in settings::changes(config, &self.tree.root().config, &self.catalog) {
                    self.updates.send(update).await;
                }
            }
            // The protocol has no word for a pause, so each waiting prompt goes back to the editor.
            Event::QueuePaused { .. } => {
                for request in self.requests.iter_mut().filter(|it| it.pause.is_none()) {
                    request.pause = self.tree.root().pause_holding(&request.intent).cloned();
                    if request.pause.is_some() {
                        self.session.send(mint(), Intent::Withdraw(request.intent.clone()));
                    }
                }
            }
            Event::CatalogChanged { .. } => {
                if let Ok(catalog) = self.host.catalog(Some(self.session.id())).await {
                    self.catalog = catalog;
                    self.updates.send(settings::commands(&self.catalog)).await;
                }
            }
            // News that was on its way when the cancel came has woken the model.
            Event::TurnStarted { origin, .. }
                if !matches!(origin, Origin::User { .. })
                    && self.requests.iter().any(|request| request.is_cancelled) =>
            {
                self.session.interrupt(mint(), Scope::Head);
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
        let call = call.unwrap_or_else(|| json!({"toolCallId": open.item}));
        let proposal = diffs::proposed(&open.question).await;
        let Some((method, mut params)) = questions::request(open, call, proposal, self.has_forms)
        else {
            return self.session.answer(
                mint(),
                open.id,
                questions::no_way(),
                Activation::Programmatic,
            );
        };
        if self.asked.insert(open.id) {
            params["sessionId"] = json!(session);
            self.peer.request(&questions::request_id(session, open.id), method, params).await;
        }
    }
}
