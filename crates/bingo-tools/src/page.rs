//! Output that fits what the model is sent, so that the kernel never has to cut its middle out.

use bingo_sdk::limits::{TOOL_OUTPUT, encoded_len};

/// In bytes of JSON. The rest is left for a closing note and for the marks of masked secrets.
const ROOM: usize = TOOL_OUTPUT - 2048;

#[derive(Default)]
pub(crate) struct Page {
    text: String,
    used: usize,
}

impl Page {
    /// Adds a line, unless it does not fit.
    #[must_use]
    pub(crate) fn push(&mut self, line: &str) -> bool {
        // The quotes around the line take as much room as its escaped line break will.
        let used = self.used + encoded_len(line);
        if used > ROOM {
            return false;
        }
        self.used = used;
        self.text.extend([line, "\n"]);
        true
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(crate) fn into_text(self) -> String {
        self.text
    }
}

/// As much of the start of `text` as fits on a page.
pub(crate) fn first_page(text: &str) -> &str {
    let mut used = 0;
    let overflow = text.char_indices().find(|(_, character)| {
        used += encoded_len(character) - "\"\"".len();
        used > ROOM
    });
    &text[..overflow.map_or(text.len(), |(at, _)| at)]
}
