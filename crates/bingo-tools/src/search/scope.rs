//! Where a search looks: a root, a glob, and the ignore files that apply.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder};

use crate::paths::Home;
use crate::work::Outcome;

pub(super) struct Scope {
    pub(super) root: PathBuf,
    /// Any one of them matches paths from `root`.
    globs: Option<Vec<GlobMatcher>>,
    /// How far below `root` the glob can match.
    depth: Option<usize>,
}

/// The entries under a scope's root, in order of name.
pub(super) struct Walk {
    pub(super) entries: ignore::Walk,
    /// An ignore file hides every name that it does not except.
    pub(super) ignores_everything: bool,
}

impl Scope {
    pub(super) fn new(
        home: &Home,
        cwd: &Path,
        path: Option<&str>,
        glob: Option<&str>,
    ) -> Outcome<Self> {
        let glob =
            glob.filter(|glob| !glob.is_empty()).map(|glob| match glob.trim_end_matches('/') {
                name if !name.contains('/') => format!("**/{name}"),
                path => path.into(),
            });
        // The glob's leading folders may lead anywhere, so they are part of what is judged.
        let (folders, rest) = glob.as_deref().map(split_at_first_wildcard).unzip();
        let base = home.resolve(cwd, path.unwrap_or("."))?;
        let root = home.resolve(&base, folders.unwrap_or_default())?;
        let depth = rest.filter(|glob| !glob.contains("**")).map(|glob| glob.split('/').count());
        Ok(Self { root, globs: rest.map(readings).transpose()?, depth })
    }

    pub(super) fn walk(&self) -> Walk {
        // Inside a repository this keeps ignore files above it from counting. Outside one, it
        // lets a .gitignore count at all.
        let in_repository = self.root.ancestors().any(|folder| folder.join(".git").exists());
        let mut builder = WalkBuilder::new(&self.root);
        builder
            .hidden(false)
            .require_git(in_repository)
            .filter_entry(|entry| {
                ![".git", ".hg", ".jj", ".svn"].iter().any(|&vcs| entry.file_name() == vcs)
            })
            .sort_by_file_name(Ord::cmp);
        // A `*` above the root, as in a home folder under git, would leave nothing to search.
        let ignores_everything = self.root.is_dir()
            && hides_any_name(&builder)
            && hides_any_name(builder.parents(false));
        Walk { entries: builder.max_depth(self.depth).build(), ignores_everything }
    }

    pub(super) fn has(&self, entry: &DirEntry) -> bool {
        let path = match entry.depth() {
            0 if entry.path().is_dir() => return false,
            0 => Path::new(entry.file_name()),
            _ => entry.path().strip_prefix(&self.root).unwrap_or(entry.path()),
        };
        self.globs.as_ref().is_none_or(|globs| globs.iter().any(|glob| glob.is_match(path)))
    }

    /// Whether the search would go into `entry`, if that were a folder and not a link to one.
    pub(super) fn would_enter(&self, entry: &DirEntry) -> bool {
        self.depth.is_none_or(|depth| entry.depth() < depth) && entry.path().is_dir()
    }
}

/// Tries a name that no ignore file would list in particular.
fn hides_any_name(builder: &WalkBuilder) -> bool {
    let matchers = builder.build_matchers();
    matchers.into_iter().any(|mut matcher| matcher.matched("any name.at all", false).is_ignore())
}

/// `src/a*/b` gives `src/` and `a*/b`.
fn split_at_first_wildcard(glob: &str) -> (&str, &str) {
    let literal = glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len());
    glob.split_at(glob[..literal].rfind('/').map_or(0, |slash| slash + 1))
}

/// Web frameworks have folders such as `[slug]`, so brackets also stand for themselves.
fn readings(glob: &str) -> Outcome<Vec<GlobMatcher>> {
    let is_ambiguous = glob.contains('[') && glob.contains(']') && !glob.contains('\\');
    if !is_ambiguous {
        return Ok(vec![compile(glob)?]);
    }
    let literal = compile(&glob.replace('[', r"\[").replace(']', r"\]"))?;
    Ok(compile(glob).into_iter().chain([literal]).collect())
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
