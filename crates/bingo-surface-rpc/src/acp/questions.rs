//! Interactions as requests to the editor, and its responses as answers.

use bingo_sdk::{Answer, Interaction, InteractionId, Question, SessionId};
use serde_json::{Value, json};

use super::calls;

const PERMISSION: &str = "session/request_permission";
const IN_A_MESSAGE: &str = "inAMessage";

/// The id says whom the response is for, so no table of open requests is needed.
pub(super) fn request_id(session: SessionId, interaction: InteractionId) -> String {
    format!("{session}/{interaction}")
}

pub(super) fn addressee(request_id: &Value) -> Option<(SessionId, InteractionId)> {
    let (session, interaction) = request_id.as_str()?.split_once('/')?;
    session.parse().ok().zip(interaction.parse().ok())
}

/// The method and params, unless this editor has no way to put the question.
pub(super) fn request(
    open: &Interaction,
    mut call: Value,
    proposal: Option<Value>,
    has_forms: bool,
) -> Option<(&'static str, Value)> {
    let mut options = Vec::new();
    match &open.question {
        Question::Permission { reason, rules, .. } => {
            call["content"] = proposal.into_iter().chain([calls::verbatim(reason)]).collect();
            options.push(option("allowOnce", "Allow once", "allow_once"));
            if !rules.is_empty() {
                let scopes =
                    [("allowSession", "in this session"), ("allowAlways", "in this project")];
                options.extend(scopes.map(|(id, scope)| {
                    option(id, &format!("Allow {} {scope}", rules.join(", ")), "allow_always")
                }));
            }
            options.push(option("deny", "Deny", "reject_once"));
        }
        Question::Question { text, choices } if has_forms => {
            // The choices are suggestions, so the field takes any text.
            let field =
                json!({"type": "string", "title": "Answer", "description": choices.join(" / ")});
            let form =
                json!({"type": "object", "properties": {"answer": field}, "required": ["answer"]});
            let params = json!({
                "mode": "form",
                "message": text,
                "toolCallId": open.item,
                "requestedSchema": form,
            });
            return Some(("elicitation/create", params));
        }
        Question::Question { text, choices } if !choices.is_empty() => {
            call["content"] = json!([calls::verbatim(text)]);
            // An editor that is set to allow everything takes the first option unasked, and the
            // model must not hear that as the user's choice.
            options.push(option(IN_A_MESSAGE, "Let me answer in a message", "allow_once"));
            let numbered = choices.iter().enumerate();
            options.extend(numbered.map(|(at, it)| option(&at.to_string(), it, "allow_once")));
            options.push(option("deny", "None of these", "reject_once"));
        }
        _ => return None,
    }
    Some((PERMISSION, json!({"toolCall": call, "options": options})))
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

pub(super) fn no_way() -> Answer {
    let reason = "this editor cannot show an open question; the user can answer one in your reply";
    Answer::Deny { reason: Some(reason.into()) }
}

fn option(id: &str, name: &str, kind: &str) -> Value {
    json!({"optionId": id, "name": name, "kind": kind})
}
