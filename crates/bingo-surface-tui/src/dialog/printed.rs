//! A long output, kept as text. Only the lines that are looked at are ever styled.

use ratatui::text::Line;

use crate::render;

/// A longer line is shown in pieces of this many bytes, so that none takes long to wrap.
const PIECE: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Printed {
    text: String,
    /// Where each line ends, after its line feed.
    ends: Vec<usize>,
}

impl Printed {
    /// This reads all of it, so call it beside the keys.
    pub(crate) fn new(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes).into_owned();
        let (mut ends, mut end) = (Vec::new(), 0);
        for mut line in text.trim_end().split_inclusive('\n') {
            while !line.is_empty() {
                let length = line.floor_char_boundary(PIECE);
                line = &line[length..];
                end += length;
                ends.push(end);
            }
        }
        Self { text, ends }
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn line(&self, index: usize) -> Line<'static> {
        render::printed(self.text[self.start(index)..self.ends[index]].trim_end_matches('\n'))
    }

    /// The first line with `words`, from the line `from` on.
    pub(super) fn find(&self, words: &str, from: usize) -> Option<usize> {
        let start = self.start(from);
        self.line_at(start + self.text[start..].find(words)?)
    }

    /// The last line with `words`, before the line `until`.
    pub(super) fn find_back(&self, words: &str, until: usize) -> Option<usize> {
        self.line_at(self.text[..self.start(until)].rfind(words)?)
    }

    fn start(&self, index: usize) -> usize {
        index.min(self.len()).checked_sub(1).map_or(0, |before| self.ends[before])
    }

    fn line_at(&self, byte: usize) -> Option<usize> {
        Some(self.ends.partition_point(|&end| end <= byte)).filter(|&index| index < self.len())
    }
}
