//! What the start of a file says about it. Reading, editing and searching agree on this.

use std::io::{self, Read};

use encoding_rs::UTF_8;

pub(crate) const HEAD: usize = 64 << 10;

pub(crate) fn head(file: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(HEAD);
    file.take(HEAD as u64).read_to_end(&mut head)?;
    Ok(head)
}

/// Git's test for a binary file.
pub(crate) fn is_binary(text: &[u8]) -> bool {
    memchr::memchr(0, &text[..text.len().min(8000)]).is_some()
}

/// The same test for bytes that are not decoded yet. UTF-16 is full of zero bytes.
pub(crate) fn is_binary_file(head: &[u8]) -> bool {
    if is_utf16(head) { is_binary(UTF_8.decode(head).0.as_bytes()) } else { is_binary(head) }
}

pub(crate) fn is_utf16(head: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(head).is_some_and(|(encoding, _)| encoding != UTF_8)
}

/// The last character may be cut off.
pub(crate) fn starts_as_utf8(head: &[u8]) -> bool {
    str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none())
}

/// For a text whose lines end in CR alone.
pub(crate) fn cr_as_lf(text: &[u8]) -> Vec<u8> {
    text.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }).collect()
}
