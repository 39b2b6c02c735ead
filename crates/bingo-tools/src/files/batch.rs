//! The one way to change files: all of a call's changes are planned first, and then made together.

use std::path::Path;

use bingo_sdk::{
    BlobId, Checkpoint, FileRecord, LineRange, Preview, ToolContext, ToolOutput, ToolResult, View,
};
use futures::future::try_join_all;

use super::lock::Locks;
use super::{Target, diff, disk};
use crate::paths::{self, Home};
use crate::policy::Policy;
use crate::work::{Outcome, blocking, interrupted};

const MOST_FILES: usize = 100;
const LARGEST_COPY: usize = 128 << 10;

/// The files of one call.
pub(super) struct Batch {
    pub(super) drafts: Vec<Draft>,
    /// For each path that the call named, its place in `drafts`.
    places: Vec<usize>,
}

/// A file, and what the call has made of it so far.
pub(super) struct Draft {
    pub(super) target: Target,
    pub(super) before: Option<Vec<u8>>,
    /// `None` stands for no file.
    pub(super) content: Option<Vec<u8>>,
    /// The permissions of the file that it was moved from, if it was.
    pub(super) permissions: Option<std::fs::Permissions>,
    /// What a person is asked to allow, such as `Overwrite`.
    pub(super) verb: &'static str,
    /// What else they should know.
    pub(super) notes: Vec<String>,
    /// What the model is told once it is done.
    pub(super) summaries: Vec<String>,
}

impl Batch {
    pub(super) fn new<'a>(
        home: &Home,
        policy: &Policy,
        paths: impl IntoIterator<Item = &'a str>,
        context: &dyn ToolContext,
    ) -> Outcome<Self> {
        let mut batch = Self { drafts: Vec::new(), places: Vec::new() };
        for path in paths {
            let target = Target::new(home, policy, path, context)?;
            let known = batch.drafts.iter().position(|draft| draft.target.path == target.path);
            batch.places.push(known.unwrap_or(batch.drafts.len()));
            if known.is_none() {
                batch.drafts.push(Draft::new(target));
            }
            if batch.drafts.len() > MOST_FILES {
                return Err(format!(
                    "One call can change {MOST_FILES} files at most. Make several."
                ));
            }
        }
        Ok(batch)
    }

    /// The file that the call named in this place.
    pub(super) fn draft(&mut self, place: usize) -> &mut Draft {
        &mut self.drafts[self.places[place]]
    }

    fn load(&mut self, load: impl Fn(&Path) -> std::io::Result<Option<Vec<u8>>>) -> Outcome<()> {
        let mut bytes = 0;
        for draft in &mut self.drafts {
            draft.before =
                load(&draft.target.path).map_err(|error| draft.target.cannot_read(error))?;
            bytes += draft.before.as_ref().map_or(0, Vec::len);
            if bytes > disk::MAX_BYTES {
                return Err(format!(
                    "The files are past the limit of {} MiB together. Change fewer at once.",
                    disk::MAX_BYTES >> 20
                ));
            }
            draft.content.clone_from(&draft.before);
        }
        Ok(())
    }

    /// What [`Self::change`] would do, with nothing written.
    pub(super) async fn preview(
        mut self,
        context: &dyn ToolContext,
        plan: impl FnOnce(&mut Self) -> Outcome<()> + Send + 'static,
    ) -> Outcome<Option<Preview>> {
        let session = context.session();
        // A preview is journaled and its failure reaches the model, all before anyone has agreed.
        // So there is none for a file that the model could not have read unasked.
        let may_show = |Draft { target, .. }: &Draft| {
            let mut roots = paths::roots(&session.cwd, &session.config);
            let is_readable =
                roots.any(|root| target.path.starts_with(root)) && !target.is_hidden();
            is_readable || target.last_seen.is_some() || !target.path.exists()
        };
        if !self.drafts.iter().all(may_show) {
            return Ok(None);
        }
        let planned = blocking(move |_| {
            self.load(disk::load)?;
            plan(&mut self)?;
            self.drafts.iter_mut().try_for_each(Draft::check)?;
            Ok((self.diff(diff::ROOM_IN_PREVIEW), self))
        });
        let (Some(view), batch) = planned.await? else { return Ok(None) };
        let mut preview = Preview::new(format!("Change {} files", batch.drafts.len()), view);
        if let [draft] = &batch.drafts[..] {
            preview.title = format!("{} {}", draft.verb, draft.target.name);
            preview.file = Some(draft.record(context).await?);
            preview.notes.clone_from(&draft.notes);
        } else {
            for draft in &batch.drafts {
                preview.notes.extend(
                    draft.notes.iter().map(|note| format!("{}: {note}", draft.target.name)),
                );
            }
        }
        Ok(Some(preview))
    }

    /// Changes the files as `plan` says, or none of them.
    pub(super) async fn change(
        mut self,
        context: &dyn ToolContext,
        plan: impl FnOnce(&mut Self) -> Outcome<()> + Send + 'static,
    ) -> Outcome {
        let targets = self.drafts.iter().map(|draft| &draft.target).collect();
        let locks = tokio::select! {
            biased;
            () = context.cancelled() => return Ok(interrupted()),
            locks = Locks::acquire(targets) => locks?,
        };
        let (mut batch, locks) = blocking(move |_| {
            self.load(|path| locks.load(path))?;
            plan(&mut self)?;
            Ok((self, locks))
        })
        .await?;

        let unchanged = batch.drafts.extract_if(.., |draft| draft.before == draft.content);
        let mut summaries = Vec::from_iter(unchanged.map(|draft| draft.unchanged()));
        if batch.drafts.is_empty() {
            return Ok(ToolOutput::text(summaries.join("\n")).into());
        }
        let mut files = Vec::new();
        for draft in &mut batch.drafts {
            files.push(draft.record(context).await?);
            summaries.append(&mut draft.summaries);
        }
        let announced =
            try_join_all(files.iter().map(|file| context.will_write(file.clone()))).await;
        announced.map_err(|error| batch.drafts[0].target.cannot_write(error.explained()))?;
        blocking(move |_| {
            // An interrupt may drop the call, but the write goes on and must keep its locks.
            let _locks = locks;
            let view = batch.diff(diff::ROOM_IN_RESULT);
            batch.put()?;
            let output = ToolOutput { view, ..ToolOutput::text(summaries.join("\n")) };
            Ok(ToolResult::from(output).with_files(files))
        })
        .await
    }

    fn diff(&self, room: usize) -> Option<View> {
        let of = |draft: &Draft| {
            diff::unified(&draft.target.name, draft.before.as_deref(), draft.content.as_deref())
        };
        let whole: Option<String> = self.drafts.iter().map(of).collect();
        Some(View::Diff { text: diff::abridged(whole?, room) })
    }

    fn put(&mut self) -> Outcome<()> {
        // A deleted file would come back without its permissions, so those go last.
        self.drafts.sort_by_key(|draft| draft.content.is_none());
        for (done, draft) in self.drafts.iter().enumerate() {
            let Err(mut failure) = draft.put() else { continue };
            for Draft { target, before, content, .. } in &self.drafts[..done] {
                if disk::swap(&target.path, content.as_deref(), before.as_deref()).is_err() {
                    failure += &format!(" {} was changed, and cannot be put back.", target.name);
                }
            }
            if self.drafts.len() > 1 {
                failure += " No other file was changed.";
            }
            return Err(failure);
        }
        Ok(())
    }
}

impl Draft {
    pub(super) fn new(target: Target) -> Self {
        Self {
            target,
            before: None,
            content: None,
            permissions: None,
            verb: "Edit",
            notes: Vec::new(),
            summaries: Vec::new(),
        }
    }

    /// If the file has changed since the model saw it, marks all of it as unseen and gives true.
    pub(super) fn forget_if_stale(&mut self) -> bool {
        let is_stale =
            self.before.as_ref().is_some_and(|before| self.target.check_unchanged(before).is_err());
        if is_stale {
            self.target.unseen = vec![LineRange::ALL];
        }
        is_stale
    }

    fn check(&mut self) -> Outcome<()> {
        if self.before == self.content {
            self.notes = vec!["The file already holds this.".into()];
        } else if self.target.path.metadata().is_ok_and(|file| file.permissions().readonly()) {
            return Err(self.target.cannot_write("it is marked read-only"));
        } else if self.content.as_ref().is_some_and(Vec::is_empty) {
            self.notes = vec!["The file will be empty.".into()];
        }
        Ok(())
    }

    fn unchanged(&self) -> String {
        let has_crlf =
            self.content.as_ref().is_some_and(|it| memchr::memmem::find(it, b"\r\n").is_some());
        let advice = " Its lines end in CRLF, which is kept. \
                      For LF, edit \"\\r\\n\" to \"\\n\" with replace_all.";
        format!("{} already holds that.{}", self.target.name, if has_crlf { advice } else { "" })
    }

    /// The record of the change, for the journal. A file that is deleted counts as empty.
    async fn record(&self, context: &dyn ToolContext) -> Outcome<FileRecord> {
        let target = &self.target;
        let content = self.content.as_deref().unwrap_or_default();
        if content.len() > disk::MAX_BYTES {
            return Err(target.cannot_write(disk::too_large()));
        }
        let mut copy = None;
        // An editor needs the old text to show the change.
        if let Some(old) =
            self.before.as_ref().filter(|old| old.len() <= LARGEST_COPY && !target.is_hidden())
        {
            let stored = context.store(old.clone()).await;
            copy = Some(stored.map_err(|error| target.cannot_write(error.explained()))?);
        }
        let checkpoint =
            if self.before.is_some() { Checkpoint::Workspace { copy } } else { Checkpoint::Absent };
        Ok(FileRecord::new(target.path.clone(), BlobId::of(content), Some(checkpoint))
            .with_unseen(target.unseen.clone()))
    }

    fn put(&self) -> Outcome<()> {
        let target = &self.target;
        match disk::swap(&target.path, self.before.as_deref(), self.content.as_deref()) {
            Ok(()) => {}
            Err(disk::SwapError::Changed) => return Err(target.conflict()),
            Err(disk::SwapError::Io(error)) => {
                return Err(
                    target.cannot_write(format!("{error}. Check the path and who may write there"))
                );
            }
        }
        if let Some(permissions) = self.permissions.clone() {
            // A file system that has no permissions fails nothing.
            let _ = std::fs::set_permissions(&target.path, permissions);
        }
        Ok(())
    }
}
