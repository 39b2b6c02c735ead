//! `glob` and `grep`. Both walk in order of name and stop at a full page, so the same call gives
//! the same answer. Neither follows a link, or shows a file that a deny rule hides.

mod glob;
mod grep;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::{Effect, SessionInfo, ToolContext, ToolOutput};
use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder};
use tokio_util::sync::CancellationToken;

pub(crate) use self::glob::Glob;
pub(crate) use self::grep::Grep;
use crate::Policy;
use crate::builtin::{Outcome, blocking, until_cancelled};
use crate::page::Page;
use crate::paths::{self, Home};

#[derive(Clone)]
pub(crate) struct Searcher {
    pub(crate) home: Home,
    pub(crate) policy: Arc<Policy>,
}

impl Searcher {
    fn scope(&self, cwd: &Path, path: Option<&str>, glob: Option<&str>) -> Outcome<Scope> {
        let glob =
            glob.filter(|glob| !glob.is_empty()).map(|glob| match glob.trim_end_matches('/') {
                name if !name.contains('/') => format!("**/{name}"),
                path => path.into(),
            });
        // The glob's leading folders may lead anywhere, so they are part of what is judged.
        let (folders, rest) = glob.as_deref().map(split_at_first_wildcard).unzip();
        let base = self.home.resolve(cwd, path.unwrap_or("."))?;
        let root = self.home.resolve(&base, folders.unwrap_or_default())?;
        Ok(Scope { root, glob: rest.map(compile).transpose()? })
    }

    /// Gives each entry in `scope` to `visit`, with its name, until that says the page is full.
    async fn search(
        &self,
        scope: Scope,
        context: &dyn ToolContext,
        mut visit: impl FnMut(&DirEntry, &str, &mut Page) -> Visit + Send + 'static,
    ) -> Outcome {
        let (cwd, hidden) = (context.session().cwd.clone(), self.policy.hidden(context.session()));
        let work = blocking(move |abandoned| {
            let cannot = |why| format!("Cannot search {}: {why}.", paths::shown(&cwd, &scope.root));
            match scope.root.metadata() {
                Ok(root) if root.is_dir() || root.is_file() => {}
                Ok(_) => {
                    return Err(cannot(
                        "it is a pipe, socket or device. Give a file or folder".into(),
                    ));
                }
                Err(error) => return Err(cannot(format!("{error}. Start from a folder above it"))),
            }
            let (mut page, mut unreadable, mut notes) = (Page::default(), 0, Vec::new());
            for entry in scope.walk(abandoned) {
                let visited = entry.map_or(Visit::Unreadable, |entry| match entry.path() {
                    path if hidden(path).is_some() => Visit::Done,
                    link if entry.path_is_symlink()
                        && hidden(&paths::resolve(&cwd, link)).is_some() =>
                    {
                        Visit::Done
                    }
                    path => visit(&entry, &paths::shown(&cwd, path), &mut page),
                });
                match visited {
                    Visit::Done => {}
                    Visit::Unreadable => unreadable += 1,
                    Visit::PageFull => {
                        notes.push("[There is more. Narrow the pattern or the path.]".into());
                        break;
                    }
                }
            }
            if page.is_empty() {
                notes.push(
                    "[No matches. What .gitignore lists is searched only if path names it.]".into(),
                );
            }
            if unreadable > 0 {
                notes.push(format!("[Files or folders that could not be read: {unreadable}.]"));
            }
            Ok(ToolOutput::text(page.into_text() + &notes.join("\n")).into())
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

enum Visit {
    Done,
    Unreadable,
    PageFull,
}

/// Where a search looks.
struct Scope {
    root: PathBuf,
    /// Matches paths from `root`.
    glob: Option<GlobMatcher>,
}

impl Scope {
    fn walk(
        &self,
        abandoned: &CancellationToken,
    ) -> impl Iterator<Item = Result<DirEntry, ignore::Error>> {
        let pattern = self.glob.as_ref().map(|matcher| matcher.glob().glob());
        let depth = pattern.filter(|glob| !glob.contains("**")).map(|glob| glob.split('/').count());
        // Inside a repository this keeps ignore files above it from counting. Outside one, it
        // lets a .gitignore count at all.
        let in_repository = self.root.ancestors().any(|folder| folder.join(".git").exists());
        WalkBuilder::new(&self.root)
            .hidden(false)
            .require_git(in_repository)
            .max_depth(depth)
            .filter_entry(|entry| {
                ![".git", ".hg", ".jj", ".svn"].iter().any(|&vcs| entry.file_name() == vcs)
            })
            .sort_by_file_name(Ord::cmp)
            .build()
            .take_while(|_| !abandoned.is_cancelled())
            .filter(|entry| {
                entry.as_ref().map_or_else(ignore::Error::is_io, |entry| self.has(entry))
            })
    }

    fn has(&self, entry: &DirEntry) -> bool {
        let path = match entry.depth() {
            0 if entry.path().is_dir() => return false,
            0 => Path::new(entry.file_name()),
            _ => entry.path().strip_prefix(&self.root).unwrap_or(entry.path()),
        };
        self.glob.as_ref().is_none_or(|glob| glob.is_match(path))
    }
}

/// `src/a*/b` gives `src/` and `a*/b`.
fn split_at_first_wildcard(glob: &str) -> (&str, &str) {
    let literal = glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len());
    glob.split_at(glob[..literal].rfind('/').map_or(0, |slash| slash + 1))
}

fn compile(glob: &str) -> Outcome<GlobMatcher> {
    // globset panics on a glob whose regular expression is too large or too deep.
    if glob.len() > 1024 || glob.matches('{').count() > 32 {
        return Err("The glob is past the limit of 1024 bytes and 32 braces. Shorten it.".into());
    }
    match GlobBuilder::new(glob).literal_separator(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(format!("The glob is wrong: {}. Correct it.", error.kind())),
    }
}
