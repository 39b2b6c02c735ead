//! Quitting: input that has not run stays in the queue, and an empty session is not kept.

use std::sync::Arc;
use std::time::Duration;

use bingo_client::unattended;
use bingo_sdk::{Attachment, Host, Input, IntentId, Result, Selector, Sharing};
use ratatui::text::Line;
use tokio::time::timeout;

use super::link::Link;
use super::outbox::{Purpose, Sent};
use super::{App, Departure, Exit};
use crate::{text, theme};

/// How long a host that does not answer may hold up each part of the exit.
const STEP_LIMIT: Duration = Duration::from_secs(2);

pub(super) fn release(host: Arc<dyn Host>, link: Link) -> impl Future<Output = Result<()>> {
    let Link { session, is_blank, .. } = link;
    async move {
        session.close().await;
        let is_unwanted = is_blank && host.sharing(session.id()) == Sharing::Alone;
        if is_unwanted { host.delete(session.id()).await } else { Ok(()) }
    }
}

impl Sent {
    /// It is safe in the queue, and not on its way out of it.
    fn is_settled(&self) -> bool {
        self.is_queued && !matches!(self.purpose, Purpose::Withdrawing | Purpose::Steering)
    }
}

impl App {
    pub(super) async fn leave(mut self) -> Result<Exit> {
        self.ending.get_or_insert(Ok(()));
        let _ = timeout(STEP_LIMIT, self.finish_opening()).await;
        self.settle_input().await;
        if self.home.is_some() {
            self.go_home();
            self.settle_input().await;
        }
        let left_running = timeout(STEP_LIMIT, self.leave_running()).await.ok().flatten();
        self.pause_goal();
        self.draw_last();

        let link = self.link.take();
        let session = link.as_ref().filter(|link| !link.is_blank).map(|link| link.session.id());
        let has_schedules = link.as_ref().is_some_and(|link| link.tree.root().alarm().is_some());
        let picked_model = link.as_ref().and_then(|link| link.picked.model.clone());
        let released = async {
            // Other sessions close first, so that this is the latest one.
            while self.tasks.join_next().await.is_some() {}
        };
        if !self.editing {
            let _ = timeout(STEP_LIMIT, released).await;
        }
        if let Some(link) = link {
            let _ = timeout(STEP_LIMIT, release(self.host.clone(), link)).await;
        }
        self.ending.take().unwrap_or(Ok(())).map(|()| Exit {
            session,
            departure: self.departure,
            left_running,
            has_schedules,
            picked_model,
        })
    }

    /// Attaches once more if the work is to go on. That must come before the UI detaches, since a
    /// session whose only work is a background command would then close.
    async fn leave_running(&self) -> Option<Attachment> {
        let link = self.link.as_ref().filter(|link| !link.is_lost)?;
        let goes_on = match self.departure {
            Departure::Detach => unattended::has_work(&link.tree),
            Departure::HangUp => link.is_busy(),
            Departure::Quit | Departure::Stop => false,
        };
        let id = link.session.id();
        if !goes_on || self.host.sharing(id) == Sharing::Guest {
            return None;
        }
        self.host.open(Selector::ById { id }, unattended::options()).await.ok()
    }

    /// Someone who quits does not expect a server to go on with the goal.
    fn pause_goal(&self) {
        let Some(link) = self.link.as_ref().filter(|_| self.departure == Departure::Quit) else {
            return;
        };
        if link.root().has_unfinished_work()
            && self.host.sharing(link.session.id()) == Sharing::Alone
        {
            link.session.submit(IntentId::generate(), Input::text("/goal pause"));
        }
    }

    /// A session that is being created must be known, to be deleted.
    async fn finish_opening(&mut self) {
        while self.opening
            && let Some(step) = self.tasks.join_next().await
        {
            self.step(step);
        }
    }

    /// The terminal may be gone, so the session is the only safe place for input that was sent.
    /// What the session does not acknowledge in time goes back to the draft, to be printed.
    async fn settle_input(&mut self) {
        let _ = timeout(STEP_LIMIT, self.await_acks()).await;
        while let Some(unsent) = self.unsent.pop_back() {
            if unsent.purpose == Purpose::Typed {
                self.composer.restore(unsent.draft);
            }
        }
        if let Some(link) = &mut self.link {
            // The session may yet store it, and must then not be deleted.
            link.is_blank &= link.sent.is_empty();
            let unheard = link.sent.extract_if(.., |sent| sent.is_typed() && !sent.is_queued);
            link.returned.extend(unheard.flat_map(|sent| sent.input.to_parts()));
            // Input whose withdrawal got no answer must not hold back the rest.
            link.sent.retain(Sent::is_settled);
        }
        self.hear_news();
    }

    async fn await_acks(&mut self) {
        loop {
            self.send_next();
            let Some(link) = self.link.as_mut().filter(|link| !link.is_lost) else { return };
            if !link.sent.iter().all(Sent::is_settled) {
                let frames = link.next_frames().await;
                self.take_frames(frames);
            } else if self.storing
                && let Some(step) = self.tasks.join_next().await
            {
                self.step(step);
            } else {
                return;
            }
        }
    }

    /// Leaves the unfinished reply and the unsent input in the scrollback, and nothing below.
    fn draw_last(&mut self) {
        self.finish_transcript();
        if let queued @ 1.. = self.own_queue().len() {
            self.say(&format!("Kept in the session's queue: {queued}"), theme::WARNING);
        }
        let draft = self.composer.take().text;
        if !draft.trim().is_empty() {
            self.say("Not sent:", theme::WARNING);
            self.finished.extend(text::inert(&draft).lines().map(|it| Line::raw(it.to_owned())));
        }
        // The terminal may be gone, or the editor's.
        if !self.editing {
            let _ = self.screen.draw(&self.finished, &[], None);
        }
    }
}
