//! The protocol between two processes, which is not this crate's to choose.

use std::sync::Arc;

use bingo_sdk::{Host, Result, async_trait};
use serde_json::Value;
use tokio::net::UnixStream;

#[async_trait]
pub trait Transport: Send + Sync {
    /// Serves one guest until it leaves.
    async fn serve(&self, stream: UnixStream, host: Arc<dyn Host>);

    async fn connect(&self, stream: UnixStream) -> Result<Connection>;

    /// `node` is the other process's [`Setup::node`](crate::Setup::node).
    async fn dial(&self, node: &Value) -> Result<Connection>;
}

/// A host in another process.
#[derive(Clone)]
pub struct Connection {
    pub host: Arc<dyn Host>,
    /// Gives the connection up as lost, with no word to a process that may never answer.
    pub disconnect: Arc<dyn Fn() + Send + Sync>,
}
