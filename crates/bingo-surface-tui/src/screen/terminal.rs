//! The real terminal's modes, and who has it: bingo, the shell or an editor.

use std::io::{self, Write};
use std::panic;
use std::sync::Arc;
use std::time::Duration;

use crossterm::event::Event;
use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use futures::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use rustix::process::{self, Signal};
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc::UnboundedSender;

use super::canvas::Canvas;
use super::paint::Picture;
use super::reflow::Reflow;

/// Bracketed paste, focus reports, kitty's unambiguous keys, and saving the title. A terminal
/// ignores those that it lacks, so there is no need to ask first.
const MODES_ON: &str = "\x1b[?2004h\x1b[?1004h\x1b[>1u\x1b[22;2t";
const MODES_OFF: &str = "\x1b[23;2t\x1b[<u\x1b[?1004l\x1b[?2004l\x1b[?25h";

pub(super) struct Terminal {
    pub(super) canvas: Canvas,
    /// Whether bingo's modes are set.
    taken: bool,
    /// How many others have it. An editor can be stopped, and then the shell has it too.
    borrowers: usize,
    title: String,
}

impl Terminal {
    pub(super) fn take(&mut self) -> io::Result<()> {
        if self.taken || self.borrowers > 0 {
            return Ok(());
        }
        enable_raw_mode()?;
        self.taken = true;
        write(&[MODES_ON, &self.title, &self.canvas.open(size())].concat())
    }

    fn give_back(&mut self) -> io::Result<()> {
        if !std::mem::take(&mut self.taken) {
            return Ok(());
        }
        let written = write(&(self.canvas.close(size()) + MODES_OFF));
        disable_raw_mode().and(written)
    }

    pub(super) fn lend(&mut self) -> io::Result<()> {
        self.borrowers += 1;
        self.give_back()
    }

    pub(super) fn reclaim(&mut self) -> io::Result<()> {
        self.borrowers -= 1;
        self.take()
    }

    pub(super) fn show(&mut self, picture: Picture, full: bool) -> io::Result<()> {
        // A panic gives the terminal back, but if it was a tool's, the UI lives on.
        self.take()?;
        if self.taken { write(&self.canvas.frame(picture, full)) } else { Ok(()) }
    }

    pub(super) fn set_title(&mut self, title: &str) -> io::Result<()> {
        let title = format!("\x1b]2;{title}\x1b\\");
        let before = std::mem::replace(&mut self.title, title);
        if self.taken && before != self.title { write(&self.title) } else { Ok(()) }
    }
}

/// The terminal, as the screen, the panic hook and job control share it.
#[derive(Clone)]
pub(super) struct Shared(Arc<Mutex<Terminal>>);

impl Shared {
    pub(super) fn new(reflow: Reflow) -> Self {
        let canvas = Canvas::new(reflow);
        let terminal = Terminal { canvas, taken: false, borrowers: 0, title: String::new() };
        Self(Arc::new(Mutex::new(terminal)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Terminal> {
        self.0.lock()
    }

    /// A panic's message then lands below the finished lines, on a terminal in its usual modes.
    pub(super) fn give_back_on_panic(&self) {
        let (shared, report) = (Arc::downgrade(&self.0), panic::take_hook());
        panic::set_hook(Box::new(move |panic| {
            let shared = shared.upgrade();
            // The wait is bounded, because the thread that panicked may be the one with the lock.
            let patience = Duration::from_millis(500);
            let mut terminal = shared.as_ref().and_then(|shared| shared.try_lock_for(patience));
            if let Some(terminal) = &mut terminal {
                _ = terminal.give_back();
            }
            report(panic);
        }));
    }

    /// On each SIGTSTP, leaves the terminal to the shell until the job goes on.
    pub(super) async fn obey_stops(
        self,
        mut stops: unix::Signal,
        events: UnboundedSender<Option<Event>>,
    ) {
        while stops.recv().await.is_some() {
            // A job in the session's first group has no shell above it that could continue it.
            if process::getsid(None) == Ok(process::getpgrp()) {
                continue;
            }
            let continued = unix::signal(SignalKind::from_raw(Signal::CONT.as_raw()));
            let Ok(mut continued) = continued else { continue };
            // If the terminal fails here, the next frame fails too, and reports it.
            _ = self.lock().lend();
            if process::kill_process(process::getpid(), Signal::STOP).is_ok() {
                continued.recv().await;
            }
            // The process that the shell waits for passes on its own copy of the signal.
            _ = stops.recv().now_or_never();
            _ = self.lock().reclaim();
            _ = events.send(Some(resized()));
        }
    }
}

pub(super) fn size() -> (u16, u16) {
    match rustix::termios::tcgetwinsize(io::stdout()) {
        Ok(size) if size.ws_col > 0 && size.ws_row > 0 => (size.ws_col, size.ws_row),
        // Serial lines and some containers have no size.
        _ => (80, 24),
    }
}

/// The event that asks for a frame.
pub(super) fn resized() -> Event {
    let (width, height) = size();
    Event::Resize(width, height)
}

/// Writes past the buffer of `Stdout`, which would cut a frame in two at its last line break.
pub(super) fn write(text: &str) -> io::Result<()> {
    Unbuffered.write_all(text.as_bytes())
}

struct Unbuffered;

impl Write for Unbuffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(io::stdout(), bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
