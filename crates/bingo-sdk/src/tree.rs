//! What a client of a whole tree shows: one [`SessionState`] for each session.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Code, Event, Frame, Seq, SessionId, SessionState, Summary, Work};

/// How far a client has read each session of a tree.
pub type Cursors = BTreeMap<SessionId, Seq>;

/// The [`SessionState`] of a root and of each descendant, folded from one stream.
#[derive(Clone, Debug, PartialEq)]
pub struct TreeState {
    root: SessionState,
    descendants: BTreeMap<SessionId, SessionState>,
    working: BTreeSet<SessionId>,
}

impl TreeState {
    /// Begins from the root's snapshot. Descendants come with their frames.
    pub fn new(root: SessionState) -> Self {
        Self { root, descendants: BTreeMap::new(), working: BTreeSet::new() }
    }

    /// Takes one step in the session that `frame` belongs to.
    pub fn apply(&mut self, frame: &Frame) {
        if frame.session == self.root.summary.id {
            if frame.seq > self.root.seq
                && matches!(frame.event, Event::SessionUpdated { opened: true, .. })
            {
                // No descendant outlives its root, even one that had no time to say so.
                self.working.clear();
                self.descendants.values_mut().for_each(|state| state.signals.clear());
            }
            return self.root.apply(frame);
        }
        let id = frame.session;
        let state = self.descendants.entry(id).or_insert_with(|| SessionState::new(id));
        match frame.event {
            _ if frame.seq <= state.seq => {}
            Event::TurnStarted { .. } => {
                self.working.insert(id);
            }
            Event::SessionClosed { .. } | Event::Notice { code: Code::SessionLost, .. } => {
                self.working.remove(&id);
            }
            _ => {}
        }
        state.apply(frame);
    }

    /// The session that was opened.
    pub fn root(&self) -> &SessionState {
        &self.root
    }

    /// The root or any descendant.
    pub fn get(&self, id: SessionId) -> Option<&SessionState> {
        if id == self.root.summary.id { Some(&self.root) } else { self.descendants.get(&id) }
    }

    /// The oldest first.
    pub fn descendants(&self) -> impl Iterator<Item = &SessionState> {
        self.descendants.values()
    }

    /// The descendants that have begun a turn and not closed since. One closes only after its
    /// parent has been told how it ended.
    pub fn working(&self) -> impl Iterator<Item = &SessionState> {
        self.working.iter().filter_map(|id| self.descendants.get(id))
    }

    /// The root has no turn and no input that will start, and no descendant is left to wake it.
    pub fn is_settled(&self) -> bool {
        // A note starts no turn, so it may stay in an idle session's queue.
        let has_input = self.root.queue.iter().any(|entry| entry.work != Some(Work::Note));
        let has_next = has_input && self.root.paused.is_none();
        self.root.turn.is_none() && !has_next && self.working.is_empty()
    }

    /// Where to go on from, for [`Session::tree_since`](crate::Session::tree_since).
    pub fn cursors(&self) -> Cursors {
        let all = self.descendants().chain([&self.root]);
        all.map(|state| (state.summary.id, state.seq)).collect()
    }
}

/// Those of `all` that descend from `root`, each after its parent.
#[doc(hidden)]
pub fn descendants(root: SessionId, all: impl IntoIterator<Item = Summary>) -> Vec<Summary> {
    let mut children = BTreeMap::<SessionId, Vec<Summary>>::new();
    for summary in all {
        if let Some(parent) = summary.parent {
            children.entry(parent.session).or_default().push(summary);
        }
    }
    let (mut found, mut parents) = (Vec::new(), vec![root]);
    while let Some(parent) = parents.pop() {
        let mut own = children.remove(&parent).unwrap_or_default();
        own.sort_by_key(|child| child.id);
        parents.extend(own.iter().map(|child| child.id));
        found.append(&mut own);
    }
    found
}
