//! A repository's settings, and the programs that they would have a read-only `git` start.
//!
//! The user's own settings are the user's choice, and never count. Pagers and editors do not
//! either: git starts none without a terminal.

use std::path::{Path, PathBuf};

use super::command::wildcard;
use super::git::Git;
use super::secrets;
use crate::paths;
use crate::shell::{self, GitCall, Shows};

/// Settings that name a program, which git starts when it compares files with the index.
const ON_SCAN: &[&str] = &[
    "core.fsmonitor",
    "filter.*.clean",
    "filter.*.process",
    "filter.*.smudge",
    "hook.*.command",
    "lfs.customtransfer.*.path",
    "lfs.extension.*",
];
/// Those that it starts when it shows what is in files.
const ON_CONTENT: &[&str] = &["diff.external", "diff.*.command", "diff.*.textconv"];
/// Those that it starts when a partial clone fetches an object that it lacks.
const ON_FETCH: &[&str] = &[
    "core.askpass",
    "core.gitproxy",
    "core.sshcommand",
    "credential*.helper",
    "protocol*.allow",
    "remote.*.uploadpack",
    "remote.*.vcs",
];
const ON_SIGNATURE: &[&str] = &["gpg*.program"];
const ON_MERGE: &[&str] = &["merge.*.driver"];
/// Values that name no program, or the one that `git lfs install --local` writes.
const HARMLESS: &[&str] = &[
    "",
    "0",
    "1",
    "false",
    "no",
    "off",
    "on",
    "true",
    "yes",
    "git-lfs clean -- %f",
    "git-lfs filter-process",
    "git-lfs filter-process --skip",
    "git-lfs smudge -- %f",
    "git-lfs smudge --skip -- %f",
];

struct Setting {
    /// It comes from the repository, and not from the user or the system.
    is_local: bool,
    file: Option<PathBuf>,
    key: String,
    value: String,
}

impl Setting {
    fn is_one_of(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| wildcard(key, &self.key))
    }
}

pub(super) struct Repository {
    top: PathBuf,
    settings: Vec<Setting>,
    /// Its git folder, the one that its worktrees share, and its hooks. Empty outside a repository.
    folders: Vec<PathBuf>,
}

impl Repository {
    /// The repository that holds `git.folder`. Reading it starts no program but git.
    pub(super) async fn read(git: Git<'_>) -> Option<Self> {
        let top = shell::git_top(git.folder).unwrap_or(git.folder);
        let git = Git { folder: top, ..git };
        let (config, folders) = tokio::join!(
            git.fields(&["config", "--list", "--show-scope", "--show-origin", "-z"]),
            git.fields(&["rev-parse", "--git-dir", "--git-common-dir", "--git-path", "hooks"]),
        );
        let setting = |[scope, origin, entry]: &[String; 3]| {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, ""));
            Setting {
                is_local: scope == "local" || scope == "worktree",
                file: origin.strip_prefix("file:").map(|file| top.join(file)),
                key: key.into(),
                value: value.into(),
            }
        };
        Some(Self {
            top: top.to_owned(),
            settings: config?.as_chunks().0.iter().map(setting).collect(),
            folders: folders.unwrap_or_default().concat().lines().map(|it| top.join(it)).collect(),
        })
    }

    /// Why `call` is not read-only in this repository or one of its submodules, if it is not.
    pub(super) async fn hazard(&self, git: Git<'_>, call: &GitCall) -> Option<String> {
        const MAX_REPOSITORIES: usize = 200;

        if let Some(hazard) = self.own_hazard(call) {
            return Some(format!("the repository {hazard}"));
        }
        if self.folders.is_empty() || !(scans(call) || call.shows() == Shows::Patches) {
            return None;
        }
        let mut open = self.submodules(git).await;
        for _ in 0..MAX_REPOSITORIES {
            let folder = &open.pop()?;
            let Some(submodule) = Self::read(Git { folder, ..git }).await else {
                return Some(format!("git cannot read the config of {}", folder.display()));
            };
            if let Some(hazard) = submodule.own_hazard(call) {
                return Some(format!("the submodule {} {hazard}", folder.display()));
            }
            open.extend(submodule.submodules(git).await);
        }
        Some("the repository has too many submodules to check".into())
    }

    fn own_hazard(&self, call: &GitCall) -> Option<String> {
        let mentions = |marks: &[&str]| {
            let values = self.settings.iter().flat_map(|setting| [&setting.key, &setting.value]);
            let mut texts = values.chain(&call.arguments);
            texts.any(|text| marks.iter().any(|mark| text.contains(mark)))
        };
        let shows_content = call.shows() != Shows::NoContent;
        let occasions = [
            (ON_SCAN, scans(call) || shows_content),
            // Reading the index is enough to start it.
            (&["core.fsmonitor"], true),
            (ON_CONTENT, shows_content || call.subcommand == "diff"),
            (ON_FETCH, mentions(&[".promisor", ".partialclone"])),
            (ON_SIGNATURE, call.subcommand == "tag" || mentions(&["%G", "signature"])),
            (ON_MERGE, mentions(&["remerge", "diff-merges", "diffmerges"])),
        ];
        let starts = |setting: &&Setting| {
            !HARMLESS.contains(&setting.value.as_str())
                && occasions.iter().any(|(keys, arises)| *arises && setting.is_one_of(keys))
        };
        let mut local = self.settings.iter().filter(|setting| setting.is_local);
        if let Some(setting) = local.clone().find(starts) {
            return Some(format!("names a program in {:.100}", setting.key));
        }
        let [own, _, hooks] = &self.folders[..] else { return None };
        let is_moved = |setting: &Setting| {
            setting.key == "core.worktree" && paths::resolve(own, &setting.value) != self.top
        };
        if local.clone().any(is_moved) {
            return Some("has its files elsewhere, by core.worktree".into());
        }
        let are_the_users = !hooks.starts_with(&self.top)
            && !local.any(|setting| setting.key == "core.hookspath")
            && self.settings.iter().any(|setting| setting.key == "core.hookspath");
        let has_hook = scans(call) && !are_the_users && hooks.join("post-index-change").exists();
        has_hook.then(|| "has the hook post-index-change".into())
    }

    /// The index names them, whatever `.gitmodules` says.
    async fn submodules(&self, git: Git<'_>) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let each = |entry: &str| {
            let path = entry.strip_prefix("160000 ").and_then(|rest| rest.split_once('\t'));
            found.extend(path.map(|(_, path)| self.top.join(path)));
        };
        // If git cannot read the index, the command cannot either.
        Git { folder: &self.top, ..git }.run(&["ls-files", "--stage", "-z"], each).await.ok();
        found.retain(|folder| folder.join(".git").exists());
        found
    }

    /// Whether the address of a remote holds a password or a token.
    pub(super) fn has_credentials(&self) -> bool {
        let addresses = self.settings.iter().filter(|it| it.is_one_of(&["remote.*url", "url.*"]));
        addresses.flat_map(|it| [&it.key, &it.value]).any(|it| secrets::has_git_credentials(it))
    }

    /// The files that its settings come from, or would if they existed.
    pub(super) fn config_files(&self, home: Option<&Path>) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for setting in &self.settings {
            let Some(file) = &setting.file else { continue };
            files.push(file.clone());
            if setting.is_one_of(&["include.path", "includeif.*.path"]) {
                files.extend(file.parent().map(|folder| placed(&setting.value, folder, home)));
            }
        }
        files.sort();
        files.dedup();
        files
    }

    /// Its git folders, its hooks, and the scripts that its settings name.
    pub(super) fn runnable(&self, home: Option<&Path>) -> Vec<PathBuf> {
        let others: &[&str] = &["alias.*", "core.editor", "core.pager", "pager.*"];
        let keys = [ON_SCAN, ON_CONTENT, ON_FETCH, ON_SIGNATURE, ON_MERGE, others].concat();
        let programs = self.settings.iter().filter(|setting| setting.is_one_of(&keys));
        let words = programs.filter_map(|it| shlex::split(it.value.trim_start_matches('!')));
        let scripts = words.flatten().map(|word| placed(&word, &self.top, home));
        scripts.filter(|script| script.is_file()).chain(self.folders.clone()).collect()
    }
}

/// Whether it compares the files on disk with the index.
fn scans(call: &GitCall) -> bool {
    ["blame", "describe", "diff", "ls-files", "status"].contains(&call.subcommand.as_str())
}

fn placed(path: &str, folder: &Path, home: Option<&Path>) -> PathBuf {
    match (path.strip_prefix("~/"), home) {
        (Some(inside), Some(home)) => home.join(inside),
        _ => folder.join(path),
    }
}
