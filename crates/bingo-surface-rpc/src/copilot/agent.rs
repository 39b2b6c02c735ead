//! One agent's rounds, replies and calls. What Copilot calls a turn is one round.

use std::collections::HashMap;

use bingo_sdk::{Body, DeltaKind, Event, Item, ItemId, ItemStatus, Origin, Part, ToolCall};
use serde_json::{Value, json};

use super::envelope::{Drafts, uuid};

#[derive(Default)]
pub(super) struct Agent {
    rounds: u64,
    is_in_round: bool,
    /// It is told whole once its request has ended, since a retry may drop it until then.
    reply: Option<Reply>,
    calls: HashMap<ItemId, Call>,
    /// The items that the model is sent.
    messages: Vec<ItemId>,
    /// The data of the latest compaction that took effect.
    pub(super) compacted: Value,
}

#[derive(Default)]
struct Reply {
    id: String,
    text: String,
    reasoning: Vec<Value>,
    requests: Vec<Value>,
    /// The bytes of each item that deltas have brought.
    streamed: HashMap<ItemId, usize>,
}

struct Call {
    call: ToolCall,
    is_started: bool,
    is_external: bool,
}

impl Agent {
    pub(super) fn call_id(&self, item: ItemId) -> Option<&str> {
        Some(&self.calls.get(&item)?.call.call_id)
    }

    pub(super) fn apply(&mut self, event: &Event, out: &mut Drafts) {
        match event {
            Event::ItemStarted { item } => self.started(item, out),
            Event::ItemUpdated { item } => self.start_call(item.id, out),
            Event::ItemCompleted { item } => self.completed(item, out),
            Event::ItemDelta { item, kind, offset, data } => {
                self.delta(*item, kind, *offset, data, out);
            }
            Event::TurnRetrying { dropped, .. } => {
                self.calls.retain(|id, _| !dropped.contains(id));
                self.messages.retain(|id| !dropped.contains(id));
                self.reply = self.reply.take().map(|_| Reply::default());
            }
            Event::TurnUsage { model, duration_ms, usage, context, request_id, .. } => {
                self.reply(None, out);
                let spent = json!({
                    "model": model.split_once('/').map_or(model.as_str(), |(_, name)| name),
                    "inputTokens": usage.input, "outputTokens": usage.output,
                    "reasoningTokens": usage.reasoning, "cacheReadTokens": usage.cached,
                    "cacheWriteTokens": usage.cache_write, "duration": duration_ms,
                    "providerCallId": request_id,
                });
                out.ephemeral("assistant.usage", spent);
                self.tell_reply(out);
                let window = json!({
                    "tokenLimit": context.window, "currentTokens": context.used,
                    "messagesLength": self.messages.len(),
                });
                out.ephemeral("session.usage_info", window);
            }
            Event::TurnCompleted { .. } => self.end_round(out),
            Event::Compacted { boundary, kept, summary, tokens_before, tokens_after, .. } => {
                let before = self.messages.len();
                self.messages.retain(|id| id > boundary || kept.contains(id));
                self.compacted = json!({
                    "success": true, "summaryContent": summary,
                    "preCompactionTokens": tokens_before, "postCompactionTokens": tokens_after,
                    "tokensRemoved": tokens_before.saturating_sub(*tokens_after),
                    "messagesRemoved": before - self.messages.len(),
                });
            }
            Event::Redone { items, .. } => self.messages.extend(items.iter().map(|item| item.id)),
            Event::Rewound { dropped, .. } => self.messages.retain(|id| !dropped.contains(id)),
            _ => {}
        }
    }

    pub(super) fn hand_over(&mut self, item: ItemId, session: &str, out: &mut Drafts) {
        let Some(Call { call, is_external, .. }) = self.calls.get_mut(&item) else { return };
        *is_external = true;
        let request = json!({
            "requestId": item, "sessionId": session, "toolCallId": call.call_id,
            "toolName": call.name, "arguments": call.input,
        });
        out.durable("external_tool.requested", request);
    }

    fn started(&mut self, item: &Item, out: &mut Drafts) {
        match &item.body {
            Body::Assistant { .. } | Body::Reasoning { .. } => {
                self.reply(Some(item.id), out);
            }
            Body::ToolCall(call) => {
                if call.origin.is_none() {
                    self.reply(Some(item.id), out).requests.push(json!({
                        "toolCallId": call.call_id, "name": call.name, "arguments": call.input,
                        "type": "function",
                    }));
                }
                let call = Call { call: (**call).clone(), is_started: false, is_external: false };
                self.calls.insert(item.id, call);
            }
            Body::Compaction { .. } => {
                self.end_round(out);
                out.durable("session.compaction_start", json!({}));
            }
            _ => {}
        }
    }

    fn completed(&mut self, item: &Item, out: &mut Drafts) {
        match &item.body {
            Body::User { origin: Origin::System { .. }, .. } => {}
            Body::User { parts, origin } => {
                self.end_round(out);
                let source = (!matches!(origin, Origin::User { .. })).then_some("system");
                let content = Part::plain_text(parts);
                let data = json!({"content": content, "messageId": item.intent, "source": source});
                out.durable("user.message", data);
            }
            Body::Assistant { text } => self.reply(Some(item.id), out).text.push_str(text),
            Body::Reasoning { text } if !text.is_empty() => {
                let data = json!({"reasoningId": item.id, "content": text});
                return self.reply(Some(item.id), out).reasoning.push(data);
            }
            Body::ToolCall(call) => self.end_call(item, call, out),
            Body::Compaction { error, .. } => {
                let data = match item.status {
                    ItemStatus::Completed => self.compacted.clone(),
                    _ => json!({"success": false, "error": error}),
                };
                return out.durable("session.compaction_complete", data);
            }
            _ => return,
        }
        self.messages.push(item.id);
    }

    fn delta(&mut self, id: ItemId, kind: &DeltaKind, offset: usize, data: &str, out: &mut Drafts) {
        let Some(reply) = self.reply.as_mut().filter(|_| *kind != DeltaKind::Tail) else { return };
        // A subscription that has caught up starts again with the whole text.
        let streamed = reply.streamed.entry(id).or_default();
        let new = data.get(streamed.saturating_sub(offset)..).unwrap_or_default();
        if new.is_empty() {
            return;
        }
        *streamed = offset + data.len();
        let (name, delta) = match kind {
            DeltaKind::Reasoning => {
                ("assistant.reasoning_delta", json!({"reasoningId": id, "deltaContent": new}))
            }
            _ => ("assistant.message_delta", json!({"messageId": reply.id, "deltaContent": new})),
        };
        out.ephemeral(name, delta);
        let total: usize = reply.streamed.values().sum();
        out.ephemeral("assistant.streaming_delta", json!({"totalResponseSizeBytes": total}));
    }

    /// The reply being written. A new one begins a round, and is named after its first item.
    fn reply(&mut self, item: Option<ItemId>, out: &mut Drafts) -> &mut Reply {
        if self.reply.is_none() {
            self.end_round(out);
            self.is_in_round = true;
            out.durable("assistant.turn_start", json!({"turnId": self.rounds.to_string()}));
        }
        let reply = self.reply.get_or_insert_default();
        if reply.id.is_empty() {
            reply.id = uuid(&format!("{}/{}/{item:?}", out.agent, self.rounds));
        }
        reply
    }

    fn tell_reply(&mut self, out: &mut Drafts) {
        let Some(reply) = self.reply.take().filter(|reply| !reply.id.is_empty()) else { return };
        for data in reply.reasoning {
            out.durable("assistant.reasoning", data);
        }
        let message = json!({
            "messageId": reply.id, "content": reply.text, "toolRequests": reply.requests,
            "turnId": self.rounds.to_string(),
        });
        out.durable("assistant.message", message);
    }

    fn end_round(&mut self, out: &mut Drafts) {
        self.tell_reply(out);
        if std::mem::take(&mut self.is_in_round) {
            out.durable("assistant.turn_end", json!({"turnId": self.rounds.to_string()}));
            self.rounds += 1;
        }
    }

    pub(super) fn start_call(&mut self, item: ItemId, out: &mut Drafts) {
        let Some(Call { call, is_started, .. }) = self.calls.get_mut(&item) else { return };
        if *is_started {
            return;
        }
        *is_started = true;
        let data =
            json!({"toolCallId": call.call_id, "toolName": call.name, "arguments": call.input});
        let intent = json!({"intent": one_line(call)});
        self.tell_reply(out);
        out.once_for(item, "tool.execution_start", data);
        out.ephemeral("assistant.intent", intent);
    }

    fn end_call(&mut self, item: &Item, call: &ToolCall, out: &mut Drafts) {
        self.start_call(item.id, out);
        if self.calls.remove(&item.id).is_some_and(|call| call.is_external) {
            out.durable("external_tool.completed", json!({"requestId": item.id}));
        }
        let text = call.output.as_ref().map(|it| Part::plain_text(&it.parts)).unwrap_or_default();
        let data = match item.status {
            ItemStatus::Completed => {
                json!({"toolCallId": call.call_id, "success": true, "result": {"content": text}})
            }
            _ => json!({"toolCallId": call.call_id, "success": false, "error": {"message": text}}),
        };
        out.durable("tool.execution_complete", data);
    }
}

/// The tool's name and the start of its subject.
fn one_line(call: &ToolCall) -> String {
    let label = call.label();
    let subject = label.subject.trim().lines().next().unwrap_or_default();
    format!("{} {subject:.100}", call.name).trim_end().to_owned()
}
