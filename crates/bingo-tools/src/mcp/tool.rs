//! Calling one tool of a server.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Effect, SessionInfo, Tool, ToolContext, ToolDefinition, ToolOutput, ToolResult, async_trait,
};
use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, PingRequest, ProgressToken, ServerResult,
};
use rmcp::service::PeerRequestOptions;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::connection::cause;
use super::inbox::Inbox;
use super::listing::Offer;
use super::output;
use super::server::{Line, Server};

const BETWEEN_TAILS: Duration = Duration::from_millis(50);
/// Less than the second that an interrupted call has.
const TO_CANCEL: Duration = Duration::from_millis(500);
const TO_PING: Duration = Duration::from_secs(2);
const UNKNOWN: &str = "Check what it did before a new try.";

pub(super) struct McpTool {
    pub(super) server: Arc<Server>,
    pub(super) offer: Arc<Offer>,
}

#[async_trait]
impl Tool for McpTool {
    fn definition(&self) -> ToolDefinition {
        self.offer.definition.clone()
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
            Ok(line) => self.call(&line, input, context).await,
            Err(why) => self.failure(&format!("is down, so this was not run: {why}.")),
        }
    }
}

impl McpTool {
    async fn call(&self, line: &Line, input: Value, context: &dyn ToolContext) -> ToolResult {
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(self.params(input)));
        let sent = line.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut call = match sent.await {
            Ok(call) => call,
            Err(error) => return self.failed(line, error).await,
        };
        let answer = line.inbox.ended.run_until_cancelled(&mut call.rx);
        let progress = follow(&line.inbox, &call.progress_token, context);
        let is_late = tokio::select! {
            biased;
            answer = answer => return self.result(line, answer.and_then(Result::ok), context).await,
            () = context.cancelled() => false,
            _ = timeout(self.server.spec.timeout, progress) => true,
        };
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

    /// There is no answer if the connection ended first.
    async fn result(
        &self,
        line: &Line,
        answer: Option<Result<ServerResult, ServiceError>>,
        context: &dyn ToolContext,
    ) -> ToolResult {
        match answer.unwrap_or(Err(ServiceError::TransportClosed)) {
            Ok(ServerResult::CallToolResult(result)) => output::of(result, context).await.into(),
            Ok(_) => self.failure("gave an answer that is not a tool's result."),
            Err(error) => self.failed(line, error).await,
        }
    }

    fn params(&self, input: Value) -> CallToolRequestParams {
        let mut params = CallToolRequestParams::new(self.offer.name.clone());
        if let Value::Object(mut arguments) = input {
            for (known_as, name) in &self.offer.renamed {
                if let Some(value) = arguments.remove(known_as) {
                    arguments.insert(name.clone(), value);
                }
            }
            params.arguments = Some(arguments);
        }
        params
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
    let (mut progress, mut shown) = (inbox.progress.subscribe(), None);
    loop {
        let latest = progress.borrow_and_update().iter().find(|(token, _)| token == call).cloned();
        if let Some((_, line)) = latest.filter(|(_, line)| Some(line) != shown.as_ref()) {
            context.show_tail(shown.insert(line).as_str());
        }
        sleep(BETWEEN_TAILS).await;
        let _ = progress.changed().await;
    }
}
