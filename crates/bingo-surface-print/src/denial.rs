//! What the model and the user are told when a question finds nobody to answer it.

use bingo_sdk::{Answer, Interaction, Label, Objection, Question, Remedy};

use crate::call::{headline, rule};
use crate::inert::glimpse;
use crate::progress::label;

pub(crate) fn answer() -> Answer {
    let reason = "This run is not interactive, so nobody can answer or approve.";
    Answer::Deny { reason: Some(reason.into()) }
}

/// What was denied, and how to get past it next time.
pub(crate) fn explain(interaction: &Interaction) -> String {
    let asker = interaction.asker.as_ref().map(|asker| label(&asker.name)).unwrap_or_default();
    let denied = match &interaction.question {
        Question::Permission { tool, input, effects, reason, objections, label, .. } => {
            let label = label.clone().unwrap_or_else(|| Label::infer(input, effects));
            let mut lines = vec![format!("denied {}: {}", headline(tool, &label), glimpse(reason))];
            lines.extend(objections.iter().filter_map(way_past));
            lines.join("\n")
        }
        Question::Question { text, .. } => {
            let how = "to answer it, run again with --continue and your answer";
            format!("declined a question: {text}\n{how}")
        }
        _ => "denied a question of a kind that this version does not know".into(),
    };
    asker + &denied
}

fn way_past(objection: &Objection) -> Option<String> {
    if let Some(name) = objection.rule() {
        return Some(way_past_rule(name));
    }
    let flags = objection.remedies.iter().filter_map(|remedy| match remedy {
        Remedy::Allow { rules } => {
            let flags = rules.iter().map(|rule| format!("--allow {}", shell_quote(rule)));
            Some(flags.collect::<Vec<_>>().join(" "))
        }
        Remedy::Mode { mode } => Some(format!("--permission-mode {mode}")),
        _ => None,
    });
    let flags = flags.reduce(|one, other| format!("{one} or {other}"))?;
    Some(format!("to allow it, run again with {flags}"))
}

/// No mode and no `--allow` gets past a rule.
fn way_past_rule(name: &str) -> String {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let setting = if is_bare {
        format!("rules.{name}.enabled=false")
    } else {
        shell_quote(&format!("rules.{name:?}.enabled=false"))
    };
    format!("{} asks in every mode; to switch it off, run again with --set {setting}", rule(name))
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
}
