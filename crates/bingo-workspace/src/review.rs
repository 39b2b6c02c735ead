//! What a turn or a session changed, read from its journal. The session need not be open.

use std::collections::BTreeMap;
use std::path::Path;

use bingo_sdk::{Event, Frame, Result, TurnId, View};
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::blocking;
use crate::checkpoint::Change;
use crate::diff;
use crate::history::{self, Cause, History};
use crate::project::Projects;
use crate::recorder::IsHidden;
use crate::undo::shown;

pub async fn review(
    projects: &Projects,
    cwd: &Path,
    mut frames: BoxStream<'static, Result<Frame>>,
    only: Option<TurnId>,
    is_hidden: IsHidden,
) -> Result<View> {
    let (mut history, mut range, mut is_wanted) = (History::default(), 0..0, only.is_none());
    let mut diffs_of_calls = String::new();
    while let Some(frame) = frames.try_next().await? {
        history.apply(&frame);
        match &frame.event {
            Event::TurnStarted { turn, .. } if only.is_some() => {
                is_wanted = only == Some(*turn);
                if is_wanted {
                    range.start = history.entries.len();
                }
            }
            Event::ItemCompleted { item }
                if is_wanted && diffs_of_calls.len() < bingo_sdk::limits::PLUGIN_PAYLOAD =>
            {
                if let Some(View::Diff { text }) =
                    item.call().and_then(|call| call.output.as_ref()?.view.as_ref())
                {
                    diffs_of_calls += text;
                }
            }
            _ => {}
        }
        if is_wanted {
            range.end = history.entries.len();
        }
    }
    let (project, cwd) = (projects.of(cwd), cwd.to_owned());
    blocking(move || {
        let entries = &history.entries[range];
        // A rewind after a turn is no part of it.
        let own = entries.iter().take_while(|it| only.is_none() || !matches!(it.mark.cause, Cause::Plan | Cause::Undo)).count();
        let steps = history::steps(&project, &entries[..own])?;
        if !steps.lost.is_empty() {
            let text = format!("Some checkpoints are not on this machine, so these are the model's own edits, one by one.\n{diffs_of_calls}");
            return Ok(View::Diff { text });
        }
        let mut net = BTreeMap::new();
        for Change { path, before, after, .. } in steps.all.into_iter().map(|step| step.change) {
            let (_, latest) = net.entry(path).or_insert((before, None));
            *latest = after;
        }
        let changes = Vec::from_iter(net.into_iter().map(|(path, (before, after))| (Change::new(path, before, after), false)));
        let is_hidden = |path: &Path| is_hidden(&project.root().join(path));
        let whole = history::steps(&project, &history.entries)?.all;
        let secret = project.secret_contents(whole.iter().map(|it| &it.change), &is_hidden);
        Ok(diff::view(&project.store, &changes, |path| shown(path, project.root(), &cwd), is_hidden, &secret))
    }).await
}
