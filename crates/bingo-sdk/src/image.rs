//! Which images may enter a history. One that providers refuse would fail every later request.

use imagesize::ImageType;

use crate::{Code, Error, Result};

/// In base64, this is the 5 MiB that the strictest provider takes.
pub const MAX_BYTES: usize = (5 << 20) / 4 * 3;
/// In pixels, for the width and for the height.
pub const MAX_SIDE: usize = 8000;

/// The media type that `bytes` start like, whatever their file is named.
pub fn sniff(bytes: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(bytes).ok()? {
        ImageType::Png => Some("image/png"),
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Gif => Some("image/gif"),
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}

/// The media type of `bytes`, if they are a whole image of a kind and size that providers take.
pub fn check(bytes: &[u8]) -> Result<&'static str> {
    let invalid = |message: &str| Error::new(Code::InvalidInput, message);
    let media_type = sniff(bytes).ok_or_else(|| {
        invalid("the data is not a PNG, JPEG, GIF or WebP image").hint("convert it to one")
    })?;
    let size = imagesize::blob_size(bytes)
        .ok()
        .filter(|size| size.width > 0 && size.height > 0 && is_whole(media_type, bytes))
        .ok_or_else(|| invalid("the image is damaged or cut off").hint("save it again"))?;
    if bytes.len() > MAX_BYTES || size.width.max(size.height) > MAX_SIDE {
        let message = format!(
            "the image ({} bytes, {}x{}) is past the limit of {MAX_BYTES} bytes and \
             {MAX_SIDE} pixels a side",
            bytes.len(),
            size.width,
            size.height
        );
        return Err(Error::new(Code::Limit, message).hint("scale it down"));
    }
    Ok(media_type)
}

fn is_whole(media_type: &str, bytes: &[u8]) -> bool {
    let has = |marker: &[u8]| bytes.windows(marker.len()).rev().any(|window| window == marker);
    match media_type {
        "image/png" => has(b"IEND"),
        "image/jpeg" => has(b"\xFF\xD9"),
        "image/gif" => has(b"\0;"),
        _ => bytes[4..].first_chunk().is_some_and(|riff_len| {
            u64::from(u32::from_le_bytes(*riff_len)) + 8 <= bytes.len() as u64
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::PNG;

    #[test]
    fn only_a_whole_image_passes() {
        assert_eq!(check(PNG), Ok("image/png"));
        assert_eq!(check(&PNG[..40]).unwrap_err().message, "the image is damaged or cut off");
        assert_eq!(check(b"just some text, named a.png").unwrap_err().code, Code::InvalidInput);
        let padded = [PNG, &vec![0; MAX_BYTES]].concat();
        assert_eq!(check(&padded).unwrap_err().code, Code::Limit);
    }
}
