use std::borrow::Cow;

use bingo_sdk::{Block, Effort, Exchange, Message, Part};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::LONGEST_ID;
use crate::config::Quirk;
use crate::wire::Prompt;
use crate::wire::prompt::{CallIds, Image, Piece, SHORT_ID, as_json_text, calls, is_plain, join};

#[derive(Serialize)]
struct ChatRequest<'a> {
    model: &'a str,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<Definition<'a>>>,
    messages: Vec<Turn<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Function<T> {
    function: T,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Turn<'a> {
    System { content: &'a str },
    User { content: Contents<'a> },
    Assistant(Round<'a>),
    Tool { tool_call_id: Cow<'a, str>, content: Cow<'a, str> },
}

#[derive(Default, Serialize)]
struct Round<'a> {
    content: Option<Contents<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Arguments<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Arguments<'a> {
    name: &'a str,
    #[serde(serialize_with = "as_json_text")]
    arguments: &'a Map<String, Value>,
}

/// Plain text wherever it will do, since some servers take nothing else.
#[derive(Serialize)]
#[serde(untagged)]
enum Contents<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Content<'a>>),
}

impl<'a> Contents<'a> {
    fn followed_by(self, more: Self) -> Self {
        match (self, more) {
            (Self::Text(text), Self::Text(more)) => Self::Text(text + "\n\n" + more),
            (first, more) => {
                Self::Parts(first.into_parts().into_iter().chain(more.into_parts()).collect())
            }
        }
    }

    fn into_parts(self) -> Vec<Content<'a>> {
        match self {
            Self::Text(text) => vec![Content::Text { text }],
            Self::Parts(parts) => parts,
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: ImageUrl<'a> },
    Thinking { thinking: Vec<Content<'a>> },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: Image<'a>,
}

pub(in crate::wire) fn request(prompt: &Prompt) -> impl Serialize {
    let tools = prompt.tools().into_iter().map(|tool| Function {
        function: Definition {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.input_schema,
        },
    });
    let mut history = History { prompt, turns: Vec::new(), ids: CallIds::default() };
    if !prompt.system.is_empty() {
        history.turns.push(Turn::System { content: &prompt.system });
    }
    for message in &prompt.messages {
        match message {
            Message::User(parts) => history.user(contents(prompt, parts)),
            Message::Assistant(blocks) => history.round(blocks),
        }
    }
    ChatRequest {
        model: &prompt.author.model,
        stream: true,
        options: options(prompt),
        tools: tools.collect(),
        messages: history.turns,
    }
}

fn options(prompt: &Prompt) -> Map<String, Value> {
    let mut options = Map::new();
    let mut set = |name: &str, value| options.insert(name.into(), value);
    if !prompt.has(Quirk::NoStreamOptions) {
        set("stream_options", json!({"include_usage": true}));
    }
    if let Some(cap) = prompt.model.max_output {
        let renamed = prompt.has(Quirk::MaxCompletionTokens);
        set(if renamed { "max_completion_tokens" } else { "max_tokens" }, json!(cap));
    }
    match (&prompt.effort, prompt.has(Quirk::ThinkingSwitch)) {
        (None, _) => {}
        (Some(Effort::None), true) => {
            set("thinking", json!({"type": "disabled"}));
        }
        (Some(effort), has_switch) => {
            if has_switch {
                set("thinking", json!({"type": "enabled"}));
            }
            set("reasoning_effort", json!(effort));
        }
    }
    options
}

struct History<'a> {
    prompt: &'a Prompt,
    turns: Vec<Turn<'a>>,
    ids: CallIds<'a>,
}

impl<'a> History<'a> {
    fn user(&mut self, content: Contents<'a>) {
        if self.prompt.has(Quirk::NoUserAfterTool)
            && let Some(Turn::Tool { .. }) = self.turns.last()
        {
            let filler = Some(Contents::Text("I have the results.".into()));
            self.turns.push(Turn::Assistant(Round { content: filler, ..Round::default() }));
        }
        let is_strict = self.prompt.has(Quirk::AlternatingRoles);
        let content = match self.turns.pop_if(|last| is_strict && matches!(last, Turn::User { .. }))
        {
            Some(Turn::User { content: earlier }) => earlier.followed_by(content),
            _ => content,
        };
        self.turns.push(Turn::User { content });
    }

    fn round(&mut self, blocks: &'a [Block]) {
        let prompt = self.prompt;
        let mut round = spoken(prompt, blocks);
        let mut results = Vec::new();
        let mut images = Vec::new();
        for exchange in calls(blocks) {
            let call = self.call(exchange);
            let mut content = prompt.text(&exchange.result);
            // A tool's message holds only text, so its images follow in a user's.
            for url in prompt.images(&exchange.result) {
                let text = format!("An image from the call {}:", call.id).into();
                images.extend([Content::Text { text }, image(url)]);
            }
            if content.is_empty() {
                content = "The result is an image, which follows.".into();
            }
            results.push(Turn::Tool { tool_call_id: call.id.clone(), content });
            round.tool_calls.push(call);
        }
        if prompt.has(Quirk::SignedCalls)
            && let Some(first) = round.tool_calls.first_mut()
        {
            // Gemini's documented stand-in for a call that another model made.
            let waiver =
                json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
            first.extra_content.get_or_insert(Cow::Owned(waiver));
        }
        self.turns.push(Turn::Assistant(round));
        self.turns.append(&mut results);
        if !images.is_empty() {
            self.user(Contents::Parts(images));
        }
    }

    fn call(&mut self, Exchange { id, name, input, meta, .. }: &'a Exchange) -> Call<'a> {
        let own = self.prompt.author.open(meta);
        let fits = if self.prompt.has(Quirk::ShortCallIds) {
            id.len() == SHORT_ID && id.bytes().all(|c| c.is_ascii_alphanumeric())
        } else {
            // A model gets its own odd ids back, as Kimi needs its `functions.add:0`.
            own.is_some() || is_plain(id, LONGEST_ID)
        };
        Call {
            id: self.ids.next(id, fits),
            function: Arguments { name, arguments: input },
            extra_content: own.and_then(|fields| fields.get("extra_content")).map(Cow::Borrowed),
        }
    }
}

/// A round's text, with this model's own reasoning in the field that it came in.
fn spoken<'a>(prompt: &'a Prompt, blocks: &'a [Block]) -> Round<'a> {
    let replays = !prompt.has(Quirk::NoReasoningReplay);
    let thought = |field: &str| {
        let texts = blocks.iter().filter_map(|block| match block {
            Block::Reasoning { text, meta } if prompt.author.open(meta)?["field"] == field => {
                Some(Cow::Borrowed(text.as_str()))
            }
            _ => None,
        });
        texts.reduce(|all, text| all + text).filter(|_| replays)
    };
    let details = blocks.iter().find_map(|block| {
        let meta = match block {
            Block::Text { meta, .. } | Block::Reasoning { meta, .. } => meta,
            Block::Call(call) => &call.meta,
        };
        prompt.author.open_bound(meta)?.get("reasoning_details")
    });
    let text = join(blocks.iter().filter_map(|block| match block {
        Block::Text { text, .. } => Some(text.as_str()),
        _ => None,
    }));
    let text = Some(text).filter(|text| !text.is_empty());
    let content = match thought("thinking") {
        Some(thought) => {
            let thinking = Content::Thinking { thinking: vec![Content::Text { text: thought }] };
            let said = text.map(|text| Content::Text { text });
            Some(Contents::Parts([thinking].into_iter().chain(said).collect()))
        }
        None => text.map(Contents::Text),
    };
    let required = prompt.has(Quirk::AlwaysReasoningContent).then(Cow::default);
    Round {
        content,
        reasoning_content: thought("reasoning_content").or(required),
        reasoning: thought("reasoning"),
        reasoning_details: details.filter(|_| replays),
        tool_calls: Vec::new(),
    }
}

fn contents<'a>(prompt: &'a Prompt, parts: &'a [Part]) -> Contents<'a> {
    if prompt.images(parts).next().is_none() {
        return Contents::Text(prompt.text(parts));
    }
    let content = |piece| match piece {
        Piece::Text(text) => Content::Text { text: text.into() },
        Piece::Image(url) => image(url),
    };
    Contents::Parts(prompt.pieces(parts).map(content).collect())
}

fn image(url: Image<'_>) -> Content<'_> {
    Content::ImageUrl { image_url: ImageUrl { url } }
}
