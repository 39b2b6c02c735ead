//! What a shell line is for, judged from its parsed commands, and how its checks went.

use bingo_sdk::shell::{Purpose, program_name};
use bingo_sdk::{CallKind, Effect};

use crate::Finished;

/// The shell's status for a program that it cannot find.
const NOT_FOUND: i32 = 127;

/// One command of a line. A wrapper such as `timeout` is one step with the command that it wraps.
struct Step<'a> {
    argv: &'a [String],
    purpose: Purpose,
}

/// A test, a build or some other program that a call ran, and that may have tried the code out.
pub(crate) struct Check<'a> {
    pub(crate) argv: &'a [String],
    pub(crate) purpose: Purpose,
    pub(crate) passed: bool,
}

impl Check<'_> {
    /// Another program may be meant to fail, as when its error message is tried out.
    pub(crate) fn is_red(&self) -> bool {
        !self.passed && matches!(self.purpose, Purpose::Test | Purpose::Build)
    }
}

/// The steps that may change or check something.
fn steps(effects: &[Effect]) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    let mut is_redirected = false;
    let mut latest: &[String] = &[];
    for effect in effects {
        match effect {
            // A redirection comes just before its command.
            Effect::Write { .. } => is_redirected = true,
            Effect::Run { argv, read_only, .. } => {
                // So does a wrapper.
                if latest.len() > argv.len() && latest.ends_with(argv) {
                    steps.pop();
                }
                let mut purpose = if *read_only { Purpose::Bystander } else { Purpose::of(argv) };
                if std::mem::take(&mut is_redirected) && purpose == Purpose::Bystander {
                    purpose = Purpose::Edit;
                }
                steps.push(Step { argv, purpose });
                latest = argv;
            }
            _ => {}
        }
    }
    if is_redirected {
        steps.push(Step { argv: &[], purpose: Purpose::Edit });
    }
    steps.retain(|step| step.purpose != Purpose::Bystander);
    steps
}

/// Whether the files that the line changed are edits with nothing run after them.
pub(crate) fn ends_with_edit(effects: &[Effect]) -> bool {
    let may_edit =
        |step: &Step| matches!(step.purpose, Purpose::Edit | Purpose::Script | Purpose::Unknown);
    match steps(effects).split_last() {
        Some((last, _)) if last.purpose == Purpose::Edit => true,
        // After an edit or another script, a script is taken to try that out.
        Some((last, earlier)) => may_edit(last) && !earlier.iter().any(may_edit),
        None => effects.iter().any(|effect| matches!(effect, Effect::Opaque { .. })),
    }
}

/// Each is judged by its own exit status where the call has that, and otherwise by the line's.
/// A pipe hides a failure, and a job that has only started has no status, so those pass nothing.
pub(crate) fn checks(call: &Finished) -> Vec<Check<'_>> {
    if !call.ran || call.interrupted {
        return Vec::new();
    }
    let has_pipe = |argv: &[String]| argv.iter().any(|word| word.contains(" | "));
    let found = call.exits.iter().filter(|exit| exit.code != NOT_FOUND && !has_pipe(&exit.argv));
    let mut checks = Vec::from_iter(found.map(|exit| Check {
        argv: &exit.argv,
        purpose: Purpose::of(&exit.argv),
        passed: exit.code == 0,
    }));
    // `sh -c ls` and `python --version` have a status too, but try nothing out.
    checks.retain(|check| {
        !call.effects.iter().any(|effect| {
            matches!(effect, Effect::Run { argv, read_only: true, .. } if argv == check.argv)
        })
    });
    let passed = !call.failed && call.exits.iter().all(|exit| exit.code == 0);
    let is_piped = call.command().is_some_and(|line| line.replace("||", "").contains('|'));
    if passed && (is_piped || call.input["background"] == true) {
        return checks;
    }
    for Step { argv, purpose } in steps(&call.effects) {
        let has_status = call.exits.iter().any(|exit| exit.argv == argv);
        // A failure that the line hid may have skipped this one, so nothing is known of it.
        let was_skipped = purpose.is_check() && !call.exits.is_empty() && !call.failed && !passed;
        if !has_status && !was_skipped && (purpose.is_check() || purpose == Purpose::Unknown) {
            checks.push(Check { argv, purpose, passed });
        }
    }
    checks
}

/// Whether the call lets time pass on purpose.
pub(crate) fn waits(call: &Finished) -> bool {
    let is_sleep = |argv: &[String]| argv.first().is_some_and(|it| program_name(it) == "sleep");
    let sleeps = |effect: &Effect| matches!(effect, Effect::Run { argv, .. } if is_sleep(argv));
    call.effects.iter().any(sleeps) || call.label.kind == CallKind::Wait
}

#[cfg(test)]
mod tests {
    use bingo_sdk::testing::{FuzzCase, fuzz};
    use bingo_sdk::{Exit, Label};
    use serde_json::json;

    use super::*;

    fn run(command: &str, read_only: bool) -> Effect {
        let argv = command.split_whitespace().map(String::from).collect();
        Effect::Run { argv, read_only, folders: Vec::new() }
    }

    /// A call with one effect for each line of the case, and with random statuses.
    fn finished(case: &mut FuzzCase) -> Finished {
        let text = case.text().into_owned();
        let mut effects = Vec::new();
        let mut exits = Vec::new();
        for line in text.lines() {
            let effect = match line.strip_prefix("> ") {
                Some(path) => Effect::Write { path: path.into() },
                None => run(line, case.pick(0..4) == 0),
            };
            if let Effect::Run { argv, .. } = &effect
                && case.pick(0..2) == 0
            {
                exits.push(Exit::new(argv.clone(), [0, 0, 1, NOT_FOUND][case.pick(0..4)]));
            }
            effects.push(effect);
        }
        Finished {
            tool: "bash".into(),
            input: json!({"command": text}),
            label: Label::new(CallKind::Execute, text),
            effects,
            result: String::new(),
            failed: case.pick(0..2) == 0,
            exits,
            ran: true,
            interrupted: false,
            by_user: false,
        }
    }

    #[test]
    fn fuzz_checks() {
        let corpus = [
            "cd crates\ntimeout 60 cargo test -p a\ncargo test -p a\ntail -5",
            "> a.py\ncat\npython3 a.py\nsleep 2\nmake lint",
            "sed -i s/a/b/ a.rs\nsh -c pytest | head\n./run_checks.sh --version\ngit commit -m x",
        ];
        fuzz(&corpus, |case| {
            let mut call = finished(case);
            // A check passes only by its own status, or if nothing in the line has failed.
            let is_all_well = !call.failed && call.exits.iter().all(|exit| exit.code == 0);
            for check in checks(&call).iter().filter(|check| check.passed) {
                let has_passed = |exit: &Exit| exit.argv == check.argv && exit.code == 0;
                assert!(is_all_well || call.exits.iter().any(has_passed), "{:?}", check.argv);
            }

            // Whatever came before, a last edit is unchecked until tests follow it.
            call.effects.push(run("sed -i s/a/b/ a.rs", false));
            assert!(ends_with_edit(&call.effects));
            call.effects.push(run("cargo test", false));
            assert!(!ends_with_edit(&call.effects));
        });
    }
}
