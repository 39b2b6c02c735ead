//! Output as a terminal would leave it: no colour codes, and of a line that is redrawn the last
//! state.

use std::sync::LazyLock;

use regex::Regex;

use super::append_note;

/// Control sequences, operating system commands such as links, and choices of a character set.
static ESCAPES: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([0B])")
});

pub(super) fn resolved(mut text: String) -> String {
    if text.contains('\x1b')
        && let Ok(escapes) = &*ESCAPES
    {
        text = escapes.replace_all(&text, "").into_owned();
    }
    if !text.contains('\r') {
        return text;
    }
    let mut kept = String::new();
    let mut redraws = 0;
    for line in text.split_inclusive('\n') {
        let drawn = line.trim_end_matches(['\r', '\n']);
        let start = drawn.rfind('\r').map_or(0, |at| at + 1);
        redraws += drawn[..start].split('\r').filter(|state| !state.is_empty()).count();
        kept += &line[start..];
    }
    match redraws {
        0 => kept,
        // The text may have been a file whose lines end in CR.
        _ => append_note(kept, &format!("Left out: {redraws} lines that a CR drew over.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_each_line_keeps_only_its_last_state() {
        let corpus = [
            "  0%\r 50%\r100%\ndone\n",
            "one\r\ntwo\r\r\nthree\r",
            "\x1b[1;32mok\x1b(B\x1b[m 日本\n\x1b[2K\rlast",
            "\x1b]8;;https://a.test\x1b\\link\x1b]8;;\x07\n",
        ];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let text = case.text().into_owned();
            let shown = resolved(text.clone());
            assert!(shown.split('\n').all(|line| !line.trim_end_matches('\r').contains('\r')));
            assert!(shown.matches('\n').count() >= text.matches('\n').count());
            assert_eq!(resolved(format!("\x1b[31m{text}")), shown);
            if !text.contains('\x1b') {
                let mut lines = text.split_terminator('\n').zip(shown.split('\n'));
                assert!(lines.all(|(printed, kept)| printed.ends_with(kept)));
            }
        });
    }
}
