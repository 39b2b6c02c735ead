//! What the terminal shows, and the bytes that change it. No I/O.
//!
//! The live region's place on the screen is never known, so every move is relative to the cursor.

use std::fmt::Write;

use super::paint::{Picture, Row};
use super::reflow::Reflow;

/// The terminal shows what lies between these at once. The cursor is hidden for those that cannot.
const BEGIN: &str = "\x1b[?2026h\x1b[?25l";
const END: &str = "\x1b[?2026l";
const SHOW_CURSOR: &str = "\x1b[?25h";
const ERASE_ROW: &str = "\r\x1b[2K";
/// It starts from the second column: from the screen's very corner, tmux and others take it for
/// `clear`, and move the stale rows to the scrollback.
const ERASE_DOWN: &str = "\r\x1b[2K\x1b[C\x1b[J\r";
const ENTER_FULL: &str = "\x1b[?1049h";
const LEAVE_FULL: &str = "\x1b[?1049l";
const HOME: &str = "\x1b[H";

pub(super) struct Canvas {
    reflow: Reflow,
    /// Finished lines that have yet to be written.
    finished: String,
    shown: Picture,
    /// Whether `shown` is on the alternate screen. The live region is then erased.
    is_full: bool,
    is_trusted: bool,
}

impl Canvas {
    pub(super) fn new(reflow: Reflow) -> Self {
        Self {
            reflow,
            finished: String::new(),
            shown: Picture::default(),
            is_full: false,
            is_trusted: true,
        }
    }

    /// Starts on the cursor's row, or on the next if there is text before the cursor: only then
    /// does a row of blanks wrap.
    pub(super) fn open(&mut self, size: (u16, u16)) -> String {
        self.shown = Picture { size, ..Picture::default() };
        " ".repeat(size.0.into()) + ERASE_ROW
    }

    /// Erases the live region, and leaves the cursor below the last finished line.
    pub(super) fn close(&mut self, size: (u16, u16)) -> String {
        self.frame(Picture { size, ..Picture::default() }, false)
    }

    pub(super) fn finish(&mut self, lines: &str) {
        self.finished.push_str(lines);
    }

    pub(super) fn distrust(&mut self) {
        self.is_trusted = false;
    }

    /// The bytes that show `next`. There are none if it is shown already.
    pub(super) fn frame(&mut self, next: Picture, full: bool) -> String {
        let starts_over = !self.is_trusted
            || next.size != self.shown.size
            || full != self.is_full
            || !full && !self.finished.is_empty();
        if !starts_over && next == self.shown {
            return String::new();
        }
        let mut out = Cursor { bytes: BEGIN.into(), row: self.shown.rest().0 };
        if starts_over {
            self.erase(&mut out, next.size.0, full);
        }
        for (index, row) in next.rows.iter().enumerate() {
            if self.shown.rows.get(index) != Some(row) {
                out.go_to(index);
                out.replace_row(row);
            }
        }
        if next.rows.len() < self.shown.rows.len() {
            out.go_to(next.rows.len());
            out.bytes.push_str(ERASE_DOWN);
        }
        out.rest_in(&next);
        self.shown = next;
        self.is_full = full;
        self.is_trusted = true;
        out.bytes + END
    }

    /// Leaves the cursor at the top of an empty region, on the screen that `full` names.
    fn erase(&mut self, out: &mut Cursor, width: u16, full: bool) {
        if !self.is_full {
            out.row = self.reflow.rows_above_cursor(&self.shown, width);
            out.go_to(0);
            out.bytes.push_str(ERASE_DOWN);
        } else if !full {
            out.bytes.push_str(LEAVE_FULL);
        }
        if !(self.is_full && full) {
            out.bytes.push_str(&std::mem::take(&mut self.finished));
        }
        if full {
            out.bytes.extend([if self.is_full { "" } else { ENTER_FULL }, HOME, ERASE_DOWN]);
        }
        out.row = 0;
        self.shown.rows.clear();
    }
}

/// Bytes for the terminal, and the row of the region that they leave its cursor on.
struct Cursor {
    bytes: String,
    row: usize,
}

impl Cursor {
    fn go_to(&mut self, row: usize) {
        if row < self.row {
            _ = write!(self.bytes, "\x1b[{}A", self.row - row);
        }
        // Unlike a move down, a line feed makes room at the bottom of the screen.
        self.bytes.extend((self.row..row).map(|_| '\n'));
        self.row = row;
    }

    fn replace_row(&mut self, row: &Row) {
        self.bytes.push_str(ERASE_ROW);
        if row.is_doubtful { self.unwrapped(&row.bytes) } else { self.bytes.push_str(&row.bytes) }
    }

    /// Keeps to one row, even if the terminal finds `bytes` wider than it.
    fn unwrapped(&mut self, bytes: &str) {
        self.bytes.extend(["\x1b[?7l", bytes, "\x1b[?7h"]);
    }

    fn rest_in(&mut self, picture: &Picture) {
        self.go_to(picture.rest().0);
        self.bytes.push('\r');
        let Some(caret) = &picture.caret else { return };
        match &caret.lead {
            Some(lead) => self.unwrapped(lead),
            None => _ = write!(self.bytes, "\x1b[{}G", caret.column + 1),
        }
        self.bytes.push_str(SHOW_CURSOR);
    }
}
