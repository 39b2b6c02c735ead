//! Names as people type them: in any letter case, script or Unicode form.

use icu_normalizer::ComposingNormalizerBorrowed;
use unicase::UniCase;

const LONGEST: usize = 64;

pub(crate) fn fold(text: &str) -> String {
    UniCase::new(ComposingNormalizerBorrowed::new_nfkc().normalize(text)).to_folded_case()
}

pub(crate) fn same(one: &str, other: &str) -> bool {
    fold(one) == fold(other)
}

/// `text` as one word that can follow a `/` or an `@`, with `-` for each run of spaces.
pub(crate) fn word(text: &str) -> Option<String> {
    let name = text.split_whitespace().collect::<Vec<_>>().join("-");
    let is_plain = |c: char| !c.is_control() && (!c.is_ascii_punctuation() || "-_:.".contains(c));
    let fits = name.starts_with(char::is_alphanumeric) && name.chars().count() <= LONGEST;
    (fits && name.chars().all(is_plain)).then_some(name)
}

/// The places in `names` of those that `text` mentions as `@name`, each once.
pub(crate) fn mentioned<'a>(text: &str, names: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let text = fold(text);
    let names = names.map(fold).collect::<Vec<_>>();
    let mut found = Vec::new();
    for (at, _) in text.match_indices('@') {
        let is_address = text[..at].ends_with(joins);
        let is_named = |name: &str| {
            text[at + 1..].strip_prefix(name).is_some_and(|rest| {
                let rest = rest.strip_prefix(['-', '_']).unwrap_or(rest);
                !(rest.starts_with(joins) && name.ends_with(joins))
            })
        };
        let named = names.iter().enumerate().filter(|(_, name)| !is_address && is_named(name));
        let longest = named.max_by_key(|(_, name)| name.len()).map(|(place, _)| place);
        found.extend(longest.filter(|place| !found.contains(place)));
    }
    found
}

/// Whether a letter makes one word with its neighbour. In Thai, Lao, Chinese, Japanese and Korean
/// no space need follow a name.
fn joins(c: char) -> bool {
    c.is_alphanumeric() && !matches!(c, '\u{e00}'..='\u{eff}' | '\u{2e80}'..='\u{d7ff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_is_a_whole_name_in_any_case_form_or_script() {
        let names = ["ann", "ann-b", "Zoë", "Straße", "小明", "Οδυσσέας"];
        let cases: [(&str, &[usize]); 8] = [
            ("@ANN, and @ann.", &[0]),
            ("(@Ann-B)", &[1]),
            ("@anna @ann-c me@ann.org ann", &[]),
            ("@ZOE\u{308}?", &[2]),
            ("@STRASSE", &[3]),
            ("请＠小明看看", &[4]),
            ("@ann你好", &[0]),
            ("@ΟΔΥΣΣΈΑΣ", &[5]),
        ];
        for (text, expected) in cases {
            assert_eq!(mentioned(text, names.into_iter()), expected, "{text}");
        }
    }
}
