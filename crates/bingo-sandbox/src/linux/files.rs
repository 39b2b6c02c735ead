//! Changes to files, which the supervisor makes on the command's behalf.
//!
//! Each acts on a folder or a file that has been held open since it was checked. A change that is
//! not allowed is left to the kernel if Landlock covers it, and fails there.

mod place;

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::os::unix::fs::chown;
use std::path::Path;
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use rustix::fs::{
    self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, Stat, Timespec, Timestamps,
};
use rustix::io::{Errno, Result};

pub(super) use self::place::At;
use self::place::{Entry, link_to, location};
use super::call::{Reply, errno};
use crate::profile::{Guard, Refusal};

const DONE: Reply = Reply::Return(0);

pub(super) struct Files {
    guard: Arc<dyn Guard>,
    /// The files that had one name until this command linked them.
    linked: HashSet<(u64, u64)>,
}

impl Files {
    pub(super) fn new(guard: Arc<dyn Guard>) -> Self {
        Self { guard, linked: HashSet::new() }
    }

    pub(super) fn open(&self, at: At, flags: u32, mode: u32) -> Result<Reply> {
        let flags = OFlags::from_bits_retain(flags);
        if flags.contains(OFlags::TMPFILE) {
            return Err(Errno::OPNOTSUPP);
        }
        let follows =
            !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL);
        let Some(entry) = self.allowed(at.entry(follows)).filter(|_| !flags.contains(OFlags::PATH))
        else {
            return Ok(Reply::Continue);
        };
        let closes = flags.contains(OFlags::CLOEXEC);
        if entry.kind() == Some(FileType::Fifo) {
            return at.call.reply_later(move |call| {
                let pipe = loop {
                    // A blocking open would outlast a caller that is killed.
                    match entry.open((flags - OFlags::TRUNC) | OFlags::NONBLOCK, Mode::empty()) {
                        Err(Errno::NXIO) if !flags.contains(OFlags::NONBLOCK) => {
                            sleep(Duration::from_millis(2))
                        }
                        opened => break opened?,
                    }
                    call.check_waiting()?;
                };
                fs::fcntl_setfl(&pipe, flags)?;
                let is_pipe = FileType::from_raw_mode(fs::fstat(&pipe)?.st_mode) == FileType::Fifo;
                if !is_pipe {
                    return Err(Errno::ACCESS);
                }
                call.give(pipe, None, closes).map(Reply::Return)
            });
        }
        let mode = if flags.contains(OFlags::CREATE) { at.masked(mode)? } else { Mode::empty() };
        let file = self.open_file(&entry, flags, mode)?;
        at.call.give(file, None, closes).map(Reply::Return)
    }

    fn open_file(&self, entry: &Entry, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let file = entry.open((flags - OFlags::TRUNC) | OFlags::NONBLOCK, mode)?;
        let found = fs::fstat(&file)?;
        if FileType::from_raw_mode(found.st_mode) != FileType::RegularFile {
            return Err(Errno::ACCESS);
        }
        self.check_links(&found, &entry.path)?;
        if flags.contains(OFlags::TRUNC) && flags.intersects(OFlags::WRONLY | OFlags::RDWR) {
            fs::ftruncate(&file, 0)?;
        }
        fs::fcntl_setfl(&file, flags)?;
        Ok(file)
    }

    pub(super) fn truncate(&self, at: At, len: u64) -> Result<Reply> {
        let Some(entry) = self.allowed(at.entry(true)) else { return Ok(Reply::Continue) };
        fs::ftruncate(self.open_file(&entry, OFlags::WRONLY, Mode::empty())?, len).map(|()| DONE)
    }

    pub(super) fn make_folder(&self, at: At, mode: u32) -> Result<Reply> {
        // `mkdir -p` tries the folders that are there, which is no refusal.
        let entry = at.entry(false).filter(|entry| entry.kind().is_none());
        let Some(entry) = self.allowed(entry) else { return Ok(Reply::Continue) };
        fs::mkdirat(&entry.folder, &entry.name, at.masked(mode)?).map(|()| DONE)
    }

    pub(super) fn make_pipe(&self, at: At, mode: u32) -> Result<Reply> {
        let entry = at.entry(false).filter(|_| FileType::from_raw_mode(mode) == FileType::Fifo);
        let Some(entry) = self.allowed(entry) else { return Ok(Reply::Continue) };
        fs::mkfifoat(&entry.folder, &entry.name, at.masked(mode)?).map(|()| DONE)
    }

    pub(super) fn symlink(&self, target: u64, at: At) -> Result<Reply> {
        let Some(entry) = self.allowed(at.entry(false)) else { return Ok(Reply::Continue) };
        fs::symlinkat(at.call.path(target)?, &entry.folder, &entry.name).map(|()| DONE)
    }

    pub(super) fn remove(&self, at: At, flags: u32) -> Result<Reply> {
        let entry = at.entry(false);
        if entry.as_ref().is_some_and(|entry| entry.kind().is_none()) {
            return Err(Errno::NOENT);
        }
        let Some(entry) = self.allowed(entry) else { return Ok(Reply::Continue) };
        fs::unlinkat(&entry.folder, &entry.name, AtFlags::from_bits_retain(flags)).map(|()| DONE)
    }

    pub(super) fn rename(&self, from: At, to: At, flags: u32) -> Result<Reply> {
        let flags = RenameFlags::from_bits_retain(flags) - RenameFlags::WHITEOUT;
        let Some((from, to)) = self.allowed(from.entry(false)).zip(self.allowed(to.entry(false)))
        else {
            return Ok(Reply::Continue);
        };
        let may_move = |from: &Entry, to: &Entry| {
            from.kind() != Some(FileType::Directory) || self.may_move_contents(&from.path, &to.path)
        };
        if !may_move(&from, &to) || flags.contains(RenameFlags::EXCHANGE) && !may_move(&to, &from) {
            return Err(Errno::ACCESS);
        }
        fs::renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags).map(|()| DONE)
    }

    /// Moving a folder removes all that it holds from one place, and makes it in another.
    fn may_move_contents(&self, from: &Path, to: &Path) -> bool {
        let Ok(mut entries) = from.read_dir() else { return false };
        entries.all(|entry| {
            let Ok(entry) = entry else { return false };
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            self.may_write(&from)
                && self.may_write(&to)
                && (!is_folder || self.may_move_contents(&from, &to))
        })
    }

    pub(super) fn link(&mut self, from: At, to: At, flags: u32) -> Result<Reply> {
        let follows = AtFlags::from_bits_retain(flags).contains(AtFlags::SYMLINK_FOLLOW);
        let Some((from, to)) = self.allowed(from.entry(follows)).zip(self.allowed(to.entry(false)))
        else {
            return Ok(Reply::Continue);
        };
        let found = fs::statat(&from.folder, &from.name, AtFlags::SYMLINK_NOFOLLOW)?;
        fs::linkat(&from.folder, &from.name, &to.folder, &to.name, AtFlags::empty())?;
        if found.st_nlink == 1 {
            self.linked.insert((found.st_dev, found.st_ino));
        }
        Ok(DONE)
    }

    pub(super) fn set_mode(&self, at: At, mode: u32, flags: u32) -> Result<Reply> {
        let file = self.allowed_file(at, flags)?;
        let found = fs::fstat(&file)?;
        let mode = Mode::from_bits_truncate(mode);
        if mode != Mode::from_raw_mode(found.st_mode) {
            self.check_links(&found, &location(&file)?)?;
        }
        // Otherwise a command could leave a program that gives its user's rights to anybody.
        let is_folder = FileType::from_raw_mode(found.st_mode) == FileType::Directory;
        let mode = if is_folder { mode } else { mode - Mode::SUID - Mode::SGID };
        fs::chmod(link_to(&file), mode).map(|()| DONE)
    }

    pub(super) fn set_owner(&self, at: At, ids: [u64; 2], flags: u32) -> Result<Reply> {
        let file = self.allowed_file(at, flags)?;
        self.check_links(&fs::fstat(&file)?, &location(&file)?)?;
        let [user, group] = ids.map(|id| Some(id as u32).filter(|id| *id != u32::MAX));
        chown(link_to(&file), user, group).map(|()| DONE).map_err(errno)
    }

    pub(super) fn set_times(&self, at: At, times: u64, flags: u32) -> Result<Reply> {
        let now = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
        let mut stamps = Timestamps { last_access: now, last_modification: now };
        if times != 0 {
            let bytes = at.call.bytes(times, 32)?;
            let numbers =
                Vec::from_iter(bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes));
            let [a, b, c, d] = numbers[..] else { return Err(Errno::FAULT) };
            stamps.last_access = Timespec { tv_sec: a, tv_nsec: b };
            stamps.last_modification = Timespec { tv_sec: c, tv_nsec: d };
        }
        let file = self.allowed_file(at, flags)?;
        self.check_links(&fs::fstat(&file)?, &location(&file)?)?;
        fs::utimensat(CWD, link_to(&file), &stamps, AtFlags::empty()).map(|()| DONE)
    }

    fn allowed(&self, entry: Option<Entry>) -> Option<Entry> {
        entry.filter(|entry| self.may_write(&entry.path))
    }

    /// For the changes that Landlock does not cover.
    fn allowed_file(&self, at: At, flags: u32) -> Result<OwnedFd> {
        let file = at.file(AtFlags::from_bits_retain(flags))?;
        let is_folder = FileType::from_raw_mode(fs::fstat(&file)?.st_mode) == FileType::Directory;
        // A folder's mode and times are for those who may write in it, even if they may not remove
        // it.
        let path = if is_folder { location(&file)?.join("*") } else { location(&file)? };
        if self.may_write(&path) { Ok(file) } else { Err(Errno::PERM) }
    }

    fn may_write(&self, path: &Path) -> bool {
        let is_allowed = self.guard.may_write(path);
        // Landlock grants the usual devices, and programs try the others as a matter of course.
        if !is_allowed && !path.starts_with("/dev") {
            self.guard.refused(Refusal::Write(path.into()));
        }
        is_allowed
    }

    fn check_links(&self, found: &Stat, path: &Path) -> Result<()> {
        let is_folder = FileType::from_raw_mode(found.st_mode) == FileType::Directory;
        if is_folder || found.st_nlink <= 1 || self.linked.contains(&(found.st_dev, found.st_ino)) {
            return Ok(());
        }
        self.guard.refused(Refusal::HardLink(path.into()));
        Err(Errno::ACCESS)
    }
}
