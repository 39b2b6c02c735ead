//! How each check in a shell line ended. The line's own status hides that in `cargo test | tail`.
//!
//! The line runs as it was written. Before it, each program that starts a check gets a shell
//! function of its name, which runs the program, notes its status in a file, and returns it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use bingo_sdk::shell::Purpose;
use bingo_sdk::{Effect, Exit};

/// The file comes as stdin, and moves to a descriptor that no script uses and no check inherits.
/// A note is the status and the words, each ended by a unit separator, and then a zero byte.
const RECORDER: &str = concat!(
    r#"exec 199>&0 </dev/null; __run() { local __status=0; "#,
    r#"command "$@" 199>&- || __status=$?; "#,
    r#"{ printf '%.200s\37' $__status "${@:1:16}" >&199; printf '\0' >&199; return $__status; } "#,
    r#"2>/dev/null; }; "#,
);
/// Of a loop's notes, only the last are read.
const MOST_BYTES: u64 = 64 << 10;
/// These would notice a function: they describe a name, or signal the process that runs it.
const INSPECTORS: &[&str] = &["command", "declare", "hash", "jobs", "kill", "type"];
/// These start a command as part of the shell, so a function cannot stand for them.
const SHELL_WORDS: &[&str] = &["builtin", "coproc", "eval", "exec", "time", "trap"];

pub(super) struct Recorder {
    checks: Vec<Vec<String>>,
    programs: BTreeSet<String>,
    notes: File,
}

impl Recorder {
    /// There is none for a line with no check, or one whose meaning the functions could change.
    pub(super) fn of(line: &str, effects: &[Effect]) -> Option<Self> {
        let commands = Vec::from_iter(effects.iter().filter_map(|effect| match effect {
            Effect::Run { argv, .. } if !argv.is_empty() => Some(argv),
            _ => None,
        }));
        if line.contains("$!") || commands.iter().any(|argv| INSPECTORS.contains(&&*argv[0])) {
            return None;
        }
        let mut checks = Vec::new();
        let mut programs = BTreeSet::new();
        for (at, &check) in commands.iter().enumerate() {
            let is_wrapper = commands.get(at + 1).is_some_and(|next| wraps(check, next));
            if is_wrapper || !Purpose::of(check).is_check() {
                continue;
            }
            let wrappers = commands[..at].iter().rev().take_while(|outer| wraps(outer, check));
            let names = wrappers.chain([&check]).map(|argv| &argv[0]);
            programs.extend(names.filter(|name| can_be_function(name)).cloned());
            checks.push(check.clone());
        }
        if programs.is_empty() {
            return None;
        }
        // Without a temporary folder the command still runs, and is judged by the line's status.
        Some(Self { checks, programs, notes: tempfile::tempfile().ok()? })
    }

    /// What bash must run before the line.
    pub(super) fn prelude(&self) -> String {
        // A function that the user exported stays as it is.
        let function = |name| {
            format!(r#"declare -F {name} >/dev/null || function {name} {{ __run {name} "$@"; }}; "#)
        };
        RECORDER.to_owned() + &String::from_iter(self.programs.iter().map(function))
    }

    pub(super) fn stdin(&self) -> io::Result<File> {
        self.notes.try_clone()
    }

    /// The last status of each check that ran. They are named as the line names them, since the
    /// words that ran may hold the value of a secret variable.
    pub(super) fn exits(&self) -> Vec<Exit> {
        let mut exits = Vec::<Exit>::new();
        for note in self.read().unwrap_or_default().split('\0') {
            let words = Vec::from_iter(note.split_terminator('\x1f'));
            let Some((code, words)) = words.split_first() else { continue };
            let (Ok(code), Some(argv)) = (code.parse(), self.check_that_ran(words)) else {
                continue;
            };
            exits.retain(|earlier| earlier.argv != *argv);
            exits.push(Exit::new(argv.clone(), code));
        }
        exits
    }

    fn read(&self) -> io::Result<String> {
        let size = self.notes.metadata()?.len();
        let mut bytes = vec![0; size.min(MOST_BYTES) as usize];
        self.notes.read_exact_at(&mut bytes, size.saturating_sub(MOST_BYTES))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The longest check whose words all ran, leaving aside those that the shell expands.
    fn check_that_ran(&self, words: &[&str]) -> Option<&Vec<String>> {
        let is_literal = |word: &&String| {
            word.len() <= 200 && !word.contains(['$', '`', '*', '?', '[', '{', '~'])
        };
        let ran = |check: &&Vec<String>| {
            check.iter().take(8).filter(is_literal).all(|word| words.contains(&word.as_str()))
        };
        self.checks.iter().filter(ran).max_by_key(|check| check.len())
    }
}

/// As `timeout 60 cargo test` does `cargo test`.
fn wraps(outer: &[String], inner: &[String]) -> bool {
    outer.len() > inner.len() && outer.ends_with(inner)
}

fn can_be_function(name: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "./_-".contains(letter);
    name.starts_with(|first: char| first.is_ascii_alphabetic() || "./".contains(first))
        && name.chars().all(is_plain)
        && !SHELL_WORDS.contains(&name)
}
