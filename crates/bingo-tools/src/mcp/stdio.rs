//! A server that is a child process, with one message a line.
//!
//! rmcp's own child transport would leave the process behind after a `kill -9` of bingo.

use std::collections::BTreeMap;
use std::future::ready;
use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use bingo_sandbox::ProcessTree;
use bingo_sdk::limits;
use bingo_sdk::text::decode_lossy;
use futures::{SinkExt, StreamExt};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ErrorData, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::sink_stream::SinkStreamTransport;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::{sleep, timeout};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead, FramedWrite};

use super::McpServer;
use super::connection::MOST_MESSAGE_BYTES;
use super::inbox::Inbox;

/// Lines in a row that are not messages. Many servers print a banner or a log there.
const MOST_STRAY_LINES: usize = 10_000;
const STDERR_KEPT: usize = 16 << 10;
/// Between a server's exit and the end of its output, whichever comes first.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// Dropping it kills the server, and all that the server started.
pub(super) struct Process {
    tree: ProcessTree,
    stderr: Option<Receiver>,
    said: Vec<u8>,
}

pub(super) fn spawn(
    program: &str,
    spec: &McpServer,
    env: &BTreeMap<String, String>,
    cwd: &Path,
    inbox: Arc<Inbox>,
) -> io::Result<(Process, impl Transport<RoleClient> + use<>)> {
    let (stdin, to) = io::pipe()?;
    let (from, stdout) = io::pipe()?;
    let (log, stderr) = io::pipe()?;
    let mut command = Command::new(program);
    command.args(&spec.args).env_clear().envs(env).envs(&spec.env).current_dir(cwd);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let stderr = Some(Receiver::from_owned_fd(log.into())?);
    let process = Process { tree: ProcessTree::spawn(command)?, stderr, said: Vec::new() };

    let lines =
        || AnyDelimiterCodec::new_with_max_length(vec![b'\n'], vec![b'\n'], MOST_MESSAGE_BYTES);
    let sink = FramedWrite::new(Sender::from_owned_fd(to.into())?, lines());
    let sink = SinkExt::<String>::sink_map_err(sink, io::Error::other);
    let sink = sink.with(|message: ClientJsonRpcMessage| {
        ready(serde_json::to_string(&message).map_err(io::Error::other))
    });
    let stream = FramedRead::new(Receiver::from_owned_fd(from.into())?, lines());
    let stream = stream.scan(0, move |strays, line| {
        let message = line.as_ref().ok().and_then(|line| parse(line));
        *strays = if message.is_some() { 0 } else { *strays + 1 };
        if line.is_err() {
            let most = MOST_MESSAGE_BYTES >> 20;
            inbox.give_up(format!("it wrote a line past the limit of {most} MiB"));
        } else if *strays > MOST_STRAY_LINES {
            inbox.give_up("it flooded stdout with lines that are not MCP messages".into());
        }
        ready((!inbox.ended.is_cancelled()).then_some(message))
    });
    Ok((process, SinkStreamTransport::new(sink, stream.filter_map(ready))))
}

/// A response that cannot be read becomes an error, or its call would wait in vain.
fn parse(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    #[derive(Deserialize)]
    struct Response {
        id: RequestId,
        #[serde(rename = "result", alias = "error")]
        _outcome: IgnoredAny,
    }

    let line = decode_lossy(line);
    let why = match limits::check_values(line.as_bytes()).map(|()| serde_json::from_str(&line)) {
        Ok(Ok(message)) => return Some(message),
        Ok(Err(_)) => "its answer is not a valid MCP message".into(),
        Err(error) => error.message,
    };
    let Response { id, .. } = serde_json::from_str(&line).ok()?;
    Some(ServerJsonRpcMessage::error(ErrorData::parse_error(why, None), Some(id)))
}

impl Process {
    /// Resolves once it has exited. Its stderr is read meanwhile, or it would block on it.
    pub(super) async fn exited(&mut self) {
        tokio::select! {
            _ = self.tree.leader_exit() => {}
            () = drain(&mut self.stderr, &mut self.said) => drop(self.tree.leader_exit().await),
        }
    }

    /// How it ended, if it does so now, and the end of its stderr.
    pub(super) async fn last_words(mut self) -> (Option<String>, String) {
        let mut status = None;
        let exit = async { status = self.tree.leader_exit().await.ok() };
        let both = futures::future::join(exit, drain(&mut self.stderr, &mut self.said));
        let _ = timeout(LAST_WORDS, both).await;
        let said = String::from_utf8_lossy(&self.said).into_owned();
        (status.map(|status| format!("it ended with {status}")), said)
    }
}

async fn drain(stderr: &mut Option<Receiver>, said: &mut Vec<u8>) {
    while let Some(pipe) = stderr {
        said.reserve(4 * STDERR_KEPT);
        if !matches!(pipe.read_buf(said).await, Ok(1..)) {
            *stderr = None;
        }
        said.drain(..said.len().saturating_sub(STDERR_KEPT));
        // A flood then slows the server, not bingo.
        sleep(Duration::from_millis(1)).await;
    }
}
