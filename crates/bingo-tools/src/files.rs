//! `read`, `write`, `edit` and `apply_patch`.
//!
//! A file is changed in one way: under its lock, from reading it to replacing it. Checkpoints,
//! which let a rewind undo the change, are taken by `bingo-workspace`.

mod batch;
mod diff;
mod disk;
mod edit;
mod lines;
mod lock;
mod nearest;
mod patch;
mod read;
mod staging;
#[cfg(test)]
mod tests;
mod text;
mod write;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::secrets::MASK;
use bingo_sdk::{BlobId, CallKind, Effect, Label, LineRange, SessionInfo, ToolContext};

pub(crate) use self::edit::Edit;
pub(crate) use self::patch::ApplyPatch;
pub(crate) use self::read::Read;
pub(crate) use self::write::Write;
use crate::Policy;
use crate::paths::{self, Home};
use crate::work::Outcome;

/// The file that a call is about.
struct Target {
    path: PathBuf,
    /// The session's folder.
    cwd: PathBuf,
    /// What messages call it.
    name: String,
    /// Whether a file's content may not leave unasked.
    is_hidden: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
    last_seen: Option<BlobId>,
    /// The lines that the model has not been shown.
    unseen: Vec<LineRange>,
}

impl Target {
    fn new(home: &Home, policy: &Policy, path: &str, context: &dyn ToolContext) -> Outcome<Self> {
        let cwd = &context.session().cwd;
        if path.is_empty() || path.ends_with('/') {
            return Err(format!("The path {path:?} names no file. Use glob to list a folder."));
        }
        let path = home.resolve(cwd, path)?;
        let last_seen = context.last_seen(&path).cloned();
        let unseen = match last_seen {
            Some(_) => context.unseen(&path).to_vec(),
            None => vec![LineRange::ALL],
        };
        let hidden = policy.hidden(context.session());
        let is_hidden = Arc::new(move |path: &Path| hidden(path).is_some());
        Ok(Self {
            name: paths::shown(cwd, &path),
            cwd: cwd.clone(),
            is_hidden,
            last_seen,
            unseen,
            path,
        })
    }

    fn cannot_read(&self, error: io::Error) -> String {
        format!("Cannot read {}: {error}.", self.name)
    }

    fn cannot_write(&self, why: impl std::fmt::Display) -> String {
        format!("Cannot write {}: {why}.", self.name)
    }

    fn is_hidden(&self) -> bool {
        (self.is_hidden)(&self.path)
    }

    fn missing(&self) -> String {
        let advice = match &nearest::names(&self.path, &self.cwd, &*self.is_hidden)[..] {
            [] => "Find the right path with glob, or create it with write.".into(),
            names => format!("The nearest are: {}", names.join(", ")),
        };
        format!("{} does not exist. {advice}", self.name)
    }

    /// Refuses `content` that is not what the session last saw, if it saw any.
    fn check_unchanged(&self, content: &[u8]) -> Outcome<()> {
        match &self.last_seen {
            Some(seen) if *seen != BlobId::of(content) => Err(self.conflict()),
            _ => Ok(()),
        }
    }

    fn conflict(&self) -> String {
        format!(
            "{} has changed since you last read it, so nothing was written. Read it again, and \
             keep those changes in yours.",
            self.name
        )
    }

    /// Refuses text with more masks than the text that it replaces. A file may quote the mask.
    fn check_no_new_mask(&self, old: &[u8], new: &[u8]) -> Outcome<()> {
        let masks = |text| memchr::memmem::find_iter(text, MASK).count();
        if masks(new) > masks(old) { Err(self.masked()) } else { Ok(()) }
    }

    fn masked(&self) -> String {
        format!(
            "Nothing was written to {}: {MASK} stands for a secret that you were not shown, and \
             is not the real text. Use edit on the text around it, or ask the user to put the \
             secret in.",
            self.name
        )
    }
}

fn label<'a>(paths: impl Iterator<Item = &'a str>) -> Label {
    let mut known = HashSet::new();
    Label::new(CallKind::Edit, Vec::from_iter(paths.filter(|path| known.insert(*path))).join(", "))
}

fn writes<'a>(
    home: &Home,
    session: &SessionInfo,
    paths: impl Iterator<Item = &'a str>,
) -> Outcome<Vec<Effect>> {
    let paths: BTreeSet<_> =
        paths.map(|path| home.resolve(&session.cwd, path)).collect::<Outcome<_>>()?;
    Ok(paths.into_iter().map(|path| Effect::Write { path }).collect())
}
