//! A file's text apart from how it is stored. The model sees no BOM and no CR before an LF, so
//! both are put back in what it writes.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};

use crate::builtin::Outcome;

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
        // Git's test for a binary file.
        match body.filter(|body| !body[..body.len().min(8000)].contains(&0)) {
            Some(body) => Ok(Self { bom, encoding, body }),
            None => Err(format!("{name} is binary, not text. Work on it through bash.")),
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

/// Whether most lines end in CRLF. `None` if there is no line break to go by.
pub(super) fn uses_crlf(body: &[u8]) -> Option<bool> {
    let breaks = memchr::memchr_iter(b'\n', body).count();
    (breaks > 0).then(|| memchr::memmem::find_iter(body, b"\r\n").count() * 2 > breaks)
}

pub(super) fn with_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

pub(super) fn with_crlf(text: &str) -> String {
    with_lf(text).replace('\n', "\r\n")
}

pub(super) fn not_unicode(name: &str) -> String {
    format!(
        "{name} is not UTF-8, and this would damage its characters outside ASCII. Use edit with \
         ASCII text only, or convert the file with iconv."
    )
}
