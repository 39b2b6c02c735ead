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
    use serde_json::json;

    #[test]
    fn blocks_become_lines_and_spans_run_on() {
        let paragraph = |text| json!({"type": "paragraph", "text": text});
        let link = json!({"type": "url", "text": "this", "url": "https://a.test"});
        let item = json!({"label": "1.", "blocks": [paragraph(json!("one"))]});
        let list = json!({"type": "list", "items": [item]});
        let message = json!({"blocks": [paragraph(json!(["fix ", link])), list]});
        assert_eq!(super::text(&message), "fix this (https://a.test)\none");
    }
}
