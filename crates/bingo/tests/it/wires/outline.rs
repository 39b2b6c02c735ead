//! Reads a request's history in one form for all wires, and holds it to what services accept.

use std::collections::HashSet;

use serde_json::Value;

use crate::support::server::Request;

/// One line for each block, such as `user: go` or `call: read {}`, without the system prompt.
#[track_caller]
pub(super) fn outline(request: &Request) -> Vec<String> {
    let mut outline = Outline::default();
    history(request).iter().for_each(|entry| outline.entry(entry));
    let Outline { lines, unanswered, .. } = outline;
    assert!(unanswered.is_empty(), "a call has no result: {lines:?}");
    assert!(lines[0].starts_with("user"), "the user does not begin: {lines:?}");
    assert!(!lines[lines.len() - 1].starts_with("assistant"), "the model ends: {lines:?}");
    lines
}

pub(super) fn history(request: &Request) -> &[Value] {
    list(request.body.get("messages").unwrap_or(&request.body["input"]))
}

#[derive(Default)]
struct Outline {
    lines: Vec<String>,
    ids: HashSet<String>,
    unanswered: HashSet<String>,
}

impl Outline {
    fn entry(&mut self, entry: &Value) {
        match entry["role"].as_str() {
            None => self.block("", entry),
            Some("system") => assert!(self.lines.is_empty(), "a system message is not first"),
            Some("tool") => self.result(&entry["tool_call_id"], &entry["content"]),
            Some(role) => {
                if let Some(thought) = entry["reasoning_content"].as_str() {
                    self.lines.push(format!("thought: {thought}"));
                }
                let calls = list(&entry["tool_calls"]);
                if calls.is_empty() || !entry["content"].is_null() {
                    self.content(role, &entry["content"]);
                }
                for call in calls {
                    let function = &call["function"];
                    self.call(&call["id"], &function["name"], text(&function["arguments"]));
                }
            }
        }
    }

    fn content(&mut self, role: &str, content: &Value) {
        if let Some(said) = content.as_str() {
            assert!(!said.trim().is_empty(), "a blank text follows {:?}", self.lines);
            assert!(role != "user" || self.unanswered.is_empty(), "{said:?} precedes a result");
            return self.lines.push(format!("{role}: {said}"));
        }
        assert!(!list(content).is_empty(), "an empty message follows {:?}", self.lines);
        list(content).iter().for_each(|block| self.block(role, block));
    }

    fn block(&mut self, role: &str, block: &Value) {
        let field = |pointer| text(block.pointer(pointer).unwrap());
        let line = match field("/type") {
            "text" | "input_text" | "output_text" => return self.content(role, &block["text"]),
            "tool_use" => {
                return self.call(&block["id"], &block["name"], &block["input"].to_string());
            }
            "function_call" => {
                return self.call(&block["call_id"], &block["name"], field("/arguments"));
            }
            "tool_result" => return self.result(&block["tool_use_id"], &block["content"]),
            "function_call_output" => return self.result(&block["call_id"], &block["output"]),
            "thinking" => format!("thought: {}{}", field("/thinking"), field("/signature")),
            "reasoning" => {
                format!("thought: {}{}", field("/summary/0/text"), field("/encrypted_content"))
            }
            "image" => {
                let (media_type, data) = (field("/source/media_type"), field("/source/data"));
                format!("image: data:{media_type};base64,{data}")
            }
            "input_image" => format!("image: {}", field("/image_url")),
            "image_url" => format!("image: {}", field("/image_url/url")),
            _ => panic!("an unknown block: {block}"),
        };
        self.lines.push(line);
    }

    fn call(&mut self, id: &Value, name: &Value, input: &str) {
        let (id, name) = (text(id), text(name));
        for word in [id, name] {
            let plain = word.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c));
            assert!(plain && (1..=40).contains(&word.len()), "{word:?} is no id or name");
        }
        assert!(self.ids.insert(id.into()), "the id {id} is used twice");
        assert!(serde_json::from_str::<Value>(input).unwrap().is_object(), "{input}");
        self.unanswered.insert(id.into());
        self.lines.push(format!("call: {name} {input}"));
    }

    fn result(&mut self, id: &Value, content: &Value) {
        assert!(self.unanswered.remove(text(id)), "the result {id} has no call");
        self.content("result", content);
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}
