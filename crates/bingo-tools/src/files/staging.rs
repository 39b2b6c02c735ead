//! The temporary file that holds new content until it is renamed.
//!
//! On Linux it has no name until it is whole and synced, so a kill has only an instant in which to
//! leave it behind. Its writer keeps it locked. One that is not locked was left by a crash, and the
//! next write in its folder deletes it.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use tempfile::{Builder, NamedTempFile};

const PREFIX: &str = ".bingo-write-";
const RANDOM_CHARS: usize = 6;

pub(super) fn stage(folder: &Path, content: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    sweep(folder);
    // This takes a file system with `O_TMPFILE`, and `/proc`.
    #[cfg(target_os = "linux")]
    if let Ok(staged) = stage_unnamed(folder, content, mode) {
        return Ok(staged);
    }
    let staged = names().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    fill(staged.as_file(), content)?;
    Ok(staged)
}

#[cfg(target_os = "linux")]
fn stage_unnamed(folder: &Path, content: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, OFlags, linkat, open};

    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(open(folder, flags, mode.into())?);
    fill(&file, content)?;
    let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = |name: &Path| Ok(linkat(CWD, &unnamed, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
    let name = names().make_in(folder, link)?.into_temp_path();
    Ok(NamedTempFile::from_parts(file, name))
}

fn names() -> Builder<'static, 'static> {
    let mut names = Builder::new();
    names.prefix(PREFIX).rand_bytes(RANDOM_CHARS);
    names
}

fn fill(mut file: &File, content: &[u8]) -> io::Result<()> {
    // Where there are no locks, nothing is swept either.
    let _ = file.lock();
    file.write_all(content)?;
    file.sync_all()
}

/// A leftover that cannot be deleted is no reason to fail the write.
fn sweep(folder: &Path) {
    let is_staged =
        |name: &str| name.strip_prefix(PREFIX).is_some_and(|it| it.len() == RANDOM_CHARS);
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(is_staged) && is_abandoned(&entry.path()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn is_abandoned(path: &Path) -> bool {
    let Ok(metadata) = fs::symlink_metadata(path) else { return false };
    // A file that is new and empty may belong to a writer that is about to lock it.
    let age = metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
    let has_begun = metadata.len() > 0 || age > Duration::from_secs(60);
    metadata.is_file()
        && has_begun
        && File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok())
}
