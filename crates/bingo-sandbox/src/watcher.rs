//! What kills a command's processes when bingo dies.
//!
//! No code of ours runs after `kill -9`, so a small shell reads session ids from a pipe, and kills
//! those of the last line when the system closes that pipe. It is in a session of its own, so it
//! survives whatever kills bingo's. Starting one costs about as much as a short command, so it is
//! used again: there are only as many as have been needed at once.

use std::io::{self, PipeWriter, Write};
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;

use super::launch::launch;

static IDLE: Mutex<Vec<Watcher>> = Mutex::new(Vec::new());

struct Watcher {
    shell: Child,
    lifeline: PipeWriter,
}

impl Watcher {
    fn start() -> io::Result<Self> {
        let (watched, lifeline) = io::pipe()?;
        let mut shell = Command::new("/bin/sh");
        // In an argument, the script's words would match a command's `pgrep -f`.
        shell.args(["-c", r#"eval "$__""#]).env_clear().env("__", include_str!("watcher.sh"));
        shell.current_dir("/");
        shell.stdin(watched).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { shell: launch(shell, None, |_| {})?, lifeline })
    }

    fn is_alive(&mut self) -> bool {
        matches!(self.shell.try_wait(), Ok(None))
    }
}

/// Exclusive use of one watcher. On drop, the watcher forgets the session, whose id may be reused.
pub(super) struct Watch(Option<Watcher>);

impl Watch {
    /// Also gives the pipe to which the session's id is to be written, as a line.
    pub(super) fn begin() -> io::Result<(Self, PipeWriter)> {
        let mut spares = std::iter::from_fn(|| IDLE.lock().pop());
        let spare = spares.find_map(|mut watcher| watcher.is_alive().then_some(watcher));
        let watcher = spare.map_or_else(Watcher::start, Ok)?;
        let lifeline = watcher.lifeline.try_clone();
        Ok((Self(Some(watcher)), lifeline?))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(mut watcher) = self.0.take() {
            // This fails only if it has died, and then the next `begin` reaps it.
            let _ = watcher.lifeline.write_all(b"\n");
            IDLE.lock().push(watcher);
        }
    }
}
