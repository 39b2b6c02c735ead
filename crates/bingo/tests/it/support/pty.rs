//! The real binary in a pseudo-terminal, with an emulator on the other side.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use regex::Regex;
use serde_json::Value;

use super::Sandbox;

/// Keys, as a terminal without extensions sends them.
pub(crate) mod key {
    pub(crate) const ENTER: &str = "\r";
    /// In kitty's form. A bare escape that is read along with the next key would mean Alt.
    pub(crate) const ESCAPE: &str = "\x1b[27u";
    pub(crate) const TAB: &str = "\t";
    pub(crate) const SHIFT_TAB: &str = "\x1b[Z";
    pub(crate) const BACKSPACE: &str = "\x7f";
    pub(crate) const UP: &str = "\x1b[A";
    pub(crate) const DOWN: &str = "\x1b[B";
    pub(crate) const LEFT: &str = "\x1b[D";
    pub(crate) const ALT_UP: &str = "\x1b[1;3A";

    pub(crate) fn ctrl(letter: char) -> String {
        char::from(letter as u8 & 0x1f).into()
    }
}

const PATIENCE: Duration = Duration::from_secs(30);

impl Sandbox {
    /// The terminal UI at 80 by 24, with a model that gives `replies`.
    pub(crate) fn tui(&self, replies: Value, arguments: &[&str]) -> Pty {
        self.pty(self.bingo().args(["--model", &self.script(replies)]).args(arguments), (80, 24))
    }

    /// Runs `command`, with only the variables set on it, in a terminal of columns by rows.
    pub(crate) fn pty(&self, command: &Command, size: (u16, u16)) -> Pty {
        let mut builder = CommandBuilder::new(command.get_program());
        let arguments = Vec::from_iter(command.get_args().map(|it| it.to_string_lossy()));
        let is_local_ui = command.get_program() == self.bingo().get_program()
            && arguments.first().is_none_or(|first| first.starts_with('-'))
            && !arguments.iter().any(|it| it == "--connect");
        // As if the offer of `auto` had been declined before, unless the test is about it.
        if is_local_ui && !self.root.join("first-start").exists() {
            let folder = command.get_current_dir().unwrap_or(&self.project);
            builder.args(["--set", &format!("projects.{folder:?}.mode=\"ask\"")]);
        }
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap_or(&self.project));
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        for (name, value) in command.get_envs() {
            value.into_iter().for_each(|value| builder.env(name, value));
        }
        let pair = native_pty_system().openpty(pty_size(size)).unwrap();
        let child = pair.slave.spawn_command(builder).unwrap();
        let parser = vt100::Parser::new(count(size.1), count(size.0), 100_000);
        let emulator = Emulator { parser, raw: Vec::new(), fed: 0, has_ended: false };
        let shared = Arc::new((Mutex::new(emulator), Condvar::new()));
        let (mut output, theirs) = (pair.master.try_clone_reader().unwrap(), shared.clone());
        thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            loop {
                let length = output.read(&mut buffer).unwrap_or(0);
                lock(&theirs.0).receive(&buffer[..length]);
                theirs.1.notify_all();
                if length == 0 {
                    break;
                }
            }
        });
        let (input, root) = (pair.master.take_writer().unwrap(), self.root.display().to_string());
        Pty { master: pair.master, child, input, shared, root }
    }
}

/// Dropping it kills the program.
pub(crate) struct Pty {
    master: Box<dyn MasterPty + Send>,
    child: Box<dyn Child + Send + Sync>,
    input: Box<dyn Write + Send>,
    shared: Arc<(Mutex<Emulator>, Condvar)>,
    root: String,
}

impl Pty {
    /// Types text or [`key`]s. Wait for the first screen before: until then the terminal is not raw.
    pub(crate) fn send(&mut self, keys: impl AsRef<str>) -> &mut Self {
        self.input.write_all(keys.as_ref().as_bytes()).unwrap();
        self
    }

    /// Types `text`, then Enter.
    pub(crate) fn submit(&mut self, text: &str) -> &mut Self {
        self.send(text).send(key::ENTER)
    }

    pub(crate) fn queue(&mut self, text: &str) -> &mut Self {
        self.send(text).send(key::ctrl('q'))
    }

    pub(crate) fn paste(&mut self, text: &str) -> &mut Self {
        self.send(format!("\x1b[200~{text}\x1b[201~"))
    }

    /// Like xterm, the emulator cuts off rows that no longer fit.
    pub(crate) fn resize(&mut self, size: (u16, u16)) -> &mut Self {
        let mut emulator = self.emulator();
        emulator.parser.set_size(count(size.1), count(size.0));
        self.master.resize(pty_size(size)).unwrap();
        drop(emulator);
        self
    }

    #[track_caller]
    pub(crate) fn wait_for(&mut self, text: &str) -> &mut Self {
        self.wait_until(&format!("{text:?}"), |screen| screen.contains(text))
    }

    /// Waits for `text` in a draft whose length the test does not know, so that it may wrap anywhere.
    #[track_caller]
    pub(crate) fn wait_for_typed(&mut self, text: &str) -> &mut Self {
        self.wait_until(&format!("{text:?}"), |screen| screen.replace("\n  ", "").contains(text))
    }

    #[track_caller]
    pub(crate) fn wait_for_no(&mut self, text: &str) -> &mut Self {
        self.wait_until(&format!("the end of {text:?}"), |screen| !screen.contains(text))
    }

    /// Waits until `holds` for [`Self::screen`].
    #[track_caller]
    pub(crate) fn wait_until(&mut self, what: &str, holds: impl Fn(&str) -> bool) -> &mut Self {
        self.wait(what, |emulator| holds(&emulator.screen()))
    }

    /// Waits for a column and a row.
    #[track_caller]
    pub(crate) fn wait_for_cursor(&mut self, at: (u16, u16)) -> &mut Self {
        let is_there = |it: &Emulator| it.parser.screen().cursor_position() == (at.1, at.0);
        self.wait(&format!("the cursor at {at:?}"), is_there)
    }

    /// Waits for `text` on a row whose first cell is not faint, as a question's is once it listens.
    #[track_caller]
    pub(crate) fn wait_for_bright(&mut self, text: &str) -> &mut Self {
        self.wait(&format!("a bright {text:?}"), |emulator| {
            let screen = emulator.parser.screen();
            let mut rows = (0..).zip(screen.rows(0, u16::MAX));
            rows.any(|(at, row)| row.contains(text) && !screen.cell(at, 0).unwrap().dim())
        })
    }

    /// Waits for bytes that do not show, such as a bell.
    #[track_caller]
    pub(crate) fn wait_for_raw(&mut self, bytes: &str) -> &mut Self {
        self.wait(&format!("{bytes:?}"), |it| String::from_utf8_lossy(&it.raw).contains(bytes))
    }

    /// Waits for the end of the program and its output, and gives the exit code.
    #[track_caller]
    pub(crate) fn exit_code(&mut self) -> u32 {
        self.wait("the exit", |emulator| emulator.has_ended);
        self.child.wait().unwrap().exit_code()
    }

    #[track_caller]
    fn wait(&mut self, what: &str, holds: impl Fn(&Emulator) -> bool) -> &mut Self {
        let goes_on = |emulator: &mut Emulator| !emulator.has_ended && !holds(emulator);
        let (emulator, _) =
            self.shared.1.wait_timeout_while(self.emulator(), PATIENCE, goes_on).unwrap();
        let (row, column) = emulator.parser.screen().cursor_position();
        let why = if emulator.has_ended { "the program ended" } else { "time ran out" };
        let screen = emulator.screen();
        assert!(holds(&emulator), "{why} before {what}. Cursor at ({column}, {row}) in:\n{screen}");
        drop(emulator);
        self
    }

    /// The visible rows, without blanks at their ends or below them. Never half a frame.
    pub(crate) fn screen(&self) -> String {
        self.emulator().screen()
    }

    /// [`Self::screen`], with what differs from run to run masked.
    pub(crate) fn masked(&self) -> String {
        self.mask(&self.screen())
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        let masks = [
            (r"\b[0-9A-HJKMNP-TV-Z]{26}\b", "[id]"),
            (r"\.tmp[0-9A-Za-z]{6}", "[tmp]"),
            (r"\b(\d+[hm] ?)*\d+(\.\d+)?( ?ms|s)\b", "[time]"),
            (r"\b(\d{4}-\d\d-\d\d[ T])?\d\d:\d\d(:\d\d)?\b", "[clock]"),
            (r"[\u{2801}-\u{28ff}]", "*"),
        ];
        masks.into_iter().fold(text.replace(&self.root, "[root]"), |text, (pattern, mask)| {
            Regex::new(pattern).unwrap().replace_all(&text, mask).into_owned()
        })
    }

    /// The scrollback and the screen as a copy would give them, with wrapped rows joined.
    pub(crate) fn history(&self) -> String {
        let mut emulator = self.emulator();
        let (screen, mut text) = (emulator.parser.screen_mut(), String::new());
        for back in (0..=screen.scrollback_len()).rev() {
            screen.set_scrollback(back);
            let rows = screen.rows(0, u16::MAX).take(if back > 0 { 1 } else { usize::MAX });
            for (index, row) in (0..).zip(rows) {
                text.extend([&*row, if screen.row_wrapped(index) { "" } else { "\n" }]);
            }
        }
        text.trim_end().to_owned()
    }

    /// Column and row.
    pub(crate) fn cursor(&self) -> (u16, u16) {
        self.inspect(|screen| (screen.cursor_position().1, screen.cursor_position().0))
    }

    /// Reads cells, styles and modes.
    pub(crate) fn inspect<T>(&self, read: impl FnOnce(&vt100::Screen) -> T) -> T {
        read(self.emulator().parser.screen())
    }

    /// All that the program has written.
    pub(crate) fn raw(&self) -> String {
        String::from_utf8_lossy(&self.emulator().raw).into_owned()
    }

    /// Whether a shell would find the terminal as it left it.
    pub(crate) fn is_restored(&self) -> bool {
        let fresh = native_pty_system().openpty(PtySize::default()).unwrap().master;
        let modes = |master: &dyn MasterPty| master.get_termios().unwrap().local_flags;
        modes(&*self.master) == modes(&*fresh)
            && self
                .inspect(|it| !(it.hide_cursor() || it.bracketed_paste() || it.alternate_screen()))
    }

    pub(crate) fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_raw(self.child.process_id().unwrap().cast_signed()).unwrap()
    }

    fn emulator(&self) -> MutexGuard<'_, Emulator> {
        lock(&self.shared.0)
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // The pty's own way starts with SIGHUP, which would leave the work running.
            _ = rustix::process::kill_process(self.pid(), rustix::process::Signal::KILL);
            _ = self.child.wait();
        }
    }
}

struct Emulator {
    parser: vt100::Parser,
    raw: Vec<u8>,
    /// How much of `raw` the parser has had. A synchronized frame waits for its end.
    fed: usize,
    has_ended: bool,
}

impl Emulator {
    fn receive(&mut self, bytes: &[u8]) {
        self.has_ended = bytes.is_empty();
        self.raw.extend(bytes);
        let new = &self.raw[self.fed..];
        let last = |mark: &[u8]| new.windows(mark.len()).rposition(|window| window == mark);
        let (begin, end) = (last(b"\x1b[?2026h"), last(b"\x1b[?2026l"));
        let whole = begin.filter(|_| begin > end && !self.has_ended).unwrap_or(new.len());
        self.parser.process(&new[..whole]);
        self.fed += whole;
    }

    fn screen(&self) -> String {
        let rows = self.parser.screen().rows(0, u16::MAX);
        rows.map(|row| row.trim_end().to_owned() + "\n").collect::<String>().trim_end().to_owned()
    }
}

fn lock(emulator: &Mutex<Emulator>) -> MutexGuard<'_, Emulator> {
    emulator.lock().unwrap_or_else(PoisonError::into_inner)
}

fn count(n: u16) -> NonZeroU16 {
    n.try_into().unwrap()
}

fn pty_size((cols, rows): (u16, u16)) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}
