//! A prompt's content blocks as input. What the editor attached is never expanded.

use base64::prelude::{BASE64_STANDARD, Engine};
use bingo_sdk::{Command, Input, Part, Result, Session, image};
use serde::Deserialize;
use url::Url;

use crate::fault::invalid;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Block {
    Text { text: String },
    Image { data: String },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
pub(super) struct Resource {
    uri: String,
    text: Option<String>,
    blob: Option<String>,
}

pub(super) async fn input(
    blocks: Vec<Block>,
    commands: &[Command],
    session: &dyn Session,
) -> Result<Input> {
    match blocks.as_slice() {
        [Block::Text { text }] => return Ok(Input::text(text)),
        [Block::Text { text }, ..] if names_one_of(commands, text) => {
            return blocks.iter().map(argument).collect::<Result<String>>().map(Input::text);
        }
        _ => {}
    }
    // Editors cut a sentence at each mention, so it is put together again before the attachments.
    let mut sentence = String::new();
    let mut attached = Vec::new();
    for block in blocks {
        match block {
            Block::Text { text } => sentence.push_str(&text),
            Block::Image { data } => attached.push(session.store_image(decode(&data)?).await?),
            Block::ResourceLink { uri } => sentence.push_str(&mention(&uri)),
            Block::Resource { resource: Resource { uri, text, blob } } => {
                sentence.push_str(&mention(&uri));
                let bytes = blob.as_deref().map(decode).transpose()?;
                if let Some(text) = text {
                    attached
                        .push(Part::text(format!("<resource uri={uri:?}>\n{text}\n</resource>")));
                } else if let Some(bytes) = bytes.filter(|bytes| image::sniff(bytes).is_some()) {
                    attached.push(session.store_image(bytes).await?);
                }
            }
        }
    }
    let sentence = (!sentence.trim().is_empty()).then(|| Part::text(sentence));
    Ok(Input::Parts { parts: sentence.into_iter().chain(attached).collect(), steer: false })
}

fn names_one_of(commands: &[Command], text: &str) -> bool {
    let name = text.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
    name.is_some_and(|name| commands.iter().any(|it| it.name.eq_ignore_ascii_case(name)))
}

/// A command gets what is attached by its address, encoded so that none of it reads as `@path`.
fn argument(block: &Block) -> Result<String> {
    match block {
        Block::Text { text } => Ok(text.clone()),
        Block::ResourceLink { uri } | Block::Resource { resource: Resource { uri, .. } } => {
            Ok(format!(" {} ", uri.replace('@', "%40")))
        }
        Block::Image { .. } => {
            Err(invalid("a command takes no image").hint("send the image in a prompt of its own"))
        }
    }
}

/// A local file goes by its path, which is what the tools take.
fn mention(uri: &str) -> String {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file");
    match url.and_then(|url| url.to_file_path().ok()) {
        Some(path) => format!("[{}]({uri})", path.display()),
        None => format!("<{uri}>"),
    }
}

fn decode(data: &str) -> Result<Vec<u8>> {
    BASE64_STANDARD
        .decode(data)
        .map_err(|error| invalid(format!("the data is not base64: {error}")))
}
