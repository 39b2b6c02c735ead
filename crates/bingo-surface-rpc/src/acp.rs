//! The Agent Client Protocol, version 1, for editors. It is a projection of frames.

mod agent;
mod calls;
mod diffs;
mod peer;
mod prompt;
mod questions;
mod requests;
mod settings;
mod thread;
mod updates;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{Host, Result};
use futures::future::FusedFuture;
use futures::{FutureExt, TryStreamExt};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncWrite};

use self::agent::Agent;
use self::peer::Peer;
use crate::lines;
use crate::output::{Framing, Output};

/// How long an editor has to read its last messages once the sessions are closed.
const GRACE: Duration = Duration::from_secs(2);

/// Makes hosts. The editor's MCP servers are parts of a host, so a session with some gets its own.
pub trait Hosts: Send + Sync {
    fn with_servers(&self, servers: Vec<McpServer>) -> Result<Arc<dyn Host>>;
}

/// An MCP server of the editor's: a `command` to start, or a `url` to reach.
/// It has no `Debug`, since its variables and headers may hold tokens.
#[derive(Deserialize)]
#[non_exhaustive]
pub struct McpServer {
    pub name: String,
    pub command: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: Vec<NamedValue>,
    pub url: Option<String>,
    #[serde(default)]
    pub headers: Vec<NamedValue>,
}

/// An environment variable or a header.
#[derive(Deserialize)]
pub struct NamedValue {
    pub name: String,
    pub value: String,
}

/// Serves one editor until its input ends, its output closes or `stop` is ready. Then this shuts
/// down every host that it made.
pub async fn serve(
    hosts: &dyn Hosts,
    input: impl AsyncRead,
    output: impl AsyncWrite,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let (output, writing) = Output::new(output, Framing::Lines);
    let mut writing = pin!(writing.fuse());
    let stop = stop.shared();
    let mut agent = Agent::new(hosts, Peer { output });
    let reading = async {
        let mut lines = pin!(lines::read(input));
        while let Some(line) = lines.try_next().await? {
            agent.receive(&line).await;
        }
        Ok(())
    };
    let served = tokio::select! {
        read = reading => read,
        written = &mut writing => written,
        () = stop.clone() => Ok(()),
    };
    let mut leaving = pin!(agent.leave(stop));
    tokio::select! {
        () = &mut leaving => {}
        _ = &mut writing => leaving.await,
    }
    if !writing.is_terminated() {
        let _ = tokio::time::timeout(GRACE, writing).await;
    }
    match served {
        // An editor may leave without a word.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        served => served,
    }
}
