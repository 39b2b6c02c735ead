use std::borrow::Cow;

use bingo_sdk::{BlockKind, FinishReason, ModelError, Usage};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::failure;
use crate::wire::finish::stopped_with;
use crate::wire::{Decoder, Reply, count, finish_reason, parse, text};

#[derive(Default)]
pub(in crate::wire) struct Events {
    open: Vec<Open>,
}

/// An output item that has been added and is not done.
struct Open {
    index: Option<u64>,
    id: String,
    block: Option<u32>,
    /// Which part of a reasoning summary `block` holds.
    part: u64,
    streamed: bool,
}

/// Only a delta is decoded into types. The other events are few.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, default, rename = "type")]
    kind: Cow<'a, str>,
    output_index: Option<u64>,
    item_id: Option<String>,
    summary_index: Option<u64>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    #[serde(default)]
    item: Value,
    #[serde(default)]
    error: Value,
    response: Option<Outcome>,
}

/// Leaves out the echo of the request and of the whole output.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    status: Value,
    usage: Value,
    error: Value,
    incomplete_details: Value,
}

impl Outcome {
    /// Why the response ended. One that is incomplete is never taken for whole.
    fn reason<'a>(&'a self, event: &'a str) -> Result<&'a str, ModelError> {
        let status = match text(&self.status) {
            own @ ("incomplete" | "failed" | "cancelled") => own,
            _ => event,
        };
        let reason = self.incomplete_details["reason"].as_str().unwrap_or(status);
        match finish_reason(reason)? {
            FinishReason::Length | FinishReason::Refusal => Ok(reason),
            _ if status == "completed" => Ok(reason),
            _ => Err(stopped_with(reason)),
        }
    }
}

impl Decoder for Events {
    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<(), ModelError> {
        let event: Event<'_> = parse(data)?;
        match event.kind.strip_prefix("response.").unwrap_or(&event.kind) {
            "output_text.delta" => self.delta(&event, Some(BlockKind::Text), reply)?,
            "refusal.delta" => {
                reply.refused = true;
                self.delta(&event, Some(BlockKind::Text), reply)?;
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.delta(&event, Some(BlockKind::Reasoning), reply)?;
            }
            // The reasoning goes on between the parts of its summary.
            "reasoning_summary_text.done" | "reasoning_summary_part.done" => {
                reply.begin_hidden_work();
            }
            "function_call_arguments.delta" => self.delta(&event, None, reply)?,
            "output_item.added" => self.open.push(Open::new(&event, reply)),
            "output_item.done" => {
                let open = match self.find(event.output_index, text(&event.item["id"])) {
                    Some(at) => self.open.remove(at),
                    None => Open::new(&event, reply),
                };
                open.end(event.item, reply);
            }
            status @ ("completed" | "incomplete") => {
                let outcome = event.response.unwrap_or_default();
                reply.stop_with(outcome.reason(status)?)?;
                reply.usage = usage(&outcome.usage);
                reply.over = true;
            }
            "failed" => {
                return Err(match event.response.unwrap_or_default().error {
                    Value::Null => ModelError::transient("the response failed"),
                    error => failure::from_event(&error),
                });
            }
            kind if kind == "error" || !event.error.is_null() => {
                return Err(failure::from_event(&parse(data)?));
            }
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    /// Compatible servers may leave out the index, and gateways may change the id.
    fn find(&self, index: Option<u64>, id: &str) -> Option<usize> {
        self.open.iter().rposition(|open| match index.zip(open.index) {
            Some((index, own)) => index == own,
            None => id.is_empty() || open.id.is_empty() || open.id == id,
        })
    }

    /// `kind` is of the block that the delta may have to start. A call's has started already.
    fn delta(
        &mut self,
        event: &Event<'_>,
        kind: Option<BlockKind>,
        reply: &mut Reply,
    ) -> Result<(), ModelError> {
        let at = self.find(event.output_index, event.item_id.as_deref().unwrap_or_default());
        let (Some(at), Some(delta)) = (at, event.delta) else { return Ok(()) };
        let open = &mut self.open[at];
        let more = parse::<String>(delta.get())?;
        open.streamed |= !more.is_empty();
        // Each part of a summary opens with a heading, so it gets a block of its own.
        if let Some(part) = event.summary_index.filter(|part| *part != open.part) {
            open.part = part;
            reply.end(open.block.take(), None);
        }
        match (kind, open.block) {
            (Some(kind), _) => reply.write(&mut open.block, kind, &more),
            (None, Some(block)) => reply.delta(block, &more),
            (None, None) => {}
        }
        Ok(())
    }
}

impl Open {
    fn new(Event { item, output_index, .. }: &Event<'_>, reply: &mut Reply) -> Self {
        reply.kept.block();
        for name in ["id", "call_id", "name"] {
            reply.kept.text(text(&item[name]));
        }
        if item["type"] == "reasoning" {
            reply.begin_hidden_work();
        }
        let block = (item["type"] == "function_call")
            .then(|| reply.start_call(text(&item["call_id"]), text(&item["name"])));
        Self { index: *output_index, id: text(&item["id"]).into(), block, part: 0, streamed: false }
    }

    /// What a server did not stream is taken from the finished item.
    fn end(mut self, mut item: Value, reply: &mut Reply) {
        if item["type"] == "web_search_call" {
            return reply.searches.add(&item["action"]["sources"]);
        }
        for part in item["content"].as_array().into_iter().flatten() {
            reply.searches.cite(&part["annotations"]);
        }
        let kind = if item["type"] == "reasoning" { BlockKind::Reasoning } else { BlockKind::Text };
        match (text(&item["type"]), self.block) {
            _ if self.streamed => {}
            ("function_call", Some(block)) => reply.delta(block, text(&item["arguments"])),
            ("message" | "reasoning", _) => {
                let lists = [&item["summary"], &item["content"]];
                for part in lists.into_iter().filter_map(Value::as_array).flatten() {
                    reply.refused |= part["type"] == "refusal";
                    let said = text(part.get("text").unwrap_or(&part["refusal"]));
                    reply.write(&mut self.block, kind.clone(), said);
                }
            }
            _ => {}
        }
        let fields = if kind == BlockKind::Text {
            let kept = ["id", "phase"].into_iter().filter(|name| item[name].is_string());
            Some(Value::Object(kept.map(|name| (name.into(), item[name].clone())).collect()))
        } else if text(&item["encrypted_content"]).is_empty() && item["content"][0].is_null() {
            // A bare id would name something that the service was told not to store.
            None
        } else {
            self.block.get_or_insert_with(|| reply.start(BlockKind::Reasoning));
            // The service sends this field but does not take it back.
            if let Some(fields) = item.as_object_mut() {
                fields.shift_remove("status");
            }
            Some(json!({"item": item}))
        };
        if let Some(fields) = &fields {
            reply.kept.json(fields);
        }
        reply.end(self.block, fields);
    }
}

fn usage(counts: &Value) -> Option<Usage> {
    counts.is_object().then(|| Usage {
        input: count(&counts["input_tokens"]),
        output: count(&counts["output_tokens"]),
        cached: count(&counts["input_tokens_details"]["cached_tokens"]),
        cache_write: count(&counts["input_tokens_details"]["cache_write_tokens"]),
        reasoning: count(&counts["output_tokens_details"]["reasoning_tokens"]),
        ..Usage::default()
    })
}
