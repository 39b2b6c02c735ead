//! Starts a program as the leader of a new session, which has no terminal.

#![allow(unsafe_code, reason = "stable Rust has no safe way to start a child in a new session")]

use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::process::setsid;

/// The child itself writes its id to the `watcher`, as a line, so it never runs unwatched.
pub(super) fn launch(
    mut command: Command,
    watcher: Option<PipeWriter>,
    confine: impl FnOnce(&mut Command),
) -> io::Result<Child> {
    // SAFETY: `lead_and_report` is async-signal-safe.
    unsafe { command.pre_exec(move || lead_and_report(watcher.as_ref())) };
    confine(&mut command);
    command.spawn()
}

/// Two system calls, and the formatting of an integer on the stack: no lock, no heap.
fn lead_and_report(watcher: Option<&PipeWriter>) -> io::Result<()> {
    let session = setsid()?;
    let Some(mut watcher) = watcher else { return Ok(()) };
    let mut line = io::Cursor::new([0; 12]);
    writeln!(line, "{}", session.as_raw_nonzero())?;
    watcher.write_all(&line.get_ref()[..line.position() as usize])
}
