//! What a turn or a session changed, read from its journal. The session need not be open.

use std::collections::BTreeMap;
use std::path::Path;

use bingo_sdk::Item;
use bingo_sdk::{Event, Frame, Result, TurnId, View};
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::blocking;
use crate::checkpoint::Change;
use crate::checkpoint::Checkpoint;
use crate::diff;
use crate::history::{self, Cause, History};
use crate::plan::Step;
use crate::project::Projects;
use crate::recorder::IsHidden;
use crate::store::Hash;
use crate::undo::shown;

pub async fn review(
    projects: &Projects,
    cwd: &Path,
    mut frames: BoxStream<'static, Result<Frame>>,
    only: Option<TurnId>,
    is_hidden: IsHidden,
) -> Result<View> {
    let mut history = History::default();
    let mut range = 0..0;
    let mut is_wanted = only.is_none();
    let mut edits = BTreeMap::new();
    while let Some(frame) = frames.try_next().await? {
        history.apply(&frame);
        match &frame.event {
            Event::TurnStarted { turn, .. } if only.is_some() => {
                is_wanted = only == Some(*turn);
                if is_wanted {
                    range.start = history.entries.len();
                }
            }
            Event::ItemCompleted { item } if is_wanted => {
                edits.extend(shown_diff(item, &is_hidden).map(|diff| (item.id, diff)))
            }
            Event::Redone { items, .. } if only.is_none() => edits.extend(
                items.iter().filter_map(|item| Some((item.id, shown_diff(item, &is_hidden)?))),
            ),
            Event::Rewound { dropped, .. } if only.is_none() => {
                edits.retain(|id, _| !dropped.contains(id))
            }
            _ => {}
        }
        if is_wanted {
            range.end = history.entries.len();
        }
    }
    let project = projects.of(cwd);
    let cwd = cwd.to_owned();
    blocking(move || {
        let mut entries = &history.entries[range];
        // A rewind after a turn is no part of it.
        let is_rewind = |it: &history::Entry| matches!(it.mark.cause, Cause::Plan | Cause::Undo);
        if only.is_some()
            && let Some(rewind) = entries.iter().position(is_rewind)
        {
            entries = &entries[..rewind];
        }
        let steps = history::steps(&project, entries)?;
        if !steps.lost.is_empty() {
            let text = format!(
                "Some checkpoints are not on this machine, so these are the model's own edits, \
                 one by one.\n{}",
                String::from_iter(edits.into_values())
            );
            return Ok(View::Diff { text });
        }
        let changes = Vec::from_iter(net_changes(steps.all).map(|change| (change, false)));
        let is_hidden = |path: &Path| is_hidden(&project.root().join(path));
        let whole = history::steps(&project, &history.entries)?.all;
        let mut secret = project.secret_contents(whole.iter().map(|it| &it.change), &is_hidden);
        // This process may never have scanned the project, so the checkpoint says what files it has.
        let tree = entries
            .last()
            .and_then(|last| Checkpoint::tree(&project.store, Hash::from_blob(&last.mark.at)));
        let hidden = tree.iter().flatten().filter(|(path, _)| is_hidden(path));
        secret.extend(hidden.filter_map(|(_, entry)| entry.stored()));
        let name = |path: &Path| shown(path, project.root(), &cwd);
        Ok(diff::view(&project.store, &changes, name, is_hidden, &secret))
    })
    .await
}

/// The diff that a call gave of its own work, unless it wrote a secret file.
fn shown_diff(item: &Item, is_hidden: &IsHidden) -> Option<String> {
    let call = item.call()?;
    let View::Diff { text } = call.output.as_ref()?.view.as_ref()? else { return None };
    let paths = history::only_writes(&call.effects).filter(|paths| !paths.is_empty())?;
    (!paths.iter().any(|path| is_hidden(path))).then(|| text.clone())
}

/// One change for each path, from before its first step to after its last.
fn net_changes(steps: Vec<Step>) -> impl Iterator<Item = Change> {
    let mut net = BTreeMap::new();
    for Change { path, before, after, .. } in steps.into_iter().map(|step| step.change) {
        let (_, latest) = net.entry(path).or_insert((before, None));
        *latest = after;
    }
    net.into_iter().map(|(path, (before, after))| Change::new(path, before, after))
}
