//! Who gets a key: an overlay, then a question, then the composer, and last the app.

use std::io;

use bingo_sdk::{IntentId, Mode, Scope};
use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use tokio::task::spawn_blocking;

use super::link::Link;
use super::outbox::{Purpose, Sent};
use super::{App, Overlay};
use crate::composer::{self, Reply};
use crate::dialog::{Paged, Pick};

const AGAIN_TO_REWIND: &str = "Esc again to rewind";
const AGAIN_TO_QUIT: &str = "Ctrl-C again to quit";

/// The letter of a key that was pressed with Ctrl alone.
fn control(key: KeyEvent) -> Option<char> {
    key.code.as_char().filter(|_| key.modifiers == KeyModifiers::CONTROL)
}

impl App {
    pub(super) fn event(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Paste(text) if self.paste_answer(&text) => {}
            Event::Paste(text) => match &mut self.overlay {
                Some(Overlay::Picker(picker)) => picker.paste(&text),
                Some(Overlay::Reader(_)) => {}
                None => self.composer.paste(&text),
            },
            _ => {}
        }
    }

    fn key(&mut self, key: KeyEvent) {
        let hint = self.hint.take();
        let follows_escape = hint.as_deref() == Some(AGAIN_TO_REWIND);
        let is_for_the_queue = control(key) == Some('s')
            || (key.code, key.modifiers) == (KeyCode::Up, KeyModifiers::ALT);
        match (control(key), self.overlay.is_none() && self.question.is_some()) {
            (Some('z'), _) => _ = self.screen.stop(),
            (Some('l'), _) => self.screen.refresh(),
            (Some('o'), true) => self.read_question(),
            (Some('t'), true) => self.pick_from_tree(),
            (Some('c'), _) if hint.as_deref() == Some(AGAIN_TO_QUIT) => self.ending = Some(Ok(())),
            (Some('c'), true) => self.cancel(),
            (Some('b'), _) if self.overlay.is_none() && self.runs_a_command() => {
                self.send_text("/background".into(), Purpose::Chosen)
            }
            (_, true) if is_for_the_queue || key.code == KeyCode::BackTab => self.app_key(key),
            _ if self.answer_with(key) => {}
            _ if self.overlay.is_some() => self.overlay_key(key),
            _ if follows_escape && key.code == KeyCode::Esc => self.pick_turn(),
            _ if self.composer.is_empty() && self.empty_draft_key(key) => {}
            _ => match self.composer.key(key) {
                Reply::Handled => {}
                Reply::Unhandled => self.app_key(key),
                Reply::Submit(draft) => self.submit(draft, self.is_busy()),
                Reply::Edit => self.edit_draft(),
                Reply::PasteImage => self.paste_image(),
            },
        }
    }

    fn overlay_key(&mut self, key: KeyEvent) {
        let size = self.screen.size();
        match &mut self.overlay {
            Some(Overlay::Picker(picker)) => match picker.key(key) {
                Pick::Open => {}
                Pick::Cancelled => self.picked(None),
                Pick::Chosen(choice) => self.picked(Some(choice)),
            },
            Some(Overlay::Reader(reader)) => match reader.pager.key(key, size) {
                Paged::Closed => self.overlay = None,
                Paged::Handled | Paged::Unhandled => {}
            },
            None => {}
        }
    }

    fn empty_draft_key(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Tab if key.modifiers.is_empty() => self.pick_offer(),
            KeyCode::Enter => self.recover() || self.resume_queue(),
            _ => false,
        }
    }

    fn app_key(&mut self, key: KeyEvent) {
        match (key.code, control(key)) {
            (KeyCode::Esc, _) if self.home.is_some() => self.go_home(),
            // An interrupt would let a paused queue go on, which is not what Esc says.
            (KeyCode::Esc, _) if self.is_paused() && !self.is_busy() => {}
            (KeyCode::Esc, _) if self.may_offer_rewind() => {
                self.hint = Some(AGAIN_TO_REWIND.into())
            }
            (KeyCode::Esc, _) => self.interrupt(Scope::Head),
            (KeyCode::BackTab, _) => self.cycle_mode(),
            (KeyCode::Up, _) if key.modifiers == KeyModifiers::ALT => self.edit_queued(),
            (_, Some('c')) => self.cancel(),
            (_, Some('d')) if self.composer.is_empty() => self.ending = Some(Ok(())),
            (_, Some('o')) => self.pick_item(),
            (_, Some('t')) => self.pick_from_tree(),
            (_, Some('s')) if self.composer.is_empty() => self.steer_queued(),
            (_, Some(letter @ ('s' | 'q'))) => {
                if let Reply::Submit(draft) = self.composer.submit() {
                    self.submit(draft, letter == 's');
                }
            }
            _ => {}
        }
    }

    /// There may be a turn to rewind, and nothing is running, typed or on its way.
    fn may_offer_rewind(&self) -> bool {
        !self.is_busy()
            && self.composer.is_empty()
            && self.link.as_ref().is_some_and(|it| !it.is_blank && it.sent.is_empty())
            && self.unsent.is_empty()
    }

    fn runs_a_command(&self) -> bool {
        self.link.as_ref().is_some_and(Link::runs_a_command)
    }

    fn is_busy(&self) -> bool {
        self.link.as_ref().is_some_and(Link::is_busy)
    }

    fn is_paused(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.root().paused.is_some())
    }

    /// Says whether the queue was paused.
    fn resume_queue(&self) -> bool {
        let Some(link) = self.link.as_ref().filter(|_| self.is_paused()) else { return false };
        link.session.interrupt(IntentId::generate(), Scope::Pause);
        true
    }

    /// Input that has no outcome yet is about to start a turn.
    fn has_work(&self) -> bool {
        let is_starting = |link: &Link| link.sent.iter().any(|sent| sent.is_typed());
        self.link.as_ref().is_some_and(|link| link.is_busy() || !link.is_lost && is_starting(link))
    }

    pub(super) fn interrupt(&mut self, scope: Scope) {
        if let Some(link) = self.link.as_ref().filter(|_| self.has_work()) {
            link.session.interrupt(IntentId::generate(), scope);
        }
    }

    /// Clears the draft, else interrupts, else offers to quit.
    fn cancel(&mut self) {
        if !self.composer.is_empty() {
            self.composer.take();
            return;
        }
        let queue = self.own_queue();
        let is_shared = self.is_shared();
        let has_work = self.has_work() || self.is_paused() && !queue.is_empty();
        let Some(link) = self.link.as_mut().filter(|link| has_work && !link.is_stopping) else {
            if self.link.as_ref().is_some_and(|link| link.is_stopping && has_work) {
                self.ending = Some(Ok(()));
            } else {
                self.hint = Some(AGAIN_TO_QUIT.into());
            }
            return;
        };
        // The running turn may be another client's, so taking our input back is a step of its own.
        let has_queued = !queue.is_empty();
        for entry in queue {
            link.withdraw(entry, Purpose::Withdrawing);
        }
        let is_unheard = |sent: &Sent| sent.purpose == Purpose::Typed && !sent.is_queued;
        let was_queueing = link.is_busy() && link.withdraw_sent(is_unheard);
        let interrupts = !is_shared || !(has_queued || was_queueing || self.storing);
        link.is_stopping = interrupts;
        if interrupts {
            self.interrupt(if is_shared { Scope::Head } else { Scope::All });
        }
        while !self.storing
            && let Some(unsent) = self.unsent.pop_back_if(|it| it.purpose == Purpose::Typed)
        {
            self.composer.restore(unsent.draft);
        }
    }

    /// No key leads to `bypass`.
    fn cycle_mode(&mut self) {
        match self.coming_mode() {
            Some(Mode::Ask) => self.set_mode(Mode::Edits),
            Some(Mode::Edits) => self.set_mode(Mode::Auto),
            Some(Mode::Auto) => self.set_mode(Mode::Plan),
            Some(_) => self.set_mode(Mode::Ask),
            None => {}
        }
    }

    fn take_terminal_back(&mut self, done: io::Result<()>) {
        if let Err(error) = self.screen.resume().and(done) {
            self.complain(&error.to_string());
        }
    }

    fn edit_draft(&mut self) {
        if let Err(error) = self.screen.suspend() {
            return self.take_terminal_back(Err(error));
        }
        self.editing = true;
        let text = self.composer.text();
        let editor = self.launch.editor.clone();
        self.later(blocking(move || composer::edit(&text, &editor)), |app, edited| {
            app.editing = false;
            let done = edited.map(|text| app.composer.set_text(&text));
            app.take_terminal_back(done);
            // A question that opened meanwhile has not been seen yet.
            app.question = None;
        });
    }

    fn paste_image(&mut self) {
        self.later(blocking(composer::clipboard_image), |app, image| match image {
            Ok(image) => app.composer.attach("clipboard".into(), image),
            Err(error) => app.complain(&error.to_string()),
        });
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    spawn_blocking(work).await?
}
