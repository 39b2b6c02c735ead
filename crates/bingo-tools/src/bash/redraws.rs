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
