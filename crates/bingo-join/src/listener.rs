//! Serving the guests that come by this process's socket, or from another node.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Attachment, BlobId, Catalog, Code, Error, History, Host, ItemId, Listing, LocalHost,
    OpenOptions, Result, Selector, SessionId, TurnId, async_trait,
};
use tokio::net::UnixListener;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::Transport;
use crate::directory::Directory;
use crate::sockets::{SocketFile, Sockets, is_own_user};

/// A short run is over by then, and so pays nothing for the sweep.
const SWEEP_AFTER: Duration = Duration::from_secs(1);
/// After a failed accept, such as one with no descriptor left.
const PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Listener {
    file: SocketFile,
    task: JoinHandle<()>,
}

impl Listener {
    pub(crate) fn open(local: &Arc<dyn LocalHost>, directory: &Directory) -> io::Result<Self> {
        let Directory { sockets, transport, .. } = directory.clone();
        let (listener, file) = sockets.listen()?;
        let host = Arc::new(GuestHost(local.clone()));
        let task = tokio::spawn(async move {
            tokio::join!(accept(listener, host, transport), sweep(sockets));
        });
        Ok(Self { file, task })
    }

    pub(crate) fn close(&self) {
        self.file.close();
        self.task.abort();
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: UnixListener, host: Arc<dyn Host>, transport: Arc<dyn Transport>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) if is_own_user(&stream) => {
                let transport = transport.clone();
                let host = host.clone();
                tokio::spawn(async move { transport.serve(stream, host).await });
            }
            Ok(_) => {}
            Err(_) => sleep(PAUSE).await,
        }
    }
}

/// Connecting removes the socket of each process that has died.
async fn sweep(sockets: Sockets) {
    sleep(SWEEP_AFTER).await;
    for path in sockets.others() {
        let _ = sockets.connect(&path).await;
    }
}

/// Guests reach the trees that are open here, and start no other with this process's keys.
pub(crate) struct GuestHost(pub(crate) Arc<dyn LocalHost>);

fn not_for_guests<T>() -> Result<T> {
    let error = Error::new(Code::Locked, "a guest reaches only the sessions that are open here");
    Err(error.hint("use `bingo serve`, or `bingo sessions`"))
}

#[async_trait]
impl Host for GuestHost {
    async fn open(&self, selector: Selector, options: OpenOptions) -> Result<Attachment> {
        self.0.admit(self.0.find(selector).await?, options).await
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        not_for_guests()
    }

    async fn history(&self, _: SessionId, _: Option<ItemId>) -> Result<History> {
        not_for_guests()
    }

    async fn fork(&self, _: SessionId, _: Option<TurnId>) -> Result<SessionId> {
        not_for_guests()
    }

    async fn delete(&self, _: SessionId) -> Result<()> {
        let error = Error::new(Code::Locked, "a guest cannot delete a session");
        Err(error.hint("close it everywhere, then run `bingo sessions delete`"))
    }

    /// An input names its images by their hashes.
    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>> {
        self.0.blob(id).await
    }

    async fn catalog(&self, session: Option<SessionId>) -> Result<Catalog> {
        self.0.catalog(session).await
    }

    /// The sessions are not a guest's to end.
    async fn shutdown(&self) {}
}
