//! What a client of a whole tree must have seen.

use std::collections::BTreeSet;

use bingo_sdk::*;

use super::book::Book;
use super::client::{check_snapshot, check_view};
use super::referee::{Checked, Referee, ensure};
use super::run::Stage;

/// The kernel's snapshot of each descendant that is open.
pub(super) async fn open_descendants(stage: &Stage, top: SessionId) -> Vec<SessionState> {
    let mut snapshots = Vec::new();
    let descendants = stage.referee().descendants(top);
    for id in descendants {
        let link = stage.props().links.get(&id).cloned();
        let Some(link) = link else { continue };
        snapshots.extend(link.snapshot().await);
    }
    snapshots
}

/// `summarised` had finished before the client came, so their earlier items are not in its view.
pub(super) fn check_descendants(
    referee: &mut Referee,
    tree: &TreeState,
    summarised: &BTreeSet<SessionId>,
    open: &[SessionState],
) -> Checked {
    let descendants = referee.descendants(tree.root().summary.id);
    for view in tree.descendants().filter(|it| referee.books.contains_key(&it.summary.id)) {
        ensure!("tree-whole", descendants.contains(&view.summary.id), view.summary);
    }
    for snapshot in open {
        let id = snapshot.summary.id;
        ensure!("tree-whole", tree.get(id).is_some(), id);
        check_snapshot(referee, snapshot, &[])?;
        if let Some(view) = tree.get(id).filter(|_| !summarised.contains(&id)) {
            referee.count("open child compared");
            check_view(referee, view, snapshot.clone())?;
        }
    }
    for id in descendants.into_iter().filter(|id| referee.books[id].is_closed()).collect::<Vec<_>>()
    {
        ensure!("tree-whole", tree.get(id).is_some(), id);
        let (view, Book { state, .. }) = (tree.get(id).unwrap(), &referee.books[&id]);
        // Its closing may have been written in a step that then failed.
        if !summarised.contains(&id) && view.seq >= state.seq {
            let state = state.clone();
            referee.count("closed child compared");
            check_view(referee, view, state)?;
        }
    }
    for working in tree.working().map(|state| state.summary.id) {
        ensure!("tree-settles", open.iter().any(|it| it.summary.id == working), working);
    }
    Ok(())
}

impl Referee {
    pub(super) fn descendants(&self, top: SessionId) -> Vec<SessionId> {
        let summaries = self.books.values().map(|book| book.state.summary.clone());
        descendants(top, summaries).into_iter().map(|summary| summary.id).collect()
    }

    /// The session, its parent, and so on to the root.
    pub(super) fn lineage(&self, session: SessionId) -> Vec<SessionId> {
        let parent = |id: &SessionId| Some(self.books.get(id)?.state.summary.parent?.session);
        std::iter::successors(Some(session), parent).collect()
    }

    /// The frame has just been added to its book.
    pub(super) fn check_kinship(&mut self, frame: &Frame) -> Checked {
        let lineage = self.lineage(frame.session);
        match &frame.event {
            Event::SessionUpdated { summary: Summary { parent: Some(parent), .. }, .. }
                if frame.seq == 1 =>
            {
                self.count(if lineage.len() > 2 { "grandchild" } else { "child" });
                ensure!("tree-depth", lineage.len() <= 1 + limits::TREE_DEPTH, lineage);
                let synced =
                    &self.books[&parent.session].frames[..self.store.synced(parent.session)];
                let is_its_call =
                    |it: &Frame| it.event.item().is_some_and(|it| it.id == parent.item);
                ensure!("call-recorded", synced.iter().any(is_its_call), frame);
            }
            Event::InteractionOpened { interaction } => {
                ensure!("root-asks", lineage.len() == 1, frame);
                if interaction.asker.is_some() {
                    self.count("child asked");
                }
            }
            _ => {}
        }
        Ok(())
    }
}
