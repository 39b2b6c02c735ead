//! Splits a stream of server-sent events into the `data` of each.
//!
//! All three wires repeat an event's name inside its data, so no other field is kept. Unlike the
//! parsers on crates.io, this one bounds an event's size and is fed one network read at a time.

use bingo_sdk::{Code, Error, ModelError, limits};

const BOM: &[u8] = b"\xEF\xBB\xBF";

#[derive(Default)]
pub(crate) struct Splitter {
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    data: Vec<u8>,
    after_cr: bool,
}

impl Splitter {
    pub(crate) fn feed(
        &mut self,
        mut bytes: &[u8],
        mut on_data: impl FnMut(&[u8]) -> Result<(), ModelError>,
    ) -> Result<(), ModelError> {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            let piece = &bytes[..end.unwrap_or(bytes.len())];
            if self.data.len() + self.line.len() + piece.len() > limits::MESSAGE + "data: ".len() {
                let message =
                    format!("an event is past the limit of {} MiB", limits::MESSAGE >> 20);
                return Err(Error::new(Code::Limit, message).hint("check the server").into());
            }
            let is_whole = end.is_some() && self.line.is_empty();
            if !is_whole {
                self.line.extend_from_slice(piece);
            }
            let Some(end) = end else { break };
            self.after_cr = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];

            let line = if is_whole { piece } else { &self.line };
            let line = line.strip_prefix(BOM).unwrap_or(line);
            if let Some(data) = line.strip_prefix(b"data:") {
                if !self.data.is_empty() {
                    self.data.push(b'\n');
                }
                self.data.extend_from_slice(data.trim_ascii_start());
            } else if line.is_empty() && !self.data.is_empty() {
                on_data(self.data.trim_ascii_end())?;
                self.data.clear();
            }
            self.line.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(bytes: &[u8], size: usize) -> Result<Vec<String>, ModelError> {
        let (mut splitter, mut events) = (Splitter::default(), Vec::new());
        for read in bytes.chunks(size) {
            splitter.feed(read, |data| {
                events.push(String::from_utf8_lossy(data).into_owned());
                Ok(())
            })?;
        }
        Ok(events)
    }

    #[test]
    fn events_are_the_same_for_every_line_end_and_read_size() {
        let stream = "\u{feff}data: é\n\n: alive\n\nevent: x\nodd\ndata:a\ndata: b\n\ndata: cut";
        for line_end in ["\n", "\r\n", "\r"] {
            let stream = stream.replace('\n', line_end);
            for size in 1..=stream.len() {
                assert_eq!(split(stream.as_bytes(), size).unwrap(), ["é", "a\nb"]);
            }
        }
    }

    #[test]
    fn an_event_may_reach_the_limit_but_not_pass_it() {
        let event = |len| format!("data: {}\n\n", "x".repeat(len));
        assert_eq!(split(event(limits::MESSAGE).as_bytes(), 1 << 16).unwrap().len(), 1);
        let refused = split(event(limits::MESSAGE + 1).as_bytes(), 1 << 16).unwrap_err();
        assert_eq!(refused.error.message, "an event is past the limit of 32 MiB");
    }
}
