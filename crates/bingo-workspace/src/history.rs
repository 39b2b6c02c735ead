//! Which changes are a session's own, as the marks in its journal say.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use bingo_sdk::{
    BlobId, CallKind, Effect, Event, Frame, ItemId, ItemStatus, Result, Seq, SessionId,
    SessionReader,
};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::PLUGIN;
use crate::checkpoint::{Change, Checkpoint, changes_between};
use crate::plan::Step;
use crate::project::Project;
use crate::store::Hash;

pub(crate) const KIND: &str = "mark";

/// The payload of an extension. It holds no content.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(crate) cause: Cause,
    /// The call or the rewind that it is for.
    pub(crate) item: ItemId,
    /// Whose item that is.
    pub(crate) session: SessionId,
    /// The project's latest checkpoint.
    pub(crate) at: BlobId,
    /// The checkpoints whose changes are the item's.
    pub(crate) changes: Vec<BlobId>,
    /// Some of the files, to name once those checkpoints are gone.
    pub(crate) files: Vec<String>,
    /// Work goes on in the background.
    pub(crate) busy: bool,
    /// How long the log of git's `HEAD` was.
    pub(crate) reflog: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Cause {
    Call,
    /// The changes came between calls, while work went on in the background.
    Background,
    /// The changes are about to be made. The item's next mark says which of them were.
    Plan,
    /// A rewind or a redo.
    Undo,
}

pub(crate) struct Entry {
    pub(crate) mark: Mark,
    /// The process ended after this mark, and work was under way.
    crash: Option<Crash>,
}

impl From<Mark> for Entry {
    fn from(mark: Mark) -> Self {
        Self { mark, crash: None }
    }
}

#[derive(Clone)]
struct Crash {
    when: SystemTime,
    /// All that the work could change, if that is known.
    only: Option<Vec<PathBuf>>,
    /// The next checkpoint that the session took.
    until: Option<BlobId>,
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) entries: Vec<Entry>,
    /// The running calls that may change files, with the paths if they are known.
    running: HashMap<ItemId, Option<Vec<PathBuf>>>,
    /// There has been a mark since the turn began. No change is made before there is one.
    is_marked: bool,
    is_closed: bool,
}

impl History {
    pub(crate) async fn read(session: &dyn SessionReader, after: Seq) -> Result<Self> {
        let mut history = Self::default();
        let mut frames = session.journal(after);
        while let Some(frame) = frames.try_next().await? {
            history.apply(&frame);
        }
        Ok(history)
    }

    pub(crate) fn apply(&mut self, frame: &Frame) {
        match &frame.event {
            Event::Extension { plugin, kind, payload } if plugin == PLUGIN && kind == KIND => {
                if let Ok(mark) = Mark::deserialize(payload) {
                    self.mark(mark);
                }
            }
            Event::TurnStarted { .. } => self.is_marked = false,
            Event::ItemUpdated { item } if item.status == ItemStatus::Running => {
                let Some(call) = item.call() else { return };
                let is_delegated = call.label().kind == CallKind::Delegate;
                if is_delegated || call.effects.iter().any(Effect::changes_something) {
                    let paths = if is_delegated { None } else { only_writes(&call.effects) };
                    self.running.insert(item.id, paths);
                }
            }
            Event::ItemCompleted { item } => {
                self.running.remove(&item.id);
            }
            Event::SessionUpdated { opened: true, .. } => {
                self.opened(UNIX_EPOCH + frame.ts.as_duration().unsigned_abs())
            }
            _ => {}
        }
        self.is_closed = matches!(frame.event, Event::SessionClosed { .. });
    }

    fn mark(&mut self, mark: Mark) {
        self.is_marked = true;
        if let Some(Entry { crash: Some(crash), .. }) = self.entries.last_mut() {
            crash.until.get_or_insert(mark.at.clone());
        }
        let is_its_plan =
            |it: &&mut Entry| it.mark.cause == Cause::Plan && it.mark.item == mark.item;
        if let Some(plan) = self.entries.iter_mut().rev().take(64).find(is_its_plan) {
            plan.mark.changes.clear();
        }
        self.entries.push(mark.into());
    }

    fn opened(&mut self, when: SystemTime) {
        let running = std::mem::take(&mut self.running);
        if self.is_closed {
            return;
        }
        let Some(last) = self.entries.last_mut() else { return };
        if last.mark.busy {
            // Background work may have changed anything.
            last.crash.get_or_insert(Crash { when, only: None, until: None });
        } else if self.is_marked && !running.is_empty() {
            let paths = running.into_values().collect::<Option<Vec<_>>>();
            let only = paths.map(|all| all.concat());
            last.crash.get_or_insert(Crash { when, only, until: None });
        }
        // A later crash is not about this work.
        last.mark.busy = false;
        self.is_marked = false;
    }
}

/// The paths, if writing them is all that `effects` change.
pub(crate) fn only_writes(effects: &[Effect]) -> Option<Vec<PathBuf>> {
    let changing = effects.iter().filter(|effect| effect.changes_something());
    changing
        .map(|effect| if let Effect::Write { path } = effect { Some(path.clone()) } else { None })
        .collect()
}

/// Changes, oldest first.
#[derive(Default)]
pub(crate) struct Steps {
    pub(crate) all: Vec<Step>,
    /// Some of the files whose checkpoints are gone.
    pub(crate) lost: Vec<String>,
}

pub(crate) fn steps(project: &Project, entries: &[Entry]) -> io::Result<Steps> {
    let mut steps = Steps::default();
    let mut timed = Vec::new();
    let mut seen = HashSet::new();
    for Entry { mark, crash } in entries {
        for id in mark.changes.iter().filter(|id| seen.insert(*id)) {
            let Some(checkpoint) = Checkpoint::load(&project.store, Hash::from_blob(id)) else {
                steps.lost.extend_from_slice(&mark.files);
                continue;
            };
            let step = |change| Step {
                change,
                is_unconfirmed: mark.cause == Cause::Plan,
                is_uncertain: mark.cause == Cause::Background,
            };
            timed.extend(checkpoint.changes.into_iter().map(|it| (checkpoint.taken, step(it))));
        }
        if let Some(crash) = crash {
            match after_crash(project, &mark.at, crash)? {
                Some(found) => timed.extend(found.into_iter().map(|step| (crash.when, step))),
                None => steps.lost.push("what was being changed when bingo stopped".into()),
            }
        }
    }
    // Calls of sub-agents overlap, and are marked only when they end.
    timed.sort_by_key(|(taken, _)| *taken);
    steps.all = timed.into_iter().map(|(_, step)| step).collect();
    steps.lost.sort();
    steps.lost.dedup();
    Ok(steps)
}

/// Nothing recorded those changes, so they are whatever differs from the last checkpoint before.
fn after_crash(project: &Project, before: &BlobId, crash: &Crash) -> io::Result<Option<Vec<Step>>> {
    let Some(old) = Checkpoint::tree(&project.store, Hash::from_blob(before)) else {
        return Ok(None);
    };
    let only =
        crash.only.as_ref().map(|all| Vec::from_iter(all.iter().map(|it| project.relative(it))));
    let until = match &crash.until {
        Some(until) => Hash::from_blob(until),
        None => project.head(only.as_deref().unwrap_or_default())?,
    };
    let Some(new) = Checkpoint::tree(&project.store, until) else { return Ok(None) };
    let mut changes = changes_between(&old, &new);
    changes.retain(|change| {
        only.as_ref().is_none_or(|all| all.iter().any(|it| it.starts_with(&change.path)))
    });
    project.copy_from_git(&mut changes)?;
    let uncertain = |change: Change| Step { is_uncertain: true, ..change.into() };
    Ok(Some(changes.into_iter().map(uncertain).collect()))
}
