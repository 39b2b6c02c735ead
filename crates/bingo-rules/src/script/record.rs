//! `fact` and `state`, as a script reads them.
//!
//! A map would give `()` for a misspelt field, and a gate that compared it would let all through.

use std::path::Path;
use std::sync::Arc;

use bingo_sdk::Effect;
use rhai::{Dynamic, EvalAltResult};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Seen;
use crate::fact::{TOOL_AFTER, TOOL_BEFORE};

pub(super) const CHANGED_FILES: &str = "changed_files";

#[derive(Clone)]
pub(super) struct Record {
    /// The fact's type, or `state`.
    pub(super) kind: &'static str,
    fields: Arc<Map<String, Value>>,
}

impl Record {
    /// The payload's fields stand beside the fact's own.
    pub(super) fn fact(Seen { fact, .. }: Seen<'_>) -> Self {
        let mut own = object(serde_json::to_value(fact).unwrap_or_default());
        let mut fields = object(own.shift_remove("payload").unwrap_or_default());
        if let Some(Value::Array(effects)) = fields.get("effects").cloned() {
            for (field, kind) in [("reads", "read"), ("writes", "write")] {
                let effects = effects.iter().filter(|effect| effect["kind"] == kind);
                fields.insert(field.into(), effects.map(|it| it["path"].clone()).collect());
            }
        }
        fields.append(&mut own);
        Self { kind: fact.kind(), fields: Arc::new(fields) }
    }

    pub(super) fn state(Seen { state, cwd, .. }: Seen<'_>, with_changed_files: bool) -> Self {
        let changed = with_changed_files
            .then(|| state.changed_files().map(Path::to_string_lossy).collect::<Vec<_>>());
        let fields = json!({
            CHANGED_FILES: changed,
            "failures": state.failures(),
            "ran_since_change": state.ran_since_change().collect::<Vec<_>>(),
            "last_claim": state.last_claim().map(|claim| &claim.text),
            "cwd": cwd.to_string_lossy(),
        });
        Self { kind: "state", fields: Arc::new(object(fields)) }
    }

    pub(super) fn get(&mut self, name: &str) -> Result<Dynamic, Box<EvalAltResult>> {
        let value = self.fields.get(name).ok_or_else(|| {
            let known = Vec::from_iter(self.fields.keys().map(String::as_str)).join(", ");
            format!("{} has no field `{name}`; it has {known}", self.kind)
        })?;
        rhai::serde::to_dynamic(value)
    }

    /// Whether a command of the call is the first word, with the others among its arguments.
    pub(super) fn runs(self, words: &str) -> Result<bool, Box<EvalAltResult>> {
        let effects = self.fields.get("effects").and_then(Value::as_array);
        let effects =
            effects.ok_or_else(|| format!("`runs` is only for {TOOL_BEFORE} and {TOOL_AFTER}"))?;
        let mut words = words.split_whitespace();
        let name = words.next().ok_or("`runs` needs the name of a program")?;
        Ok(effects.iter().any(|effect| {
            let Ok(Effect::Run { argv, .. }) = Effect::deserialize(effect) else { return false };
            argv.split_first().is_some_and(|(program, arguments)| {
                Path::new(program).ends_with(name)
                    && words.clone().all(|word| arguments.iter().any(|it| it == word))
            })
        }))
    }
}

/// The fields of `value`, named in snake case as Rhai's are.
fn object(value: Value) -> Map<String, Value> {
    let snake = |c: char| {
        if c.is_ascii_uppercase() { format!("_{}", c.to_ascii_lowercase()) } else { c.into() }
    };
    let Value::Object(fields) = value else { return Map::new() };
    fields.into_iter().map(|(name, value)| (name.chars().map(snake).collect(), value)).collect()
}
