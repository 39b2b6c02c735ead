//! A few lines on a project, which spare the model its first calls. They show only what it could
//! have listed unasked.

use std::path::Path;
use std::time::Duration;

use bingo_sdk::SessionInfo;
use bingo_sdk::text::glimpse;
use ignore::WalkBuilder;

use super::Policy;
use super::git::Git;
use super::repository::Repository;
use crate::shell::{self, GitCall};

/// The first request waits for git no longer than this.
const GIT_TIMEOUT: Duration = Duration::from_millis(300);
const ROOM_FOR_TREE: usize = 300;
const ROOM_FOR_CHANGES: usize = 150;
const MOST_ENTRIES: usize = 2000;

impl Policy {
    pub(crate) async fn overview(&self, session: &SessionInfo) -> String {
        let cwd = &session.cwd;
        let hidden = self.hidden(session);
        let is_shown = move |path: &Path| hidden(path).is_none();
        let tree = match &top_of_tree(cwd, &is_shown)[..] {
            [] => "The folder is empty.".into(),
            names => format!("The folder holds: {}.", fitted(names, ROOM_FOR_TREE)),
        };
        let git = match shell::git_top(cwd) {
            None => "It is in no git repository.".into(),
            Some(top) => {
                let state = tokio::time::timeout(GIT_TIMEOUT, self.git_state(top, is_shown)).await;
                state.ok().flatten().unwrap_or_else(|| "It is in a git repository.".into())
            }
        };
        format!("At the start of the session: {tree} {git}")
    }

    async fn git_state(&self, top: &Path, is_shown: impl Fn(&Path) -> bool) -> Option<String> {
        let git = Git { env: &self.env, folder: top };
        let call = GitCall {
            folder: top.into(),
            options: Vec::new(),
            subcommand: "status".into(),
            arguments: Vec::new(),
        };
        if Repository::read(git).await?.hazard(git, &call).await.is_some() {
            return None;
        }
        let fields =
            git.fields(&["status", "--porcelain", "--branch", "--no-renames", "-z"]).await?;
        let (branch, changes) = fields.split_first()?;
        let branch = glimpse(branch.trim_start_matches("## "), 80);
        if changes.is_empty() {
            return Some(format!("Git: {branch}, clean."));
        }
        let shown = changes
            .iter()
            .filter(|change| is_shown(&top.join(change.get(3..).unwrap_or_default())));
        Some(format!(
            "Git: {branch}, uncommitted: {}.",
            fitted(&Vec::from_iter(shown.cloned()), ROOM_FOR_CHANGES)
        ))
    }
}

/// Folders come first, since they say the most.
fn top_of_tree(cwd: &Path, is_shown: &impl Fn(&Path) -> bool) -> Vec<String> {
    // Finding the user's global ignore file would slow every start.
    let mut builder = WalkBuilder::new(cwd);
    let walk =
        builder.max_depth(Some(1)).require_git(false).git_global(false).build().flatten().skip(1);
    let name = |entry: ignore::DirEntry| {
        let slash = if entry.file_type().is_some_and(|kind| kind.is_dir()) { "/" } else { "" };
        format!("{}{slash}", entry.file_name().to_string_lossy())
    };
    let mut names =
        Vec::from_iter(walk.take(MOST_ENTRIES).filter(|entry| is_shown(entry.path())).map(name));
    names.sort_by_cached_key(|name| (!name.ends_with('/'), name.clone()));
    names
}

fn fitted(names: &[String], room: usize) -> String {
    let mut used = 0;
    let fits = |name: &String| {
        used += name.len() + ", ".len();
        used <= room
    };
    let mut shown = Vec::from_iter(names.iter().map(|name| glimpse(name, 60)).take_while(fits));
    if shown.len() < names.len() {
        shown.push(format!("and {} more", names.len() - shown.len()));
    }
    shown.join(", ")
}
