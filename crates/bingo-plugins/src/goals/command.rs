//! `/goal`.

use bingo_client::goal::{Goal, KIND, PLUGIN, Status};
use bingo_sdk::{Action, Code, Error, Expansion, Result, SessionReader, View, Work};
use serde_json::Value;

use crate::invalid;

pub(super) const ARGUMENTS: &str = "[text] [--until command] | pause | resume | clear";

pub(super) async fn expand(argument: &str, session: &dyn SessionReader) -> Result<Expansion> {
    let state = session.snapshot().await?;
    let none = || {
        Error::new(Code::NotFound, "the session has no goal")
            .hint("set one: /goal TEXT --until COMMAND")
    };
    let present = Goal::of(&state).ok_or_else(none);
    let goal = match argument.to_lowercase().as_str() {
        "" | "status" => {
            return Ok(show(present.map_or_else(|none| none.explained(), |goal| goal.to_string())));
        }
        "clear" => {
            return present.map(|_| extend(Value::Null, show("The goal is cleared.".into())));
        }
        "pause" | "stop" => {
            let goal = present
                .ok()
                .filter(Goal::is_open)
                .ok_or_else(|| invalid("the session has no open goal"))?;
            let paused = Goal { status: Status::Paused, ..goal };
            return Ok(extend(paused.payload(), show(super::idle::PAUSED.into())));
        }
        "resume" => {
            let Goal { objective, check, approved, tries, .. } = present?;
            Goal { tries, ..Goal::new(&objective, check.as_deref(), approved, state.seq) }
        }
        _ => {
            let (objective, check) = split(argument)?;
            Goal::new(objective, check, crate::is_typed_here(session), state.seq)
        }
    };
    // A running turn is told at its next round.
    let then = match state.turn {
        Some(_) => show(goal.to_string()),
        None => Expansion::Work(Work::Prompt { more: Vec::new(), calls: Vec::new() }),
    };
    Ok(extend(goal.payload(), then))
}

fn show(text: String) -> Expansion {
    Expansion::Action(Action::new(PLUGIN, View::text(text)))
}

fn extend(payload: Value, then: Expansion) -> Expansion {
    Expansion::Extend { kind: KIND.into(), payload, then: Box::new(then) }
}

/// The objective and the check. A check in quotes ends with them, and any other at the end.
fn split(argument: &str) -> Result<(&str, Option<&str>)> {
    // Phones turn two hyphens into a dash.
    let is_whole =
        |(_, after): &(&str, &str)| !after.starts_with(|c: char| c.is_alphanumeric() || c == '-');
    let flag = ["--until", "—until"]
        .into_iter()
        .find_map(|flag| argument.split_once(flag).filter(is_whole));
    let Some((before, after)) = flag else { return Ok((argument, None)) };
    let after = after.trim_start_matches('=').trim();
    let quoted = [('\'', '\''), ('"', '"'), ('`', '`'), ('“', '”'), ('‘', '’')]
        .into_iter()
        .find_map(|(open, close)| after.strip_prefix(open)?.split_once(close));
    let (objective, check) = match quoted {
        Some((check, rest))
            if before.trim().is_empty() && !rest.trim().starts_with(['&', '|', ';']) =>
        {
            (rest, check)
        }
        Some((check, "")) => (before, check),
        _ => (before, after),
    };
    if check.trim().is_empty() {
        return Err(invalid("--until needs a command").hint("write /goal TEXT --until cargo test"));
    }
    Ok((objective.trim(), Some(check.trim())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_is_read_as_people_type_it() {
        for typed in [
            "fix it --until cargo test",
            "fix it --until 'cargo test'",
            "fix it —until “cargo test”",
            "--until=\"cargo test\" fix it",
        ] {
            assert_eq!(split(typed), Ok(("fix it", Some("cargo test"))), "{typed}");
        }
        assert_eq!(split("x --until './a b' && c"), Ok(("x", Some("'./a b' && c"))));
        assert_eq!(split("--until './a b' && c"), Ok(("", Some("'./a b' && c"))));
        assert_eq!(split("add --until-done"), Ok(("add --until-done", None)));
        assert_eq!(split("wait until noon"), Ok(("wait until noon", None)));
        assert_eq!(split("x --until ''").unwrap_err().code, Code::InvalidInput);
    }

    #[test]
    fn fuzz_the_argument() {
        let corpus = [
            "fix the build --until cargo test",
            "--until=\"make check\" 修好它",
            "x —until “./a b” && c",
            "wait until noon",
        ];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let text = case.text();
            let typed: &str = &text;
            match split(typed) {
                Ok((objective, Some(check))) => {
                    assert!(typed.contains(objective) && typed.contains(check));
                    assert!(!check.is_empty() && check == check.trim());
                }
                Ok((objective, None)) => {
                    assert_eq!(objective, typed);
                    let with_check = format!("{typed} --until cargo test");
                    assert_eq!(split(&with_check), Ok((typed.trim(), Some("cargo test"))));
                }
                Err(error) => assert_eq!(error.code, Code::InvalidInput),
            }
        });
    }
}
