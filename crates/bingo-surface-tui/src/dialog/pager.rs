//! Long text on the whole screen, with the keys of `less`.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::{Line, Span};

use crate::composer::{CTRL, NONE, chord};
use crate::{text, theme};

#[derive(Debug, PartialEq)]
pub(crate) enum Paged {
    Handled,
    Unhandled,
    Closed,
}

/// It opens at the top.
pub(crate) struct Pager {
    title: String,
    lines: Vec<Line<'static>>,
    /// The first of `lines`, wrapped to `width`, each row with the index of its line.
    rows: Vec<(usize, Line<'static>)>,
    width: u16,
    /// The top row's line, and its row in that line. `None` follows the end.
    place: Option<(usize, usize)>,
    /// The last line was in view when it was drawn.
    saw_end: bool,
}

impl Pager {
    pub(crate) fn new(title: String) -> Self {
        let (lines, rows) = (Vec::new(), Vec::new());
        Self { title, lines, rows, width: 0, place: Some((0, 0)), saw_end: false }
    }

    pub(crate) fn go_to_end(&mut self) {
        self.place = None;
    }

    /// Keeps the place, or follows the end if that was in view. Only what changed is wrapped anew.
    pub(crate) fn set(&mut self, lines: Vec<Line<'static>>) {
        let same = self.lines.iter().zip(&lines).take_while(|(old, new)| old == new).count();
        self.rows.truncate(self.first_row(same));
        self.lines = lines;
        if self.saw_end {
            self.go_to_end();
        }
    }

    pub(crate) fn key(&mut self, key: KeyEvent, size: (u16, u16)) -> Paged {
        use KeyCode::{Char, Down, End, Esc, Home, PageDown, PageUp, Up};

        let (top, page) = self.lay_out(size);
        let top = match chord(key) {
            (NONE, Esc | Char('q')) | (CTRL, Char('c' | 'o')) => return Paged::Closed,
            (NONE, Up | Char('k')) | (CTRL, Char('p')) => top.saturating_sub(1),
            (NONE, Down | Char('j')) | (CTRL, Char('n')) => top + 1,
            (NONE, PageUp) | (NONE | CTRL, Char('b')) => top.saturating_sub(page),
            (NONE, PageDown | Char(' ')) | (NONE | CTRL, Char('f')) => top + page,
            (NONE | CTRL, Char('u')) => top.saturating_sub(page.div_ceil(2)),
            (NONE | CTRL, Char('d')) => top + page.div_ceil(2),
            (NONE, Home | Char('g')) => 0,
            (NONE, End | Char('G')) => self.rows.len(),
            _ => return Paged::Unhandled,
        };
        self.saw_end = top + page >= self.rows.len();
        let line = (!self.saw_end).then(|| self.rows[top].0);
        self.place = line.map(|line| (line, top - self.first_row(line)));
        Paged::Handled
    }

    /// Fills the screen. The last row says where the user is.
    pub(crate) fn render(&mut self, size: (u16, u16)) -> Vec<Line<'static>> {
        let (top, page) = self.lay_out(size);
        let (bottom, count) = (self.rows.len().min(top + page), self.rows.len());
        self.saw_end = bottom == count && count > 0;
        let mut lines: Vec<_> = self.rows[top..bottom].iter().map(|(_, row)| row.clone()).collect();
        lines.resize(page, Line::default());
        let percent = (100 * bottom).checked_div(count).unwrap_or(100);
        let footer = Line::from(vec![
            Span::styled(text::glimpse(&self.title), theme::ACCENT),
            Span::styled(format!(" · {percent}% · q closes · ↑↓ PgUp PgDn g G"), theme::FAINT),
        ]);
        lines.push(text::clip(footer, size.0));
        lines.truncate(size.1.into());
        lines
    }

    /// The top row, and how many rows a page has.
    fn lay_out(&mut self, (width, height): (u16, u16)) -> (usize, usize) {
        if width != self.width {
            self.rows.clear();
            self.width = width;
        }
        let wrapped = self.rows.last().map_or(0, |(line, _)| line + 1);
        for (index, line) in self.lines.iter().enumerate().skip(wrapped) {
            self.rows.extend(text::wrap(line.clone(), width, "").into_iter().map(|it| (index, it)));
        }
        let page = usize::from(height).saturating_sub(1).max(1);
        let top = self.place.map_or(usize::MAX, |(line, row)| {
            (self.first_row(line) + row).min(self.first_row(line + 1).saturating_sub(1))
        });
        (top.min(self.rows.len().saturating_sub(page)), page)
    }

    fn first_row(&self, line: usize) -> usize {
        self.rows.partition_point(|(index, _)| *index < line)
    }
}
