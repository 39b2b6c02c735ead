//! Whole files, to and from the disk.
//!
//! New content is synced under a temporary name and then renamed, so a crash leaves the old file
//! or the new one. Where a rename would split hard links or change the owner, or is not allowed,
//! the file is overwritten in place instead.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use super::staging::stage;

pub(super) const MAX_BYTES: usize = 64 << 20;

pub(super) fn too_large() -> io::Error {
    let limit = MAX_BYTES >> 20;
    io::Error::other(format!("it is past the limit of {limit} MiB. Use grep, or sed through bash"))
}

/// Gives `None` when nothing is there.
pub(super) fn open(path: &Path) -> io::Result<Option<File>> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata?,
    };
    if metadata.is_dir() {
        return Err(io::Error::other("it is a folder. Use glob to list it"));
    } else if !metadata.is_file() {
        return Err(io::Error::other("it is a pipe, socket or device. Give a regular file"));
    } else if metadata.len() > MAX_BYTES as u64 {
        return Err(too_large());
    }
    // Some files under /proc claim to be regular, and then block or never end.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(Some(rustix::fs::open(path, flags, Mode::empty())?.into()))
}

/// Gives `None` when nothing is there.
pub(super) fn load(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let Some(file) = open(path)? else { return Ok(None) };
    let mut content = Vec::with_capacity(MAX_BYTES.min(file.metadata()?.len() as usize));
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut content)?;
    if content.len() > MAX_BYTES { Err(too_large()) } else { Ok(Some(content)) }
}

pub(super) enum SwapError {
    /// The path does not hold what was expected, and is left as it is.
    Changed,
    Io(io::Error),
}

impl From<io::Error> for SwapError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Makes a path that holds `before` hold `after`. `None` stands for no file. The caller has the
/// file's lock, but editors take none, so the content is checked once more.
pub(super) fn swap(
    path: &Path,
    before: Option<&[u8]>,
    after: Option<&[u8]>,
) -> Result<(), SwapError> {
    // A link that has appeared leads to a place that no gate has judged.
    if path.ancestors().any(Path::is_symlink) || load(path)?.as_deref() != before {
        return Err(SwapError::Changed);
    }
    match (before, after) {
        (None, None) => {}
        (None, Some(after)) => create(path, after)?,
        (Some(_), None) => fs::remove_file(path)?,
        (Some(before), Some(after)) => replace(path, before, after)?,
    }
    // The change is made by now, so a file system that cannot sync a folder fails nothing.
    let _ = File::open(folder(path)).and_then(|folder| folder.sync_all());
    Ok(())
}

fn create(path: &Path, content: &[u8]) -> Result<(), SwapError> {
    fs::create_dir_all(folder(path))?;
    match stage(folder(path), content, 0o666)?.persist_noclobber(path) {
        Ok(_) => Ok(()),
        Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => Err(SwapError::Changed),
        Err(failed) => Err(failed.error.into()),
    }
}

fn replace(path: &Path, before: &[u8], after: &[u8]) -> Result<(), SwapError> {
    // A rename asks only the folder, and would get past a file that is not ours to write.
    let original = File::options().write(true).open(path)?;
    let metadata = original.metadata()?;
    if metadata.permissions().readonly() {
        return Err(io::Error::other("it is marked read-only").into());
    }
    let staged = match stage(folder(path), after, 0o600) {
        Err(error) if is_not_allowed(&error) => return Ok(overwrite(&original, before, after)?),
        staged => staged?,
    };
    // Syncing the new content took time, in which an editor may have saved.
    if stamp(&fs::symlink_metadata(path)?) != stamp(&metadata) {
        return Err(SwapError::Changed);
    }
    // From here on `staged` outlives an overwrite, so that a crash during one leaves a whole copy.
    if metadata.nlink() > 1 || copy_identity(&original, &metadata, staged.as_file()).is_err() {
        return Ok(overwrite(&original, before, after)?);
    }
    match staged.persist(path) {
        Ok(_) => Ok(()),
        // The file is a mount point, as single files in a container often are.
        Err(failed) if failed.error.kind() == ErrorKind::ResourceBusy => {
            Ok(overwrite(&original, before, after)?)
        }
        Err(failed) => Err(failed.error.into()),
    }
}

/// Saving a file changes this.
fn stamp(file: &Metadata) -> impl PartialEq + use<> {
    (file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

fn is_not_allowed(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

fn overwrite(file: &File, before: &[u8], after: &[u8]) -> io::Result<()> {
    let put = |content: &[u8]| {
        file.write_all_at(content, 0)?;
        file.set_len(content.len() as u64)?;
        file.sync_all()
    };
    // The old content still has its blocks, so it fits even when the disk is full.
    put(after).inspect_err(|_| drop(put(before)))
}

fn copy_identity(from: &File, metadata: &Metadata, to: &File) -> io::Result<()> {
    // The owner goes first, because changing it clears the set-id bits.
    fchown(to, Some(metadata.uid()), Some(metadata.gid()))?;
    to.set_permissions(metadata.permissions())?;
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    copy_attributes(from, to);
    Ok(())
}

/// Linux keeps access lists among these. Some only the system may set, so a failure is no error.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn copy_attributes(from: &File, to: &File) {
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};

    let (mut names, mut value) = (vec![0_u8; 1 << 16], vec![0_u8; 1 << 16]);
    let listed = flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..listed].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(len) = fgetxattr(from, name, &mut value[..]) {
            let _ = fsetxattr(to, name, &value[..len], XattrFlags::empty());
        }
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
