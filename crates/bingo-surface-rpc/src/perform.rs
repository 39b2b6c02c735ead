//! What each method asks of the host.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bingo_sdk::{
    Attachment, Code, Error, Frames, Host, Input, Intent, IntentId, OpenOptions, Origin, Part,
    Selector, Session, SessionId, SessionState,
};

use crate::PROTOCOL;
use crate::fault::Fault;
use crate::message::{Reply, encode};
use crate::methods::{
    AnswerParams, BlobParams, BlobResult, Call, Empty, ForkResult, InitializeResult, ListResult,
    Since, SubmittedInput, SubmittedPart,
};

/// In base64 this still fits in a message.
const BLOB_PAGE: usize = 16 << 20;
/// Each image is synced as it is stored, so their number needs a limit of its own.
const IMAGES: usize = 100;

/// What a call leaves for its connection to do.
pub(crate) enum Done {
    /// Send this result.
    Result(String),
    Opened(Attached, Box<SessionState>, Frames),
    Subscribed(Attached, Frames),
    Left(SessionId),
    ShutDown,
}

/// A session that a connection has open.
#[derive(Clone)]
pub(crate) struct Attached {
    pub(crate) session: Arc<dyn Session>,
    pub(crate) is_tree: bool,
}

/// Who makes a call, and on what.
pub(crate) struct Caller {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) origin: Origin,
    /// The session that the call names, if the connection has it open.
    pub(crate) attached: Option<Attached>,
}

impl Caller {
    pub(crate) async fn perform(self, call: Call) -> Result<Done, Fault> {
        let host = &self.host;
        let result = match call {
            Call::Initialize(_) => {
                let version = env!("CARGO_PKG_VERSION");
                encode(&InitializeResult { protocol: PROTOCOL, name: "bingo", version })
            }
            Call::Open(params) => {
                let options = params.options(self.origin.clone());
                let is_tree = options.children;
                let Attachment { session, snapshot, frames } =
                    host.open(params.selector, options).await?;
                return Ok(Done::Opened(Attached { session, is_tree }, snapshot.into(), frames));
            }
            Call::Submit(params) => {
                let session = self.opened(params.session)?;
                session.submit(params.intent, self.store(session, params.input).await?);
                encode(&Empty {})
            }
            Call::Interrupt(it) => self.send(it.session, it.intent, Intent::Interrupt(it.scope)),
            Call::Answer(AnswerParams { session, intent, interaction, answer, activation }) => {
                self.send(session, intent, Intent::Answer { interaction, answer, activation })
            }
            Call::Withdraw(it) => self.send(it.session, it.intent, Intent::Withdraw(it.target)),
            Call::Configure(it) => self.send(it.session, it.intent, Intent::Configure(it.settings)),
            Call::Rewind(it) => self.send(it.session, it.intent, Intent::Rewind(it.rewind)),
            Call::Redo(it) => self.send(it.session, it.intent, Intent::Redo),
            Call::Compact(it) => {
                self.send(it.session, it.intent, Intent::Compact { focus: it.focus })
            }
            Call::Events(params) => {
                return Ok(self.subscribe(params.session, params.since).await?);
            }
            Call::Extend(params) => {
                let session = self.opened(params.session)?;
                session.extend(&params.plugin, &params.kind, params.payload).await?;
                encode(&Empty {})
            }
            Call::Signal(params) => {
                let session = self.opened(params.session)?;
                session.signal(&params.plugin, &params.kind, params.payload).await?;
                encode(&Empty {})
            }
            Call::Snapshot(params) => encode(&self.opened(params.session)?.snapshot().await?),
            Call::Image(params) => {
                let image = SubmittedPart::Image { data: Some(params.data), blob: None };
                encode(&self.store_part(self.opened(params.session)?, image).await?)
            }
            Call::List(_) => encode(&ListResult { sessions: host.list().await? }),
            Call::History(params) => encode(&host.history(params.session, params.until).await?),
            Call::Fork(params) => {
                encode(&ForkResult { session: host.fork(params.session, params.turn).await? })
            }
            Call::Close(params) => {
                self.opened(params.session)?.close().await;
                return Ok(Done::Left(params.session));
            }
            Call::Delete(params) => {
                host.delete(params.session).await?;
                return Ok(Done::Left(params.session));
            }
            Call::Blob(params) => encode(&page(&host.blob(&params.blob).await?, &params)?),
            Call::Catalog(params) => encode(&host.catalog(params.session).await?),
            Call::Shutdown(_) => {
                host.hand_over().await;
                host.shutdown().await;
                return Ok(Done::ShutDown);
            }
        };
        result.map(Done::Result)
    }

    fn send(&self, session: SessionId, id: IntentId, intent: Intent) -> Reply {
        self.opened(session)?.send(id, intent);
        encode(&Empty {})
    }

    async fn open(&self, id: SessionId, children: bool) -> Result<Attachment, Error> {
        let mut options = OpenOptions::new(self.origin.clone());
        options.children = children;
        self.host.open(Selector::ById { id }, options).await
    }

    /// A map asks for the tree. A number keeps to what the connection follows already.
    async fn subscribe(&self, id: SessionId, since: Since) -> Result<Done, Error> {
        let is_tree = matches!(since, Since::Tree(_));
        let attached = match self.attached.clone().filter(|it| it.is_tree || !is_tree) {
            Some(attached) => attached,
            None => Attached { session: self.open(id, is_tree).await?.session, is_tree },
        };
        let frames = match since {
            Since::Session(seq) => attached.session.events_since(seq),
            Since::Tree(cursors) => attached.session.tree_since(cursors),
        };
        Ok(Done::Subscribed(attached, frames))
    }

    fn opened(&self, id: SessionId) -> Result<&dyn Session, Error> {
        self.attached.as_ref().map(|it| &*it.session).ok_or_else(|| {
            Error::new(Code::NotFound, format!("session {id} is not open on this connection"))
                .hint("call `session/open` first")
        })
    }

    async fn store(&self, session: &dyn Session, input: SubmittedInput) -> Result<Input, Fault> {
        Ok(match input {
            SubmittedInput::Text { text, steer } => Input::Text { text, steer },
            SubmittedInput::Parts { parts, steer } => {
                Input::Parts { parts: self.store_parts(session, parts).await?, steer }
            }
            SubmittedInput::Mixed { text, parts, steer } => {
                Input::Mixed { text, parts: self.store_parts(session, parts).await?, steer }
            }
        })
    }

    async fn store_parts(
        &self,
        session: &dyn Session,
        submitted: Vec<SubmittedPart>,
    ) -> Result<Vec<Part>, Fault> {
        let images = submitted.iter().filter(|part| matches!(part, SubmittedPart::Image { .. }));
        if images.count() > IMAGES {
            let message = format!("the input is past the limit of {IMAGES} images");
            return Err(Error::new(Code::Limit, message).hint("send fewer at once").into());
        }
        let mut parts = Vec::new();
        for (index, part) in submitted.into_iter().enumerate() {
            let part = self.store_part(session, part).await.map_err(|mut error| {
                error.message = format!("input.parts[{index}]: {}", error.message);
                error
            });
            parts.push(part?);
        }
        Ok(parts)
    }

    async fn store_part(&self, session: &dyn Session, part: SubmittedPart) -> Result<Part, Error> {
        let bytes = match part {
            SubmittedPart::Text { text } => return Ok(Part::Text { text }),
            SubmittedPart::Image { data: Some(mut data), blob: None } => {
                // `base64` and MIME encoders break their output into lines.
                data.retain(|c| !c.is_ascii_whitespace());
                BASE64_STANDARD.decode(data).map_err(|error| {
                    Error::new(Code::InvalidInput, format!("`data` is not base64: {error}"))
                        .hint("use the standard alphabet, with padding and no `data:` prefix")
                })?
            }
            // Stored again, so that it is checked and lasts as long as this session.
            SubmittedPart::Image { data: None, blob: Some(blob) } => self.host.blob(&blob).await?,
            SubmittedPart::Image { .. } => {
                let error = Error::new(Code::InvalidInput, "an image needs one source");
                return Err(error.hint("give either `data` or `blob`"));
            }
        };
        session.store_image(bytes).await
    }
}

fn page(blob: &[u8], params: &BlobParams) -> Result<BlobResult, Fault> {
    let size = blob.len();
    let rest = blob.get(params.offset..).ok_or_else(|| {
        Fault::invalid_params("offset", &format!("the blob has only {size} bytes"))
    })?;
    let length = params.length.unwrap_or(BLOB_PAGE).min(BLOB_PAGE).min(rest.len());
    Ok(BlobResult { data: BASE64_STANDARD.encode(&rest[..length]), size })
}
