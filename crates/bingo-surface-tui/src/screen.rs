//! The terminal: finished lines above, in its own scrollback, and a live region below them.
//!
//! The screen starts where the shell's cursor is. It asks the terminal nothing, and clears only
//! what it drew itself. A frame is one synchronized write, or none if nothing changed. No control
//! character in what it is given reaches the terminal. The terminal is given back on a drop, a
//! panic and SIGTSTP.

mod canvas;
mod input;
mod paint;
mod reflow;
mod terminal;
#[cfg(test)]
mod tests;

use std::io;

use crossterm::Command;
use crossterm::clipboard::CopyToClipboard;
use crossterm::event::Event;
use ratatui::layout::Position;
use ratatui::text::Line;
use rustix::process::{self, Signal};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use self::input::Reader;
use self::paint::{Painter, Picture};
use self::reflow::Reflow;
use self::terminal::Shared;
use crate::text;

pub(crate) struct Screen {
    terminal: Shared,
    painter: Painter,
    reflow: Reflow,
    /// `None` while another program has the keys.
    reader: Option<Reader>,
    events: mpsc::UnboundedReceiver<Option<Event>>,
    sender: mpsc::UnboundedSender<Option<Event>>,
    job_control: JoinHandle<()>,
    size: (u16, u16),
    /// Until then the terminal may have a size that it has not told yet, and frames wait.
    settles: Option<Instant>,
    focused: bool,
}

impl Screen {
    /// Takes the terminal. Needs a tokio runtime.
    pub(crate) fn enter(colour: bool) -> io::Result<Self> {
        let stops = signal(SignalKind::from_raw(Signal::TSTP.as_raw()))?;
        let reflow = Reflow::detect(|name| std::env::var(name).ok());
        let terminal = Shared::new(reflow);
        terminal.give_back_on_panic();
        let (sender, events) = mpsc::unbounded_channel();
        let mut screen = Self {
            job_control: tokio::spawn(terminal.clone().obey_stops(stops, sender.clone())),
            terminal,
            painter: Painter { colour },
            reflow,
            reader: None,
            events,
            sender,
            size: terminal::size(),
            settles: None,
            focused: true,
        };
        screen.terminal.lock().take()?;
        screen.reader = Some(Reader::start(screen.sender.clone())?);
        Ok(screen)
    }

    /// Columns and rows, each at least one.
    pub(crate) fn size(&self) -> (u16, u16) {
        terminal::size()
    }

    /// The next input, or `None` if the terminal has gone. A resize is also the sign that the
    /// screen wants a frame. Cancel-safe.
    pub(crate) async fn event(&mut self) -> Option<Event> {
        let settled = sleep_until(self.settles.unwrap_or_else(Instant::now));
        let event = tokio::select! {
            event = self.events.recv() => event.flatten(),
            () = settled, if self.settles.is_some() => {
                self.settles = None;
                Some(terminal::resized())
            }
        };
        match event {
            // The size may be back to what it was, with rows cut off on the way.
            Some(Event::Resize(..)) => self.refresh(),
            Some(Event::FocusGained) => self.focused = true,
            Some(Event::FocusLost) => self.focused = false,
            None => self.events.close(),
            Some(_) => {}
        }
        event
    }

    /// Adds `finished` to the scrollback and shows `live` below it. `cursor` is a column and an
    /// index in `live`. Of more rows than fit, the last are shown, or those up from the cursor.
    pub(crate) fn draw(
        &mut self,
        finished: &[Line],
        live: &[Line],
        cursor: Option<Position>,
    ) -> io::Result<()> {
        let finished = self.painter.logical(finished);
        self.terminal.lock().canvas.finish(&finished);
        self.show(self.painter.picture(live, cursor, self.size()), false)
    }

    /// Shows `lines` on the alternate screen, which the next [`Self::draw`] leaves.
    pub(crate) fn draw_full(&mut self, lines: &[Line], cursor: Option<Position>) -> io::Result<()> {
        self.show(self.painter.picture(lines, cursor, self.size()), true)
    }

    fn show(&mut self, picture: Picture, full: bool) -> io::Result<()> {
        if picture.size != self.size {
            self.size = picture.size;
            self.settles = self.reflow.lag().map(|lag| Instant::now() + lag);
        } else if self.settles.is_some_and(|then| Instant::now() < then) {
            return Ok(());
        }
        self.terminal.lock().show(picture, full)
    }

    /// Makes the next frame write every live row, for when another program has written over them.
    pub(crate) fn refresh(&mut self) {
        self.terminal.lock().canvas.distrust();
    }

    /// Hands the terminal and its keys to another program. Finished lines wait for the return.
    pub(crate) fn suspend(&mut self) -> io::Result<()> {
        let Some(reader) = self.reader.take() else { return Ok(()) };
        // Its thread must have stopped reading before the other program starts to.
        drop(reader);
        self.terminal.lock().lend()
    }

    pub(crate) fn resume(&mut self) -> io::Result<()> {
        if self.reader.is_some() {
            return Ok(());
        }
        self.reader = Some(Reader::start(self.sender.clone())?);
        _ = self.sender.send(Some(terminal::resized()));
        self.terminal.lock().reclaim()
    }

    /// Does what Ctrl-Z does outside raw mode. After `fg`, [`Self::event`] gives a resize.
    pub(crate) fn stop(&mut self) -> io::Result<()> {
        Ok(process::kill_current_process_group(Signal::TSTP)?)
    }

    /// Rings the bell. If the window is not in focus, also asks for a desktop notification.
    pub(crate) fn notify(&mut self, message: &str) -> io::Result<()> {
        if !self.focused {
            // Some terminals read a number and a semicolon here as another command.
            terminal::write(&format!("\x1b]9;{}\x1b\\", one_line(message).replace(';', ",")))?;
        }
        terminal::write("\x07")
    }

    /// Asks the terminal to put `text` on the clipboard, which also works over SSH.
    pub(crate) fn copy(&mut self, text: &str) -> io::Result<()> {
        let mut request = String::new();
        CopyToClipboard::to_clipboard_from(text)
            .write_ansi(&mut request)
            .map_err(io::Error::other)?;
        terminal::write(&request)
    }

    pub(crate) fn set_title(&mut self, title: &str) -> io::Result<()> {
        self.terminal.lock().set_title(&one_line(title))
    }
}

impl Drop for Screen {
    /// Erases the live region, so that the shell goes on right below the finished lines.
    fn drop(&mut self) {
        self.job_control.abort();
        // It fails only if the terminal has gone, and then there is nothing to restore.
        _ = self.terminal.lock().lend();
    }
}

fn one_line(text: &str) -> String {
    text::glimpse(text).replace('\t', " ")
}
