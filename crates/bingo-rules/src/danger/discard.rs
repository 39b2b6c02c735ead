//! Asks git whether there is work that a command would throw away.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::process::Command;

const STATUS_DEADLINE: Duration = Duration::from_secs(2);

/// A command that is harmless if git's status shows nothing of the kind that it throws away.
#[derive(Clone)]
pub(super) struct Discard {
    pub(super) folder: PathBuf,
    pub(super) loses: Loses,
    /// Empty for the whole work tree.
    pub(super) paths: Vec<String>,
    /// Its one path is a branch, unless a file or a folder has that name.
    pub(super) may_name_a_branch: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Loses {
    UnstagedEdits,
    Edits,
    EditsAndUntracked,
    Untracked,
    UntrackedAndIgnored,
}

impl Loses {
    fn status_options(self) -> &'static [&'static str] {
        match self {
            Self::UnstagedEdits | Self::Edits => &["-uno"],
            Self::EditsAndUntracked | Self::Untracked => &["-unormal"],
            Self::UntrackedAndIgnored => &["-unormal", "--ignored"],
        }
    }

    /// A line starts with the file's state in the index, and then its state in the work tree.
    fn covers(self, line: &[u8]) -> bool {
        match (self, line) {
            // Bringing back a deleted file loses nothing.
            (_, [b' ', b'D', ..] | [b'D', b' ', ..]) => false,
            (Self::UnstagedEdits, [_, b'M' | b'T', ..] | [b' ', b'A', ..]) => true,
            (Self::Edits | Self::EditsAndUntracked, [_, _, ..]) => true,
            (Self::Untracked | Self::UntrackedAndIgnored, [b'?' | b'!', ..]) => true,
            _ => false,
        }
    }
}

impl Discard {
    /// False when in doubt. A repository's config can name programs, so none outside is looked at.
    pub(super) async fn loses_nothing(&self, project: &Path) -> bool {
        if self.may_name_a_branch && !self.paths.iter().any(|it| self.folder.join(it).exists()) {
            return true;
        }
        if !self.folder.starts_with(project) {
            return false;
        }
        let Ok(Some(status)) = tokio::time::timeout(STATUS_DEADLINE, self.status()).await else {
            return false;
        };
        let mut lines = status.stdout.split(|byte| *byte == b'\n');
        status.status.success() && !lines.any(|line| self.loses.covers(line))
    }

    /// Nobody has allowed anything yet, so it starts no program that the repository names.
    async fn status(&self) -> Option<Output> {
        let mut git = self.git();
        for filter in self.filters().await? {
            git.arg(format!("--config-env={filter}=NOTHING")).env("NOTHING", "");
        }
        git.args(["--no-optional-locks", "status", "--porcelain", "--no-renames"]);
        git.arg("--ignore-submodules=dirty").args(self.loses.status_options());
        git.arg("--").args(&self.paths).output().await.ok()
    }

    /// The config keys of the filters that the repository itself defines.
    async fn filters(&self) -> Option<Vec<String>> {
        let query = ["config", "--show-scope", "--name-only", "--get-regexp", r"^filter\."];
        let listed = String::from_utf8(self.git().args(query).output().await.ok()?.stdout).ok()?;
        let keys = listed.lines().filter_map(|line| line.split_once('\t'));
        let own = keys.filter(|(scope, _)| ["local", "worktree"].contains(scope));
        Some(own.map(|(_, key)| key.to_owned()).collect())
    }

    fn git(&self) -> Command {
        let mut git = Command::new("git");
        git.args(["-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit"]);
        git.env("GIT_NO_LAZY_FETCH", "1").current_dir(&self.folder);
        git.stdin(Stdio::null()).kill_on_drop(true);
        git
    }
}
