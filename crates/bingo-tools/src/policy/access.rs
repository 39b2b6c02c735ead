//! Decides whether a file's content may be shown without asking. Every tool goes by this.

use std::path::{Path, PathBuf};

use super::rule::Bound;
use super::secrets;

/// Why a file's content is kept back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hidden {
    /// A deny rule forbids reading it.
    Denied,
    /// It is a well-known secret file, and no allow rule names it. A person may still allow it.
    Secret,
}

/// The rules that are in force in one session.
pub(super) struct Access {
    pub(super) allow: Vec<Bound>,
    pub(super) deny: Vec<Bound>,
    /// False in the mode `bypass`.
    pub(super) guards_secrets: bool,
    /// Files that are secret whatever their names say.
    pub(super) secrets: Vec<PathBuf>,
}

impl Access {
    /// `path` is absolute, and is judged as it is spelt.
    pub(super) fn hidden(&self, path: &Path) -> Option<Hidden> {
        if self.denying(path).is_some() {
            return Some(Hidden::Denied);
        }
        self.is_secret(path).then_some(Hidden::Secret)
    }

    pub(super) fn denying(&self, path: &Path) -> Option<&Bound> {
        self.deny.iter().find(|rule| rule.hides(path))
    }

    pub(super) fn denies_reads(&self) -> bool {
        self.deny.iter().any(Bound::is_about_reads)
    }

    pub(super) fn is_secret(&self, path: &Path) -> bool {
        self.guards_secrets
            && (secrets::is_secret(path) || self.secrets.iter().any(|secret| secret == path))
            && !self.allow.iter().any(|rule| rule.read_pattern().is_some_and(|it| it.names(path)))
    }
}
