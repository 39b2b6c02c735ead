//! Deny rules. They also catch the plain ways around them, such as `cp .env x` or `grep -r`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::{Effect, Proposal};

use super::access::Access;
use super::command::named_paths;
use super::describe;
use super::rule::Bound;
use super::walk::hidden_under;
use crate::paths;
use crate::shell::{self, Line};
use crate::work::blocking;

pub(super) struct Denials<'a> {
    pub(super) access: &'a Arc<Access>,
    pub(super) call: &'a Proposal,
    /// Empty unless the call is a shell line.
    pub(super) line: &'a Line,
    pub(super) home: Option<&'a Path>,
}

impl Denials<'_> {
    /// Why the call is denied, if it is.
    pub(super) async fn reason(self) -> Option<String> {
        let cwd = &self.call.session.cwd;
        for rule in &self.access.deny {
            let forbids = format!("the deny rule `{}` forbids this", rule.written);
            if rule.names_tool(&self.call.tool) {
                return Some(format!("{forbids} tool"));
            }
            if let Some(effect) = self.call.effects.iter().find(|effect| self.bars(rule, effect)) {
                return Some(format!("{forbids}: {}", describe(effect, cwd)));
            }
            if let Some(path) = self.barred_name(rule) {
                return Some(format!("{forbids}: it names {}", paths::shown(cwd, &path)));
            }
        }
        self.swept().await
    }

    fn bars(&self, rule: &Bound, effect: &Effect) -> bool {
        let source = self.call.label.command();
        rule.matches(effect)
            || (source.is_some() && rule.confines(effect))
            || match effect {
                // An edit shows the lines around it.
                Effect::Write { path } => rule.hides(path),
                Effect::Run { argv, read_only: false, .. } => {
                    self.barred_operand(rule, argv, &self.call.session.cwd).is_some()
                }
                Effect::Opaque { .. } => source.is_some_and(|source| rule.is_hinted_at(source)),
                _ => false,
            }
    }

    /// What no effect tells: a command's folder after a `cd`, a wildcard's matches, a file in
    /// git's history, and a folder whose names are listed.
    fn barred_name(&self, rule: &Bound) -> Option<PathBuf> {
        if !rule.is_about_paths() {
            return None;
        }
        let Line { placed, named, listings, .. } = self.line;
        let mut listed = listings.iter().flat_map(|listing| &listing.places);
        // Only a rule that hides all that a folder holds can match this name.
        let hides_all = |folder: &&PathBuf| folder.is_dir() && rule.hides(&folder.join("\0"));
        (placed.iter().find_map(|it| self.barred_operand(rule, &it.argv, &it.folder)))
            .or_else(|| named.iter().find(|path| rule.hides(path)).cloned())
            .or_else(|| listed.find(hides_all).cloned())
    }

    fn barred_operand(&self, rule: &Bound, argv: &[String], folder: &Path) -> Option<PathBuf> {
        if !rule.is_about_paths() {
            return None;
        }
        let writes = argv.first().is_some_and(|name| shell::writes_its_operands(name));
        let named = |words| named_paths(words, folder, self.home).into_iter();
        let is_barred = |path: &PathBuf| {
            (rule.hides(path) && path.exists())
                || (writes && rule.matches(&Effect::Write { path: path.clone() }))
        };
        let removed = || named(shell::removing_words(argv)).find(|path| rule.lies_in(path));
        named(argv).find(is_barred).or_else(removed)
    }

    /// A command can only be told to skip a file by its name, which other files may share.
    async fn swept(&self) -> Option<String> {
        if self.line.sweeps.is_empty() || !self.access.denies_reads() {
            return None;
        }
        let (access, sweeps) = (self.access.clone(), self.line.sweeps.clone());
        let cwd = self.call.session.cwd.clone();
        let found = blocking(move |abandoned| {
            let is_denied = |file: &Path| access.denying(file).is_some();
            let first = sweeps.iter().find_map(|sweep| {
                let under =
                    |it: &PathBuf| hidden_under(it, &sweep.reach, is_denied, abandoned).next();
                sweep.folders.iter().find_map(under)
            });
            Ok(first.and_then(|file| {
                let rule = access.denying(&file).or(access.denying(&paths::resolve(&file, ".")))?;
                Some(format!(
                    "the deny rule `{}` forbids reading {}, which this command would reach; \
                     use the grep tool, which skips it",
                    rule.written,
                    paths::shown(&cwd, &file),
                ))
            }))
        });
        found.await.unwrap_or_else(Some)
    }
}
