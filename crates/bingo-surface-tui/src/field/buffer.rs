//! Text with a caret, and what was done to it.
//!
//! The caret never rests inside a grapheme or a token. No step looks further than its line.

use std::ops::Range;

use unicode_segmentation::{GraphemeCursor, UnicodeSegmentation};

const MOST_UNDOS: usize = 200;

#[derive(Default)]
pub(crate) struct Buffer {
    text: String,
    caret: usize,
    /// Pieces of text that are passed and deleted as a whole.
    pub(crate) tokens: Vec<String>,
    changes: Vec<Change>,
}

struct Change {
    inserted: Range<usize>,
    removed: String,
    caret: usize,
}

impl Buffer {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn caret(&self) -> usize {
        self.caret
    }

    /// An offset inside a grapheme or token stands for its edge in the direction of the move.
    pub(crate) fn move_to(&mut self, at: usize) {
        let whole = self.widen(at..at);
        self.caret = if at < self.caret { whole.start } else { whole.end };
    }

    /// Leaves the caret after `with`, and returns what was there.
    pub(crate) fn replace(&mut self, range: Range<usize>, with: &str) -> String {
        let range = self.widen(range);
        let removed = self.text[range.clone()].to_owned();
        if removed != with {
            if self.changes.len() == MOST_UNDOS {
                self.changes.remove(0);
            }
            let inserted = range.start..range.start + with.len();
            self.changes.push(Change { inserted, removed: removed.clone(), caret: self.caret });
            self.text.replace_range(range.clone(), with);
        }
        let end = range.start + with.len();
        self.caret = self.widen(end..end).end;
        removed
    }

    /// Inserts `c`, to be undone together with the word that it continues.
    pub(crate) fn type_on(&mut self, c: char) {
        let at = self.caret;
        match self.changes.last_mut() {
            Some(last) if last.inserted.end == at && !c.is_whitespace() => {
                self.text.insert(at, c);
                last.inserted.end += c.len_utf8();
                self.caret = self.widen(at..at + c.len_utf8()).end;
            }
            _ => {
                self.replace(at..at, c.encode_utf8(&mut [0; 4]));
            }
        }
    }

    pub(crate) fn undo(&mut self) {
        if let Some(Change { inserted, removed, caret }) = self.changes.pop() {
            self.text.replace_range(inserted, &removed);
            self.caret = caret;
        }
    }

    /// Where the grapheme or token before `at` starts.
    pub(crate) fn before(&self, at: usize) -> usize {
        let start = self.text.floor_char_boundary(at.saturating_sub(1));
        self.widen(start..start).start
    }

    /// Where the grapheme or token after `at` ends.
    pub(crate) fn after(&self, at: usize) -> usize {
        let end = self.text.ceil_char_boundary(at + 1);
        self.widen(end..end).end
    }

    pub(crate) fn word_start(&self, is_word: fn(char) -> bool) -> usize {
        let back = self.text[..self.caret].grapheme_indices(true).rev();
        let word = back.skip_while(|(_, it)| !it.starts_with(is_word));
        word.take_while(|(_, it)| it.starts_with(is_word)).last().map_or(0, |(at, _)| at)
    }

    pub(crate) fn word_end(&self, is_word: fn(char) -> bool) -> usize {
        let ahead = self.text[self.caret..].grapheme_indices(true);
        let mut word = ahead.skip_while(|(_, it)| !it.starts_with(is_word));
        let end = word.find(|(_, it)| !it.starts_with(is_word));
        end.map_or(self.text.len(), |(at, _)| self.caret + at)
    }

    /// Where the tokens are that touch `range`.
    pub(crate) fn tokens_near(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.tokens.iter().flat_map(move |token| {
            let start = self.text.floor_char_boundary(range.start.saturating_sub(token.len()));
            let near = &self.text[start..self.text.ceil_char_boundary(range.end + token.len())];
            near.match_indices(token).map(move |(at, _)| start + at..start + at + token.len())
        })
    }

    fn widen(&self, range: Range<usize>) -> Range<usize> {
        let [start, end] = [range.start, range.end].map(|at| {
            let mut tokens = self.tokens_near(at..at);
            let token = tokens.find(|token| token.start < at && at < token.end);
            let Range { start, end } = token.unwrap_or(at..at);
            grapheme_across(&self.text, start).start..grapheme_across(&self.text, end).end
        });
        start.start..end.end
    }
}

/// The grapheme that `at` would split, or else the empty range at `at`.
pub(crate) fn grapheme_across(text: &str, at: usize) -> Range<usize> {
    let cursor = || GraphemeCursor::new(at, text.len(), true);
    if cursor().is_boundary(text, 0) == Ok(true) {
        return at..at;
    }
    let start = cursor().prev_boundary(text, 0).ok().flatten().unwrap_or(0);
    start..cursor().next_boundary(text, 0).ok().flatten().unwrap_or(text.len())
}

/// The line that holds `at`, without its break.
pub(crate) fn line_at(text: &str, at: usize) -> Range<usize> {
    let start = text[..at].rfind('\n').map_or(0, |found| found + 1);
    start..text[at..].find('\n').map_or(text.len(), |found| at + found)
}
