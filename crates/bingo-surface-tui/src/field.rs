//! A place to type in, with readline's keys. The composer and the dialogs each have one.

pub(crate) mod buffer;
pub(crate) mod layout;

use std::cell::Cell;
use std::mem;
use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Position;
use ratatui::text::{Line, Span};

use self::buffer::{Buffer, line_at};
use self::layout::{Layout, Row, shown};
use crate::{text, theme};

pub(crate) const NONE: KeyModifiers = KeyModifiers::NONE;
pub(crate) const CTRL: KeyModifiers = KeyModifiers::CONTROL;
pub(crate) const ALT: KeyModifiers = KeyModifiers::ALT;

/// A key as it is matched on. Shift is left out for a character, which already shows it.
pub(crate) fn chord(key: KeyEvent) -> (KeyModifiers, KeyCode) {
    match key.code {
        KeyCode::Char(_) | KeyCode::Backspace => (key.modifiers - KeyModifiers::SHIFT, key.code),
        _ => (key.modifiers, key.code),
    }
}

#[derive(Default)]
pub(crate) struct Field {
    pub(crate) buffer: Buffer,
    killed: String,
    last: Last,
    /// The room and the first offset shown, as last drawn.
    view: Cell<Option<(usize, usize)>>,
}

/// What the last key did, where the next may continue it.
#[derive(Default, PartialEq)]
enum Last {
    #[default]
    Other,
    Typed,
    Killed,
    Climbed {
        column: usize,
    },
}

impl Field {
    pub(crate) fn text(&self) -> &str {
        self.buffer.text()
    }

    /// Can be undone.
    pub(crate) fn set(&mut self, text: &str) {
        self.replace(0..self.text().len(), text);
    }

    pub(crate) fn insert(&mut self, text: &str) {
        self.replace(self.buffer.caret()..self.buffer.caret(), text);
    }

    pub(crate) fn replace(&mut self, range: Range<usize>, text: &str) {
        self.last = Last::Other;
        self.buffer.replace(range, &text.replace("\r\n", "\n").replace('\r', "\n"));
    }

    /// Starts afresh, with nothing to undo.
    pub(crate) fn take(&mut self) -> String {
        mem::take(&mut self.buffer).text().to_owned()
    }

    /// Whether the key was one of the field's. A plain Enter is not, nor is Up on the first row.
    pub(crate) fn key(&mut self, key: KeyEvent) -> bool {
        use KeyCode::{Backspace, Char, Delete, Down, End, Enter, Home, Left, Right, Up};

        let last = mem::take(&mut self.last);
        let buffer = &mut self.buffer;
        let caret = buffer.caret();
        let line = line_at(buffer.text(), caret);
        match chord(key) {
            (NONE, Char(c)) if last == Last::Typed => {
                buffer.type_on(c);
                self.last = Last::Typed;
            }
            (NONE, Char(c)) => {
                self.insert(c.encode_utf8(&mut [0; 4]));
                self.last = Last::Typed;
            }
            (CTRL, Char('j')) | (ALT | KeyModifiers::SHIFT, Enter) => self.insert("\n"),
            (NONE, Enter) if buffer.text()[..caret].ends_with('\\') => {
                self.replace(caret - 1..caret, "\n");
            }

            (NONE, Left) | (CTRL, Char('b')) => buffer.move_to(buffer.before(caret)),
            (NONE, Right) | (CTRL, Char('f')) => buffer.move_to(buffer.after(caret)),
            (ALT | CTRL, Left) | (ALT, Char('b')) => buffer.move_to(buffer.word_start(in_word)),
            (ALT | CTRL, Right) | (ALT, Char('f')) => buffer.move_to(buffer.word_end(in_word)),
            (NONE, Home) | (CTRL, Char('a')) => buffer.move_to(line.start),
            (NONE, End) | (CTRL, Char('e')) => buffer.move_to(line.end),
            (CTRL, Home) | (ALT, Char('<')) => buffer.move_to(0),
            (CTRL, End) | (ALT, Char('>')) => buffer.move_to(buffer.text().len()),
            (NONE, Up) | (CTRL, Char('p')) => return self.climb(-1, &last),
            (NONE, Down) | (CTRL, Char('n')) => return self.climb(1, &last),

            (NONE, Backspace) | (CTRL, Char('h')) => {
                buffer.replace(buffer.before(caret)..caret, "");
            }
            (NONE, Delete) | (CTRL, Char('d')) if !buffer.text().is_empty() => {
                buffer.replace(caret..buffer.after(caret), "");
            }
            (CTRL, Char('w')) => self.kill(self.buffer.word_start(|c| !c.is_whitespace()), &last),
            (ALT | CTRL, Backspace) => self.kill(self.buffer.word_start(in_word), &last),
            (ALT, Char('d')) | (ALT | CTRL, Delete) => {
                self.kill(self.buffer.word_end(in_word), &last);
            }
            // At the edge of a line, these take its break.
            (CTRL, Char('u')) => self.kill(line.start.min(self.buffer.before(caret)), &last),
            (CTRL, Char('k')) => self.kill(line.end.max(self.buffer.after(caret)), &last),
            (CTRL, Char('y')) => {
                buffer.replace(caret..caret, &self.killed);
            }
            (CTRL, Char('t')) if caret > line.start => self.transpose(&line),
            // Most terminals send Ctrl-_ and Ctrl-/ as the byte that crossterm calls Ctrl-7.
            (CTRL, Char('_' | '-' | '/' | '7')) => buffer.undo(),
            _ => return false,
        }
        true
    }

    /// Kills in a row are yanked back as one.
    fn kill(&mut self, to: usize, last: &Last) {
        let caret = self.buffer.caret();
        let removed = self.buffer.replace(to.min(caret)..to.max(caret), "");
        if *last != Last::Killed && !removed.is_empty() {
            self.killed.clear();
        }
        self.killed.insert_str(if to < caret { 0 } else { self.killed.len() }, &removed);
        self.last = Last::Killed;
    }

    fn transpose(&mut self, line: &Range<usize>) {
        let buffer = &mut self.buffer;
        let end = buffer.after(buffer.caret()).min(line.end);
        let middle = buffer.before(end);
        let start = buffer.before(middle).max(line.start);
        let swapped = [&buffer.text()[middle..end], &buffer.text()[start..middle]].concat();
        buffer.replace(start..end, &swapped);
    }

    fn climb(&mut self, step: isize, last: &Last) -> bool {
        let room = self.view.get().map_or(usize::from(u16::MAX), |(room, _)| room);
        let (layout, caret) = (Layout { text: self.text(), room }, self.buffer.caret());
        let (rows, index) = layout.around(caret, 1);
        let Some(target) = rows.get(index.wrapping_add_signed(step)) else { return false };
        let column = match *last {
            Last::Climbed { column } => column,
            _ => layout.column(&rows[index], caret),
        };
        self.buffer.move_to(layout.offset(target, column));
        self.last = Last::Climbed { column };
        true
    }

    /// The rows in view, the first after `mark`, and where the caret is among them.
    pub(crate) fn render(
        &self,
        mark: Span<'static>,
        width: u16,
        max_rows: usize,
    ) -> (Vec<Line<'static>>, Position) {
        let (columns, max_rows) = (usize::from(width), max_rows.max(1));
        // The margin gives way to a wide letter and the caret.
        let margin = if columns >= mark.width() + 3 { mark.width() } else { 0 };
        let layout = Layout { text: self.text(), room: columns.saturating_sub(margin + 1).max(1) };
        let (rows, index) = layout.around(self.buffer.caret(), max_rows - 1);
        let top = self.view.get().map_or(0, |(_, top)| top);
        let first = rows.partition_point(|row| row.range.start < top);
        let first = first.min(index).min(rows.len().saturating_sub(max_rows));
        let shown = &rows[first..rows.len().min(first + max_rows)];
        self.view.set(Some((layout.room, shown[0].range.start)));

        let lines = shown.iter().enumerate().map(|(number, row)| {
            let more = |arrow| Span::styled(format!("{arrow:margin$}"), theme::FAINT);
            let lead = match number {
                _ if margin == 0 => Span::raw(""),
                0 if row.range.start == 0 => mark.clone(),
                0 => more("↑"),
                _ if number + 1 == max_rows && row.range.end < self.text().len() => more("↓"),
                _ => Span::raw(" ".repeat(margin)),
            };
            text::clip(Line::from([vec![lead], self.spans(row)].concat()), width)
        });
        let column = margin + layout.column(&rows[index], self.buffer.caret());
        let column = column.min(columns.saturating_sub(1));
        (lines.collect(), Position::new(column as u16, (index - first) as u16))
    }

    fn spans(&self, Row { range, .. }: &Row) -> Vec<Span<'static>> {
        let mut tokens: Vec<_> = self.buffer.tokens_near(range.clone()).collect();
        tokens.sort_by_key(|token| token.start);
        let (mut spans, mut at) = (Vec::new(), range.start);
        let ends = tokens.iter().flat_map(|it| [(it.start, theme::PLAIN), (it.end, theme::ACCENT)]);
        for (end, style) in ends.chain([(range.end, theme::PLAIN)]) {
            let end = end.clamp(at, range.end);
            spans.push(Span::styled(shown(&self.text()[at..end]), style));
            at = end;
        }
        spans
    }
}

fn in_word(c: char) -> bool {
    c.is_alphanumeric()
}
