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
                // A tool's own `timeout` or `timeout_ms` is in that tool's unit already.
                let seconds = in_seconds(&bare, &value).filter(|_| own == "timeout_s");
                fields.insert(own.clone(), seconds.unwrap_or(value));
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_field_in_seconds_is_converted_from_milliseconds() {
        let schema =
            |name: &str| json!({"type": "object", "properties": {name: {"type": "integer"}}});
        let given = json!({"timeout_ms": "5000"});
        assert_eq!(corrected(given.clone(), &schema("timeout_s")), json!({"timeout_s": 5}));
        assert_eq!(corrected(given, &schema("timeout_ms")), json!({"timeout_ms": 5000}));
    }

    #[test]
    fn fuzz_correcting() {
        let text = json!({"type": "string"});
        let edit =
            json!({"type": "object", "properties": {"old_string": text, "new_string": text}});
        let schema = json!({"type": "object", "properties": {
            "path": text,
            "command": text,
            "timeout_s": {"type": "integer"},
            "background": {"type": "boolean"},
            "edits": {"type": "array", "items": edit},
        }});
        let corpus = [
            r#"{"file_path":"a.rs","edits":[{"oldText":"a","new_str":"b"}],"description":"x"}"#,
            r#"{"path":"a.rs","file":"b.rs","edits":"[{\"old_string\":\"a\"}]"}"#,
            r#"{"cmd":"ls","timeout":120000,"run_in_background":"true"}"#,
            r#"{"command":"42","timeout_s":"30.0","timeout_ms":5000}"#,
        ];
        crate::testing::fuzz(&corpus, |case| {
            let Ok(given) = serde_json::from_slice::<Value>(&case.bytes) else { return };
            let once = corrected(given.clone(), &schema);
            // A text that has its right name is neither changed nor replaced by an alias.
            for name in ["path", "command"] {
                if let Some(value) = given.get(name) {
                    assert_eq!(once.get(name), Some(value));
                }
            }
            assert_eq!(corrected(once.clone(), &schema), once);
        });
    }
}
