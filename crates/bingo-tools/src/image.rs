//! Images as results.

use bingo_sdk::{Part, ToolContext, ToolOutput, image};

use crate::builtin::Outcome;

/// Text such as `GIF8 is a format` starts like an image, but no real image is valid UTF-8 that
/// lacks a zero byte.
pub(crate) fn is_image(bytes: &[u8]) -> bool {
    image::sniff(bytes).is_some() && (bytes.contains(&0) || str::from_utf8(bytes).is_err())
}

pub(crate) async fn show(
    name: &str,
    bytes: Vec<u8>,
    context: &dyn ToolContext,
) -> Outcome<ToolOutput> {
    let cannot = |error: bingo_sdk::Error| format!("Cannot show {name}: {}.", error.explained());
    let media_type = image::check(&bytes).map_err(cannot)?.into();
    let blob = context.store(bytes).await.map_err(cannot)?;
    Ok(ToolOutput { parts: vec![Part::Image { blob, media_type }], ..ToolOutput::default() })
}
