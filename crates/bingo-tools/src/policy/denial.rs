//! Deny rules. They also catch the plain ways around them, such as `cp .env x` or `grep -r`.

use std::path::{Path, PathBuf};

use bingo_sdk::{Effect, Proposal};

use super::command::named_paths;
use super::describe;
use super::rule::Bound;
use crate::builtin::blocking;
use crate::{paths, shell};

pub(super) struct Denials {
    pub(super) rules: Vec<Bound>,
    pub(super) cwd: PathBuf,
    pub(super) home: Option<PathBuf>,
}

impl Denials {
    /// Why the call is denied, if it is.
    pub(super) async fn of(self, call: &Proposal) -> Option<String> {
        for rule in &self.rules {
            if rule.names_tool(&call.tool) {
                return Some(format!("the deny rule `{}` forbids this tool", rule.written));
            }
            if let Some(effect) = call.effects.iter().find(|&effect| self.bars(rule, effect, call))
            {
                let what = describe(effect, &self.cwd);
                return Some(format!("the deny rule `{}` forbids this: {what}", rule.written));
            }
        }
        if let Some(reason) = self.named_from_elsewhere(call) {
            return Some(reason);
        }
        self.hidden_from_commands(call).await
    }

    /// An effect has a command's words, but not its folder after a `cd` or a wildcard's matches.
    fn named_from_elsewhere(&self, call: &Proposal) -> Option<String> {
        let line = call.input["command"].as_str().filter(|_| call.tool == "bash")?;
        self.rules.iter().find(|rule| rule.is_about_paths())?;
        shell::placed(line, &self.cwd, self.home.as_deref()).iter().find_map(|command| {
            self.rules.iter().filter(|rule| rule.is_about_paths()).find_map(|rule| {
                let path = self.barred_operand(rule, &command.argv, &command.folder)?;
                let path = paths::shown(&self.cwd, &path);
                Some(format!("the deny rule `{}` forbids this: it names {path}", rule.written))
            })
        })
    }

    fn barred_operand(&self, rule: &Bound, argv: &[String], folder: &Path) -> Option<PathBuf> {
        let writes = argv.first().is_some_and(|name| shell::writes_its_operands(name));
        let named = |words| named_paths(words, folder, self.home.as_deref()).into_iter();
        let is_barred = |path: &PathBuf| {
            (rule.hides(path) && path.exists())
                || (writes && rule.matches(&Effect::Write { path: path.clone() }))
        };
        let removed = || named(shell::removing_words(argv)).find(|path| rule.lies_in(path));
        named(argv).find(is_barred).or_else(removed)
    }

    pub(super) fn hiding(&self, path: &Path) -> Option<&Bound> {
        self.rules.iter().find(|rule| rule.hides(path))
    }

    fn bars(&self, rule: &Bound, effect: &Effect, call: &Proposal) -> bool {
        rule.matches(effect)
            || (call.tool == "bash" && rule.confines(effect))
            || match effect {
                // An edit shows the lines around it.
                Effect::Write { path } => rule.hides(path),
                Effect::Run { argv, read_only: false, .. } => {
                    self.barred_operand(rule, argv, &self.cwd).is_some()
                }
                Effect::Opaque { .. } => {
                    call.input["command"].as_str().is_some_and(|line| rule.is_hinted_at(line))
                }
                _ => false,
            }
    }

    /// The search tools skip a hidden file, but a command that reads its folder would not.
    async fn hidden_from_commands(self, call: &Proposal) -> Option<String> {
        let runs = call.effects.iter().any(|effect| matches!(effect, Effect::Run { .. }));
        if !runs || self.rules.iter().all(|rule| rule.read_pattern().is_none()) {
            return None;
        }
        let read = |effect: &Effect| match effect {
            Effect::Read { path } => Some(path.clone()),
            _ => None,
        };
        let places: Vec<_> = call.effects.iter().filter_map(read).collect();
        let found = blocking(move |abandoned| {
            let walk = |place| ignore::WalkBuilder::new(place).standard_filters(false).build();
            let entries = places.iter().flat_map(walk).flatten();
            Ok(entries.take_while(|_| !abandoned.is_cancelled()).find_map(|entry| {
                Some(format!(
                    "the deny rule `{}` forbids reading {}, which this command would reach; \
                     use the grep tool, which skips it",
                    self.hiding(entry.path())?.written,
                    paths::shown(&self.cwd, entry.path()),
                ))
            }))
        });
        found.await.unwrap_or_else(Some)
    }
}
