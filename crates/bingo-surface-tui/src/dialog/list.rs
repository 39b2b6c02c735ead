//! A selection among rows, which scroll to keep it in view.

use std::cell::Cell;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::{Line, Span};

use crate::field::{CTRL, NONE, chord};
use crate::{text, theme};

const PAGE: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Choice<T> {
    pub(crate) label: String,
    pub(crate) detail: String,
    pub(crate) value: T,
}

#[derive(Default)]
pub(crate) struct List {
    pub(crate) selected: usize,
    top: Cell<usize>,
}

impl List {
    /// Whether the key was one that moves the selection.
    pub(crate) fn key(&mut self, key: KeyEvent, count: usize) -> bool {
        let (at, last) = (self.selected, count.saturating_sub(1));
        self.selected = match chord(key) {
            (NONE, KeyCode::Up) | (CTRL, KeyCode::Char('p')) => at.checked_sub(1).unwrap_or(last),
            (NONE, KeyCode::Down) | (CTRL, KeyCode::Char('n')) => (at + 1) % (last + 1),
            (NONE, KeyCode::PageUp) => at.saturating_sub(PAGE),
            (NONE, KeyCode::PageDown) => last.min(at + PAGE),
            _ => return false,
        };
        true
    }

    pub(crate) fn render<'a, T: 'a>(
        &self,
        choices: impl ExactSizeIterator<Item = &'a Choice<T>>,
        mark: char,
        width: u16,
        max_rows: usize,
    ) -> Vec<Line<'static>> {
        let top = self.top.get().min(choices.len().saturating_sub(max_rows)).min(self.selected);
        let top = top.max((self.selected + 1).saturating_sub(max_rows));
        self.top.set(top);

        let shown = choices.skip(top).take(max_rows);
        let shown: Vec<_> =
            shown.map(|it| [&it.label, &it.detail].map(|it| text::glimpse(it))).collect();
        let widest =
            |side: usize| shown.iter().map(|row| text::width(&row[side])).max().unwrap_or(0);
        // Long labels leave details up to two fifths of the row.
        let room = usize::from(width).saturating_sub(4);
        let column = widest(0).min(room - widest(1).min(room * 2 / 5));
        let rows = shown.into_iter().enumerate().map(|(index, [label, detail])| {
            let (mark, style) = if top + index == self.selected {
                (mark, theme::ACCENT)
            } else {
                (' ', theme::PLAIN)
            };
            let mut line = Line::from(Span::styled(format!("{mark} {label}"), style));
            if !detail.is_empty() {
                line = text::clip(line, column as u16 + 2);
                let gap = " ".repeat(column + 4 - text::line_width(&line));
                line.push_span(Span::styled(gap + &detail, theme::FAINT));
            }
            text::clip(line, width)
        });
        rows.collect()
    }
}
