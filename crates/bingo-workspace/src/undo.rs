//! The file side of a rewind and of a redo, and the words for what it does.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use bingo_sdk::{Checkpoint as Before, FileRecord, ItemId, Result, SessionReader, TurnId};
use tokio::runtime::Handle;

use crate::apply::apply;
use crate::checkpoint::{Change, Checkpoint, Content, Entry};
use crate::history::{self, Cause, History, Mark, Steps};
use crate::plan::{self, Obstacle, Outcome, Step};
use crate::project::Seen;
use crate::recorder::{Author, Recorder};
use crate::store::Hash;
use crate::{blocking, git, scan};

/// Past so many, files that were simply restored are only counted.
const MOST_LISTED: usize = 50;

/// What a session has done that is to be taken back.
#[derive(Default)]
pub(crate) struct Past {
    pub(crate) steps: Steps,
    commits: Vec<String>,
    /// The steps that only file tools' own checkpoints tell of. They come before the others.
    unmarked: Vec<Change>,
}

impl Recorder {
    /// From the start of `turn` on, or else from the session's.
    pub(crate) async fn since_turn(
        &self,
        turn: Option<TurnId>,
        writes: &[FileRecord],
        session: &dyn SessionReader,
    ) -> Result<Past> {
        let mut past = self
            .past(session, turn, |mark| turn.is_none_or(|turn| mark.item.follows(turn)))
            .await?;
        let mut known = HashSet::new();
        for Step { change, .. } in &past.steps.all {
            if let Some(hash) = change.after.as_ref().and_then(Entry::stored) {
                known.insert((change.path.clone(), hash));
            }
        }
        let mut earlier = Vec::new();
        for write in writes {
            let path = self.project.relative(&write.path);
            if !known.contains(&(path.clone(), Hash::from_blob(&write.hash)))
                && let Some(change) = self.journaled(path, write, session).await?
            {
                past.unmarked.push(change.clone());
                earlier.push(Step { is_unconfirmed: write.unconfirmed, ..change.into() });
            }
        }
        past.steps.all.splice(..0, earlier);
        Ok(past)
    }

    /// What rewinds and redos have done, from the item `first` on.
    pub(crate) async fn since_rewind(
        &self,
        first: ItemId,
        session: &dyn SessionReader,
    ) -> Result<Past> {
        let past = self
            .past(session, Some(u128::from(first).into()), |mark| {
                mark.item >= first && matches!(mark.cause, Cause::Plan | Cause::Undo)
            })
            .await?;
        Ok(Past { commits: Vec::new(), ..past })
    }

    async fn past(
        &self,
        session: &dyn SessionReader,
        since: Option<TurnId>,
        is_wanted: impl Fn(&Mark) -> bool,
    ) -> Result<Past> {
        let pending = self.pending().await?;
        let after = match since {
            Some(turn) => self.journal.before(turn).await?,
            None => 0,
        };
        let mut entries = History::read(&*self.journal, after).await?.entries;
        entries.extend(pending.into_iter().map(history::Entry::from));
        let id = session.session().id;
        let is_top = id == self.journal.session().id;
        entries.retain(|entry| is_wanted(&entry.mark) && (is_top || entry.mark.session == id));
        for checkpoint in entries.iter().flat_map(|entry| &entry.mark.changes) {
            self.fetch(Hash::from_blob(checkpoint)).await?;
        }
        let project = self.project.clone();
        let past = blocking(move || {
            let commits =
                entries.first().map(|it| git::commits_since(project.root(), it.mark.reflog));
            Ok(Past {
                steps: history::steps(&project, &entries)?,
                commits: commits.unwrap_or_default(),
                unmarked: Vec::new(),
            })
        })
        .await?;
        for step in &past.steps.all {
            for hash in step.change.contents() {
                self.fetch(hash).await?;
            }
        }
        Ok(past)
    }

    /// A write whose checkpoint is a blob of the session, as version 0.1 stored them.
    async fn journaled(
        &self,
        path: PathBuf,
        write: &FileRecord,
        session: &dyn SessionReader,
    ) -> Result<Option<Change>> {
        let mode = write.path.metadata().map_or(0o644, |found| found.mode() & 0o7777);
        let file = |hash| Some(Entry::File { content: Content::Stored(hash), mode });
        let before = match &write.before {
            Some(Before::Absent) => None,
            Some(Before::Content { blob }) => {
                // It may lack a secret that is not set any more, and that the file still holds.
                let place = write.path.clone();
                let present =
                    blocking(move || Ok(scan::read(&place, 64 << 20))).await?.unwrap_or_default();
                let store = self.project.store.clone();
                match session.checkpoint_of(blob, &present).await {
                    Ok(content) => file(blocking(move || store.put(&content)).await?),
                    Err(_) => file(Hash::from_blob(blob)),
                }
            }
            _ => return Ok(None),
        };
        Ok(Some(Change::new(path, before, file(Hash::from_blob(&write.hash)))))
    }

    /// Changes nothing.
    pub(crate) async fn plan(&self, steps: Vec<Step>) -> Result<Vec<Outcome>> {
        let project = self.project.clone();
        blocking(move || {
            project.head(&plan::paths(&steps))?;
            plan::plan(&project, steps)
        })
        .await
    }

    /// Takes `steps` back. The plan is journaled first, so that even half of it can be redone.
    pub(crate) async fn take_back(
        self: &Arc<Self>,
        steps: Vec<Step>,
        author: Author,
        cause: Cause,
    ) -> Result<Vec<Outcome>> {
        if steps.is_empty() {
            return Ok(Vec::new());
        }
        let recorder = self.clone();
        let runtime = Handle::current();
        blocking(move || {
            let project = &recorder.project;
            let mark = |cause, head, seen| {
                runtime.block_on(recorder.mark(cause, author, head, seen)).map_err(io::Error::other)
            };
            let _alone = project.restoring.lock();
            let (head, watch) = project.watch(&plan::paths(&steps), false)?;
            let mut outcomes = plan::plan(project, steps)?;
            let changes =
                outcomes.iter().map(|it| it.change.clone()).filter(|it| it.before != it.after);
            let planned = Checkpoint::new(None, changes.collect());
            let checkpoints = vec![planned.save(&project.store)?];
            project.store.flush()?;
            mark(Cause::Plan, head, Seen { checkpoints, ..Seen::default() })?;
            let left = apply(project, &planned.changes);
            mark(cause, project.head(&[])?, watch.take())?;
            let left = HashSet::<_>::from_iter(left?);
            for outcome in outcomes.iter_mut().filter(|it| left.contains(&it.change.path)) {
                outcome.change.after.clone_from(&outcome.change.before);
                outcome.obstacle = Some(Obstacle::Conflict);
            }
            Ok(outcomes)
        })
        .await
    }

    /// Once their turns are dropped, only a mark can tell a later rewind what this one undid.
    pub(crate) async fn mark_unmarked(
        &self,
        past: &mut Past,
        turn: TurnId,
        session: &dyn SessionReader,
    ) -> Result<()> {
        if past.unmarked.is_empty() {
            return Ok(());
        }
        let project = self.project.clone();
        let changes = std::mem::take(&mut past.unmarked);
        // A ULID starts with its time in milliseconds, in 48 bits.
        let taken = UNIX_EPOCH + Duration::from_millis((u128::from(turn) >> 80) as u64);
        let saved = blocking(move || {
            let checkpoint = Checkpoint { taken, ..Checkpoint::new(None, changes) };
            let id = checkpoint.save(&project.store)?;
            Ok((id, project.head(&[])?))
        });
        let (id, head) = saved.await?;
        let author = Author { session: session.session().id, item: (u128::from(turn) + 1).into() };
        self.mark(Cause::Call, author, head, Seen { checkpoints: vec![id], ..Seen::default() })
            .await
    }
}

/// A path as the session would write it.
pub(crate) fn shown(path: &Path, root: &Path, cwd: &Path) -> String {
    let place = root.join(path);
    place.strip_prefix(cwd).unwrap_or(&place).display().to_string()
}

/// A line for each thing worth knowing, with what needs attention first.
pub(crate) fn report(
    past: &Past,
    outcomes: &[Outcome],
    name: impl Fn(&Path) -> String,
    is_done: bool,
) -> Vec<String> {
    let [kept, restored, deleted, merged] = if is_done {
        ["kept", "Restored", "Deleted", "Merged"]
    } else {
        ["would keep", "Would restore", "Would delete", "Would merge"]
    };
    let mut lines = Vec::new();
    let mut plain = Vec::new();
    let mut uncertain = Vec::new();
    for Outcome { change, obstacle, is_merged, is_uncertain, .. } in outcomes {
        let name = name(&change.path);
        let stays = change.before == change.after;
        match obstacle {
            Some(Obstacle::Conflict) if stays => lines.push(format!(
                "Conflict: {kept} {name} as it is: it has changed since the session wrote it."
            )),
            Some(Obstacle::Conflict) => lines.push(format!(
                "Conflict: {} {name} only in part: something else changed it between two of the \
                 session's writes, and that is kept.",
                restored.to_lowercase()
            )),
            Some(Obstacle::NotCovered) => lines.push(format!(
                "Cannot restore {name}: it is ignored, too large or unreadable, so it has no \
                 checkpoint."
            )),
            Some(Obstacle::MovedIn) => lines.push(format!(
                "Cannot move {name} back, so it stays: its old place is taken, or has no \
                 checkpoints."
            )),
            Some(Obstacle::Evicted) => lines.push(format!(
                "Cannot restore {name}: its checkpoint is gone, or is on another machine."
            )),
            None if !change.alters_a_file() => continue,
            None if *is_merged => {
                lines.push(format!("{merged} {name}, keeping what else changed in it."));
            }
            None => {
                let verb = if change.after.is_some() { restored } else { deleted };
                plain.push(format!("{verb} {name}."));
            }
        }
        if *is_uncertain && !stays {
            uncertain.push(name);
        }
    }
    if !past.steps.lost.is_empty() {
        lines.push(format!(
            "Cannot restore these and perhaps more, whose checkpoints are gone: {}.",
            past.steps.lost.join(", ")
        ));
    }
    if !uncertain.is_empty() {
        uncertain.truncate(MOST_LISTED);
        lines.push(format!(
            "These changed between calls, by background work or perhaps by your hand, and /redo \
             brings them back: {}.",
            uncertain.join(", ")
        ));
    }
    if !past.commits.is_empty() {
        lines.push(format!("Commits made since then stay in git: {}.", past.commits.join("; ")));
    }
    let unlisted = plain.len().saturating_sub(MOST_LISTED);
    lines.extend(plain.into_iter().take(MOST_LISTED));
    if unlisted > 0 {
        lines.push(format!("And so with {unlisted} more files."));
    }
    lines
}
