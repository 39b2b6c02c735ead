//! Text in a limited number of rows. If some is left out, the last row says so.

use ratatui::text::{Line, Span};

use crate::render::Lines;
use crate::{text, theme};

/// `lines` wrapped behind `margin`, in at most `max_rows`.
pub(super) fn fit(
    lines: &[Line<'static>],
    margin: &'static str,
    width: u16,
    max_rows: usize,
) -> Lines {
    let room = width.saturating_sub(margin.len() as u16).max(1);
    let rows = lines.iter().flat_map(|line| wrapped(line, "", room, max_rows));
    let rows = rows.take(max_rows + 1).map(|mut row| {
        row.spans.insert(0, Span::raw(margin));
        text::clip(row, width)
    });
    cut(rows.collect(), width, max_rows)
}

/// Stops a little past `max_rows`, however long the line is.
pub(super) fn wrapped(line: &Line<'static>, indent: &str, width: u16, max_rows: usize) -> Lines {
    let mut left = (max_rows + 1) * (usize::from(width) + 1) * 8;
    let mut start = Line::default().style(line.style);
    for span in &line.spans {
        let kept = &span.content[..span.content.floor_char_boundary(left)];
        start.push_span(Span::styled(kept.to_owned(), span.style));
        if kept.len() < span.content.len() {
            // The rest may lie past a long run of spaces, which takes no rows. It counts as more.
            start.push_span("\n".repeat(max_rows));
            break;
        }
        left -= kept.len();
    }
    text::wrap(start, width, indent)
}

pub(super) fn cut(mut rows: Lines, width: u16, max_rows: usize) -> Lines {
    if rows.len() > max_rows {
        let more = Span::styled("  … there is more: Ctrl-O shows all", theme::WARNING);
        rows.truncate(max_rows.saturating_sub(1));
        rows.extend((max_rows > 0).then(|| text::clip(more.into(), width)));
    }
    rows
}
