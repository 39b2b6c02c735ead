//! Reads Markdown a line at a time, and holds back only what the next line may change.

use std::mem::take;

use pulldown_cmark::Alignment;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::LONGEST_PROSE;
use super::syntax::{self, Container};
use crate::render::Lines;
use crate::render::code::{BUDGET, Painter};
use crate::render::inline::inline;
use crate::render::table::Columns;
use crate::text::{self, glimpse, inert, wrap};
use crate::theme::{FAINT, PLAIN, STRONG};

const DEEPEST: usize = 8;
/// A table's columns are measured on this many rows. Later rows leave at once.
const MEASURED_ROWS: usize = 40;

#[derive(Clone, Default)]
enum Leaf {
    #[default]
    None,
    /// A line that the next may yet make a heading or a table's header.
    Prose(String),
    /// The unfilled last row of a line that comes in pieces.
    LongProse(Line<'static>),
    /// The opening fence's marks and indent.
    Code(String, usize, Painter),
    TableStart(Lines, Vec<Alignment>, Vec<Lines>),
    Table(Columns),
}

#[derive(Clone, Default)]
pub(super) struct Blocks {
    containers: Vec<Container>,
    /// Stands for the margin in the next row, which is the first of a list item.
    marks: Option<String>,
    leaf: Leaf,
    /// How many containers hold the blank line that is owed before the next block.
    gap: Option<usize>,
    has_begun: bool,
    /// Bytes of code that have been coloured.
    coloured: usize,
    lines: Lines,
}

impl Blocks {
    pub(super) fn take(&mut self) -> Lines {
        take(&mut self.lines)
    }

    pub(super) fn is_in_code(&self) -> bool {
        matches!(self.leaf, Leaf::Code(..))
    }

    pub(super) fn is_loading(&self) -> bool {
        self.coloured < BUDGET && matches!(&self.leaf, Leaf::Code(.., it) if it.is_loading())
    }

    pub(super) fn stop_colouring(&mut self) {
        self.coloured = BUDGET;
    }

    pub(super) fn read(&mut self, piece: &str, ends_line: bool, width: u16) {
        if let Leaf::LongProse(row) = &mut self.leaf {
            let row = take(row);
            return self.long_prose(row, piece, ends_line, width);
        }
        let (mut rest, mut depth) = (piece, 0);
        while let Some(inner) = self.containers.get_mut(depth).and_then(|it| it.enter(rest)) {
            rest = inner;
            depth += 1;
        }
        // Code may stray left of its list item, but not out of its quote.
        if self.is_in_code() && !self.containers[depth..].contains(&Container::Quote) {
            return self.code(rest, width);
        }
        if ends_line && depth == self.containers.len() && self.go_on(rest, width) {
            return;
        }
        let follows_prose = matches!(self.leaf, Leaf::Prose(_));
        self.close(width);
        self.containers.truncate(depth);
        self.gap = self.gap.map(|held_by| held_by.min(depth));
        if rest.trim().is_empty() {
            self.gap.get_or_insert(depth);
        } else if !follows_prose && depth == 0 && syntax::is_indented(rest, 4) {
            self.emit(Span::raw(inert(rest)).into());
        } else {
            self.open(rest, ends_line, width);
        }
    }

    /// Whether `line` belongs to the open leaf, which then has it.
    fn go_on(&mut self, line: &str, width: u16) -> bool {
        let row = |line, style| -> Lines {
            syntax::cells(line).iter().map(|cell| inline(cell, style).into()).collect()
        };
        let room = self.room(width);
        let is_row = line.contains('|') && !starts_block(line);
        match &mut self.leaf {
            Leaf::Prose(held) => {
                if let Some(alignments) = syntax::alignments(line).filter(|_| held.contains('|')) {
                    self.leaf = Leaf::TableStart(row(held, STRONG), alignments, Vec::new());
                } else if let Some(level) = syntax::underline(line) {
                    let title = take(held);
                    self.leaf = Leaf::None;
                    self.prose(&title, heading(level), width);
                } else if held.len() < LONGEST_PROSE
                    && syntax::is_unbalanced(held)
                    && syntax::is_unbalanced(line)
                    && !starts_block(line)
                {
                    *held = format!("{} {}", held.trim_end(), line.trim_start());
                } else {
                    return false;
                }
            }
            Leaf::TableStart(header, alignments, rows) if is_row => {
                rows.push(row(line, PLAIN));
                if rows.len() == MEASURED_ROWS {
                    let columns = Columns::measure(take(header), take(alignments), rows);
                    let lines = columns.start(rows, room);
                    self.leaf = Leaf::Table(columns);
                    self.emit_inside(lines);
                }
            }
            Leaf::Table(columns) if is_row => {
                let lines = columns.row(&row(line, PLAIN), room);
                self.emit_inside(lines);
            }
            _ => return false,
        }
        true
    }

    fn open(&mut self, mut line: &str, ends_line: bool, width: u16) {
        while self.containers.len() < DEEPEST
            && let Some((container, mark, rest)) = Container::open(line)
        {
            self.marks = Some(self.marks.take().unwrap_or_else(|| self.margin()) + &mark);
            self.containers.push(container);
            line = rest;
        }
        if !ends_line {
            self.long_prose(Line::default(), line.trim_start(), false, width);
        } else if let Some((marks, info)) = syntax::fence(line) {
            let language = info.split([' ', ',', '{', ':']).next().unwrap_or_default();
            let indent = line.len() - line.trim_start().len();
            if self.marks.is_some() {
                self.emit_inside(vec![Line::default()]);
            }
            self.emit(Span::styled(format!("```{}", glimpse(info)), FAINT).into());
            self.leaf = Leaf::Code(marks.into(), indent, Painter::new(language));
        } else if let Some((level, title)) = syntax::heading(line) {
            if self.containers.is_empty() {
                self.gap = Some(0);
            }
            self.prose(title, heading(level), width);
        } else if syntax::is_rule(line) {
            let rule = "─".repeat(self.room(width).min(40).into());
            self.emit_inside(vec![Span::styled(rule, FAINT).into()]);
        } else {
            self.leaf = Leaf::Prose(line.into());
        }
    }

    pub(super) fn close(&mut self, width: u16) {
        match take(&mut self.leaf) {
            Leaf::Prose(source) => self.prose(&source, PLAIN, width),
            Leaf::LongProse(row) => self.long_prose(row, "", true, width),
            Leaf::Code(..) => self.emit(Span::styled("```", FAINT).into()),
            Leaf::TableStart(header, alignments, rows) => {
                let columns = Columns::measure(header, alignments, &rows);
                self.emit_inside(columns.start(&rows, self.room(width)));
            }
            Leaf::Table(_) | Leaf::None => {}
        }
    }

    fn code(&mut self, line: &str, width: u16) {
        let Leaf::Code(opening, indent, painter) = &mut self.leaf else { return };
        let line = syntax::unindent(line, *indent);
        let closes = |(marks, info): (&str, &str)| marks.starts_with(&**opening) && info.is_empty();
        if syntax::fence(line).is_some_and(closes) && !syntax::is_indented(line, 4) {
            return self.close(width);
        }
        let mut budget = BUDGET - self.coloured;
        self.lines.push(painter.line(line, &mut budget));
        self.coloured = BUDGET - budget;
    }

    fn prose(&mut self, source: &str, style: Style, width: u16) {
        self.emit_inside(wrap(inline(source, style).into(), self.room(width), ""));
    }

    fn long_prose(&mut self, mut row: Line<'static>, piece: &str, ends_line: bool, width: u16) {
        row.spans.extend(piece.starts_with(' ').then(|| Span::raw(" ")));
        row.spans.extend(inline(piece, PLAIN));
        let mut rows = wrap(row, self.room(width), "");
        self.leaf = Leaf::None;
        if !ends_line && let Some(mut last) = rows.pop() {
            last.spans.extend(piece.ends_with(' ').then(|| Span::raw(" ")));
            self.leaf = Leaf::LongProse(last);
        }
        self.emit_inside(rows);
    }

    fn margin(&self) -> String {
        margin(&self.containers)
    }

    fn room(&self, width: u16) -> u16 {
        const LEAST: u16 = 8;
        width.saturating_sub(text::width(&self.margin()) as u16).max(width.min(LEAST))
    }

    fn emit_inside(&mut self, rows: Lines) {
        for mut row in rows {
            let margin = self.marks.take().unwrap_or_else(|| self.margin());
            if !margin.is_empty() {
                row.spans.insert(0, Span::raw(margin));
            }
            self.emit(row);
        }
    }

    fn emit(&mut self, line: Line<'static>) {
        if let Some(depth) = self.gap.take()
            && self.has_begun
        {
            self.lines.push(Line::from(margin(&self.containers[..depth]).trim_end().to_owned()));
        }
        self.has_begun = true;
        self.lines.push(line);
    }
}

fn margin(containers: &[Container]) -> String {
    containers.iter().map(|container| container.margin()).collect()
}

fn starts_block(line: &str) -> bool {
    Container::open(line).is_some()
        || syntax::fence(line).is_some()
        || syntax::heading(line).is_some()
}

fn heading(level: usize) -> Style {
    if level == 1 { STRONG.underlined() } else { STRONG }
}
