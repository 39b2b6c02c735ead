//! Long text on the whole screen, with the keys of `less`.

use std::collections::BTreeMap;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::{Line, Span};

use super::Printed;
use super::search::Search;
use crate::field::{CTRL, NONE, chord};
use crate::{text, theme};

#[derive(Debug, PartialEq)]
pub(crate) enum Paged {
    Handled,
    Unhandled,
    Closed,
}

/// A line, and a row of it.
type Place = (usize, usize);

/// The most lines that are kept wrapped.
const KEPT: usize = 1024;

/// It opens at the top, and wraps only the lines that it passes.
pub(crate) struct Pager {
    title: String,
    lines: Vec<Line<'static>>,
    /// It follows `lines`.
    printed: Printed,
    /// The rows of some lines, at `width`.
    wrapped: BTreeMap<usize, Vec<Line<'static>>>,
    width: u16,
    /// Of the top row. `None` follows the end.
    place: Option<Place>,
    /// The last line was in view when it was drawn.
    saw_end: bool,
    search: Search,
}

impl Pager {
    pub(crate) fn new(title: String) -> Self {
        Self {
            title,
            lines: Vec::new(),
            printed: Printed::default(),
            wrapped: BTreeMap::new(),
            width: 0,
            place: Some((0, 0)),
            saw_end: false,
            search: Search::default(),
        }
    }

    pub(crate) fn go_to_end(&mut self) {
        self.place = None;
    }

    /// Keeps the place, or follows the end if that was in view.
    pub(crate) fn set(&mut self, lines: Vec<Line<'static>>) {
        self.wrapped.clear();
        self.lines = lines;
        if self.saw_end {
            self.go_to_end();
        }
    }

    pub(crate) fn end_with(&mut self, printed: Printed) {
        self.wrapped.clear();
        self.printed = printed;
    }

    pub(crate) fn key(&mut self, key: KeyEvent, size: (u16, u16)) -> Paged {
        use KeyCode::{Char, Down, End, Esc, Home, PageDown, PageUp, Up};

        let (top, page) = self.lay_out(size);
        let found = self.search.found.take();
        self.search.missed = false;
        let top = match chord(key) {
            _ if self.search.is_typing => {
                if self.search.key(key) {
                    self.seek(top, None, true)
                } else {
                    top
                }
            }
            (NONE, Char('/')) => {
                self.search = Search::begin();
                top
            }
            (NONE, Char(c @ ('n' | 'N'))) if !self.search.words.is_empty() => {
                self.seek(top, found, c == 'n')
            }
            (NONE, Esc | Char('q')) | (CTRL, Char('c' | 'o')) => return Paged::Closed,
            (NONE, Up | Char('k')) | (CTRL, Char('p')) => self.above(top, 1),
            (NONE, Down | Char('j')) | (CTRL, Char('n')) => self.below(top, 1),
            (NONE, PageUp) | (NONE | CTRL, Char('b')) => self.above(top, page),
            (NONE, PageDown | Char(' ')) | (NONE | CTRL, Char('f')) => self.below(top, page),
            (NONE | CTRL, Char('u')) => self.above(top, page.div_ceil(2)),
            (NONE | CTRL, Char('d')) => self.below(top, page.div_ceil(2)),
            (NONE, Home | Char('g')) => (0, 0),
            (NONE, End | Char('G')) => self.end(),
            _ => return Paged::Unhandled,
        };
        self.saw_end = self.below(top, page) == self.end();
        self.place = (!self.saw_end).then_some(top);
        Paged::Handled
    }

    /// Fills the screen. The last row says where the user is.
    pub(crate) fn render(&mut self, size: (u16, u16)) -> Vec<Line<'static>> {
        let (mut at, page) = self.lay_out(size);
        let end @ (count, _) = self.end();
        let mut lines = Vec::new();
        while at < end && lines.len() < page {
            let row = self.rows(at.0)[at.1].clone();
            lines.push(self.search.mark(row));
            at = self.below(at, 1);
        }
        lines.resize(page, Line::default());
        self.saw_end = at == end && count > 0;
        let percent =
            if at == end { 100 } else { (100 * at.0 + 100 * at.1 / self.rows(at.0).len()) / count };
        lines.push(text::clip(self.footer(percent, size.0), size.0));
        lines.truncate(size.1.into());
        lines
    }

    /// The title gives way, so that the way out is always seen.
    fn footer(&self, percent: usize, width: u16) -> Line<'static> {
        let words = text::inert(&self.search.words);
        if self.search.is_typing {
            return vec![Span::styled("/", theme::ACCENT), Span::raw(words + "▏")].into();
        }
        let title = if self.search.missed {
            Span::styled(format!("No more matches of {words}"), theme::WARNING)
        } else {
            Span::styled(text::glimpse(&self.title), theme::ACCENT)
        };
        let status = format!(" · {percent}% · q closes");
        let room = width.saturating_sub(text::width(&status) as u16).max(1);
        let mut footer = text::clip(title.into(), room);
        let keys = if words.is_empty() { " · / searches" } else { " · n N next, back" };
        let keys = [keys, " · ↑↓ PgUp PgDn g G"];
        footer.push_span(Span::styled(status, theme::FAINT));
        for keys in keys {
            if text::line_width(&footer) + text::width(keys) <= width.into() {
                footer.push_span(Span::styled(keys, theme::FAINT));
            }
        }
        footer
    }

    /// The row of the next match beyond the line `found`, or else from `top`.
    fn seek(&mut self, top: Place, found: Option<usize>, is_forward: bool) -> Place {
        let (own, words) = (self.lines.len(), &self.search.words);
        let holds = |line: &usize| self.search.is_in(&self.lines[*line]);
        let next = if is_forward {
            let from = found.map_or(top.0, |line| line + 1);
            let printed = || Some(own + self.printed.find(words, from.saturating_sub(own))?);
            (from..own).find(holds).or_else(printed)
        } else {
            let until = found.unwrap_or(top.0);
            let printed = self.printed.find_back(words, until.saturating_sub(own));
            printed.map(|line| own + line).or_else(|| (0..until.min(own)).rfind(holds))
        };
        self.search.found = next.or(found);
        self.search.missed = next.is_none();
        let Some(line) = next else { return top };
        let rows = self.rows(line).to_vec();
        (line, rows.iter().position(|row| self.search.is_in(row)).unwrap_or(0))
    }

    /// The top row, and how many rows a page has.
    fn lay_out(&mut self, (width, height): (u16, u16)) -> (Place, usize) {
        if width != self.width || self.wrapped.len() > KEPT {
            self.wrapped.clear();
            self.width = width;
        }
        let page = usize::from(height).saturating_sub(1).max(1);
        let last = self.above(self.end(), page);
        match self.place.filter(|place| *place < last) {
            Some((line, row)) => ((line, row.min(self.rows(line).len() - 1)), page),
            None => (last, page),
        }
    }

    /// Just after the last row.
    fn end(&self) -> Place {
        (self.lines.len() + self.printed.len(), 0)
    }

    /// There is at least one.
    fn rows(&mut self, index: usize) -> &[Line<'static>] {
        self.wrapped.entry(index).or_insert_with(|| {
            let line = self.lines.get(index).cloned();
            let line = line.unwrap_or_else(|| self.printed.line(index - self.lines.len()));
            text::wrap(line, self.width, "")
        })
    }

    fn above(&mut self, (mut line, mut row): Place, rows: usize) -> Place {
        while row < rows && line > 0 {
            line -= 1;
            row += self.rows(line).len();
        }
        (line, row.saturating_sub(rows))
    }

    fn below(&mut self, (mut line, mut row): Place, rows: usize) -> Place {
        row += rows;
        while line < self.end().0 && row >= self.rows(line).len() {
            row -= self.rows(line).len();
            line += 1;
        }
        (line, row).min(self.end())
    }
}
