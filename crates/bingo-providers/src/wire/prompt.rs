//! A request with everything loaded that encoding it needs.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bingo_sdk::{
    BlobId, Block, Code, ContextView, Effort, Exchange, Message, Part, Request, Result, SessionId,
};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::author::Author;
use crate::config::{ModelConfig, Quirk};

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
}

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
        model: ModelConfig,
        quirks: Vec<Quirk>,
    ) -> Result<Self> {
        let messages = request.context.messages();
        let wanted: HashSet<BlobId> = match model.images {
            Some(false) => HashSet::new(),
            _ => messages.iter().flat_map(blobs).cloned().collect(),
        };
        let mut images = HashMap::new();
        for id in wanted {
            match request.blobs.blob(&id).await {
                Ok(bytes) => drop(images.insert(id, BASE64_STANDARD.encode(bytes))),
                // To fail here would be to fail every later request too.
                Err(error) if matches!(error.code, Code::NotFound | Code::Damaged) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self {
            author: Author::new(provider, request.model, &request.context),
            session: request.session,
            effort: request.effort.and_then(|wanted| model.effort(wanted)),
            system: request.context.system(),
            context: request.context,
            model,
            messages,
            quirks,
            images,
        })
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
