//! Asks git itself about a repository, since only git reads its config and history as git does.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use bingo_sdk::shell::program_folders;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::shell::git_top;

#[derive(Clone, Copy)]
pub(super) struct Git<'a> {
    pub(super) env: &'a BTreeMap<String, String>,
    pub(super) folder: &'a Path,
}

impl Git<'_> {
    /// Gives `each` the fields of the output, which zero bytes end. Returns the exit code.
    pub(super) async fn run(
        self,
        arguments: &[&str],
        mut each: impl FnMut(&str),
    ) -> io::Result<Option<i32>> {
        let mut command = Command::new(self.program().ok_or(io::ErrorKind::NotFound)?);
        command.args(arguments).current_dir(self.folder).env_clear().envs(self.env);
        command.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_TERMINAL_PROMPT", "0");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn()?;
        let output = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let mut fields = BufReader::new(output).split(0);
        while let Some(field) = fields.next_segment().await? {
            each(&String::from_utf8_lossy(&field));
        }
        Ok(child.wait().await?.code())
    }

    /// The fields of the output, or `None` if git fails.
    pub(super) async fn fields(self, arguments: &[&str]) -> Option<Vec<String>> {
        let mut fields = Vec::new();
        let code = self.run(arguments, |field| fields.push(field.to_owned())).await.ok()?;
        (code == Some(0)).then_some(fields)
    }

    pub(super) fn program(self) -> Option<PathBuf> {
        let project = git_top(self.folder).unwrap_or(self.folder);
        let folders = program_folders(self.env.get("PATH")?, project);
        folders.map(|folder| Path::new(folder).join("git")).find(|git| git.is_file())
    }
}
