//! What is looked for in the pager. As in `less`, letter case matters.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::{Line, Span};

use crate::field::{CTRL, NONE, chord};
use crate::text::{self, Cutter};

#[derive(Default)]
pub(super) struct Search {
    pub(super) words: String,
    pub(super) is_typing: bool,
    /// The line of the last match, until the user scrolls.
    pub(super) found: Option<usize>,
    /// The last try found nothing.
    pub(super) missed: bool,
}

impl Search {
    pub(super) fn begin() -> Self {
        Self { is_typing: true, ..Self::default() }
    }

    /// Takes a key of the words. Says whether they are to be looked for now.
    pub(super) fn key(&mut self, key: KeyEvent) -> bool {
        match chord(key) {
            (NONE, KeyCode::Enter) => self.is_typing = false,
            (NONE, KeyCode::Char(c)) => self.words.push(c),
            (NONE, KeyCode::Backspace) => self.is_typing = self.words.pop().is_some(),
            (NONE, KeyCode::Esc) | (CTRL, KeyCode::Char('c')) => *self = Self::default(),
            _ => {}
        }
        !self.is_typing && !self.words.is_empty()
    }

    pub(super) fn is_in(&self, line: &Line) -> bool {
        text::plain(line).contains(&self.words)
    }

    pub(super) fn mark(&self, row: Line<'static>) -> Line<'static> {
        if self.words.is_empty() {
            return row;
        }
        let (whole, mut cutter) = (text::plain(&row), Cutter::new(&row));
        let (mut spans, mut done) = (Vec::new(), 0);
        let reversed = |span: Span<'static>| Span { style: span.style.reversed(), ..span };
        for (at, words) in whole.match_indices(&self.words) {
            spans.extend(cutter.cut(done..at));
            done = at + words.len();
            spans.extend(cutter.cut(at..done).into_iter().map(reversed));
        }
        spans.extend(cutter.cut(done..whole.len()));
        Line { spans, ..row }
    }
}
