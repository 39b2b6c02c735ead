//! The pattern of a `bash(…)` rule, matched against the words of one command.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use bingo_sdk::shell::program_name;

use super::spelling;
use crate::paths;
use crate::shell::{self, Wrapped};

/// Joins words for matching. No argument can hold it, so `'a b'` is never taken for `a b`.
const BETWEEN: &str = "\0";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct CommandPattern(Vec<String>);

impl FromStr for CommandPattern {
    type Err = String;

    fn from_str(pattern: &str) -> Result<Self, String> {
        let has_quotes = pattern.contains(['\'', '"', '\\']);
        // A pasted rule may have a no-break space, which no shell takes for a space.
        let pattern = pattern.replace(|c: char| c.is_whitespace() && !has_quotes, " ");
        let pattern = pattern.strip_suffix(":*").map(|head| format!("{head} *")).unwrap_or(pattern);
        let words = shlex::split(&pattern).filter(|words| !words.is_empty());
        let words = words.ok_or("close its quotes")?;
        let is_operator = |word: &String| {
            ["&&", "||", "|", "&", ">", ">>", "<"].contains(&word.as_str()) || word.ends_with(';')
        };
        if matches!(&words[..], [one] if one.ends_with(" *")) || pattern.starts_with(['“', '‘'])
        {
            return Err("drop the quotes around the whole command".into());
        }
        if !has_quotes && words.iter().any(is_operator) {
            return Err("a line is judged part by part, so write one rule for each command".into());
        }
        Ok(Self(words))
    }
}

impl CommandPattern {
    pub(super) fn words(&self) -> &[String] {
        &self.0
    }

    /// `sudo apt *` has to cover the `apt` inside too. `sudo *` covers nothing inside.
    pub(super) fn allows(&self, argv: &[String]) -> bool {
        let mut pattern = &self.0[..];
        while !matches(pattern, argv) {
            match &shell::wrapped(pattern)[..] {
                [Wrapped::Command { words, .. }]
                    if pattern.get(words.start).is_some_and(|name| !name.contains('*')) =>
                {
                    pattern = &pattern[words.clone()];
                }
                _ => return false,
            }
        }
        true
    }

    /// Also `/usr/bin/git -C x push origin` for `git push`, and `rm -f -r x` for `rm -rf *`.
    pub(super) fn denies(&self, argv: &[String]) -> bool {
        const MAX_LEADING: usize = 16;

        let Some((program, arguments)) = argv.split_first() else { return false };
        let has_options = arguments.first().is_some_and(|first| first.starts_with('-'));
        let skips = if has_options { arguments.len().min(MAX_LEADING) } else { 1 };
        let program = [program_name(program).to_lowercase()];
        let is_covered =
            |argv: &[String]| matches(&self.0, argv) || spelling::covers(&self.0, argv);
        matches(&self.0, argv)
            || (0..skips.max(1)).any(|skip| is_covered(&[&program, &arguments[skip..]].concat()))
    }

    pub(super) fn is_hinted_at(&self, text: &str) -> bool {
        let pieces = |text: &str| -> Vec<String> {
            let pieces = text.split(|letter: char| !letter.is_alphanumeric());
            pieces.filter(|piece| !piece.is_empty()).map(Into::into).collect()
        };
        let found = pieces(text);
        pieces(&self.0.join(" ")).iter().all(|piece| found.contains(piece))
    }
}

fn matches(pattern: &[String], argv: &[String]) -> bool {
    let (pattern, argv) = (pattern.join(BETWEEN), argv.join(BETWEEN));
    let bare = pattern.strip_suffix("\0*");
    wildcard(&pattern, &argv) || bare.is_some_and(|bare| wildcard(bare, &argv))
}

/// `*` stands for any text, and everything else for itself.
pub(super) fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let rest = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let after = |rest: &'_ str, piece| rest.find(piece).map(|at| at + str::len(piece));
    rest.is_some_and(|rest| {
        middle.split('*').try_fold(0, |at, piece| Some(at + after(&rest[at..], piece)?)).is_some()
    })
}

/// Programs that test, check or format, whatever their arguments.
const CHECKERS: &str = "black eslint flake8 gofmt isort jest mocha mypy phpunit prettier \
    pylint pyright pytest rspec ruff rustfmt tsc unittest vitest";
const BUILDERS: &str =
    "bun cargo deno dotnet go gradle ./gradlew just make mix mvn npm pnpm swift yarn";
const TASKS: &str = "build check clippy fmt lint nextest test typecheck vet";
/// Programs, and the word after which they name another program or a task.
const LAUNCHERS: [(&str, &str); 4] = [
    ("python python3", "-m"),
    ("bun npm pnpm poetry uv yarn", "run"),
    ("bundle", "exec"),
    ("bunx npx", ""),
];

/// The leading words that say what everyday work a command does.
fn everyday(argv: &[String]) -> Option<&[String]> {
    let is_in = |list: &str, word: &str| list.split(' ').any(|entry| entry == word);
    let (program, task) = (argv.first()?, argv.get(1).map_or("", String::as_str));
    let name = program.strip_prefix(".venv/bin/").unwrap_or(program);
    let length = if is_in(CHECKERS, name) {
        1
    } else if is_in(BUILDERS, name) && is_in(TASKS, task)
        || name == "git" && is_in("add commit", task)
    {
        2
    } else {
        let launcher = LAUNCHERS
            .iter()
            .find(|(programs, word)| is_in(programs, name) && (word.is_empty() || *word == task))?;
        let own = if launcher.1.is_empty() { 1 } else { 2 };
        let started = argv.get(own..)?;
        own + if is_in(TASKS, started.first()?) { 1 } else { everyday(started)?.len() }
    };
    Some(&argv[..length])
}

/// The command as it is, or with any arguments if it is everyday work.
pub(super) fn suggest(argv: &[String]) -> Option<String> {
    if let Some(leading) = everyday(&argv[..argv.len().min(8)]) {
        return Some(format!("{} *", leading.join(" ")));
    }
    // In a rule a `*` would stand for anything, and an expansion may differ next time.
    if argv.iter().any(|word| word.len() > 200 || word.contains(['*', '$', '`', '\n'])) {
        return None;
    }
    shlex::try_join(argv.iter().map(String::as_str)).ok()
}

/// The places that a command's arguments would name if they were paths.
pub(super) fn named_paths(argv: &[String], cwd: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let words = argv.iter().skip(1).flat_map(|word| {
        let value = word.split_once(['=', ':', '@']).map(|(_, value)| value);
        [word.as_str()].into_iter().chain(value)
    });
    let place = |word: &str| match (Path::new(word).strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => paths::resolve(cwd, home.join(rest)),
        _ => paths::resolve(cwd, word),
    };
    words.filter(|word| !word.is_empty() && word.len() <= 4096).map(place).collect()
}
