//! The pattern of a `read(…)` or `write(…)` rule. One that matches a folder matches all under it.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::rule::Side;
use super::secrets;
use crate::paths;

#[derive(Debug)]
pub(super) struct PathPattern {
    /// Where the names before the first wildcard lead.
    pub(super) base: PathBuf,
    /// Those names as they are written, if a link takes them elsewhere.
    pub(super) link: Option<PathBuf>,
    /// Matches paths from `base`.
    rest: Option<Pattern>,
    /// Set if the pattern has no slash: it then matches such a name at any depth.
    name: Option<Pattern>,
    /// Its last name, unless that is only stars.
    last: Option<Pattern>,
    cwd: PathBuf,
    is_deny: bool,
}

impl PathPattern {
    pub(super) fn new(
        pattern: &str,
        side: Side,
        cwd: &Path,
        home: Option<&Path>,
    ) -> Result<Self, String> {
        let compile = |glob: &str| Pattern::new(glob).map_err(|error| error.msg.to_owned());
        if let Some(why) = mistake(pattern) {
            return Err(why.into());
        }
        let wild = pattern.find(['*', '?', '[']);
        let cut = wild.map(|wild| pattern[..wild].rfind('/').map_or(0, |slash| slash + 1));
        let (literal, rest) = pattern.split_at(cut.unwrap_or(pattern.len()));
        let written = match Path::new(literal).strip_prefix("~") {
            Ok(inside) => home.ok_or("HOME is not set")?.join(inside),
            Err(_) => cwd.join(literal),
        };
        let base = paths::resolve(cwd, &written);
        let link = Some(bingo_sdk::shell::without_dots(&written)).filter(|it| *it != base);
        let (rest, name) = (rest.trim_end_matches('/'), pattern.trim_end_matches('/'));
        let name = name.strip_prefix("**/").unwrap_or(name);
        let is_name = !name.contains('/') && !["", ".", "..", "~"].contains(&name);
        let last = name.rsplit('/').next().filter(|last| last.contains(|letter| letter != '*'));
        Ok(Self {
            last: last.and_then(|last| compile(last).ok()),
            base,
            link,
            rest: (!rest.is_empty()).then(|| compile(rest)).transpose()?,
            name: is_name.then(|| compile(name)).transpose()?,
            cwd: cwd.to_owned(),
            is_deny: side == Side::Deny,
        })
    }

    /// The text of a pattern for `path` alone.
    pub(super) fn exactly(path: &Path, cwd: &Path) -> Option<String> {
        let inside = path.strip_prefix(cwd).map(|inside| Path::new(".").join(inside));
        Some(Pattern::escape(inside.as_deref().unwrap_or(path).to_str()?).replace(',', "[,]"))
    }

    pub(super) fn matches(&self, path: &Path) -> bool {
        // Where the disk ignores letter case, `.ENV` opens `.env`.
        let options = MatchOptions {
            case_sensitive: !self.is_deny,
            require_literal_separator: true,
            require_literal_leading_dot: false,
        };
        let is_match =
            |glob: &Pattern, path: &Path| glob.matches_with(&path.to_string_lossy(), options);
        let by_path = self.under_base(path).is_some_and(|inside| {
            let mut places = inside.ancestors().filter(|place| !place.as_os_str().is_empty());
            self.rest.as_ref().is_none_or(|rest| places.any(|place| is_match(rest, place)))
        });
        let searched = path.strip_prefix(&self.cwd).ok().or(self.is_deny.then_some(path));
        by_path
            || self.name.as_ref().zip(searched).is_some_and(|(name, searched)| {
                searched.iter().any(|part| is_match(name, part.as_ref()))
            })
    }

    /// What it matches now, without following a link. Each place stands for all that is under it.
    pub(super) fn places(&self) -> Vec<PathBuf> {
        let Some(rest) = self.rest.as_ref().filter(|rest| rest.as_str() != "**") else {
            return vec![self.base.clone()];
        };
        let whole = format!("{}/{rest}", Pattern::escape(&self.base.to_string_lossy()));
        let found = glob::glob(&whole).into_iter().flatten().flatten();
        found.filter(|place| place.canonicalize().is_ok_and(|real| real == *place)).collect()
    }

    /// Whether it was written with this file in mind, and does not just cover a folder above it.
    pub(super) fn names(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_named = self.last.as_ref().is_some_and(|last| last.matches(&name));
        self.matches(file) && (is_named || self.base == file || secrets::is_store(&self.base))
    }

    /// Whether `folder` holds the place that the pattern starts from.
    pub(super) fn lies_in(&self, folder: &Path) -> bool {
        self.base.starts_with(folder) && self.base.exists()
    }

    fn under_base<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let mut names = path.iter();
        let is_under = self.base.iter().all(|wanted| {
            names.next().is_some_and(|name| {
                name == wanted || (self.is_deny && name.eq_ignore_ascii_case(wanted))
            })
        });
        is_under.then_some(names.as_path())
    }
}

/// Habits from the shell. Taken as part of a name, they would leave a deny rule matching nothing.
fn mistake(pattern: &str) -> Option<&'static str> {
    if pattern.replace("[,]", "").contains(',') {
        Some("write one rule for each path, without braces; a comma in a name is written [,]")
    } else if pattern.starts_with(['"', '\'', '“', '‘']) {
        Some("write the path without quotes, even if it has spaces")
    } else if pattern.contains('\\') {
        Some("write the path without backslashes, and with / between its names")
    } else if pattern.starts_with('$') {
        Some("variables are not expanded, so start the path with ~/, / or ./")
    } else {
        None
    }
}
