//! Mends what providers refuse in a tool's schema, since one such tool would fail every request.
//!
//! A mended schema may accept more than the server does. The server still checks each call.

use serde_json::{Map, Value, json};

use super::names;

type Object = Map<String, Value>;

/// Also gives each renamed parameter's new name, with the one that the server knows.
pub(super) fn fit(mut schema: Object) -> (Value, Vec<(String, String)>) {
    let whole = Value::Object(schema.clone());
    let (mut properties, mut required) = (Object::new(), Vec::new());
    gather(&whole, &whole, &mut properties, Some(&mut required), &mut 256);
    for key in ["$schema", "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "required"] {
        schema.shift_remove(key);
    }
    let mut renamed = Vec::new();
    let mut rename = |name: String| match names::of_parameter(&name) {
        Some(new) => {
            renamed.push((new.clone(), name));
            new
        }
        None => name,
    };
    let named = properties.into_iter().map(|(old, it)| (required.contains(&old), rename(old), it));
    let named: Vec<_> = named.collect();
    let required: Vec<_> = named.iter().filter(|it| it.0).map(|it| it.1.clone()).collect();
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), named.into_iter().map(|it| (it.1, it.2)).collect());
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    let mut schema = Value::Object(schema);
    modernise(&mut schema);
    (schema, renamed)
}

/// Collects the properties of all alternatives, since the top of a schema must be a plain object.
/// `steps` runs out if references go in circles.
fn gather(
    part: &Value,
    whole: &Value,
    properties: &mut Object,
    mut required: Option<&mut Vec<String>>,
    steps: &mut u32,
) {
    let Some(left) = steps.checked_sub(1) else { return };
    *steps = left;
    for (name, schema) in part["properties"].as_object().into_iter().flatten() {
        match properties.get_mut(name) {
            None => drop(properties.insert(name.clone(), schema.clone())),
            Some(known) if known == schema => {}
            Some(known) => match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(choices) if choices.contains(schema) => {}
                Some(choices) => choices.push(schema.clone()),
                None => *known = json!({"anyOf": [known.take(), schema]}),
            },
        }
    }
    let list = |key| part[key].as_array().into_iter().flatten();
    if let Some(required) = &mut required {
        required.extend(list("required").filter_map(Value::as_str).map(String::from));
    }
    let target = part["$ref"].as_str().and_then(|to| whole.pointer(to.strip_prefix('#')?));
    for part in list("allOf").chain(target) {
        gather(part, whole, properties, required.as_deref_mut(), steps);
    }
    for part in list("anyOf").chain(list("oneOf")) {
        gather(part, whole, properties, None, steps);
    }
}

/// Rewrites what only older drafts allow, and gives each array its `items`.
fn modernise(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    schema.retain(|key, value| match key.as_str() {
        "required" => value.is_array(),
        "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "description" | "title" => value.is_string(),
        _ => true,
    });
    if let Some(tuple @ Value::Array(_)) = schema.get_mut("items") {
        let tuple = std::mem::replace(tuple, json!({}));
        schema.insert("prefixItems".into(), tuple);
    }
    let is_array = |kind: &Value| kind == "array";
    let kinds = schema.get("type").unwrap_or(&Value::Null);
    if is_array(kinds) || kinds.as_array().is_some_and(|kinds| kinds.iter().any(is_array)) {
        schema.entry("items").or_insert(json!({}));
    }
    for (key, value) in schema {
        match (key.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(all)) => {
                all.values_mut().for_each(modernise);
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(all)) => {
                all.iter_mut().for_each(modernise);
            }
            ("items" | "additionalProperties" | "not", inner) => modernise(inner),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(schema: Value) -> Value {
        fit(schema.as_object().unwrap().clone()).0
    }

    #[test]
    fn the_top_becomes_a_plain_object() {
        assert_eq!(fitted(json!({})), json!({"type": "object", "properties": {}}));
        assert_eq!(fitted(json!({"$ref": "#"})), fitted(json!({})));
        let either = json!({
            "allOf": [{"properties": {"id": {}}, "required": ["id"]}],
            "oneOf": [{"properties": {"op": {"const": 1}}, "required": ["op"]},
                      {"properties": {"op": {"const": 2}}}],
        });
        let properties = json!({"id": {}, "op": {"anyOf": [{"const": 1}, {"const": 2}]}});
        let expected = json!({"type": "object", "properties": properties, "required": ["id"]});
        assert_eq!(fitted(either), expected);
    }

    #[test]
    fn older_drafts_and_bare_arrays_are_rewritten() {
        let old = json!({"required": {"type": ["array", "null"], "required": true},
                         "pair": {"type": "array", "items": [{"type": "array"}]}});
        let new = json!({"required": {"type": ["array", "null"], "items": {}},
            "pair": {"type": "array", "items": {}, "prefixItems": [{"type": "array", "items": {}}]}});
        assert_eq!(fitted(json!({"properties": old}))["properties"], new);
    }
}
