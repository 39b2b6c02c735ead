//! Holding the answer to one prompt to a JSON Schema.

use bingo_sdk::IntentId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const PLUGIN: &str = "schema";
pub const KIND: &str = "answer";

/// The extension that a client stores before it submits the prompt.
#[derive(Serialize, Deserialize)]
pub struct Demand {
    pub schema: Value,
    pub prompt: IntentId,
    /// The answers in a row that did not fit.
    #[serde(default)]
    pub mismatches: u32,
}

/// What the model is told.
pub fn instruction(schema: &Value) -> String {
    format!(
        "Your final answer must be one JSON value, with no other text, that fits this \
         JSON Schema:\n{schema}"
    )
}

/// The JSON that an answer consists of. Models often put it in a code block.
pub fn parse(answer: &str) -> serde_json::Result<Value> {
    let answer = answer.trim();
    let fenced = answer.strip_prefix("```").and_then(|it| it.strip_suffix("```")?.split_once('\n'));
    serde_json::from_str(fenced.map_or(answer, |(_language, json)| json))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_answers() {
        let corpus = [
            r#"{"name":"é","tags":["a",1.5,null],"code":"``"}"#,
            "```json\n{\"ok\": true}\n```\n",
            "```\r\n[1, 2]\r\n```",
        ];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let text = case.text();
            // Whatever was read, or else the text as a string, reads the same in every form.
            let value = parse(&text).unwrap_or_else(|_| Value::String(text.to_string()));
            for answer in [format!(" {value}\n"), format!("```json\n{value}\n```\n")] {
                assert_eq!(parse(&answer).unwrap(), value);
            }
        });
    }
}
