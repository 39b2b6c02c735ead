//! What one command reads: the files that it names, and those that it finds by itself.

use std::iter::repeat_n;
use std::path::{Path, PathBuf};

use bingo_sdk::shell::program_name;

use super::git::{GitCall, Shows};
use super::programs::{self, Looks};
use super::search::Search;
use super::word::Word;
use super::{GitCommand, Survey, Sweep};
use crate::paths;

impl Survey<'_> {
    /// The paths that a read-only command reads, or `None` if it is not one.
    pub(super) fn reads(&mut self, words: &[Word]) -> Option<Vec<PathBuf>> {
        let (program, arguments) = words.split_first()?;
        let looks = read_only(program, arguments)?;
        let is_known = arguments.iter().all(|word| !word.is_dynamic);
        let listed = match looks {
            Looks::AtNothing => self.listed(arguments.iter().filter(|word| word.has_wildcard))?,
            Looks::AtNames => self.names(program, arguments)?,
            Looks::AtNamesAsWritten if is_known => {
                // A match whose name starts with a dash would be one more option.
                arguments.iter().try_for_each(|word| self.paths(word).map(drop))?;
                self.names(program, arguments)?
            }
            Looks::IntoOperands if program.text == "git" => return self.git_reads(words),
            Looks::IntoOperands if is_known => return self.contents(program, arguments),
            Looks::AtNamesAsWritten | Looks::IntoOperands => return None,
        };
        self.note_listing(words, listed);
        Some(Vec::new())
    }

    fn names(&self, program: &Word, arguments: &[Word]) -> Option<Vec<PathBuf>> {
        // A variable or a pair of braces may hold an option that follows links.
        let readings: Option<Vec<_>> = arguments.iter().map(|word| self.readings(word)).collect();
        let readings = readings?.concat();
        read_only(program, &readings)?;
        Some([self.listed(&readings)?, self.here()].concat())
    }

    fn contents(&self, program: &Word, arguments: &[Word]) -> Option<Vec<PathBuf>> {
        let search = Search::of(&program.text, arguments);
        let mut reads = match &search {
            Some(search) => self.operands(search.operands.iter().copied())?,
            None => self.operands(arguments)?,
        };
        if search.is_some_and(|search| search.searches_here) {
            reads.extend(self.here());
        }
        reads.sort();
        reads.dedup();
        Some(reads)
    }

    fn git_reads(&mut self, words: &[Word]) -> Option<Vec<PathBuf>> {
        // What follows a `-C` is read as after a `cd`.
        if let Some(at) = words
            .iter()
            .take(3)
            .position(|word| word.text == "-C")
            .filter(|at| *at == 1 || words[1].text == "--no-pager")
        {
            let folder = words.get(at + 1).filter(|word| word.is_literal())?;
            let before = self.folders.clone();
            self.folders = self.paths(folder)?;
            let reads = self.git_reads(&[&words[..at], &words[at + 2..]].concat());
            self.folders = before;
            return reads;
        }
        // git obeys the config of a bare repository, which is an ordinary file to `write`.
        let is_bare = |folder: &PathBuf| folder.ancestors().any(|up| up.join("HEAD").is_file());
        if self.here().iter().any(is_bare) {
            return None;
        }
        let mut reads = self.contents(&words[0], &words[1..])?;
        if self.git_calls(words).iter().all(|call| call.shows() == Shows::NoContent) {
            self.note_listing(words, std::mem::take(&mut reads));
        }
        // After a `cd` out of the session's folder, it shows another repository's files.
        let elsewhere = self.here().into_iter().filter(|folder| !folder.starts_with(self.cwd));
        reads.extend(elsewhere.map(|folder| folder.join(".git")));
        Some(reads)
    }

    /// The files and folders that `words` name, or `None` if that cannot be known.
    fn operands<'w>(&self, words: impl IntoIterator<Item = &'w Word>) -> Option<Vec<PathBuf>> {
        let mut found = Vec::new();
        for word in words {
            found.extend(self.paths(word)?.into_iter().filter(|path| path.exists()));
            // `--from-file=PATH`, and git's `REVISION:PATH`.
            if let Some((_, path)) = word.text.split_once(['=', ':']) {
                let is_file_list = word.text.starts_with("--fr") || word.text.starts_with("--to");
                let named = self.folders.iter().map(|folder| paths::resolve(folder, path));
                let is_pattern = word.text.starts_with("--exclude=");
                found.extend(named.filter(|path| !is_pattern && (path.is_file() || is_file_list)));
            }
        }
        found.retain(|path| path != Path::new("/dev/null"));
        Some(found)
    }

    /// Notes the files that a command finds by itself, whether or not it is read-only.
    pub(super) fn note_sweeps(&mut self, words: &[Word], read_only: bool) {
        let Some((program, arguments)) = words.split_first() else { return };
        let program = program_name(&program.text);
        // The words of a nested script have no place of their own in the line.
        let slot = |arguments: usize| (self.scripts == 1).then(|| words[arguments].end);
        if program == "git" {
            let is_known = words.iter().all(|word| !word.is_dynamic);
            let argv: Vec<_> = words.iter().map(|word| word.text.clone()).collect();
            for call in self.git_calls(words) {
                if call.shows() != Shows::NoContent {
                    self.line.named.extend(call.named());
                }
                let (argv, slot) = (argv.clone(), slot(arguments.len()));
                self.line.gits.push(GitCommand { call, argv, read_only, is_known, slot });
            }
        } else if let Some(search) = Search::of(program, arguments)
            && let Some(reach) = search.reach
        {
            let named = search.operands.iter().filter_map(|&word| self.operands([word]));
            let mut folders: Vec<_> = named.flatten().filter(|path| path.is_dir()).collect();
            if search.searches_here {
                folders.extend(self.here());
            }
            let slot = slot(search.options_end);
            self.line.sweeps.push(Sweep { searcher: search.searcher, folders, reach, slot });
        }
    }

    fn git_calls(&self, words: &[Word]) -> Vec<GitCall> {
        let spelt = |word: &Word| match self.with_home(word, &word.text) {
            Some(path) => path.to_string_lossy().into_owned(),
            None => word.text.clone(),
        };
        let arguments: Vec<_> = words[1..].iter().map(spelt).collect();
        self.folders.iter().filter_map(|folder| GitCall::of(&arguments, folder)).collect()
    }

    fn here(&self) -> Vec<PathBuf> {
        self.folders.iter().map(|folder| paths::resolve(folder, ".")).collect()
    }
}

fn read_only(program: &Word, arguments: &[Word]) -> Option<Looks> {
    // A wildcard may stand for several words, and `uniq` writes to its second.
    let widened = arguments
        .iter()
        .flat_map(|word| repeat_n(word.text.as_str(), if word.has_wildcard { 2 } else { 1 }));
    programs::read_only(&program.text, &widened.collect::<Vec<_>>())
}
