//! What a simple command is for, judged by its first words.

use super::program_name;

/// Programs that change files and try nothing out.
const EDITORS: &[&str] =
    &["awk", "chmod", "cp", "ln", "mkdir", "mv", "patch", "perl", "rm", "sed", "tee", "touch"];
/// The git commands that make new code. The others only move between what there was.
const GIT_EDITS: &[&str] = &["am", "apply", "cherry-pick", "merge", "mv", "rebase", "revert", "rm"];
/// These run none of the project's code, whatever their arguments are called.
#[rustfmt::skip]
const BYSTANDERS: &[&str] = &[
    ".", ":", "[", "[[", "cat", "cd", "command", "date", "declare", "diff", "du", "echo", "env",
    "export", "file", "find", "grep", "head", "jq", "kill", "local", "ls", "pgrep", "pkill", "popd",
    "printenv", "printf", "ps", "pushd", "pwd", "read", "rg", "set", "sleep", "sort", "source",
    "stat", "tail", "test", "tree", "true", "type", "unset", "wait", "wc", "which",
    "basename", "cut", "df", "dirname", "free", "hostname", "id", "nl", "nproc", "realpath", "seq",
    "tr", "uname", "uniq", "uptime", "whoami",
];
#[rustfmt::skip]
const TESTS: &[&str] = &[
    "ctest", "jest", "mocha", "nextest", "nox", "phpunit", "pytest", "rspec", "runtests", "spec",
    "test", "tests", "tox", "unittest", "vitest",
];
#[rustfmt::skip]
const BUILDS: &[&str] = &[
    "build", "cc", "check", "checks", "clang", "clippy", "cmake", "compile", "eslint", "g++", "gcc",
    "gradle", "gradlew", "javac", "lint", "make", "mvn", "mypy", "ninja", "pyright", "ruff", "rustc",
    "tsc", "typecheck", "verify", "vet",
];
const UPKEEP: &[&str] =
    &["add", "black", "fmt", "format", "gofmt", "install", "prettier", "rustfmt", "uninstall"];
const INTERPRETERS: &[&str] = &["bash", "bun", "deno", "node", "php", "python", "ruby", "sh"];

/// What a simple command is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It changes files, as `sed` does.
    Edit,
    /// It runs tests.
    Test,
    /// It compiles or lints.
    Build,
    /// It formats or installs.
    Upkeep,
    /// It runs an interpreter or a program by its path, which may edit or try something out.
    Script,
    /// It says nothing of whether the code works, as `ls` and `git status` do.
    Bystander,
    /// A program that is not known.
    Unknown,
}

impl Purpose {
    /// Of a command that wraps no other.
    pub fn of(argv: &[String]) -> Self {
        let Some(program) = argv.first().filter(|program| !program.contains('=')) else {
            return Self::Bystander;
        };
        let name = program_name(program);
        if name == "git" {
            let edits = argv.iter().take(4).any(|word| GIT_EDITS.contains(&word.as_str()));
            return if edits { Self::Edit } else { Self::Bystander };
        }
        if argv.iter().any(|word| ["--help", "--version", "-V"].contains(&word.as_str())) {
            return Self::Bystander;
        }
        if EDITORS.contains(&name) {
            return Self::Edit;
        }
        // `./test` is the project's own program.
        if BYSTANDERS.contains(&name) && !program.starts_with("./") {
            return Self::Bystander;
        }
        // A word with a space in it is a script or a message, and names nothing.
        let names =
            argv.iter().take(4).filter(|word| !word.starts_with('-') && !word.contains(' '));
        let named = Vec::from_iter(names.filter_map(|word| Self::named(program_name(word))));
        let unversioned = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
        match named[..] {
            // `make test` tests, and `pip install pytest` does not.
            [Self::Build, ..] if named.contains(&Self::Test) => Self::Test,
            [first, ..] => first,
            [] if INTERPRETERS.contains(&unversioned) || program.contains('/') => Self::Script,
            [] => Self::Unknown,
        }
    }

    /// Whether its exit status says something of the project's code.
    pub fn is_check(self) -> bool {
        matches!(self, Self::Test | Self::Build | Self::Script)
    }

    /// By a name such as `pytest`, `test:unit` or `run_checks.sh`.
    fn named(name: &str) -> Option<Self> {
        let has = |known: &[&str]| name.split(['.', '_', '-', ':']).any(|it| known.contains(&it));
        if has(TESTS) {
            Some(Self::Test)
        } else if has(BUILDS) {
            Some(Self::Build)
        } else {
            UPKEEP.contains(&name).then_some(Self::Upkeep)
        }
    }
}
