//! A command's process group, which outlives neither its [`Group`] nor bingo.

use std::io::{self, PipeWriter, Write};
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, setsid, test_kill_process_group};
use tokio::process::{Child, Command};

use super::watcher::Watch;

pub(crate) struct Group {
    id: Pid,
    leader: Child,
    _watch: Watch,
}

impl Group {
    /// Starts `command` in a new session, which has no terminal.
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        let (watch, lifeline) = Watch::begin()?;
        lead_and_report(&mut command, lifeline);
        let leader = command.spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let id = id.ok_or_else(|| io::Error::other("the shell has no process id"))?;
        Ok(Self { id, leader, _watch: watch })
    }

    pub(crate) async fn leader_exit(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    pub(super) fn ask_to_stop(&self) {
        let _ = kill_process_group(self.id, Signal::TERM);
    }

    /// Resolves once no process is left.
    pub(super) async fn emptied(&mut self) {
        let _ = self.leader.wait().await;
        // The others are not our children, so there is no event to wait for.
        while test_kill_process_group(self.id).is_ok() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.id, Signal::KILL);
    }
}

/// The child gives the watcher its own id, so there is no instant at which it runs unwatched.
#[allow(unsafe_code, reason = "stable Rust has no safe way to start a child in a new session")]
fn lead_and_report(command: &mut Command, mut lifeline: PipeWriter) {
    let prepare = move || writeln!(lifeline, "{}", setsid()?.as_raw_nonzero());
    // SAFETY: between fork and exec only async-signal-safe work is allowed. This is the system
    // calls setsid and write, and the formatting of an integer on the stack: no lock, no heap.
    unsafe { command.pre_exec(prepare) };
}
