//! Cuts Markdown into parts that each fit a message.
//!
//! A cut depends only on the text up to where the part overflows, so the earlier parts of a
//! streamed reply stay as they are.

mod source;
#[cfg(test)]
mod tests;

use unicode_segmentation::UnicodeSegmentation;

use source::Source;

/// How many bytes of a part are tried first.
const FIRST_TRY: usize = 1024;

/// Parts that are not blank and that fit, unless not even one character does. Only white space at
/// a cut is dropped. A code block that is cut is closed, and reopened with its language.
pub(crate) fn split(markdown: &str, fits: impl Fn(&str) -> bool) -> Vec<String> {
    let source = Source::new(markdown);
    let (mut parts, mut start) = (Vec::new(), source.skip_blank(0));
    while start < markdown.len() {
        let fits = |end| fits(&source.part(start, end));
        let least = source.least_end(start);
        let mut end = longest(markdown, least, fits);
        if end < markdown.len() {
            let mut limit = end;
            end = cut(&source, start, limit).max(least);
            // Less text can take more room, as when the cut is inside a link.
            while limit > least && !fits(end) {
                limit = markdown.floor_char_boundary(limit - (limit - start).div_ceil(8));
                end = cut(&source, start, limit).max(least);
            }
        }
        parts.push(source.part(start, end));
        start = source.skip_blank(end);
    }
    parts.retain(|part| !part.is_empty());
    parts
}

/// The last end that fits, or else `least`. No try is much over twice as long as that.
fn longest(text: &str, least: usize, fits: impl Fn(usize) -> bool) -> usize {
    let fits = |end| fits(text.floor_char_boundary(end));
    let (mut low, mut high) = (least, least + FIRST_TRY);
    while fits(high) {
        if high >= text.len() {
            return text.len();
        }
        low = high;
        high = high + (high - least);
    }
    while high - low > 1 {
        let middle = low.midpoint(high);
        if fits(middle) { low = middle } else { high = middle }
    }
    text.floor_char_boundary(low)
}

/// The best end that is not after `limit`.
fn cut(source: &Source, start: usize, limit: usize) -> usize {
    let text = source.text;
    let room = &text[start..limit];
    let lines = || room.rmatch_indices('\n').map(|(at, _)| start + at + 1);
    let follows_blank_line =
        |end: usize| text[start..end - 1].trim_end_matches([' ', '\t', '\r']).ends_with('\n');
    // An earlier paragraph would leave the message half empty.
    let paragraph = lines()
        .take_while(|end| *end > start.midpoint(limit))
        .find(|end| follows_blank_line(*end) && !source.is_fenced(*end));
    let word = || room.rmatch_indices([' ', '\t']).next().map(|(at, _)| start + at + 1);
    let grapheme = || {
        let overflow = &text[start..text.ceil_char_boundary(limit + 1)];
        let at = overflow.grapheme_indices(true).next_back().map_or(0, |(at, _)| at);
        let escapes = room[..at].bytes().rev().take_while(|byte| *byte == b'\\').count();
        Some(start + at - escapes % 2)
    };
    let ends = [paragraph, lines().next(), word(), grapheme()].into_iter().flatten();
    ends.map(|end| source.snap(end)).find(|end| *end > start).unwrap_or(limit)
}
