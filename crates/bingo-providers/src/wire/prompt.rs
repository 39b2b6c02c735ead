//! A request with everything loaded that encoding it needs.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::num::NonZeroU64;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bingo_sdk::{
    BlobId, Block, Code, ContextView, Effort, Exchange, Item, Message, Part, Request, Result,
    SessionId, ToolDefinition,
};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use super::author::Author;
use crate::adaptation::{Adaptations, Sent};
use crate::config::{Level, ModelConfig, Quirk};

/// Every wire takes an id of this many letters and digits.
pub(super) const SHORT_ID: usize = 9;

pub(crate) struct Prompt {
    pub(super) author: Author,
    pub(super) model: ModelConfig,
    pub(super) session: SessionId,
    pub(super) effort: Option<Effort>,
    pub(super) system: String,
    pub(super) context: Arc<ContextView>,
    pub(super) messages: Vec<Message>,
    quirks: Vec<Quirk>,
    /// In base64.
    images: HashMap<BlobId, String>,
    pub(super) adaptations: Adaptations,
    /// It is paid for by a ChatGPT plan, which takes a narrower request.
    pub(crate) is_for_a_plan: bool,
    /// The service is to search the web, and is given no other tool.
    pub(super) searches: bool,
    /// Vertex has the model in the address, and the wire's version in the body.
    pub(crate) is_for_vertex: bool,
}

pub(super) type LateTools<'a> = HashMap<&'a str, Vec<&'a ToolDefinition>>;

/// A part as the model is sent it.
pub(super) enum Piece<'a> {
    Text(&'a str),
    Image(Image<'a>),
}

/// Serializes as a data URL.
pub(super) struct Image<'a> {
    pub(super) media_type: &'a str,
    pub(super) base64: &'a str,
}

impl Prompt {
    pub(crate) async fn load(
        provider: &str,
        request: Request,
        mut model: ModelConfig,
        mut quirks: Vec<Quirk>,
    ) -> Result<Self> {
        let adaptations = Adaptations::deserialize(&request.adaptations).unwrap_or_default();
        quirks.extend(&adaptations.quirks);
        if let Some(efforts) = &adaptations.efforts {
            model.efforts = Some(efforts.iter().filter_map(Level::of).collect());
        }
        model.max_output = adaptations.most_output.and_then(NonZeroU64::new).or(model.max_output);
        if adaptations.no_late_tools {
            model.late_tools = None;
        }
        let effort = request.effort.and_then(|wanted| model.effort(wanted));
        let messages = request.context.messages();
        let most = if model.images == Some(false) { Some(0) } else { adaptations.most_images };
        let wanted = newest_images(&messages, most.unwrap_or(usize::MAX), &adaptations);
        let mut images = HashMap::new();
        for id in wanted {
            match request.blobs.blob(&id).await {
                Ok(bytes) => {
                    images.insert(id, BASE64_STANDARD.encode(bytes));
                }
                // To fail here would be to fail every later request too.
                Err(error) if matches!(error.code, Code::NotFound | Code::Damaged) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self {
            author: Author::new(provider, request.model, &request.context)
                .with_epoch(adaptations.signature_epoch),
            session: request.session,
            effort: if adaptations.never_reasons { Some(Effort::None) } else { effort },
            adaptations,
            is_for_a_plan: false,
            searches: false,
            is_for_vertex: false,
            system: request.context.system(),
            context: request.context,
            model,
            messages,
            quirks,
            images,
        })
    }

    /// The tools to offer. Past a service's limit, those with the longest names give way, which
    /// are those of MCP servers.
    pub(super) fn tools(&self) -> Vec<&ToolDefinition> {
        let mut tools = Vec::from_iter(self.context.tools().iter().enumerate());
        if let Some(most) = self.adaptations.most_tools {
            tools.sort_by_key(|(_, tool)| tool.name.len());
            tools.truncate(most);
            tools.sort_by_key(|(place, _)| *place);
        }
        tools.into_iter().map(|(_, tool)| tool).collect()
    }

    /// The id of the call after which `tool` is added, unless it stands with the others.
    pub(super) fn place_of(&self, tool: &ToolDefinition) -> Option<&str> {
        let loader = tool.loaded_by.filter(|_| self.model.late_tools == Some(true))?;
        let call = self.context.items().rfind(|item| item.id == loader)?.call()?;
        let is_twin = |it: &&Arc<Item>| it.call().is_some_and(|it| it.call_id == call.call_id);
        (self.context.items().filter(is_twin).count() == 1).then_some(&call.call_id)
    }

    /// The tools that are added in the middle of the history, by the id of the call before them.
    pub(super) fn late_tools(&self) -> LateTools<'_> {
        let mut late = LateTools::new();
        for tool in self.tools() {
            if let Some(call) = self.place_of(tool) {
                late.entry(call).or_default().push(tool);
            }
        }
        late
    }

    /// What a refusal of this request may be about, but for its fields.
    pub(crate) fn sent(&self) -> Sent {
        let shown = self.messages.iter().flat_map(blobs).filter(|it| self.images.contains_key(it));
        let is_signed = |item: &Arc<Item>| self.author.open(&item.meta).is_some();
        Sent {
            adaptations: self.adaptations.clone(),
            effort: self.effort.clone(),
            images: shown.cloned().collect(),
            tools: self.tools().len(),
            has_late_tools: !self.late_tools().is_empty(),
            has_signatures: self.context.items().any(is_signed),
            ..Sent::default()
        }
    }

    /// Nobody reads the reasoning of a search, and some accounts may not ask for it.
    pub(crate) fn make_search(&mut self) {
        self.searches = true;
        self.model.thinking = None;
    }

    pub(crate) fn model_name(&self) -> &str {
        &self.author.model
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    pub(super) fn pieces<'a>(&'a self, parts: &'a [Part]) -> impl Iterator<Item = Piece<'a>> {
        parts.iter().filter_map(|part| match part {
            Part::Text { text } => Some(Piece::Text(text)),
            Part::Image { blob, media_type } => Some(match self.images.get(blob) {
                Some(base64) => Piece::Image(Image { media_type, base64 }),
                None => Piece::Text("[an image that cannot be shown to you]"),
            }),
            _ => None,
        })
    }

    pub(super) fn images<'a>(&'a self, parts: &'a [Part]) -> impl Iterator<Item = Image<'a>> {
        self.pieces(parts).filter_map(|piece| match piece {
            Piece::Image(image) => Some(image),
            Piece::Text(_) => None,
        })
    }

    /// The text of `parts`, without their images.
    pub(super) fn text<'a>(&'a self, parts: &'a [Part]) -> Cow<'a, str> {
        join(self.pieces(parts).filter_map(|piece| match piece {
            Piece::Text(text) => Some(text),
            Piece::Image(_) => None,
        }))
    }
}

impl Serialize for Image<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("data:{};base64,{}", self.media_type, self.base64))
    }
}

/// Joins paragraphs, and copies nothing for one.
pub(super) fn join<'a>(texts: impl Iterator<Item = &'a str>) -> Cow<'a, str> {
    let texts = texts.map(Cow::Borrowed);
    texts.reduce(|all, text| (all.into_owned() + "\n\n" + &text).into()).unwrap_or_default()
}

pub(super) fn calls(blocks: &[Block]) -> impl Iterator<Item = &Exchange> {
    blocks.iter().filter_map(|block| match block {
        Block::Call(call) => Some(call),
        _ => None,
    })
}

/// An image that the history has twice is sent twice, and counts twice.
fn newest_images(messages: &[Message], most: usize, adaptations: &Adaptations) -> HashSet<BlobId> {
    let mut all = Vec::from_iter(messages.iter().flat_map(blobs));
    all.retain(|blob| !adaptations.hidden_images.contains(blob));
    let (older, newest) = all.split_at(all.len().saturating_sub(most));
    let older: HashSet<_> = older.iter().collect();
    newest.iter().filter(|blob| !older.contains(blob)).copied().cloned().collect()
}

fn blobs(message: &Message) -> impl Iterator<Item = &BlobId> {
    let (parts, blocks): (&[Part], &[Block]) = match message {
        Message::User(parts) => (parts, &[]),
        Message::Assistant(blocks) => (&[], blocks),
    };
    parts.iter().chain(calls(blocks).flat_map(|call| &call.result)).filter_map(|part| match part {
        Part::Image { blob, .. } => Some(blob),
        _ => None,
    })
}

/// Serializes a call's input as a string of JSON.
pub(super) fn as_json_text<S: Serializer>(
    input: &&Map<String, Value>,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.serialize_str(&serde_json::to_string(input).map_err(serde::ser::Error::custom)?)
}

/// Gives each call an id that the wire takes. An id depends only on the calls up to its own, so
/// a longer history keeps the ids of a shorter one.
#[derive(Default)]
pub(super) struct CallIds<'a>(HashSet<Cow<'a, str>>);

impl<'a> CallIds<'a> {
    pub(super) fn next(&mut self, id: &'a str, fits: bool) -> Cow<'a, str> {
        let digest = |id: &str| BlobId::of(id.as_bytes()).as_str()[..SHORT_ID].to_owned().into();
        let mut id = if fits { id.into() } else { digest(id) };
        while !self.0.insert(Cow::clone(&id)) {
            id = digest(&id);
        }
        id
    }
}

pub(super) fn is_plain(id: &str, longest: usize) -> bool {
    id.len() <= longest && id.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_' || c == b'-')
}
