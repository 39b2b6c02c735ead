//! Claude Code's names for bingo's tools, as its hooks, rules and agent files have them.

use std::path::Path;

use serde_json::{Value, json};

use crate::shell::without_dots;
use crate::{Effect, Proposal};

/// Each of bingo's tools, and its name in Claude Code.
const NAMES: [(&str, &str); 15] = [
    ("bash", "Bash"),
    ("read", "Read"),
    ("write", "Write"),
    ("edit", "Edit"),
    ("apply_patch", "Edit"),
    ("apply_patch", "Write"),
    ("glob", "Glob"),
    ("grep", "Grep"),
    ("fetch", "WebFetch"),
    ("web_search", "WebSearch"),
    ("agent", "Agent"),
    ("agent", "Task"),
    ("tasks", "TodoWrite"),
    ("ask", "AskUserQuestion"),
    ("skill", "Skill"),
];

/// Further tools of Claude Code whose work one of bingo's does.
const ALSO: [(&str, &str); 6] = [
    ("edit", "MultiEdit"),
    ("edit", "NotebookEdit"),
    ("read", "NotebookRead"),
    ("glob", "LS"),
    ("job", "BashOutput"),
    ("job", "KillShell"),
];

/// A tool, one of its fields, and that field's name in Claude Code.
const FIELDS: [(&str, &str, &str); 6] = [
    ("read", "path", "file_path"),
    ("write", "path", "file_path"),
    ("edit", "path", "file_path"),
    ("bash", "background", "run_in_background"),
    ("agent", "name", "subagent_type"),
    ("skill", "name", "skill"),
];

/// bingo's tool for a name in any letter case.
pub fn own_tool(name: &str) -> Option<&'static str> {
    let is_it =
        |(own, theirs): &(&str, &str)| [own, theirs].iter().any(|it| it.eq_ignore_ascii_case(name));
    NAMES.into_iter().chain(ALSO).find(is_it).map(|(own, _)| own)
}

/// A tool's names in Claude Code, the current one first, and then its name in bingo.
pub fn names_of(tool: &str) -> impl Iterator<Item = &str> {
    NAMES.into_iter().filter(move |(own, _)| *own == tool).map(|(_, theirs)| theirs).chain([tool])
}

/// A call as hooks expect it. They know only edits of one file, so it may stand for several.
pub fn their_inputs(call: &Proposal) -> Vec<Value> {
    let inputs = match call.tool.as_str() {
        "edit" => single_edits(&call.input),
        "apply_patch" => patched_files(call),
        "bash" if call.input["cwd"].is_string() => vec![without_cwd(call)],
        _ => vec![call.input.clone()],
    };
    inputs.iter().map(|input| their_input(&call.tool, input, &call.session.cwd)).collect()
}

/// Each edit of a batch as an input of its own, with its path.
fn single_edits(input: &Value) -> Vec<Value> {
    let mut shared = input.clone();
    let batch = shared.as_object_mut().and_then(|fields| fields.shift_remove("edits"));
    let mut edits = match batch {
        Some(Value::Array(edits)) => edits,
        _ => Vec::new(),
    };
    edits.retain(Value::is_object);
    for edit in &mut edits {
        if edit["path"].as_str().is_none_or(str::is_empty) {
            edit["path"] = shared["path"].clone();
        }
    }
    let has_own_edit = shared["old_string"].as_str().is_some_and(|old| !old.is_empty());
    if edits.is_empty() || has_own_edit {
        edits.insert(0, shared);
    }
    edits
}

/// An input for each file that a patch writes. The whole patch stands for the file's new text.
fn patched_files(call: &Proposal) -> Vec<Value> {
    let patch = &call.input["input"];
    let mut inputs = Vec::new();
    for effect in &call.effects {
        if let Effect::Write { path } = effect {
            inputs.push(json!({
                "file_path": path.to_string_lossy(),
                "old_string": "",
                "new_string": patch,
                "content": patch,
            }));
        }
    }
    inputs
}

/// Hooks know no `cwd`, so they get the label's command, which has a `cd` in its place.
fn without_cwd(call: &Proposal) -> Value {
    let mut input = call.input.clone();
    if let Some(fields) = input.as_object_mut() {
        fields.insert("command".into(), call.label.subject.clone().into());
        fields.shift_remove("cwd");
    }
    input
}

/// A call's input as a hook expects it, with an absolute `file_path`.
pub fn their_input(tool: &str, input: &Value, cwd: &Path) -> Value {
    let mut input = renamed(tool, input.clone(), |own, theirs| (own, theirs));
    if let Some(Value::String(path)) =
        input.get_mut("file_path").filter(|_| own_tool(tool).is_some())
        && !path.starts_with("~/")
    {
        *path = without_dots(&cwd.join(&*path)).to_string_lossy().into_owned();
    }
    input
}

/// The input that a hook has given back, as the tool takes it.
pub fn own_input(tool: &str, input: Value) -> Value {
    let mut input = renamed(tool, input, |own, theirs| (theirs, own));
    if tool == "bash"
        && let Some(fields) = input.as_object_mut()
    {
        fields.shift_remove("description");
        if let Some(ms) = fields.shift_remove("timeout").and_then(|ms| ms.as_u64()) {
            fields.insert("timeout_s".into(), ms.div_ceil(1000).into());
        }
    }
    input
}

type Name = &'static str;

fn renamed(tool: &str, mut input: Value, direction: fn(Name, Name) -> (Name, Name)) -> Value {
    for (_, own, theirs) in FIELDS.into_iter().filter(|field| field.0 == tool) {
        let (from, to) = direction(own, theirs);
        if let Some(fields) = input.as_object_mut()
            && let Some(value) = fields.shift_remove(from)
        {
            fields.insert(to.into(), value);
        }
    }
    input
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::SessionInfo;

    #[test]
    fn fuzz_inputs_for_hooks() {
        let corpus = [
            r#"{"path":"src/../a.rs","old_string":"a","new_string":"b"}"#,
            r#"{"path":"a.rs","edits":[{"old_string":"a"},{"path":"~/b.rs","old_string":"b"}]}"#,
            r#"{"command":"ls","cwd":"src","background":true,"timeout":1500}"#,
        ];
        let session = SessionInfo::new(1.into(), "/project".into(), Arc::default());
        crate::testing::fuzz(&corpus, |case| {
            let Ok(input) = serde_json::from_slice::<Value>(&case.bytes) else { return };
            let call = |tool: &str| Proposal::new(session.clone(), tool, input.clone(), Vec::new());

            // A hook sees every edit of a batch, and no path that it would have to resolve.
            let shown = their_inputs(&call("edit"));
            let edits = input["edits"].as_array().into_iter().flatten().filter(|it| it.is_object());
            assert!(shown.len() >= edits.count().max(1));
            for path in shown.iter().filter_map(|edit| edit["file_path"].as_str()) {
                let is_resolved = path.starts_with('/') && !path.split('/').any(|it| it == "..");
                assert!(is_resolved || path.starts_with("~/"), "{path}");
            }

            // A field that a hook leaves alone comes back under its own name.
            let back = own_input("bash", their_inputs(&call("bash")).remove(0));
            if let Some(background) = input.get("background") {
                assert_eq!(back.get("background"), Some(background));
            }
        });
    }
}
