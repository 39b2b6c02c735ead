//! Tables that fit the width: cells wrap, and where that would shred them the rows become a list.

use pulldown_cmark::Alignment;
use ratatui::text::{Line, Span};

use super::Lines;
use crate::text::{self, line_width, plain, wrap};
use crate::theme::FAINT;

const GAP: &str = "  ";
/// A column that has to wrap is not worth reading below this width.
const NARROWEST: usize = 10;

/// A table's columns, measured once, so that rows can be drawn as they come.
#[derive(Clone)]
pub(super) struct Columns {
    header: Lines,
    alignments: Vec<Alignment>,
    natural: Vec<usize>,
}

impl Columns {
    pub(super) fn measure(header: Lines, alignments: Vec<Alignment>, rows: &[Lines]) -> Self {
        let all = || rows.iter().chain([&header]);
        let mut natural = vec![1; all().map(Vec::len).max().unwrap_or(0)];
        for (column, cell) in all().flat_map(|row| row.iter().enumerate()) {
            let widest = plain(cell).lines().map(text::width).max().unwrap_or(0);
            natural[column] = natural[column].max(widest);
        }
        Self { header, alignments, natural }
    }

    /// The header and the first rows.
    pub(super) fn start(&self, rows: &[Lines], width: u16) -> Lines {
        let has_header = self.header.iter().any(|cell| line_width(cell) > 0);
        let mut lines = match self.fit(width) {
            Some(widths) if has_header => {
                let rule: Vec<String> = widths.iter().map(|&width| "─".repeat(width)).collect();
                let rule = Span::styled(rule.join(GAP), FAINT).into();
                [self.grid(&self.header, &widths), vec![rule]].concat()
            }
            None if rows.is_empty() => list(&[], &self.header, width),
            _ => Vec::new(),
        };
        lines.extend(rows.iter().flat_map(|row| self.row(row, width)));
        lines
    }

    pub(super) fn row(&self, cells: &[Line<'static>], width: u16) -> Lines {
        match self.fit(width) {
            Some(widths) if cells.len() <= widths.len() => self.grid(cells, &widths),
            _ => list(&self.header, cells, width),
        }
    }

    /// Narrow columns keep their width, and the wide ones share what is left.
    fn fit(&self, width: u16) -> Option<Vec<usize>> {
        let columns = self.natural.len();
        let mut room = usize::from(width).checked_sub(GAP.len() * columns.checked_sub(1)?)?;
        let (mut widths, mut order) = (self.natural.clone(), Vec::from_iter(0..columns));
        order.sort_by_key(|&column| self.natural[column]);
        for (placed, column) in order.into_iter().enumerate() {
            let share = room / (columns - placed);
            if share < widths[column].min(NARROWEST) {
                return None;
            }
            widths[column] = widths[column].min(share);
            room -= widths[column];
        }
        Some(widths)
    }

    fn grid(&self, cells: &[Line<'static>], widths: &[usize]) -> Lines {
        let (mut lines, mut start) = (vec![Line::default()], 0);
        for (column, (cell, &width)) in cells.iter().zip(widths).enumerate() {
            for (index, piece) in wrap(cell.clone(), width as u16, "").into_iter().enumerate() {
                lines.resize(lines.len().max(index + 1), Line::default());
                let spare = width.saturating_sub(line_width(&piece));
                let offset = match self.alignments.get(column) {
                    Some(Alignment::Right) => spare,
                    Some(Alignment::Center) => spare / 2,
                    _ => 0,
                };
                if !piece.spans.is_empty() {
                    let padding = (start + offset).saturating_sub(line_width(&lines[index]));
                    lines[index].spans.push(Span::raw(" ".repeat(padding)));
                    lines[index].spans.extend(piece.spans);
                }
            }
            start += width + GAP.len();
        }
        lines
    }
}

fn list(header: &[Line<'static>], cells: &[Line<'static>], width: u16) -> Lines {
    let filled = cells.iter().enumerate().filter(|(_, cell)| line_width(cell) > 0);
    let entries = filled.enumerate().flat_map(|(index, (column, cell))| {
        let mut spans = vec![Span::raw(if index == 0 { "• " } else { "  " })];
        if let Some(name) = header.get(column).filter(|name| line_width(name) > 0) {
            spans.extend(name.spans.iter().cloned().chain([Span::raw(": ")]));
        }
        spans.extend_from_slice(&cell.spans);
        wrap(spans.into(), width, "    ")
    });
    entries.collect()
}
