//! Finding a model by what a person types.

use crate::{Code, Error, Result};

/// `PROVIDER/NAME` for a name with no provider, or for a word such as `sonnet`, which stands for
/// the newest such model of the first provider in `known` that has one.
pub fn find(typed: &str, known: &[String]) -> Result<String> {
    if typed.contains('/') {
        return Ok(typed.into());
    }
    let word = typed.trim().to_lowercase();
    let has_word = |model: &&String| format!("-{}-", name(model)).contains(&format!("-{word}-"));
    let newest = || {
        let (provider, _) = known.iter().find(has_word)?.split_once('/')?;
        let own = known.iter().filter(|it| it.split_once('/').is_some_and(|it| it.0 == provider));
        own.filter(has_word).max_by_key(|model| (version(model), std::cmp::Reverse(model.len())))
    };
    let found = known.iter().find(|model| name(model) == word).or_else(newest);
    found.cloned().ok_or_else(|| {
        let words = known.iter().flat_map(|model| name(model).split('-').chain([name(model)]));
        let hint = match nearest(&word, words) {
            Some(near) => format!("did you mean {near}?"),
            None => "name it as PROVIDER/NAME; `bingo models` lists those that you have a key \
                     for, and `bingo login` adds one"
                .into(),
        };
        Error::new(Code::Config, format!("`{typed:.100}` is not a model")).hint(hint)
    })
}

/// The known model that an unknown `PROVIDER/NAME` is probably a slip for. Other numbers are not
/// a slip, since they may name a newer model.
pub fn near_miss<'a>(model: &str, known: &'a [String]) -> Option<&'a str> {
    let same_numbers = known.iter().filter(|it| version(it) == version(model));
    nearest(model, same_numbers.map(String::as_str)).filter(|near| *near != model)
}

fn nearest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let most = if typed.len() > 5 { 2 } else { 1 };
    let scored = known.map(|it| (strsim::osa_distance(typed, it), it));
    scored.filter(|(distance, _)| *distance <= most).min().map(|(_, it)| it)
}

fn name(model: &str) -> &str {
    model.rsplit('/').next().unwrap_or(model)
}

/// The numbers in a name, without dates and sizes.
fn version(model: &str) -> Vec<u32> {
    let words = name(model).split(['-', '.', '_']).map(|word| word.trim_start_matches('v'));
    words
        .take_while(|word| word.len() < 4 || word.parse::<u32>().is_err())
        .flat_map(str::parse)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known() -> Vec<String> {
        let all = "a/claude-sonnet-4-5-20250929 a/claude-sonnet-5 a/claude-sonnet-5-10 \
            a/claude-sonnet-5-6 b/x/claude-sonnet-9 b/gpt-6.2-sol";
        all.split(' ').map(String::from).collect()
    }

    #[test]
    fn a_word_finds_the_newest_model_of_the_first_provider() {
        for (typed, found) in [
            ("Sonnet", "a/claude-sonnet-5-10"),
            ("claude-sonnet-5", "a/claude-sonnet-5"),
            ("sol", "b/gpt-6.2-sol"),
            ("c/unheard-of", "c/unheard-of"),
        ] {
            assert_eq!(find(typed, &known()).as_deref(), Ok(found));
        }
        assert_eq!(find("sonet", &known()).unwrap_err().hint.unwrap(), "did you mean sonnet?");
    }

    #[test]
    fn a_slip_is_questioned_and_a_newer_model_is_not() {
        let known = known();
        assert_eq!(near_miss("a/claude-sonet-5-6", &known), Some("a/claude-sonnet-5-6"));
        assert_eq!(near_miss("a/claude-sonnet-5.6", &known), Some("a/claude-sonnet-5-6"));
        assert_eq!(near_miss("a/claude-sonnet-5-7", &known), None);
        assert_eq!(near_miss("a/claude-sonnet-5-6", &known), None);
    }
}
