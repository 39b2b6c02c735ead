//! What a person does on the page.
//!
//! Each request has the id of its intent, so sending it twice is harmless.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use bingo_client::goal::{self, Goal};
use bingo_sdk::text::fenced;
use bingo_sdk::{
    Activation, Answer, Attachment, Body, Code, Error, Event, Input, Intent, IntentId,
    InteractionId, Mode, OpenOptions, Origin, Outcome, Part, Result, Rewind, RewindScope, Scope,
    Selector, Session, SessionId, SessionState, Settings, Sharing, Spec, TurnId, UnknownWord,
    models,
};
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::guard::Visitor;
use crate::html;
use crate::site::Site;

#[derive(Deserialize)]
pub(crate) struct Request {
    intent: IntentId,
    #[serde(flatten)]
    action: Action,
}

/// The fields are those of a form, and so are text.
#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "camelCase")]
enum Action {
    /// Joins the running turn, if there is one.
    Send(Draft),
    Queue(Draft),
    Comment {
        place: String,
        line: String,
        text: String,
    },
    AllowOnce {
        question: InteractionId,
    },
    AllowSession {
        question: InteractionId,
    },
    AllowAlways {
        question: InteractionId,
    },
    AllowEdits {
        question: InteractionId,
    },
    Deny {
        question: InteractionId,
        #[serde(default)]
        text: String,
    },
    Reply {
        question: InteractionId,
        text: String,
    },
    Interrupt,
    Resume,
    Withdraw {
        queued: IntentId,
    },
    Mode {
        mode: Mode,
    },
    Rewind {
        turn: TurnId,
        scope: RewindScope,
        /// The latest turn that the page showed.
        last: TurnId,
    },
    Redo,
}

#[derive(Deserialize)]
struct Draft {
    text: String,
    /// In base64.
    #[serde(default)]
    images: Vec<String>,
}

#[derive(Default, Serialize)]
pub(crate) struct Done {
    /// The page to go on at.
    location: Option<String>,
    /// To show in place of the form.
    html: Option<String>,
}

impl Done {
    fn at(location: String) -> Json<Self> {
        Json(Self { location: Some(location), html: None })
    }
}

fn options(visitor: &Visitor) -> OpenOptions {
    let mut options = OpenOptions::new(visitor.origin());
    options.children = true;
    // A rewind or a command must not start a goal again. A prompt or an answer does.
    options.dormant = true;
    options
}

pub(crate) async fn act(
    State(site): State<Arc<Site>>,
    Extension(visitor): Extension<Visitor>,
    Path(id): Path<SessionId>,
    Json(request): Json<Request>,
) -> Result<Json<Done>, Failure> {
    let shows_transcript = matches!(request.action, Action::Rewind { .. } | Action::Redo);
    let next = to_the_end(async move {
        let attachment = site.setup.host.open(Selector::ById { id }, options(&visitor)).await?;
        let intent = request.action.intent(&*attachment.session, &attachment.snapshot).await?;
        carry_out(&site, attachment, request.intent, intent).await
    })
    .await?;
    let destination = next.or(shows_transcript.then_some(id));
    Ok(destination.map(|id| Done::at(format!("/s/{id}"))).unwrap_or_default())
}

/// A browser that leaves drops its request, which must not drop the work that it has started.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.map_err(|error| Error::new(Code::Internal, error.to_string()))?
}

impl Action {
    async fn intent(self, session: &dyn Session, state: &SessionState) -> Result<Intent> {
        let steer = state.turn.is_some();
        let answer = |interaction, answer| Intent::Answer {
            interaction,
            answer,
            activation: Activation::Pointer,
        };
        let mode = |mode| Intent::Configure(Settings { mode: Some(mode), ..Settings::default() });
        Ok(match self {
            Self::Send(draft) => Intent::Submit(draft.input(session, steer).await?),
            Self::Queue(draft) => Intent::Submit(draft.input(session, false).await?),
            // As parts, so that an `@` in the line attaches nothing.
            Self::Comment { place, line, text } => {
                let text = format!("{text}\n\nOn {place}:\n{}", fenced("", &line));
                Intent::Submit(Input::Parts { parts: vec![Part::text(text)], steer })
            }
            Self::AllowOnce { question } => answer(question, Answer::AllowOnce),
            Self::AllowSession { question } => answer(question, Answer::AllowSession),
            Self::AllowAlways { question } => answer(question, Answer::AllowAlways),
            Self::AllowEdits { question } => {
                if state.interactions.iter().any(|open| open.id == question) {
                    session.send(IntentId::generate(), mode(Mode::Edits));
                }
                answer(question, Answer::AllowOnce)
            }
            Self::Deny { question, text } => {
                answer(question, Answer::Deny { reason: given(&text).map(Into::into) })
            }
            Self::Reply { question, text } => answer(question, Answer::Text { text }),
            Self::Interrupt => Intent::Interrupt(Scope::Head),
            Self::Resume => Intent::Interrupt(Scope::Pause),
            Self::Withdraw { queued } => Intent::Withdraw(queued),
            Self::Mode { mode: wanted } => mode(wanted),
            Self::Rewind { turn, scope, last } => {
                if state.items.iter().any(|item| item.turn > Some(last)) {
                    let error = Error::new(Code::InvalidInput, "the session has had another turn");
                    return Err(error.hint("reload the page to see what a rewind would take back"));
                }
                Intent::Rewind(Rewind::new(turn, scope))
            }
            Self::Redo => Intent::Redo,
        })
    }
}

impl Draft {
    async fn input(self, session: &dyn Session, steer: bool) -> Result<Input> {
        let mut parts = Vec::new();
        for image in self.images {
            let bytes = BASE64_STANDARD
                .decode(image)
                .map_err(|_| Error::new(Code::InvalidInput, "an image is not in base64"))?;
            parts.push(session.store_image(bytes).await?);
        }
        Ok(match (given(&self.text), parts.is_empty()) {
            (_, true) => Input::Text { text: self.text, steer },
            (None, false) => Input::Parts { parts, steer },
            (Some(_), false) => Input::Mixed { text: self.text, parts, steer },
        })
    }
}

fn given(field: &str) -> Option<&str> {
    Some(field.trim()).filter(|text| !text.is_empty())
}

/// Waits for the ack, and leaves the session open for as long as it has work. If the intent has
/// made a new session, gives its id.
async fn carry_out(
    site: &Site,
    mut attachment: Attachment,
    id: IntentId,
    intent: Intent,
) -> Result<Option<SessionId>> {
    let own = attachment.session.id();
    let mut next = None;
    let is_a_rewind = matches!(intent, Intent::Rewind(_) | Intent::Redo);
    attachment.session.send(id.clone(), intent);
    let outcome = loop {
        let closed = || Error::new(Code::Closed, "the session closed first").hint("try again");
        let frame = attachment.frames.next().await.ok_or_else(closed)?;
        if frame.session != own {
            continue;
        }
        attachment.snapshot.apply(&frame);
        match &frame.event {
            Event::ItemCompleted { item } if item.intent.as_ref() == Some(&id) => {
                if let Body::Action { session, .. } = item.body {
                    next = session;
                }
            }
            Event::IntentAck { intent, outcome }
                if *intent == id && !(is_a_rewind && *outcome == Outcome::Queued) =>
            {
                break outcome.clone();
            }
            _ => {}
        }
    };
    if site.setup.host.sharing(own) != Sharing::Guest {
        site.keep_open(attachment).await;
    }
    site.board.expire().await;
    match outcome {
        Outcome::Rejected { code, message } => Err(Error::new(code, message)),
        _ => Ok(next),
    }
}

#[derive(Deserialize)]
pub(crate) struct Start {
    intent: IntentId,
    text: String,
    folder: String,
    model: String,
    mode: String,
    until: String,
    worktree: String,
}

pub(crate) async fn start(
    State(site): State<Arc<Site>>,
    Extension(visitor): Extension<Visitor>,
    Json(form): Json<Start>,
) -> Result<Json<Done>, Failure> {
    let id = to_the_end(async move { create(&site, &visitor, form).await }).await?;
    Ok(Done::at(format!("/s/{id}")))
}

async fn create(site: &Site, visitor: &Visitor, form: Start) -> Result<SessionId> {
    let host = &site.setup.host;
    let task = given(&form.text).ok_or_else(|| {
        Error::new(Code::InvalidInput, "the task is empty").hint("say what to do")
    })?;
    let mode = given(&form.mode)
        .map(str::parse)
        .transpose()
        .map_err(|error: UnknownWord| Error::new(Code::InvalidInput, error.to_string()))?;
    let model = match given(&form.model) {
        Some(typed) => Some(models::find(typed, &host.catalog(None).await?.models)?),
        None => None,
    };
    let cwd = site.setup.projects.folder(form.folder.trim(), given(&form.worktree)).await?;
    // With the key, a form that is sent again finds the session that it has made.
    let key = format!("web:{}", form.intent);
    let spec = Spec { cwd, key: Some(key.clone()), model, mode, room: false };
    let attachment = match host.open(Selector::Create { spec }, options(visitor)).await {
        Err(error) if error.code == Code::KeyTaken => {
            host.open(Selector::ByKey { key }, options(visitor)).await?
        }
        opened => opened?,
    };
    let id = attachment.session.id();
    if let Some(check) = given(&form.until).filter(|_| Goal::of(&attachment.snapshot).is_none()) {
        let is_typed_here = matches!(visitor.origin(), Origin::User { remote: false, .. });
        let goal = Goal::new(task, Some(check), is_typed_here, attachment.snapshot.seq);
        attachment.session.extend(goal::PLUGIN, goal::KIND, goal.payload()).await?;
    }
    let is_new = attachment.snapshot.items.iter().len() == 0;
    let started = carry_out(site, attachment, form.intent, Intent::Submit(Input::text(task))).await;
    if started.as_ref().is_err_and(|error| is_new && !error.is_transient()) {
        host.delete(id).await?;
    }
    Ok(started?.unwrap_or(id))
}

pub(crate) async fn link(
    State(site): State<Arc<Site>>,
    Extension(visitor): Extension<Visitor>,
) -> Result<Json<Done>, Failure> {
    let base = site.setup.public_url.as_ref().or(visitor.page.as_ref());
    let link = base.map(|url| url.origin().ascii_serialization()).unwrap_or_default()
        + &site.setup.browsers.new_link()?;
    Ok(Json(Done { location: None, html: Some(html::browsers::link(&link).0) }))
}

pub(crate) async fn revoke(
    State(site): State<Arc<Site>>,
    Path(id): Path<String>,
) -> Result<Json<Done>, Failure> {
    site.setup.browsers.revoke(&id)?;
    Ok(Done::at("/browsers".into()))
}
