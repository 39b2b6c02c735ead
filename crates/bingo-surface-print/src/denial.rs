//! What the model and the user are told when a question finds nobody to answer it.

use std::path::PathBuf;

use bingo_sdk::shared::is_guarded;
use bingo_sdk::{Answer, Effect, Interaction, Mode, Objection, Question};

use crate::call::{headline, rule};
use crate::inert::glimpse;
use crate::progress::label;

pub(crate) fn answer() -> Answer {
    let reason = "This run is not interactive, so nobody can answer or approve.";
    Answer::Deny { reason: Some(reason.into()) }
}

/// What was denied, and how to get past it next time. `project` lists the project's folders, and
/// `objections` are those of the call that asked.
pub(crate) fn explain(
    interaction: &Interaction,
    objections: &[Objection],
    project: &[&PathBuf],
) -> String {
    let asker = interaction.asker.as_ref().map(|asker| label(&asker.name)).unwrap_or_default();
    asker
        + &match &interaction.question {
            Question::Permission { tool, input, effects, reason, rules } => {
                let mut lines =
                    vec![format!("denied {}: {}", headline(tool, input), glimpse(reason))];
                let from_rules: Vec<_> = objections.iter().map(|it| it.reason.as_str()).collect();
                if objections.is_empty() || *reason != from_rules.join("; ") {
                    lines.push(way_past_policy(rules, &mildest_mode(effects, project)));
                }
                lines.extend(objections.iter().map(|objection| way_past_rule(&objection.gate)));
                lines.join("\n")
            }
            Question::Question { text, .. } => format!(
                "declined a question: {text}\nto answer it, run again with --continue and your answer"
            ),
            _ => "denied a question of a kind that this version does not know".into(),
        }
}

fn way_past_policy(rules: &[String], mode: &Mode) -> String {
    let flags: String =
        rules.iter().map(|rule| format!("--allow {} ", shell_quote(rule))).collect();
    let or = if rules.is_empty() { "" } else { "or " };
    format!("to allow it, run again with {flags}{or}--permission-mode {mode}")
}

/// No mode and no `--allow` gets past a rule.
fn way_past_rule(name: &str) -> String {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let setting = match is_bare {
        true => format!("rules.{name}.enabled=false"),
        false => shell_quote(&format!("rules.{name:?}.enabled=false")),
    };
    format!("{} asks in every mode; to switch it off, run again with --set {setting}", rule(name))
}

fn mildest_mode(effects: &[Effect], project: &[&PathBuf]) -> Mode {
    let is_edit = |effect: &Effect| match effect {
        Effect::Read { path } => project.iter().any(|folder| path.starts_with(folder)),
        Effect::Write { path } => (project.iter())
            .filter_map(|folder| path.strip_prefix(folder).ok())
            .any(|inside| !is_guarded(inside)),
        _ => false,
    };
    // A read inside the project asks only for a secret file, and does so in `edits` too.
    let writes = effects.iter().any(|effect| matches!(effect, Effect::Write { .. }));
    if writes && effects.iter().all(is_edit) { Mode::Edits } else { Mode::Bypass }
}

fn shell_quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_quoted_rule_back_as_it_was() {
        let rule = r#"bash(echo it's "$HOME" `x` \ *)"#;
        let script = format!("printf %s {}", shell_quote(rule));
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), rule);
    }

    #[test]
    fn edits_mode_is_suggested_only_where_it_would_help() {
        let mode =
            |path: &str| mildest_mode(&[Effect::Write { path: path.into() }], &[&"/p".into()]);
        let modes = ["/p/src/a.rs", "/p/.git/config", "/pp/a.rs"].map(mode);
        assert_eq!(modes, [Mode::Edits, Mode::Bypass, Mode::Bypass]);
        let secret = Effect::Read { path: "/p/.env".into() };
        assert_eq!(mildest_mode(&[secret], &[&"/p".into()]), Mode::Bypass);
    }
}
