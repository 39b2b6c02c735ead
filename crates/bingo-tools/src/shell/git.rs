//! The arguments of `git`: whether it only looks, and what it shows of files.

use std::fs;
use std::path::{Path, PathBuf};

use bingo_sdk::Effect;
use bingo_sdk::shell::without_dots;

use super::programs::has_option;
use crate::paths;

/// One `git` command, in one folder where it may run.
#[derive(Clone, Debug)]
pub(crate) struct GitCall {
    /// With `-C` applied.
    pub(crate) folder: PathBuf,
    /// The other options before the subcommand.
    pub(crate) options: Vec<String>,
    pub(crate) subcommand: String,
    pub(crate) arguments: Vec<String>,
}

/// How a command comes to show what is in files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shows {
    /// It shows names, numbers and messages at most.
    NoContent,
    /// It shows the files or objects that it names, and no others.
    Named,
    /// The differences between versions, as `diff` and `log -p` show them.
    Patches,
    /// The lines that `grep` finds.
    Matches,
    /// What is staged and what is not, as `status -v` shows it.
    Changes,
}

/// With one of these, and nothing that asks for a patch, a summary takes the patch's place.
const SUMMARIES: &str =
    "-s --name-only --name-status --no-patch --numstat --quiet --raw --shortstat --stat --summary";
/// Options that are known not to ask for a patch or look into one.
const PLAIN: &str = "-- -i -n -w -z --abbrev --abbrev-commit --after --all --author --before \
                     --branches --cached --color --date --decorate --diff-filter --exit-code \
                     --first-parent --follow --format --graph --grep --left-right --max-count \
                     --merges --no-color --no-decorate --no-merges --oneline --pretty --remotes \
                     --reverse --since --skip --staged --tags --topo-order --until";

impl GitCall {
    /// `words` come after `git`.
    pub(super) fn of(words: &[String], folder: &Path) -> Option<Self> {
        let mut folder = paths::resolve(folder, ".");
        let mut options = Vec::new();
        let mut words = words.iter();
        loop {
            let word = words.next()?;
            match word.as_str() {
                "-C" => folder = paths::resolve(&folder, words.next()?),
                "-c" | "--git-dir" | "--work-tree" | "--namespace" | "--config-env" => {
                    options.extend([word.clone(), words.next()?.clone()]);
                }
                option if option.starts_with('-') => options.push(word.clone()),
                _ => {
                    let arguments = words.cloned().collect();
                    return Some(Self { folder, options, subcommand: word.clone(), arguments });
                }
            }
        }
    }

    pub(crate) fn has(&self, short: &str, long: &[&str]) -> bool {
        has_option(&self.arguments.iter().map(String::as_str).collect::<Vec<_>>(), short, long)
    }

    pub(crate) fn shows(&self) -> Shows {
        let is_in = |list: &str, word: &str| {
            list.split(' ').any(|entry| Some(entry) == word.split('=').next())
        };
        let is_count = |word: &str| word[1..].trim_start_matches('n').parse::<u32>().is_ok();
        let options = || self.arguments.iter().filter(|word| word.starts_with('-'));
        let is_plain = options().all(|it| is_in(SUMMARIES, it) || is_in(PLAIN, it) || is_count(it));
        // After `--` or as the value of `--grep`, the word `--stat` asks for no summary.
        let mut leading = self.arguments.iter().take_while(|word| {
            !["--", "--grep", "--author", "--since", "--until", "--after", "--before"]
                .contains(&word.as_str())
        });
        let is_summary = is_plain && leading.any(|word| is_in(SUMMARIES, word));
        match self.subcommand.as_str() {
            "annotate" | "blame" | "cat-file" => Shows::Named,
            "show" if is_summary => Shows::Named,
            "diff" if is_summary => Shows::NoContent,
            "diff" | "show" => Shows::Patches,
            "log" | "reflog" | "whatchanged" | "diff-files" | "diff-index" | "diff-tree"
                if !is_plain =>
            {
                Shows::Patches
            }
            "stash" if !is_plain && self.arguments.first().is_some_and(|verb| verb == "show") => {
                Shows::Patches
            }
            "grep" => Shows::Matches,
            "status" if self.has("v", &["verbose"]) => Shows::Changes,
            _ => Shows::NoContent,
        }
    }

    /// The files that it names in order to show them, which may be only in the history.
    pub(super) fn named(&self) -> Vec<PathBuf> {
        let top = top(&self.folder).unwrap_or(&self.folder);
        let mut named = Vec::new();
        for word in &self.arguments {
            let is_option = word.starts_with('-');
            if ["annotate", "blame"].contains(&self.subcommand.as_str()) {
                // `-S` takes a file, and may end a bundle of short options.
                let path = word.split_once('S').filter(|_| is_option).map_or(&**word, |it| it.1);
                named.push(self.folder.join(path));
            }
            let is_pathspec = [":(", ":!", ":^", ":/"].iter().any(|magic| word.starts_with(magic));
            if is_pathspec || (is_option && !word.starts_with("-L")) {
                continue;
            }
            // `REVISION:PATH` starts at the top, and `-L 1,9:PATH` in the folder.
            for (colon, _) in word.rmatch_indices(':').take(4) {
                let path = &word[colon + 1..];
                let is_from_here = path.starts_with("./") || path.starts_with("../");
                named.extend((!is_from_here).then(|| top.join(path)));
                named.push(self.folder.join(path));
            }
        }
        named.iter().map(|path| without_dots(path)).collect()
    }
}

/// The top folder of the working tree that holds `path`.
pub(crate) fn top(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").symlink_metadata().is_ok())
}

pub(super) fn only_looks(arguments: &[&str]) -> bool {
    let lists = |rest: &[&str]| {
        let flags = ["-a", "-r", "-v", "-vv", "-l", "--all", "--list", "--show-current"];
        rest.iter().all(|word| flags.contains(word))
    };
    match arguments {
        ["--no-pager", rest @ ..] | ["-C", _, rest @ ..] => only_looks(rest),
        ["branch" | "remote" | "tag", rest @ ..] => lists(rest),
        ["stash" | "worktree", "list"] => true,
        [
            "blame" | "describe" | "diff" | "log" | "ls-files" | "ls-tree" | "merge-base"
            | "rev-list" | "rev-parse" | "shortlog" | "show" | "status",
            rest @ ..,
        ] => {
            !has_option(rest, "", &["output", "ext-diff", "help"])
                && !rest.contains(&"--stdin")
                && !rest.contains(&"--alternate-refs")
        }
        _ => false,
    }
}

/// The git folder of a work tree and, for a linked one, the folder that it shares.
pub(crate) fn folders(top: &Path) -> Vec<PathBuf> {
    let Some(pointer) = read(top.join(".git")) else {
        return Vec::from_iter(
            Some(top.join(".git")).filter(|git| git.is_dir() && !git.is_symlink()),
        );
    };
    let own = paths::resolve(top, pointer.trim_start_matches("gitdir:").trim());
    // Any folder can hold a pointer to anywhere, so git's folder must point back.
    let is_worktree = read(own.join("gitdir"))
        .is_some_and(|back| paths::resolve(&own, back.trim()) == top.join(".git"));
    let is_submodule = top
        .parent()
        .and_then(self::top)
        .is_some_and(|outer| own.starts_with(outer.join(".git/modules")));
    let shared = own
        .parent()
        .filter(|it| it.ends_with("worktrees"))
        .and_then(Path::parent)
        .map(Path::to_owned);
    if is_worktree || is_submodule { [own].into_iter().chain(shared).collect() } else { Vec::new() }
}

/// Whether all that a line may change, it changes with git commands that lose nothing.
pub(crate) fn only_records(effects: &[Effect]) -> bool {
    let records = |effect: &Effect| {
        let Effect::Run { argv, .. } = effect else { return false };
        let call = argv
            .split_first()
            .filter(|(program, _)| *program == "git")
            .and_then(|(_, words)| GitCall::of(words, "/".as_ref()));
        let Some(call) = call.filter(|call| call.options.iter().all(|it| it == "--no-pager"))
        else {
            return false;
        };
        let options = || call.arguments.iter().filter(|word| word.starts_with('-'));
        let has_only = |known: &[&str]| options().all(|option| known.contains(&option.as_str()));
        match call.subcommand.as_str() {
            "add" => true,
            "mv" | "rm" => has_only(&["--", "--cached", "-q", "-r"]),
            "commit" => !options().any(|option| option.starts_with("--am")),
            "switch" => has_only(&["-c", "--create", "-q", "--quiet"]),
            "checkout" => {
                has_only(&["-b", "-q", "--quiet"]) && options().any(|option| option == "-b")
            }
            "branch" | "tag" => {
                has_only(&["-a", "-m"]) && (call.subcommand == "tag" || options().count() == 0)
            }
            _ => false,
        }
    };
    effects.iter().filter(|effect| effect.changes_something()).all(records)
        && effects.iter().any(Effect::changes_something)
}

/// The branch that is checked out in `folder`, read without starting git.
pub fn branch(folder: &Path) -> Option<String> {
    let text = read(folders(top(folder)?).first()?.join("HEAD"))?;
    Some(text.trim().strip_prefix("ref: refs/heads/")?.into())
}

/// Only a regular file is read, since opening a pipe would wait for ever.
fn read(file: PathBuf) -> Option<String> {
    if file.is_file() { fs::read_to_string(file).ok() } else { None }
}
