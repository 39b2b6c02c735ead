//! Where the user writes. It knows nothing of sessions, so typing never waits for one.
//!
//! Only Enter sends. Nothing that is pasted, recalled or completed replaces a draft for good.

mod attachments;
mod completion;
mod history;
mod images;
mod paths;
mod programs;
mod suggestions;
#[cfg(test)]
mod tests;

use std::mem;
use std::path::PathBuf;

use bingo_sdk::Command;
use bingo_sdk::secrets::Masker;
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Position;
use ratatui::text::{Line, Span};

use self::completion::Menu;
use self::history::History;
use self::paths::Paths;
pub(crate) use self::programs::{clipboard_image, edit};
use crate::dialog::Picker;
use crate::field::{ALT, CTRL, Field, NONE, chord};
use crate::{text, theme};

const MENU_ROWS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Draft {
    /// It holds a token, such as `[Image #1 a.png]`, for each image.
    pub(crate) text: String,
    pub(crate) images: Vec<Vec<u8>>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Reply {
    Handled,
    Unhandled,
    Submit(Draft),
    /// Open `$EDITOR`.
    Edit,
    PasteImage,
}

pub(crate) struct Composer {
    field: Field,
    /// One for each token of the field. That of a deleted token stays, for an undo or a yank.
    attachments: Vec<Attachment>,
    history: History,
    /// The entry that Up has reached, and the draft that it hides.
    recalled: Option<(usize, String)>,
    commands: Vec<Command>,
    paths: Paths,
    menu: Option<Menu>,
    search: Option<Picker<usize>>,
    after_ctrl_x: bool,
    /// Shown until the next key.
    warning: Option<String>,
}

/// What a token in the draft stands for.
enum Attachment {
    Image(Vec<u8>),
    Paste(String),
}

impl Composer {
    pub(crate) fn new(cwd: PathBuf, history_file: Option<PathBuf>) -> Self {
        Self {
            field: Field::default(),
            attachments: Vec::new(),
            history: History::new(history_file),
            recalled: None,
            commands: Vec::new(),
            paths: Paths::new(cwd),
            menu: None,
            search: None,
            after_ctrl_x: false,
            warning: None,
        }
    }

    /// With long pastes unfolded.
    pub(crate) fn text(&self) -> String {
        let mut text = self.field.text().to_owned();
        // The earliest first, since a paste may quote the token of an earlier one.
        for (token, attachment) in self.field.buffer.tokens.iter().zip(&self.attachments) {
            if let Attachment::Paste(pasted) = attachment {
                text = text.replace(token, pasted);
            }
        }
        text
    }

    /// It holds no draft, and no search is open.
    pub(crate) fn is_empty(&self) -> bool {
        self.field.text().is_empty() && self.search.is_none()
    }

    /// Images stay attached where their tokens stay.
    pub(crate) fn set_text(&mut self, text: &str) {
        self.field.set(text);
        self.menu = None;
    }

    pub(crate) fn set_commands(&mut self, commands: Vec<Command>) {
        self.commands = commands;
        self.renew_menu();
    }

    /// Empties the composer. Up brings the text back.
    pub(crate) fn take(&mut self) -> Draft {
        let text = self.text();
        let tokens = mem::take(&mut self.field.buffer.tokens);
        self.field.take();
        let image = |(token, attachment): (&String, Attachment)| match attachment {
            Attachment::Image(image) => Some((text.find(token)?, image)),
            Attachment::Paste(_) => None,
        };
        let mut images: Vec<_> =
            tokens.iter().zip(mem::take(&mut self.attachments)).filter_map(image).collect();
        images.sort_by_key(|(at, _)| *at);
        self.recalled = None;
        self.menu = None;
        self.search = None;
        if !text.trim().is_empty() {
            self.history.add(&text);
        }
        Draft { text, images: images.into_iter().map(|(_, image)| image).collect() }
    }

    pub(crate) fn key(&mut self, key: KeyEvent) -> Reply {
        use KeyCode::{Backspace, Char, Down, Enter, Tab, Up};

        self.warning = None;
        if self.search.is_some() {
            self.search_key(key);
            return Reply::Handled;
        } else if let Some(reply) = self.menu_key(key) {
            return reply;
        }
        let menu = self.menu.take();
        let after_ctrl_x = mem::take(&mut self.after_ctrl_x);
        match chord(key) {
            (CTRL, Char('g')) => return Reply::Edit,
            (CTRL, Char('e')) if after_ctrl_x => return Reply::Edit,
            (CTRL, Char('u')) if after_ctrl_x => self.field.buffer.undo(),
            (CTRL, Char('x')) => self.after_ctrl_x = true,
            (CTRL | ALT, Char('v')) => return Reply::PasteImage,
            (CTRL, Char('r')) => self.open_search(),
            (NONE, Tab) => self.complete(menu.is_none()),
            typed if self.field.key(key) => {
                if matches!(typed, (NONE, Char(_) | Backspace)) {
                    self.complete(menu.is_none());
                }
            }
            (NONE, Enter) => return self.submit(),
            (NONE, Up) | (CTRL, Char('p')) => self.recall_older(),
            (NONE, Down) | (CTRL, Char('n')) => self.recall_newer(),
            _ => return Reply::Unhandled,
        }
        Reply::Handled
    }

    /// Keeps what `masker` knows out of the history's file.
    pub(crate) fn masking(mut self, masker: Masker) -> Self {
        self.history.masker = masker;
        self
    }

    /// What Enter does: takes the draft, unless it is blank, and saves it in the history.
    pub(crate) fn submit(&mut self) -> Reply {
        if self.field.text().trim().is_empty() {
            return Reply::Handled;
        }
        let draft = self.take();
        if let Err(error) = self.history.save(&draft.text) {
            self.warning = Some(format!("cannot save the prompt history: {error}"));
        }
        Reply::Submit(draft)
    }

    /// Resolves when there is something new to draw. Cancel-safe.
    pub(crate) async fn changed(&mut self) {
        self.paths.listed().await;
        self.renew_menu();
    }

    /// The draft, then a warning, the menu or the search; and where the caret is among them.
    pub(crate) fn render(&self, width: u16, max_rows: usize) -> (Vec<Line<'static>>, Position) {
        let spare = max_rows.saturating_sub(1);
        let (mut below, inner) = match (&self.search, &self.menu, &self.warning) {
            (Some(search), ..) => {
                let (lines, caret) = search.render(width, spare.min(MENU_ROWS + 3));
                (lines, Some(caret).filter(|caret| usize::from(caret.y) < spare))
            }
            (_, Some(menu), _) => {
                (menu.list.render(menu.choices.iter(), '▸', width, spare.min(MENU_ROWS)), None)
            }
            (.., Some(warning)) => {
                let line = Line::from(Span::styled(text::inert(warning), theme::WARNING));
                (text::wrap(line, width, ""), None)
            }
            _ => (Vec::new(), None),
        };
        below.truncate(spare);
        let mark = Span::styled("› ", theme::ACCENT);
        let (mut lines, caret) = self.field.render(mark, width, max_rows - below.len());
        let caret = inner.map_or(caret, |at| Position::new(at.x, at.y + lines.len() as u16));
        lines.extend(below);
        (lines, caret)
    }
}
