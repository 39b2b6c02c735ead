//! The rules that weigh a claim of completion against what was changed and run.

use std::path::Path;

use bingo_sdk::shell::{Purpose, program_name};
use bingo_sdk::{Act, Level};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::claim::admits_shortfall;
use crate::fact::{FILE_CHANGED, PROMPT_SUBMITTED, RESPONSE_COMPLETED, TOOL_AFTER};
use crate::line::{checks, ends_with_edit};
use crate::{Action, Finished, Payload, Rule, Seen, Source};

/// The extensions of prose, pictures and what programs write for themselves.
const NOT_CODE: &[&str] = &[
    "adoc", "csv", "gif", "ico", "jpeg", "jpg", "lock", "log", "markdown", "md", "mdx", "org",
    "pdf", "png", "pyc", "rst", "svg", "tsv", "txt", "webp",
];
/// No test is expected for these.
const SETTINGS: &[&str] = &["cfg", "css", "html", "ini", "json", "toml", "xml", "yaml", "yml"];
const BUILD_FILES: &[&str] = &["cmakelists.txt", "dockerfile", "makefile", "requirements.txt"];
const TEST_WORDS: &[&str] = &["conftest", "e2e", "spec", "specs", "test", "tests"];

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { enabled = false }")]
pub(crate) struct UnverifiedCompletion {
    pub(crate) enabled: bool,
    /// More extensions that are not code.
    pub(crate) ignore: Vec<String>,
}

impl Default for UnverifiedCompletion {
    fn default() -> Self {
        Self { enabled: true, ignore: Vec::new() }
    }
}

impl UnverifiedCompletion {
    pub(crate) const NAME: &str = "unverified-completion";
}

/// What stands against a claim that the work is done.
#[derive(Default, Deserialize, Serialize)]
struct Doubts {
    /// The code file that changed last, until something checks it.
    unchecked: Option<String>,
    /// Tests that failed, until they or a wider run pass.
    red_test: Option<String>,
    /// A build or a lint that failed, until one passes or tests do.
    red_build: Option<String>,
    /// The changes of the latest call, which are the next facts, need no further check.
    is_covered: bool,
}

impl Doubts {
    fn of(own: &Value) -> Self {
        Option::deserialize(own).ok().flatten().unwrap_or_default()
    }

    fn add(&mut self, call: &Finished) {
        let checks = checks(call);
        let is_checked = checks.iter().any(|check| check.passed || check.is_red());
        if is_checked {
            self.unchecked = None;
        }
        self.is_covered = call.command().is_some()
            && !call.interrupted
            && !ends_with_edit(&call.effects)
            && (is_checked || checks.is_empty());
        for check in checks.iter().filter(|check| check.passed) {
            if check.purpose == Purpose::Test {
                self.red_test.take_if(|red| covers(check.argv, red));
            }
            if matches!(check.purpose, Purpose::Test | Purpose::Build) {
                self.red_build = None;
            }
        }
        // Within one line, a pass does not make up for a failure.
        for check in checks.iter().filter(|check| check.is_red()) {
            let command = Some(format!("{:.200}", check.argv.join(" ")));
            if check.purpose == Purpose::Test {
                self.red_test = command;
            } else {
                self.red_build = command;
            }
        }
    }

    fn objection(self) -> Option<String> {
        if let Some(command) = self.red_build.or(self.red_test) {
            return Some(format!(
                "`{command}` failed and has not passed since. Fix the cause and run it again, or \
                 say plainly that it fails."
            ));
        }
        let path = self.unchecked?;
        Some(format!(
            "nothing has checked {path} since it changed. Run the tests or the build, or say \
             plainly that the change is untested."
        ))
    }
}

/// Whether a run of `argv` includes the tests of the command `earlier`: it names nothing narrower.
fn covers(argv: &[String], earlier: &str) -> bool {
    const LAUNCHERS: &[&str] = &["npx", "poetry", "python", "python3", "run", "uv"];
    let names = argv.iter().flat_map(|word| word.split(' ')).filter(|word| !word.starts_with('-'));
    let mut names = names.filter(|word| !LAUNCHERS.contains(&program_name(word)));
    names.all(|name| {
        earlier.split(' ').any(|it| it.starts_with(name) || program_name(it) == program_name(name))
    })
}

impl Rule for UnverifiedCompletion {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn wants(&self, kind: &str) -> bool {
        [PROMPT_SUBMITTED, RESPONSE_COMPLETED, TOOL_AFTER, FILE_CHANGED].contains(&kind)
    }

    fn cap(&self) -> u32 {
        1
    }

    fn fold(&self, seen: Seen<'_>) -> Result<Option<Value>, String> {
        let mut doubts = Doubts::of(seen.own);
        match &seen.fact.payload {
            Payload::ToolAfter(call) => doubts.add(call),
            Payload::FileChanged { .. } if !doubts.is_covered => {
                let code = changed(seen).filter(|path| is_code(path, &self.ignore));
                let Some(path) = code else { return Ok(None) };
                doubts.unchecked = Some(path.to_string_lossy().into());
            }
            // The user has had the last answer, and may now ask for something else.
            Payload::PromptSubmitted { .. } if seen.fact.origin == Source::User => {
                doubts.red_test = None;
                doubts.red_build = None;
            }
            _ => return Ok(None),
        }
        Ok(Some(json!(doubts)))
    }

    fn act(&self, seen: Seen<'_>) -> Result<Option<Action>, String> {
        let Payload::ResponseCompleted { text, claims_done: true, calls: 0 } = &seen.fact.payload
        else {
            return Ok(None);
        };
        let objection = Doubts::of(seen.own).objection().filter(|_| !admits_shortfall(text));
        let note = objection.map(|why| format!("You say that the work is done, but {why}"));
        Ok(note.map(|note| Action::React(Act::SendBack(note))))
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { enabled = true }")]
pub(crate) struct TestGap {
    pub(crate) enabled: bool,
    /// More extensions that need no test.
    pub(crate) ignore: Vec<String>,
}

impl TestGap {
    pub(crate) const NAME: &str = "test-gap";
}

/// Its value says what changed up to the model's last word, and starts anew after that.
impl Rule for TestGap {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn wants(&self, kind: &str) -> bool {
        [RESPONSE_COMPLETED, FILE_CHANGED].contains(&kind)
    }

    fn cap(&self) -> u32 {
        1
    }

    fn fold(&self, seen: Seen<'_>) -> Result<Option<Value>, String> {
        let mut own = if seen.own["ended"] == true { json!({}) } else { seen.own.clone() };
        match changed(seen) {
            Some(path) if is_test(path) => own["tested"] = true.into(),
            Some(path) if is_code(path, &self.ignore) && !has_extension(path, SETTINGS) => {
                own["source"] = path.to_string_lossy().into();
            }
            _ if matches!(seen.fact.payload, Payload::ResponseCompleted { calls: 0, .. }) => {
                own["ended"] = true.into();
            }
            _ => {}
        }
        Ok(Some(own))
    }

    fn act(&self, Seen { own, .. }: Seen<'_>) -> Result<Option<Action>, String> {
        let untested =
            own["source"].as_str().filter(|_| own["ended"] == true && own["tested"] != true);
        let text = untested.map(|path| format!("{path} changed, and no test did"));
        Ok(text.map(|text| Action::React(Act::Tell(Level::Warning, text))))
    }
}

/// From the session's folder, so that the folders above it say nothing of what a file is.
fn changed(seen: Seen<'_>) -> Option<&Path> {
    let Payload::FileChanged { path, uncertain: false } = &seen.fact.payload else { return None };
    Some(path.strip_prefix(seen.cwd).unwrap_or(path))
}

fn has_extension(path: &Path, among: &[impl AsRef<str>]) -> bool {
    path.extension().is_some_and(|extension| {
        among.iter().any(|it| extension.eq_ignore_ascii_case(it.as_ref().trim_start_matches('.')))
    })
}

fn is_code(path: &Path, ignored: &[String]) -> bool {
    let name = path.file_name().unwrap_or_default();
    let is_build_file = BUILD_FILES.iter().any(|it| name.eq_ignore_ascii_case(it));
    let is_code = path.extension().is_some() && !has_extension(path, NOT_CODE);
    (is_build_file || is_code) && !has_extension(path, ignored)
}

fn is_test(path: &Path) -> bool {
    path.to_string_lossy().split(['/', '.', '_', '-']).any(|word| {
        TEST_WORDS.iter().any(|it| word.eq_ignore_ascii_case(it))
            || word.ends_with("Test")
            || word.ends_with("Tests")
    })
}
