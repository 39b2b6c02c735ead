//! Content by its hash, compressed, in one folder that all projects and processes share.
//!
//! Long content is cut into content-defined chunks, so that versions of a file share most of them.
//! An object's modification time is that of its last use. Past the cap, the oldest are evicted.

use std::fmt;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use bingo_sdk::BlobId;
use fastcdc::v2020::FastCDC;
use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const LARGEST_CHUNK: u32 = 256 << 10;
/// Past so many new objects, one sync of the file system is quicker than one for each.
pub(crate) const MOST_SYNCED_SINGLY: usize = 64;

/// The SHA-256 of some content, as a [`BlobId`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Hash([u8; 32]);

impl Hash {
    pub(crate) fn of(content: &[u8]) -> Self {
        Self(Sha256::digest(content).into())
    }

    pub(crate) fn from_blob(blob: &BlobId) -> Self {
        let byte = |at: usize| u8::from_str_radix(blob.as_str().get(2 * at..2 * at + 2)?, 16).ok();
        Self(std::array::from_fn(|at| byte(at).unwrap_or_default()))
    }

    pub(crate) fn blob(self) -> BlobId {
        self.to_string().parse().expect("it has 64 hex digits")
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

pub(crate) struct Store {
    pub(crate) folder: PathBuf,
    /// In bytes on the disk.
    pub(crate) cap: u64,
    sync: bool,
    /// What has been written since the last flush, with its size.
    unflushed: Mutex<Vec<(PathBuf, u64)>>,
}

/// What the file `usage` holds.
#[derive(Default)]
struct Usage {
    bytes: u64,
    evictions: u64,
}

impl Store {
    /// Creates no file or folder.
    pub(crate) fn new(folder: PathBuf, cap: u64, sync: bool) -> Self {
        Self { folder, cap, sync, unflushed: Mutex::default() }
    }

    /// It is durable after the next [`Self::flush`].
    pub(crate) fn put(&self, content: &[u8]) -> io::Result<Hash> {
        let hash = Hash::of(content);
        // A damaged object is written again, or this content could never be restored.
        if self.keep(hash) && self.read(hash).is_some_and(|stored| stored == content) {
            return Ok(hash);
        }
        if content.len() <= LARGEST_CHUNK as usize {
            self.write(self.path(hash), &zstd::bulk::compress(content, 1)?)?;
            return Ok(hash);
        }
        let mut list = Vec::new();
        for chunk in FastCDC::new(content, LARGEST_CHUNK / 16, LARGEST_CHUNK / 4, LARGEST_CHUNK) {
            list.extend(self.put(&content[chunk.offset..][..chunk.length])?.0);
        }
        self.write(self.list_path(hash), &list).map(|()| hash)
    }

    /// Gives nothing for content that is gone or damaged.
    pub(crate) fn get(&self, hash: Hash) -> Option<Vec<u8>> {
        self.read(hash).filter(|content| Hash::of(content) == hash)
    }

    fn read(&self, hash: Hash) -> Option<Vec<u8>> {
        let mut content = Vec::new();
        for chunk in self.chunks(hash).unwrap_or_else(|| vec![hash]) {
            zstd::stream::copy_decode(File::open(self.path(chunk)).ok()?, &mut content).ok()?;
        }
        Some(content)
    }

    /// Marks content as used, and says whether it is there.
    pub(crate) fn keep(&self, hash: Hash) -> bool {
        let keep_chunks = |chunks: Vec<Hash>| chunks.into_iter().all(|it| touch(&self.path(it)));
        touch(&self.path(hash))
            || touch(&self.list_path(hash)) && self.chunks(hash).is_some_and(keep_chunks)
    }

    /// Makes what was put durable, and says whether the store is now past its cap.
    pub(crate) fn flush(&self) -> io::Result<bool> {
        // Held throughout, so that nobody takes what is being synced here for durable.
        let mut written = self.unflushed.lock();
        if written.is_empty() {
            return Ok(false);
        }
        if self.sync {
            self.sync(&written)?;
        }
        let bytes: u64 = written.drain(..).map(|(_, bytes)| bytes).sum();
        self.update_usage(|usage| {
            usage.bytes += bytes;
            Ok(usage.bytes > self.cap)
        })
    }

    /// How often any process has evicted objects. When this changes, what was stored may be gone.
    pub(crate) fn evictions(&self) -> u64 {
        File::open(self.folder.join("usage")).map_or(0, |file| Usage::read(&file).evictions)
    }

    /// Deletes the objects that were used longest ago, until a fifth of the cap is free.
    pub(crate) fn evict(&self) -> io::Result<()> {
        self.update_usage(|usage| {
            let folders = fs::read_dir(&self.folder)?.flatten();
            let files = folders
                .flat_map(|folder| fs::read_dir(folder.path()).into_iter().flatten().flatten());
            let mut objects = Vec::from_iter(files.filter_map(|file| {
                let found = file.metadata().ok()?;
                Some(((found.mtime(), found.mtime_nsec()), on_disk(found.len()), file.path()))
            }));
            objects.sort_unstable();
            usage.evictions += 1;
            usage.bytes = objects.iter().map(|(_, bytes, _)| bytes).sum();
            for (_, bytes, path) in objects {
                if usage.bytes > self.cap / 5 * 4 && fs::remove_file(path).is_ok() {
                    usage.bytes -= bytes;
                }
            }
            Ok(())
        })
    }

    fn path(&self, hash: Hash) -> PathBuf {
        let name = hash.to_string();
        self.folder.join(&name[..2]).join(&name[2..])
    }

    fn list_path(&self, hash: Hash) -> PathBuf {
        self.path(hash).with_extension("chunks")
    }

    fn chunks(&self, hash: Hash) -> Option<Vec<Hash>> {
        Some(fs::read(self.list_path(hash)).ok()?.as_chunks().0.iter().copied().map(Hash).collect())
    }

    fn write(&self, path: PathBuf, bytes: &[u8]) -> io::Result<()> {
        let folder = path.parent().unwrap_or(&path);
        let write = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(bytes)?;
            draft.persist(&path)?;
            Ok(())
        };
        write().map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot write to {}: {error}", self.folder.display()),
            )
        })?;
        self.unflushed.lock().push((path, on_disk(bytes.len() as u64)));
        Ok(())
    }

    fn sync(&self, written: &[(PathBuf, u64)]) -> io::Result<()> {
        if written.len() > MOST_SYNCED_SINGLY {
            return sync_file_system(&self.folder);
        }
        written.iter().try_for_each(|(path, _)| match File::open(path) {
            // Another process has evicted it, which the count of evictions tells.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            file => file?.sync_all(),
        })
    }

    fn update_usage<T>(&self, change: impl FnOnce(&mut Usage) -> io::Result<T>) -> io::Result<T> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.folder.join("usage"))?;
        file.lock()?;
        let mut usage = Usage::read(&file);
        let result = change(&mut usage);
        let written =
            file.write_all_at(format!("{:20} {:20}\n", usage.bytes, usage.evictions).as_bytes(), 0);
        // Closing is not enough: a child between its fork and its exec shares the open file.
        file.unlock()?;
        written.and(result)
    }
}

impl Usage {
    fn read(mut file: &File) -> Self {
        let mut text = String::new();
        let _ = file.read_to_string(&mut text);
        let mut numbers = text.split_whitespace().map(|number| number.parse().unwrap_or(0));
        Self { bytes: numbers.next().unwrap_or(0), evictions: numbers.next().unwrap_or(0) }
    }
}

pub(crate) fn sync_file_system(folder: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(File::open(folder)?)?;
    #[cfg(not(target_os = "linux"))]
    File::open(folder).map(|_| rustix::fs::sync())?;
    Ok(())
}

/// Sets an object's time to now, and says whether it exists. An empty one counts as missing: a
/// power cut leaves that of an object that was never flushed.
fn touch(path: &Path) -> bool {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    let times = Timestamps { last_access: now, last_modification: now };
    fs::metadata(path).is_ok_and(|found| found.len() > 0)
        && utimensat(CWD, path, &times, AtFlags::empty()).is_ok()
}

/// Rounds up to the block size of most file systems.
pub(crate) fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(4096)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_that_is_put_again_replaces_its_damaged_objects() {
        let scratch = tempfile::tempdir().unwrap();
        let store = Store::new(scratch.path().into(), u64::MAX, false);
        let short = b"fn main() {}\n".to_vec();
        let long = Vec::from_iter((0..100_000_u32).flat_map(u32::to_le_bytes));
        for content in [short, long] {
            let hash = store.put(&content).unwrap();
            let last = store.chunks(hash).map_or(hash, |chunks| chunks[chunks.len() - 1]);
            fs::write(store.path(last), [0; 16]).unwrap();
            assert_eq!(store.get(hash), None);
            store.put(&content).unwrap();
            assert_eq!(store.get(hash), Some(content));
        }
    }

    #[test]
    fn fuzz_a_damaged_object_never_gives_other_content() {
        let scratch = tempfile::tempdir().unwrap();
        let store = Store::new(scratch.path().into(), u64::MAX, false);
        let contents = ["fn main() {}\n".repeat(40), "another file\n".to_owned()];
        let hashes = contents.each_ref().map(|content| store.put(content.as_bytes()).unwrap());
        let corpus = hashes.map(|hash| fs::read(store.path(hash)).unwrap());
        bingo_sdk::testing::fuzz(&corpus, |case| {
            fs::write(store.path(hashes[0]), &case.bytes).unwrap();
            if let Some(content) = store.get(hashes[0]) {
                assert_eq!(content, contents[0].as_bytes());
            }
        });
    }
}
