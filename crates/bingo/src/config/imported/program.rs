//! A hook's shell command. The event reaches it on stdin, and is never part of the line.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use bingo_plugins::{Exited, HookProgram};
use bingo_sandbox::ProcessTree;
use bingo_sdk::text::decode_lossy;
use bingo_sdk::{BlobId, SessionInfo, async_trait};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::Environment;

const OUTPUT_LIMIT: u64 = 1 << 20;

/// How long output is still read after the hook has exited. A process that it left running may
/// keep the pipes open for ever.
const OUTPUT_GRACE: Duration = Duration::from_millis(200);

pub(super) struct Program {
    pub(super) command: String,
    pub(super) env: Environment,
    pub(super) scripts: Vec<(PathBuf, Option<BlobId>)>,
}

pub(super) fn hash_of(file: &Path) -> BlobId {
    BlobId::of(&std::fs::read(file).unwrap_or_default())
}

#[async_trait]
impl HookProgram for Program {
    async fn run(&self, event: &Value, session: &SessionInfo) -> Result<Exited, String> {
        for (file, trusted) in &self.scripts {
            if Some(hash_of(&session.cwd.join(file))) != *trusted {
                let file = file.display();
                return Err(format!("{file} has changed since you trusted it; run `bingo trust`"));
            }
        }
        self.execute(&format!("{event}\n"), &session.cwd).await.map_err(|error| error.to_string())
    }
}

impl Program {
    async fn execute(&self, event: &str, cwd: &Path) -> io::Result<Exited> {
        let (stdin, to_stdin) = io::pipe()?;
        let (from_stdout, stdout) = io::pipe()?;
        let (from_stderr, stderr) = io::pipe()?;
        let mut command = Command::new("bash");
        command.arg("-c").arg(&self.command).env_clear().envs(&self.env).current_dir(cwd);
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        let mut tree = ProcessTree::spawn(command)?;
        let mut to_stdin = Sender::from_owned_fd(to_stdin.into())?;
        let from_stdout = Receiver::from_owned_fd(from_stdout.into())?;
        let from_stderr = Receiver::from_owned_fd(from_stderr.into())?;
        let mut out = Vec::new();
        let mut err = Vec::new();
        let exchange = async {
            // A hook need not read its input.
            let write = async move { to_stdin.write_all(event.as_bytes()).await.or(Ok(())) };
            tokio::try_join!(write, read(from_stdout, &mut out), read(from_stderr, &mut err))
        };
        let grace = async {
            tree.leader_exit().await?;
            tokio::time::sleep(OUTPUT_GRACE).await;
            io::Result::Ok(())
        };
        tokio::select! {
            exchanged = exchange => {
                exchanged?;
            }
            waited = grace => waited?,
        }
        let code =
            tree.leader_exit().await?.code().ok_or_else(|| io::Error::other("it was killed"))?;
        Ok(Exited { code, stdout: decode_lossy(&out).into(), stderr: decode_lossy(&err).into() })
    }
}

async fn read(pipe: Receiver, bytes: &mut Vec<u8>) -> io::Result<()> {
    if pipe.take(OUTPUT_LIMIT + 1).read_to_end(bytes).await? as u64 > OUTPUT_LIMIT {
        return Err(io::Error::other(format!(
            "its output is past the limit of {} MiB",
            OUTPUT_LIMIT >> 20
        )));
    }
    Ok(())
}
