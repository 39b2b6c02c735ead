//! Input on its way. Each piece is in exactly one place: the draft, `unsent`, or a link's `sent`.
//!
//! Only its own outcome takes a piece out of `sent`. So when a withdrawal races with the start of
//! its turn, it either runs or comes back, and never both.

use bingo_sdk::{
    Code, Input, Intent, IntentId, ItemStatus, Mode, Outcome, Part, QueueEntry, Result, Rewind,
    Settings, Sharing,
};
use futures::future::try_join_all;

use super::App;
use super::link::{Link, News};
use crate::composer::Draft;

pub(super) struct Outgoing {
    pub(super) draft: Draft,
    pub(super) steer: bool,
    pub(super) purpose: Purpose,
}

pub(super) struct Sent {
    pub(super) id: IntentId,
    pub(super) input: Input,
    pub(super) purpose: Purpose,
    pub(super) is_queued: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum Purpose {
    /// The user wrote it, so it comes back if it does not run.
    Typed,
    /// It is being withdrawn, to go back to the draft.
    Withdrawing,
    /// It is being withdrawn, to be sent again as steering.
    Steering,
    /// A choice from a picker.
    Chosen,
    Mode(Mode),
    Model(String),
    /// With the turn's prompt, which goes back to the draft if the conversation is rewound.
    Rewind(Rewind, Vec<Part>),
    /// It shows what this `/rewind` would do.
    TypedPreview(String),
}

impl Sent {
    fn intent(&self) -> Intent {
        match self.purpose.clone() {
            Purpose::Mode(mode) => {
                Intent::Configure(Settings { mode: Some(mode), ..Settings::default() })
            }
            Purpose::Model(model) => {
                Intent::Configure(Settings { model: Some(model), ..Settings::default() })
            }
            Purpose::Rewind(rewind, _) => Intent::Rewind(rewind),
            _ => Intent::Submit(self.input.clone()),
        }
    }

    pub(super) fn is_typed(&self) -> bool {
        matches!(self.purpose, Purpose::Typed | Purpose::Withdrawing | Purpose::Steering)
    }
}

impl Link {
    fn submit(&mut self, input: Input, purpose: Purpose) {
        let sent = Sent { id: IntentId::generate(), input, purpose, is_queued: false };
        self.session.send(sent.id.clone(), sent.intent());
        self.sent.push(sent);
    }

    pub(super) fn runs_a_command(&self) -> bool {
        const RECENT: usize = 64;

        let recent = self.root().items.iter().rev().take(RECENT);
        let mut running = recent.filter(|item| item.status == ItemStatus::Running);
        running.any(|item| item.call().is_some_and(|call| call.label().command().is_some()))
    }

    /// Under the same ids, so what reached the session before it was lost is not run again.
    pub(super) fn resend(&mut self, unsettled: Vec<Sent>) {
        for sent in unsettled {
            self.session.send(sent.id.clone(), sent.intent());
            if matches!(sent.purpose, Purpose::Withdrawing | Purpose::Steering) {
                self.session.send(IntentId::generate(), Intent::Withdraw(sent.id.clone()));
            }
            self.sent.push(Sent { is_queued: false, ..sent });
        }
    }

    pub(super) fn acknowledged(&mut self, intent: &IntentId, outcome: &Outcome) {
        let Some(at) = self.sent.iter().position(|sent| sent.id == *intent) else { return };
        if *outcome == Outcome::Queued {
            self.sent[at].is_queued = true;
            return;
        }
        let is_typed = self.sent[at].is_typed();
        let Sent { mut input, purpose, .. } = self.sent.remove(at);
        match (outcome, purpose) {
            (Outcome::Rejected { code: Code::Withdrawn, .. }, Purpose::Steering) => {
                if let Input::Text { steer, .. }
                | Input::Parts { steer, .. }
                | Input::Mixed { steer, .. } = &mut input
                {
                    *steer = true;
                }
                self.submit(input, Purpose::Typed);
            }
            (Outcome::Rejected { .. }, _) if is_typed => self.returned.extend(input.to_parts()),
            (Outcome::Rejected { .. }, _) => {}
            (_, Purpose::Rewind(rewind, prompt)) if rewind.preview => {
                self.news.push(News::Previewed(rewind.turn, prompt))
            }
            (_, Purpose::Rewind(rewind, prompt)) if rewind.scope.has_chat() => {
                self.returned.extend(prompt)
            }
            (_, Purpose::TypedPreview(command)) => self.news.push(News::PreviewedTyped(command)),
            _ => {}
        }
    }

    /// What is withdrawn together comes back together, so that it keeps its order.
    pub(super) fn take_returned(&mut self) -> Vec<Part> {
        let awaits_more = self.sent.iter().any(|sent| sent.purpose == Purpose::Withdrawing);
        if awaits_more && !self.is_lost { Vec::new() } else { std::mem::take(&mut self.returned) }
    }

    /// Takes queued input back. It may be from an earlier run, and so not yet in `sent`.
    pub(super) fn withdraw(&mut self, entry: QueueEntry, purpose: Purpose) {
        self.session.send(IntentId::generate(), Intent::Withdraw(entry.intent.clone()));
        self.sent.retain(|sent| sent.id != entry.intent);
        self.sent.push(Sent { id: entry.intent, input: entry.input, purpose, is_queued: true });
    }

    /// Takes back what was sent, and says whether there was any.
    pub(super) fn withdraw_sent(&mut self, which: impl Fn(&Sent) -> bool) -> bool {
        let mut was_any = false;
        for sent in self.sent.iter_mut().filter(|sent| which(sent)) {
            sent.purpose = Purpose::Withdrawing;
            was_any = true;
            self.session.send(IntentId::generate(), Intent::Withdraw(sent.id.clone()));
        }
        was_any
    }
}

impl App {
    pub(super) fn send(&mut self, draft: Draft, steer: bool) {
        self.unsent.push_back(Outgoing { draft, steer, purpose: Purpose::Typed });
    }

    pub(super) fn send_text(&mut self, text: String, purpose: Purpose) {
        let draft = Draft { text, images: Vec::new() };
        self.unsent.push_back(Outgoing { draft, steer: false, purpose });
    }

    /// Sends an intent that has no text, in its turn after what was typed.
    pub(super) fn send_choice(&mut self, purpose: Purpose) {
        self.send_text(String::new(), purpose);
    }

    pub(super) fn set_mode(&mut self, mode: Mode) {
        self.send_choice(Purpose::Mode(mode));
    }

    /// The mode once all that is on its way has been applied.
    pub(super) fn coming_mode(&self) -> Option<Mode> {
        let link = self.link.as_ref()?;
        let sent = link.sent.iter().map(|sent| &sent.purpose);
        let mut purposes = sent.chain(self.unsent.iter().map(|it| &it.purpose)).rev();
        let wanted = purposes.find_map(|purpose| match purpose {
            Purpose::Mode(mode) => Some(mode.clone()),
            _ => None,
        });
        wanted.or_else(|| Some(link.mode()))
    }

    /// Each input waits for the first outcome of the one before, which may be a `/new`.
    pub(super) fn send_next(&mut self) {
        let is_ready = |link: &&mut Link| !link.is_lost && link.sent.iter().all(|it| it.is_queued);
        let Some(link) = self.link.as_mut().filter(is_ready) else { return };
        if self.opening || self.storing {
            return;
        }
        let Some(Outgoing { draft, steer, purpose }) = self.unsent.pop_front() else { return };
        if draft.images.is_empty() {
            return link.submit(Input::Text { text: draft.text, steer }, purpose);
        }
        let session = link.session.clone();
        let images = draft.images.clone();
        self.unsent.push_front(Outgoing { draft, steer, purpose });
        self.storing = true;
        let store = async move {
            let stored = images.into_iter().map(|image| session.store_image(image));
            try_join_all(stored).await
        };
        self.later(store, Self::stored);
    }

    fn stored(&mut self, images: Result<Vec<Part>>) {
        self.storing = false;
        let Some(link) = &mut self.link else { return };
        let Some(Outgoing { draft, steer, purpose }) = self.unsent.pop_front() else { return };
        match images {
            Ok(images) => {
                // Only the text of mixed input is expanded, which a mention needs.
                let is_command = draft.text.trim_start().starts_with(['/', '!']);
                let input = if draft.text.contains('@') && !is_command {
                    Input::Mixed { text: draft.text, parts: images, steer }
                } else {
                    let text = Some(draft.text).filter(|text| !text.trim().is_empty());
                    Input::Parts {
                        parts: text.map(Part::text).into_iter().chain(images).collect(),
                        steer,
                    }
                };
                link.submit(input, purpose);
            }
            Err(error) => {
                self.complain(&error.explained());
                self.composer.restore(draft);
            }
        }
    }

    /// Puts input back in the draft, beside whatever is there.
    pub(super) fn take_back(&mut self, parts: Vec<Part>) {
        let mut texts = Vec::new();
        let mut blobs = Vec::new();
        for part in parts {
            match part {
                Part::Text { text } => texts.push(text),
                Part::Image { blob, .. } => blobs.push(blob),
                _ => {}
            }
        }
        let text = texts.join("\n");
        if blobs.is_empty() || self.ending.is_some() {
            return self.composer.restore(Draft { text, images: Vec::new() });
        }
        let host = self.host.clone();
        let read = async move { try_join_all(blobs.iter().map(|it| host.blob(it))).await };
        self.later(read, |app, images| {
            let images = images.inspect_err(|error| app.complain(&error.explained()));
            app.composer.restore(Draft { text, images: images.unwrap_or_default() });
        });
    }

    /// What this kind of client has queued, oldest first.
    pub(super) fn own_queue(&self) -> Vec<QueueEntry> {
        let queue = self.link.iter().flat_map(|link| &link.root().queue);
        let sent = self.link.iter().flat_map(|link| &link.sent);
        // Another terminal has the same origin as this one.
        let is_own = |entry: &&QueueEntry| {
            if self.is_shared() {
                sent.clone().any(|sent| sent.id == entry.intent)
            } else {
                entry.origin == self.launch.options.origin
            }
        };
        queue.filter(is_own).cloned().collect()
    }

    pub(super) fn is_shared(&self) -> bool {
        let sharing = |link: &Link| self.host.sharing(link.session.id());
        self.link.as_ref().is_some_and(|link| sharing(link) != Sharing::Alone)
    }

    pub(super) fn edit_queued(&mut self) {
        if let Some(last) =
            self.unsent.pop_back_if(|it| !self.storing && it.purpose == Purpose::Typed)
        {
            return self.composer.restore(last.draft);
        }
        match (self.own_queue().pop(), &mut self.link) {
            (Some(last), Some(link)) => link.withdraw(last, Purpose::Withdrawing),
            _ => self.hint = Some("Nothing is queued".into()),
        }
    }

    pub(super) fn steer_queued(&mut self) {
        for outgoing in &mut self.unsent {
            outgoing.steer = true;
        }
        let waiting = self.own_queue().into_iter().filter(|entry| !entry.input.steers());
        let Some(link) = &mut self.link else { return };
        for entry in waiting {
            link.withdraw(entry, Purpose::Steering);
        }
    }
}
