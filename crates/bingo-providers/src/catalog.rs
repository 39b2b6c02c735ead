//! What models.dev knows of models: a built-in snapshot, or a newer one that the user fetched.
//!
//! Each model has a line of `PROVIDER/NAME`, a tab and JSON, so a lookup parses only one line.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::OnceLock;

use bingo_sdk::{Code, Effort, Error, Result};
use memchr::memmem;
use serde_json::{Value, json};

use crate::config::ModelConfig;

const SNAPSHOT: &str = include_str!("../catalog/models.tsv");

pub const CATALOG_URL: &str = "https://models.dev/api.json";

/// Each preset that has models there, and its name there.
const PROVIDERS: [(&str, &str); 8] = [
    ("anthropic", "anthropic"),
    ("deepseek", "deepseek"),
    ("gemini", "google"),
    ("groq", "groq"),
    ("mistral", "mistral"),
    ("openai", "openai"),
    ("openrouter", "openrouter"),
    ("xai", "xai"),
];

/// The Messages wire needs a cap, and the room for it is taken from the window.
const MOST_OUTPUT: u64 = 64_000;

pub(crate) struct Catalog {
    fetched: Option<PathBuf>,
    text: OnceLock<Cow<'static, str>>,
}

impl Catalog {
    pub(crate) fn new(fetched: Option<PathBuf>) -> Self {
        Self { fetched, text: OnceLock::new() }
    }

    /// The fetched file is a cache, so the snapshot stands in for one that cannot be read.
    fn text(&self) -> &str {
        self.text.get_or_init(|| {
            let fetched = self.fetched.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
            fetched.map_or(SNAPSHOT.into(), Cow::Owned)
        })
    }

    /// The rest of each line that has this start.
    fn lines(&self, start: &str) -> Vec<&str> {
        let text = self.text();
        let needle = format!("\n{start}");
        let found = memmem::find_iter(text.as_bytes(), &needle);
        found.filter_map(|at| text[at + needle.len()..].lines().next()).collect()
    }

    pub(crate) fn model(&self, provider: &str, name: &str) -> ModelConfig {
        let line = self.lines(&format!("{provider}/{name}\t")).pop();
        line.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub(crate) fn names(&self, provider: &str) -> Vec<String> {
        let lines = self.lines(&format!("{provider}/")).into_iter();
        lines.filter_map(|line| Some(line.split_once('\t')?.0.into())).collect()
    }
}

/// Makes a catalogue of models.dev's `api.json`. It keeps the models that can call tools.
pub fn catalog_from(api: &[u8]) -> Result<String> {
    let wrong = |why: &dyn std::fmt::Display| {
        Error::new(Code::InvalidInput, format!("that is not the api.json of models.dev: {why}"))
    };
    let all: Value = serde_json::from_slice(api).map_err(|error| wrong(&error))?;
    let mut lines = BTreeMap::new();
    for (preset, theirs) in PROVIDERS {
        for (name, model) in all[theirs]["models"].as_object().into_iter().flatten() {
            let facts = facts(preset, model);
            let is_usable = model["tool_call"] == true && model["status"] != "deprecated";
            let is_sound = serde_json::from_value::<ModelConfig>(facts.clone()).is_ok();
            if is_usable && is_sound && name.chars().all(|c| c.is_ascii_graphic()) {
                lines.insert(format!("{preset}/{name}"), facts);
            }
        }
    }
    if lines.is_empty() {
        return Err(wrong(&"it names no model"));
    }
    let mut text =
        "# From models.dev, under the MIT licence. Copyright (c) 2025 models.dev\n".to_owned();
    for (model, facts) in lines {
        let _ = writeln!(text, "{model}\t{facts}");
    }
    Ok(text)
}

/// In the form of a `models.NAME` table.
fn facts(preset: &str, model: &Value) -> Value {
    let limit = |name: &str| model["limit"][name].as_u64().filter(|tokens| *tokens > 0);
    let inputs = model["modalities"]["input"].as_array();
    let mut options = model["reasoning_options"].as_array().into_iter().flatten();
    let efforts = options.find_map(|it| it["values"].as_array().filter(|_| it["type"] == "effort"));
    let is_known = |word: &&Value| Effort::WORDS.iter().any(|known| *word == known);
    let efforts = match efforts {
        Some(words) => {
            // DeepSeek turns its thinking off with a switch, which the effort `none` stands for.
            let off = (preset == "deepseek").then(|| json!("none"));
            Some(Vec::from_iter(off.into_iter().chain(words.iter().filter(is_known).cloned())))
        }
        None => (model["reasoning"] == false).then(Vec::new),
    };
    let max_output = limit("output").filter(|_| preset == "anthropic");
    without_nulls(json!({
        "window": limit("input").or(limit("context")),
        "max_output": max_output.map(|it| it.min(MOST_OUTPUT)),
        "images": inputs.map(|kinds| kinds.contains(&json!("image"))),
        "efforts": efforts,
        "price": price(&model["cost"]),
    }))
}

fn price(cost: &Value) -> Option<Value> {
    let tier = &cost["tiers"][0];
    let factor = |name: &str| {
        let factor = tier[name].as_f64()? / cost[name].as_f64().filter(|rate| *rate > 0.0)?;
        Some((factor * 1000.0).round() / 1000.0)
    };
    let long = || {
        let above = tier["tier"]["size"].as_u64()?;
        let input = factor("input")?;
        let output = factor("output")?;
        Some(json!({"above": above, "input_factor": input, "output_factor": output}))
    };
    Some(without_nulls(json!({
        "input": cost["input"].as_f64()?,
        "output": cost["output"].as_f64()?,
        "cached": cost["cache_read"],
        "cache_write": cost["cache_write"],
        "long": long(),
    })))
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, it| !it.is_null());
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_the_snapshot_can_be_read() {
        let lines = Vec::from_iter(SNAPSHOT.lines().skip(1));
        assert!(lines.len() > 100);
        for line in lines {
            serde_json::from_str::<ModelConfig>(line.split_once('\t').unwrap().1).unwrap();
        }
    }

    #[test]
    fn fuzz_the_catalogue() {
        let tier = json!({"tier": {"size": 200_000}, "input": 6, "output": 22.5});
        let model = json!({
            "tool_call": true,
            "limit": {"context": 200_000, "output": 128_000},
            "modalities": {"input": ["text", "image"]},
            "reasoning_options": [{"type": "effort", "values": ["low", "high"]}],
            "cost": {"input": 3, "output": 15, "cache_read": 0.3, "tiers": [tier]},
        });
        let corpus = [
            json!({"anthropic": {"models": {"claude": model}}}).to_string(),
            json!({"deepseek": {"models": {"a/b": model, "c": {"tool_call": true}}}}).to_string(),
        ];
        assert!(corpus.iter().all(|api| catalog_from(api.as_bytes()).is_ok()));
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let Ok(text) = catalog_from(&case.bytes) else { return };
            let catalog = Catalog::new(None);
            catalog.text.set(Cow::Owned(text.clone())).unwrap();
            for line in text.lines().skip(1) {
                let (model, facts) = line.split_once('\t').unwrap();
                let (provider, name) = model.split_once('/').unwrap();
                let written: ModelConfig = serde_json::from_str(facts).unwrap();
                assert_eq!(catalog.model(provider, name), written);
                assert!(catalog.names(provider).iter().any(|it| it == name));
            }
        });
    }
}
