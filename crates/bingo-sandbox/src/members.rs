//! Which processes belong to a command, and to a sandbox. Both go by Unix sessions.

use std::collections::{HashMap, HashSet};
use std::io::{self, PipeWriter, Write};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::process::{Pid, test_kill_process};

use crate::processes::groups_in;

/// The session that a command leads, and those that its processes have started if it is confined.
pub(crate) struct Sessions {
    pub(crate) ids: Vec<Pid>,
    /// Leads to the command's watcher, until the command ends.
    pub(crate) lifeline: Option<PipeWriter>,
}

impl Sessions {
    pub(crate) fn groups(&self) -> HashSet<Pid> {
        groups_in(&self.ids)
    }

    /// Call it before `leader` starts the session.
    pub(crate) fn add(&mut self, leader: Pid) -> io::Result<()> {
        self.ids.push(leader);
        self.tell_watcher()
    }

    /// The id of a session that has ended may be given to any other.
    pub(crate) fn forget_ended(&mut self) {
        let mut later = self.ids.split_off(1);
        later.retain(|id| test_kill_process(*id).is_ok() || !groups_in(&[*id]).is_empty());
        self.ids.extend(later);
        let _ = self.tell_watcher();
    }

    fn tell_watcher(&self) -> io::Result<()> {
        let ids = Vec::from_iter(self.ids.iter().map(|id| id.as_raw_pid().to_string()));
        let mut lifeline = self.lifeline.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        lifeline.write_all(format!("{}\n", ids.join(" ")).as_bytes())
    }
}

/// What the commands of one sandbox share.
#[derive(Default)]
pub(crate) struct Members {
    commands: Mutex<Vec<Weak<Mutex<Sessions>>>>,
    /// The inode of each socket that they have listened on, and the process that did.
    pub(crate) listeners: Mutex<HashMap<u64, Pid>>,
}

impl Members {
    pub(crate) fn add(&self, command: &Arc<Mutex<Sessions>>) {
        let mut commands = self.commands.lock();
        commands.retain(|command| command.strong_count() > 0);
        commands.push(Arc::downgrade(command));
    }

    pub(crate) fn sessions(&self) -> Vec<Pid> {
        let commands = self.commands.lock();
        commands.iter().filter_map(Weak::upgrade).flat_map(|it| it.lock().ids.clone()).collect()
    }
}
