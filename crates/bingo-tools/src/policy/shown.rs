//! The files whose content a `git` command would show. git is asked the same, for names only.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::git::Git;
use crate::shell::{self, GitCall, Shows};

/// The starts of the options that would change or suppress a list of names.
const RESHAPING: &[&str] = &[
    "--check",
    "--exit-code",
    "--ext-diff",
    "--format",
    "--graph",
    "--line-prefix",
    "--name-",
    "--no-patch",
    "--oneline",
    "--output",
    "--pretty",
    "--quiet",
    "--relative",
    "--show-signature",
];
/// The word after one of these is text to look for, whatever it looks like.
const SEARCHING: &[&str] = &["--author", "--committer", "--grep", "-G", "-I", "-S"];

/// Gathers the files that `is_wanted` picks.
pub(super) struct Shown<'a, F> {
    git: Git<'a>,
    call: &'a GitCall,
    /// Where the names that git gives start.
    top: &'a Path,
    is_wanted: F,
    pub(super) files: BTreeSet<PathBuf>,
}

impl<'a, F: Fn(&Path) -> bool> Shown<'a, F> {
    pub(super) fn new(git: Git<'a>, call: &'a GitCall, is_wanted: F) -> Self {
        let top = shell::git_top(git.folder)
            .filter(|_| !call.arguments.iter().any(|it| it == "--no-index"));
        Self { git, call, top: top.unwrap_or(git.folder), is_wanted, files: BTreeSet::new() }
    }

    pub(super) fn top(&self) -> &'a Path {
        self.top
    }

    /// Adds the files that the command would show now. Gives whether git could tell.
    pub(super) async fn add_exactly(&mut self) -> bool {
        let call = self.call;
        match call.shows() {
            Shows::NoContent | Shows::Named => true,
            Shows::Changes => {
                self.add_changed(&["diff", "--cached"], &[]).await
                    && self.add_changed(&["diff"], &[]).await
            }
            Shows::Matches => {
                let arguments: Vec<_> = call.arguments.iter().map(String::as_str).collect();
                let probe = [&["grep", "-l", "-z", "--full-name"], &arguments[..]].concat();
                // A match in a revision is named `REVISION:PATH`.
                let path = |name: &str| name.rsplit(':').next().map(str::to_owned);
                self.add(&probe, path).await
            }
            Shows::Patches => {
                let mut arguments = selecting(&call.arguments);
                let mut verb = vec![call.subcommand.as_str()];
                if call.subcommand == "stash" {
                    verb.push(arguments.remove(0));
                }
                if call.subcommand == "show" {
                    // These would print whole files, and the policy has judged them by name.
                    let is_file = |word: &&str| !word.starts_with(['-', ':']) && word.contains(':');
                    let had_files = arguments.iter().any(is_file);
                    arguments.retain(|word| !is_file(word));
                    if had_files && arguments.iter().all(|word| word.starts_with('-')) {
                        return true;
                    }
                }
                self.add_changed(&verb, &arguments).await
            }
        }
    }

    /// Adds every file that git tracks or would add, for when the command cannot be tried first.
    pub(super) async fn add_all(&mut self) {
        let probe = ["ls-files", "-z", "--full-name", "-co", "--exclude-standard", ":/"];
        self.add(&probe, |name| Some(name.to_owned())).await;
    }

    /// Adds the files that have held a blob which the command names by its id.
    pub(super) async fn add_blobs(&mut self) {
        let call = self.call;
        if !["cat-file", "diff", "grep", "show"].contains(&call.subcommand.as_str()) {
            return;
        }
        let words = call.arguments.iter().take_while(|word| *word != "--");
        let words = words.filter(|word| !word.starts_with('-') && !word.contains(':'));
        for word in words.flat_map(|word| word.split("..")).map(|it| it.trim_start_matches('.')) {
            if word.is_empty() || word.starts_with("HEAD") || self.git.folder.join(word).is_dir() {
                continue;
            }
            let blob = format!("{word}^{{blob}}");
            let Some(id) = self.git.fields(&["rev-parse", "-q", "--verify", &blob]).await else {
                continue;
            };
            let id = id.concat().trim().to_owned();
            let staged = |entry: &str| {
                let (about, name) = entry.split_once('\t')?;
                about.contains(&id).then(|| name.to_owned())
            };
            self.add(&["ls-files", "-z", "--full-name", "--stage", ":/"], staged).await;
            let object = format!("--find-object={id}");
            self.add_changed(&["log"], &["--all", "--reflog", "-m", "--root", &object]).await;
        }
    }

    async fn add_changed(&mut self, verb: &[&str], arguments: &[&str]) -> bool {
        // Each status, such as `M` or `R100`, is followed by its file, or by two.
        let mut names_left = 0;
        let name = |field: &str| {
            if names_left > 0 {
                names_left -= 1;
                return Some(field.to_owned());
            }
            let status = field.rsplit('\n').next().unwrap_or(field);
            let is_pair = status.starts_with(['R', 'C']) && status[1..].parse::<u8>().is_ok();
            let is_status = status.starts_with(|letter: char| letter.is_ascii_uppercase());
            names_left = usize::from(is_status) + usize::from(is_pair);
            None
        };
        // `git diff` has no commit messages to leave out, and outside a repository refuses
        // `--format`.
        let format: &[&str] = if verb[0] == "diff" { &[] } else { &["--format="] };
        self.add(&[verb, &["--name-status", "-z"], format, arguments].concat(), name).await
    }

    /// Runs git, and adds the file that `name` finds in each field of its output.
    async fn add(&mut self, probe: &[&str], mut name: impl FnMut(&str) -> Option<String>) -> bool {
        let options = self.call.options.iter().map(String::as_str);
        let plain = ["-c", "diff.relative=false", "-c", "log.showSignature=false"];
        let arguments: Vec<_> = options.chain(plain).chain(probe.iter().copied()).collect();
        let each = |field: &str| {
            let file = name(field).map(|name| self.top.join(name));
            self.files.extend(file.filter(|file| (self.is_wanted)(file)));
        };
        // `grep` and `diff --no-index` give 1 for an answer.
        matches!(self.git.run(&arguments, each).await, Ok(Some(0 | 1)))
    }
}

/// The arguments that choose commits and files, without those that shape the output.
fn selecting(arguments: &[String]) -> Vec<&str> {
    let reshapes = |word: &str| {
        let letters = word.strip_prefix('-').filter(|rest| !rest.starts_with('-'));
        let flags = letters.and_then(|letters| letters.split(['G', 'I', 'L', 'O', 'S']).next());
        flags.is_some_and(|flags| flags.contains('s'))
            || RESHAPING.iter().any(|start| word.starts_with(start))
    };
    let mut kept: Vec<&str> = Vec::new();
    for word in arguments {
        let is_text = kept.last().is_some_and(|option| SEARCHING.contains(option));
        if is_text || !reshapes(word) {
            kept.push(word);
        }
    }
    kept
}
