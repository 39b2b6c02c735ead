//! A command's output, as text, in bounded memory.

use std::convert::Infallible;
use std::io::{self, PipeReader};
use std::time::Duration;

use bingo_sdk::limits::TOOL_OUTPUT_KEPT;
use encoding_rs::{Decoder, UTF_8};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::redraws::resolved;

/// Leaves room for the marker and for the note on how the command ended.
const KEPT: usize = TOOL_OUTPUT_KEPT - 1024;
const CHUNK: usize = 64 << 10;
const TAIL_BYTES: usize = 2048;
const TAIL_PERIOD: Duration = Duration::from_millis(100);

/// The reading end of a command's stdout and stderr.
pub(super) struct Pipe {
    receiver: pipe::Receiver,
    chunk: Vec<u8>,
}

impl Pipe {
    pub(super) fn new(reader: PipeReader) -> io::Result<Self> {
        let receiver = pipe::Receiver::from_owned_fd(reader.into())?;
        Ok(Self { receiver, chunk: Vec::with_capacity(CHUNK) })
    }

    /// At the end of the pipe it waits for ever: that says nothing about the end of the command.
    pub(super) async fn next(&mut self) -> &[u8] {
        self.chunk.clear();
        match self.receiver.read_buf(&mut self.chunk).await {
            Ok(1..) => &self.chunk,
            _ => std::future::pending().await,
        }
    }

    /// Only what is in the pipe now. A process that left the session may write for ever.
    pub(super) fn rest(&self) -> Vec<u8> {
        let mut rest = vec![0; rustix::io::ioctl_fionread(&self.receiver).unwrap_or(0) as usize];
        let len = rustix::io::read(&self.receiver, &mut rest[..]).unwrap_or(0);
        rest.truncate(len);
        rest
    }
}

pub(super) struct Capture {
    pipe: Pipe,
    kept: Kept,
}

impl Capture {
    pub(super) fn new(pipe: Pipe) -> Self {
        Self { pipe, kept: Kept::new(KEPT) }
    }

    /// Reads until it is dropped.
    pub(super) async fn follow(&mut self, show_tail: impl Fn(&str)) -> Infallible {
        let mut ticks = interval_at(Instant::now() + TAIL_PERIOD, TAIL_PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut unshown = false;
        loop {
            tokio::select! {
                biased;
                _ = ticks.tick() => {
                    if std::mem::take(&mut unshown) {
                        show_tail(self.kept.tail());
                    }
                }
                bytes = self.pipe.next() => {
                    unshown = true;
                    self.kept.push(bytes, false);
                }
            }
        }
    }

    /// For a command that goes on in the background.
    pub(super) fn hand_over(mut self) -> (Pipe, String) {
        (self.pipe, self.kept.take().0)
    }

    /// The text, and how many bytes are missing from its middle.
    pub(super) fn finish(mut self) -> (String, u64) {
        self.kept.push(&self.pipe.rest(), true);
        self.kept.take()
    }
}

/// The head and the tail of a text.
pub(super) struct Kept {
    limit: usize,
    decoder: Decoder,
    text: String,
    /// Where in `text` the omitted bytes were.
    gap: usize,
    omitted: u64,
}

impl Kept {
    pub(super) fn new(limit: usize) -> Self {
        let decoder = UTF_8.new_decoder_without_bom_handling();
        Self { limit, decoder, text: String::new(), gap: 0, omitted: 0 }
    }

    pub(super) fn push(&mut self, bytes: &[u8], last: bool) {
        // The decoder touches all of the spare room that it is given, so it gets its own.
        let room = self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default();
        let mut decoded = String::with_capacity(room);
        let _ = self.decoder.decode_to_string(bytes, &mut decoded, last);
        self.text += &decoded;
        if self.text.len() > self.limit {
            if self.omitted == 0 {
                self.gap = self.text.floor_char_boundary(self.limit / 2);
            }
            // Cutting more than is needed means that a byte is moved only once or so.
            let tail = self.text.ceil_char_boundary(self.text.len() - self.limit / 4);
            self.omitted += self.text.drain(self.gap..tail).as_str().len() as u64;
        }
    }

    pub(super) fn tail(&self) -> &str {
        let start = self.text.ceil_char_boundary(self.text.len().saturating_sub(TAIL_BYTES));
        match self.text[start..].split_once('\n') {
            Some((_, whole_lines)) if start > 0 && !whole_lines.is_empty() => whole_lines,
            _ => &self.text[start..],
        }
    }

    /// Gives the text and the number of omitted bytes, and starts anew.
    pub(super) fn take(&mut self) -> (String, u64) {
        if self.omitted > 0 {
            self.text.insert_str(self.gap, &format!("\n[{} bytes omitted]\n", self.omitted));
        }
        (resolved(std::mem::take(&mut self.text)), std::mem::take(&mut self.omitted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_stay_whole_across_reads_and_at_the_gap() {
        let mut kept = Kept::new(16);
        "一二三四五六七八九十".bytes().for_each(|byte| kept.push(&[byte], false));
        kept.push(b"\xE5", true);
        assert_eq!(kept.take(), ("一二\n[18 bytes omitted]\n九十\u{fffd}".into(), 18));
    }
}
