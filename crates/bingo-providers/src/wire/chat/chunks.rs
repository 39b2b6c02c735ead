use bingo_sdk::{BlockKind, ModelError, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use super::calls::{Calls, Fragment};
use super::think::ThinkTags;
use crate::failure;
use crate::wire::reply::Kept;
use crate::wire::{Decoder, Reply, count, finish_reason, parse, text};

/// The fields of a reasoning detail that are not labels.
const CONTENT: [&str; 4] = ["text", "summary", "data", "signature"];

#[derive(Default)]
pub(in crate::wire) struct Chunks {
    reports_cost: bool,
    text: Option<u32>,
    reasoning: Option<u32>,
    /// The field that the reasoning comes in, and must go back in.
    reasoning_field: &'static str,
    /// OpenRouter's copy of the reasoning, with its signatures.
    details: Vec<Value>,
    calls: Calls,
    tags: ThinkTags,
}

/// A field that few chunks have. It is boxed to keep the structs small, as each delta parses one.
type Rare = Option<Box<Value>>;

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Rare,
    x_groq: Rare,
    error: Rare,
}

#[derive(Default, Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
    /// The word of the vendor behind OpenRouter, which may tell of a failure that `stop` hides.
    native_finish_reason: Rare,
    error: Rare,
}

#[derive(Deserialize)]
struct Delta {
    /// A string, or Mistral's list of parts.
    #[serde(default)]
    content: Value,
    refusal: Rare,
    reasoning_content: Rare,
    reasoning: Rare,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<Fragment>>,
}

impl Decoder for Chunks {
    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<(), ModelError> {
        let chunk: Chunk = parse(data)?;
        let choice = chunk.choices.into_iter().flatten().next().unwrap_or_default();
        if let Some(error) = chunk.error.or(choice.error) {
            return Err(failure::from_event(&error));
        }
        if let Some(delta) = choice.delta {
            self.delta(delta, reply)?;
        }
        let counts = [chunk.usage.as_deref(), chunk.x_groq.as_ref().map(|groq| &groq["usage"])];
        let counts = counts.into_iter().flatten().find(|counts| counts.is_object());
        if let Some(usage) = counts.map(|counts| self.usage(counts)).filter(|u| u.total() > 0) {
            reply.usage = Some(usage);
        }
        if let Some(native) = choice.native_finish_reason {
            finish_reason(text(&native))?;
        }
        match choice.finish_reason.as_deref() {
            None | Some("") => Ok(()),
            Some(reason) => reply.stop_with(reason),
        }
    }

    /// A signature may come last of all, so the details go with a block that is still open.
    fn close(&mut self, reply: &mut Reply) {
        self.end_tags(reply);
        self.end_reasoning(reply);
        let details = std::mem::take(&mut self.details);
        let details = (!details.is_empty()).then(|| json!({"reasoning_details": details}));
        let mut details = details.map(|fields| reply.author.bind(fields));
        self.calls.end(&mut details, reply);
        reply.end(self.text.take(), details);
    }
}

impl Chunks {
    pub(in crate::wire) fn new(reports_cost: bool) -> Self {
        Self { reports_cost, ..Self::default() }
    }

    fn delta(&mut self, delta: Delta, reply: &mut Reply) -> Result<(), ModelError> {
        let details = delta.reasoning_details.unwrap_or_default();
        let is_shown = [&delta.reasoning, &delta.reasoning_content]
            .into_iter()
            .flatten()
            .any(|reasoning| !text(reasoning).is_empty());
        if !is_shown && details.iter().any(has_content) {
            reply.advance_hidden_work();
        }
        for detail in details {
            self.add_detail(detail, &mut reply.kept);
        }
        // Some servers send the same text under both names.
        match delta.reasoning_content.as_deref().map_or("", text) {
            "" => self.think("reasoning", delta.reasoning.as_deref().map_or("", text), reply),
            more => self.think("reasoning_content", more, reply),
        }
        match text(&delta.content) {
            more if self.tags.is_past() || more.is_empty() => self.say(more, reply),
            more => {
                let split = self.tags.feed(more);
                self.think_and_say(split, reply);
            }
        }
        for part in delta.content.as_array().into_iter().flatten() {
            for thought in part["thinking"].as_array().into_iter().flatten() {
                self.think("thinking", text(&thought["text"]), reply);
            }
            self.say(text(&part["text"]), reply);
        }
        let refusal = delta.refusal.as_deref().map_or("", text);
        reply.refused |= !refusal.is_empty();
        self.say(refusal, reply);
        for fragment in delta.tool_calls.into_iter().flatten() {
            self.end_tags(reply);
            self.end_reasoning(reply);
            reply.end(self.text.take(), None);
            self.calls.add(fragment, reply);
            // One chunk may open any number of calls, and each is searched for among the others.
            reply.kept.check()?;
        }
        Ok(())
    }

    fn think(&mut self, field: &'static str, more: &str, reply: &mut Reply) {
        if !more.is_empty() {
            self.reasoning_field = field;
            reply.write(&mut self.reasoning, BlockKind::Reasoning, more);
        }
    }

    /// No server wants such reasoning back, so its field is one that no request has.
    fn think_and_say(&mut self, (reasoning, answer): (String, String), reply: &mut Reply) {
        self.think("content", &reasoning, reply);
        self.say(&answer, reply);
    }

    fn end_tags(&mut self, reply: &mut Reply) {
        let rest = self.tags.end();
        self.think_and_say(rest, reply);
    }

    fn say(&mut self, more: &str, reply: &mut Reply) {
        if !more.is_empty() {
            self.end_reasoning(reply);
            reply.write(&mut self.text, BlockKind::Text, more);
        }
    }

    fn end_reasoning(&mut self, reply: &mut Reply) {
        if let Some(block) = self.reasoning.take() {
            let fields = self.details.is_empty().then(|| json!({"field": self.reasoning_field}));
            reply.end(Some(block), fields);
        }
    }

    /// Joins the fragments of one detail: its text runs on, and other fields fill in.
    fn add_detail(&mut self, detail: Value, kept: &mut Kept) {
        let continues = |last: &&mut Value| {
            ["type", "index"].iter().all(|name| last[name] == detail[name])
                && detail["type"] != "reasoning.encrypted"
                && (text(&last["signature"]).is_empty() || text(&detail["text"]).is_empty())
        };
        let last = self.details.last_mut().filter(continues);
        let (Some(last), Some(fields)) = (last, detail.as_object()) else {
            kept.json(&detail);
            if detail.is_object() {
                self.details.push(detail);
            }
            return;
        };
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            if last.get(name).is_none() {
                kept.text(name);
                kept.json(&Value::Null);
            }
            match (&mut last[name], name.as_str()) {
                (Value::String(all), "text" | "summary") => {
                    kept.text(text(value));
                    all.push_str(text(value));
                }
                // Every fragment repeats its labels, which add nothing.
                (slot, name) if slot == value && !CONTENT.contains(&name) => {}
                (slot, _) if *value != "" => {
                    kept.json(value);
                    *slot = value.clone();
                }
                _ => {}
            }
        }
    }

    fn usage(&self, counts: &Value) -> Usage {
        let input = count(&counts["prompt_tokens"]);
        let details = &counts["prompt_tokens_details"];
        // xAI leaves reasoning out of the completion, but not out of the total.
        let rest = count(&counts["total_tokens"]).saturating_sub(input);
        let dollars = counts["cost"].as_f64().filter(|_| self.reports_cost);
        Usage {
            input,
            output: count(&counts["completion_tokens"]).max(rest),
            cached: count(&details["cached_tokens"]).max(count(&counts["prompt_cache_hit_tokens"])),
            cache_write: count(&details["cache_write_tokens"]),
            reasoning: count(&counts["completion_tokens_details"]["reasoning_tokens"]),
            micro_dollars_saved: None,
            micro_dollars: dollars.map(|dollars| (dollars * 1e6).round() as u64),
        }
    }
}

fn has_content(detail: &Value) -> bool {
    CONTENT.iter().any(|name| !text(&detail[name]).is_empty())
}
