//! The menu for the `/command` or `@path` that the caret ends.

use std::ops::Range;

use bingo_sdk::Command;
use bingo_sdk::syntax::joins_mention;

use super::paths::Paths;
use crate::dialog::{Choice, List};

/// A longer word is no path, so nothing further back is looked at.
const LONGEST_WORD: usize = 1024;

pub(super) struct Menu {
    /// What a completion replaces.
    pub(super) word: Range<usize>,
    pub(super) choices: Vec<Choice<Completion>>,
    pub(super) list: List,
}

pub(super) struct Completion {
    pub(super) text: String,
    /// It takes no argument, so Enter sends it.
    pub(super) is_whole: bool,
}

impl Menu {
    /// It has no choices while nothing matches.
    pub(super) fn at(text: &str, caret: usize, known: &[Command], paths: &Paths) -> Option<Self> {
        if text[caret..].starts_with(char::is_alphanumeric) {
            return None;
        }
        let word = last_word(&text[..caret]);
        let (start, choices) = match word.strip_prefix('/') {
            Some(name) if word.len() == text.len() => (0, commands(name, known)),
            _ => {
                let mention = mention(word)?;
                let found = paths.matching(&unescape(&mention[1..]));
                (caret - mention.len(), found.into_iter().map(path).collect())
            }
        };
        Some(Self { word: start..caret, choices, list: List::default() })
    }

    pub(super) fn selected(&self) -> Option<&Completion> {
        self.choices.get(self.list.selected).map(|choice| &choice.value)
    }
}

fn commands(typed: &str, known: &[Command]) -> Vec<Choice<Completion>> {
    let typed = typed.to_lowercase();
    let rank = |command: &Command| {
        let name = command.name.to_lowercase();
        Some((name.find(&typed)? > 0, name != typed))
    };
    let mut found: Vec<_> = known.iter().filter_map(|it| Some((rank(it)?, it))).collect();
    found.sort_by_key(|(rank, _)| *rank);
    let choice = |(_, Command { name, arguments, description, .. }): (_, &Command)| {
        let is_whole = arguments.is_empty();
        let text = format!("/{name}{}", if is_whole { "" } else { " " });
        let label = format!("{text}{arguments}");
        Choice { label, detail: description.clone(), value: Completion { text, is_whole } }
    };
    found.into_iter().map(choice).collect()
}

/// No space follows a folder, so that the menu goes on inside it.
fn path(path: String) -> Choice<Completion> {
    let mut text = String::from("@");
    for c in path.chars() {
        let starts_mention = c == '@' && !text.ends_with(joins_mention);
        if c.is_whitespace() || starts_mention || "\\\"'“‘".contains(c) {
            text.push('\\');
        }
        text.push(c);
    }
    if !path.ends_with('/') {
        text.push(' ');
    }
    Choice { label: path, detail: String::new(), value: Completion { text, is_whole: false } }
}

/// A space after a backslash is part of the word.
fn last_word(text: &str) -> &str {
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST_WORD))..];
    let mut spaces = text.rmatch_indices(char::is_whitespace);
    let space = spaces.find(|&(at, _)| !text[..at].ends_with('\\'));
    &text[space.map_or(0, |(at, space)| at + space.len())..]
}

/// The word from its last `@` that starts a mention.
fn mention(word: &str) -> Option<&str> {
    let (at, _) = word.rmatch_indices('@').find(|&(at, _)| !word[..at].ends_with(joins_mention))?;
    Some(&word[at..])
}

fn unescape(typed: &str) -> String {
    let mut chars = typed.trim_start_matches(['"', '\'']).chars();
    std::iter::from_fn(|| chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) }))
        .collect()
}
