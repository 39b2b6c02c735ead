//! The methods, with their params and results. The schema is made from this one table.

use bingo_sdk::{
    Activation, Answer, BlobId, Catalog, Cursors, History, IntentId, InteractionId, ItemId,
    Listing, OpenOptions, Origin, Part, Rewind, Scope, Selector, Seq, SessionId, SessionState,
    Settings, TurnId,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fault::Fault;

macro_rules! methods {
    ($($name:literal => $case:ident($params:ty) -> $result:ty,)*) => {
        /// A method with its params.
        pub(crate) enum Call {
            $($case($params),)*
        }

        impl Call {
            fn read(method: &str, params: &str) -> Result<Self, Fault> {
                match method {
                    $($name => read_params(params).map(Self::$case),)*
                    _ => Err(Fault::unknown_method(method, &[$($name),*])),
                }
            }
        }

        /// Each method's name, and the schemas of its params and its result.
        pub(crate) fn describe(types: &mut SchemaGenerator) -> Vec<(&'static str, Schema, Schema)> {
            vec![$(($name, types.subschema_for::<$params>(), types.subschema_for::<$result>()),)*]
        }
    };
}

methods! {
    "initialize" => Initialize(InitializeParams) -> InitializeResult,
    "session/open" => Open(OpenParams) -> OpenResult,
    "session/submit" => Submit(SubmitParams) -> Empty,
    "session/interrupt" => Interrupt(InterruptParams) -> Empty,
    "session/answer" => Answer(AnswerParams) -> Empty,
    "session/withdraw" => Withdraw(WithdrawParams) -> Empty,
    "session/configure" => Configure(ConfigureParams) -> Empty,
    "session/rewind" => Rewind(RewindParams) -> Empty,
    "session/redo" => Redo(RedoParams) -> Empty,
    "session/compact" => Compact(CompactParams) -> Empty,
    "session/events" => Events(EventsParams) -> Empty,
    "session/extend" => Extend(PluginStateParams) -> Empty,
    "session/signal" => Signal(PluginStateParams) -> Empty,
    "session/snapshot" => Snapshot(SessionParams) -> SessionState,
    "session/image" => Image(ImageParams) -> Part,
    "session/list" => List(Empty) -> ListResult,
    "session/history" => History(HistoryParams) -> History,
    "session/fork" => Fork(ForkParams) -> ForkResult,
    "session/close" => Close(SessionParams) -> Empty,
    "session/delete" => Delete(SessionParams) -> Empty,
    "blob/read" => Blob(BlobParams) -> BlobResult,
    "catalog/read" => Catalog(CatalogParams) -> Catalog,
    "shutdown" => Shutdown(Empty) -> Empty,
}

impl Call {
    pub(crate) fn parse(method: &str, params: &str) -> Result<Self, Fault> {
        let call = Self::read(method, params)?;
        // A reader of frames keeps a case that it does not know. A server must refuse one.
        let (field, choices) = match &call {
            Self::Interrupt(InterruptParams { scope: Scope::Unknown(_), .. }) => {
                ("scope.kind", "head, all, pause".into())
            }
            Self::Answer(AnswerParams { answer: Answer::Unknown(_), .. }) => {
                ("answer.kind", "allowOnce, allowSession, allowAlways, deny, text".into())
            }
            Self::Answer(AnswerParams { activation: Activation::Unknown(_), .. }) => {
                ("activation", Activation::WORDS.join(", "))
            }
            _ => return Ok(call),
        };
        Err(Fault::invalid_params(field, &format!("expected one of {choices}")))
    }
}

fn read_params<T: DeserializeOwned>(json: &str) -> Result<T, Fault> {
    if !json.starts_with('{') {
        return Err(Fault::invalid_params("params", "expected an object"));
    }
    let mut reader = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        let field = error.path().to_string();
        let cause = error.inner().to_string();
        // The position would count from the start of the params, not of the message.
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        Fault::invalid_params(if field == "." { "params" } else { &field }, cause)
    })
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Empty {}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct InitializeParams {
    pub(crate) client: Client,
    pub(crate) protocol: u32,
    /// Send the notification `ended` when a session's frames end, unless with `lagged`.
    #[serde(default)]
    pub(crate) endings: bool,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Client {
    /// Journaled as the origin of what this connection submits and answers.
    pub(crate) name: String,
    /// It speaks for someone on another machine. On WebSocket every client does.
    #[serde(default)]
    pub(crate) remote: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct InitializeResult {
    pub(crate) protocol: u32,
    pub(crate) name: &'static str,
    pub(crate) version: &'static str,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct OpenParams {
    pub(crate) selector: Selector,
    pub(crate) options: Option<AttachOptions>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct AttachOptions {
    /// Also follow every descendant. Each `event` then has `root`, and none is `lagged`.
    children: Option<bool>,
    /// `false` if nobody is there to answer questions, so that `--print` does not wait for this client.
    answers: Option<bool>,
    /// Opening the session starts no goal and no schedule, as when there is only a command to run.
    dormant: Option<bool>,
}

impl OpenParams {
    pub(crate) fn options(&self, origin: Origin) -> OpenOptions {
        let mut options = OpenOptions::new(origin);
        if let Some(given) = &self.options {
            options.children = given.children == Some(true);
            options.answers = given.answers != Some(false);
            options.dormant = given.dormant == Some(true);
        }
        options
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct OpenResult {
    pub(crate) session: SessionId,
    /// Every frame after it follows as an `event`.
    pub(crate) snapshot: SessionState,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct SubmitParams {
    pub(crate) session: SessionId,
    pub(crate) intent: IntentId,
    pub(crate) input: SubmittedInput,
}

/// An `Input` whose images may not be stored yet.
#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase", expecting = "an object with a `kind` field")]
pub(crate) enum SubmittedInput {
    Text {
        text: String,
        #[serde(default)]
        steer: bool,
    },
    Parts {
        parts: Vec<SubmittedPart>,
        #[serde(default)]
        steer: bool,
    },
    Mixed {
        text: String,
        parts: Vec<SubmittedPart>,
        #[serde(default)]
        steer: bool,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase", expecting = "an object with a `kind` field")]
pub(crate) enum SubmittedPart {
    Text {
        text: String,
    },
    /// Give either `data` or `blob`. The media type is read from the bytes.
    Image {
        /// The image, in base64.
        data: Option<String>,
        /// An image that is stored already.
        blob: Option<BlobId>,
    },
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct InterruptParams {
    pub(crate) session: SessionId,
    pub(crate) intent: IntentId,
    #[serde(default = "head")]
    pub(crate) scope: Scope,
}

fn head() -> Scope {
    Scope::Head
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct AnswerParams {
    pub(crate) session: SessionId,
    pub(crate) intent: IntentId,
    pub(crate) interaction: InteractionId,
    pub(crate) answer: Answer,
    #[serde(default = "programmatic")]
    pub(crate) activation: Activation,
}

fn programmatic() -> Activation {
    Activation::Programmatic
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct WithdrawParams {
    pub(crate) session: SessionId,
    pub(crate) intent: IntentId,
    /// The intent under which the queued input was submitted.
    pub(crate) target: IntentId,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ConfigureParams {
    pub(crate) session: SessionId,
    pub(crate) intent: IntentId,
    pub(crate) settings: Settings,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct RewindParams {
    pub(crate) session: SessionId,
    pub(crate) intent: IntentId,
    #[serde(flatten)]
    pub(crate) rewind: Rewind,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct RedoParams {
    pub(crate) session: SessionId,
    pub(crate) intent: IntentId,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct CompactParams {
    pub(crate) session: SessionId,
    pub(crate) intent: IntentId,
    /// What the summary should dwell on.
    pub(crate) focus: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct EventsParams {
    pub(crate) session: SessionId,
    pub(crate) since: Since,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a `seq`, or an object with a `seq` for each session id")]
pub(crate) enum Since {
    /// The last frame applied, or 0 for all of them.
    Session(Seq),
    /// The last frame applied of each session in the tree. One that is not named comes whole.
    Tree(Cursors),
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct PluginStateParams {
    pub(crate) session: SessionId,
    pub(crate) plugin: String,
    pub(crate) kind: String,
    /// The whole of this piece of state. `null` removes it.
    pub(crate) payload: Value,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ListResult {
    /// The most recently written first.
    pub(crate) sessions: Vec<Listing>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct HistoryParams {
    pub(crate) session: SessionId,
    /// The `earlier` of a snapshot or a page. Without it, the page is the newest.
    pub(crate) until: Option<ItemId>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ForkParams {
    pub(crate) session: SessionId,
    /// The last turn to copy. Without it, the whole session is copied.
    pub(crate) turn: Option<TurnId>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ForkResult {
    /// The copy, which is not open.
    pub(crate) session: SessionId,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct SessionParams {
    pub(crate) session: SessionId,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ImageParams {
    pub(crate) session: SessionId,
    /// The image, in base64.
    pub(crate) data: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct BlobParams {
    pub(crate) blob: BlobId,
    #[serde(default)]
    pub(crate) offset: usize,
    /// The most bytes to read. No read gives more than 16 MiB.
    pub(crate) length: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct BlobResult {
    /// The bytes from `offset`, in base64.
    pub(crate) data: String,
    /// Of the whole blob, in bytes.
    pub(crate) size: usize,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct CatalogParams {
    /// Without it, the result is what a new session could use.
    pub(crate) session: Option<SessionId>,
}
