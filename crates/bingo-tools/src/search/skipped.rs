//! What a search left out, so that "no matches" never hides a reason.

use std::collections::BTreeMap;

use crate::Hidden;

/// How many names are given for each reason.
const NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    Link,
    Binary,
    /// The file was named, and so was searched although it is binary.
    SearchedAsBytes,
    NotUtf8,
    Special,
    Unreadable,
    Secret,
    Denied,
}

impl From<Hidden> for Reason {
    fn from(hidden: Hidden) -> Self {
        match hidden {
            Hidden::Denied => Self::Denied,
            Hidden::Secret => Self::Secret,
        }
    }
}

impl Reason {
    fn heading(self) -> &'static str {
        match self {
            Self::Link => "Skipped links, which are searched only if path names them",
            Self::Binary => "Skipped binary files, which are searched only if path names them",
            Self::SearchedAsBytes => "Binary, or UTF-16 with no BOM, and searched as bytes",
            Self::NotUtf8 => "Not UTF-8, so only ASCII is matched and shown right",
            Self::Special => "Skipped pipes, sockets or devices",
            Self::Unreadable => "Could not be read to the end",
            Self::Secret => "Skipped files that usually hold secrets",
            Self::Denied => "Skipped paths that a deny rule forbids reading",
        }
    }
}

#[derive(Default)]
pub(super) struct Skipped(BTreeMap<Reason, Group>);

#[derive(Default)]
struct Group {
    count: usize,
    names: Vec<String>,
}

impl Skipped {
    pub(super) fn add(&mut self, reason: Reason, name: &str) {
        let group = self.0.entry(reason).or_default();
        group.count += 1;
        // Even the name of a denied file is not the model's to know.
        if group.names.len() < NAMED && reason != Reason::Denied {
            group.names.push(format!("{name:.120}"));
        }
    }

    /// One line for each reason.
    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(reason, Group { count, names })| {
            let list = match count - names.len() {
                0 => names.join(", "),
                _ if names.is_empty() => count.to_string(),
                more => format!("{} and {more} more", names.join(", ")),
            };
            format!("[{}: {list}.]", reason.heading())
        })
    }
}
