//! Text as a terminal shows it: inert, measured in columns, and cut only between graphemes.

use std::ops::Range;

pub(crate) use bingo_sdk::text::inert;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// What a tab becomes in text that is fitted to a width.
pub(crate) const TAB: &str = "    ";

/// The start of `text`, inert and on one short line.
pub(crate) fn glimpse(text: &str) -> String {
    bingo_sdk::text::glimpse(text, 400)
}

pub(crate) fn width(text: &str) -> usize {
    // A terminal joins nothing across graphemes, though `unicode_width` does in some scripts.
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(|it| it.width()).sum() }
}

/// The text of `line`. Unlike `to_string`, it keeps line breaks.
pub(crate) fn plain(line: &Line) -> String {
    line.spans.iter().map(|span| &*span.content).collect()
}

pub(crate) fn line_width(line: &Line) -> usize {
    line.spans.iter().map(|span| width(&span.content)).sum()
}

/// `line` in one row of at most `width` columns, ending in `…` if some was cut.
pub(crate) fn clip(line: Line<'static>, width: u16) -> Line<'static> {
    let (line, room) = (replace(replace(line, '\t', TAB), '\n', " "), usize::from(width));
    let whole = plain(&line);
    if self::width(&whole) <= room {
        return line;
    }
    let mut used = 0;
    let cut = whole.grapheme_indices(true).find(|(_, grapheme)| {
        used += grapheme.width();
        used >= room
    });
    let end = cut.map_or(0, |(at, _)| at);
    let mut spans = Cutter::new(&line).cut(0..end);
    if room > 0 {
        spans.push(Span::styled("…", spans.last().map(|span| span.style).unwrap_or_default()));
    }
    Line { spans, ..line }
}

/// `line` in rows of at most `width` columns, broken between words where it can be, and at each
/// line break. Later rows start with `indent`, unless that leaves no room.
pub(crate) fn wrap(line: Line<'static>, width: u16, indent: &str) -> Vec<Line<'static>> {
    let (line, width) = (replace(line, '\t', TAB), usize::from(width));
    let indent = if self::width(indent) + 2 > width { "" } else { indent };
    let whole = plain(&line);
    let mut cutter = Cutter::new(&line);
    let rows = rows(&whole, width, width - self::width(indent)).into_iter().enumerate();
    rows.map(|(index, row)| {
        let mut spans = cutter.cut(row);
        if index > 0 && !indent.is_empty() && !spans.is_empty() {
            spans.insert(0, Span::raw(indent.to_owned()));
        }
        Line { spans, style: line.style, alignment: line.alignment }
    })
    .collect()
}

/// Where each row of `text` lies, given the room in the first and in later ones.
pub(crate) fn rows(text: &str, first: usize, later: usize) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let (mut start, mut used, mut room) = (0, 0, first);
    // Where the row's last word ends so far.
    let mut inked = 0;
    // The last gap after a word, and the columns from the row's start to the gap's end.
    let mut gap: Option<(Range<usize>, usize)> = None;
    let mut follows_wide = false;
    for (at, grapheme) in text.grapheme_indices(true) {
        let (end, columns) = (at + grapheme.len(), grapheme.width());
        if grapheme.ends_with('\n') {
            rows.push(start..inked);
            start = end;
            inked = end;
            used = 0;
            room = later;
            gap = None;
            continue;
        }
        if grapheme == " " {
            used += 1;
            gap = (inked > start).then_some((inked..end, used));
            continue;
        }
        // Chinese and Japanese break between any two characters, but not before a closing mark.
        if follows_wide
            && columns > 1
            && inked == at
            && !"、。，．！？：；）」』】".contains(grapheme)
        {
            gap = (inked > start).then_some((at..at, used));
        }
        while used > 0 && used + columns > room {
            let (skipped, before) = gap.take().unwrap_or((inked..at, used));
            rows.push(start..skipped.start);
            start = skipped.end;
            used -= before;
            room = later;
        }
        inked = end;
        used += columns;
        follows_wide = columns > 1;
    }
    // Spaces at the end stay if they fit, as after a prompt's mark.
    rows.push(start..if used <= room { text.len() } else { inked });
    rows
}

fn replace(mut line: Line<'static>, from: char, to: &str) -> Line<'static> {
    for span in line.spans.iter_mut().filter(|span| span.content.contains(from)) {
        span.content = span.content.replace(from, to).into();
    }
    line
}

/// Cuts pieces from a line, left to right, in one pass over its spans.
pub(crate) struct Cutter<'a> {
    spans: &'a [Span<'static>],
    /// Where the first of `spans` starts in the line's text.
    at: usize,
}

impl<'a> Cutter<'a> {
    pub(crate) fn new(line: &'a Line<'static>) -> Self {
        Self { spans: &line.spans, at: 0 }
    }

    pub(crate) fn cut(&mut self, range: Range<usize>) -> Vec<Span<'static>> {
        let mut pieces = Vec::new();
        while let Some((span, rest)) = self.spans.split_first() {
            let end = self.at + span.content.len();
            let (from, to) = (range.start.max(self.at), range.end.min(end));
            if from < to {
                let piece = &span.content[from - self.at..to - self.at];
                pieces.push(Span::styled(piece.to_owned(), span.style));
            }
            if end > range.end {
                break;
            }
            self.spans = rest;
            self.at = end;
        }
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::theme::STRONG;

    fn wrapped(text: &'static str, width: u16, indent: &str) -> Vec<String> {
        wrap(Span::raw(text).into(), width, indent).iter().map(Line::to_string).collect()
    }

    #[test]
    fn what_a_terminal_would_obey_is_spelled_out() {
        assert_eq!(inert("a\x1b[2J\r\u{202e}\r\n\tש"), "a\\u{1b}[2J\\r\\u{202e}\n\tש");
    }

    #[test]
    fn rows_break_between_words_and_inside_only_the_long_ones() {
        assert_eq!(wrapped("one two  three", 7, "  "), ["one two", "  three"]);
        assert_eq!(wrapped("a bcdefgh\n\n  i", 5, ""), ["a", "bcdef", "gh", "", "  i"]);
        assert_eq!(wrapped("a 你好世界。", 6, ""), ["a 你好", "世界。"]);
        assert_eq!(wrapped("👩‍💻e\u{301}", 1, "  "), ["👩‍💻", "e\u{301}"]);
    }

    #[test]
    fn styles_survive_a_break_and_a_cut() {
        let line = Line::from(vec![Span::raw("a "), Span::styled("bb cc", STRONG)]);
        assert_eq!(wrap(line.clone(), 4, "")[1].spans, [Span::styled("cc", STRONG)]);
        assert_eq!(
            clip(line, 4).spans[1..],
            [Span::styled("b", STRONG), Span::styled("…", STRONG)]
        );
        assert_eq!(clip(Line::from("你好"), 2).to_string(), "…");
    }

    #[test]
    fn wrapping_fits_the_width_and_loses_only_spaces() {
        let mut rng = fastrand::Rng::with_seed(1);
        let bits = ["a", "word", " ", "  ", "你", "👩‍💻", "e\u{301}", "\t", "\n", "。"];
        for _ in 0..2000 {
            let text: String =
                (0..rng.usize(..30)).map(|_| bits[rng.usize(..bits.len())]).collect();
            let room = rng.u16(2..12);
            let rows = wrap(Span::raw(text.clone()).into(), room, "  ");
            assert!(rows.iter().all(|row| line_width(row) <= room.into()), "{text:?} {room}");
            let ink = |text: String| text.replace(char::is_whitespace, "");
            assert_eq!(ink(rows.iter().map(Line::to_string).collect()), ink(text));
        }
    }
}
