//! What bingo has promised to go on reading and offering. `docs/reference/testing.md` says what may change.

mod checkpoints;
mod interface;
mod journal;
mod stored;

use serde_json::Value;

use crate::support::Sandbox;

/// Puts a test's own folder in the place of the one where the golden files were written.
fn moved(sandbox: &Sandbox, text: &str) -> String {
    text.replace("/tmp/golden", sandbox.root.to_str().unwrap())
}

/// The types of `bingo schema`, by name.
fn definitions() -> Value {
    let printed = Sandbox::new().run(&["schema"]).exits(0).stdout;
    serde_json::from_str::<Value>(&printed).unwrap()["$defs"].take()
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn elements(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// The name of the type that `schema` refers to.
fn referent(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix("#/$defs/")
}

fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    elements(&schema["anyOf"]).chain(elements(&schema["oneOf"]))
}

/// The tag or the words that select a branch. The unknown case has none.
fn cases(branch: &Value) -> Vec<&str> {
    let fields = &branch["properties"];
    let single = [&fields["type"], &fields["kind"], branch].map(|it| &it["const"]);
    single.into_iter().chain(elements(&branch["enum"])).filter_map(Value::as_str).collect()
}
