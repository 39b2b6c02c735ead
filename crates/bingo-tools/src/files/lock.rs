//! The right to change a file, which one call has at a time among all sessions and processes.
//!
//! It is an `flock` on the file itself. So it leaves nothing in the project, ends with its
//! process, and covers every name of the file. A file that does not exist needs none, because
//! creating it fails if someone else was first.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep};

use super::{Target, disk};
use crate::work::{Outcome, blocking};

const LONGEST_WAIT: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(5);

/// A change holds a few copies of its file, so the files that are being changed at once in this
/// process may together be as large as the largest that is allowed. A permit is a byte.
static ROOM: Semaphore = Semaphore::const_new(disk::MAX_BYTES);

pub(super) struct Locks {
    states: BTreeMap<PathBuf, State>,
    _room: SemaphorePermit<'static>,
}

enum State {
    Held(Locked),
    Absent,
    /// It is no file that can be opened, and loading it will say why.
    Unopened,
}

struct Locked {
    file: File,
    size: u64,
}

impl Drop for Locked {
    // Closing is not enough while a child that is being started has a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl Locks {
    /// Waits its turn. Dropping the future gives that up.
    pub(super) async fn acquire(mut targets: Vec<&Target>) -> Outcome<Self> {
        // In one order, so that no two calls wait for each other.
        targets.sort_by_key(|target| &target.path);
        let mut states = BTreeMap::new();
        let mut size = 0;
        for target in targets {
            let state = lock(&target.path).await.map_err(|why| target.cannot_write(why))?;
            if let State::Held(locked) = &state {
                size += locked.size;
            }
            states.insert(target.path.clone(), state);
        }
        let room = ROOM
            .acquire_many(size.min(disk::MAX_BYTES as u64) as u32)
            .await
            .map_err(|error| error.to_string())?;
        Ok(Self { states, _room: room })
    }

    /// What the file holds. One that has appeared since is not ours to change, and counts as
    /// absent.
    pub(super) fn load(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        match self.states.get(path) {
            None | Some(State::Absent) => Ok(None),
            Some(State::Held(_) | State::Unopened) => disk::load(path),
        }
    }
}

async fn lock(path: &Path) -> Outcome<State> {
    let deadline = Instant::now() + LONGEST_WAIT;
    loop {
        let path = path.to_owned();
        if let Some(state) = blocking(move |_| Ok(try_lock(&path))).await? {
            return Ok(state);
        } else if Instant::now() >= deadline {
            let seconds = LONGEST_WAIT.as_secs();
            return Err(format!(
                "something else has kept it locked for {seconds} s. Try again later"
            ));
        }
        sleep(RETRY).await;
    }
}

/// Gives `None` if it should be tried again.
fn try_lock(path: &Path) -> Option<State> {
    let file = match open(path) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::NotFound => return Some(State::Absent),
        Err(_) => return Some(State::Unopened),
    };
    // On a file system that has no locks, the check just before the write is all that there is.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return None;
    }
    let opened = file.metadata().ok()?;
    let locked = Locked { file, size: opened.len() };
    // The last holder may have renamed a new file over the one that was opened.
    let named = fs::metadata(path).ok()?;
    (named.dev() == opened.dev() && named.ino() == opened.ino()).then_some(State::Held(locked))
}

fn open(path: &Path) -> io::Result<File> {
    // Merely opening a device or a pipe can have an effect.
    if !fs::metadata(path)?.is_file() {
        return Err(ErrorKind::InvalidInput.into());
    }
    let open =
        |access| rustix::fs::open(path, access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
    // NFS locks only a file that is open for writing.
    Ok(open(OFlags::RDWR).or_else(|_| open(OFlags::RDONLY))?.into())
}
