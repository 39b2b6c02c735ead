//! Interactions as requests to the editor, and its responses as answers.

use agent_client_protocol_schema::v1::{self as acp, PermissionOptionKind as Kind};
use bingo_client::{Choice, choices};
use bingo_sdk::{Answer, Interaction, InteractionId, Question, SessionId};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::calls;

const PERMISSION: &str = "session/request_permission";
const IN_A_MESSAGE: &str = "inAMessage";

/// The id says whom the response is for, so no table of open requests is needed.
pub(super) fn request_id(session: SessionId, interaction: InteractionId) -> String {
    format!("{session}/{interaction}")
}

pub(super) fn addressee(request_id: &RawValue) -> Option<(SessionId, InteractionId)> {
    let (session, interaction) = request_id.get().trim_matches('"').split_once('/')?;
    session.parse().ok().zip(interaction.parse().ok())
}

/// The method and params, unless this editor has no way to put the question.
pub(super) fn request(
    open: &Interaction,
    session: SessionId,
    mut call: acp::ToolCallUpdate,
    has_forms: bool,
) -> Option<(&'static str, Value)> {
    let mut options = Vec::new();
    let content = call.fields.content.get_or_insert_default();
    match &open.question {
        Question::Permission { reason, rules, .. } => {
            content.push(calls::verbatim(reason));
            options.extend(choices(&open.question).into_iter().map(|Choice { label, answer }| {
                let with_rules = format!("{label}: {}", rules.join(", "));
                match answer {
                    Answer::AllowOnce => option("allowOnce", &label, Kind::AllowOnce),
                    Answer::AllowSession => option("allowSession", &with_rules, Kind::AllowAlways),
                    Answer::AllowAlways => option("allowAlways", &with_rules, Kind::AllowAlways),
                    _ => option("deny", &label, Kind::RejectOnce),
                }
            }));
        }
        Question::Question { text, choices } if has_forms => {
            // The choices are suggestions, so the field takes any text.
            let field =
                json!({"type": "string", "title": "Answer", "description": choices.join(" / ")});
            let form =
                json!({"type": "object", "properties": {"answer": field}, "required": ["answer"]});
            let params = json!({
                "sessionId": session,
                "mode": "form",
                "message": text,
                "toolCallId": open.item,
                "requestedSchema": form,
            });
            return Some(("elicitation/create", params));
        }
        Question::Question { text, choices } if !choices.is_empty() => {
            content.push(calls::verbatim(text));
            // An editor that is set to allow everything takes the first option unasked, and the
            // model must not hear that as the user's choice.
            options.push(option(IN_A_MESSAGE, "Let me answer in a message", Kind::AllowOnce));
            let numbered = choices.iter().enumerate();
            options.extend(numbered.map(|(at, it)| option(&at.to_string(), it, Kind::AllowOnce)));
            options.push(option("deny", "None of these", Kind::RejectOnce));
        }
        _ => return None,
    }
    let request = acp::RequestPermissionRequest::new(session.to_string(), call, options);
    Some((PERMISSION, json!(request)))
}

/// Whatever is not a plain yes, such as an error or an option that was not offered, denies.
pub(super) fn answer(question: &Question, result: &Value) -> Answer {
    let outcome = &result["outcome"];
    let chosen = outcome["optionId"].as_str().filter(|_| outcome["outcome"] == "selected");
    match (question, chosen) {
        (Question::Permission { .. }, Some("allowOnce")) => Answer::AllowOnce,
        (Question::Permission { .. }, Some("allowSession")) => Answer::AllowSession,
        (Question::Permission { .. }, Some("allowAlways")) => Answer::AllowAlways,
        (Question::Question { .. }, Some(IN_A_MESSAGE)) => {
            Answer::Deny { reason: Some("the user will answer if you ask in your reply".into()) }
        }
        (Question::Question { choices, .. }, _) => {
            let typed =
                result["content"]["answer"].as_str().filter(|_| result["action"] == "accept");
            let picked =
                chosen.and_then(|at| Some(choices.get(at.parse::<usize>().ok()?)?.as_str()));
            let text = typed.or(picked).filter(|text| !text.trim().is_empty());
            text.map_or(Answer::Deny { reason: None }, |text| Answer::Text { text: text.into() })
        }
        _ => Answer::Deny { reason: None },
    }
}

/// The answer to a question for which [`request`] gives nothing.
pub(super) fn cannot_ask() -> Answer {
    let reason = "this editor cannot show an open question; the user can answer one in your reply";
    Answer::Deny { reason: Some(reason.into()) }
}

fn option(id: &str, name: &str, kind: Kind) -> acp::PermissionOption {
    acp::PermissionOption::new(id.to_owned(), name, kind)
}
