//! Models. A provider turns one vendor's wire into [`ModelEvent`]s, which no client ever sees.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use serde_json::Value;

use crate::{Blobs, Code, ContextView, Effort, Error, Meta, Result, SessionId, Usage};

/// A source of models, such as one vendor's API.
pub trait Provider: Send + Sync {
    /// The `PROVIDER` of `PROVIDER/NAME`, and the key of what it keeps in an item's `meta`.
    fn id(&self) -> &str;

    /// Checks that the model can be called, as far as is known without the network.
    fn model(&self, name: &str) -> Result<ModelInfo>;

    /// The models that it knows by name. It may serve others.
    fn known_models(&self) -> Vec<String> {
        Vec::new()
    }

    /// Asks the server what window it was started with, where that is not the model's own.
    fn served_window<'a>(&'a self, _name: &'a str) -> BoxFuture<'a, Option<u64>> {
        Box::pin(async { None })
    }

    /// Makes one request, and never a second: the kernel does the retrying and keeps the time.
    /// Dropping the stream cancels the request.
    fn stream(&self, request: Request) -> ModelStream;
}

/// One item for each read from the network. Only events are progress: a read with none, or with
/// only empty deltas, does not put a timeout off.
/// A stream that ends with neither [`ModelEvent::Finish`] nor an error was cut.
pub type ModelStream = BoxStream<'static, Result<Vec<ModelEvent>, ModelError>>;

/// What the kernel must know of a model before it calls it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The most tokens that a request and its reply may hold together.
    pub window: u64,
    /// The usage of its replies has their cost.
    pub has_price: bool,
}

impl ModelInfo {
    /// A model whose window holds so many tokens.
    pub fn new(window: u64) -> Self {
        Self { window, has_price: false }
    }

    /// Sets [`Self::has_price`].
    #[must_use]
    pub fn with_price(self, has_price: bool) -> Self {
        Self { has_price, ..self }
    }
}

/// One call to a model.
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    /// The session that asks, which may be a sub-agent.
    pub session: SessionId,
    /// The `NAME` of `PROVIDER/NAME`.
    pub model: String,
    /// Without it, the provider's default holds.
    pub effort: Option<Effort>,
    /// Drop it once it is encoded, or the session must copy it to add the reply.
    pub context: Arc<ContextView>,
    /// Holds the images that the messages name.
    pub blobs: Arc<dyn Blobs>,
    /// The last [`Adaptation::state`] for this model in this session, or `null`.
    pub adaptations: Value,
}

impl Request {
    /// A request that sets no effort.
    pub fn new(
        session: SessionId,
        model: String,
        context: Arc<ContextView>,
        blobs: Arc<dyn Blobs>,
    ) -> Self {
        Self { session, model, context, blobs, effort: None, adaptations: Value::Null }
    }

    /// Sets [`Self::effort`].
    #[must_use]
    pub fn with_effort(self, effort: Option<Effort>) -> Self {
        Self { effort, ..self }
    }
}

/// One step of a reply, in no vendor's dialect.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say the rest")]
pub enum ModelEvent {
    /// `block` names it until it ends. Several blocks may be open at once.
    Start { block: u32, kind: BlockKind },
    /// More text, or more of a call's JSON input.
    Delta { block: u32, data: String },
    /// The block is whole. Its `meta` comes back with it in later requests.
    End { block: u32, meta: Meta },
    /// The model works on something that it does not show, such as hidden reasoning. Its next
    /// delta may take as long as its first.
    Working,
    /// The last event. Blocks that are still open end with it, with no `meta`.
    Finish(Finish),
}

/// What a block of a reply holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say the rest")]
pub enum BlockKind {
    Text,
    Reasoning,
    /// An empty `call_id` makes the kernel mint one.
    ToolInput {
        call_id: String,
        name: String,
    },
}

/// How a reply ended, and what it took.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finish {
    /// The same for every vendor.
    pub reason: FinishReason,
    /// The vendor's own word.
    pub raw: String,
    /// When there is none, the kernel estimates it.
    pub usage: Option<Usage>,
    /// The vendor's name for the request, to quote to its support.
    pub request_id: Option<String>,
    /// What the vendor says of a refusal.
    pub explanation: Option<String>,
}

impl Finish {
    /// An end with no usage and no request id.
    pub fn new(reason: FinishReason, raw: impl Into<String>) -> Self {
        Self { reason, raw: raw.into(), usage: None, request_id: None, explanation: None }
    }

    /// Sets [`Self::usage`].
    #[must_use]
    pub fn with_usage(self, usage: Option<Usage>) -> Self {
        Self { usage, ..self }
    }

    /// Sets [`Self::request_id`].
    #[must_use]
    pub fn with_request_id(self, request_id: Option<String>) -> Self {
        Self { request_id, ..self }
    }
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FinishReason {
    /// The model had said all that it meant to.
    Stop,
    /// It waits for the results of its calls.
    ToolCalls,
    /// It ran out of tokens.
    Length,
    /// The model or the vendor's filter declined.
    Refusal,
    /// The provider does not know the vendor's word. The reply is used, with a warning.
    Unknown,
}

/// A failed request, and whether to try it again.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct ModelError {
    /// [`Code::ContextOverflow`] says that a shorter history would do.
    pub error: Error,
    /// Absent if the failure was not an HTTP response.
    pub http_status: Option<u16>,
    /// Whether the same request may succeed later.
    pub retryable: bool,
    /// How long the server asked to be left alone.
    pub retry_after: Option<Duration>,
    /// The account has run out of credit or quota.
    pub is_unpaid: bool,
    /// The service is overloaded, or limits the rate of requests. That is waited out for longer.
    pub is_overload: bool,
    /// A change that should get the request through.
    pub adaptation: Option<Box<Adaptation>>,
}

/// How a provider will change its requests, since the service has refused something in one.
/// The kernel journals it, tells the user, and asks again.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Adaptation {
    /// All the changes for this model so far, in the provider's own form.
    pub state: Value,
    /// The new change, for a person, such as `sends no images`.
    pub change: String,
}

impl Adaptation {
    /// Takes the fields in their order.
    pub fn new(state: Value, change: impl Into<String>) -> Self {
        Self { state, change: change.into() }
    }
}

impl ModelError {
    /// A failure that is worth retrying, such as a cut connection.
    pub fn transient(message: impl Into<String>) -> Self {
        Self { retryable: true, ..Error::new(Code::Provider, message).into() }
    }
}

impl From<Error> for ModelError {
    fn from(error: Error) -> Self {
        Self {
            error,
            http_status: None,
            retryable: false,
            retry_after: None,
            is_unpaid: false,
            is_overload: false,
            adaptation: None,
        }
    }
}
