//! The lines of a file from either end, read by position so that no cursor is shared.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The lines in a range of a file, first to last. Each keeps its line break.
pub(super) struct Forward<'a> {
    source: BufReader<Section<'a>>,
    line: Vec<u8>,
    /// Where the next line starts.
    pub(super) offset: u64,
}

impl<'a> Forward<'a> {
    pub(super) fn new(file: &'a File, range: Range<u64>, buffer: usize) -> Self {
        let offset = range.start;
        let source = BufReader::with_capacity(buffer, Section { file, range });
        Self { source, line: Vec::new(), offset }
    }

    /// The next line and where it starts.
    pub(super) fn next(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        self.line.clear();
        let start = self.offset;
        self.offset += self.source.read_until(b'\n', &mut self.line)? as u64;
        Ok((self.offset > start).then_some((start, &self.line)))
    }
}

struct Section<'a> {
    file: &'a File,
    range: Range<u64>,
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.range.end.saturating_sub(self.range.start).min(buffer.len() as u64);
        let read = self.file.read_at(&mut buffer[..wanted as usize], self.range.start)?;
        self.range.start += read as u64;
        Ok(read)
    }
}

/// The lines of a file, last to first, without their line breaks. The first one given is what
/// follows the last line break, which is nothing in a file that ends well.
pub(super) struct Backward<'a> {
    file: &'a File,
    /// The bytes from `start` that have not been given yet.
    window: Vec<u8>,
    start: u64,
    finished: bool,
}

impl<'a> Backward<'a> {
    /// Enough for the last frames of a session that ended its turn.
    const FIRST_READ: usize = 2048;

    pub(super) fn new(file: &'a File, len: u64) -> Self {
        Self { file, window: Vec::new(), start: len, finished: false }
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        while !self.finished {
            if let Some(newline) = memchr::memrchr(b'\n', &self.window) {
                let line = self.window.split_off(newline + 1);
                self.window.pop();
                return Ok(Some(line));
            }
            if self.start == 0 {
                self.finished = true;
                return Ok(Some(std::mem::take(&mut self.window)));
            }
            // Doubling keeps a long line linear.
            let more = self.start.min(self.window.len().max(Self::FIRST_READ) as u64);
            self.start -= more;
            let mut wider = vec![0; more as usize];
            self.file.read_exact_at(&mut wider, self.start)?;
            wider.append(&mut self.window);
            self.window = wider;
        }
        Ok(None)
    }
}
