//! Markdown, drawn as it streams.
//!
//! The text is cut into pieces at places that depend only on the text, and each piece is read once.
//! So every way of splitting a text gives the same lines, in linear time. A CommonMark parser
//! cannot promise that, as a later line may change any earlier one. So the blocks are found here,
//! and that parser reads only what is inside each.

mod blocks;
mod syntax;
#[cfg(test)]
mod tests;

use self::blocks::Blocks;
use super::Lines;

/// A longer line of prose is read in pieces.
const LONGEST_PROSE: usize = 4 << 10;
/// A longer line of code is broken.
const LONGEST_CODE: usize = 64 << 10;

pub(crate) fn markdown(text: &str, width: u16) -> Lines {
    Markdown::default().finish(text, width)
}

/// Each method takes the whole text so far, and reads only what is new.
#[derive(Clone, Default)]
pub(crate) struct Markdown {
    read: usize,
    blocks: Blocks,
}

impl Markdown {
    /// The lines that no later text can change, each once.
    pub(crate) fn settle(&mut self, text: &str, width: u16) -> Lines {
        while !self.blocks.is_loading() && self.step(text, width) {}
        self.blocks.take()
    }

    /// The unsettled lines as they would be if the text ended here.
    pub(crate) fn preview(&self, text: &str, width: u16) -> Lines {
        let mut ahead = self.clone();
        if self.blocks.is_loading() {
            ahead.blocks.stop_colouring();
        }
        let end = text.floor_char_boundary(self.read + LONGEST_PROSE);
        ahead.finish(&text[..end], width)
    }

    /// All the lines that have not been settled.
    pub(crate) fn finish(mut self, text: &str, width: u16) -> Lines {
        while self.step(text, width) {}
        if let Some(rest) = text.get(self.read..).filter(|rest| !rest.is_empty()) {
            self.blocks.read(rest.trim_end_matches('\r'), true, width);
        }
        self.blocks.close(width);
        self.blocks.take()
    }

    /// Reads the next piece, if all of it has come.
    fn step(&mut self, text: &str, width: u16) -> bool {
        let rest = text.get(self.read..).unwrap_or_default();
        let longest = if self.blocks.is_in_code() { LONGEST_CODE } else { LONGEST_PROSE };
        let window = &rest[..rest.floor_char_boundary(longest)];
        if let Some((line, _)) = window.split_once('\n') {
            self.blocks.read(line.trim_end_matches('\r'), true, width);
            self.read += line.len() + 1;
        } else if rest.len() > longest {
            // Emphasis seldom spans the end of a sentence.
            let after = |mark: &str| Some(window.rfind(mark)? + mark.len());
            let late = |end: &usize| *end > longest / 2;
            let end = after(". ").filter(late).or(after(" ").filter(late)).unwrap_or(window.len());
            self.blocks.read(&window[..end], false, width);
            self.read += end;
        } else {
            return false;
        }
        true
    }
}
