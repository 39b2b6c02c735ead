//! A program and all that it starts, which outlive neither their [`ProcessTree`] nor bingo.
//!
//! The program leads a Unix session. Its descendants stay in that session whatever process group
//! they move to, as `timeout` and `set -m` do. Only a daemon leaves it, by calling `setsid`.
//! If the program is confined, the sessions that daemons start count too.

use std::collections::HashSet;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, waitpid,
};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{sleep, timeout};

use crate::launch::launch;
use crate::members::Sessions;
use crate::watcher::Watch;

pub struct ProcessTree {
    /// Also the id of the session, and of its first process group.
    leader: Pid,
    pub(crate) sessions: Arc<Mutex<Sessions>>,
    /// The leader's, once it is reaped.
    status: Option<ExitStatus>,
    /// No process is left, so there is nothing to look for again.
    is_empty: bool,
    exits: unix::Signal,
    _watch: Watch,
}

impl ProcessTree {
    /// Starts `command` in a new session with no terminal.
    pub fn spawn(command: Command) -> io::Result<Self> {
        Self::spawn_with(command, |_| {})
    }

    /// What `confine` attaches runs once the child leads its session.
    pub(crate) fn spawn_with(
        command: Command,
        confine: impl FnOnce(&mut Command),
    ) -> io::Result<Self> {
        let exits = unix::signal(SignalKind::child())?;
        let (watch, lifeline) = Watch::begin()?;
        let leader = Pid::from_child(&launch(command, Some(lifeline.try_clone()?), confine)?);
        let sessions =
            Arc::new(Mutex::new(Sessions { ids: vec![leader], lifeline: Some(lifeline) }));
        Ok(Self { leader, sessions, status: None, is_empty: false, exits, _watch: watch })
    }

    pub async fn leader_exit(&mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.status {
                return Ok(status);
            }
            match waitpid(Some(self.leader), WaitOptions::NOHANG)? {
                Some((_, status)) => self.status = Some(ExitStatus::from_raw(status.as_raw())),
                // The signal never comes if whoever started bingo left it blocked.
                None => {
                    let _ = timeout(Duration::from_millis(50), self.exits.recv()).await;
                }
            }
        }
    }

    pub fn ask_to_stop(&self) {
        for group in self.groups() {
            let _ = kill_process_group(group, Signal::TERM);
        }
    }

    /// Resolves once no process is left.
    pub async fn emptied(&mut self) {
        let _ = self.leader_exit().await;
        // The others are not our children, so there is no event to wait for.
        while !self.groups().is_empty() {
            sleep(Duration::from_millis(5)).await;
        }
        self.is_empty = true;
    }

    fn groups(&self) -> HashSet<Pid> {
        let mut groups = self.sessions.lock().groups();
        // This one is known even on a system that cannot list its processes.
        if test_kill_process_group(self.leader).is_ok() {
            groups.insert(self.leader);
        }
        groups
    }

    /// A process may make a new group while the others are killed, so it looks until it finds none.
    fn kill(&self) {
        // The shell goes first, or it would report the others' deaths and run its next command.
        let _ = kill_process_group(self.leader, Signal::KILL);
        let mut killed = HashSet::new();
        loop {
            let groups = self.groups();
            for &group in &groups {
                let _ = kill_process_group(group, Signal::KILL);
            }
            if groups.is_subset(&killed) {
                return;
            }
            killed.extend(groups);
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        // From here on no process can start another session.
        self.sessions.lock().lifeline = None;
        if !self.is_empty {
            self.kill();
        }
        if self.status.is_none() {
            let leader = self.leader;
            let reap = move || retry_on_intr(|| waitpid(Some(leader), WaitOptions::empty()));
            drop(std::thread::Builder::new().spawn(reap));
        }
    }
}
