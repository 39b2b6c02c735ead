//! Finding what a path in a command's call leads to.

use std::ffi::OsString;
use std::fs::read_link;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use crate::linux::call::{Call, errno};

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// A path as a call gives it.
#[derive(Clone, Copy)]
pub(in crate::linux) struct At<'a> {
    pub(in crate::linux) call: &'a Call,
    pub(in crate::linux) folder: i32,
    /// In the caller's memory. With 0, the call is about the descriptor itself.
    pub(in crate::linux) path: u64,
}

/// A name in a folder. Nothing need have that name yet.
pub(super) struct Entry {
    pub(super) folder: OwnedFd,
    pub(super) name: OsString,
    pub(super) path: PathBuf,
}

impl At<'_> {
    pub(super) fn entry(self, follows: bool) -> Option<Entry> {
        let mut path = self.absolute(&self.call.path(self.path).ok()?, follows).ok()?;
        for _ in 0..MOST_LINKS {
            let folder = find(path.parent()?, OFlags::DIRECTORY).ok()?;
            let name = path.file_name()?;
            // `Path` drops a last `/.` and a last `/`, which mean something to the kernel.
            let text = path.as_os_str().as_encoded_bytes();
            let slash = if text.ends_with(b"/") { "/" } else { "" };
            if text.ends_with(b"/.") || text.ends_with(b"/./") {
                return None;
            }
            let above = location(&folder).ok()?;
            match (follows && slash.is_empty()).then(|| read_link(above.join(name))) {
                Some(Ok(target)) => path = above.join(target),
                _ => {
                    return Some(Entry {
                        folder,
                        name: [name, slash.as_ref()].into_iter().collect(),
                        path: above.join(name),
                    });
                }
            }
        }
        None
    }

    pub(super) fn file(self, flags: AtFlags) -> Result<OwnedFd> {
        let path = if self.path == 0 { PathBuf::new() } else { self.call.path(self.path)? };
        if self.path == 0 || path.as_os_str().is_empty() && flags.contains(AtFlags::EMPTY_PATH) {
            return fs::open(
                self.call.descriptor(self.folder),
                OFlags::PATH | OFlags::CLOEXEC,
                Mode::empty(),
            );
        }
        let stays = flags.contains(AtFlags::SYMLINK_NOFOLLOW);
        find(&self.absolute(&path, !stays)?, if stays { OFlags::NOFOLLOW } else { OFlags::empty() })
    }

    /// The permissions of a new file.
    pub(super) fn masked(self, mode: u32) -> Result<Mode> {
        Ok(Mode::from_bits_truncate(mode & 0o1777 & !self.call.field("status", "Umask:", 8)?))
    }

    fn absolute(self, path: &Path, follows: bool) -> Result<PathBuf> {
        let opened = |number| read_link(self.call.descriptor(number)).map_err(errno);
        match own_descriptor(path).filter(|_| follows) {
            Some(number) => Some(opened(number)?)
                .filter(|it| it.is_absolute() && it.exists())
                .ok_or(Errno::PERM),
            None if path.as_os_str().is_empty() => Err(Errno::NOENT),
            None if path.is_absolute() => Ok(path.into()),
            None => Ok(opened(self.folder)?.join(path)),
        }
    }
}

impl Entry {
    pub(super) fn kind(&self) -> Option<FileType> {
        let found = fs::statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some(FileType::from_raw_mode(found.st_mode))
    }

    pub(super) fn open(&self, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NOCTTY;
        fs::openat(&self.folder, &self.name, flags, mode)
    }
}

/// These names mean another file to each process.
fn own_descriptor(path: &Path) -> Option<i32> {
    match path.to_str()? {
        "/dev/stdout" => Some(1),
        "/dev/stderr" => Some(2),
        path => path.strip_prefix("/dev/fd/").or(path.strip_prefix("/proc/self/fd/"))?.parse().ok(),
    }
}

fn find(path: &Path, flags: OFlags) -> Result<OwnedFd> {
    let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
    fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)
}

pub(super) fn link_to(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Where an open file is, with no link on the way.
pub(super) fn location(file: &OwnedFd) -> Result<PathBuf> {
    read_link(link_to(file)).map_err(errno)
}
