//! The order in which a tree's frames were folded.
//!
//! Each agent has its own journal, and times cannot say how they interleaved. The events have one
//! chain, so the root's journal keeps that order for a replay to follow.

use std::collections::HashMap;
use std::sync::Arc;

use bingo_sdk::{Event, Frame, Seq, Session, SessionId};
use serde::Deserialize;
use serde_json::json;

use super::PLUGIN;

const KIND: &str = "order";
/// Well within the limit of a plugin's payload.
const RUNS_AT_ONCE: usize = 4096;

/// Frames of one session in a row, up to a `seq`.
type Run = (SessionId, Seq);

#[derive(Default)]
pub(super) struct FrameOrder {
    unsaved: Vec<Run>,
}

impl FrameOrder {
    /// Sorts stored frames as they were first folded. The others follow, as they came.
    pub(super) fn restore(&mut self, frames: &mut [Arc<Frame>]) {
        let mut ranks = HashMap::<SessionId, Vec<(Seq, usize)>>::new();
        for (rank, (session, seq)) in frames.iter().flat_map(|frame| runs(frame)).enumerate() {
            let own = ranks.entry(session).or_default();
            if own.last().is_none_or(|&(last, _)| last < seq) {
                own.push((seq, rank));
            }
        }
        let rank = |frame: &Frame| {
            let own = ranks.get(&frame.session)?;
            Some(own.get(own.partition_point(|&(seq, _)| seq < frame.seq))?.1)
        };
        frames.sort_by_cached_key(|frame| rank(frame).unwrap_or(usize::MAX));
        for frame in frames.iter().filter(|frame| rank(frame).is_none()) {
            self.note(frame);
        }
    }

    pub(super) fn note(&mut self, frame: &Frame) {
        if frame.event.is_durable() {
            self.unsaved.pop_if(|(session, _)| *session == frame.session);
            self.unsaved.push((frame.session, frame.seq));
        }
    }

    /// A session with no sub-agents has only one order, so nothing is written.
    pub(super) async fn save(&mut self, root: &dyn Session) {
        while self.unsaved.len() > 1 {
            let count = self.unsaved.len().min(RUNS_AT_ONCE);
            if root.extend(PLUGIN, KIND, json!(self.unsaved[..count])).await.is_err() {
                return;
            }
            self.unsaved.drain(..count);
        }
    }
}

fn runs(frame: &Frame) -> Vec<Run> {
    match &frame.event {
        Event::Extension { plugin, kind, payload } if plugin == PLUGIN && kind == KIND => {
            Vec::deserialize(payload).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}
