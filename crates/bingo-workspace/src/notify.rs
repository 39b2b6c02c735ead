//! Which folders have changed, as the kernel tells, so that a large project need not be read whole.

pub(crate) use self::system::Notifier;

#[cfg(target_os = "linux")]
mod system {
    use std::collections::{BTreeSet, HashMap};
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    /// ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS. Other file systems, such as NFS, can
    /// change without an event.
    const LOCAL: [u32; 7] =
        [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x794C_7630, 0x2FC1_2FC1, 0xF2F5_2010];

    pub(crate) struct Notifier {
        inotify: OwnedFd,
        folders: HashMap<i32, PathBuf>,
        /// A folder could not be watched, as at the system's limit.
        is_incomplete: bool,
    }

    impl Notifier {
        pub(crate) fn new() -> Option<Self> {
            let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self { inotify, folders: HashMap::new(), is_incomplete: false })
        }

        /// Call it before reading the folder. `name` is what [`Self::changed`] will give for it.
        pub(crate) fn watch(&mut self, folder: &Path, name: &Path) {
            if self.is_incomplete {
                return;
            }
            let content = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
            let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
            let is_local = rustix::fs::statfs(folder).map(|it| LOCAL.contains(&(it.f_type as u32)));
            let flags = content | names | WatchFlags::DONT_FOLLOW;
            match (inotify::add_watch(&self.inotify, folder, flags), is_local) {
                (Ok(watch), Ok(true)) => {
                    self.folders.insert(watch, name.into());
                }
                // Its parent will tell when it is back, or readable.
                (Err(Errno::NOENT | Errno::ACCESS), _) => {}
                _ => {
                    // The watches count against a limit that the user's other programs share.
                    self.is_incomplete = true;
                    for (watch, _) in self.folders.drain() {
                        let _ = inotify::remove_watch(&self.inotify, watch);
                    }
                }
            }
        }

        /// The folders in which something changed since the last call, or none if any may have.
        pub(crate) fn changed(&mut self) -> Option<BTreeSet<PathBuf>> {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
            let mut changed = BTreeSet::new();
            let mut is_whole = !self.is_incomplete;
            loop {
                let event = match events.next() {
                    Ok(event) => event,
                    Err(error) => return (is_whole && error == Errno::AGAIN).then_some(changed),
                };
                is_whole &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                changed.extend(self.folders.get(&event.wd()).cloned());
                if event.events().contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::collections::BTreeSet;
    use std::path::{Path, PathBuf};

    pub(crate) enum Notifier {}

    impl Notifier {
        pub(crate) fn new() -> Option<Self> {
            None
        }

        pub(crate) fn watch(&mut self, _: &Path, _: &Path) {}

        pub(crate) fn changed(&mut self) -> Option<BTreeSet<PathBuf>> {
            None
        }
    }
}
