//! Hashes text without the words that differ at each call: ids, times and durations.
//!
//! Other numbers stay, since a count that rises is progress.

use std::hash::{Hash, Hasher};

/// Shorter words are too easily equal to the end of an id by chance.
const SHORTEST_ID: usize = 6;
#[rustfmt::skip]
const TIME_UNITS: &[&str] = &[
    "ns", "us", "µs", "ms", "s", "sec", "secs", "second", "seconds", "min", "mins", "minutes",
];

/// Feeds `hasher` all of `text` but its ids, times and durations. `is_id` says which words are ids.
pub(super) fn hash_result<'a>(
    text: &'a str,
    hasher: &mut impl Hasher,
    mut is_id: impl FnMut(&'a str) -> bool,
) {
    let mut pieces = pieces(text).peekable();
    while let Some((word, rest)) = pieces.next() {
        let has_unit = pieces.peek().is_some_and(|(next, _)| TIME_UNITS.contains(next));
        let is_fresh = is_id(word) || is_time(word) || has_unit && is_number(word);
        (if is_fresh { "" } else { word }, rest).hash(hasher);
    }
}

/// Leaves out only the `known` ids. Any other that the model gives names another thing to act on.
pub(super) fn hash_input(text: &str, hasher: &mut impl Hasher, known: &[String]) {
    for (word, rest) in pieces(text) {
        (if known.iter().any(|id| id == word) { "" } else { word }, rest).hash(hasher);
    }
}

/// A ULID, a UUID or a hash. Or the end of the id of the `call`, as a background command's is.
pub(super) fn is_id(word: &str, call: &str) -> bool {
    if word.len() < SHORTEST_ID {
        return false;
    }
    let has = |test: fn(&u8) -> bool| word.bytes().any(|byte| test(&byte));
    let only = |test: fn(&u8) -> bool| word.bytes().all(|byte| test(&byte));
    let is_ulid = word.len() == 26 && only(|it| it.is_ascii_uppercase() || it.is_ascii_digit());
    let is_hex = word.len() >= 8 && only(|it| it.is_ascii_hexdigit() || *it == b'-');
    let end_of_call = call.get(call.len().saturating_sub(word.len())..).unwrap_or_default();
    (is_ulid || is_hex) && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
        || word.eq_ignore_ascii_case(end_of_call)
}

/// Each word, and the punctuation after it.
fn pieces(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_inclusive(|letter: char| !letter.is_alphanumeric() && !".:-+".contains(letter))
        .map(|piece| piece.split_at(piece.trim_end_matches(|it: char| !it.is_alphanumeric()).len()))
}

/// Such as `2026-12-25T10:00:07Z`, `10:00:07`, `1798711142.5`, `0.03s` or `1m2s`.
fn is_time(word: &str) -> bool {
    if !word.starts_with(|first: char| first.is_ascii_digit()) {
        return false;
    }
    let is_clock = word.matches(':').count() >= 2
        && word.chars().all(|it| it.is_ascii_digit() || ":.-+TZ".contains(it));
    // Seconds since 1970, or thousandths of them and so on, in this decade and the next.
    let whole = word.split('.').next().unwrap_or(word);
    let is_epoch =
        is_number(word) && [10, 13, 16, 19].contains(&whole.len()) && ("17".."23").contains(&whole);
    let is_duration = TIME_UNITS
        .iter()
        .filter_map(|unit| word.strip_suffix(unit))
        .any(|amount| amount.split(['h', 'm']).all(is_number));
    is_clock || is_epoch || is_duration
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|it| it.is_ascii_digit() || it == '.')
}

#[cfg(test)]
mod tests {
    use std::hash::DefaultHasher;

    use super::*;

    fn hash(text: &str) -> u64 {
        let mut hasher = DefaultHasher::new();
        hash_result(text, &mut hasher, |word| is_id(word, "01JFZ8K0000000000000QWERTY"));
        hasher.finish()
    }

    #[test]
    fn ids_times_and_durations_make_no_difference() {
        for (first, second) in [
            ("[agent 01JFZ8K0000000000000000021]", "[agent 01JFZ8K7XYZ000000000000033]"),
            ("id qwerty.", "id 3f2a9c1d."),
            ("id=550e8400-e29b-41d4-a716-446655440000", "id=6ba7b810-9dad-11d1-80b4-00c04fd430c8"),
            ("[2026-12-25T10:00:07.5Z] down", "[2026-12-25T10:00:09.25Z] down"),
            ("Fri Dec 25 10:00:07 UTC", "Fri Dec 25 10:00:08 UTC"),
            ("at 1798711142123456789", "at 1798711143987654321"),
            ("1 failed in 0.03s", "1 failed in 0.12s"),
            ("real\t0m1.002s (5 ms)", "real\t1m0.950s (12 ms)"),
        ] {
            assert_eq!(hash(first), hash(second), "{first}");
        }
    }

    #[test]
    fn counts_names_and_places_do() {
        for (first, second) in [
            ("3 failed in 0.03s", "2 failed in 0.03s"),
            ("12345678 bytes", "23456789 bytes"),
            ("a.rs:12:34: error", "a.rs:13:34: error"),
            ("step001 test_10", "step002 test_10"),
            ("a + b", "a - b"),
            ("第一", "第二"),
        ] {
            assert_ne!(hash(first), hash(second), "{first}");
        }
    }
}
