//! One system call that waits for the supervisor, and the thread that made it.

#![allow(unsafe_code, reason = "seccomp's notifications are ioctls that rustix does not wrap")]

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

#[derive(Clone)]
pub(super) struct Call {
    listener: Arc<OwnedFd>,
    id: u64,
    thread: u32,
    pub(super) number: libc::c_long,
    pub(super) arguments: [u64; 6],
}

pub(super) enum Reply {
    /// The kernel makes the call, with whatever its pointers lead to by then.
    Continue,
    Return(i32),
    /// Another thread will reply.
    Later,
}

impl Call {
    pub(super) fn receive(listener: &Arc<OwnedFd>) -> Result<Self> {
        // SAFETY: it is plain data, and the kernel wants it zeroed.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice)?;
        let libc::seccomp_notif { id, pid: thread, data, .. } = notice;
        Ok(Self {
            listener: listener.clone(),
            id,
            thread,
            number: data.nr.into(),
            arguments: data.args,
        })
    }

    pub(super) fn reply(&self, reply: Result<Reply>) {
        let mut response = libc::seccomp_notif_resp { id: self.id, val: 0, error: 0, flags: 0 };
        match reply {
            Ok(Reply::Later) => return,
            Ok(Reply::Continue) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Reply::Return(value)) => response.val = value.into(),
            Err(error) => response.error = -error.raw_os_error(),
        }
        // It fails only if the thread has been killed.
        let _ = ioctl(&self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }

    /// For work that may block, so that the command's other threads go on.
    pub(super) fn reply_later(
        &self,
        work: impl FnOnce(&Self) -> Result<Reply> + Send + 'static,
    ) -> Result<Reply> {
        let call = self.clone();
        let started = std::thread::Builder::new().spawn(move || call.reply(work(&call)));
        started.map(|_| Reply::Later).map_err(errno)
    }

    /// Hands `file` to the caller, in the place of `replaced` if there is one. Gives its number
    /// there.
    pub(super) fn give(
        &self,
        file: OwnedFd,
        replaced: Option<i32>,
        closes_on_exec: bool,
    ) -> Result<i32> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.id,
            flags: replaced.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: file.as_raw_fd() as u32,
            newfd: replaced.unwrap_or(0) as u32,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        ioctl(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
    }

    /// Fails once the caller has been killed.
    pub(super) fn check_waiting(&self) -> Result<()> {
        ioctl(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.id }).map(drop)
    }

    /// One of the caller's open files. Docker forbids this.
    pub(super) fn take(&self, number: i32) -> Result<OwnedFd> {
        let process = pidfd_open(self.process()?, PidfdFlags::empty())?;
        self.check_waiting()?;
        pidfd_getfd(process, number, PidfdGetfdFlags::empty())
    }

    /// Up to `most` bytes of the caller's memory.
    pub(super) fn bytes(&self, address: u64, most: usize) -> Result<Vec<u8>> {
        let memory = File::open(self.own("mem")).map_err(errno)?;
        // The thread's id may have passed to another process before the file was opened.
        self.check_waiting()?;
        let mut bytes = vec![0; most];
        let len = memory.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        bytes.truncate(len);
        Ok(bytes)
    }

    pub(super) fn path(&self, address: u64) -> Result<PathBuf> {
        let mut bytes = self.bytes(address, libc::PATH_MAX as usize)?;
        bytes.truncate(bytes.iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?);
        Ok(OsString::from_vec(bytes).into())
    }

    /// A file in the caller's folder of `/proc`.
    pub(super) fn own(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    /// The link in `/proc` to what a descriptor is open on. `AT_FDCWD` is the working folder.
    pub(super) fn descriptor(&self, number: i32) -> PathBuf {
        if number == libc::AT_FDCWD { self.own("cwd") } else { self.own(&format!("fd/{number}")) }
    }

    /// A number that a file such as `status` gives after `name`.
    pub(super) fn field(&self, file: &str, name: &str, radix: u32) -> Result<u32> {
        let text = fs::read(self.own(file)).map_err(errno)?;
        let text = String::from_utf8_lossy(&text);
        let value = text.lines().find_map(|line| line.strip_prefix(name));
        value.and_then(|it| u32::from_str_radix(it.trim(), radix).ok()).ok_or(Errno::IO)
    }

    pub(super) fn process(&self) -> Result<Pid> {
        Pid::from_raw(self.field("status", "Tgid:", 10)? as i32).ok_or(Errno::SRCH)
    }
}

pub(super) fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

fn ioctl<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> Result<i32> {
    // SAFETY: each caller in this file passes the type that its request names.
    let result =
        unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) };
    if result < 0 { Err(errno(std::io::Error::last_os_error())) } else { Ok(result) }
}
