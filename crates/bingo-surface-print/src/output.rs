//! Standard output, which may be slow, full or closed.

use std::io::{self, ErrorKind};

use bingo_sdk::{Code, Error, Frame};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};

use crate::inert::inert_json;

/// What goes to stdout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// The final answer, or a transcript.
    #[default]
    Text,
    /// One frame a line.
    Json,
}

/// A buffered writer that drops everything after its first failure, and remembers that failure.
pub(crate) struct Output<W> {
    writer: BufWriter<W>,
    failure: Option<io::Error>,
}

impl<W: AsyncWrite + Unpin> Output<W> {
    pub(crate) fn new(writer: W) -> Self {
        Self { writer: BufWriter::with_capacity(64 << 10, writer), failure: None }
    }

    pub(crate) async fn write(&mut self, text: &str) {
        if !self.has_failed() {
            self.failure = self.writer.write_all(text.as_bytes()).await.err();
        }
    }

    pub(crate) async fn write_frame(&mut self, frame: &Frame) {
        match serde_json::to_string(frame) {
            Ok(json) => self.write(&(inert_json(json) + "\n")).await,
            Err(error) => self.failure = Some(error.into()),
        }
    }

    pub(crate) async fn flush(&mut self) {
        if !self.has_failed() {
            self.failure = self.writer.flush().await.err();
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// The failure, unless it is only that the reader has had enough, as `head` does.
    pub(crate) fn error(&self) -> Option<Error> {
        let failure =
            self.failure.as_ref().filter(|error| error.kind() != ErrorKind::BrokenPipe)?;
        let error = Error::new(Code::Io, format!("cannot write to stdout: {failure}"));
        Some(error.hint("send it somewhere else"))
    }
}
