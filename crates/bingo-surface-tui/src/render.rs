//! Turns items, views and Markdown into inert lines.
//!
//! Prose is wrapped. Code and diffs are left for the terminal to wrap, so that a copy is exact.

mod call;
mod code;
mod diff;
mod inline;
mod item;
mod markdown;
mod table;
mod view;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

pub(crate) use self::call::{headline, printed, running};
pub(crate) use self::code::code;
pub(crate) use self::diff::diff;
pub(crate) use self::item::{item, notice, post, thinking};
pub(crate) use self::markdown::{Markdown, markdown};
pub(crate) use self::view::{plugin_state, proposed, view};
use crate::text::{clip, inert, wrap};
use crate::theme::FAINT;

pub(crate) type Lines = Vec<Line<'static>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Detail {
    Compact,
    Full,
}

/// Starts what belongs to the line above.
const BRANCH: &str = "  └ ";
const UNDER_BRANCH: &str = "    ";

/// Someone's `text` after a mark, with later rows lined up under its start.
pub(crate) fn marked(mark: Span<'static>, text: &str, style: Style, width: u16) -> Lines {
    let indent = " ".repeat(mark.width());
    let text = Span::styled(inert(text.trim_end()), style);
    wrap(Line::from(vec![mark, text]), width, &indent)
}

/// A faint remark on the line above.
pub(crate) fn aside(text: &str, width: u16) -> Lines {
    marked(Span::styled(BRANCH, FAINT), text, FAINT, width)
}

/// The width that is left beside a branch.
fn beside_branch(width: u16) -> u16 {
    width.saturating_sub(UNDER_BRANCH.len() as u16).max(1)
}

fn branch(mut lines: Lines) -> Lines {
    for (index, line) in lines.iter_mut().enumerate().filter(|(_, line)| !line.spans.is_empty()) {
        line.spans.insert(0, Span::styled(if index == 0 { BRANCH } else { UNDER_BRANCH }, FAINT));
    }
    lines
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn left_out(lines: usize, width: u16) -> Line<'static> {
    clip(Span::styled(format!("… +{} (Ctrl-O)", count(lines, "line")), FAINT).into(), width)
}

/// The first `kept` of `lines`. A hint never stands for a single line, which it would not shorten.
fn abridge(mut lines: Lines, kept: usize, detail: Detail, width: u16) -> Lines {
    if detail == Detail::Compact && lines.len() > kept + 1 {
        let hint = left_out(lines.len() - kept, width);
        lines.truncate(kept);
        lines.push(hint);
    }
    lines
}

#[cfg(test)]
pub(crate) fn shown(lines: &[Line]) -> String {
    lines.iter().map(|line| crate::text::plain(line) + "\n").collect()
}
