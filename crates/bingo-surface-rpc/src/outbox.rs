//! Messages that wait for the client to take them.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::task::{Poll, ready};

use futures::{Sink, SinkExt};

pub(crate) struct Outbox<S> {
    sink: S,
    messages: VecDeque<String>,
    bytes: usize,
    is_flushed: bool,
}

impl<S: Sink<String, Error = io::Error> + Unpin> Outbox<S> {
    pub(crate) fn new(sink: S) -> Self {
        Self { sink, messages: VecDeque::new(), bytes: 0, is_flushed: true }
    }

    pub(crate) fn push(&mut self, message: String) {
        self.bytes += message.len();
        self.messages.push_back(message);
        self.is_flushed = false;
    }

    /// How much the sink has not taken yet.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn is_flushed(&self) -> bool {
        self.is_flushed
    }

    /// Writes everything. Cancelling it loses nothing.
    pub(crate) async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|cx| {
            loop {
                ready!(self.sink.poll_ready_unpin(cx))?;
                let Some(message) = self.messages.pop_front() else { break };
                self.bytes -= message.len();
                self.sink.start_send_unpin(message)?;
            }
            ready!(self.sink.poll_flush_unpin(cx))?;
            self.is_flushed = true;
            Poll::Ready(Ok(()))
        })
        .await
    }
}
