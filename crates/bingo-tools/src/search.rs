//! `glob` and `grep`. Both walk in order of name and stop at a full page, so the same call gives
//! the same answer. Neither follows a link, or shows a file that the policy hides, and both say
//! what they left out.

mod glob;
mod grep;
mod scope;
mod skipped;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use bingo_sdk::{Effect, SessionInfo, ToolContext, ToolOutput};
use ignore::DirEntry;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub(crate) use self::glob::Glob;
pub(crate) use self::grep::Grep;
use self::scope::Scope;
use self::skipped::{Reason, Skipped};
use crate::Policy;
use crate::page::Page;
use crate::paths::{self, Home};
use crate::work::{Outcome, blocking_in, until_cancelled};

static SEARCHES: Semaphore = Semaphore::const_new(8);

#[derive(Clone)]
pub(crate) struct Searcher {
    pub(crate) home: Home,
    pub(crate) policy: Arc<Policy>,
}

/// What a search has found so far.
#[derive(Default)]
struct Findings {
    page: Page,
    is_full: bool,
    skipped: Skipped,
}

impl Findings {
    fn push(&mut self, line: &str) {
        self.is_full = self.is_full || !self.page.push(line);
    }

    fn into_text(self, ignores_everything: bool) -> String {
        let mut notes = Vec::new();
        if self.is_full {
            notes.push("[There is more. Narrow the pattern or the path.]".into());
        } else if self.page.is_empty() {
            notes.push(
                "[No matches. What .gitignore lists is searched only if path names it.]".into(),
            );
        }
        if ignores_everything {
            let note = "[An ignore file lists `*` for this folder, so only its exceptions were \
                        searched. Name a file or folder in it, or search through bash.]";
            notes.push(note.into());
        }
        notes.extend(self.skipped.notes());
        self.page.into_text() + &notes.join("\n")
    }
}

impl Searcher {
    fn scope(&self, cwd: &Path, path: Option<&str>, glob: Option<&str>) -> Outcome<Scope> {
        Scope::new(&self.home, cwd, path, glob)
    }

    /// Gives each entry in `scope`, with its name, to the visitor that `prepare` makes.
    async fn search<V: FnMut(&DirEntry, &str, &mut Findings)>(
        &self,
        scope: Scope,
        context: &dyn ToolContext,
        prepare: impl FnOnce(&CancellationToken) -> Outcome<V> + Send + 'static,
    ) -> Outcome {
        let cwd = context.session().cwd.clone();
        let hidden = self.policy.hidden(context.session());
        let work = blocking_in(&SEARCHES, move |abandoned| {
            let mut visit = prepare(abandoned)?;
            check_root(&scope.root, &cwd)?;
            let withheld = |path: &Path| hidden(path).map(Reason::from);
            let walk = scope.walk();
            let mut found = Findings::default();
            for entry in walk.entries.take_while(|_| !abandoned.is_cancelled()) {
                let entry = match entry {
                    Ok(entry) => entry,
                    Err(error) if error.is_io() => {
                        let path = path_of(&error).unwrap_or(&scope.root);
                        let reason = withheld(path).unwrap_or(Reason::Unreadable);
                        found.skipped.add(reason, &paths::shown(&cwd, path));
                        continue;
                    }
                    // A line of an ignore file is wrong, and so hides nothing.
                    Err(_) => continue,
                };
                let is_link = entry.path_is_symlink();
                let is_match = scope.has(&entry);
                let is_dead_end = is_link && scope.would_enter(&entry);
                if !is_match && !is_dead_end {
                    continue;
                }
                let name = paths::shown(&cwd, entry.path());
                let behind_link =
                    || withheld(&paths::resolve(&cwd, is_link.then(|| entry.path())?));
                if let Some(reason) = withheld(entry.path()).or_else(behind_link) {
                    found.skipped.add(reason, &name);
                    continue;
                }
                if is_dead_end {
                    found.skipped.add(Reason::Link, &name);
                }
                if is_match {
                    visit(&entry, &name, &mut found);
                }
                if found.is_full {
                    break;
                }
            }
            Ok(ToolOutput::text(found.into_text(walk.ignores_everything)).into())
        });
        until_cancelled(context, work).await
    }

    fn effects(
        &self,
        session: &SessionInfo,
        path: Option<&str>,
        glob: Option<&str>,
    ) -> Outcome<Vec<Effect>> {
        Ok(vec![Effect::Read { path: self.scope(&session.cwd, path, glob)?.root }])
    }
}

fn check_root(root: &Path, cwd: &Path) -> Outcome<()> {
    let why = match root.metadata() {
        Ok(root) if root.is_dir() || root.is_file() => return Ok(()),
        Ok(_) => "it is a pipe, socket or device. Give a file or folder".into(),
        Err(error) => format!("{error}. Start from a folder above it"),
    };
    Err(format!("Cannot search {}: {why}.", paths::shown(cwd, root)))
}

fn path_of(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => path_of(err),
        _ => None,
    }
}
