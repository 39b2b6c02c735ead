//! The words of a rich message, which has blocks in place of a text.

use serde_json::Value;

/// The fields in which blocks and spans hold text or one another, in reading order.
const NESTED: [&str; 8] =
    ["summary", "text", "expression", "alternative_text", "blocks", "items", "cells", "caption"];

pub(super) fn text(message: &Value) -> String {
    let mut text = String::new();
    write(message, &mut text);
    text.trim().into()
}

fn write(value: &Value, out: &mut String) {
    match value {
        Value::String(text) => out.push_str(text),
        Value::Array(parts) => {
            for part in parts {
                write(part, out);
            }
        }
        _ => {
            for name in NESTED {
                match (name, &value[name]) {
                    ("blocks" | "items" | "cells", Value::Array(lines)) => {
                        for line in lines {
                            write_line(line, out);
                        }
                    }
                    (_, Value::Null) => {}
                    (_, inner) => write(inner, out),
                }
            }
            out.extend(value["url"].as_str().map(|url| format!(" ({url})")));
        }
    }
}

fn write_line(line: &Value, out: &mut String) {
    match line.as_array() {
        Some(cells) => {
            for cell in cells {
                write(cell, out);
                out.push('\t');
            }
        }
        None => write(line, out),
    }
    if !out.ends_with('\n') {
        out.push('\n');
    }
}

#[cfg(test)]
mod tests {
    use bingo_sdk::testing::fuzz;
    use serde_json::{Deserializer, Value, json};

    #[test]
    fn blocks_become_lines_and_spans_run_on() {
        let paragraph = |text| json!({"type": "paragraph", "text": text});
        let link = json!({"type": "url", "text": "this", "url": "https://a.test"});
        let item = json!({"label": "1.", "blocks": [paragraph(json!("one"))]});
        let list = json!({"type": "list", "items": [item]});
        let message = json!({"blocks": [paragraph(json!(["fix ", link])), list]});
        assert_eq!(super::text(&message), "fix this (https://a.test)\none");
    }

    /// The strings that lie under the fields for text, lists and tables.
    fn words(value: &Value) -> Vec<&str> {
        match value {
            Value::String(text) => vec![text.trim()],
            Value::Array(parts) => parts.iter().flat_map(words).collect(),
            _ => {
                let fields = ["text", "blocks", "items", "cells"].map(|name| value.get(name));
                fields.into_iter().flatten().flat_map(words).collect()
            }
        }
    }

    #[test]
    fn fuzz_no_word_is_lost_and_no_block_runs_into_the_next() {
        let link = json!({"type": "url", "text": "this", "url": "https://a.test"});
        let formula = json!({"type": "mathematical_expression", "expression": "a < b"});
        let paragraph = json!({"type": "paragraph", "text": ["fix ", link, " 汉字 ", formula]});
        let list = json!({"type": "list", "items": [{"label": "1.", "blocks": [paragraph]}]});
        let cells = json!([[{"text": "a"}, {"text": "b"}], [{"text": "c\n"}, {}]]);
        let table = json!({"type": "table", "cells": cells, "caption": "Sizes"});
        let details = json!({"type": "details", "summary": "More", "blocks": [list, table]});
        let corpus =
            [paragraph, list, table, details].map(|it| json!({"blocks": [it]}).to_string());
        fuzz(&corpus, |case| {
            let messages = Deserializer::from_slice(&case.bytes).into_iter::<Value>();
            for message in messages.map_while(Result::ok) {
                let text = super::text(&message);
                for word in words(&message) {
                    assert!(text.contains(word), "{word:?} is lost from {text:?}");
                }

                let whole = super::text(&json!({"blocks": ["first", {"text": message}, "last"]}));
                let between = whole.strip_prefix("first").unwrap().strip_suffix("last").unwrap();
                assert!(between.starts_with('\n') && between.ends_with('\n'), "{whole:?}");
                assert_eq!(between.trim(), text);
            }
        });
    }
}
