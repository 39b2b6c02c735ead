//! Claude Code's names for bingo's tools, as its hooks, rules and agent files have them.

use std::path::Path;

use serde_json::Value;
use serde_json::json;

use crate::{Effect, Proposal};

/// Each tool's name there.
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

/// Its other tools whose work one of bingo's does.
const ALSO: [(&str, &str); 6] = [
    ("edit", "MultiEdit"),
    ("edit", "NotebookEdit"),
    ("read", "NotebookRead"),
    ("glob", "LS"),
    ("job", "BashOutput"),
    ("job", "KillShell"),
];

/// A tool, one of its fields, and that field's name there.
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

/// The names that a tool has there, the present one first, and then its own.
pub fn names_of(tool: &str) -> impl Iterator<Item = &str> {
    NAMES.into_iter().filter(move |(own, _)| *own == tool).map(|(_, theirs)| theirs).chain([tool])
}

/// A call as hooks expect it. They know only edits of one file, so it may stand for several.
pub fn their_inputs(call: &Proposal) -> Vec<Value> {
    let mut inputs = Vec::new();
    match call.tool.as_str() {
        "edit" => {
            let mut shared = call.input.clone();
            let edits = shared
                .as_object_mut()
                .and_then(|fields| fields.shift_remove("edits"))
                .unwrap_or_default();
            for mut edit in
                edits.as_array().into_iter().flatten().filter(|edit| edit.is_object()).cloned()
            {
                if edit["path"].as_str().is_none_or(str::is_empty) {
                    edit["path"] = shared["path"].clone();
                }
                inputs.push(edit);
            }
            if inputs.is_empty() || shared["old_string"].as_str().is_some_and(|old| !old.is_empty())
            {
                inputs.insert(0, shared);
            }
        }
        "apply_patch" => {
            let patch = &call.input["input"];
            for effect in &call.effects {
                if let Effect::Write { path } = effect {
                    inputs.push(json!({"file_path": path.to_string_lossy(), "old_string": "", "new_string": patch, "content": patch}));
                }
            }
        }
        // Its label has the `cd` that this stands for.
        "bash" if call.input["cwd"].is_string() => {
            let mut input = call.input.clone();
            input["command"] = call.label.subject.clone().into();
            input.as_object_mut().map(|fields| fields.shift_remove("cwd"));
            inputs.push(input);
        }
        _ => inputs.push(call.input.clone()),
    }
    inputs.iter().map(|input| their_input(&call.tool, input, &call.session.cwd)).collect()
}

/// A call's input as a hook expects it, with an absolute `file_path`.
pub fn their_input(tool: &str, input: &Value, cwd: &Path) -> Value {
    let mut input = renamed(tool, input.clone(), |own, theirs| (own, theirs));
    if let Some(Value::String(path)) =
        input.get_mut("file_path").filter(|_| own_tool(tool).is_some())
        && !path.starts_with("~/")
    {
        *path = crate::shell::without_dots(&cwd.join(&*path)).to_string_lossy().into_owned();
    }
    input
}

/// The input that a hook has given back, as the tool takes it.
pub fn own_input(tool: &str, input: Value) -> Value {
    let mut input = renamed(tool, input, |own, theirs| (theirs, own));
    if let (Some(fields), "bash") = (input.as_object_mut(), tool) {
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
