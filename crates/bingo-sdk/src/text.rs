//! Text on its way from a person's file, or to a person's screen.

use std::borrow::Cow;

/// Bytes that [`decode`] cannot read. `Display` says why, as a clause such as "it is not UTF-8".
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("{why}")]
pub struct NotText {
    /// The first line that cannot be read, from 1.
    pub line: usize,
    why: &'static str,
}

/// The text of a file as an editor saved it: UTF-8, or UTF-16 with a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let (flaw, why) = if text.contains('\0') {
        ('\0', "it has a NUL, as UTF-16 with no BOM does")
    } else if !is_malformed {
        return Ok(text);
    } else if encoding == encoding_rs::UTF_8 {
        (char::REPLACEMENT_CHARACTER, "it is not UTF-8")
    } else {
        (char::REPLACEMENT_CHARACTER, "it is not UTF-16, though it starts as that")
    };
    Err(NotText { line: text.lines().take_while(|line| !line.contains(flaw)).count() + 1, why })
}

/// Like [`decode`], but what cannot be read becomes U+FFFD.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The words of `text`, with one space between them.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A Markdown code block that `text` cannot close.
pub fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// Text for between tags. Quotes stay, so it does not make an attribute safe.
pub fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Whether a terminal would obey `c` and not show it: a control, or a change of text direction.
pub fn acts(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with every character that a terminal would obey spelled out, but for line breaks and
/// tabs.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\r' if chars.peek() == Some(&'\n') => {}
            '\n' | '\t' => shown.push(c),
            _ if acts(c) => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown
}

/// The start of `text`, inert and on one line of at most `longest` characters.
pub fn glimpse(text: &str, longest: usize) -> String {
    let text = text.trim();
    let start: String = text.chars().take_while(|c| *c != '\n').take(longest).collect();
    inert(start.trim_end()) + if start.len() < text.len() { "…" } else { "" }
}
