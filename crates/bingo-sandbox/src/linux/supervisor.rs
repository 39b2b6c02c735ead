//! The thread that answers one command's supervised calls, until its last process has ended.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use libc::AT_FDCWD;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};

use super::call::{Call, Reply, errno};
use super::files::{At, Files};
use super::filter::{FCHMODAT2, RENAMEAT};
use super::{network, signals};
use crate::members::{Members, Sessions};
use crate::profile::Guard;

pub(super) struct Supervisor {
    listener: Arc<OwnedFd>,
    guard: Arc<dyn Guard>,
    members: Arc<Members>,
    sessions: Weak<Mutex<Sessions>>,
    files: Files,
}

impl Supervisor {
    pub(super) fn new(
        listener: OwnedFd,
        guard: Arc<dyn Guard>,
        members: Arc<Members>,
        sessions: &Arc<Mutex<Sessions>>,
    ) -> Self {
        let files = Files::new(guard.clone());
        Self {
            listener: listener.into(),
            guard,
            members,
            sessions: Arc::downgrade(sessions),
            files,
        }
    }

    /// Once it returns, each supervised call fails.
    pub(super) fn serve(mut self) {
        let mut tidied = Instant::now();
        loop {
            let mut events = [PollFd::new(&self.listener, PollFlags::IN)];
            let _ = poll(&mut events, Some(&Timespec { tv_sec: 1, tv_nsec: 0 }));
            let events = events[0].revents();
            let Some(sessions) =
                self.sessions.upgrade().filter(|_| !events.contains(PollFlags::HUP))
            else {
                return;
            };
            if tidied.elapsed() >= Duration::from_secs(1) && sessions.lock().ids.len() > 1 {
                sessions.lock().forget_ended();
                tidied = Instant::now();
            }
            if events.contains(PollFlags::IN)
                && let Ok(call) = Call::receive(&self.listener)
            {
                call.reply(self.answer(&call, &sessions));
            }
        }
    }

    fn answer(&mut self, call: &Call, sessions: &Mutex<Sessions>) -> Result<Reply> {
        let signal = |target: u64| signals::aim(target as i32, &self.members, &*self.guard);
        let [first, second, third, ..] = call.arguments;
        match call.number {
            libc::SYS_connect => network::connect(call, &self.members, &self.guard),
            libc::SYS_listen => network::listen(call, &self.members),
            libc::SYS_setsid => {
                sessions.lock().add(call.process()?).map(|()| Reply::Continue).map_err(errno)
            }
            libc::SYS_fcntl => signal(third),
            // `PRIO_PROCESS` is 0 and `IOPRIO_WHO_PROCESS` is 1. The others name a group or a user.
            libc::SYS_setpriority if first as u32 == 0 => signal(second),
            libc::SYS_ioprio_set if first as u32 == 1 => signal(second),
            libc::SYS_kill
            | libc::SYS_tkill
            | libc::SYS_tgkill
            | libc::SYS_rt_sigqueueinfo
            | libc::SYS_rt_tgsigqueueinfo
            | libc::SYS_prlimit64
            | libc::SYS_sched_setaffinity
            | libc::SYS_sched_setattr
            | libc::SYS_sched_setparam
            | libc::SYS_sched_setscheduler => signal(first),
            _ => self.change_files(call),
        }
    }

    fn change_files(&mut self, call: &Call) -> Result<Reply> {
        let [a, b, c, d, e, _] = call.arguments;
        let files = &mut self.files;
        let at = |folder: u64, path| At { call, folder: folder as i32, path };
        let here = |path| At { call, folder: AT_FDCWD, path };
        match call.number {
            libc::SYS_openat => files.open(at(a, b), c as u32, d as u32),
            libc::SYS_mkdirat => files.make_folder(at(a, b), c as u32),
            libc::SYS_mknodat => files.make_pipe(at(a, b), c as u32),
            libc::SYS_symlinkat => files.symlink(a, at(b, c)),
            libc::SYS_unlinkat => files.remove(at(a, b), c as u32),
            RENAMEAT => files.rename(at(a, b), at(c, d), 0),
            libc::SYS_renameat2 => files.rename(at(a, b), at(c, d), e as u32),
            libc::SYS_linkat => files.link(at(a, b), at(c, d), e as u32),
            libc::SYS_truncate => files.truncate(here(a), b),
            libc::SYS_fchmod => files.set_mode(at(a, 0), b as u32, 0),
            libc::SYS_fchmodat => files.set_mode(at(a, b), c as u32, 0),
            FCHMODAT2 => files.set_mode(at(a, b), c as u32, d as u32),
            libc::SYS_fchown => files.set_owner(at(a, 0), [b, c], 0),
            libc::SYS_fchownat => files.set_owner(at(a, b), [c, d], e as u32),
            libc::SYS_utimensat => files.set_times(at(a, b), c, d as u32),
            #[cfg(target_arch = "x86_64")]
            older => match older {
                libc::SYS_open => files.open(here(a), b as u32, c as u32),
                libc::SYS_creat => files.open(
                    here(a),
                    (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u32,
                    b as u32,
                ),
                libc::SYS_mkdir => files.make_folder(here(a), b as u32),
                libc::SYS_mknod => files.make_pipe(here(a), b as u32),
                libc::SYS_symlink => files.symlink(a, here(b)),
                libc::SYS_unlink => files.remove(here(a), 0),
                libc::SYS_rmdir => files.remove(here(a), libc::AT_REMOVEDIR as u32),
                libc::SYS_rename => files.rename(here(a), here(b), 0),
                libc::SYS_link => files.link(here(a), here(b), 0),
                libc::SYS_chmod => files.set_mode(here(a), b as u32, 0),
                libc::SYS_chown => files.set_owner(here(a), [b, c], 0),
                libc::SYS_lchown => {
                    files.set_owner(here(a), [b, c], libc::AT_SYMLINK_NOFOLLOW as u32)
                }
                _ => Err(Errno::PERM),
            },
            #[cfg(not(target_arch = "x86_64"))]
            _ => Err(Errno::PERM),
        }
    }
}
