//! The keys that choose among completions and earlier prompts.

use crossterm::event::{KeyCode, KeyEvent};

use super::completion::Menu;
use super::{Composer, Reply};
use crate::dialog::{Choice, Pick, Picker};
use crate::field::{CTRL, NONE, chord};

impl Composer {
    /// Opens the menu, if the caret ends a command or a mention.
    pub(super) fn complete(&mut self, is_new: bool) {
        let (text, caret) = (self.field.text(), self.field.buffer.caret());
        self.menu = Menu::at(text, caret, &self.commands, &self.paths);
        if is_new && self.menu.as_ref().is_some_and(|it| text[it.word.clone()].starts_with('@')) {
            self.paths.refresh();
        }
    }

    /// A choice that the user has moved to stays selected.
    pub(super) fn renew_menu(&mut self) {
        let Some(old) = self.menu.take() else { return };
        self.complete(false);
        if let Some(menu) = &mut self.menu
            && let Some(kept) = old.selected().filter(|_| old.list.selected > 0)
        {
            let index = menu.choices.iter().position(|choice| choice.value.text == kept.text);
            menu.list.selected = index.unwrap_or(0);
        }
    }

    pub(super) fn menu_key(&mut self, key: KeyEvent) -> Option<Reply> {
        let menu = self.menu.as_mut()?;
        let completion = menu.selected()?;
        let word = menu.word.clone();
        let text = completion.text.clone();
        let is_whole = completion.is_whole;
        let typed = &self.field.text()[word.clone()];
        match chord(key) {
            (NONE, KeyCode::Esc) => self.menu = None,
            (NONE, KeyCode::Enter) if typed == text.trim_end() || typed.ends_with('\\') => {
                return None;
            }
            (NONE, code @ (KeyCode::Enter | KeyCode::Tab)) => {
                self.field.replace(word, &text);
                if code == KeyCode::Enter && is_whole {
                    return Some(self.submit());
                }
                self.complete(false);
            }
            _ => return menu.list.key(key, menu.choices.len()).then_some(Reply::Handled),
        }
        Some(Reply::Handled)
    }

    pub(super) fn recall_older(&mut self) {
        let index = self.recalled.as_ref().map_or(0, |(index, _)| index + 1);
        if let Some(entry) = self.history.entries().get(index) {
            let draft = self.recalled.take().map_or_else(|| self.field.text().into(), |it| it.1);
            self.recalled = Some((index, draft));
            self.field.set(entry);
        }
    }

    pub(super) fn recall_newer(&mut self) {
        match self.recalled.take() {
            Some((0, draft)) => self.field.set(&draft),
            Some((index, draft)) => {
                self.field.set(&self.history.entries()[index - 1]);
                self.recalled = Some((index - 1, draft));
            }
            None => {}
        }
    }

    pub(super) fn open_search(&mut self) {
        let entries = self.history.entries().iter().enumerate();
        let choices = entries.map(|(value, entry)| Choice {
            label: entry.clone(),
            detail: String::new(),
            value,
        });
        self.search = Some(Picker::new("Search history", choices.collect()));
    }

    pub(super) fn search_key(&mut self, key: KeyEvent) {
        let Some(search) = &mut self.search else { return };
        let code = match chord(key) {
            (CTRL, KeyCode::Char('r')) => Some(KeyCode::Down),
            (CTRL, KeyCode::Char('s')) => Some(KeyCode::Up),
            (CTRL, KeyCode::Char('g')) => Some(KeyCode::Esc),
            (NONE, KeyCode::Tab) => Some(KeyCode::Enter),
            _ => None,
        };
        match search.key(code.map_or(key, KeyEvent::from)) {
            Pick::Open => return,
            Pick::Cancelled => {}
            Pick::Chosen(index) => {
                let draft = self.recalled.take().map_or_else(|| self.text(), |(_, draft)| draft);
                self.recalled = Some((index, draft));
                self.field.set(&self.history.entries()[index]);
            }
        }
        self.search = None;
    }
}
