//! A server's result, as text and images.

use base64::prelude::{BASE64_STANDARD, Engine};
use bingo_sdk::{Part, ToolContext, ToolOutput, limits};
use rmcp::model::{ContentBlock, ResourceContents};
use serde_json::{Value, json};

use crate::image;

const MOST_IMAGES: usize = 10;

pub(super) enum Piece {
    Text(String),
    /// In base64.
    Image(String),
}

/// A result of `tools/call`, `resources/read` or `prompts/get`. Each part is read by itself, so
/// that an odd one costs no other.
pub(super) fn pieces(result: &Value) -> impl Iterator<Item = Piece> {
    let list = |name: &str| result[name].as_array().into_iter().flatten();
    let resources = list("contents").map(|it| json!({"type": "resource", "resource": it}));
    let blocks = list("content").chain(list("messages").map(|it| &it["content"])).cloned();
    blocks.chain(resources).map(|block| match serde_json::from_value(block) {
        Ok(block) => piece(block),
        Err(_) => Piece::Text("[A part that cannot be read is left out.]".into()),
    })
}

pub(super) async fn of(result: Value, context: &dyn ToolContext) -> ToolOutput {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for piece in pieces(&result) {
        match piece {
            Piece::Text(text) => texts.push(text),
            Piece::Image(_) if images.len() >= MOST_IMAGES => {
                texts.push(format!("[An image past the limit of {MOST_IMAGES} is left out.]"));
            }
            Piece::Image(data) => match show(&data, context).await {
                Ok(shown) => images.extend(shown.parts),
                Err(why) => texts.push(why),
            },
        }
    }
    let structured =
        result.get("structuredContent").filter(|data| !data.is_null() && !repeats(data, &texts));
    texts.extend(structured.map(|data| data.to_string()).map(|json| {
        match limits::check_nesting(json.as_bytes()) {
            Ok(()) => json,
            Err(error) => format!("[The structured result is left out: {}.]", error.message),
        }
    }));
    let text = match texts.join("\n") {
        text if !text.trim().is_empty() => Some(text),
        _ => images.is_empty().then(|| "(no output)".into()),
    };
    let parts = text.map(Part::text).into_iter().chain(images).collect();
    ToolOutput { parts, is_error: result["isError"] == true, ..ToolOutput::default() }
}

fn piece(block: ContentBlock) -> Piece {
    let unshown = |what: &str| Piece::Text(format!("[{what} is left out: it cannot be shown.]"));
    match block {
        ContentBlock::Text(it) => Piece::Text(it.text),
        ContentBlock::Image(it) => Piece::Image(it.data),
        ContentBlock::Audio(_) => unshown("Audio"),
        ContentBlock::ResourceLink(it) => Piece::Text(format!("[{}]({})", it.name, it.uri)),
        ContentBlock::Resource(it) => match it.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                Piece::Text(format!("{uri}:\n{text}"))
            }
            ResourceContents::BlobResourceContents { uri, blob, mime_type, .. } => {
                let is_image = mime_type.is_some_and(|kind| kind.starts_with("image/"));
                if is_image { Piece::Image(blob) } else { unshown(&format!("The file {uri}")) }
            }
            _ => unshown("A resource"),
        },
        _ => unshown("Some content"),
    }
}

async fn show(data: &str, context: &dyn ToolContext) -> Result<ToolOutput, String> {
    let bytes = BASE64_STANDARD.decode(data.split_ascii_whitespace().collect::<String>());
    let bytes = bytes.map_err(|_| "Cannot show an image: it is not in base64.")?;
    image::show("an image", bytes, context).await
}

/// Servers are told to send structured content as text too, and many just wrap their text in it.
fn repeats(data: &Value, texts: &[String]) -> bool {
    let only = data.as_object().filter(|it| it.len() == 1).and_then(|it| it.values().next());
    texts.iter().any(|text| {
        let parsed = serde_json::from_str::<Value>(text).ok();
        [Some(data), only].into_iter().flatten().any(|it| it == text || Some(it) == parsed.as_ref())
    })
}
