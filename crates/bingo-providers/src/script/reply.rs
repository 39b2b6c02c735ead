//! One reply of a script.

use std::collections::BTreeMap;
use std::time::Duration;

use bingo_sdk::{
    Block, BlockKind, Finish, FinishReason, Meta, ModelError, ModelEvent, ModelStream, Usage,
};
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;

use crate::failure;
use crate::wire::{finish_reason, with_calls};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a reply")]
pub(super) struct Reply {
    /// It is only for sessions whose first message holds this text.
    pub(super) when: Option<String>,
    text: String,
    reasoning: String,
    tools: Vec<Call>,
    chunks: usize,
    delay_ms: f64,
    usage: Option<Counts>,
    finish: Option<String>,
    status: Option<u16>,
    body: Option<Value>,
    headers: BTreeMap<String, Value>,
    cut_after: Option<usize>,
    stall_after: Option<usize>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    name: String,
    /// A string is sent as it is, valid or not.
    input: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Counts {
    input: u64,
    output: u64,
    reasoning: u64,
    cached: u64,
}

impl Reply {
    /// Whether playing it leaves a round in the history.
    pub(super) fn is_kept(&self) -> bool {
        let fails = self.status.is_some() || self.cut_after.or(self.stall_after).is_some();
        !(fails || self.text.trim().is_empty() && self.tools.is_empty())
    }

    /// Whether a round of the history looks like this reply.
    pub(super) fn gave(&self, blocks: &[Block]) -> bool {
        let mut said = String::new();
        let mut calls = Vec::new();
        for block in blocks {
            match block {
                Block::Text { text, .. } => said.push_str(text),
                Block::Call(call) => calls.push(call),
                Block::Reasoning { .. } => {}
            }
        }
        said.trim() == self.text.trim()
            && calls.len() == self.tools.len()
            && self.tools.iter().zip(calls).all(|(own, call)| {
                let input = own.input.as_ref().and_then(Value::as_object);
                own.name == call.name && input.is_none_or(|input| *input == call.input)
            })
    }

    /// `place` keeps the ids of its calls apart from those of other replies.
    pub(super) fn play(&self, place: usize) -> ModelStream {
        if let Some(status) = self.status {
            return stream::iter([Err(self.refusal(status))]).boxed();
        }
        let (mut reads, mut rest) = self.deltas(place);
        let ending: ModelStream = match (self.cut_after, self.stall_after) {
            (Some(_), _) => {
                let cut = ModelError::transient("script: the reply was cut off, as scripted");
                stream::iter([Err(cut)]).boxed()
            }
            (None, Some(_)) => stream::pending().boxed(),
            (None, None) => {
                let last = self.finish().map(|finish| {
                    rest.push(ModelEvent::Finish(finish));
                    rest
                });
                stream::iter([last]).boxed()
            }
        };
        reads.truncate(self.cut_after.or(self.stall_after).unwrap_or(usize::MAX));
        let pause = Duration::try_from_secs_f64(self.delay_ms / 1e3).unwrap_or_default();
        let deltas = stream::iter(reads).enumerate().then(move |(at, read)| async move {
            if at == 0 || pause.is_zero() {
                // A socket would make a long reply give way to other tasks now and then.
                tokio::task::coop::consume_budget().await;
            } else {
                tokio::time::sleep(pause).await;
            }
            Ok(read)
        });
        deltas.chain(ending).boxed()
    }

    /// A read for each delta, and then the events that close the last block.
    fn deltas(&self, place: usize) -> (Vec<Vec<ModelEvent>>, Vec<ModelEvent>) {
        let prose = [
            (BlockKind::Reasoning, self.reasoning.clone(), 1),
            (BlockKind::Text, self.text.clone(), self.chunks),
        ];
        let calls = self.tools.iter().enumerate().map(|(at, Call { name, input })| {
            let call_id = format!("call_{place}_{at}");
            let name = name.clone();
            let input = input.as_ref().map_or_else(|| "{}".into(), verbatim);
            (BlockKind::ToolInput { call_id, name }, input, 2)
        });
        let blocks = prose.into_iter().filter(|(_, text, _)| !text.is_empty()).chain(calls);

        let mut reads = Vec::new();
        let mut events = Vec::new();
        for (block, (kind, text, parts)) in (0..).zip(blocks) {
            events.push(ModelEvent::Start { block, kind });
            for data in divide(&text, parts) {
                events.push(ModelEvent::Delta { block, data });
                reads.push(std::mem::take(&mut events));
            }
            events.push(ModelEvent::End { block, meta: Meta::new() });
        }
        (reads, events)
    }

    fn finish(&self) -> Result<Finish, ModelError> {
        let reason = finish_reason(self.finish.as_deref().unwrap_or("stop"))?;
        let reason = with_calls(reason, !self.tools.is_empty());
        let usual = if reason == FinishReason::ToolCalls { "tool_calls" } else { "stop" };
        let usage = self.usage.map(|Counts { input, output, reasoning, cached }| Usage {
            input,
            output,
            reasoning,
            cached,
            ..Usage::default()
        });
        Ok(Finish::new(reason, self.finish.clone().unwrap_or(usual.into())).with_usage(usage))
    }

    fn refusal(&self, status: u16) -> ModelError {
        let headers = self
            .headers
            .iter()
            .filter_map(|(name, value)| Some((name.parse().ok()?, verbatim(value).parse().ok()?)));
        let body = self.body.as_ref().map_or_else(|| "as scripted".into(), verbatim);
        let mut failure = failure::from_response(status, &headers.collect(), &body);
        failure.error.message = format!("script: {}", failure::tidy(&failure.error.message, &[]));
        failure
    }
}

fn verbatim(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Cuts `text` into even parts, with at least one character in each.
fn divide(text: &str, parts: usize) -> Vec<String> {
    let len = text.chars().count();
    let mut chars = text.chars();
    let parts = parts.max(1).min(len);
    let size = |part: usize| len * (part + 1) / parts - len * part / parts;
    (0..parts).map(|part| chars.by_ref().take(size(part)).collect()).collect()
}
