//! What enters a draft other than by typing: pastes, images, and drafts that come back.

use std::mem;

use bingo_sdk::image;

use super::{Attachment, Composer, Draft, images};
use crate::field::Field;

const MOST_UNFOLDED_LINES: usize = 15;

impl Composer {
    /// Puts a draft back, above whatever has been typed since.
    pub(crate) fn restore(&mut self, draft: Draft) {
        let since = self.take();
        for Draft { mut text, images } in [draft, since] {
            if !self.is_empty() && !text.is_empty() {
                self.field.insert("\n");
            }
            let mut images = images.into_iter();
            let tokens: Vec<_> = images::tokens(&text).map(String::from).collect();
            for (mut token, image) in tokens.into_iter().zip(&mut images) {
                if self.field.buffer.tokens.contains(&token) {
                    let taken = mem::replace(&mut token, self.fresh_token(""));
                    text = text.replacen(&taken, &token, 1);
                }
                self.field.buffer.tokens.push(token);
                self.attachments.push(Attachment::Image(image));
            }
            self.field.insert(&text);
            for image in images {
                self.insert_image("", image);
            }
        }
    }

    pub(crate) fn paste(&mut self, text: &str) {
        if let Some(search) = &mut self.search {
            return search.paste(text);
        }
        self.menu = None;
        self.warning = None;
        let draft = self.field.text();
        let wants_path =
            draft.starts_with('!') || draft[..self.field.buffer.caret()].ends_with('@');
        let Some(files) = images::dropped(text, &self.paths.cwd).filter(|_| !wants_path) else {
            return self.insert_text(text);
        };
        for file in files {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if !self.try_attach(&name, images::read(&file).map_err(|error| error.to_string())) {
                self.field.insert(&format!("{} ", file.display()));
            }
        }
    }

    pub(crate) fn attach(&mut self, name: String, image: Vec<u8>) {
        self.try_attach(&name, Ok(image));
    }

    fn try_attach(&mut self, name: &str, image: Result<Vec<u8>, String>) -> bool {
        let checked = |image: Vec<u8>| image::check(&image).map(|_| image);
        match image.and_then(|image| checked(image).map_err(|error| error.explained())) {
            Ok(image) => self.insert_image(name, image),
            Err(problem) => {
                self.warning = Some(format!("cannot attach {name}: {problem}"));
                return false;
            }
        }
        true
    }

    fn fresh_token(&self, name: &str) -> String {
        let buffer = &self.field.buffer;
        let mut number =
            self.attachments.iter().filter(|it| matches!(it, Attachment::Image(_))).count();
        loop {
            number += 1;
            let token = images::token(number, name);
            if !buffer.tokens.contains(&token) && !buffer.text().contains(&token) {
                return token;
            }
        }
    }

    fn insert_text(&mut self, text: &str) {
        // A field turns every kind of line break into `\n`, so the lines are counted in one.
        let mut cleaned = Field::default();
        cleaned.insert(text);
        let lines = cleaned.text().lines().count();
        if lines <= MOST_UNFOLDED_LINES || self.field.text().starts_with('!') {
            return self.field.insert(text);
        }
        let token = format!("[Paste #{}, {lines} lines]", self.attachments.len() + 1);
        self.field.insert(&token);
        self.field.buffer.tokens.push(token);
        self.attachments.push(Attachment::Paste(cleaned.take()));
    }

    fn insert_image(&mut self, name: &str, image: Vec<u8>) {
        let token = self.fresh_token(name);
        let before = &self.field.text()[..self.field.buffer.caret()];
        let gap = if before.ends_with(|c: char| !c.is_whitespace()) { " " } else { "" };
        self.field.insert(&format!("{gap}{token} "));
        self.field.buffer.tokens.push(token);
        self.attachments.push(Attachment::Image(image));
        self.menu = None;
    }
}
