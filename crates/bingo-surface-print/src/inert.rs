//! Keeps what models, tools and users wrote from acting on a terminal.

use std::fmt::Write;

use bingo_sdk::text::acts;
pub use bingo_sdk::text::inert;

/// The same JSON value, with escapes for the acting characters that JSON allows bare.
pub fn inert_json(json: String) -> String {
    if !json.contains(acts) {
        return json;
    }
    json.chars().fold(String::with_capacity(json.len()), |mut escaped, c| {
        if acts(c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
        escaped
    })
}

/// Inert text whose later lines are indented, so that none can pass for a line of bingo's own.
pub(crate) fn hanging(text: &str) -> String {
    let text = inert(text.trim_end());
    let mut lines = text.split('\n');
    let first = lines.next().unwrap_or_default().to_owned();
    lines.fold(first, |all, line| all + if line.is_empty() { "\n" } else { "\n  " } + line)
}

/// The start of `text`, inert and on one short line.
pub(crate) fn glimpse(text: &str) -> String {
    bingo_sdk::text::glimpse(text, 160)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\x07\r\u{9b}\x7f\u{202e}\u{2066}b\r\n\tשלום 👩‍💻";

    #[test]
    fn what_a_terminal_would_obey_is_spelled_out_and_other_scripts_are_kept() {
        let shown = "a\\u{1b}[2J\\u{7}\\r\\u{9b}\\u{7f}\\u{202e}\\u{2066}b\n\tשלום 👩‍💻";
        assert_eq!(inert(HOSTILE), shown);
    }

    #[test]
    fn inert_json_has_the_same_value() {
        let json = inert_json(serde_json::to_string(HOSTILE).unwrap());
        assert!(!json.contains(acts), "{json}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }

    #[test]
    fn a_glimpse_is_one_short_line() {
        assert_eq!(glimpse("\n one\ntwo"), "one…");
        assert_eq!(glimpse(&"é".repeat(161)), "é".repeat(160) + "…");
        assert_eq!(glimpse("whole\n"), "whole");
    }
}
