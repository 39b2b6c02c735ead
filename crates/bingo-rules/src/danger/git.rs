//! The git commands that lose commits or uncommitted work.

use std::path::PathBuf;

use bingo_sdk::shell::without_dots;

use super::discard::{Discard, Loses};
use super::places::Shell;
use super::{Risk, has_option, operands};

/// `is_stashed` is whether the line has put the edits away by now.
pub(super) fn risks(mut arguments: &[&str], shell: &Shell, is_stashed: &mut bool) -> Vec<Risk> {
    let mut folders = shell.folders().to_vec();
    let (command, rest) = loop {
        arguments = match arguments {
            ["-C" | "--work-tree", to, rest @ ..] => {
                for folder in &mut folders {
                    *folder = without_dots(&folder.join(shell.expand(to)));
                }
                rest
            }
            ["-c" | "--git-dir" | "--namespace", _, rest @ ..] => rest,
            [option, rest @ ..] if option.starts_with('-') => rest,
            [command, rest @ ..] => break (*command, rest),
            [] => return Vec::new(),
        };
    };
    if let Some(harm) = harm(command, rest) {
        return vec![Risk::Certain(harm.into())];
    }
    if command == "stash" && !matches!(rest, ["list" | "show", ..]) {
        *is_stashed =
            matches!(rest, [] | ["-u"] | ["-m" | "save", _] | ["push"] | ["push", "-m", _]);
    }
    let Some(discard) = discards(command, rest, shell) else { return Vec::new() };
    if *is_stashed && matches!(discard.loses, Loses::Edits | Loses::UnstagedEdits) {
        return Vec::new();
    }
    let from = |start: PathBuf| {
        let folder = without_dots(&start.join(&discard.folder));
        Risk::IfUncommitted(Discard { folder, ..discard.clone() })
    };
    folders.into_iter().map(from).collect()
}

fn harm(command: &str, arguments: &[&str]) -> Option<&'static str> {
    let has = |short, long: &[&str]| has_option(arguments, short, long);
    let marked = |mark| arguments.iter().any(|word| word.len() > 1 && word.starts_with(mark));
    match (command, arguments) {
        ("push", _) if has("n", &["dry-run"]) => None,
        ("push", _) if has("f", &["force-with-lease", "mirror"]) || marked('+') => {
            Some("force a push, overwriting the remote's history")
        }
        ("push", _) if has("d", &["delete", "prune"]) || marked(':') => {
            Some("delete a remote branch or tag")
        }
        ("stash", ["clear"]) => Some("drop every stash"),
        ("stash", ["drop", ..]) => Some("drop a stash"),
        ("submodule", ["deinit" | "update", ..]) if has("f", &["force"]) => {
            Some("discard any uncommitted work in a submodule")
        }
        ("reflog", ["expire", ..]) => Some("erase the record from which lost commits are found"),
        ("filter-branch" | "filter-repo", _) => Some("rewrite the whole history"),
        _ => None,
    }
}

/// Its folder is relative to the one that git runs in.
fn discards(command: &str, arguments: &[&str], shell: &Shell) -> Option<Discard> {
    let has = |short, long: &[&str]| has_option(arguments, short, long);
    let operands = operands(arguments);
    let of = |loses, paths: &[&str]| {
        let mut paths = Vec::from_iter(paths.iter().map(|path| shell.expand(path)));
        // What a variable or braces stand for is not known, so it may be any file.
        if paths.iter().any(|path| path.is_empty() || path.contains('{')) {
            paths.clear();
        }
        Some(Discard { folder: PathBuf::new(), loses, paths, may_name_a_branch: false })
    };
    let is_forced = has("f", &["force"]);
    match command {
        "reset" if has("", &["hard"]) => of(Loses::Edits, &[]),
        "read-tree" if has("", &["reset"]) && has("u", &[]) => of(Loses::Edits, &[]),
        "switch" if is_forced || has("", &["discard-changes"]) => of(Loses::Edits, &[]),
        "restore" if has("S", &["staged"]) && !has("W", &["worktree"]) => None,
        "restore" if has("S", &["staged"]) => of(Loses::Edits, &operands),
        "restore" => of(Loses::UnstagedEdits, &operands),
        "checkout-index" if is_forced => of(Loses::UnstagedEdits, &operands),
        "checkout" => match (arguments.split(|word| *word == "--").nth(1), &operands[..]) {
            (Some(paths), _) if paths.len() >= operands.len() => of(Loses::UnstagedEdits, paths),
            // With a commit before the paths, the index is overwritten too.
            (Some(paths @ [_, ..]), _) => of(Loses::Edits, paths),
            _ if is_forced => of(Loses::Edits, &[]),
            _ if has("bBt", &["orphan", "track", "detach"]) => None,
            (None, [path]) if path.ends_with(['.', '/']) || path.contains('*') => {
                of(Loses::UnstagedEdits, &operands)
            }
            (None, [_]) => of(Loses::UnstagedEdits, &operands)
                .map(|it| Discard { may_name_a_branch: true, ..it }),
            (None, [_, _, ..]) => of(Loses::Edits, &operands),
            _ => None,
        },
        "rm" if is_forced && !has("n", &["cached", "dry-run"]) => of(Loses::Edits, &operands),
        "worktree" if is_forced && operands.first() == Some(&"remove") => {
            let folder = shell.expand(operands.get(1)?).into();
            of(Loses::EditsAndUntracked, &[]).map(|it| Discard { folder, ..it })
        }
        "clean" if is_forced && !has("n", &["dry-run"]) => {
            let loses = if has("xX", &[]) { Loses::UntrackedAndIgnored } else { Loses::Untracked };
            // The value of `-e` is no path to clean.
            let is_wide = operands.is_empty() || has("e", &["exclude"]);
            of(loses, if is_wide { &["."] } else { &operands })
        }
        _ => None,
    }
}
