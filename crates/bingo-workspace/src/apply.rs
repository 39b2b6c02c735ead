//! Making the files what a plan says. Each is replaced at once, so a kill leaves it old or new.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crate::checkpoint::{Change, Entry};
use crate::project::Project;
use crate::scan::{self, DRAFT, is_behind_link};
use crate::store::{Hash, MOST_SYNCED_SINGLY, sync_file_system};

const LOCK_WAIT: Duration = Duration::from_secs(2);

/// Gives the paths that it left alone, since they did not hold what their change starts from.
/// `changes` are in the order of their paths.
pub(crate) fn apply(project: &Project, changes: &[Change]) -> io::Result<Vec<PathBuf>> {
    let writer = Writer { project, syncs_each: changes.len() <= MOST_SYNCED_SINGLY };
    let mut left = Vec::new();
    let mut each = |changes: &mut dyn Iterator<Item = &Change>,
                    step: &dyn Fn(&Path, &Change) -> io::Result<bool>| {
        for change in changes {
            let place = project.root().join(&change.path);
            if left.contains(&change.path) {
                continue;
            }
            let done = if is_behind_link(&place) { Ok(false) } else { step(&place, change) };
            let failed = |error: io::Error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot restore {}: {error}", change.path.display()),
                )
            };
            if !done.map_err(failed)? {
                left.push(change.path.clone());
            }
        }
        io::Result::Ok(())
    };
    each(&mut changes.iter(), &make_folder_writable)?;
    each(&mut changes.iter().rev(), &clear)?;
    each(&mut changes.iter(), &|place, change| writer.create(place, change))?;
    each(&mut changes.iter().rev(), &set_folder_mode)?;
    if !writer.syncs_each {
        sync_file_system(project.root())?;
    }
    Ok(left)
}

/// A folder that was made read-only must be written in before it gets its mode back.
fn make_folder_writable(place: &Path, change: &Change) -> io::Result<bool> {
    if let Some(Entry::Folder { mode }) = change.before
        && mode & 0o700 != 0o700
        && !place.is_symlink()
    {
        fs::set_permissions(place, Permissions::from_mode(mode | 0o700))?;
    }
    Ok(true)
}

/// Removes what is to go, or to become another kind of thing.
fn clear(place: &Path, Change { before, after, .. }: &Change) -> io::Result<bool> {
    let Some(before) = before else { return Ok(true) };
    if after.as_ref().is_some_and(|after| after.is_folder() == before.is_folder()) {
        return Ok(true);
    }
    if before.is_folder() {
        let _ = fs::remove_file(place.join(DRAFT));
        // A folder in which somebody has put more stays.
        return Ok(fs::remove_dir(place).is_ok() || after.is_none());
    }
    let _lock = lock(place);
    if !holds(place, Some(before)) {
        return Ok(false);
    }
    fs::remove_file(place).map(|()| true)
}

fn set_folder_mode(place: &Path, change: &Change) -> io::Result<bool> {
    if let Some(Entry::Folder { mode }) = change.after {
        fs::set_permissions(place, Permissions::from_mode(mode))?;
    }
    Ok(true)
}

struct Writer<'a> {
    project: &'a Project,
    syncs_each: bool,
}

impl Writer<'_> {
    fn create(&self, place: &Path, Change { before, after, .. }: &Change) -> io::Result<bool> {
        let Some(after) = after else { return Ok(true) };
        let folder = if after.is_folder() { place } else { place.parent().unwrap_or(place) };
        match DirBuilder::new().recursive(true).create(folder) {
            Err(error)
                if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotADirectory) =>
            {
                return Ok(false);
            }
            made => made?,
        }
        let _lock = lock(place);
        let draft = folder.join(DRAFT);
        // A kill may have left one.
        let _ = fs::remove_file(&draft);
        let before = before.as_ref().filter(|before| !before.is_folder());
        match after {
            Entry::Link { target } => symlink(target, &draft)?,
            Entry::File { mode, .. } => {
                let content = after.stored().and_then(|hash| self.project.store.get(hash));
                let content =
                    content.ok_or_else(|| io::Error::other("its checkpoint is damaged"))?;
                let old = fs::symlink_metadata(place).ok().filter(fs::Metadata::is_file);
                // A rename would break its hard links, so it is written in place.
                if old.as_ref().is_some_and(|old| old.nlink() > 1) {
                    return if holds(place, before) {
                        self.write(File::create(place)?, &content, *mode).map(|()| true)
                    } else {
                        Ok(holds(place, Some(after)))
                    };
                }
                let file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
                if let Some(old) = old {
                    let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
                }
                self.write(file, &content, *mode).inspect_err(|_| {
                    let _ = fs::remove_file(&draft);
                })?;
            }
            _ => return Ok(!place.is_symlink()),
        }
        // Checked last, since an editor may save at any moment.
        if holds(place, before) {
            fs::rename(draft, place).map(|()| true)
        } else {
            fs::remove_file(draft).map(|()| false)
        }
    }

    fn write(&self, mut file: File, content: &[u8], mode: u32) -> io::Result<()> {
        file.write_all(content)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        if self.syncs_each { file.sync_all() } else { Ok(()) }
    }
}

/// Waits for the `flock` that file tools hold while they change a file. Without it, as against an
/// editor, the check just before the change is all that there is.
fn lock(place: &Path) -> Option<File> {
    let (file, start) = (scan::open(place)?, Instant::now());
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < LOCK_WAIT {
        thread::sleep(LOCK_WAIT / 200);
    }
    Some(file)
}

fn holds(place: &Path, entry: Option<&Entry>) -> bool {
    match entry {
        None => place.symlink_metadata().is_err(),
        Some(Entry::Link { target }) => {
            fs::read_link(place).is_ok_and(|it| it.as_os_str() == target)
        }
        Some(file) => {
            scan::read(place, u64::MAX).is_some_and(|it| Some(Hash::of(&it)) == file.stored())
        }
    }
}
