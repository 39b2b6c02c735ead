use std::borrow::Cow;
use std::ops::Not;

use bingo_sdk::{Block, Effort, Message, Part};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::config::Thinking;
use crate::wire::Prompt;
use crate::wire::prompt::{CallIds, LateTools, Piece, is_plain};

/// The wire requires a cap, also for a model of which nothing is known.
const DEFAULT_MAX_TOKENS: u64 = 16_384;
const LEAST_BUDGET: u64 = 1024;
const LONGEST_ID: usize = 64;

#[derive(Serialize)]
struct MessagesRequest<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_version: Option<&'static str>,
    max_tokens: u64,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Marked<'a>>,
    messages: Vec<Turn<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
    #[serde(skip_serializing_if = "Not::not")]
    defer_loading: bool,
}

#[derive(Serialize)]
struct Turn<'a> {
    role: &'static str,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Ephemeral>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
struct Ephemeral {}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text { text: &'a str },
    Image { source: Source<'a> },
    Thinking { thinking: &'a str, signature: &'a str },
    RedactedThinking { data: &'a str },
    ToolUse { id: Cow<'a, str>, name: &'a str, input: &'a Map<String, Value> },
    ToolReference { tool_name: &'a str },
    ToolResult { tool_use_id: Cow<'a, str>, content: Vec<Content<'a>>, is_error: bool },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

pub(in crate::wire) fn request(prompt: &Prompt) -> impl Serialize {
    let max_tokens = prompt.model.max_output.map_or(DEFAULT_MAX_TOKENS, u64::from);
    let (thinking, output_config) = thinking(prompt, max_tokens);
    let tools = prompt.tools().into_iter().map(|tool| Tool {
        name: &tool.name,
        description: &tool.description,
        input_schema: &tool.input_schema,
        defer_loading: prompt.place_of(tool).is_some(),
    });
    let system = Some(&prompt.system)
        .filter(|text| !text.trim().is_empty())
        .map(|text| Marked { content: Content::Text { text }, cache_control: Some(Ephemeral {}) });
    let mut messages = turns(prompt);
    mark_for_the_cache(&mut messages);
    MessagesRequest {
        model: (!prompt.is_for_vertex).then_some(&prompt.author.model),
        anthropic_version: prompt.is_for_vertex.then_some("vertex-2023-10-16"),
        max_tokens,
        stream: true,
        thinking,
        output_config,
        tools: tools.collect(),
        system: system.into_iter().collect(),
        messages,
    }
}

pub(in crate::wire) fn search_tool() -> Value {
    json!({"type": "web_search_20250305", "name": "web_search", "max_uses": 5})
}

/// The `thinking` and `output_config` fields.
fn thinking(prompt: &Prompt, max_tokens: u64) -> (Option<Value>, Option<Value>) {
    let adaptive = Some(json!({"type": "adaptive", "display": "summarized"}));
    match (prompt.model.thinking, &prompt.effort) {
        (Some(Thinking::Budget), Some(effort)) => {
            let wanted = match effort {
                Effort::None => 0,
                Effort::Minimal => LEAST_BUDGET,
                Effort::Low => 4096,
                Effort::Medium => 8192,
                Effort::High => 16_384,
                _ => 32_000,
            };
            // The budget counts towards the cap, and the answer needs room too.
            let budget = wanted.min(max_tokens / 2);
            let enabled = json!({"type": "enabled", "budget_tokens": budget});
            ((budget >= LEAST_BUDGET).then_some(enabled), None)
        }
        // Current models refuse to have thinking turned off.
        (_, Some(Effort::None | Effort::Minimal)) => (adaptive, Some(json!({"effort": "low"}))),
        (_, Some(effort)) => (adaptive, Some(json!({"effort": effort}))),
        (Some(Thinking::Always), None) => (adaptive, None),
        (_, None) => (None, None),
    }
}

fn turns(prompt: &Prompt) -> Vec<Turn<'_>> {
    let mut turns = Vec::new();
    let mut ids = CallIds::default();
    let late = prompt.late_tools();
    for message in &prompt.messages {
        let (said, heard) = match message {
            Message::User(parts) => (Vec::new(), contents(prompt, parts)),
            Message::Assistant(blocks) => round(prompt, blocks, &mut ids, &late),
        };
        for (role, content) in [("assistant", said), ("user", heard)] {
            if !content.is_empty() {
                let unmarked = |content| Marked { content, cache_control: None };
                turns.push(Turn { role, content: content.into_iter().map(unmarked).collect() });
            }
        }
    }
    turns
}

/// What the model said in one round, and the results of its calls.
fn round<'a>(
    prompt: &'a Prompt,
    blocks: &'a [Block],
    ids: &mut CallIds<'a>,
    late: &LateTools<'a>,
) -> (Vec<Content<'a>>, Vec<Content<'a>>) {
    let mut said = Vec::new();
    let mut results = Vec::new();
    let mut signed = false;
    for block in blocks {
        match block {
            Block::Text { text, .. } => said.push(Content::Text { text }),
            Block::Reasoning { text, meta } => {
                let Some(fields) = prompt.author.open_bound(meta) else { continue };
                signed = true;
                if let Some(signature) = fields["signature"].as_str() {
                    said.push(Content::Thinking { thinking: text, signature });
                } else if let Some(data) = fields["redacted"].as_str() {
                    said.push(Content::RedactedThinking { data });
                }
            }
            Block::Call(call) => {
                let id = ids.next(&call.id, is_plain(&call.id, LONGEST_ID));
                results.push(Content::ToolResult {
                    tool_use_id: id.clone(),
                    content: match late.get(&*call.id) {
                        Some(tools) => tools
                            .iter()
                            .map(|it| Content::ToolReference { tool_name: &it.name })
                            .collect(),
                        None => contents(prompt, &call.result),
                    },
                    // A result that is flagged as an error may hold only text.
                    is_error: call.is_error && prompt.images(&call.result).next().is_none(),
                });
                said.push(Content::ToolUse { id, name: &call.name, input: &call.input });
            }
        }
    }
    // Other models may write on after a call, which would part it from its result here.
    if !signed {
        said.sort_by_key(|content| matches!(content, Content::ToolUse { .. }));
    }
    (said, results)
}

fn contents<'a>(prompt: &'a Prompt, parts: &'a [Part]) -> Vec<Content<'a>> {
    let content = |piece| match piece {
        Piece::Text(text) => Content::Text { text },
        Piece::Image(image) => {
            Content::Image { source: Source { media_type: image.media_type, data: image.base64 } }
        }
    };
    prompt.pieces(parts).map(content).collect()
}

/// Marks the end of this request, and of the one before: the service looks back only 20 blocks
/// from a mark, and a round of many calls has more.
fn mark_for_the_cache(turns: &mut [Turn<'_>]) {
    let previous = turns.iter().rposition(|turn| turn.role == "assistant");
    for end in previous.into_iter().chain([turns.len()]) {
        if let Some(last) = turns[..end].last_mut().and_then(|turn| turn.content.last_mut()) {
            last.cache_control = Some(Ephemeral {});
        }
    }
}
