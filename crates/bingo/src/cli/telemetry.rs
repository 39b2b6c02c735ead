//! OpenTelemetry spans for turns, requests and calls, in the GenAI conventions.
//!
//! They are made from journaled frames, so secrets are masked in them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bingo_sdk::{
    Body, Code, Error, Event, Frame, Item, ItemId, ItemStatus, Part, Plugin, Result, SessionId,
    SessionInfo, ToolCall, TurnStatus, Usage, async_trait,
};
use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;

use super::warn;
use crate::Environment;

const NAME: &str = "bingo";
const CAPTURE_CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

/// There is none unless the standard variables ask for traces. The exporter reads the rest of them.
pub(super) async fn plugin(env: &Environment) -> Result<Option<Arc<dyn Plugin>>> {
    let value =
        |name: &str| env.get(name).map(|it| it.trim().to_lowercase()).filter(|it| !it.is_empty());
    let has_endpoint = value("OTEL_EXPORTER_OTLP_ENDPOINT")
        .or(value("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
        .is_some();
    let is_wanted = value("OTEL_TRACES_EXPORTER")
        .map_or(has_endpoint, |names| names.split(',').any(|it| it.trim() == "otlp"));
    if !is_wanted || value("OTEL_SDK_DISABLED").is_some_and(|it| it == "true") {
        return Ok(None);
    }
    // These variables are often set for other programs, so they must not keep bingo from its work.
    let protocol =
        value("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").or(value("OTEL_EXPORTER_OTLP_PROTOCOL"));
    if protocol.is_some_and(|it| it == "grpc") {
        warn(
            "no traces are sent, since bingo has no gRPC; \
             set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf",
        );
        return Ok(None);
    }
    let names_service = value("OTEL_SERVICE_NAME").is_some()
        || value("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name="));
    let built = tokio::task::spawn_blocking(move || provider(names_service)).await;
    let Some(provider) = built.map_err(|error| Error::new(Code::Internal, error.to_string()))?
    else {
        warn("no traces are sent; check OTEL_EXPORTER_OTLP_ENDPOINT and the other OTEL_ variables");
        return Ok(None);
    };
    let has_content = value(CAPTURE_CONTENT)
        .is_some_and(|it| ["true", "span_only", "span_and_event"].contains(&&*it));
    Ok(Some(Arc::new(Telemetry {
        tracer: provider.tracer(NAME),
        provider,
        has_content,
        open: Mutex::default(),
    })))
}

/// The exporter's error is dropped, since it may quote a header.
fn provider(names_service: bool) -> Option<SdkTracerProvider> {
    // An error means that the process has its cryptography already.
    #[allow(deprecated, reason = "ring lacks post-quantum keys, but is small to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let exporter = opentelemetry_otlp::SpanExporter::builder().build().ok()?;
    let mut resource = Resource::builder()
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if !names_service {
        resource = resource.with_service_name(NAME);
    }
    Some(
        SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(exporter)
            .build(),
    )
}

struct Telemetry {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    has_content: bool,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    turns: HashMap<SessionId, Context>,
    calls: HashMap<ItemId, Context>,
    /// The call that started each sub-agent.
    parents: HashMap<SessionId, Context>,
}

#[async_trait]
impl Plugin for Telemetry {
    fn name(&self) -> &str {
        "telemetry"
    }

    fn stored(&self, frame: &Frame) {
        let Ok(now) = SystemTime::try_from(frame.ts) else { return };
        let mut open = self.open.lock();
        let turn = open.turns.get(&frame.session).cloned().unwrap_or_default();
        let span = |operation: &'static str, subject: &str, mut attributes: Vec<KeyValue>| {
            attributes.push(KeyValue::new("gen_ai.operation.name", operation));
            attributes.push(KeyValue::new("gen_ai.conversation.id", frame.session.to_string()));
            SpanBuilder::from_name(format!("{operation} {subject:.100}"))
                .with_start_time(now)
                .with_attributes(attributes)
        };
        match &frame.event {
            Event::SessionUpdated { summary, opened: true } => {
                let parent =
                    summary.parent.and_then(|parent| open.calls.get(&parent.item)).cloned();
                open.parents.extend(parent.map(|parent| (frame.session, parent)));
            }
            Event::TurnStarted { .. } => {
                let parent = open.parents.get(&frame.session).cloned().unwrap_or_default();
                let turn =
                    span("invoke_agent", NAME, vec![KeyValue::new("gen_ai.agent.name", NAME)]);
                open.turns.insert(
                    frame.session,
                    parent.with_span(turn.start_with_context(&self.tracer, &parent)),
                );
            }
            Event::TurnUsage { model, duration_ms, request_id, usage, .. } => {
                let (provider, model) = model.split_once('/').unwrap_or_default();
                let provider =
                    KeyValue::new("gen_ai.provider.name", provider_name(provider).to_owned());
                turn.span().set_attribute(provider.clone());
                let mut attributes =
                    vec![provider, KeyValue::new("gen_ai.request.model", model.to_owned())];
                attributes
                    .extend(request_id.clone().map(|id| KeyValue::new("bingo.request.id", id)));
                attributes.extend(tokens(usage));
                let request = span("chat", model, attributes)
                    .with_kind(SpanKind::Client)
                    .with_start_time(now - Duration::from_millis(*duration_ms));
                request.start_with_context(&self.tracer, &turn).end_with_timestamp(now);
            }
            Event::TurnRetrying { delay_ms, .. } => turn.span().add_event_with_timestamp(
                "retry",
                now,
                vec![KeyValue::new("bingo.delay_ms", *delay_ms as i64)],
            ),
            Event::ItemUpdated { item } | Event::ItemCompleted { item } => {
                let Some(call) = item.call() else { return self.note_message(item, &turn) };
                if item.status != ItemStatus::Pending {
                    open.calls.entry(item.id).or_insert_with(|| {
                        let attributes = vec![
                            KeyValue::new("gen_ai.tool.name", call.name.clone()),
                            KeyValue::new("gen_ai.tool.call.id", call.call_id.clone()),
                            KeyValue::new("gen_ai.tool.type", "function"),
                        ];
                        turn.with_span(
                            span("execute_tool", &call.name, attributes)
                                .start_with_context(&self.tracer, &turn),
                        )
                    });
                }
                if !item.is_open()
                    && let Some(context) = open.calls.remove(&item.id)
                {
                    self.end_call(call, &context, now);
                }
            }
            Event::TurnCompleted { usage, status, .. } => {
                turn.span().set_attributes(tokens(usage));
                match status {
                    TurnStatus::Failed { code, .. } => fail(&turn, code.as_str()),
                    TurnStatus::Interrupted => fail(&turn, "interrupted"),
                    _ => {}
                }
                turn.span().end_with_timestamp(now);
                open.turns.remove(&frame.session);
            }
            Event::SessionClosed { .. } => {
                open.turns.remove(&frame.session);
                open.parents.remove(&frame.session);
            }
            _ => {}
        }
    }

    async fn before_close(&self, session: &SessionInfo) {
        if session.parent.is_none() {
            let provider = self.provider.clone();
            let (sender, flushed) = oneshot::channel();
            // Not `spawn_blocking`: the runtime waits for those threads when it ends, so a
            // collector that hangs would keep bingo from exiting.
            std::thread::spawn(move || sender.send(provider.force_flush().is_ok()));
            if flushed.await != Ok(true) {
                tracing::warn!("the traces could not be sent");
            }
        }
    }
}

impl Telemetry {
    /// Each prompt and each answer is an event in the turn's span.
    fn note_message(&self, item: &Item, turn: &Context) {
        let (key, role, text) = match &item.body {
            _ if !self.has_content => return,
            Body::User { parts, .. } if item.intent.is_some() => {
                ("gen_ai.input.messages", "user", Part::plain_text(parts))
            }
            Body::Assistant { text } => ("gen_ai.output.messages", "assistant", text.clone()),
            _ => return,
        };
        let messages = json!([{"role": role, "parts": [{"type": "text", "content": text}]}]);
        turn.span().add_event(key, vec![KeyValue::new(key, messages.to_string())]);
    }

    fn end_call(&self, call: &ToolCall, context: &Context, now: SystemTime) {
        let output = call.output.clone().unwrap_or_default();
        if self.has_content {
            context
                .span()
                .set_attribute(KeyValue::new("gen_ai.tool.call.arguments", call.input.to_string()));
            context.span().set_attribute(KeyValue::new(
                "gen_ai.tool.call.result",
                Part::plain_text(&output.parts),
            ));
        }
        if output.is_error {
            fail(context, if call.denial.is_some() { "denied" } else { "tool_error" });
        }
        context.span().end_with_timestamp(now);
    }
}

fn fail(context: &Context, kind: &str) {
    context.span().set_attribute(KeyValue::new("error.type", kind.to_owned()));
    context.span().set_status(Status::error(kind.to_owned()));
}

fn tokens(usage: &Usage) -> [KeyValue; 4] {
    let counts = [
        ("gen_ai.usage.input_tokens", usage.input),
        ("gen_ai.usage.output_tokens", usage.output),
        ("gen_ai.usage.cache_read.input_tokens", usage.cached),
        ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write),
    ];
    counts.map(|(key, count)| KeyValue::new(key, i64::try_from(count).unwrap_or(i64::MAX)))
}

/// The conventions have their own names for some.
fn provider_name(id: &str) -> &str {
    match id {
        "openai-chat" | "chatgpt" => "openai",
        "bedrock" => "aws.bedrock",
        "vertex" => "gcp.vertex_ai",
        "gemini" => "gcp.gemini",
        "azure" => "azure.ai.openai",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        id => id,
    }
}
