//! A question about a call, as the kind of permission request that fits its effects.

use bingo_sdk::{Answer, Effect, Question};
use serde_json::{Value, json};
use similar::TextDiff;

pub(super) fn request(question: &Question, call: &str) -> Option<Value> {
    let Question::Permission { tool, input, effects, reason, rules } = question else {
        return None;
    };
    let mut request = match (tool.as_str(), input["command"].as_str(), effects.as_slice()) {
        ("bash", Some(command), _) => shell(command, effects),
        (.., [Effect::Write { path }] | [Effect::Read { .. }, Effect::Write { path }]) => {
            let path = path.to_string_lossy();
            json!({"kind": "write", "fileName": path, "diff": diff(&path, input)})
        }
        (.., [Effect::Read { path }]) => json!({"kind": "read", "path": path.to_string_lossy()}),
        (.., [Effect::Fetch { url }]) => json!({"kind": "url", "url": url}),
        _ => json!({
            "kind": "custom-tool", "toolName": tool, "toolDescription": reason, "args": input,
        }),
    };
    request["toolCallId"] = call.into();
    request["intention"] = reason.as_str().into();
    request["canOfferSessionApproval"] = (!rules.is_empty()).into();
    Some(request)
}

fn shell(command: &str, effects: &[Effect]) -> Value {
    let (mut commands, mut paths, mut urls) = (Vec::new(), Vec::new(), Vec::new());
    for effect in effects {
        match effect {
            Effect::Run { argv, read_only, .. } => {
                let identifier = argv.first().map_or("", String::as_str);
                commands.push(json!({"identifier": identifier, "readOnly": read_only}));
            }
            Effect::Read { path } | Effect::Write { path } => paths.push(path.to_string_lossy()),
            Effect::Fetch { url } => urls.push(json!({"url": url})),
            // Otherwise a client that approves whatever only reads would approve this.
            _ => commands.push(json!({"identifier": command, "readOnly": false})),
        }
    }
    json!({
        "kind": "shell",
        "fullCommandText": command,
        "commands": commands,
        "possiblePaths": paths,
        "possibleUrls": urls,
        "hasWriteFileRedirection": effects.iter().any(|it| matches!(it, Effect::Write { .. })),
    })
}

/// Of the call's input alone, since a replay cannot read the file as it was.
fn diff(path: &str, input: &Value) -> String {
    let old = input["old_string"].as_str().unwrap_or_default();
    let new = input["new_string"].as_str().or(input["content"].as_str()).unwrap_or_default();
    TextDiff::from_lines(old, new).unified_diff().header(path, path).to_string()
}

pub(super) fn result(answer: &Answer) -> Value {
    match answer {
        Answer::Deny { reason: Some(feedback) } => {
            json!({"kind": "denied-interactively-by-user", "feedback": feedback})
        }
        Answer::Deny { .. } => json!({"kind": "denied-interactively-by-user"}),
        _ => json!({"kind": "approved"}),
    }
}
