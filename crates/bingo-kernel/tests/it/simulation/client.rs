//! A client that keeps a view, heals it, and carries it from one process to the next.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::*;
use futures::{FutureExt, StreamExt};
use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use super::referee::{Checked, Referee, ensure};
use super::run::Stage;
use super::tree::{check_descendants, open_descendants};

/// Longer than a slow store can hold up a tree's healing.
const SILENCE: Duration = Duration::from_millis(900);

#[derive(Default)]
pub(super) struct Client {
    pub(super) view: Option<TreeState>,
    pub(super) link: Option<Link>,
    pub(super) is_stalled: bool,
    follows_tree: bool,
    /// The descendants that came as a last `sessionUpdated`, and not from their first frame.
    summarised: BTreeSet<SessionId>,
}

pub(super) struct Link {
    pub(super) session: Arc<dyn Session>,
    pub(super) frames: Frames,
    /// What it has sent since it last heard from the kernel.
    pub(super) sent: Vec<IntentId>,
}

impl Client {
    pub(super) fn attach(&mut self, attachment: Attachment, follows_tree: bool, keeps_view: bool) {
        let Attachment { session, snapshot, mut frames } = attachment;
        let keeps_view = keeps_view && follows_tree == self.follows_tree;
        match self.view.as_ref().filter(|it| keeps_view && it.root().summary.id == session.id()) {
            Some(view) => frames = session.tree_since(view.cursors()),
            None => {
                (self.view, self.summarised) = (Some(TreeState::new(snapshot)), BTreeSet::new())
            }
        }
        (self.link, self.follows_tree) =
            (Some(Link { session, frames, sent: Vec::new() }), follows_tree);
    }

    /// Reads what has come, and says whether anything had.
    fn read(&mut self, stage: &Stage) -> bool {
        let mut has_read = false;
        while let Some(link) = &mut self.link
            && let Some(Some(frame)) = unconstrained(link.frames.next()).now_or_never()
        {
            has_read = true;
            self.take(stage, &frame);
        }
        has_read
    }

    /// A tree heals by asking each of its sessions, so only a silence shows that it is done.
    async fn read_until_silence(&mut self, stage: &Stage) {
        while let Some(link) = &mut self.link
            && let Ok(Some(frame)) = timeout(SILENCE, link.frames.next()).await
        {
            self.take(stage, &frame);
        }
    }

    fn take(&mut self, stage: &Stage, frame: &Arc<Frame>) {
        let (Some(link), Some(view)) = (&mut self.link, &mut self.view) else { return };
        let (mut referee, id) = (stage.referee(), frame.session);
        let is_lagged = matches!(frame.event, Event::Lagged { .. });
        referee.judge(|it| {
            ensure!("tree-heals", !(is_lagged && self.follows_tree), frame);
            ensure!("tree-whole", self.follows_tree || id == link.session.id(), frame);
            // A child whose start was cancelled is deleted again.
            if !it.books.contains_key(&id) {
                return Ok(());
            }
            it.told(frame)?;
            match (view.get(id), &frame.event) {
                (None, Event::SessionUpdated { .. }) if frame.seq > 1 => {
                    self.summarised.insert(id);
                    Ok(())
                }
                (state, _) => check_order(it, state.map_or(0, |state| state.seq), frame),
            }
        });
        view.apply(frame);
        if is_lagged {
            referee.count("lagged");
            link.frames = link.session.events_since(view.root().seq);
        }
    }

    /// Catches up with the kernel, and then must agree with it.
    pub(super) async fn compare(&mut self, stage: &Stage) {
        self.read(stage);
        // Waiting for a silence every time would leave no move in the middle of a turn.
        if self.follows_tree && !stage.props().is_calm && stage.roll(4) > 0 {
            return;
        }
        while self.link.is_some() {
            if self.follows_tree {
                self.read_until_silence(stage).await;
            }
            let Some(link) = &mut self.link else { return };
            let open = match self.follows_tree {
                true => Some(open_descendants(stage, link.session.id()).await),
                false => None,
            };
            let (snapshot, sent) = (link.session.snapshot().await, std::mem::take(&mut link.sent));
            let has_read = self.read(stage);
            let Ok(snapshot) = snapshot else { return self.link = None };
            let mut referee = stage.referee();
            referee.judge(|it| check_snapshot(it, &snapshot, &sent));
            if let Some(view) = self.view.as_ref().filter(|_| !has_read) {
                if let Some(open) = open {
                    referee.judge(|it| check_descendants(it, view, &self.summarised, &open));
                }
                return referee.judge(|it| check_view(it, view.root(), snapshot));
            }
        }
    }
}

/// A subscription rises, and leaves out no durable frame.
fn check_order(referee: &Referee, since: Seq, frame: &Frame) -> Checked {
    let until = match frame.event {
        Event::Lagged { from, .. } => from,
        Event::Notice { code: Code::SessionLost, .. } => return Ok(()),
        _ => frame.seq,
    };
    let stored = &referee.books[&frame.session].frames;
    let next = stored.get(stored.partition_point(|it| it.seq <= since));
    ensure!("no-gap", until > since && next.is_none_or(|next| next.seq >= until), (since, frame));
    Ok(())
}

pub(super) fn check_snapshot(
    referee: &Referee,
    snapshot: &SessionState,
    sent: &[IntentId],
) -> Checked {
    let book = &referee.books[&snapshot.summary.id];
    for intent in sent {
        let is_decided = book.outcomes.contains_key(intent) || book.carriers.contains_key(intent);
        ensure!("intent-acked", is_decided, intent);
    }
    // Only signals and the text of an open item are not in the journal.
    if book.state.seq <= snapshot.seq {
        let mut stored = book.state.clone();
        (stored.seq, stored.signals) = (snapshot.seq, snapshot.signals.clone());
        for item in book.open.iter().filter_map(|&id| snapshot.items.get(id)) {
            stored.items.put(item.clone());
        }
        ensure!("snapshot-is-fold", stored == *snapshot, (stored, snapshot));
    }
    Ok(())
}

pub(super) fn check_view(
    referee: &mut Referee,
    view: &SessionState,
    mut snapshot: SessionState,
) -> Checked {
    referee.count("view compared");
    snapshot.seq = view.seq;
    ensure!("views-equal", *view == snapshot, (view, snapshot));
    Ok(())
}
