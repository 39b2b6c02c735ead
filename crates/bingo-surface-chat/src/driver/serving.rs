//! Carries out what an arrival asks for.

use std::path::Path;

use bingo_sdk::{Attachment, Code, Error, Input, Intent, Result, Scope, Selector};
use futures::FutureExt;

use super::Driver;
use crate::command::{self, Command};
use crate::folder::blocking;
use crate::link::{self, Dispatch, Link};
use crate::platform::Arrival;
use crate::record::Position;
use crate::state::State;
use crate::wording;

impl Driver<'_> {
    /// Says whether there was one to serve.
    pub(super) async fn serve_next(&mut self) -> Result<bool> {
        let is_busy = self.link.as_ref().is_some_and(Link::is_busy);
        let is_paused = self.link.as_ref().is_some_and(Link::is_paused);
        if let Some(id) = self.deferred.take_if(|_| !is_busy) {
            self.begun.remove(&id);
        }
        let next = {
            let state = self.conversation.state();
            self.begun.retain(|id| state.record.waiting.iter().any(|arrival| arrival.id == *id));
            command::next(&state, &self.begun, is_busy)
        };
        let Some((arrival, asked)) = next else { return Ok(false) };
        let conversation = self.conversation;
        let id = &arrival.id;
        match asked {
            Command::Input { .. } if self.link.is_none() => self.create(id).await?,
            Command::Input { mut text, images } => {
                if self.starts_with_path(&text).await {
                    text = command::signed(&arrival, &text);
                }
                self.dispatch(&arrival, Intent::Submit(Input::text(text)), images);
            }
            Command::Urgent(Intent::Interrupt(_)) if is_paused => {
                self.dispatch(&arrival, Intent::Interrupt(Scope::All), Vec::new());
            }
            Command::Urgent(intent) => {
                if !is_busy && matches!(intent, Intent::Interrupt(_)) {
                    conversation
                        .update(|state| tell(state, id, command::NOTHING_RUNS.into()))
                        .await?;
                }
                self.dispatch(&arrival, intent, Vec::new());
            }
            Command::Later => {
                self.begun.insert(id.clone());
                self.deferred = Some(id.clone());
                let text = "That waits for the running turn. `/stop` ends it now.";
                conversation
                    .update(|state| state.record.tell(format!("{id}:later"), text.into()))
                    .await?;
            }
            Command::Sessions => match conversation.context.host.list().await {
                Ok(listings) => self.reply(id, wording::sessions(&listings)).await?,
                Err(error) => self.refuse(id, &error).await?,
            },
            Command::Attach(prefix) => match self.find(&prefix).await {
                Ok(attachment) => self.attach(id, attachment).await?,
                Err(error) => self.refuse(id, &error).await?,
            },
            Command::Detach => conversation.update(|state| detach(state, id)).await?,
            Command::Tell(text) => self.reply(id, text).await?,
            Command::Nothing => conversation.update(|state| state.record.serve(id)).await?,
        }
        Ok(true)
    }

    pub(super) async fn reply(&mut self, id: &str, text: String) -> Result<()> {
        self.conversation.update(|state| conclude(state, id, text)).await
    }

    /// As in `/tmp is full`, which the session takes for a prompt unless it has such a command.
    async fn starts_with_path(&mut self, text: &str) -> bool {
        let word = text.split_whitespace().next().unwrap_or_default();
        let Some(name) = word.strip_prefix('/').map(str::to_lowercase) else { return false };
        let path = Path::new(word).to_owned();
        let session = self.link.as_ref().map(|it| it.session.id());
        blocking(move || Ok(path.exists())).await.unwrap_or_default()
            && self.conversation.context.host.catalog(session).await.is_ok_and(|catalog| {
                catalog.commands.iter().all(|command| command.name.to_lowercase() != name)
            })
    }

    fn dispatch(&mut self, arrival: &Arrival, intent: Intent, images: Vec<String>) {
        self.begun.insert(arrival.id.clone());
        let Some(link) = &self.link else { return };
        let dispatch = Dispatch {
            session: link.session.id(),
            origin: command::origin(&arrival.sender),
            id: self.conversation.state().intent(arrival),
            intent,
            images,
        };
        let id = arrival.id.clone();
        let running = dispatch.run(&self.conversation.context);
        self.dispatches.push(running.map(|result| (id, result)).boxed());
    }

    /// The session is recorded before it is sent anything, so that a restart cannot give the same
    /// input to a second one.
    async fn create(&mut self, id: &str) -> Result<()> {
        let context = &self.conversation.context;
        match link::open(context, Selector::Create { spec: context.channel.spec.clone() }).await {
            Ok(attachment) => {
                let mut position = Position::own(attachment.session.id());
                position.since = attachment.snapshot.seq;
                self.conversation.state().move_to(Some(position));
                self.follow(attachment).await
            }
            Err(error) => self.refuse(id, &error).await,
        }
    }

    async fn find(&mut self, prefix: &str) -> Result<Attachment> {
        let context = &self.conversation.context;
        let ids = context.host.list().await?.into_iter().map(|listing| listing.summary.id);
        let ids: Vec<_> = ids.filter(|id| id.to_string().starts_with(prefix)).take(2).collect();
        let current = self.link.as_ref().map(|link| link.session.id());
        let problem = match ids[..] {
            [id] if Some(id) == current => format!("this chat is in session {id} already"),
            [id] => return link::open(context, Selector::ById { id }).await,
            [] => format!("no session's id starts with {prefix:.40}"),
            _ => format!("several sessions' ids start with {prefix:.40}"),
        };
        Err(Error::new(Code::NotFound, problem).hint("/sessions lists them"))
    }

    async fn attach(&mut self, id: &str, attachment: Attachment) -> Result<()> {
        self.unlink();
        let Attachment { snapshot, .. } = &attachment;
        let session = snapshot.summary.id;
        let asked = snapshot.interactions.clone();
        let position = Position { session, since: snapshot.seq, asked, attached: true };
        let folder = wording::glimpse(&snapshot.summary.cwd.to_string_lossy());
        {
            let mut state = self.conversation.state();
            let own = state.move_to(Some(position)).filter(|left| !left.attached);
            let home = own.or(state.record.home.take());
            state.record.home = home.filter(|home| home.session != session);
            let text =
                format!("Attached to session `{session}`, in {folder}. `/detach` leaves it.");
            conclude(&mut state, id, text);
        }
        self.follow(attachment).await
    }
}

fn detach(state: &mut State, id: &str) {
    if !state.record.is_attached() {
        return conclude(state, id, "This chat is not attached to another session.".into());
    }
    let home = state.record.home.take();
    state.move_to(home);
    conclude(state, id, "Detached. This chat is back in its own session.".into());
}

fn tell(state: &mut State, id: &str, text: String) {
    state.record.tell(format!("{id}:reply"), text);
}

fn conclude(state: &mut State, id: &str, text: String) {
    tell(state, id, text);
    state.record.serve(id);
}
