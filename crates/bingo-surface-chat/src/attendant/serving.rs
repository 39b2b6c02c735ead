//! Carries out what an arrival asks for.

use std::path::Path;

use bingo_sdk::{Attachment, Code, Error, Input, Intent, Result, Scope, Selector};
use futures::FutureExt;

use super::Attendant;
use crate::folder::blocking;
use crate::link::{self, Errand, Link};
use crate::platform::Arrival;
use crate::record::Seat;
use crate::request::{self, Request};
use crate::state::State;
use crate::wording;

impl Attendant<'_> {
    /// Says whether there was one to serve.
    pub(super) async fn serve_next(&mut self) -> Result<bool> {
        let is_busy = self.link.as_ref().is_some_and(Link::is_busy);
        let is_paused = self.link.as_ref().is_some_and(|link| link.is_paused);
        if let Some(id) = self.deferred.take_if(|_| !is_busy) {
            self.begun.remove(&id);
        }
        let next = {
            let state = self.desk.state();
            self.begun.retain(|id| state.record.waiting.iter().any(|arrival| arrival.id == *id));
            request::next(&state, &self.begun, is_busy)
        };
        let Some((arrival, request)) = next else { return Ok(false) };
        let (desk, id) = (self.desk, &arrival.id);
        match request {
            Request::Input { .. } if self.link.is_none() => self.create(id).await?,
            Request::Input { mut text, images } => {
                if self.starts_with_path(&text).await {
                    text = request::signed(&arrival, &text);
                }
                self.dispatch(&arrival, Intent::Submit(Input::text(text)), images);
            }
            Request::Urgent(Intent::Interrupt(_)) if is_paused => {
                self.dispatch(&arrival, Intent::Interrupt(Scope::All), Vec::new());
            }
            Request::Urgent(intent) => {
                if !is_busy && matches!(intent, Intent::Interrupt(_)) {
                    desk.update(|state| tell(state, id, request::NOTHING_RUNS.into())).await?;
                }
                self.dispatch(&arrival, intent, Vec::new());
            }
            Request::Later => {
                self.begun.insert(id.clone());
                self.deferred = Some(id.clone());
                let text = "That waits for the running turn. `/stop` ends it now.";
                desk.update(|state| state.record.tell(format!("{id}:later"), text.into())).await?;
            }
            Request::Sessions => match desk.office.host.list().await {
                Ok(listings) => self.reply(id, wording::sessions(&listings)).await?,
                Err(error) => self.refuse(id, &error).await?,
            },
            Request::Attach(prefix) => match self.find(&prefix).await {
                Ok(attachment) => self.attach(id, attachment).await?,
                Err(error) => self.refuse(id, &error).await?,
            },
            Request::Detach => desk.update(|state| detach(state, id)).await?,
            Request::Tell(text) => self.reply(id, text).await?,
            Request::Nothing => desk.update(|state| state.record.serve(id)).await?,
        }
        Ok(true)
    }

    pub(super) async fn reply(&mut self, id: &str, text: String) -> Result<()> {
        self.desk.update(|state| conclude(state, id, text)).await
    }

    /// As in `/tmp is full`, which the session takes for a prompt unless it has such a command.
    async fn starts_with_path(&mut self, text: &str) -> bool {
        let word = text.split_whitespace().next().unwrap_or_default();
        let Some(name) = word.strip_prefix('/').map(str::to_lowercase) else { return false };
        let (path, session) =
            (Path::new(word).to_owned(), self.link.as_ref().map(|it| it.session.id()));
        blocking(move || Ok(path.exists())).await.unwrap_or_default()
            && self.desk.office.host.catalog(session).await.is_ok_and(|catalog| {
                catalog.commands.iter().all(|command| command.name.to_lowercase() != name)
            })
    }

    fn dispatch(&mut self, arrival: &Arrival, intent: Intent, images: Vec<String>) {
        self.begun.insert(arrival.id.clone());
        let Some(link) = &self.link else { return };
        let errand = Errand {
            session: link.session.id(),
            origin: request::origin(&arrival.sender),
            id: self.desk.state().intent(arrival),
            intent,
            images,
        };
        let id = arrival.id.clone();
        self.errands.push(errand.run(&self.desk.office).map(|result| (id, result)).boxed());
    }

    /// The session is recorded before it is sent anything, so no restart gives the input to another.
    async fn create(&mut self, id: &str) -> Result<()> {
        let office = &self.desk.office;
        match link::open(office, Selector::Create { spec: office.channel.spec.clone() }).await {
            Ok(attachment) => {
                let seat = Seat::own(attachment.session.id());
                self.desk.state().move_to(Some(Seat { since: attachment.snapshot.seq, ..seat }));
                self.follow(attachment).await
            }
            Err(error) => self.refuse(id, &error).await,
        }
    }

    async fn find(&mut self, prefix: &str) -> Result<Attachment> {
        let office = &self.desk.office;
        let ids = office.host.list().await?.into_iter().map(|listing| listing.summary.id);
        let ids: Vec<_> = ids.filter(|id| id.to_string().starts_with(prefix)).take(2).collect();
        let current = self.link.as_ref().map(|link| link.session.id());
        let problem = match ids[..] {
            [id] if Some(id) == current => format!("this chat is in session {id} already"),
            [id] => return link::open(office, Selector::ById { id }).await,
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
        let seat = Seat { session, since: snapshot.seq, asked, attached: true };
        let folder = wording::glimpse(&snapshot.summary.cwd.to_string_lossy());
        {
            let mut state = self.desk.state();
            let own = state.move_to(Some(seat)).filter(|left| !left.attached);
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
