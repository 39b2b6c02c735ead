//! Slips in a call's input that have one meaning. Models bring most of them from other agents.

use serde_json::{Map, Value};

/// A field, and its other names in lower case with no `_` or `-`.
const NAMES: [(&str, &[&str]); 13] = [
    ("path", &["filepath", "filename", "file", "absolutepath", "dirpath", "directory"]),
    ("old_string", &["oldstr", "oldtext"]),
    ("new_string", &["newstr", "newtext"]),
    ("content", &["contents", "text", "filetext"]),
    ("command", &["cmd"]),
    ("cwd", &["workdir", "workingdirectory"]),
    ("background", &["runinbackground"]),
    ("pattern", &["query", "regex"]),
    ("glob", &["include"]),
    ("ignore_case", &["i", "caseinsensitive"]),
    ("context", &["c"]),
    ("input", &["patch", "patchtext", "stdin"]),
    ("timeout_s", &["timeout", "timeoutms"]),
];
/// A bare `timeout` above this is in milliseconds. Below it, seconds err towards waiting longer.
const LONGEST_IN_SECONDS: u64 = 3600;

/// What is still wrong is left for the tool's parser to name.
pub(crate) fn corrected(value: Value, schema: &Value) -> Value {
    match (schema["type"].as_str(), value) {
        (Some("object"), Value::Object(fields)) => Value::Object(with_own_names(fields, schema)),
        (Some("array"), Value::Array(items)) => {
            items.into_iter().map(|item| corrected(item, &schema["items"])).collect()
        }
        (Some("integer" | "boolean" | "array"), Value::String(text)) => {
            match serde_json::from_str(&text) {
                Ok(Value::String(_)) | Err(_) => Value::String(text),
                Ok(value) => corrected(value, schema),
            }
        }
        (Some("integer"), Value::Number(number)) => match number.as_f64() {
            Some(whole) if number.is_f64() && whole.fract() == 0.0 => (whole as i64).into(),
            _ => number.into(),
        },
        (_, value) => value,
    }
}

fn with_own_names(given: Map<String, Value>, schema: &Value) -> Map<String, Value> {
    let Some(known) = schema["properties"].as_object() else { return given };
    let mut fields = Map::new();
    for (name, value) in &given {
        let bare = bare(name);
        let is_meant = |own: &String| {
            self::bare(own) == bare
                || NAMES.iter().any(|(field, others)| field == own && others.contains(&&*bare))
        };
        let is_free =
            |own: &String| own == name || !given.contains_key(own) && !fields.contains_key(own);
        match known.iter().find(|(own, _)| is_meant(own) && is_free(own)) {
            Some((own, schema)) => {
                let value = corrected(value.clone(), schema);
                fields.insert(own.clone(), in_seconds(&bare, &value).unwrap_or(value));
            }
            // It only tells a person what the call is for.
            None if name == "description" => {}
            None => {
                fields.insert(name.clone(), value.clone());
            }
        }
    }
    fields
}

fn bare(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

fn in_seconds(name: &str, value: &Value) -> Option<Value> {
    let amount = value.as_u64()?;
    let is_milliseconds = name == "timeoutms" || name == "timeout" && amount > LONGEST_IN_SECONDS;
    is_milliseconds.then(|| amount.div_ceil(1000).into())
}
