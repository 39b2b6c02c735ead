//! The whole result of an earlier call, which `read` and `grep` reach by a path such as
//! `output:k3v9x0a`.

use bingo_sdk::{Item, Part, ToolContext, ToolOutput};
use futures::TryStreamExt;

use crate::work::Outcome;

pub(crate) struct StoredOutput {
    pub(crate) text: Vec<u8>,
    pub(crate) images: Vec<Part>,
}

pub(crate) async fn load(path: &str, context: &dyn ToolContext) -> Outcome<StoredOutput> {
    let found = find(path, context)
        .await
        .map_err(|error| format!("Cannot read {path}: {}.", error.explained()))?;
    found.ok_or_else(|| {
        format!("This session has no {path}. Copy the path from the result that named it.")
    })
}

async fn find(path: &str, context: &dyn ToolContext) -> bingo_sdk::Result<Option<StoredOutput>> {
    let link = context.link();
    let output_of = |item: &Item| {
        item.call()?.output.as_ref().filter(|_| item.id.output_path() == path).cloned()
    };
    let mut found = link.snapshot().await?.items.iter().rev().find_map(|item| output_of(item));
    let mut frames = link.journal(0);
    while found.is_none()
        && let Some(frame) = frames.try_next().await?
    {
        found = frame.event.item().and_then(|item| output_of(item));
    }
    let Some(ToolOutput { parts, blob, .. }) = found else { return Ok(None) };
    let (images, texts): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|part| matches!(part, Part::Image { .. }));
    let text = match blob {
        Some(blob) => link.host().blob(&blob).await?,
        None => Part::plain_text(&texts).into_bytes(),
    };
    Ok(Some(StoredOutput { text, images }))
}
