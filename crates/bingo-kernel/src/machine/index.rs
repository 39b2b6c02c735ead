//! Where things are in a journal, so that a rewind or a page of history reads only its own part.

use std::path::PathBuf;

use bingo_sdk::{ContextView, Event, Frame, ItemId, Outline, Seq, TurnId};
use serde::{Deserialize, Serialize};

use crate::weight::weight;

const BYTES_PER_MARK: usize = 256 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Index {
    /// With no writes.
    pub(crate) outline: Outline,
    /// Every turn, rewound or not.
    starts: Vec<TurnStart>,
    pub(crate) marks: Vec<Mark>,
    /// The frame of each rewind and redo, with the first turn that it bears on.
    pub(crate) rewinds: Vec<(Seq, TurnId)>,
    /// Each folder that the session has had, from that frame on.
    folders: Vec<(Seq, PathBuf)>,
    bytes_since_mark: usize,
    newest_item: Option<ItemId>,
    /// The frames that last set the context's summary, and how far it is elided.
    summary_set: Option<Seq>,
    elision_set: Option<Seq>,
}

/// A turn, the place just before it, and a place from which its context can be folded.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct TurnStart(TurnId, Seq, Seq);

/// A place at which no item is open.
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
        self.newest_item = self.newest_item.max(frame.event.item().map(|item| item.id));
        match &frame.event {
            Event::TurnStarted { turn, .. } => {
                let oldest =
                    context.items().next().map(|item| self.before(u128::from(item.id).into()));
                let settings =
                    [self.summary_set, self.elision_set].into_iter().flatten().map(|seq| seq - 1);
                let context_from = settings.chain(oldest).fold(frame.seq - 1, Seq::min);
                self.starts.push(TurnStart(*turn, frame.seq - 1, context_from));
            }
            Event::SessionUpdated { summary, .. }
                if self.folders.last().is_none_or(|(_, cwd)| *cwd != summary.cwd) =>
            {
                self.folders.push((frame.seq, summary.cwd.clone()))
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
        if let Some(newest_item) =
            self.newest_item.filter(|_| self.bytes_since_mark >= BYTES_PER_MARK && !has_open_items)
        {
            self.marks.push(Mark { seq: frame.seq, newest_item });
            self.bytes_since_mark = 0;
        }
    }

    /// A session's ids rise across all kinds, so `turn` may stand for an item too.
    fn start_of(&self, turn: TurnId) -> Option<&TurnStart> {
        self.starts[..self.starts.partition_point(|start| start.0 <= turn)].last()
    }

    pub(crate) fn before(&self, turn: TurnId) -> Seq {
        self.start_of(turn).map_or(0, |start| start.1)
    }

    pub(crate) fn cwd_at(&self, turn: TurnId) -> PathBuf {
        self.folders
            .iter()
            .rfind(|(seq, _)| *seq <= self.before(turn))
            .map(|(_, cwd)| cwd.clone())
            .unwrap_or_default()
    }

    /// The frames after this, up to the turn's start, fold to the history that the model then had.
    pub(crate) fn context_from(&self, turn: TurnId) -> Seq {
        self.start_of(turn).map_or(0, |start| start.2)
    }
}
