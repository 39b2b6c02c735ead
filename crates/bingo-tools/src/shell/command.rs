//! The effects of one simple command, once its words are known.

use std::path::{Path, PathBuf};

use bingo_sdk::Effect;
use bingo_sdk::shell::without_dots;
use glob::{MatchOptions, Pattern};

use super::word::Word;
use super::wrappers::{Wrapped, runs_its_input, wrapped};
use super::{MAX_DEPTH, Placed, Survey};
use crate::paths;

impl Survey<'_> {
    /// Gives whether it is read-only.
    pub(super) fn command(&mut self, words: &[Word]) -> bool {
        let Some((program, arguments)) = words.split_first() else { return true };
        let inner = wrapped(words);
        if !inner.is_empty() {
            return self.wrapper(words, inner);
        }
        if !program.is_literal() {
            self.opaque("which program it runs is not known beforehand");
        }
        if runs_its_input(&texts(words)) {
            self.opaque("the script that it runs is not known beforehand");
        }
        let reads = match program.text.as_str() {
            "cd" => self.change_folder(arguments).then(Vec::new),
            "pushd" | "popd" => {
                self.opaque("which folder it goes to is not known beforehand");
                None
            }
            _ => self.reads(words),
        };
        let read_only = reads.is_some();
        self.run(words, read_only);
        self.note_sweeps(words, read_only);
        if !read_only && self.places {
            self.place(words);
        }
        self.line.effects.extend(reads.into_iter().flatten().map(|path| Effect::Read { path }));
        read_only
    }

    fn wrapper(&mut self, words: &[Word], inner: Vec<Wrapped>) -> bool {
        // Each level repeats the words below it, so these count for more than other nesting.
        const LEVEL: usize = 20;

        let adds_nothing = match &inner[..] {
            [Wrapped::Command { words: range, is_transparent: true }]
            | [Wrapped::Script { words: range, is_transparent: true }] => {
                let is_assignment = words[0].text.contains('=');
                is_assignment || words[..range.start].iter().all(Word::is_literal)
            }
            _ => false,
        };
        self.run(words, adds_nothing);
        if self.depth >= MAX_DEPTH {
            self.opaque("the line is nested too deeply to check");
            return false;
        }
        self.depth += LEVEL;
        let before = self.folders.clone();
        let mut read_only = true;
        for started in inner {
            match started {
                Wrapped::Command { words: range, .. } => read_only &= self.command(&words[range]),
                Wrapped::Script { words: range, .. } => {
                    if !words[range.clone()].iter().all(Word::is_literal) {
                        self.opaque("the script that it runs is not known beforehand");
                    }
                    self.script(&texts(&words[range]).join(" "));
                }
            }
        }
        self.maybe_still_in(before);
        self.depth -= LEVEL;
        read_only
    }

    fn run(&mut self, words: &[Word], read_only: bool) {
        let argv = words.iter().map(|word| word.text.clone()).collect();
        let is_elsewhere = !read_only && self.folders != [self.cwd];
        let folders = if is_elsewhere { self.folders.clone() } else { Vec::new() };
        self.line.effects.push(Effect::Run { argv, read_only, folders });
    }

    fn place(&mut self, words: &[Word]) {
        for folder in &self.folders {
            let mut argv = Vec::new();
            for word in words {
                argv.push(word.text.clone());
                let glob = self.with_home(word, &word.glob).filter(|_| word.has_wildcard);
                let found = glob.and_then(|glob| expand(folder, &glob)).unwrap_or_default();
                argv.extend(found.iter().map(|path| path.to_string_lossy().into_owned()));
            }
            self.line.placed.push(Placed { folder: folder.clone(), argv });
        }
    }

    /// Whether the move could be followed.
    fn change_folder(&mut self, arguments: &[Word]) -> bool {
        let target = match arguments {
            [] => self.home.map(Path::to_owned),
            [word] if word.is_literal() && !word.text.starts_with('-') => {
                self.with_home(word, &word.text)
            }
            _ => None,
        };
        let Some(target) = target else {
            self.opaque("which folder it goes to is not known beforehand");
            return false;
        };
        let before = std::mem::take(&mut self.folders);
        self.folders = before.iter().map(|folder| without_dots(&folder.join(&target))).collect();
        if !before.iter().all(|folder| folder.join(&target).is_dir())
            || !self.folders.iter().all(|folder| folder.is_dir())
        {
            self.maybe_still_in(before);
        }
        true
    }

    /// Every place that `word` could name, or `None` if that cannot be known.
    pub(super) fn paths(&self, word: &Word) -> Option<Vec<PathBuf>> {
        if word.is_dynamic {
            return None;
        }
        let mut found = Vec::new();
        for folder in &self.folders {
            found.push(paths::resolve(folder, self.with_home(word, &word.text)?));
            if word.has_wildcard {
                let matches = expand(folder, &self.with_home(word, &word.glob)?)?;
                found.extend(matches.iter().map(|path| paths::resolve(folder, path)));
            }
        }
        Some(found)
    }

    pub(super) fn with_home(&self, word: &Word, text: &str) -> Option<PathBuf> {
        if !word.from_home {
            return Some(text.into());
        }
        Some(self.home?.join(Path::new(text).strip_prefix("~").ok()?))
    }
}

fn texts(words: &[Word]) -> Vec<&str> {
    words.iter().map(AsRef::as_ref).collect()
}

/// `None` if it is too wide to list, or a match would be taken for an option.
pub(super) fn expand(folder: &Path, glob: &Path) -> Option<Vec<PathBuf>> {
    const MAX_MATCHES: usize = 500;

    let glob = glob.to_str()?.replace("**", "*");
    let levels = glob.split('/').filter(|name| name.contains(['*', '?', '['])).count();
    // The glob crate knows neither `[^a]` nor `[[:alpha:]]`.
    if levels > 3 || glob.contains("[^") || glob.contains("[:") {
        return None;
    }
    let whole = Path::new(&Pattern::escape(folder.to_str()?)).join(&glob);
    let hides_dots = !glob.starts_with('.') && !glob.contains("/.");
    let options = MatchOptions { require_literal_leading_dot: hides_dots, ..MatchOptions::new() };
    let matches = glob::glob_with(whole.to_str()?, options).ok()?;
    let found: Vec<_> = matches.flatten().take(MAX_MATCHES + 1).collect();
    let is_option = |path: &PathBuf| {
        path.strip_prefix(folder).is_ok_and(|name| name.to_string_lossy().starts_with('-'))
    };
    (found.len() <= MAX_MATCHES && !found.iter().any(is_option)).then_some(found)
}
