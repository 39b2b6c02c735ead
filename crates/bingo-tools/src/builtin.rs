//! What the built-in tools share: one type is a tool's parser, schema and description.

use std::collections::BTreeMap;
use std::sync::Arc;

use bingo_sdk::{
    Effect, SessionInfo, Tool, ToolContext, ToolDefinition, ToolOutput, ToolResult, async_trait,
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// An error is the call's whole result, so it tells the model what to do instead.
pub(crate) type Outcome<T = ToolResult> = Result<T, String>;

pub(crate) trait Builtin: Send + Sync + 'static {
    const NAME: &str;

    /// Its doc comments are what the model is told, in every request.
    type Input: DeserializeOwned + JsonSchema + Send;

    fn effects(&self, input: Self::Input, session: &SessionInfo) -> Outcome<Vec<Effect>>;

    fn run(
        &self,
        input: Self::Input,
        context: &dyn ToolContext,
    ) -> impl Future<Output = Outcome> + Send;
}

/// A [`Builtin`] as the kernel sees it.
pub(crate) struct Described<T> {
    tool: T,
    definition: Arc<ToolDefinition>,
}

impl<T: Builtin> Described<T> {
    pub(crate) fn new(tool: T) -> Self {
        // A server has these tools once for each of its sessions, and their definitions once in all.
        static DEFINED: Mutex<BTreeMap<&str, Arc<ToolDefinition>>> = Mutex::new(BTreeMap::new());

        let mut defined = DEFINED.lock();
        let definition = defined.entry(T::NAME).or_insert_with(|| Self::define().into()).clone();
        Self { tool, definition }
    }

    fn define() -> ToolDefinition {
        let mut schema = schemars::schema_for!(T::Input).to_value();
        simplify(&mut schema);
        let description = schema.as_object_mut().and_then(|all| all.shift_remove("description"));
        let description = description.as_ref().and_then(Value::as_str).unwrap_or_default();
        ToolDefinition::new(T::NAME, description, schema)
    }

    fn parse(input: &Value) -> Outcome<T::Input> {
        serde_path_to_error::deserialize(input).map_err(|error| {
            let error = error.to_string();
            format!("The input of {} is wrong: {error:.300}. Correct it and call again.", T::NAME)
        })
    }
}

#[async_trait]
impl<T: Builtin> Tool for Described<T> {
    fn definition(&self) -> ToolDefinition {
        ToolDefinition::clone(&self.definition)
    }

    fn effects(&self, input: &Value, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        self.tool.effects(Self::parse(input)?, session)
    }

    async fn run(&self, input: Value, context: &dyn ToolContext) -> ToolResult {
        let outcome = async { self.tool.run(Self::parse(&input)?, context).await };
        outcome.await.unwrap_or_else(|advice| ToolOutput::error(advice).into())
    }
}

/// Keeps the part of JSON Schema that every provider takes. `required` says what is optional.
fn simplify(schema: &mut Value) {
    const KEPT: [&str; 5] = ["type", "description", "properties", "required", "items"];

    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|keyword, _| KEPT.contains(&keyword.as_str()));
    for (keyword, value) in schema {
        match (keyword.as_str(), &mut *value) {
            ("type", Value::Array(type_or_null)) => *value = type_or_null.swap_remove(0),
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(simplify),
            _ => {}
        }
    }
}

/// Does slow work off the async threads. The token is cancelled once nobody waits for the result.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    let abandoned = CancellationToken::new();
    let _guard = abandoned.clone().drop_guard();
    let done = tokio::task::spawn_blocking(move || work(&abandoned)).await;
    done.map_err(|error| format!("The tool broke down: {error}. Try another way."))?
}

/// Like [`blocking`], but only as many run at once as `slots` has permits. A reply may hold any
/// number of calls, so this is what bounds their threads and memory.
pub(crate) async fn blocking_in<T: Send + 'static>(
    slots: &'static Semaphore,
    work: impl FnOnce(&CancellationToken) -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    let slot = slots.acquire().await;
    blocking(move |abandoned| {
        let _slot = slot;
        work(abandoned)
    })
    .await
}

pub(crate) fn interrupted() -> ToolResult {
    ToolResult::interrupted(ToolOutput::error("Interrupted."))
}

/// Drops `work` on an interrupt, so it must be work that changes nothing.
pub(crate) async fn until_cancelled(
    context: &dyn ToolContext,
    work: impl Future<Output = Outcome>,
) -> Outcome {
    tokio::select! {
        biased;
        () = context.cancelled() => Ok(interrupted()),
        outcome = work => outcome,
    }
}
