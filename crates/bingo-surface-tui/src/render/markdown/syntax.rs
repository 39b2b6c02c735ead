//! What the start of a line says about its block.

use pulldown_cmark::Alignment;

/// A block that holds others.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Container {
    Quote,
    /// A list item, whose text starts `indent` columns in, and `shown` columns in on the screen.
    Item {
        indent: usize,
        shown: usize,
    },
}

impl Container {
    /// The container that `line` opens, its mark on the screen, and the rest of the line.
    pub(super) fn open(line: &str) -> Option<(Self, String, &str)> {
        if let Some(rest) = Self::Quote.enter(line) {
            return Some((Self::Quote, Self::Quote.margin(), rest));
        }
        let text = line.trim_start_matches([' ', '\t']);
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        let mark = match (digits, text.as_bytes().get(digits)?) {
            (0, b'-' | b'*' | b'+') if !is_rule(text) => "• ".into(),
            (1..=9, b'.' | b')') => format!("{} ", &text[..=digits]),
            _ => return None,
        };
        let rest = text[digits + 1..].strip_prefix([' ', '\t'])?.trim_start();
        Some((Self::Item { indent: line.len() - rest.len(), shown: digits + 2 }, mark, rest))
    }

    /// The rest of `line`, if it goes on inside this.
    pub(super) fn enter<'a>(&mut self, line: &'a str) -> Option<&'a str> {
        match self {
            Self::Quote => line.trim_start().strip_prefix('>').map(|rest| unindent(rest, 1)),
            Self::Item { indent, .. } if line.trim().is_empty() => Some(unindent(line, *indent)),
            // Models often indent by two under a number, which is one too few for CommonMark.
            Self::Item { indent, .. } if is_indented(line, 2) => {
                let rest = unindent(line, *indent);
                *indent = (line.len() - rest.len()).max(2);
                Some(rest)
            }
            Self::Item { .. } => None,
        }
    }

    pub(super) fn margin(self) -> String {
        match self {
            Self::Quote => "│ ".into(),
            Self::Item { shown, .. } => " ".repeat(shown),
        }
    }
}

pub(super) fn is_indented(line: &str, columns: usize) -> bool {
    line.starts_with('\t') || line.bytes().take_while(|byte| *byte == b' ').count() >= columns
}

pub(super) fn unindent(line: &str, columns: usize) -> &str {
    match line.strip_prefix('\t') {
        Some(rest) if columns > 0 => rest,
        _ => &line[line.bytes().take(columns).take_while(|byte| *byte == b' ').count()..],
    }
}

pub(super) fn is_rule(line: &str) -> bool {
    let marks = || line.chars().filter(|c| !c.is_whitespace());
    ['-', '*', '_'].iter().any(|mark| marks().all(|c| c == *mark)) && marks().count() >= 3
}

/// The level of heading that `line` makes of the line above.
pub(super) fn underline(line: &str) -> Option<usize> {
    let line = line.trim();
    let level = ['=', '-'].iter().position(|mark| line.chars().all(|c| c == *mark))?;
    (line.len() >= 3).then_some(level + 1)
}

pub(super) fn heading(line: &str) -> Option<(usize, &str)> {
    let line = line.trim();
    let level = line.bytes().take_while(|byte| *byte == b'#').count();
    let title = line[level..].strip_prefix(' ').filter(|_| (1..=6).contains(&level))?;
    Some((level, title.trim_end_matches('#').strip_suffix(' ').unwrap_or(title)))
}

/// A code fence's marks, and what follows them.
pub(super) fn fence(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let (marks, info) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (marks.len() >= 3 && !info.contains('`')).then(|| (marks, info.trim()))
}

pub(super) fn cells(line: &str) -> Vec<String> {
    let line = line.trim();
    let mut cells = Vec::<String>::new();
    for piece in line.strip_prefix('|').unwrap_or(line).split('|') {
        match cells.last_mut().filter(|cell| cell.ends_with('\\')) {
            Some(cell) => cell.replace_range(cell.len() - 1.., &format!("|{piece}")),
            None => cells.push(piece.into()),
        }
    }
    cells.pop_if(|cell| cell.is_empty());
    cells
}

/// Reads the line under a table's header.
pub(super) fn alignments(line: &str) -> Option<Vec<Alignment>> {
    let alignment = |cell: &String| {
        let (cell, dashes) = (cell.trim(), cell.trim().trim_matches(':'));
        let is_dashes = !dashes.is_empty() && dashes.bytes().all(|byte| byte == b'-');
        is_dashes.then(|| match (cell.starts_with(':'), cell.ends_with(':')) {
            (true, true) => Alignment::Center,
            (false, true) => Alignment::Right,
            _ => Alignment::Left,
        })
    };
    if !line.contains('|') || !line.contains('-') {
        return None;
    }
    cells(line).iter().map(alignment).collect()
}

/// Whether bold text or a code span is still open at the end of `source`.
pub(super) fn is_unbalanced(source: &str) -> bool {
    ["**", "`"].iter().any(|mark| source.matches(mark).count() % 2 == 1)
}
