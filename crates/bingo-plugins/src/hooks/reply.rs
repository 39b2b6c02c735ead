//! What a hook's exit code and output mean.

use serde_json::Value;

use super::hook::{Exited, HookEvent};
use crate::CANNOT_START;
use crate::delegation::abridged;

const LONGEST_TEXT: usize = 10_000;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Reply {
    /// It refuses what is about to happen, or objects to what did, for this reason.
    pub(super) block: Option<String>,
    /// A person should decide. A hook that gave no answer says so too.
    pub(super) ask: Option<String>,
    pub(super) allows: bool,
    /// The turn is to end.
    pub(super) stop: Option<String>,
    /// For the model.
    pub(super) context: Option<String>,
    /// For the user.
    pub(super) message: Option<String>,
    pub(super) failure: Option<String>,
    pub(super) input: Option<Value>,
    pub(super) output: Option<String>,
}

fn text(text: &str) -> Option<String> {
    Some(abridged(text.trim(), LONGEST_TEXT)).filter(|text| !text.is_empty())
}

fn reason(given: &str) -> Option<String> {
    text(given).or(Some("A hook says no, and gives no reason.".into()))
}

impl Reply {
    pub(super) fn of(event: HookEvent, exited: Result<Exited, String>) -> Self {
        let silent = |why: String| Self {
            ask: Some(format!("a hook could not judge it: {why}")),
            failure: Some(why),
            ..Self::default()
        };
        let Exited { code, stdout, stderr } = match exited {
            Ok(exited) => exited,
            Err(why) => return silent(why),
        };
        let failure = || format!("it exited with {code}: {}", abridged(stderr.trim(), 500));
        match code {
            0 if stdout.trim_start().starts_with('{') => match serde_json::from_str(&stdout) {
                Ok(json) => Self::of_json(&json),
                Err(error) => silent(format!("its output is not JSON: {error}")),
            },
            0 if matches!(event, HookEvent::UserPromptSubmit | HookEvent::SessionStart) => {
                Self { context: text(&stdout), ..Self::default() }
            }
            0 => Self::default(),
            2 if event == HookEvent::PermissionRequest => Self::default(),
            2 if matches!(event, HookEvent::SessionStart | HookEvent::PreCompact) => {
                Self { message: text(&stderr), ..Self::default() }
            }
            2 => Self { block: reason(&stderr), ..Self::default() },
            _ if CANNOT_START.contains(&code) => silent(failure()),
            _ => Self { failure: Some(failure()), ..Self::default() },
        }
    }

    fn of_json(json: &Value) -> Self {
        let specific = &json["hookSpecificOutput"];
        let first = |values: &[&Value]| {
            values.iter().find_map(|it| it.as_str()).unwrap_or_default().to_owned()
        };
        let decision = first(&[
            &specific["permissionDecision"],
            &specific["decision"]["behavior"],
            &json["decision"],
        ]);
        let why = first(&[
            &specific["permissionDecisionReason"],
            &specific["decision"]["message"],
            &json["reason"],
        ]);
        let is = |words: &[&str]| words.iter().any(|word| decision.eq_ignore_ascii_case(word));
        let ends = json["continue"] == false || specific["decision"]["interrupt"] == true;
        let inputs = [&specific["updatedInput"], &specific["decision"]["updatedInput"]];
        let outputs = [&specific["updatedToolOutput"], &specific["updatedMCPToolOutput"]];
        Self {
            block: reason(&why).filter(|_| is(&["deny", "block"])),
            ask: text(&why)
                .or(Some("a hook wants a person to decide".into()))
                .filter(|_| is(&["ask", "defer"])),
            allows: is(&["allow", "approve"]),
            stop: reason(&first(&[&json["stopReason"]])).filter(|_| ends),
            context: text(&first(&[&specific["additionalContext"]])),
            message: text(&first(&[&json["systemMessage"]])),
            failure: None,
            input: inputs.into_iter().find(|it| it.is_object()).cloned(),
            output: outputs.into_iter().find(|it| !it.is_null()).map(|it| {
                it.as_str().or(it["stdout"].as_str()).map_or_else(|| it.to_string(), String::from)
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_hook_replies() {
        let corpus = [
            r#"{"hookSpecificOutput":{"permissionDecision":"allow","updatedInput":{"a":1}}}"#,
            r#"{"hookSpecificOutput":{"decision":{"behavior":"deny","message":"No."}}}"#,
            r#"{"hookSpecificOutput":{"permissionDecision":"ask","additionalContext":"é"}}"#,
            r#"{"decision":"block","reason":"Why","continue":false,"systemMessage":"Hi"}"#,
            "Plain text\n",
        ];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let output = case.text().into_owned();
            let reply_to = |code: i32| {
                let exited = Exited { code, stdout: output.clone(), stderr: output.clone() };
                Reply::of(HookEvent::PreToolUse, Ok(exited))
            };

            let reply = reply_to(0);
            let decisions = [reply.block.is_some(), reply.ask.is_some(), reply.allows];
            assert!(decisions.into_iter().filter(|&it| it).count() <= 1, "{reply:?}");
            if output.starts_with('{') && serde_json::from_str::<Value>(&output).is_err() {
                assert!(reply.ask.is_some(), "a damaged answer must not let a call through");
            }
            let texts = [reply.block, reply.ask, reply.stop, reply.context, reply.message];
            for said in texts.into_iter().flatten() {
                assert!(!said.is_empty() && said.len() < LONGEST_TEXT + 100);
            }

            assert!(reply_to(2).block.is_some());
            for failed in [1, 2, 127].map(reply_to) {
                assert!(!failed.allows && failed.input.is_none());
            }
        });
    }
}
