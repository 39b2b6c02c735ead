//! The folder in which each bingo process that has a session listens, for its own user alone.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tokio::net::{UnixListener, UnixStream};

const EXTENSION: &str = "sock";

/// The socket of this process. Dropping it takes its name away.
pub(crate) struct SocketFile {
    path: PathBuf,
}

impl SocketFile {
    pub(crate) fn close(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        self.close();
    }
}

#[derive(Clone)]
pub(crate) struct Sockets {
    folder: PathBuf,
    /// A name is never used twice, so a socket that refuses once is dead for good.
    own: PathBuf,
}

impl Sockets {
    pub(crate) fn new(folder: PathBuf) -> Self {
        let name = format!("{}-{:x}", std::process::id(), Timestamp::now().as_microsecond());
        Self { own: folder.join(name).with_extension(EXTENSION), folder }
    }

    /// By which another process on this machine finds this one.
    pub(crate) fn name(&self) -> String {
        self.own.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn named(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.join(Path::new(name).file_name()?)).filter(|path| path.exists())
    }

    pub(crate) fn listen(&self) -> io::Result<(UnixListener, SocketFile)> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        fs::set_permissions(&self.folder, Permissions::from_mode(0o700))?;
        // Until it listens it would refuse, and be taken for dead.
        let unready = SocketFile { path: self.own.with_extension("new") };
        let (address, _folder) = self.address(&unready.path)?;
        let listener = UnixListener::bind(address)?;
        fs::rename(&unready.path, &self.own)?;
        Ok((listener, SocketFile { path: self.own.clone() }))
    }

    pub(crate) fn others(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let is_other = |path: &PathBuf| {
            path.extension().is_some_and(|it| it == EXTENSION) && *path != self.own
        };
        entries.map(|entry| entry.path()).filter(is_other).collect()
    }

    /// It removes a socket whose process has died.
    pub(crate) async fn connect(&self, path: &Path) -> io::Result<UnixStream> {
        let (address, _folder) = self.address(path)?;
        let stream = UnixStream::connect(address).await.inspect_err(|error| {
            if error.kind() == ErrorKind::ConnectionRefused {
                let _ = fs::remove_file(path);
            }
        })?;
        if is_own_user(&stream) { Ok(stream) } else { Err(ErrorKind::PermissionDenied.into()) }
    }

    /// An address holds about 100 bytes. A longer path goes by way of the open folder.
    fn address(&self, path: &Path) -> io::Result<(PathBuf, Option<File>)> {
        if SocketAddr::from_pathname(path).is_ok() {
            return Ok((path.to_owned(), None));
        }
        let folder = File::open(&self.folder)?;
        let short = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
        Ok((short.join(path.file_name().unwrap_or_default()), Some(folder)))
    }
}

pub(crate) fn is_own_user(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}
