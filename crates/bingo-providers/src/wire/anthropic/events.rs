use std::borrow::Cow;
use std::collections::HashMap;

use bingo_sdk::{BlockKind, ModelError, Usage};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::failure;
use crate::wire::{Decoder, Reply, parse, text};

#[derive(Default)]
pub(in crate::wire) struct Events {
    /// By the wire's index. Blocks of other types, such as the service's own tools, are skipped.
    open: HashMap<u64, Open>,
    /// The input that was neither read from the cache nor written to it.
    fresh_input: u64,
}

enum Open {
    Text(Option<u32>),
    Thinking {
        block: Option<u32>,
        signature: String,
    },
    /// `whole` is an input that came with the block's start, as some gateways send it.
    Call {
        block: u32,
        whole: Option<String>,
    },
}

/// Only a delta is decoded into types. The other events are few.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, default, rename = "type")]
    kind: Cow<'a, str>,
    #[serde(default)]
    index: Value,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
}

impl Decoder for Events {
    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<(), ModelError> {
        let Event { kind, index, delta } = parse(data)?;
        let index = index.as_u64().unwrap_or_default();
        if let ("content_block_delta", Some(delta)) = (&*kind, delta) {
            return self.delta(index, delta, reply);
        }
        let event: Value = parse(data)?;
        match &*kind {
            "message_start" => self.count(&event["message"]["usage"], reply),
            "content_block_start" => self.start(index, &event["content_block"], reply),
            "content_block_stop" => self.stop(index, reply),
            "message_delta" => {
                self.count(&event["usage"], reply);
                match text(&event["delta"]["stop_reason"]) {
                    "" => {}
                    reason => reply.stop_with(reason)?,
                }
                let details = &event["delta"]["stop_details"];
                let said = [text(&details["category"]), text(&details["explanation"])];
                reply.explain(
                    &Vec::from_iter(said.into_iter().filter(|it| !it.is_empty())).join(": "),
                );
            }
            "message_stop" => {
                reply.stop_with(&kind)?;
                reply.over = true;
            }
            // The service holds each value of a call's input back until it is whole, and pings.
            "ping" if self.open.values().any(|open| matches!(open, Open::Call { .. })) => {
                reply.begin_hidden_work();
            }
            _ if kind == "error" || !event["error"].is_null() => {
                return Err(failure::from_event(&event));
            }
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    fn start(&mut self, index: u64, content: &Value, reply: &mut Reply) {
        reply.kept.block();
        reply.kept.json(content);
        let mut block = None;
        let open = match text(&content["type"]) {
            "text" => {
                reply.write(&mut block, BlockKind::Text, text(&content["text"]));
                Open::Text(block)
            }
            "thinking" => {
                reply.begin_hidden_work();
                reply.write(&mut block, BlockKind::Reasoning, text(&content["thinking"]));
                Open::Thinking { block, signature: text(&content["signature"]).into() }
            }
            "redacted_thinking" => {
                reply.begin_hidden_work();
                let block = reply.start(BlockKind::Reasoning);
                let fields = reply.author.bind(json!({"redacted": content["data"]}));
                return reply.end(Some(block), Some(fields));
            }
            "tool_use" => {
                let input = &content["input"];
                let given = input.as_object().is_some_and(|input| !input.is_empty());
                let block = reply.start_call(text(&content["id"]), text(&content["name"]));
                Open::Call { block, whole: given.then(|| input.to_string()) }
            }
            "web_search_tool_result" => return reply.searches.add(&content["content"]),
            _ => return,
        };
        self.open.insert(index, open);
    }

    fn delta(&mut self, index: u64, delta: &RawValue, reply: &mut Reply) -> Result<(), ModelError> {
        let Some(open) = self.open.get_mut(&index) else { return Ok(()) };
        let delta: Delta = parse(delta.get())?;
        match open {
            Open::Text(block) => {
                reply.write(block, BlockKind::Text, &delta.text.unwrap_or_default())
            }
            Open::Thinking { block, signature } => {
                reply.write(block, BlockKind::Reasoning, &delta.thinking.unwrap_or_default());
                let more = delta.signature.unwrap_or_default();
                reply.kept.text(&more);
                signature.push_str(&more);
            }
            Open::Call { block, whole } => {
                if let Some(more) = delta.partial_json.filter(|more| !more.is_empty()) {
                    *whole = None;
                    reply.delta(*block, &more);
                }
            }
        }
        Ok(())
    }

    fn stop(&mut self, index: u64, reply: &mut Reply) {
        match self.open.remove(&index) {
            Some(Open::Thinking { block, signature }) if !signature.is_empty() => {
                let block = block.unwrap_or_else(|| reply.start(BlockKind::Reasoning));
                let fields = reply.author.bind(json!({"signature": signature}));
                reply.end(Some(block), Some(fields));
            }
            Some(Open::Text(block) | Open::Thinking { block, .. }) => reply.end(block, None),
            Some(Open::Call { block, whole }) => {
                reply.delta(block, &whole.unwrap_or_default());
                reply.end(Some(block), None);
            }
            None => {}
        }
    }

    /// Counts are cumulative: one that is present replaces the one before.
    fn count(&mut self, counts: &Value, reply: &mut Reply) {
        if !counts.is_object() {
            return;
        }
        let usage = reply.usage.get_or_insert_with(Usage::default);
        for (field, count) in [
            (&mut self.fresh_input, &counts["input_tokens"]),
            (&mut usage.cached, &counts["cache_read_input_tokens"]),
            (&mut usage.cache_write, &counts["cache_creation_input_tokens"]),
            (&mut usage.output, &counts["output_tokens"]),
            (&mut usage.reasoning, &counts["output_tokens_details"]["thinking_tokens"]),
        ] {
            *field = count.as_u64().unwrap_or(*field);
        }
        usage.input =
            self.fresh_input.saturating_add(usage.cached).saturating_add(usage.cache_write);
    }
}
