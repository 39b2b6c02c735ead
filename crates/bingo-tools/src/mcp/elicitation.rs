//! A server's questions to the user, put as those of the call that runs.
//!
//! Older servers send a request in the middle of a call. Newer ones end the call, and want it again
//! with the answers. Both have the same form and get the same answer.

use std::sync::Arc;

use bingo_sdk::{Answer, ToolContext};
use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ErrorData, Implementation, ProtocolVersion,
};
use rmcp::service::RequestContext;
use rmcp::{ClientHandler, RoleClient};
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;

use super::inbox::Inbox;

const MOST_FIELDS: usize = 20;
const MOST_TRIES: usize = 3;
const SKIP: &str = "Skip";

pub(super) struct Handler(pub(super) Arc<Inbox>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let abilities = serde_json::from_value(json!({"elicitation": {"form": {}, "url": {}}}));
        let bingo = Implementation::new("bingo", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(abilities.unwrap_or_default(), bingo)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (sender, answer) = oneshot::channel();
        // Each running call listens. With none, there is nobody to ask.
        if self.0.questions.receiver_count() > 0 {
            self.0.questions.send_modify(|waiting| waiting.push_back((json!(request), sender)));
        } else {
            drop(sender);
        }
        let answer = answer.await.unwrap_or_else(|_| json!({"action": "cancel"}));
        serde_json::from_value(answer)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

/// Gives the `ElicitResult` for a request.
pub(super) async fn ask(server: &str, request: &Value, context: &dyn ToolContext) -> Value {
    let lead = format!("The MCP server `{server}` asks: {:.2000}", text(&request["message"]));
    let schema = &request["requestedSchema"];
    let fields = schema["properties"].as_object().filter(|fields| !fields.is_empty());
    let accepted = match (request["url"].as_str(), fields) {
        (Some(url), _) => {
            let question = format!(
                "{lead}\nIf you agree, open this address yourself: {url:.2000}\nIs it done?"
            );
            agrees(question, context).await.then(|| json!({"action": "accept"}))
        }
        (None, None) => {
            agrees(lead, context).await.then(|| json!({"action": "accept", "content": {}}))
        }
        (None, Some(fields)) => {
            let content = fill_in(&lead, fields, &schema["required"], context).await;
            content.map(|content| json!({"action": "accept", "content": content}))
        }
    };
    accepted.unwrap_or_else(|| json!({"action": "decline"}))
}

async fn agrees(question: String, context: &dyn ToolContext) -> bool {
    let answer = context.ask(question, vec!["Yes".into(), "No".into()]).await;
    matches!(answer, Answer::Text { text } if yes_or_no(&text) == Some(true))
}

/// One question for each field. There is no form if the user declines any.
async fn fill_in(
    lead: &str,
    fields: &Map<String, Value>,
    required: &Value,
    context: &dyn ToolContext,
) -> Option<Map<String, Value>> {
    if fields.len() > MOST_FIELDS {
        return None;
    }
    let mut content = Map::new();
    for (name, field) in fields {
        let is_optional = !required.as_array().is_some_and(|names| names.contains(&json!(name)));
        let title = field["title"].as_str().unwrap_or(name);
        let mut question = format!("{lead}\n{title:.200}");
        question.extend(field["description"].as_str().map(|it| format!(": {it:.500}")));
        question += &limits(field);
        let mut choices = Vec::from_iter(options(field).into_iter().map(|(title, _)| title));
        // In a menu, the digit that picks a choice could not be typed as a number.
        if is_optional && choices.is_empty() {
            question += &format!(" (or type {SKIP})");
        } else if is_optional {
            choices.push(SKIP.into());
        }
        for tried in 1.. {
            let Answer::Text { text } = context.ask(question.clone(), choices.clone()).await else {
                return None;
            };
            let typed = text.trim();
            if is_optional && typed.eq_ignore_ascii_case(SKIP) {
                break;
            }
            let wanted = match parse(field, typed) {
                Ok(value) if is_within_limits(field, &value) => {
                    content.insert(name.clone(), value);
                    break;
                }
                Ok(_) => "within its limits",
                Err(wanted) => wanted,
            };
            if tried == MOST_TRIES {
                return None;
            }
            question = format!("{lead}\n{title:.200} must be {wanted}{}", limits(field));
        }
    }
    Some(content)
}

fn limits(field: &Value) -> String {
    let names = ["minimum", "maximum", "minLength", "maxLength", "default"];
    let given = names.into_iter().filter(|name| !field[name].is_null());
    String::from_iter(given.map(|name| format!(" ({name}: {:.100})", field[name].to_string())))
}

fn is_within_limits(field: &Value, value: &Value) -> bool {
    let (size, least, most) = match value {
        Value::String(text) => (Some(text.chars().count() as f64), "minLength", "maxLength"),
        _ => (value.as_f64(), "minimum", "maximum"),
    };
    let limit = |name: &str, none| field[name].as_f64().unwrap_or(none);
    size.is_none_or(|size| (limit(least, f64::MIN)..=limit(most, f64::MAX)).contains(&size))
}

/// Each choice's title and value.
fn options(field: &Value) -> Vec<(String, Value)> {
    if field["type"] == "boolean" {
        return vec![("Yes".into(), true.into()), ("No".into(), false.into())];
    }
    let field = if field["type"] == "array" { &field["items"] } else { field };
    let list = |name: &str| field[name].as_array().into_iter().flatten();
    let plain = list("enum").map(|value| (value, value));
    let titled = list("oneOf")
        .chain(list("anyOf"))
        .map(|it| (it.get("title").unwrap_or(&it["const"]), &it["const"]));
    plain
        .chain(titled)
        .take(100)
        .map(|(title, value)| (format!("{:.200}", text(title)), value.clone()))
        .collect()
}

/// The error says what is wanted.
fn parse(field: &Value, typed: &str) -> Result<Value, &'static str> {
    let options = options(field);
    let choose = |typed: &str| {
        let typed = typed.trim();
        let is_alike = |it: &str| it.to_lowercase() == typed.to_lowercase();
        // A menu answers with a title, which may resemble another choice's title or value.
        let exact = options.iter().find(|(title, _)| title.trim() == typed);
        let found = exact.or_else(|| {
            options.iter().find(|(title, value)| is_alike(title) || is_alike(text(value)))
        });
        found.map(|(_, value)| value.clone())
    };
    match text(&field["type"]) {
        "boolean" => yes_or_no(typed).map(Value::from).ok_or("yes or no"),
        "integer" => typed.parse::<i64>().map(Value::from).map_err(|_| "a whole number"),
        "number" => typed.parse().map(Value::Number).map_err(|_| "a number"),
        "array" => typed
            .split(',')
            .map(choose)
            .collect::<Option<_>>()
            .ok_or("choices, with commas between"),
        _ if options.is_empty() => Ok(typed.into()),
        _ => choose(typed).ok_or("one of the choices"),
    }
}

fn yes_or_no(typed: &str) -> Option<bool> {
    match typed.trim().to_lowercase().as_str() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_is_not_taken_for_an_earlier_one_that_resembles_it() {
        let units = json!({"type": "string", "enum": ["Mb", "MB"]});
        assert_eq!(parse(&units, "MB"), Ok(json!("MB")));
        assert_eq!(parse(&units, "mb"), Ok(json!("Mb")));
        let floors = json!({"oneOf": [{"title": "0", "const": "1"}, {"title": "1", "const": "2"}]});
        assert_eq!(parse(&floors, "1"), Ok(json!("2")));
    }

    #[test]
    fn fuzz_an_answer_is_refused_or_fits_its_field() {
        let corpus = [
            r#"{"typed": "7", "type": "integer", "minimum": 1, "maximum": 9}"#,
            r#"{"typed": "-2.5e3", "type": "number", "default": 0.5}"#,
            r#"{"typed": "Yes", "type": "boolean"}"#,
            r#"{"typed": "日本", "type": "string", "minLength": 1, "maxLength": 2}"#,
            r#"{"typed": "red", "type": "string", "enum": ["Red", "RED", "blue"]}"#,
            r#"{"typed": "b", "oneOf": [{"title": "A", "const": "b"}, {"const": "B"}]}"#,
            r#"{"typed": "a, B", "type": "array", "items": {"enum": ["a", "b"]}}"#,
        ];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            // The answer is kept in the field's schema, so that both are mutated.
            let Ok(field) = serde_json::from_slice::<Value>(&case.bytes) else { return };
            let Ok(answer) = parse(&field, text(&field["typed"])) else { return };
            let offered = options(&field);
            let is_offered = |value: &Value| offered.iter().any(|(_, it)| it == value);
            let fits = match text(&field["type"]) {
                "boolean" => answer.is_boolean(),
                "integer" => answer.is_i64(),
                "number" => answer.is_number(),
                "array" => answer.as_array().is_some_and(|all| all.iter().all(is_offered)),
                _ if offered.is_empty() => answer == field["typed"].as_str().unwrap_or_default(),
                _ => is_offered(&answer),
            };
            assert!(fits, "{answer}");
            assert!(is_within_limits(&field, &answer) || !limits(&field).is_empty());
        });
    }
}
