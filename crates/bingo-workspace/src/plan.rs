//! Working out what taking changes back means for the files as they are now.
//!
//! Each change is taken back from what the path holds, the newest first. Where somebody else has
//! changed the file too, the lines are merged, and if they overlap the file stays.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use crate::checkpoint::{Change, Content, Entry};
use crate::project::Project;
use crate::scan;
use crate::store::Store;

/// Past this, a merge could take minutes.
const LARGEST_MERGED: usize = 16 << 20;

/// A change to take back.
#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) change: Change,
    /// It was about to be made when its process ended.
    pub(crate) is_unconfirmed: bool,
    /// A person may have made it.
    pub(crate) is_uncertain: bool,
}

impl From<Change> for Step {
    fn from(change: Change) -> Self {
        Self { change, is_unconfirmed: false, is_uncertain: false }
    }
}

/// Why a path does not go all the way back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Obstacle {
    Conflict,
    NotCovered,
    MovedIn,
    Evicted,
}

/// What becomes of one path.
pub(crate) struct Outcome {
    /// From what it holds now. The two sides are equal if it stays.
    pub(crate) change: Change,
    /// What it held before the first step.
    pub(crate) original: Option<Entry>,
    pub(crate) obstacle: Option<Obstacle>,
    pub(crate) is_merged: bool,
    pub(crate) is_uncertain: bool,
}

pub(crate) fn paths(steps: &[Step]) -> Vec<PathBuf> {
    steps.iter().map(|step| step.change.path.clone()).collect()
}

/// The outcome for each path, in the order of the paths. `steps` come oldest first, and the last
/// checkpoint must cover their [`paths`].
pub(crate) fn plan(project: &Project, steps: Vec<Step>) -> io::Result<Vec<Outcome>> {
    let mut by_path = BTreeMap::<PathBuf, Vec<Step>>::new();
    for step in steps {
        let earlier = by_path.entry(step.change.path.clone()).or_default();
        match earlier.last_mut() {
            // Two in a row count as one, so that nothing depends on the version between them.
            Some(last)
                if last.change.after == step.change.before
                    && last.change.before != Some(Entry::Elsewhere)
                    && !last.is_unconfirmed
                    && !step.is_unconfirmed =>
            {
                last.change.after = step.change.after;
                last.is_uncertain |= step.is_uncertain;
                earlier.pop_if(|last| last.change.before == last.change.after);
            }
            _ => earlier.push(step),
        }
    }
    by_path.retain(|_, steps| !steps.is_empty());
    let outcomes = by_path.into_iter().map(|(path, steps)| outcome(project, path, &steps));
    let mut outcomes = outcomes.collect::<io::Result<Vec<_>>>()?;
    keep_last_copies(&mut outcomes);
    Ok(outcomes)
}

/// A file that was renamed keeps its new name if it cannot have its old one back.
fn keep_last_copies(outcomes: &mut [Outcome]) {
    let blocked = outcomes.iter().filter(|it| it.obstacle.is_some());
    let unrestored =
        HashSet::<_>::from_iter(blocked.filter_map(|it| it.original.as_ref()?.stored()));
    for Outcome { change, obstacle, .. } in
        outcomes.iter_mut().filter(|it| it.change.after.is_none())
    {
        if change.contents().any(|hash| unrestored.contains(&hash)) {
            change.after.clone_from(&change.before);
            *obstacle = Some(Obstacle::MovedIn);
        }
    }
}

fn outcome(project: &Project, path: PathBuf, steps: &[Step]) -> io::Result<Outcome> {
    let present = present(project, &path)?;
    let mut outcome = Outcome {
        change: Change::new(path, present.clone(), present),
        original: steps[0].change.before.clone(),
        obstacle: None,
        is_merged: false,
        is_uncertain: steps.iter().any(|step| step.is_uncertain),
    };
    for Step { change, .. } in steps.iter().rev() {
        let held = &mut outcome.change.after;
        match take_back(&project.store, held, change) {
            Ok(earlier) => {
                outcome.is_merged |= earlier != change.before && change.is_of_a_file();
                *held = earlier;
            }
            Err(Failure::Io(error)) => return Err(error),
            Err(Failure::Obstacle(obstacle)) => {
                outcome.obstacle = Some(obstacle);
                break;
            }
        }
    }
    Ok(outcome)
}

/// What `path` holds now. Its content is put in the store, so that a redo can bring it back.
fn present(project: &Project, path: &Path) -> io::Result<Option<Entry>> {
    let mut entry = project.entry(path);
    if let Some(Entry::File { content: content @ Content::Git(_), .. }) = &mut entry
        && let Some(bytes) = scan::read(&project.root().join(path), u64::MAX)
    {
        *content = Content::Stored(project.store.put(&bytes)?);
    }
    Ok(entry)
}

enum Failure {
    Obstacle(Obstacle),
    Io(io::Error),
}

impl From<Obstacle> for Failure {
    fn from(obstacle: Obstacle) -> Self {
        Self::Obstacle(obstacle)
    }
}

fn take_back(
    store: &Store,
    held: &Option<Entry>,
    Change { before, after, .. }: &Change,
) -> Result<Option<Entry>, Failure> {
    match (held, before) {
        _ if held == before => Ok(held.clone()),
        (_, Some(Entry::Elsewhere)) => Err(Obstacle::MovedIn.into()),
        // An ignored folder, such as a build's output, is left as it is.
        (Some(Entry::SkippedFolder), None | Some(Entry::Folder { .. })) => Ok(held.clone()),
        _ if held.iter().chain(before).any(Entry::is_skipped) => Err(Obstacle::NotCovered.into()),
        (_, Some(file @ Entry::File { .. }))
            if !file.stored().is_some_and(|hash| store.keep(hash)) =>
        {
            Err(Obstacle::Evicted.into())
        }
        _ if held == after => Ok(before.clone()),
        (Some(Entry::Folder { .. }) | None, Some(Entry::Folder { .. }))
        | (Some(Entry::Folder { .. }), None) => Ok(held.clone()),
        (Some(held), Some(before)) if let Some(after) = after => {
            merge(store, after, held, before).map(Some)
        }
        _ => Err(Obstacle::Conflict.into()),
    }
}

/// Makes in `ours` the changes from `base` to `theirs`.
fn merge(store: &Store, base: &Entry, ours: &Entry, theirs: &Entry) -> Result<Entry, Failure> {
    let parts = |entry: &Entry| match entry {
        Entry::File { content: Content::Stored(hash), mode } => Ok((*hash, *mode)),
        _ => Err(Obstacle::Conflict),
    };
    let (base, base_mode) = parts(base)?;
    let (ours, our_mode) = parts(ours)?;
    let (theirs, their_mode) = parts(theirs)?;
    let text = |hash| {
        store
            .get(hash)
            .filter(|it| it.len() <= LARGEST_MERGED && !it.contains(&0))
            .ok_or(Obstacle::Conflict)
    };
    let hash = if ours == base || ours == theirs {
        theirs
    } else if theirs == base {
        ours
    } else {
        let merged = diffy::merge_bytes(&text(base)?, &text(ours)?, &text(theirs)?);
        store.put(&merged.map_err(|_| Obstacle::Conflict)?).map_err(Failure::Io)?
    };
    let mode = if our_mode == base_mode { their_mode } else { our_mode };
    Ok(Entry::File { content: Content::Stored(hash), mode })
}
