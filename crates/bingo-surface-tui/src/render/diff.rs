//! Unified diffs.

pub(super) use bingo_client::diff::{Kind, classify};
use ratatui::style::Style;
use ratatui::text::Span;

use super::Lines;
use crate::text::inert;
use crate::theme::{BAD, FAINT, GOOD, PLAIN, STRONG};

fn style(kind: Kind) -> Style {
    match kind {
        Kind::File => STRONG,
        Kind::Hunk | Kind::Remark => FAINT,
        Kind::Added => GOOD,
        Kind::Removed => BAD,
        Kind::Kept => PLAIN,
    }
}

pub(crate) fn diff(text: &str) -> Lines {
    paint(classify(text))
}

pub(super) fn paint<'a>(lines: impl Iterator<Item = (Kind, &'a str)>) -> Lines {
    lines.map(|(kind, line)| Span::styled(inert(line), style(kind)).into()).collect()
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
