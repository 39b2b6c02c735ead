//! Where things are in a journal, so that a rewind or a page of history reads only its own part.

use std::path::PathBuf;

use bingo_sdk::{ContextView, Event, Frame, ItemId, Outline, Seq, TurnId};
use serde::{Deserialize, Serialize};

use crate::weight::weight;

const BYTES_PER_MARK: usize = 256 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Index {
    /// It has the turns alone, and no writes.
    pub(crate) outline: Outline,
    /// Every turn, rewound or not.
    starts: Vec<TurnStart>,
    pub(crate) marks: Vec<Mark>,
    /// The frame of each rewind and redo, with the first turn that it drops or brings back.
    pub(crate) rewinds: Vec<(Seq, TurnId)>,
    /// Each folder that the session has had, from that frame on.
    folders: Vec<(Seq, PathBuf)>,
    bytes_since_mark: usize,
    newest_item: Option<ItemId>,
    /// The frame that last set the context's summary.
    summary_set: Option<Seq>,
    /// The frame that last set how far the context is elided.
    elision_set: Option<Seq>,
}

/// A turn, the `seq` just before it, and the `seq` after which its context can be folded.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct TurnStart(TurnId, Seq, Seq);

/// A frame after which no item is open, so that a page of history can start or end there.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(crate) seq: Seq,
    /// Every later item has all its frames after the mark.
    pub(crate) newest_item: ItemId,
}

impl Index {
    /// `context` and `has_open_items` are as the frame has left them.
    pub(super) fn apply(&mut self, frame: &Frame, context: &ContextView, has_open_items: bool) {
        self.outline.apply_to_turns(&frame.event);
        if let Some(item) = frame.event.item() {
            self.newest_item = self.newest_item.max(Some(item.id));
            // A call gets its id when its input begins, but has no frame until that is whole.
            self.drop_marks_since(item.id);
        }
        match &frame.event {
            Event::TurnStarted { turn, .. } => {
                let before = frame.seq - 1;
                let context_from = self.context_start(context).unwrap_or(before).min(before);
                self.starts.push(TurnStart(*turn, before, context_from));
            }
            Event::SessionUpdated { summary, .. }
                if self.folders.last().is_none_or(|(_, cwd)| *cwd != summary.cwd) =>
            {
                self.folders.push((frame.seq, summary.cwd.clone()))
            }
            Event::TurnRetrying { dropped, .. } => {
                for &item in dropped {
                    self.drop_marks_since(item);
                }
            }
            Event::Compacted { .. } => self.summary_set = Some(frame.seq),
            Event::Elided { .. } => self.elision_set = Some(frame.seq),
            Event::Rewound { to_turn, restored, .. } | Event::Redone { to_turn, restored, .. } => {
                self.rewinds.push((frame.seq, *to_turn));
                if restored.is_some() {
                    self.summary_set = Some(frame.seq);
                    self.elision_set = Some(frame.seq);
                }
            }
            _ => {}
        }
        self.bytes_since_mark += weight(frame);
        if self.bytes_since_mark >= BYTES_PER_MARK
            && !has_open_items
            && let Some(newest_item) = self.newest_item
        {
            self.marks.push(Mark { seq: frame.seq, newest_item });
            self.bytes_since_mark = 0;
        }
    }

    /// A frame has changed `item`. A page that ended at a mark past the item would miss that.
    fn drop_marks_since(&mut self, item: ItemId) {
        let kept = self.marks.partition_point(|mark| mark.newest_item < item);
        self.marks.truncate(kept);
    }

    /// The `seq` before the oldest frame that still has a part in `context`.
    fn context_start(&self, context: &ContextView) -> Option<Seq> {
        let oldest_item = context.items().next().map(|item| u128::from(item.id));
        let before_items = oldest_item.map(|id| self.before(id.into()));
        let before_summary = self.summary_set.map(|seq| seq - 1);
        let before_elision = self.elision_set.map(|seq| seq - 1);
        [before_items, before_summary, before_elision].into_iter().flatten().min()
    }

    /// A session's ids rise across all kinds, so an item's id finds the last turn before the item.
    fn start_of(&self, turn: TurnId) -> Option<TurnStart> {
        let count = self.starts.partition_point(|TurnStart(id, ..)| *id <= turn);
        self.starts[..count].last().copied()
    }

    /// The `seq` just before the turn's first frame.
    pub(crate) fn before(&self, turn: TurnId) -> Seq {
        self.start_of(turn).map_or(0, |TurnStart(_, before, _)| before)
    }

    pub(crate) fn cwd_at(&self, turn: TurnId) -> PathBuf {
        let before = self.before(turn);
        let folder = self.folders.iter().rfind(|(seq, _)| *seq <= before);
        folder.map(|(_, cwd)| cwd.clone()).unwrap_or_default()
    }

    /// The frames after this, up to the turn's start, fold to the history that the model then had.
    pub(crate) fn context_from(&self, turn: TurnId) -> Seq {
        self.start_of(turn).map_or(0, |TurnStart(_, _, from)| from)
    }
}
