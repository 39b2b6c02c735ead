//! The terminal's input, read on a thread of its own.
//!
//! crossterm's stream gives one event for each wake-up, and only wakes the task that polled it
//! first. Behind a channel, a burst of keys is ready at once, and anyone may poll.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::thread;

use crossterm::event::{Event, EventStream};
use futures::StreamExt;
use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

/// Reads until it is dropped.
pub(super) struct Reader(Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>);

impl Reader {
    /// Sends `None` if the terminal goes away.
    pub(super) fn start(events: mpsc::UnboundedSender<Option<Event>>) -> io::Result<Self> {
        let runtime = Handle::current();
        let (stop, stopped) = oneshot::channel();
        let read = async move {
            tokio::select! {
                _ = stopped => return,
                () = forward(&events) => {}
                () = hang_up() => {}
            }
            _ = events.send(None);
        };
        let thread = thread::Builder::new().name("keys".into());
        Ok(Self(Some((stop, thread.spawn(move || runtime.block_on(read))?))))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

async fn forward(events: &mpsc::UnboundedSender<Option<Event>>) {
    let mut stream = EventStream::new();
    while let Some(Ok(event)) = stream.next().await {
        _ = events.send(Some(event));
    }
}

/// crossterm takes a hang-up for an endless run of empty reads.
async fn hang_up() {
    // A pipe's receiver is tokio's safe way to watch a descriptor. Nothing is read from it.
    let copy = io::stdout().as_fd().try_clone_to_owned();
    let Ok(terminal) = copy.and_then(pipe::Receiver::from_owned_fd_unchecked) else {
        return std::future::pending().await;
    };
    let is_gone = || {
        if terminal.as_fd().is_terminal() { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
    };
    while let Ok(ready) = terminal.ready(Interest::READABLE).await {
        if ready.is_read_closed() || terminal.try_io(is_gone).is_ok() {
            return;
        }
    }
}
