//! `@path` in a prompt. Only a path that exists counts, so `@alice` and `@Override` stay words.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bingo_sdk::syntax::joins_mention;
use bingo_sdk::{CallRequest, Code, Error, Result};
use serde_json::json;

const MOST_ATTACHED: usize = 64;
/// How many punctuation marks of one word are tried as the end of its path.
const MOST_ENDS: usize = 8;
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
const PUNCTUATION: &str = ",;:!?()[]{}<>\"'`*…”’»—，。、；：！？）」』】";

/// A `read` for each file that `text` mentions and a `glob` for each folder, in order, once each.
pub(crate) fn calls(text: &str, cwd: &Path, home: Option<&Path>) -> Result<Vec<CallRequest>> {
    let locate = |path: &str| match Path::new(path).strip_prefix("~") {
        Ok(inside) => Some(home?.join(inside)),
        Err(_) => Some(cwd.join(path)),
    };
    let mut calls = Vec::new();
    let mut attached = HashSet::<PathBuf>::new();
    for mention in mentions(text) {
        let found = readings(mention).into_iter().find_map(|path| {
            let place = locate(&path)?;
            Some((place.metadata().ok()?.is_dir(), place, path))
        });
        let Some((is_folder, place, path)) = found else { continue };
        if !attached.insert(place) {
            continue;
        } else if calls.len() == MOST_ATTACHED {
            let message = format!("the prompt is past the limit of {MOST_ATTACHED} `@` paths");
            return Err(Error::new(Code::Limit, message).hint("name their folder instead"));
        }
        calls.push(if is_folder {
            CallRequest::new("glob", json!({"pattern": "./*", "path": path}))
        } else {
            CallRequest::new("read", json!({"path": path}))
        });
    }
    Ok(calls)
}

/// The text from each `@` that starts a word to the next such.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let signs = text.match_indices('@').map(|(at, _)| at);
    let mut starts = signs.filter(move |&at| !text[..at].ends_with(joins_mention)).peekable();
    std::iter::from_fn(move || {
        let start = starts.next()? + 1;
        Some(&text[start..starts.peek().map_or(text.len(), |&next| next)])
    })
}

/// The paths that a mention may stand for, the longest first.
fn readings(mention: &str) -> Vec<String> {
    let unquote = |&(open, close)| Some(mention.strip_prefix(open)?.split_once(close)?.0);
    if let Some(quoted) = QUOTES.iter().find_map(unquote) {
        return Vec::from_iter((!quoted.is_empty()).then(|| quoted.into()));
    }
    let word = first_word(mention);
    // `@src.bak` is not about `src`.
    let is_full_stop = |at: usize| !word[at + 1..].starts_with(char::is_alphanumeric);
    let marks = word.char_indices().filter(|&(at, c)| match c {
        '.' => is_full_stop(at),
        _ => PUNCTUATION.contains(c),
    });
    let ends = marks.map(|(at, _)| at).take(MOST_ENDS).chain([word.len()]);
    // `@...` and `@/` are no paths, though such folders exist.
    let is_name = |path: &&str| *path == "./" || path.contains(|c| !"./~".contains(c));
    let mut paths: Vec<_> = ends.map(|end| &word[..end]).filter(is_name).map(Into::into).collect();
    paths.reverse();
    paths
}

/// A terminal puts a backslash before each space in the path of a file that is dropped on it.
fn first_word(text: &str) -> String {
    let mut word = String::new();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next().filter(|c| !c.is_whitespace()) {
        let escaped = chars.next_if(|next| c == '\\' && !next.is_alphanumeric());
        word.push(escaped.unwrap_or(c));
    }
    word
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_mention_is_the_longest_path_that_exists() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::create_dir_all(root.join("src/@types")).unwrap();
        for file in ["a.rs", "b (1).txt", "what?", "example.com", "src/@types/x", "说明.md"] {
            fs::write(root.join(file), "").unwrap();
        }
        for (text, expected) in [
            ("@a.rs", &["a.rs"][..]),
            ("see (@a.rs), @./a.rs... and @src/.", &["a.rs", "src/."]),
            ("@a.rs:12,@src's", &["a.rs", "src"]),
            ("@what??", &["what?"]),
            ("@\"b (1).txt\".", &["b (1).txt"]),
            ("@“b (1).txt”", &["b (1).txt"]),
            (r"@b\ \(1\).txt is new", &["b (1).txt"]),
            ("@src/@types/x\r\n", &["src/@types/x"]),
            ("看看@说明.md，好吗", &["说明.md"]),
            ("@~/@types/x", &["~/@types/x"]),
            ("me@example.com josé@example.com `@a.rs`", &[]),
            ("@missing @src.bak @src/none @ @... @/ @\"\" @\"a.rs", &[]),
        ] {
            let calls = calls(text, root, Some(&root.join("src"))).unwrap();
            let paths: Vec<_> = calls.iter().map(|call| &call.input["path"]).collect();
            assert_eq!(paths, expected, "{text}");
        }
    }

    #[test]
    fn too_many_paths_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let mention = |number: usize| {
            fs::write(folder.path().join(number.to_string()), "").unwrap();
            format!("@{number} ")
        };
        let text: String = (0..=MOST_ATTACHED).map(mention).collect();
        assert_eq!(calls(&text, folder.path(), None).unwrap_err().code, Code::Limit);
    }

    #[test]
    fn fuzz_mentions() {
        let corpus = ["see @src/a.rs, @\"b c\" (@~/d.) me@example.test @... @日本。"];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let text = case.text();
            assert!(mentions(&text).flat_map(readings).all(|path| !path.is_empty()));
        });
    }
}
