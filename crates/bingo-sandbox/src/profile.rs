//! What one confined command may do.

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Paths are absolute, with links resolved.
pub struct Profile {
    /// With all that is under them.
    pub readable: Vec<PathBuf>,
    /// Left out of `readable`. What is later made beside one of these cannot be read either.
    pub unreadable: Vec<PathBuf>,
    /// Unreadable too, but in folders where the command makes files. On Linux this needs
    /// namespaces.
    pub masked: Vec<PathBuf>,
    /// Where Unix sockets may be made.
    pub socket_folders: Vec<PathBuf>,
    pub guard: Arc<dyn Guard>,
}

/// It is asked on threads of the sandbox, while the command waits.
pub trait Guard: Send + Sync {
    /// Whether `path` may be made, changed or removed. No folder above it is a link.
    fn may_write(&self, path: &Path) -> bool;

    /// Asked unless a process of the same sandbox listens there. It may take long.
    fn may_connect(&self, address: SocketAddr) -> bool;

    fn refused(&self, refusal: Refusal);

    /// macOS cannot ask while a command runs, so there only this method is called.
    fn outline(&self) -> Outline;
}

/// What a guard would answer, as far as that can be said beforehand.
pub struct Outline {
    /// Of those that match, the last decides.
    pub writes: Vec<WriteRule>,
    /// On this machine.
    pub ports: Vec<u16>,
}

pub struct WriteRule {
    pub allows: bool,
    pub folder: PathBuf,
    /// With one, the rule is only for places of that name in the folder, at any depth.
    pub name: Option<&'static str>,
}

/// Something that a command tried. Refused reads are not seen.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Write(PathBuf),
    /// A write to a file whose other names may be anywhere.
    HardLink(PathBuf),
    Connect(String),
    Signal(i32),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(path) => write!(f, "writing {}", path.display()),
            Self::HardLink(path) => write!(f, "writing {}, which has hard links", path.display()),
            Self::Connect(address) => write!(f, "connecting to {address}"),
            Self::Signal(process) => write!(f, "signalling process {process}"),
        }
    }
}
