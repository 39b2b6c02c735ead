//! Soft wrap. Only the rows around the caret are ever laid out, so a long draft stays quick.

use std::collections::VecDeque;
use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::buffer::{grapheme_across, line_at};
use crate::text;

/// A longer line also breaks every so many bytes, so that its rows can be found from nearby.
const STRETCH: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Row {
    pub(crate) range: Range<usize>,
    /// The line goes on, so a caret at this row's end shows on the next.
    is_wrapped: bool,
}

impl Row {
    pub(crate) fn holds(&self, at: usize) -> bool {
        self.range.contains(&at) || (at == self.range.end && !self.is_wrapped)
    }
}

pub(crate) struct Layout<'a> {
    pub(crate) text: &'a str,
    /// The columns for text. One more is needed, for the caret or a space.
    pub(crate) room: usize,
}

impl Layout<'_> {
    /// Up to `reach` rows on either side of the one that holds `at`, and the index of that one.
    pub(crate) fn around(&self, at: usize, reach: usize) -> (Vec<Row>, usize) {
        let mut rows = VecDeque::from(self.stretch(at));
        let mut index = rows.iter().position(|row| row.holds(at)).unwrap_or(0);
        while index < reach && rows[0].range.start > 0 {
            for row in self.stretch(rows[0].range.start - 1).into_iter().rev() {
                rows.push_front(row);
                index += 1;
            }
        }
        while let Some(last) = rows.back().filter(|_| rows.len() - index <= reach)
            && last.range.end < self.text.len()
        {
            rows.extend(self.stretch(last.range.end + usize::from(!last.is_wrapped)));
        }
        let skipped = index.saturating_sub(reach);
        rows.truncate(index.saturating_add(reach).saturating_add(1));
        (rows.into_iter().skip(skipped).collect(), index - skipped)
    }

    pub(crate) fn column(&self, row: &Row, at: usize) -> usize {
        self.text[row.range.start..at].graphemes(true).map(columns).sum()
    }

    /// The last place in `row` that is not right of `column`.
    pub(crate) fn offset(&self, row: &Row, column: usize) -> usize {
        let (mut at, mut used) = (row.range.start, 0);
        for grapheme in self.text[row.range.clone()].graphemes(true) {
            used += columns(grapheme);
            if used > column || !row.holds(at + grapheme.len()) {
                break;
            }
            at += grapheme.len();
        }
        at
    }

    /// The rows of the line that holds byte `at`, or of that stretch of it. There is at least one.
    fn stretch(&self, at: usize) -> Vec<Row> {
        let at = self.text.floor_char_boundary(at);
        let line = line_at(self.text, at);
        let edge = |number: usize| match line.start + number * STRETCH {
            edge if edge >= line.end => line.end,
            edge => grapheme_across(self.text, self.text.floor_char_boundary(edge)).start,
        };
        let mut number = (at - line.start).min(line.len().saturating_sub(1)) / STRETCH;
        while edge(number + 1) <= at && edge(number + 1) < line.end {
            number += 1;
        }
        let end = edge(number + 1);
        let (mut rows, mut start) = (Vec::new(), edge(number));
        while let Some(length) = self.first_row(&self.text[start..end]) {
            rows.push(Row { range: start..start + length, is_wrapped: true });
            start += length;
        }
        rows.push(Row { range: start..end, is_wrapped: end < line.end });
        rows
    }

    /// How many bytes of `text` go in its first row, unless all do.
    fn first_row(&self, text: &str) -> Option<usize> {
        let (mut used, mut word) = (0, None);
        for (at, grapheme) in text.grapheme_indices(true) {
            let width = columns(grapheme);
            used += width;
            match grapheme {
                " " if used == self.room + 1 => return Some(at + 1),
                // Scripts with wide letters break anywhere.
                _ if used > self.room && at > 0 => return word.filter(|_| width < 2).or(Some(at)),
                " " | "\t" => word = Some(at + 1),
                _ => {}
            }
        }
        None
    }
}

pub(crate) fn shown(text: &str) -> String {
    text::inert(text).replace('\t', text::TAB)
}

fn columns(grapheme: &str) -> usize {
    match grapheme.as_bytes() {
        [b' '..=b'~'] => 1,
        _ => text::width(&shown(grapheme)),
    }
}
