//! A history in the shape that providers need, and how items become one.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Body, InterruptReason, Item, ItemStatus, Meta, Origin, Part, ToolCall, ToolOutput};

/// Two messages of one role may be neighbours. Merging them would change an earlier request.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Message {
    /// An input or a note. It is never empty.
    User(Vec<Part>),
    /// One round. It has a text or a call, and never ends in reasoning.
    Assistant(Vec<Block>),
}

/// A piece of what the model said in one round.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "the names say the rest")]
pub enum Block {
    /// What it said to the user. It is never blank.
    Text { text: String, meta: Meta },
    /// The text may be empty when `meta` holds the reasoning in sealed form.
    Reasoning { text: String, meta: Meta },
    /// A tool that it called, and what that gave.
    Call(Exchange),
}

/// A call together with its result, so that no history can hold one without the other.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Exchange {
    /// Unique in the history, but in the form of whichever provider made it.
    pub id: String,
    /// One to 64 of `A-Z`, `a-z`, `0-9`, `_` and `-`.
    pub name: String,
    /// Empty if what the model sent was no object.
    pub input: Map<String, Value>,
    /// What the provider gave with the call, such as a signature.
    pub meta: Meta,
    /// Never empty.
    pub result: Vec<Part>,
    /// The call failed, was denied or was cut short.
    pub is_error: bool,
}

pub(crate) fn render<'a>(
    summary: Option<&str>,
    items: impl Iterator<Item = &'a Arc<Item>>,
) -> Vec<Message> {
    let mut messages = Vec::new();
    if let Some(summary) = summary {
        let lead = "The conversation so far was summarised to make room. Carry on from it.";
        messages.push(Message::User(vec![note("summary", &format!("{lead}\n\n{summary}"))]));
    }
    let mut call_ids = HashSet::new();
    let mut round = None;
    for item in items {
        let Some(block) = block(item, &mut call_ids) else {
            let parts = user_parts(item);
            if !parts.is_empty() {
                messages.push(Message::User(parts));
            }
            continue;
        };
        let same_round = round.replace((item.turn, item.round)) == Some((item.turn, item.round));
        match messages.last_mut() {
            Some(Message::Assistant(blocks)) if same_round => blocks.push(block),
            _ => messages.push(Message::Assistant(vec![block])),
        }
    }
    messages.retain_mut(|message| {
        let Message::Assistant(blocks) = message else { return true };
        while blocks.pop_if(|block| matches!(block, Block::Reasoning { .. })).is_some() {}
        !blocks.is_empty()
    });
    if let Some(Message::Assistant(_)) = messages.first() {
        messages.insert(0, Message::User(vec![note("bingo", "The session begins.")]));
    }
    messages
}

fn block(item: &Item, call_ids: &mut HashSet<String>) -> Option<Block> {
    let meta = item.meta.clone();
    match &item.body {
        Body::Assistant { text } if !text.trim().is_empty() => {
            Some(Block::Text { text: text.clone(), meta })
        }
        Body::Reasoning { text } => Some(Block::Reasoning { text: text.clone(), meta }),
        Body::ToolCall(call) if call.origin.is_none() => {
            // Some servers number their calls from zero in every response.
            let unique = !call.call_id.is_empty() && call_ids.insert(call.call_id.clone());
            let ToolOutput { parts: result, is_error, .. } = result(item, call);
            Some(Block::Call(Exchange {
                id: if unique { call.call_id.clone() } else { item.id.to_string() },
                name: tool_name(&call.name),
                input: call.input.as_object().cloned().unwrap_or_default(),
                meta,
                result,
                is_error,
            }))
        }
        _ => None,
    }
}

fn user_parts(item: &Item) -> Vec<Part> {
    match &item.body {
        Body::User { parts, origin } => {
            let from = |part: Part| match (speaker(origin), part) {
                (Some(speaker), Part::Text { text }) => note(&speaker, &text),
                (_, part) => part,
            };
            usable(parts).map(from).collect()
        }
        Body::ToolCall(call) => {
            let who = call.origin.as_ref().and_then(speaker).unwrap_or_else(|| "The user".into());
            let lead = format!("{who} ran {} {}. Its result follows.", call.name, call.input);
            [note("bingo", &lead)].into_iter().chain(result(item, call).parts).collect()
        }
        Body::Interruption { reason } => {
            let text = match reason {
                InterruptReason::User => "The user interrupted that turn.",
                _ => "That turn was interrupted because bingo stopped.",
            };
            vec![note("bingo", text)]
        }
        _ => Vec::new(),
    }
}

/// Who a note is from. The user's own words are no note.
fn speaker(origin: &Origin) -> Option<String> {
    match origin {
        Origin::User { .. } => None,
        Origin::Agent { name } => Some(format!("agent {name}")),
        Origin::Tool { name } => Some(format!("tool {name}")),
        Origin::Proactive { name, .. } => Some(format!("rule {name}")),
        Origin::Plugin { .. } | Origin::System { .. } | Origin::Unknown(_) => Some("bingo".into()),
    }
}

fn note(from: &str, text: &str) -> Part {
    Part::text(format!("<note from={}>\n{text}\n</note>", Value::from(from)))
}

fn result(item: &Item, call: &ToolCall) -> ToolOutput {
    let Some(output) = &call.output else { return ToolOutput::cut_short(&item.status) };
    let mut parts: Vec<Part> = usable(&output.parts).collect();
    if parts.is_empty() {
        parts.push(Part::text("(no output)"));
    }
    ToolOutput { parts, is_error: output.is_error, ..ToolOutput::default() }
}

impl ToolOutput {
    /// The result of a call that still had `status` when its process ended.
    #[doc(hidden)]
    pub fn cut_short(status: &ItemStatus) -> Self {
        Self::error(match status {
            ItemStatus::Pending => "This call was not run: its turn ended before it started.",
            _ => {
                "Interrupted, outcome unknown: bingo stopped while this call was running. \
                 Check what it did before you run it again."
            }
        })
    }
}

fn usable(parts: &[Part]) -> impl Iterator<Item = Part> {
    let is_usable = |part: &&Part| match part {
        Part::Text { text } => !text.trim().is_empty(),
        Part::Image { .. } => true,
        Part::Unknown(_) => false,
    };
    parts.iter().filter(is_usable).cloned()
}

/// A model may make up a name that its own provider refuses in a history.
fn tool_name(name: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "_".into() } else { name.chars().take(64).map(allowed).collect() }
}
