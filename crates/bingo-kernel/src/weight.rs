//! About how much memory a frame holds, for the buffers that are bounded in bytes.
//!
//! Every frame is weighed, so the parts that can be large are measured without being encoded.

use bingo_sdk::limits::encoded_len;
use bingo_sdk::{BlockKind, Body, Event, Frame, Item, ModelEvent};
use serde_json::Value;

pub(crate) fn weight(frame: &Frame) -> usize {
    let content = match &frame.event {
        Event::ItemDelta { data, .. } | Event::TextStored { data, .. } => data.len(),
        event => event.item().map_or_else(|| encoded_len(event), |item| of_item(item)),
    };
    size_of::<Frame>() + content
}

fn of_item(item: &Item) -> usize {
    let body = match &item.body {
        Body::Assistant { text } | Body::Reasoning { text } => text.len(),
        Body::ToolCall(call) => {
            let rest = (&call.output, &call.effects, &call.files, &call.changed, &call.uncertain);
            of_json(&call.input) + encoded_len(&rest)
        }
        body => encoded_len(body),
    };
    size_of::<Item>() + body + item.meta.values().map(of_json).sum::<usize>()
}

fn of_json(json: &Value) -> usize {
    let content = match json {
        Value::String(text) => text.len(),
        Value::Array(values) => values.iter().map(of_json).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + of_json(value)).sum(),
        _ => 0,
    };
    size_of::<Value>() + content
}

pub(crate) fn event_weight(event: &ModelEvent) -> usize {
    let content = match event {
        ModelEvent::Start { kind: BlockKind::ToolInput { call_id, name }, .. } => {
            call_id.len() + name.len()
        }
        ModelEvent::Delta { data, .. } => data.len(),
        ModelEvent::End { meta, .. } => encoded_len(meta),
        _ => 0,
    };
    size_of::<ModelEvent>() + content
}
