//! What a path holds, how that changed, and the stored form of both.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::store::{Hash, Store};

/// The order of these cases and their fields is the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Entry {
    File {
        content: Content,
        mode: u32,
    },
    Link {
        target: OsString,
    },
    Folder {
        mode: u32,
    },
    /// Too large or unreadable. Its size and time show whether it changes.
    SkippedFile {
        len: u64,
        modified: (i64, i64),
    },
    /// Ignored, or past the limits.
    SkippedFolder,
    /// Only before a change: the file was in a place that is not covered.
    Elsewhere,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Content {
    Stored(Hash),
    /// The id of a blob in the project's repository. It is copied once the file changes.
    Git(Box<str>),
}

impl Entry {
    pub(crate) fn stored(&self) -> Option<Hash> {
        match self {
            Self::File { content: Content::Stored(hash), .. } => Some(*hash),
            _ => None,
        }
    }

    pub(crate) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. } | Self::SkippedFolder)
    }

    pub(crate) fn is_skipped(&self) -> bool {
        matches!(self, Self::SkippedFile { .. } | Self::SkippedFolder)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change {
    /// From the project's root, or else absolute.
    #[serde(with = "any_path")]
    pub(crate) path: PathBuf,
    pub(crate) before: Option<Entry>,
    pub(crate) after: Option<Entry>,
    /// Git would ignore it.
    pub(crate) is_ignored: bool,
}

impl Change {
    pub(crate) fn new(path: PathBuf, before: Option<Entry>, after: Option<Entry>) -> Self {
        Self { path, before, after, is_ignored: false }
    }

    pub(crate) fn reversed(self) -> Self {
        Self { before: self.after, after: self.before, ..self }
    }

    /// Whether there is a file or a link on either side.
    pub(crate) fn is_of_a_file(&self) -> bool {
        self.before.iter().chain(&self.after).any(|entry| !entry.is_folder())
    }

    pub(crate) fn alters_a_file(&self) -> bool {
        self.is_of_a_file() && self.before != self.after
    }

    pub(crate) fn contents(&self) -> impl Iterator<Item = Hash> {
        self.before.iter().chain(&self.after).filter_map(Entry::stored)
    }
}

/// The project's files at one moment, as their difference from an earlier checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// Paths that existed before, but that no earlier checkpoint covered. They are not changes.
    pub(crate) found: Vec<(OsString, Entry)>,
    pub(crate) changes: Vec<Change>,
    pub(crate) base: Option<Hash>,
    pub(crate) taken: SystemTime,
}

pub(crate) type Tree = BTreeMap<PathBuf, Entry>;

impl Checkpoint {
    pub(crate) fn new(base: Option<Hash>, changes: Vec<Change>) -> Self {
        Self { found: Vec::new(), changes, base, taken: SystemTime::now() }
    }

    pub(crate) fn save(&self, store: &Store) -> io::Result<Hash> {
        store.put(&postcard::to_stdvec(self).map_err(io::Error::other)?)
    }

    pub(crate) fn load(store: &Store, id: Hash) -> Option<Self> {
        postcard::from_bytes(&store.get(id)?).ok()
    }

    /// Every path as of the checkpoint `id`, unless one that it builds on is gone.
    pub(crate) fn tree(store: &Store, id: Hash) -> Option<Tree> {
        let mut chain = vec![Self::load(store, id)?];
        while let Some(base) = chain.last()?.base {
            chain.push(Self::load(store, base)?);
        }
        let mut tree = Tree::new();
        for Self { found, changes, .. } in chain.into_iter().rev() {
            tree.extend(found.into_iter().map(|(path, entry)| (path.into(), entry)));
            for Change { path, after, .. } in changes {
                match after {
                    Some(entry) => tree.insert(path, entry),
                    None => tree.remove(&path),
                };
            }
        }
        Some(tree)
    }
}

/// A path that only one of the two trees covers does not count as changed.
pub(crate) fn changes_between(old: &Tree, new: &Tree) -> Vec<Change> {
    let is_unseen = |tree: &Tree, path: &Path| {
        !tree.contains_key(path)
            && (path.is_absolute()
                || path.ancestors().any(|it| tree.get(it) == Some(&Entry::SkippedFolder)))
    };
    let paths = BTreeSet::from_iter(old.keys().chain(new.keys()));
    let differing = paths.into_iter().filter(|path| old.get(*path) != new.get(*path));
    let seen = differing.filter(|path| !is_unseen(old, path) && !is_unseen(new, path));
    let changes =
        seen.map(|path| Change::new(path.clone(), old.get(path).cloned(), new.get(path).cloned()));
    let came_into_view = |it: &Change| {
        [&it.before, &it.after].iter().all(|side| side.as_ref().is_some_and(Entry::is_folder))
            && it.before.iter().chain(&it.after).any(Entry::is_skipped)
    };
    changes.filter(|change| !came_into_view(change)).collect()
}

/// Serde's own form of a path must be UTF-8.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(Into::into)
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    fn file(content: &str) -> Entry {
        Entry::File { content: Content::Stored(Hash::of(content.as_bytes())), mode: 0o644 }
    }

    #[test]
    fn fuzz_checkpoint_trees() {
        let scratch = tempfile::tempdir().unwrap();
        let store = Store::new(scratch.path().into(), u64::MAX, false);
        let first = Checkpoint {
            found: vec![
                ("src".into(), Entry::Folder { mode: 0o755 }),
                ("src/a.rs".into(), file("a")),
                ("b".into(), Entry::File { content: Content::Git("e69de29".into()), mode: 0o755 }),
                ("target".into(), Entry::SkippedFolder),
            ],
            changes: Vec::new(),
            base: None,
            taken: UNIX_EPOCH,
        };
        let base = first.save(&store).unwrap();
        let second = Checkpoint {
            found: vec![("/etc/big".into(), Entry::SkippedFile { len: 1 << 30, modified: (1, 2) })],
            changes: vec![
                Change::new("src/a.rs".into(), Some(file("a")), None),
                Change::new("link".into(), None, Some(Entry::Link { target: "b".into() })),
            ],
            base: Some(base),
            taken: UNIX_EPOCH,
        };
        let old = Checkpoint::tree(&store, base).unwrap();
        let corpus = [first, second].map(|it| postcard::to_stdvec(&it).unwrap());
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let id = store.put(&case.bytes).unwrap();
            let Some(new) = Checkpoint::tree(&store, id) else { return };
            let saved_again = Checkpoint::load(&store, id).unwrap().save(&store).unwrap();
            assert_eq!(Checkpoint::tree(&store, saved_again).as_ref(), Some(&new));
            let back = changes_between(&new, &old).into_iter().map(Change::reversed);
            assert_eq!(changes_between(&old, &new), Vec::from_iter(back));
        });
    }
}
