//! Having the plugins carry out a rewind or a redo.

use bingo_sdk::{ItemId, Result, Undo};

use crate::contain::guarded;
use crate::link::PluginLink;
use crate::machine::{Direction, Rewinding};
use crate::rewind::{self, Planned};

/// `item` is the rewind's own, which stays.
pub(super) async fn run(
    link: &PluginLink,
    direction: Direction,
    item: ItemId,
) -> Result<Rewinding> {
    let Planned { undo, event, heading } = match direction {
        Direction::Back(rewind) => rewind::back(link, &rewind, item).await?,
        Direction::Forward(_) => rewind::forward(link, item).await?,
    };
    link.services.lease.confirm().await?;
    let mut report = vec![heading];
    for plugin in &link.services.kit.plugins {
        let work = match undo {
            Undo { redoes: Some(_), .. } => plugin.redo(&undo, link),
            _ => plugin.undo(&undo, link),
        };
        report.extend(guarded(plugin.name(), work).await.flatten()?);
    }
    Ok(Rewinding { event, report: report.join("\n") })
}
