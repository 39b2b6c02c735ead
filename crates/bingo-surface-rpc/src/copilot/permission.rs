//! A question about a call, as the kind of permission request that fits its effects.

use bingo_sdk::{Answer, Effect, Label, Question, View};
use serde_json::{Value, json};

pub(super) fn request(question: &Question, call: &str) -> Option<Value> {
    let Question::Permission { tool, input, effects, reason, rules, label, .. } = question else {
        return None;
    };
    let label = label.clone().unwrap_or_else(|| Label::infer(input, effects));
    let preview = bingo_client::preview(question)?;
    let mut request = match (label.command(), effects.as_slice()) {
        (Some(command), _) => shell(command, effects),
        (_, [Effect::Write { path }] | [Effect::Read { .. }, Effect::Write { path }]) => {
            let diff = match &preview.view {
                View::Diff { text } => text.clone(),
                // The tool made no diff, so what it was given is shown as remarks on one.
                input => input.to_string().lines().map(|line| format!("\\ {line}\n")).collect(),
            };
            json!({"kind": "write", "fileName": path.to_string_lossy(), "diff": diff})
        }
        (_, [Effect::Read { path }]) => json!({"kind": "read", "path": path.to_string_lossy()}),
        (_, [Effect::Fetch { url }]) => json!({"kind": "url", "url": url}),
        _ => json!({
            "kind": "custom-tool", "toolName": tool, "toolDescription": reason, "args": input,
        }),
    };
    request["toolCallId"] = call.into();
    request["intention"] =
        [std::slice::from_ref(reason), &preview.notes].concat().join("\n").into();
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

pub(super) fn result(answer: &Answer) -> Value {
    match answer {
        Answer::Deny { reason: Some(feedback) } => {
            json!({"kind": "denied-interactively-by-user", "feedback": feedback})
        }
        Answer::Deny { .. } => json!({"kind": "denied-interactively-by-user"}),
        _ => json!({"kind": "approved"}),
    }
}
