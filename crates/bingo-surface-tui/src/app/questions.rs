//! The session's questions, one at a time and oldest first.

use std::time::Instant;

use bingo_sdk::{Activation, IntentId};
use crossterm::event::{KeyCode, KeyEvent};

use super::App;
use crate::dialog::Question;

impl App {
    pub(super) fn show_oldest_question(&mut self) {
        let oldest = self.link.as_ref().filter(|link| !link.is_lost).and_then(|link| {
            let is_answered = |id| link.answers.iter().any(|(_, answered)| *answered == id);
            link.root().interactions.iter().find(|it| !is_answered(it.id))
        });
        if oldest.map(|it| it.id) != self.question.as_ref().map(Question::id) {
            self.question = oldest.map(|it| Question::new(it.clone(), Instant::now()));
            self.left_draft = false;
        }
    }

    /// Whether keys are for the draft, however long the user pauses over it.
    pub(super) fn is_drafting(&self) -> bool {
        !self.composer.is_empty() && !self.left_draft
    }

    /// The question, if it takes this input. Input that goes elsewhere makes it wait longer, so
    /// that nobody answers by typing on.
    fn listener(&mut self, takes: impl Fn(&Question, Instant) -> bool) -> Option<&mut Question> {
        let (is_free, now) = (self.overlay.is_none() && !self.is_drafting(), Instant::now());
        let question = self.question.as_mut()?;
        if is_free && takes(question, now) {
            return Some(question);
        }
        question.postpone(now);
        self.left_draft = false;
        None
    }

    /// Says whether a question took the text.
    pub(super) fn paste_answer(&mut self, text: &str) -> bool {
        self.listener(Question::is_armed).map(|question| question.paste(text)).is_some()
    }

    /// Says whether a question took the key.
    pub(super) fn answer_with(&mut self, key: KeyEvent) -> bool {
        let is_shown = self.question.is_some() && self.overlay.is_none();
        if is_shown && key.code == KeyCode::Tab && !self.composer.is_empty() {
            self.left_draft = !self.left_draft;
            return true;
        }
        let Some(question) = self.listener(|it, now| it.takes(key, now)) else { return false };
        let (id, answer) = (question.id(), question.key(key, Instant::now()));
        if let (Some(answer), Some(link)) = (answer, &mut self.link) {
            let intent = IntentId::generate();
            link.session.answer(intent.clone(), id, answer, Activation::Keyboard);
            link.answers.push((intent, id));
        }
        true
    }
}
