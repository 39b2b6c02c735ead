//! A rewind drops the parent's turns and undoes a child's writes, but leaves the child's history.

use std::collections::BTreeSet;

use bingo_sdk::{Event, Item, Result, SessionLink, SessionState};
use futures::TryStreamExt;

use super::call::GIVEN;

const MOST_FILES: usize = 50;

/// What to tell `child` ahead of a follow-up, if its work was rewound since the last one.
pub(super) async fn news(parent: &dyn SessionLink, child: &SessionState) -> Result<Option<String>> {
    let is_given = |item: &Item| item.intent.iter().any(|id| id.as_str().starts_with(GIVEN));
    let Some(last) = child.items.iter().rfind(|item| is_given(item)) else { return Ok(None) };
    let mut frames = parent.journal(0);
    let mut turns = BTreeSet::new();
    while let Some(frame) = frames.try_next().await? {
        match frame.event {
            Event::Rewound { to_turn, .. } if frame.ts >= last.started_at => turns.insert(to_turn),
            Event::Redone { to_turn, .. } => turns.remove(&to_turn),
            _ => continue,
        };
    }
    let Some(turn) = turns.first() else { return Ok(None) };
    let dropped: Vec<_> = child.items.iter().filter(|item| item.id.follows(*turn)).collect();
    if dropped.is_empty() {
        return Ok(None);
    }
    let changed = dropped.iter().filter_map(|item| item.call()).flat_map(|call| &call.changed);
    let changed: BTreeSet<_> = changed.map(|path| format!("\n- {}", path.display())).collect();
    let files: String = changed.into_iter().take(MOST_FILES).collect();
    Ok(Some(format!(
        "[The user rewound the conversation past your latest work. The agent that started you no \
         longer knows of it, and your edits were undone where that was possible, so read each \
         file again before you rely on it.{files}]\n\n"
    )))
}
