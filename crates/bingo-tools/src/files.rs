//! `read`, `write` and `edit`.
//!
//! A file is changed in one way: under its lock, from reading it to replacing it. The checkpoint
//! that lets a rewind undo that is the workspace's.

mod diff;
mod disk;
mod edit;

mod lines;
mod lock;
mod read;
mod staging;
#[cfg(test)]
mod tests;
mod text;

mod write;

use std::io;
use std::path::PathBuf;

use bingo_sdk::secrets::MASK;
use bingo_sdk::{
    BlobId, Checkpoint, FileRecord, LineRange, Preview, ToolContext, ToolOutput, ToolResult,
};

pub(crate) use self::edit::Edit;
use self::lock::Lock;
pub(crate) use self::read::Read;

pub(crate) use self::write::Write;
use crate::Policy;
use crate::paths::{self, Home};
use crate::work::{Outcome, blocking, interrupted};

const LARGEST_COPY: usize = 128 << 10;

/// The file that a call is about.
struct Target {
    path: PathBuf,
    /// What messages call it.
    name: String,
    /// Its content may not leave unasked.
    is_hidden: bool,
    last_seen: Option<BlobId>,
    /// The lines that the model has not been shown.
    unseen: Vec<LineRange>,
}

/// What a call wants a file to hold.
struct Change {
    content: Vec<u8>,
    /// The lines of `content` that the model has neither seen nor written.
    unseen: Vec<LineRange>,
    /// What a person is asked to allow, such as `Overwrite`.
    verb: &'static str,
    /// What else they should know.
    note: Option<String>,
    /// What the model is told once it is done.
    summary: String,
}

impl Target {
    fn new(home: &Home, path: &str, context: &dyn ToolContext) -> Outcome<Self> {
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
        Ok(Self { name: paths::shown(cwd, &path), is_hidden: false, last_seen, unseen, path })
    }

    fn to_write(
        home: &Home,
        policy: &Policy,
        path: &str,
        context: &dyn ToolContext,
    ) -> Outcome<Self> {
        let target = Self::new(home, path, context)?;
        Ok(Self { is_hidden: policy.hidden(context.session())(&target.path).is_some(), ..target })
    }

    fn cannot_read(&self, error: io::Error) -> String {
        format!("Cannot read {}: {error}.", self.name)
    }

    fn cannot_write(&self, why: impl std::fmt::Display) -> String {
        format!("Cannot write {}: {why}.", self.name)
    }

    fn missing(&self) -> String {
        format!(
            "{} does not exist. Find the right path with glob, or create it with write.",
            self.name
        )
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

    /// What [`Self::change`] would do, with nothing written.
    async fn preview(
        self,
        context: &dyn ToolContext,
        plan: impl FnOnce(&Self, Option<&[u8]>) -> Outcome<Change> + Send + 'static,
    ) -> Outcome<Option<Preview>> {
        let session = context.session();
        // A preview is journaled and its failure reaches the model, all before anyone has agreed. So
        // there is none for a file that the model could not have read unasked.
        let mut roots = session.config.dirs.iter().flatten().chain([&session.cwd]);
        let is_readable = roots.any(|root| self.path.starts_with(root)) && !self.is_hidden;
        if !is_readable && self.last_seen.is_none() && self.path.exists() {
            return Ok(None);
        }
        let planned = blocking(move |_| {
            let before = disk::load(&self.path).map_err(|error| self.cannot_read(error))?;
            let mut change = plan(&self, before.as_deref())?;
            if before.as_ref() == Some(&change.content) {
                change.note = Some("The file already holds this.".into());
            } else if self.path.metadata().is_ok_and(|file| file.permissions().readonly()) {
                return Err(self.cannot_write("it is marked read-only"));
            } else if change.content.is_empty() {
                change.note = Some("The file will be empty.".into());
            }
            let view =
                diff::view(&self.name, before.as_deref(), &change.content, diff::ROOM_IN_PREVIEW);
            Ok((self, before, change, view))
        });
        let (target, before, change, view) = planned.await?;
        let Some(view) = view else { return Ok(None) };
        let mut preview = Preview::new(format!("{} {}", change.verb, target.name), view);
        preview.file = Some(target.record(before.as_deref(), &change, context).await?);
        preview.notes.extend(change.note);
        Ok(Some(preview))
    }

    /// Changes the file as `plan` says. That is given what the file holds, if it exists.
    async fn change(
        self,
        context: &dyn ToolContext,
        plan: impl FnOnce(&Self, Option<&[u8]>) -> Outcome<Change> + Send + 'static,
    ) -> Outcome {
        let lock = tokio::select! {
            biased;
            () = context.cancelled() => return Ok(interrupted()),
            lock = Lock::acquire(&self.path) => lock.map_err(|why| self.cannot_write(why))?,
        };
        let (target, lock, before, change) = blocking(move |_| {
            let before = lock.load(&self.path).map_err(|error| self.cannot_read(error))?;
            let change = plan(&self, before.as_deref())?;
            Ok((self, lock, before, change))
        })
        .await?;
        if before.as_ref() == Some(&change.content) {
            return Ok(ToolOutput::text(format!("{} already holds that.", target.name)).into());
        }
        let file = target.record(before.as_deref(), &change, context).await?;
        let announced = context.will_write(file.clone()).await;
        announced.map_err(|error| target.cannot_write(error.explained()))?;
        blocking(move |_| {
            // An interrupt may drop the call, but the write goes on and must keep its lock.
            let _lock = lock;
            let view =
                diff::view(&target.name, before.as_deref(), &change.content, diff::ROOM_IN_RESULT);
            target.put(before.as_deref(), &change.content)?;
            let output = ToolOutput { view, ..ToolOutput::text(change.summary) };
            Ok(ToolResult::from(output).with_files(vec![file]))
        })
        .await
    }

    /// The record of the change, for the journal.
    async fn record(
        &self,
        before: Option<&[u8]>,
        change: &Change,
        context: &dyn ToolContext,
    ) -> Outcome<FileRecord> {
        if change.content.len() > disk::MAX_BYTES {
            return Err(self.cannot_write(disk::too_large()));
        }
        let failed = |error: bingo_sdk::Error| self.cannot_write(error.explained());
        let mut copy = None;
        // An editor needs the old text to show the change.
        if let Some(old) = before.filter(|old| old.len() <= LARGEST_COPY && !self.is_hidden) {
            copy = Some(context.store(old.to_vec()).await.map_err(failed)?);
        }
        let checkpoint =
            if before.is_some() { Checkpoint::Workspace { copy } } else { Checkpoint::Absent };
        let hash = BlobId::of(&change.content);
        Ok(FileRecord::new(self.path.clone(), hash, Some(checkpoint))
            .with_unseen(change.unseen.clone()))
    }

    fn put(&self, before: Option<&[u8]>, after: &[u8]) -> Outcome<()> {
        match disk::swap(&self.path, before, Some(after)) {
            Ok(()) => Ok(()),
            Err(disk::SwapError::Changed) => Err(self.conflict()),
            Err(disk::SwapError::Io(error)) => {
                Err(self.cannot_write(format!("{error}. Check the path and who may write there")))
            }
        }
    }
}
