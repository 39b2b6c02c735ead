//! Calling one tool of a server.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Effect, ItemId, SessionInfo, Tool, ToolContext, ToolDefinition, ToolOutput, ToolResult,
    async_trait,
};
use futures::FutureExt;
use rmcp::model::{ClientRequest, PingRequest, ProgressToken};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{RoleClient, ServiceError};
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};

use super::connection::cause;
use super::inbox::Inbox;
use super::listing::Offer;
use super::server::{Line, Server};
use super::{elicitation, listing, output};

const BETWEEN_TAILS: Duration = Duration::from_millis(50);
/// Less than the second that an interrupted call has.
const TO_CANCEL: Duration = Duration::from_millis(500);
const TO_PING: Duration = Duration::from_secs(2);
const MOST_ROUNDS: usize = 10;
const UNKNOWN: &str = "Check what it did before a new try.";

pub(super) struct McpTool {
    pub(super) server: Arc<Server>,
    pub(super) offer: Arc<Offer>,
    pub(super) standing: Standing,
}

/// How the model comes to know of a tool.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Offered,
    Searchable,
    LoadedBy(ItemId),
}

#[async_trait]
impl Tool for McpTool {
    fn definition(&self) -> ToolDefinition {
        let mut definition = self.offer.definition.clone();
        if let Standing::LoadedBy(search) = self.standing {
            definition.loaded_by = Some(search);
        }
        definition
    }

    fn is_offered(&self) -> bool {
        self.standing != Standing::Searchable
    }

    fn name(&self) -> Cow<'_, str> {
        self.offer.definition.name.as_str().into()
    }

    fn effects(&self, input: &Value, _: &SessionInfo) -> Result<Vec<Effect>, String> {
        if !input.is_object() {
            return Err("The input must be a JSON object.".into());
        }
        let reason =
            format!("it calls `{:.100}` on the MCP server `{}`", self.offer.name, self.server.name);
        Ok(if self.offer.read_only { Vec::new() } else { vec![Effect::Opaque { reason }] })
    }

    async fn run(&self, input: Value, context: &dyn ToolContext) -> ToolResult {
        let line = tokio::select! {
            biased;
            () = context.cancelled() => return interrupted("Interrupted before it was run."),
            line = self.server.line() => line,
        };
        match line {
            Ok(line) if self.offer.reads_resources && !input["uri"].is_string() => {
                let list = timeout(self.server.spec.timeout, listing::resources(&line.peer));
                tokio::select! {
                    list = list => match list {
                        Ok(text) => ToolOutput::text(text).into(),
                        Err(_) => self.failure("gave no list in time."),
                    },
                    () = context.cancelled() => interrupted("Interrupted."),
                }
            }
            Ok(line) => self.call(&line, input, context).await.unwrap_or_else(|failed| *failed),
            Err(why) => self.failure(&format!("is down, so this was not run: {why}.")),
        }
    }
}

impl McpTool {
    /// Sends the request again for as long as the server wants answers from the user.
    async fn call(
        &self,
        line: &Line,
        input: Value,
        context: &dyn ToolContext,
    ) -> Result<ToolResult, Box<ToolResult>> {
        let (method, mut params) = self.request(input);
        for _ in 0..MOST_ROUNDS {
            let request =
                listing::request(method, params.clone()).map_err(|why| self.failure(&why))?;
            let result = self.exchange(line, request, context).await?;
            if result["resultType"] != "input_required" {
                let fields = ["content", "contents", "structuredContent"];
                if fields.iter().all(|name| result[name].is_null()) {
                    return Ok(self.failure("gave an answer that is not a tool's result."));
                }
                return Ok(output::of(result, context).await.into());
            }
            let mut answers = Map::new();
            for (key, asked) in result["inputRequests"].as_object().into_iter().flatten() {
                if asked["method"] != "elicitation/create" {
                    return Ok(self.failure(&format!(
                        "needs {:.100}, which bingo does not offer.",
                        asked["method"].to_string()
                    )));
                }
                let answer = elicitation::ask(&self.server.name, &asked["params"], context).await;
                answers.insert(key.clone(), answer);
            }
            params["inputResponses"] = answers.into();
            params["requestState"] = result["requestState"].clone();
        }
        Ok(self.failure(&format!("still wanted more input after {MOST_ROUNDS} rounds.")))
    }

    /// One request. The time that the user takes over a question does not count against it.
    async fn exchange(
        &self,
        line: &Line,
        request: ClientRequest,
        context: &dyn ToolContext,
    ) -> Result<Value, Box<ToolResult>> {
        let mut questions = line.inbox.questions.subscribe();
        let sent = line.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut call = match sent.await {
            Ok(call) => call,
            Err(error) => return Err(self.failed(line, error).await.into()),
        };
        let is_late = loop {
            let answer = line.inbox.ended.run_until_cancelled(&mut call.rx);
            let progress = follow(&line.inbox, &call.progress_token, context);
            tokio::select! {
                biased;
                () = context.cancelled() => break false,
                answer = answer => {
                    let closed = Err(ServiceError::TransportClosed);
                    return match answer.and_then(Result::ok).unwrap_or(closed) {
                        Ok(result) => Ok(json!(result)),
                        Err(error) => Err(self.failed(line, error).await.into()),
                    };
                }
                () = questions.wait_for(|waiting| !waiting.is_empty()).map(drop) => {}
                _ = timeout(self.server.spec.timeout, progress) => break true,
            }
            let mut taken = None;
            line.inbox.questions.send_modify(|waiting| taken = waiting.pop_front());
            if let Some((request, reply)) = taken {
                let _ = reply.send(elicitation::ask(&self.server.name, &request, context).await);
            }
        };
        Err(self.give_up(line, call, is_late).await.into())
    }

    async fn give_up(
        &self,
        line: &Line,
        call: RequestHandle<RoleClient>,
        is_late: bool,
    ) -> ToolResult {
        let reason = if is_late { "timed out" } else { "interrupted" };
        let _ = timeout(TO_CANCEL, call.cancel(Some(reason.into()))).await;
        if !is_late {
            return interrupted(&format!(
                "Interrupted, and the server was told to stop. {UNKNOWN}"
            ));
        }
        // If more than this call is stuck, only a restart helps the next one.
        let ping = line.peer.send_request(ClientRequest::PingRequest(PingRequest::default()));
        if timeout(TO_PING, ping).await.is_err() {
            line.inbox.give_up("it no longer answers".into());
        }
        let most = self.server.spec.timeout.as_secs_f64();
        self.failure(&format!("gave no result within its timeout_s of {most}. {UNKNOWN}"))
    }

    /// The method and its parameters.
    fn request(&self, mut input: Value) -> (&'static str, Value) {
        if self.offer.reads_resources {
            return ("resources/read", json!({"uri": input["uri"]}));
        }
        if let Value::Object(arguments) = &mut input {
            for (known_as, name) in &self.offer.renamed {
                if let Some(value) = arguments.remove(known_as) {
                    arguments.insert(name.clone(), value);
                }
            }
        }
        ("tools/call", json!({"name": self.offer.name, "arguments": input}))
    }

    async fn failed(&self, line: &Line, error: ServiceError) -> ToolResult {
        match &error {
            ServiceError::McpError(error) => {
                return self.failure(&format!("answered with an error: {}", error.message));
            }
            ServiceError::TransportSend(_) if self.server.spec.url.is_some() => {
                line.inbox.give_up(cause(&error));
            }
            ServiceError::TransportSend(_) | ServiceError::TransportClosed => {
                line.inbox.ended.cancel();
            }
            _ => {}
        }
        let why = self.server.stopping().await.unwrap_or_else(|| cause(&error));
        self.failure(&format!("failed during this call: {why}. {UNKNOWN}"))
    }

    fn failure(&self, what: &str) -> ToolResult {
        ToolOutput::error(format!("The MCP server `{}` {what}", self.server.name)).into()
    }
}

fn interrupted(text: &str) -> ToolResult {
    ToolResult::interrupted(ToolOutput::error(text))
}

/// Shows a call's progress as its tail, for as long as this is polled.
async fn follow(inbox: &Inbox, call: &ProgressToken, context: &dyn ToolContext) {
    let mut progress = inbox.progress.subscribe();
    let mut shown = None;
    loop {
        let latest = progress.borrow_and_update().iter().find(|(token, _)| token == call).cloned();
        if let Some((_, line)) = latest.filter(|(_, line)| Some(line) != shown.as_ref()) {
            context.show_tail(shown.insert(line).as_str());
        }
        sleep(BETWEEN_TAILS).await;
        let _ = progress.changed().await;
    }
}
