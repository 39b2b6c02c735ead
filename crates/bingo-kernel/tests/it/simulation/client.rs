//! A client that keeps a view, heals it, and carries it from one process to the next.

use std::sync::Arc;

use bingo_sdk::*;
use futures::{FutureExt, StreamExt};
use tokio::task::coop::unconstrained;

use super::referee::{Checked, Referee, ensure};
use super::run::Stage;

#[derive(Default)]
pub(super) struct Client {
    pub(super) view: Option<SessionState>,
    pub(super) link: Option<Link>,
    pub(super) is_stalled: bool,
}

pub(super) struct Link {
    pub(super) session: Arc<dyn Session>,
    pub(super) frames: Frames,
    /// What it has sent since it last heard from the kernel.
    pub(super) sent: Vec<IntentId>,
}

impl Client {
    pub(super) fn attach(&mut self, attachment: Attachment, keeps_view: bool) {
        let Attachment { session, snapshot, mut frames } = attachment;
        match self.view.as_ref().filter(|view| keeps_view && view.summary.id == session.id()) {
            Some(view) => frames = session.events_since(view.seq),
            None => self.view = Some(snapshot),
        }
        self.link = Some(Link { session, frames, sent: Vec::new() });
    }

    /// Reads what has come, and says whether anything had.
    pub(super) fn read(&mut self, stage: &Stage) -> bool {
        let (Some(link), Some(view)) = (&mut self.link, &mut self.view) else { return false };
        let mut has_read = false;
        while let Some(Some(frame)) = unconstrained(link.frames.next()).now_or_never() {
            has_read = true;
            let mut referee = stage.referee();
            referee.judge(|it| it.told(&frame).and_then(|()| check_order(it, view.seq, &frame)));
            view.apply(&frame);
            if let Event::Lagged { .. } = frame.event {
                referee.count("lagged");
                link.frames = link.session.events_since(view.seq);
            }
        }
        has_read
    }

    /// Catches up with the kernel, and then must agree with it.
    pub(super) async fn compare(&mut self, stage: &Stage) {
        self.read(stage);
        while let Some(link) = &mut self.link {
            let (snapshot, sent) = (link.session.snapshot().await, std::mem::take(&mut link.sent));
            let has_read = self.read(stage);
            let Ok(snapshot) = snapshot else { return self.link = None };
            stage.referee().judge(|it| check_snapshot(it, &snapshot, &sent));
            if let Some(view) = self.view.as_ref().filter(|_| !has_read) {
                return stage.referee().judge(|it| check_view(it, view, snapshot));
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

fn check_snapshot(referee: &Referee, snapshot: &SessionState, sent: &[IntentId]) -> Checked {
    let book = &referee.books[&snapshot.summary.id];
    for intent in sent {
        let is_decided = book.outcomes.contains_key(intent) || book.carriers.contains_key(intent);
        ensure!("intent-acked", is_decided, intent);
    }
    // Only the text of an open item is not in the journal.
    if book.state.seq <= snapshot.seq {
        let mut stored = book.state.clone();
        stored.seq = snapshot.seq;
        for item in book.open.iter().filter_map(|&id| snapshot.items.get(id)) {
            stored.items.put(item.clone());
        }
        ensure!("snapshot-is-fold", stored == *snapshot, (stored, snapshot));
    }
    Ok(())
}

fn check_view(referee: &mut Referee, view: &SessionState, mut snapshot: SessionState) -> Checked {
    referee.count("view compared");
    snapshot.seq = view.seq;
    ensure!("views-equal", *view == snapshot, (view, snapshot));
    Ok(())
}
