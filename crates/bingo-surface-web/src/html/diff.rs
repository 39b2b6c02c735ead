//! A unified diff, by file. The style sheet sets its sides next to each other where there is room.

use std::mem;

use bingo_client::diff::{Kind, classify};
use bingo_sdk::text::inert;
use maud::{Markup, html};

use super::code::Highlighter;

/// Highlighting is slow, so in a larger diff it is left out.
const LARGEST_HIGHLIGHTED: usize = 100 << 10;
/// A browser takes seconds to lay out more.
const LINES_PER_FILE: usize = 2_000;
const LINES_PER_DIFF: usize = 10_000;

#[derive(Default)]
struct File<'a> {
    name: &'a str,
    lines: Vec<Line<'a>>,
}

struct Line<'a> {
    kind: Kind,
    old: u64,
    new: u64,
    text: &'a str,
}

/// Gives the lines before the first file, and the files.
fn parse(diff: &str) -> (Vec<&str>, Vec<File<'_>>) {
    let mut summary = Vec::new();
    let mut files = Vec::<File>::new();
    let mut old = 0_u64;
    let mut new = 0_u64;
    for (kind, text) in classify(diff) {
        if kind == Kind::File && text.starts_with('-') || kind == Kind::Hunk && files.is_empty() {
            files.push(File::default());
        }
        let Some(file) = files.last_mut() else {
            summary.push(text);
            continue;
        };
        match kind {
            Kind::File if &text[4..] == "/dev/null" => {}
            Kind::File => file.name = &text[4..],
            Kind::Hunk => {
                let start = |sign| text.split(sign).nth(1)?.split([',', ' ']).next()?.parse().ok();
                old = start('-').unwrap_or(1);
                new = start('+').unwrap_or(1);
                // A hunk's header is shown only as a gap between two hunks.
                if !file.lines.is_empty() {
                    file.lines.push(Line { kind, old, new, text });
                }
            }
            _ => {
                file.lines.push(Line { kind, old, new, text: text.get(1..).unwrap_or(text) });
                old = old.saturating_add(matches!(kind, Kind::Kept | Kind::Removed).into());
                new = new.saturating_add(matches!(kind, Kind::Kept | Kind::Added).into());
            }
        }
    }
    (summary, files)
}

/// How many lines it adds and removes.
pub(super) fn counts(diff: &str) -> Markup {
    let count = |wanted| classify(diff).filter(|(kind, _)| *kind == wanted).count();
    count_marks(count(Kind::Added), count(Kind::Removed))
}

fn count_marks(added: usize, removed: usize) -> Markup {
    html! {
        span.counts {
            span.good { "+" (added) }
            " "
            span.bad { "−" (removed) }
        }
    }
}

pub(super) fn render(diff: &str, takes_comments: bool) -> Markup {
    let (summary, files) = parse(diff);
    let is_highlighted = diff.len() <= LARGEST_HIGHLIGHTED;
    let mut room = LINES_PER_DIFF;
    let mut section = |mut file: File| {
        let count = |wanted| file.lines.iter().filter(|line| line.kind == wanted).count();
        let counts = count_marks(count(Kind::Added), count(Kind::Removed));
        let shown = file.lines.len().min(LINES_PER_FILE).min(room);
        let left_out = file.lines.drain(shown..).len();
        room -= shown;
        html! {
            details.file open data-path=(file.name) {
                summary { code { (inert(file.name)) } (counts) }
                (lines(&file, takes_comments, is_highlighted))
                @if left_out > 0 {
                    div.gap.warning { (left_out) " more lines are not shown here." }
                }
            }
        }
    };
    html! {
        @if summary.iter().any(|line| !line.is_empty()) {
            pre.summary { (inert(summary.join("\n").trim_end())) }
        }
        @for file in files { (section(file)) }
    }
}

fn lines(file: &File, takes_comments: bool, is_highlighted: bool) -> Markup {
    let language =
        file.name.rsplit(['.', '/']).next().filter(|_| is_highlighted).unwrap_or_default();
    let mut old_side = Highlighter::new(language);
    let mut new_side = Highlighter::new(language);
    // Only a file's first line is a tab stop. The arrow keys lead to the others.
    let mut tab_index = 0;
    let mut row = |class: &str, number: u64, line: &Line, side: &mut Highlighter| {
        let (sign, verb) = match line.kind {
            Kind::Added => ("+", "line"),
            Kind::Removed => ("−", "removed line"),
            _ => ("", "line"),
        };
        html! {
            div class={ "row " (class) } {
                @if takes_comments && class != "twin" {
                    button.number type="button" tabindex=(mem::replace(&mut tab_index, -1))
                        data-place={ (verb) " " (number) }
                        aria-label={ "Comment on " (verb) " " (number) } {
                        (number)
                    }
                } @else {
                    span.number { (number) }
                }
                span.sign { (sign) }
                code { (side.line(line.text)) }
            }
        }
    };
    let is_change = |line: &Line| matches!(line.kind, Kind::Added | Kind::Removed);
    let has = |kind: Kind| file.lines.iter().any(|line| line.kind == kind);
    let has_two_sides = has(Kind::Kept) || (has(Kind::Added) && has(Kind::Removed));
    html! {
        div.diff.sides[has_two_sides] {
            @for block in file.lines.chunk_by(|one, next| is_change(one) && is_change(next)) {
                @let first = &block[0];
                @match first.kind {
                    Kind::Hunk => div.gap { "⋯" },
                    Kind::Remark => div.gap { (inert(first.text)) },
                    Kind::Kept => div.pair {
                        (row("twin", first.old, first, &mut old_side))
                        (row("kept", first.new, first, &mut new_side))
                    },
                    _ => div.pair {
                        div {
                            @for line in block.iter().filter(|it| it.kind == Kind::Removed) {
                                (row("removed", line.old, line, &mut old_side))
                            }
                        }
                        div {
                            @for line in block.iter().filter(|it| it.kind == Kind::Added) {
                                (row("added", line.new, line, &mut new_side))
                            }
                        }
                    },
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::html::testing::assert_has_only;

    #[test]
    fn a_huge_file_is_cut_and_says_so() {
        let diff =
            format!("--- /dev/null\n+++ n.txt\n@@ -0,0 +1,5000 @@\n{}", "+line\n".repeat(5000));
        let page = render(&diff, true).0;
        assert_eq!(page.matches("row added").count(), LINES_PER_FILE);
        assert!(page.contains("+5000") && page.contains("3000 more lines"));
    }

    #[test]
    fn fuzz_diffs() {
        // No name ends in a language's extension, since highlighting is slow in a debug build.
        let corpus = [
            "<script>a()</script>\n--- <img src=x>\n+++ <img src=x>\n@@ -1,2 +1,2 @@ <img>\n \
             <a href=\"javascript:a()\">\n-</code><script>\n+é<img src=x>\n\\ <script>\n",
            "--- /dev/null\n+++ \" onclick=\"a()\n@@ -0,0 +1 @@\n+\"><img>\n\
             @@ -18446744073709551615,2 +9 @@\n-<script>\n é\n",
        ];
        let elements = "details summary pre code div span button";
        let attributes = "class open type tabindex data-path data-place aria-label";
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let takes_comments = case.pick(0..2) == 1;
            assert_has_only(&render(&case.text(), takes_comments).0, elements, attributes);
        });
    }
}
