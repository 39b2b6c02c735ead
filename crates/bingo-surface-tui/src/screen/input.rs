//! The terminal's input, read on a thread of its own.
//!
//! crossterm's stream gives one event for each wake-up, and only wakes the task that polled it
//! first. Behind a channel, a burst of keys is ready at once, and anyone may poll.

use std::io::{self, IsTerminal};
use std::thread;

use crossterm::event::{Event, EventStream};
use futures::StreamExt;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

/// Reads until it is dropped.
pub(super) struct Reader(Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>);

impl Reader {
    /// Sends `None` if the terminal goes away.
    pub(super) fn start(events: mpsc::UnboundedSender<Option<Event>>) -> io::Result<Self> {
        let (runtime, (stop, stopped)) = (Handle::current(), oneshot::channel());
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
    let Ok(terminal) = AsyncFd::with_interest(io::stdout(), Interest::READABLE) else {
        return std::future::pending().await;
    };
    while let Ok(mut woken) = terminal.readable().await {
        if woken.ready().is_read_closed() || !terminal.get_ref().is_terminal() {
            return;
        }
        woken.clear_ready();
    }
}
