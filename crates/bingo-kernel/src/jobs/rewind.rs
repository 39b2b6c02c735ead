//! Working out what a rewind drops, and having the plugins undo its writes.

use std::collections::BTreeSet;

use bingo_sdk::{Code, ContextView, Error, Event, ItemId, Outline, Restored, Result, TurnId, Undo};

use crate::contain::guarded;
use crate::link::PluginLink;
use crate::machine::Rewinding;

/// What the journal holds from a turn's start on.
#[derive(Default)]
struct SinceTurn {
    outline: Outline,
    /// As it was when the turn started.
    context: ContextView,
    has_started: bool,
    is_compacted: bool,
    items: BTreeSet<ItemId>,
}

impl SinceTurn {
    fn apply(&mut self, event: &Event, to_turn: TurnId) {
        self.outline.apply(event);
        self.has_started |= matches!(event, Event::TurnStarted { turn, .. } if *turn == to_turn);
        match event {
            _ if !self.has_started => self.context.apply(event),
            Event::Compacted { .. } => self.is_compacted = true,
            Event::Rewound { dropped, .. } | Event::TurnRetrying { dropped, .. } => {
                for id in dropped {
                    self.items.remove(id);
                }
            }
            _ => self.items.extend(event.item().map(|item| item.id)),
        }
    }
}

impl PluginLink {
    /// `marker` is the rewind's own item, which stays.
    pub(super) async fn rewind(&self, to_turn: TurnId, marker: ItemId) -> Result<Rewinding> {
        let mut after = SinceTurn::default();
        self.events(
            |event, is_own| {
                if is_own { after.apply(event, to_turn) } else { after.outline.apply(event) }
            },
        )
        .await?;
        let SinceTurn { outline, context, is_compacted, items, .. } = after;
        let turns = outline.turns();
        let kept = turns.iter().position(|turn| turn.id == to_turn).ok_or_else(|| {
            Error::new(Code::NotFound, format!("the session has no turn {to_turn}"))
                .hint("another rewind may have dropped it")
        })?;

        let headline = turns[kept].headline.as_deref().unwrap_or_default();
        let mut report = vec![format!("Rewound to before turn {}: {headline}", kept + 1)];
        let undo = Undo::new(to_turn, outline.writes(Some(to_turn)).cloned().collect());
        self.services.lease.confirm().await?;
        for plugin in &self.services.kit.plugins {
            let undone = guarded(plugin.name(), plugin.undo(&undo, self)).await.flatten();
            report.extend(undone?);
        }
        let restored = is_compacted.then(|| {
            let (summary, items) = (context.summary().map(Into::into), context.items().cloned());
            Box::new(Restored { summary, items: items.collect() })
        });
        let dropped = items.range(..marker).copied().collect();
        Ok(Rewinding { dropped, restored, report: report.join("\n") })
    }
}
