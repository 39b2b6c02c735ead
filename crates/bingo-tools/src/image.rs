//! Images as results.

use bingo_sdk::{Part, ToolContext, ToolOutput, image};

use crate::sniff;
use crate::work::Outcome;

/// Text such as `GIF8 is a format` starts like an image, but no real image is valid UTF-8 that
/// lacks a zero byte.
pub(crate) fn is_image(bytes: &[u8]) -> bool {
    image::sniff(bytes).is_some() && (bytes.contains(&0) || !sniff::starts_as_utf8(bytes))
}

/// Of an image that is too large, `bytes` need hold only enough to tell.
pub(crate) async fn show(
    name: &str,
    bytes: Vec<u8>,
    context: &dyn ToolContext,
) -> Outcome<ToolOutput> {
    if bytes.len() > image::MAX_BYTES {
        let limit = image::MAX_BYTES;
        return Err(format!(
            "Cannot show {name}: it is past the limit of {limit} bytes. Scale it down."
        ));
    }
    let cannot = |error: bingo_sdk::Error| format!("Cannot show {name}: {}.", error.explained());
    let media_type = image::check(&bytes).map_err(cannot)?.into();
    let blob = context.store(bytes).await.map_err(cannot)?;
    Ok(ToolOutput { parts: vec![Part::Image { blob, media_type }], ..ToolOutput::default() })
}
