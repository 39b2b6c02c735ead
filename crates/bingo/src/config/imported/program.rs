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

/// Something that it left running may keep its output open.
const LAST_WORDS: Duration = Duration::from_millis(200);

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
        if let Some((file, _)) =
            self.scripts.iter().find(|(file, hash)| Some(hash_of(&session.cwd.join(file))) != *hash)
        {
            return Err(format!(
                "{} has changed since you trusted it; run `bingo trust`",
                file.display()
            ));
        }
        self.converse(&format!("{event}\n"), &session.cwd).await.map_err(|error| error.to_string())
    }
}

impl Program {
    async fn converse(&self, event: &str, cwd: &Path) -> io::Result<Exited> {
        let ((stdin, to), (from, stdout), (log, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let mut command = Command::new("bash");
        command.arg("-c").arg(&self.command).env_clear().envs(&self.env).current_dir(cwd);
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        let mut tree = ProcessTree::spawn(command)?;
        let mut to = Sender::from_owned_fd(to.into())?;
        let (from, log) =
            (Receiver::from_owned_fd(from.into())?, Receiver::from_owned_fd(log.into())?);
        let (mut out, mut err) = (Vec::new(), Vec::new());
        let talk = async {
            // A hook need not read its input.
            let write = async move { to.write_all(event.as_bytes()).await.or(Ok(())) };
            tokio::try_join!(write, read(from, &mut out), read(log, &mut err))
        };
        let last_words = async {
            tree.leader_exit().await?;
            tokio::time::sleep(LAST_WORDS).await;
            io::Result::Ok(())
        };
        tokio::select! {
            talked = talk => drop(talked?),
            waited = last_words => waited?,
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
