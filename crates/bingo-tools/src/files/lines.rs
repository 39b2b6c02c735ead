//! A page of numbered lines from a stream, in memory that does not grow with the file.

use std::io::{self, BufRead};

use bingo_sdk::LineRange;
use bingo_sdk::limits::TOOL_OUTPUT;

use crate::page::{Page, first_page};
use crate::work::Outcome;

/// The lines that a call asks for.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) first: usize,
    pub(super) limit: usize,
}

pub(super) struct Lines {
    wanted: Wanted,
    page: Page,
    /// How many lines the page holds.
    shown: usize,
    is_full: bool,
    /// The start of the first line and its length, if not even that one fits.
    cut: Option<(String, usize)>,
    total: usize,
    has_line_end: bool,
    has_lone_cr: bool,
    is_lossy: bool,
}

impl Lines {
    /// Reads `text` to its end. Its lines end in the byte `terminator`.
    pub(super) fn scan(mut text: impl BufRead, terminator: u8, wanted: Wanted) -> io::Result<Self> {
        let mut lines = Self {
            wanted,
            page: Page::default(),
            shown: 0,
            is_full: false,
            cut: None,
            total: 0,
            has_line_end: false,
            has_lone_cr: false,
            is_lossy: false,
        };
        // Of the line that is being read: as much as could fit a page, and its whole length.
        let (mut start, mut len) = (Vec::new(), 0);
        loop {
            let buffer = text.fill_buf()?;
            if buffer.is_empty() {
                break;
            }
            let mut rest = buffer;
            while !rest.is_empty() {
                let end = memchr::memchr(terminator, rest);
                let piece = &rest[..end.unwrap_or(rest.len())];
                if lines.wants_next() {
                    start.extend(&piece[..piece.len().min(TOOL_OUTPUT - start.len())]);
                }
                len += piece.len();
                let Some(end) = end else { break };
                if start.len() == len && start.pop_if(|byte| *byte == b'\r').is_some() {
                    len -= 1;
                }
                lines.has_line_end = true;
                lines.add(&start, len);
                start.clear();
                len = 0;
                rest = &rest[end + 1..];
                if lines.is_full {
                    len = lines.count(rest, terminator);
                    break;
                }
            }
            let used = buffer.len();
            text.consume(used);
        }
        if len > 0 {
            lines.add(&start, len);
        }
        Ok(lines)
    }

    fn wants_next(&self) -> bool {
        !self.is_full && self.total + 1 >= self.wanted.first
    }

    /// Counts the lines that end in `text`, and gives the length of what follows the last.
    fn count(&mut self, text: &[u8], terminator: u8) -> usize {
        self.total += memchr::memchr_iter(terminator, text).count();
        text.len() - memchr::memrchr(terminator, text).map_or(0, |end| end + 1)
    }

    fn add(&mut self, start: &[u8], len: usize) {
        let is_wanted = self.wants_next();
        self.total += 1;
        if !is_wanted {
            return;
        }
        let line = String::from_utf8_lossy(start);
        let shown = if self.page.push(&format!("{}\t{line}", self.total)) {
            self.shown += 1;
            self.is_full = self.shown == self.wanted.limit;
            &line
        } else if self.page.is_empty() {
            self.is_full = true;
            self.cut = Some((first_page(&line).into(), len));
            first_page(&line)
        } else {
            self.is_full = true;
            ""
        };
        self.has_lone_cr |= shown.contains('\r');
        self.is_lossy |=
            shown.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(start).is_err();
    }

    /// Whether the text ended no line at all.
    pub(super) fn is_unbroken(&self) -> bool {
        !self.has_line_end
    }

    /// The lines that the page does not show whole.
    pub(super) fn unseen(&self) -> Vec<LineRange> {
        let number = |line: usize| u32::try_from(line).unwrap_or(u32::MAX);
        let before = LineRange::new(1, number(self.wanted.first - 1));
        let after =
            LineRange::new(number(self.wanted.first) + number(self.shown), number(self.total));
        before.into_iter().chain(after).collect()
    }

    pub(super) fn into_text(self) -> Outcome<String> {
        let (first, total) = (self.wanted.first, self.total);
        if total == 0 {
            return Ok("[The file is empty.]".into());
        } else if first > total {
            return Err(format!(
                "The file ends at line {total}. Give an offset of {total} or less."
            ));
        }
        let mut text = self.page.into_text();
        if let Some((start, len)) = self.cut {
            let shown = start.len();
            text = format!(
                "{first}\t{start}\n[Line {first} is cut after {shown} of {len} bytes. For the rest \
                 use grep, or cut -b through bash.]\n"
            );
        }
        if self.is_lossy {
            text += "[The file is not UTF-8. Each \u{fffd} stands for bytes of another encoding, \
                     such as Windows-1252 or GBK. To see them, use iconv through bash.]\n";
        }
        if self.has_lone_cr {
            text += "[A CR with no LF after it is shown as it is, and does not end a line here.]\n";
        }
        let last = first + self.shown.saturating_sub(1);
        if last < total {
            let next = last + 1;
            text += &format!("[Lines {first}-{last} of {total}. Read on with offset={next}.]");
        }
        Ok(text)
    }
}
