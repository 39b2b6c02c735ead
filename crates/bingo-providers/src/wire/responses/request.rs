use std::borrow::Cow;

use bingo_sdk::{Block, Message, Part, SessionId, ToolDefinition};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::config::Thinking;
use crate::wire::Prompt;
use crate::wire::prompt::{CallIds, Image, Piece, as_json_text, calls, is_plain};

const LEAST_MAX_OUTPUT: u64 = 16;
const LONGEST_ID: usize = 64;

#[derive(Serialize)]
struct ResponsesRequest<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    prompt_cache_key: SessionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Input<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
    /// Left out, it means true, and every optional field would be required.
    strict: bool,
}

impl<'a> Tool<'a> {
    fn of(ToolDefinition { name, description, input_schema, .. }: &'a ToolDefinition) -> Self {
        Self { name, description, parameters: input_schema, strict: false }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Input<'a> {
    Message {
        role: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
        content: Contents<'a>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: Cow<'a, str>,
        name: &'a str,
        #[serde(serialize_with = "as_json_text")]
        arguments: &'a Map<String, Value>,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Contents<'a>,
    },
    AdditionalTools {
        role: &'static str,
        tools: Vec<Tool<'a>>,
    },
    #[serde(untagged)]
    Reasoning(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Contents<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Content<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    InputText { text: &'a str },
    InputImage { image_url: Image<'a>, detail: &'static str },
    OutputText { text: &'a str, annotations: [(); 0] },
}

pub(in crate::wire) fn request(prompt: &Prompt) -> impl Serialize {
    let reasoning = match (&prompt.effort, prompt.model.thinking) {
        (Some(effort), _) => Some(json!({"effort": effort, "summary": "auto"})),
        (None, Some(Thinking::Always)) => Some(json!({"summary": "auto"})),
        (None, _) => None,
    };
    let first = prompt.tools().into_iter().filter(|tool| prompt.place_of(tool).is_none());
    let mut tools = Vec::from_iter(first.map(Tool::of));
    let mut input = Vec::new();
    let mut ids = CallIds::default();
    let late = prompt.late_tools();
    if prompt.is_for_a_plan && !tools.is_empty() {
        input.push(Input::AdditionalTools { role: "developer", tools: std::mem::take(&mut tools) });
    }
    for message in &prompt.messages {
        match message {
            Message::User(parts) => input.push(Input::Message {
                role: "user",
                id: None,
                status: None,
                phase: None,
                content: Contents::Parts(contents(prompt, parts)),
            }),
            Message::Assistant(blocks) => {
                round(prompt, blocks, &mut ids, &mut input);
                for tools in calls(blocks).filter_map(|call| late.get(&*call.id)) {
                    let tools = tools.iter().copied().map(Tool::of).collect();
                    input.push(Input::AdditionalTools { role: "developer", tools });
                }
            }
        }
    }
    ResponsesRequest {
        model: &prompt.author.model,
        stream: true,
        store: false,
        prompt_cache_key: prompt.session,
        max_output_tokens: prompt
            .model
            .max_output
            .filter(|_| !prompt.is_for_a_plan)
            .map(|cap| cap.get().max(LEAST_MAX_OUTPUT)),
        // A model that does not reason refuses the request for this.
        include: reasoning.as_ref().map(|_| ["reasoning.encrypted_content"]),
        reasoning,
        tools,
        instructions: &prompt.system,
        input,
    }
}

/// The service refuses a reasoning item without the item that followed it, and that item's id
/// without the reasoning. So both are sent or neither.
fn round<'a>(
    prompt: &'a Prompt,
    blocks: &'a [Block],
    ids: &mut CallIds<'a>,
    input: &mut Vec<Input<'a>>,
) {
    let mut thoughts = Vec::new();
    let mut outputs = Vec::new();
    let mut reasoned = false;
    for block in blocks {
        let fields = prompt.author.open(match block {
            Block::Text { meta, .. } | Block::Reasoning { meta, .. } => meta,
            Block::Call(call) => &call.meta,
        });
        let field = |name: &str| fields.and_then(|fields| fields.get(name));
        if let Block::Reasoning { .. } = block {
            thoughts.extend(field("item").map(Input::Reasoning));
            continue;
        }
        if fields.is_none() {
            thoughts.clear();
        }
        reasoned |= !thoughts.is_empty();
        input.append(&mut thoughts);
        let id = field("id").and_then(Value::as_str).filter(|_| reasoned);
        match block {
            Block::Text { text, .. } => input.push(Input::Message {
                role: "assistant",
                id,
                status: id.map(|_| "completed"),
                phase: field("phase").and_then(Value::as_str),
                content: match id {
                    Some(_) => Contents::Parts(vec![Content::OutputText { text, annotations: [] }]),
                    None => Contents::Text(text.into()),
                },
            }),
            Block::Call(call) => {
                let call_id = ids.next(&call.id, is_plain(&call.id, LONGEST_ID));
                let output = match prompt.images(&call.result).next() {
                    Some(_) => Contents::Parts(contents(prompt, &call.result)),
                    None => Contents::Text(prompt.text(&call.result)),
                };
                outputs.push(Input::FunctionCallOutput { call_id: call_id.clone(), output });
                let name = &call.name;
                let arguments = &call.input;
                input.push(Input::FunctionCall { id, call_id, name, arguments });
            }
            Block::Reasoning { .. } => {}
        }
    }
    input.append(&mut outputs);
}

fn contents<'a>(prompt: &'a Prompt, parts: &'a [Part]) -> Vec<Content<'a>> {
    let content = |piece| match piece {
        Piece::Text(text) => Content::InputText { text },
        Piece::Image(image_url) => Content::InputImage { image_url, detail: "auto" },
    };
    prompt.pieces(parts).map(content).collect()
}
