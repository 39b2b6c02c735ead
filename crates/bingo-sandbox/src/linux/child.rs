//! What a child does to itself between its fork and its exec.

#![allow(unsafe_code, reason = "no crate makes these calls without allocating")]

use std::ffi::{CStr, CString};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use libc::{c_long, syscall};
use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountFlags, mount, mount_bind};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::{getegid, geteuid, getpid, set_child_subreaper};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};

use super::filter;

pub(super) struct Confinement {
    ruleset: OwnedFd,
    filter: Vec<libc::sock_filter>,
    /// Each with whether it is a folder.
    masks: Vec<(CString, bool)>,
    id_maps: [String; 2],
    /// Takes the filter's listener to the parent.
    channel: UnixStream,
}

impl Confinement {
    pub(super) fn new(
        ruleset: OwnedFd,
        masked: &[PathBuf],
        channel: UnixStream,
    ) -> io::Result<Self> {
        let mask = |path: &PathBuf| Ok((CString::new(path.as_os_str().as_bytes())?, path.is_dir()));
        Ok(Self {
            ruleset,
            filter: filter::program()?,
            masks: masked.iter().map(mask).collect::<io::Result<_>>()?,
            id_maps: [geteuid().as_raw(), getegid().as_raw()].map(|id| format!("{id} {id} 1")),
            channel,
        })
    }

    pub(super) fn attach(self, command: &mut Command) {
        // SAFETY: `enter` makes only system calls: no lock, no heap.
        unsafe { command.pre_exec(move || self.enter()) };
    }

    fn enter(&self) -> io::Result<()> {
        if !self.masks.is_empty() {
            self.mask()?;
        }
        // Yama lets the supervisor read only its descendants, which an orphan would cease to be.
        set_child_subreaper(Some(getpid()))?;
        set_no_new_privs(true)?;
        let none = CapabilitySet::empty();
        set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;

        let program = libc::sock_fprog {
            len: self.filter.len() as u16,
            filter: self.filter.as_ptr().cast_mut(),
        };
        // Otherwise a signal could restart a call that the supervisor has already carried out.
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: `program` outlives the call, the other arguments are integers, and the listener
        // is new.
        let listener = unsafe {
            checked(syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
            checked(syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0))?;
            let listener =
                syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
            OwnedFd::from_raw_fd(checked(listener)? as i32)
        };
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let sent = [listener.as_fd()];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&sent));
        sendmsg(&self.channel, &[IoSlice::new(b".")], &mut control, SendFlags::empty())?;
        Ok(())
    }

    /// A file becomes a device that cannot be opened. Git and dotenv loaders pass over that, where
    /// they would take an empty file for the real one.
    fn mask(&self) -> io::Result<()> {
        // SAFETY: the child has one thread, and shares no descriptor table.
        checked(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) }.into())?;
        write(c"/proc/self/setgroups", "deny")?;
        write(c"/proc/self/uid_map", &self.id_maps[0])?;
        write(c"/proc/self/gid_map", &self.id_maps[1])?;
        for (path, is_folder) in &self.masks {
            if *is_folder {
                mount(c"none", &**path, c"tmpfs", MountFlags::RDONLY, c"mode=0")?;
                continue;
            }
            mount_bind(c"/dev/null", &**path)?;
            let change = libc::mount_attr {
                attr_set: libc::MOUNT_ATTR_NODEV,
                attr_clr: 0,
                propagation: 0,
                userns_fd: 0,
            };
            // SAFETY: both pointers are valid during the call, and the size is that of `change`.
            checked(unsafe {
                syscall(
                    libc::SYS_mount_setattr,
                    libc::AT_FDCWD,
                    path.as_ptr(),
                    0,
                    &change,
                    size_of_val(&change),
                )
            })?;
        }
        Ok(())
    }
}

pub(super) fn receive_listener(channel: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
    recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
    let listener = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    listener.ok_or(io::ErrorKind::UnexpectedEof.into())
}

fn write(file: &CStr, text: &str) -> io::Result<usize> {
    let file = rustix::fs::open(file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    Ok(rustix::io::write(file, text.as_bytes())?)
}

fn checked(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
