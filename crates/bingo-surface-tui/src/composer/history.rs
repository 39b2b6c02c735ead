//! What was sent before, by this process and by others.
//!
//! The file is private, and holds one JSON string a line. Processes only append to it, each entry
//! in one write, so none waits for another. A full file replaces the `.old` one beside it.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use bingo_sdk::secrets::Masker;

pub(super) const FULL: u64 = 512 << 10;
/// A longer entry is remembered until the process ends.
const LONGEST_SAVED: usize = 64 << 10;
const MOST_ENTRIES: usize = 2000;

pub(super) struct History {
    file: Option<PathBuf>,
    pub(super) masker: Masker,
    loading: Option<JoinHandle<Vec<String>>>,
    entries: Vec<String>,
}

impl History {
    pub(super) fn new(file: Option<PathBuf>) -> Self {
        let loading = file.clone().map(|file| thread::spawn(move || load(&file)));
        Self { file, masker: Masker::default(), loading, entries: Vec::new() }
    }

    /// The newest first, each once.
    pub(super) fn entries(&mut self) -> &[String] {
        if let Some(loading) = self.loading.take() {
            self.entries.extend(loading.join().unwrap_or_default());
            let mut seen = HashSet::new();
            self.entries.retain(|entry| seen.len() < MOST_ENTRIES && seen.insert(entry.clone()));
        }
        &self.entries
    }

    /// For this process alone.
    pub(super) fn add(&mut self, text: &str) {
        self.entries.retain(|entry| entry != text);
        self.entries.insert(0, text.into());
        self.entries.truncate(MOST_ENTRIES);
    }

    pub(super) fn save(&self, text: &str) -> io::Result<()> {
        match &self.file {
            Some(file) if text.len() <= LONGEST_SAVED => {
                let mut text = text.to_owned();
                self.masker.mask(&mut text);
                append(file, &text)
            }
            _ => Ok(()),
        }
    }
}

fn load(path: &Path) -> Vec<String> {
    let mut entries = Vec::new();
    for path in [path, &path.with_added_extension("old")] {
        let bytes = fs::read(path).unwrap_or_default();
        let lines = bytes.rsplit(|&byte| byte == b'\n');
        entries.extend(lines.filter_map(|line| serde_json::from_slice::<String>(line).ok()));
    }
    entries
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let mut file = File::options().append(true).create(true).mode(0o600).open(path)?;
    file.write_all((serde_json::to_string(text)? + "\n").as_bytes())?;
    // Of the processes that find it full, one moves it. The others would move its successor.
    let is_full = |file: fs::Metadata| file.len() > FULL;
    if is_full(file.metadata()?) && file.try_lock().is_ok() && path.metadata().is_ok_and(is_full) {
        fs::rename(path, path.with_added_extension("old"))?;
    }
    Ok(())
}
