//! The session's questions, one at a time and oldest first.

use std::time::{Duration, Instant};

use bingo_sdk::{Activation, Answer, Intent, IntentId, Mode, Scope, Settings};
use crossterm::event::{KeyCode, KeyEvent};

use super::App;
use crate::dialog::Question;

/// A question that comes so soon after an answer finds the user ready for it.
const RUN_OF_QUESTIONS: Duration = Duration::from_secs(1);

impl App {
    pub(super) fn show_oldest_question(&mut self) {
        let oldest = self.link.as_ref().filter(|link| !link.is_lost).and_then(|link| {
            let is_answered = |id| link.answers.iter().any(|(_, answered)| *answered == id);
            link.root().interactions.iter().find(|it| !is_answered(it.id))
        });
        if oldest.map(|it| it.id) != self.question.as_ref().map(Question::id) {
            self.question = oldest.map(|it| Question::new(it.clone(), Instant::now()));
            if self.has_just_answered()
                && let Some(question) = &mut self.question
            {
                question.follow_an_answer(Instant::now());
            }
            self.left_draft = false;
        }
    }

    fn has_just_answered(&self) -> bool {
        self.answered_at.is_some_and(|at| at.elapsed() < RUN_OF_QUESTIONS)
    }

    /// Whether keys are for the draft, however long the user pauses over it.
    pub(super) fn is_drafting(&self) -> bool {
        !self.composer.is_empty() && !self.left_draft
    }

    /// The question, if it takes this input. Input that goes elsewhere makes it wait longer, so
    /// that nobody answers by typing on.
    fn listener(&mut self, takes: impl Fn(&Question, Instant) -> bool) -> Option<&mut Question> {
        let is_free = self.overlay.is_none() && !self.is_drafting();
        let now = Instant::now();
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
        let Some(question) = self.listener(Question::is_armed) else { return false };
        question.paste(text);
        true
    }

    /// Says whether a question took the key.
    pub(super) fn answer_with(&mut self, key: KeyEvent) -> bool {
        let is_shown = self.question.is_some() && self.overlay.is_none();
        if is_shown && key.code == KeyCode::Tab && !self.composer.is_empty() {
            self.left_draft = !self.left_draft;
            return true;
        }
        let is_hasty_choice = matches!(key.code, KeyCode::Char('1'..='5'))
            && self.composer.is_empty()
            && self.overlay.is_none()
            && self.has_just_answered();
        let Some(question) = self.listener(|it, now| it.takes(key, now)) else {
            // It was meant for a question that is not ready, and not for the draft.
            return is_hasty_choice && self.question.is_some();
        };
        let id = question.id();
        let Some(answer) = question.key(key, Instant::now()) else { return true };
        let allows_all_edits = question.has_chosen_all_edits() && answer == Answer::AllowOnce;
        let Some(link) = &mut self.link else { return true };
        if allows_all_edits {
            let settings = Settings { mode: Some(Mode::Edits), ..Settings::default() };
            link.session.send(IntentId::generate(), Intent::Configure(settings));
        }
        let intent = IntentId::generate();
        link.session.answer(intent.clone(), id, answer, Activation::Keyboard);
        link.answers.push((intent, id));
        self.answered_at = Some(Instant::now());
        if key.code == KeyCode::Esc {
            self.interrupt(Scope::Head);
        }
        true
    }
}
