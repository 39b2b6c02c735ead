//! A file's text apart from how it is stored. The model sees no BOM and only LF as a line end, so
//! the file's own are put back in what it writes.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};

use crate::sniff::is_binary;
use crate::work::Outcome;

pub(super) struct Text<'a> {
    pub(super) bom: &'a [u8],
    encoding: &'static Encoding,
    /// UTF-8 if the file is Unicode. Otherwise its own bytes, so that they survive an edit.
    pub(super) body: Cow<'a, [u8]>,
}

impl<'a> Text<'a> {
    pub(super) fn of(name: &str, content: &'a [u8]) -> Outcome<Self> {
        let (encoding, bom_len) = Encoding::for_bom(content).unwrap_or((UTF_8, 0));
        let (bom, rest) = content.split_at(bom_len);
        let body = if encoding == UTF_8 {
            Some(Cow::Borrowed(rest))
        } else {
            let decoded = encoding.decode_without_bom_handling_and_without_replacement(rest);
            decoded.map(|text| text.into_owned().into_bytes().into())
        };
        match body.filter(|body| !is_binary(body)) {
            Some(body) => Ok(Self { bom, encoding, body }),
            None => Err(binary(name)),
        }
    }

    pub(super) fn is_unicode(&self) -> bool {
        str::from_utf8(&self.body).is_ok()
    }

    /// The content of a file that is stored like this one, and holds `body`.
    pub(super) fn encode(&self, body: &[u8]) -> Vec<u8> {
        if self.encoding == UTF_8 {
            return [self.bom, body].concat();
        }
        let bytes = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        let body = String::from_utf8_lossy(body);
        self.bom.iter().copied().chain(body.encode_utf16().flat_map(bytes)).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LineEnd {
    Lf,
    CrLf,
    /// Only in a file that has no LF at all.
    Cr,
}

impl LineEnd {
    /// How most lines end. `None` if there is no line break to go by.
    pub(super) fn of(body: &[u8]) -> Option<Self> {
        let breaks = memchr::memchr_iter(b'\n', body).count();
        if breaks == 0 {
            memchr::memchr(b'\r', body).map(|_| Self::Cr)
        } else if memchr::memmem::find_iter(body, b"\r\n").count() * 2 > breaks {
            Some(Self::CrLf)
        } else {
            Some(Self::Lf)
        }
    }

    /// The model's text, for a place where lines end like this.
    pub(super) fn apply(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::Lf => text.into(),
            Self::CrLf => with_lf(text).replace('\n', "\r\n").into(),
            Self::Cr => with_lf(text).replace('\n', "\r").into(),
        }
    }
}

pub(super) fn with_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// Whether the byte at `at` may be the rest of a character, in a file of unknown encoding.
///
/// In GBK, Big5 and Shift_JIS, a character's second byte can be any ASCII from `@` up. In GB18030,
/// its second and fourth are digits. Each follows a byte outside ASCII.
pub(super) fn may_continue_a_character(body: &[u8], at: usize) -> bool {
    at > 0 && !body[at - 1].is_ascii() && matches!(body[at], b'0'..=b'9' | b'@'..)
}

pub(super) fn binary(name: &str) -> String {
    format!(
        "{name} is binary, not text. If it is UTF-16 with no BOM, convert it with iconv. Otherwise \
         work on it through bash."
    )
}

pub(super) fn not_unicode(name: &str) -> String {
    format!(
        "{name} is not UTF-8, and this would damage its characters outside ASCII. Use edit with \
         ASCII text only, or convert the file with iconv."
    )
}
