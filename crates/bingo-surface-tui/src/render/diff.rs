//! Unified diffs.

use ratatui::style::Style;
use ratatui::text::Span;

use super::Lines;
use crate::text::inert;
use crate::theme::{BAD, FAINT, GOOD, PLAIN, STRONG};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    File,
    Hunk,
    Added,
    Removed,
    Kept,
    Remark,
}

impl Kind {
    fn style(self) -> Style {
        match self {
            Self::File => STRONG,
            Self::Hunk | Self::Remark => FAINT,
            Self::Added => GOOD,
            Self::Removed => BAD,
            Self::Kept => PLAIN,
        }
    }
}

pub(crate) fn diff(text: &str) -> Lines {
    paint(classify(text))
}

pub(super) fn paint<'a>(lines: impl Iterator<Item = (Kind, &'a str)>) -> Lines {
    lines.map(|(kind, line)| Span::styled(inert(line), kind.style()).into()).collect()
}

pub(super) fn classify(text: &str) -> impl Iterator<Item = (Kind, &str)> {
    // Inside a hunk, `--- a` is a removed line that began with two dashes.
    let mut owed = 0_usize;
    text.lines().map(move |line| {
        let (kind, sides) = match line.as_bytes() {
            [b'@', b'@', ..] => {
                let length = |range: &str| range.split_once(',').map_or(Ok(1), |it| it.1.parse());
                let lengths = line.split(' ').skip(1).take(2).flat_map(length);
                owed = lengths.fold(0, usize::saturating_add);
                (Kind::Hunk, 0)
            }
            [b'-', b'-', b'-', b' ', ..] | [b'+', b'+', b'+', b' ', ..] if owed == 0 => {
                (Kind::File, 0)
            }
            [b'+', ..] => (Kind::Added, 1),
            [b'-', ..] => (Kind::Removed, 1),
            [b'\\', ..] => (Kind::Remark, 0),
            _ => (Kind::Kept, 2),
        };
        owed = owed.saturating_sub(sides);
        (kind, line)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_comment_is_not_taken_for_a_file_name() {
        let lines = diff("--- a\n+++ a\n@@ -1,2 +1 @@\n--- note\n same\n--- b\n");
        let styles: Vec<_> = lines.iter().map(|line| line.spans[0].style).collect();
        assert_eq!(styles, [STRONG, STRONG, FAINT, BAD, PLAIN, STRONG]);
    }
}
