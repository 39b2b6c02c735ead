//! Whole files, to and from the disk.
//!
//! New content is synced under a temporary name and then renamed, so a crash leaves the old file
//! or the new one. Where a rename would split hard links or change the owner, or is not allowed,
//! the file is overwritten in place instead.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use tempfile::NamedTempFile;

pub(super) const MAX_BYTES: usize = 64 << 20;

pub(super) fn too_large() -> io::Error {
    let limit = MAX_BYTES >> 20;
    io::Error::other(format!("it is past the limit of {limit} MiB. Use grep, or sed through bash"))
}

/// Gives `None` when nothing is there.
pub(super) fn load(path: &Path) -> io::Result<Option<Vec<u8>>> {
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
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let mut content = Vec::with_capacity(metadata.len() as usize);
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut content)?;
    if content.len() > MAX_BYTES { Err(too_large()) } else { Ok(Some(content)) }
}

pub(super) fn create(path: &Path, content: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder(path))?;
    stage(path, content, 0o666)?.persist_noclobber(path)?;
    sync_folder(path);
    Ok(())
}

pub(super) fn replace(path: &Path, before: &[u8], after: &[u8]) -> io::Result<()> {
    // A rename asks only the folder, and would get past a file that is not ours to write.
    let original = File::options().write(true).open(path)?;
    let metadata = original.metadata()?;
    if metadata.permissions().readonly() {
        return Err(io::Error::other("it is marked read-only"));
    }
    let staged = match stage(path, after, 0o600) {
        Err(error) if is_not_allowed(&error) => return overwrite(&original, before, after),
        staged => staged?,
    };
    // From here on `staged` outlives an overwrite, so that a crash during one leaves a whole copy.
    if metadata.nlink() > 1 || copy_identity(&original, &metadata, staged.as_file()).is_err() {
        return overwrite(&original, before, after);
    }
    match staged.persist(path) {
        Ok(_) => sync_folder(path),
        // The file is a mount point, as single files in a container often are.
        Err(failed) if failed.error.kind() == ErrorKind::ResourceBusy => {
            overwrite(&original, before, after)?;
        }
        Err(failed) => return Err(failed.error),
    }
    Ok(())
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)?;
    sync_folder(path);
    Ok(())
}

fn is_not_allowed(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

fn stage(path: &Path, content: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let mut staged = tempfile::Builder::new()
        .prefix(".bingo-write-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder(path))?;
    staged.write_all(content)?;
    staged.as_file().sync_all()?;
    Ok(staged)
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

/// The file is in place by now, so a file system that cannot sync a folder fails nothing.
fn sync_folder(path: &Path) {
    let _ = File::open(folder(path)).and_then(|folder| folder.sync_all());
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
