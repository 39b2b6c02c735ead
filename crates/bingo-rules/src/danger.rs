//! Which shell commands destroy what cannot be had back, judged from their parsed effects.
//!
//! This catches a careless command. It is no sandbox: a script or an interpreter can do anything.

mod discard;
mod git;
mod places;
mod programs;

use std::path::Path;

use bingo_sdk::shell::program_name;
use bingo_sdk::{Effect, Proposal};

use self::discard::Discard;
use self::places::Shell;

enum Risk {
    /// What the command would do, as in "would delete …".
    Certain(String),
    IfUncommitted(Discard),
}

/// The reason to ask before `call`. It runs `git status` only if the answer depends on that.
pub(crate) async fn danger(call: &Proposal, home: Option<&Path>) -> Option<String> {
    let cwd = &call.session.cwd;
    for (command, risk) in risks(&call.effects, cwd, home) {
        match &risk {
            Risk::IfUncommitted(discard) if discard.loses_nothing(cwd).await => {}
            _ => return Some(reason(&command, &risk)),
        }
    }
    None
}

/// The same with no I/O, so there is taken to be uncommitted work, and `git checkout NAME` to
/// name a branch.
pub(crate) fn danger_offline(
    effects: &[Effect],
    cwd: &Path,
    home: Option<&Path>,
) -> Option<String> {
    let mut risks = risks(effects, cwd, home).into_iter();
    let is_clear = |(_, risk): &(String, Risk)| match risk {
        Risk::Certain(_) => true,
        Risk::IfUncommitted(discard) => !discard.may_name_a_branch,
    };
    risks.find(is_clear).map(|(command, risk)| reason(&command, &risk))
}

fn reason(command: &str, risk: &Risk) -> String {
    match risk {
        Risk::Certain(harm) => format!("`{command:.200}` would {harm:.300}"),
        Risk::IfUncommitted(_) => format!("`{command:.200}` would discard uncommitted work"),
    }
}

fn risks(effects: &[Effect], cwd: &Path, home: Option<&Path>) -> Vec<(String, Risk)> {
    let mut shell = Shell::new(cwd, home);
    let mut risks = Vec::new();
    let (mut before, mut latest): (&[String], &[String]) = (&[], &[]);
    let mut is_stashed = false;
    for effect in effects {
        match effect {
            Effect::Write { path } if places::is_disk(path) => {
                let harm = Risk::Certain("overwrite a disk".into());
                risks.push((format!("> {}", path.display()), harm));
            }
            Effect::Run { argv, read_only, folders } => {
                shell.note(argv, *read_only, folders);
                // A wrapper comes just before the command that it wraps, and is one step with it.
                if !latest.ends_with(argv) {
                    before = latest;
                }
                latest = argv;
                let Some((program, arguments)) = argv.split_first().filter(|_| !read_only) else {
                    continue;
                };
                let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
                let found = match program_name(program) {
                    "git" => git::risks(&arguments, &shell, &mut is_stashed),
                    name => {
                        let harm = programs::harm(name, &arguments, before, &shell);
                        harm.map(Risk::Certain).into_iter().collect()
                    }
                };
                risks.extend(found.into_iter().map(|risk| (argv.join(" "), risk)));
            }
            _ => {}
        }
    }
    risks
}

/// Short options may be bundled, and long ones cut to a prefix.
fn has_option(arguments: &[&str], short: &str, long: &[&str]) -> bool {
    let mut options = arguments.iter().take_while(|word| **word != "--");
    options.any(|word| match (word.strip_prefix("--"), word.strip_prefix('-')) {
        (Some(option), _) => {
            let name = option.split('=').next().unwrap_or(option);
            long.iter().any(|long| long.starts_with(name))
        }
        (None, Some(letters)) => letters.contains(|letter| short.contains(letter)),
        (None, None) => false,
    })
}

fn operands<'a>(arguments: &[&'a str]) -> Vec<&'a str> {
    arguments.iter().copied().filter(|word| !word.starts_with('-')).collect()
}
