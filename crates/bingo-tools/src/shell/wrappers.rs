//! Programs whose job is to start another.

use std::ops::Range;

use bingo_sdk::shell::program_name;

use super::variables::is_harmless_to_set;

/// What a command starts, as a range of its words.
pub(crate) enum Wrapped {
    Command {
        words: Range<usize>,
        /// The wrapper adds nothing to what that command does.
        is_transparent: bool,
    },
    /// Shell text, as for `sh -c`.
    Script { words: Range<usize>, is_transparent: bool },
}

struct Wrapper {
    name: &'static str,
    /// The options that take the next word as their value.
    valued: &'static [&'static str],
    /// How many operands come before the command.
    operands: usize,
    /// The starts of the options with which it stays transparent. `None` if it never is.
    harmless: Option<&'static [&'static str]>,
}

const fn wrapper(
    name: &'static str,
    valued: &'static [&'static str],
    operands: usize,
    harmless: Option<&'static [&'static str]>,
) -> Wrapper {
    Wrapper { name, valued, operands, harmless }
}

const WRAPPERS: &[Wrapper] = &[
    wrapper("builtin", &[], 0, None),
    wrapper("busybox", &[], 0, None),
    wrapper("chroot", &[], 1, None),
    wrapper("command", &[], 0, Some(&[])),
    wrapper("coproc", &[], 0, None),
    wrapper("doas", &["-u", "-C"], 0, None),
    wrapper("env", &["-u", "--unset", "-C", "--chdir"], 0, Some(&[])),
    wrapper("exec", &["-a"], 0, Some(&[])),
    wrapper("flock", &["-w", "-E"], 1, None),
    wrapper("ionice", &["-c", "-n"], 0, None),
    wrapper("nice", &["-n", "--adjustment"], 0, Some(&["-"])),
    wrapper("nohup", &[], 0, Some(&[])),
    wrapper("setsid", &[], 0, None),
    wrapper("stdbuf", &["-i", "-o", "-e"], 0, Some(&["-i", "-o", "-e"])),
    wrapper("sudo", &["-u", "-g", "-h", "-p", "-C", "-D", "-R", "-T", "-U", "--user"], 0, None),
    wrapper("taskset", &[], 1, None),
    wrapper("time", &["-o", "-f"], 0, Some(&["-p", "-v"])),
    wrapper("timeout", &["-k", "-s", "--kill-after", "--signal"], 1, Some(&["-k", "-s"])),
    wrapper("watch", &["-n", "--interval"], 0, None),
    wrapper("xargs", &["-a", "-d", "-E", "-I", "-L", "-n", "-P", "-s"], 0, None),
];

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "su"];

/// A shell that is given no script reads one from a pipe or a here-document.
pub(super) fn runs_its_input(words: &[&str]) -> bool {
    let Some((program, arguments)) = words.split_first() else { return false };
    let is_option = |word: &&str| word.starts_with('-') && !["--version", "--help"].contains(word);
    SHELLS.contains(&program_name(program))
        && (arguments.iter().all(is_option) || arguments.first() == Some(&"-s"))
}

pub(crate) fn wrapped(words: &[impl AsRef<str>]) -> Vec<Wrapped> {
    let words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
    let end = words.len();
    let assigned: Vec<_> = words.iter().map_while(|word| assigned_name(word)).collect();
    if !assigned.is_empty() {
        let is_transparent = assigned.iter().all(|name| is_harmless_to_set(name));
        return vec![Wrapped::Command { words: assigned.len()..end, is_transparent }];
    }
    let Some(&program) = words.first() else { return Vec::new() };
    // `./env` is whatever the project says it is.
    let is_own = !program.contains('/');
    let script = |words, is_transparent| vec![Wrapped::Script { words, is_transparent }];
    match program_name(program) {
        "eval" => script(1..end, false),
        "trap" if end > 2 => script(1..2, false),
        name if SHELLS.contains(&name) => {
            let is_flag = |word: &&str| {
                word.starts_with('-') && !word.starts_with("--") && word.contains('c')
            };
            let flag = words.iter().position(is_flag).unwrap_or(end);
            let at = (flag..end).find(|&at| !words[at].starts_with('-'));
            let is_plain = matches!(words[..], ["sh" | "bash", "-c", _]);
            at.map_or_else(Vec::new, |at| script(at..at + 1, is_plain))
        }
        "find" => started_by_find(&words),
        "command" if matches!(words.get(1), Some(&("-v" | "-V"))) => Vec::new(),
        name => {
            let wrapper = WRAPPERS.iter().find(|wrapper| wrapper.name == name);
            wrapper.and_then(|wrapper| wrapper.unwrap(&words, is_own)).into_iter().collect()
        }
    }
}

impl Wrapper {
    fn unwrap(&self, all: &[&str], is_own: bool) -> Option<Wrapped> {
        let (mut at, mut is_transparent) = (1, is_own && self.harmless.is_some());
        while let Some(option) = all.get(at).filter(|word| word.starts_with('-')) {
            let harmless = self.harmless.unwrap_or_default();
            is_transparent &= harmless.iter().any(|start| option.starts_with(start));
            at += if self.valued.contains(option) { 2 } else { 1 };
        }
        let words = at + self.operands..all.len();
        // With only assignments after it, `env` prints the environment.
        let starts_one = all.get(words.clone())?.iter().any(|word| assigned_name(word).is_none());
        starts_one.then_some(Wrapped::Command { words, is_transparent })
    }
}

fn started_by_find(words: &[&str]) -> Vec<Wrapped> {
    let (mut found, mut start) = (Vec::new(), None);
    for (at, &word) in words.iter().chain(&[";"]).enumerate() {
        match (start, word) {
            (None, "-exec" | "-execdir" | "-ok" | "-okdir") => start = Some(at + 1),
            (Some(from), ";" | "+") => {
                found.push(Wrapped::Command { words: from..at, is_transparent: false });
                start = None;
            }
            _ => {}
        }
    }
    found
}

fn assigned_name(word: &str) -> Option<&str> {
    let name = word.split_once('=')?.0.trim_end_matches('+');
    let is_name = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    (is_name && !name.is_empty()).then_some(name)
}
