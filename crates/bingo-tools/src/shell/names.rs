//! The places whose names a line shows, through a program such as `ls` or through a wildcard.

use std::path::{Path, PathBuf};

use tree_sitter::Node;

use super::command::expand;
use super::word::Word;
use super::{Listing, Survey, text, variables};
use crate::paths;

impl Survey<'_> {
    /// Notes that the command `words` shows the names in `places`.
    pub(super) fn note_listing(&mut self, words: &[Word], mut places: Vec<PathBuf>) {
        places.retain(|place| place != Path::new("/dev/null"));
        places.sort();
        places.dedup();
        if !places.is_empty() {
            let argv = words.iter().map(|word| word.text.clone()).collect();
            self.line.listings.push(Listing { argv, places });
        }
    }

    /// Notes what the wildcards of a variable's values match. Quotes do not count, since the
    /// shell expands a value again wherever the variable stands without them.
    pub(super) fn list_values(&mut self, values: &[Word]) {
        let unquoted = |value: &Word| {
            let is_pattern = !value.is_dynamic && value.text.contains(['*', '?', '[']);
            if is_pattern { Word::pattern(&value.text) } else { value.clone() }
        };
        let values: Vec<_> = values.iter().map(unquoted).collect();
        match self.listed(values.iter().filter(|value| value.has_wildcard)) {
            Some(places) => self.note_listing(&[], places),
            None => self.opaque("which names it lists is not known beforehand"),
        }
    }

    /// Notes the files that a plain `[ … ]` looks for.
    pub(super) fn list_tested(&mut self, node: Node, source: &str) {
        let written = shlex::split(text(node, source)).unwrap_or_default();
        let words: Vec<_> = written.iter().map(|word| Word::pattern(word)).collect();
        let is_file_test = |pair: &&[Word]| pair[0].text.starts_with('-');
        match self.listed(words.windows(2).filter(is_file_test).map(|pair| &pair[1])) {
            Some(places) => self.note_listing(&words, places),
            None => self.opaque("which file it tests is not known beforehand"),
        }
    }

    /// Notes the values of a `for` loop, so that `ls $name` in its body can be followed.
    pub(super) fn enter_loop(&mut self, node: Node, source: &str) {
        let name = node.child_by_field_name("variable").map_or("", |name| text(name, source));
        let mut cursor = node.walk();
        let values = node.children_by_field_name("value", &mut cursor);
        let values: Vec<_> = values.map(|value| Word::of(value, source)).collect();
        self.list_values(&values);
        let is_known = !source.contains(&format!("{name}="))
            && !source.contains(&format!("{name}+="))
            && values.iter().all(|value| !value.is_dynamic && !value.text.contains(' '));
        let globs = is_known.then(|| values.into_iter().map(|value| value.glob).collect());
        self.loops.push((name.into(), globs));
    }

    /// The places that exist among those that `words` name, or `None` if that cannot be known.
    pub(super) fn listed<'w>(
        &self,
        words: impl IntoIterator<Item = &'w Word>,
    ) -> Option<Vec<PathBuf>> {
        let mut places = Vec::new();
        for word in words {
            for reading in self.readings(word)? {
                for folder in &self.folders {
                    let named = self.matched(&reading, folder)?;
                    places.extend(named.iter().filter_map(|path| place(&folder.join(path))));
                }
            }
        }
        Some(places)
    }

    /// The word itself, or else the folder where its wildcards start and what they match.
    fn matched(&self, word: &Word, folder: &Path) -> Option<Vec<PathBuf>> {
        let path = self.with_home(word, &word.text)?;
        if !word.has_wildcard {
            return Some(vec![path]);
        }
        let is_plain = |name: &&std::ffi::OsStr| !name.to_string_lossy().contains(['*', '?', '[']);
        let start: PathBuf = path.iter().take_while(is_plain).collect();
        let climbs = path.iter().skip_while(is_plain).any(|name| name == "..");
        // Too many matches to list are still under the start, unless the pattern climbs out.
        let matches = expand(folder, &self.with_home(word, &word.glob)?);
        let mut matches = matches.or_else(|| (!climbs).then(Vec::new))?;
        matches.retain(|path| !path.ends_with(".."));
        matches.push(start);
        Some(matches)
    }

    /// What a word may stand for, if its expansions are only braces and variables with known
    /// values.
    pub(super) fn readings(&self, word: &Word) -> Option<Vec<Word>> {
        const MAX_STEPS: usize = 256;

        if !word.is_dynamic {
            return Some(vec![word.clone()]);
        }
        let (mut open, mut done) = (vec![word.glob.replace("$(pwd)", "$PWD")], Vec::new());
        for _ in 0..MAX_STEPS {
            let Some(glob) = open.pop() else { return Some(done) };
            let (range, values) = if let Some((range, name)) = variables::expanded(&glob).next() {
                let is_plain = [format!("${name}"), format!("${{{name}}}")]
                    .contains(&glob[range.clone()].to_owned());
                (range, self.values(name).filter(|_| is_plain)?)
            } else if glob.contains(['$', '`', '(']) {
                return None;
            } else if let Some(end) = glob.find('}') {
                let start = glob[..end].rfind('{')?;
                (start..end + 1, glob[start + 1..end].split(',').map(Into::into).collect())
            } else {
                done.push(Word::pattern(&glob));
                continue;
            };
            let (before, after) = (&glob[..range.start], &glob[range.end..]);
            open.extend(values.iter().map(|value| format!("{before}{value}{after}")));
        }
        None
    }

    fn values(&self, variable: &str) -> Option<Vec<String>> {
        let escaped = |path: &Path| path.to_str().map(glob::Pattern::escape);
        match variable {
            "PWD" => self.folders.iter().map(|folder| escaped(folder)).collect(),
            "HOME" => Some(vec![escaped(self.home?)?]),
            _ => self.loops.iter().rev().find(|(name, _)| name == variable)?.1.clone(),
        }
    }
}

/// A link to a folder shows the names where it leads. Any other file shows only its own.
fn place(path: &Path) -> Option<PathBuf> {
    if path.is_dir() {
        return Some(paths::resolve(path, "."));
    }
    path.symlink_metadata().ok()?;
    Some(paths::resolve(path.parent()?, ".").join(path.file_name()?))
}
