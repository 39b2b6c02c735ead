//! A reply as it is decoded: the events so far, and what its `Finish` will say.

use bingo_sdk::{
    BlockKind, Code, Error, Finish, FinishReason, Meta, ModelError, ModelEvent, Usage, limits,
};
use serde_json::Value;

use super::author::Author;
use super::{finish_reason, with_calls};
use crate::failure;
use crate::price::Price;

pub(super) struct Reply {
    pub(super) author: Author,
    pub(super) events: Vec<ModelEvent>,
    pub(super) usage: Option<Usage>,
    pub(super) request_id: Option<String>,
    /// Why the model stopped. Without it, the reply was cut.
    pub(super) stop: Option<Finish>,
    /// Some of the text was a refusal, whatever `stop` says.
    pub(super) refused: bool,
    /// The wire's last event has come.
    pub(super) over: bool,
    pub(super) kept: Kept,
    pub(super) searches: Searches,
    price: Option<Price>,
    blocks: u32,
    has_calls: bool,
    /// No delta has come since the last [`ModelEvent::Working`].
    is_work_hidden: bool,
}

impl Reply {
    pub(super) fn new(author: Author, price: Option<Price>) -> Self {
        Self {
            author,
            events: Vec::new(),
            usage: None,
            request_id: None,
            stop: None,
            refused: false,
            over: false,
            kept: Kept::default(),
            searches: Searches::default(),
            price,
            blocks: 0,
            has_calls: false,
            is_work_hidden: false,
        }
    }

    pub(super) fn start(&mut self, kind: BlockKind) -> u32 {
        let block = self.blocks;
        self.blocks += 1;
        self.has_calls |= matches!(kind, BlockKind::ToolInput { .. });
        self.events.push(ModelEvent::Start { block, kind });
        block
    }

    pub(super) fn start_call(&mut self, call_id: &str, name: &str) -> u32 {
        self.start(BlockKind::ToolInput { call_id: call_id.into(), name: name.into() })
    }

    /// Adds to a block. Neighbouring deltas of one network read become one.
    pub(super) fn delta(&mut self, block: u32, more: &str) {
        if more.is_empty() {
            return;
        }
        self.is_work_hidden = false;
        match self.events.last_mut() {
            Some(ModelEvent::Delta { block: last, data }) if *last == block => data.push_str(more),
            _ => self.events.push(ModelEvent::Delta { block, data: more.into() }),
        }
    }

    /// Adds to the block in `slot`, which starts with its first text. So none is empty.
    pub(super) fn write(&mut self, slot: &mut Option<u32>, kind: BlockKind, more: &str) {
        if !more.is_empty() {
            let block = *slot.get_or_insert_with(|| self.start(kind));
            self.delta(block, more);
        }
    }

    /// Ends a block, with the fields that the same model needs handed back.
    pub(super) fn end(&mut self, block: Option<u32>, fields: Option<Value>) {
        let Some(block) = block else { return };
        let meta = fields.map_or_else(Meta::new, |fields| self.author.seal(fields));
        self.events.push(ModelEvent::End { block, meta });
    }

    /// The model has turned to work that it does not show. Saying so twice is no progress.
    pub(super) fn begin_hidden_work(&mut self) {
        if !self.is_work_hidden {
            self.advance_hidden_work();
        }
    }

    /// More has come of what the model does not show.
    pub(super) fn advance_hidden_work(&mut self) {
        self.is_work_hidden = true;
        self.events.push(ModelEvent::Working);
    }

    /// Notes the vendor's word for why the model stopped, unless that means failure.
    pub(super) fn stop_with(&mut self, raw: &str) -> Result<(), ModelError> {
        let reason = finish_reason(raw)?;
        // A `stop` that comes later, as with the usage, does not make a cut reply whole.
        if self.stop.as_ref().is_none_or(|earlier| earlier.reason == FinishReason::Stop) {
            self.stop = Some(Finish::new(reason, failure::tidy(raw, &[])));
        }
        Ok(())
    }

    /// Adds the vendor's words on why the model stopped.
    pub(super) fn explain(&mut self, words: &str) {
        if let Some(stop) = self.stop.as_mut().filter(|_| !words.is_empty()) {
            stop.explanation = Some(failure::tidy(words, &[]));
        }
    }

    pub(super) fn finish(&mut self, mut finish: Finish) {
        finish.reason = if self.refused {
            FinishReason::Refusal
        } else {
            with_calls(finish.reason, self.has_calls)
        };
        let usage = self.usage.map(|usage| {
            let listed = self.price.map(|price| price.micro_dollars(&usage));
            let micro_dollars_saved = self.price.and_then(|price| price.saved_by_the_cache(&usage));
            Usage { micro_dollars: usage.micro_dollars.or(listed), micro_dollars_saved, ..usage }
        });
        let finish = finish.with_usage(usage).with_request_id(self.request_id.take());
        self.events.push(ModelEvent::Finish(finish));
    }
}

/// What the service's own web search did for a reply.
#[derive(Default)]
pub(crate) struct Searches {
    pub(crate) count: u64,
    /// Each page's address and title.
    pub(crate) sources: Vec<(String, String)>,
}

impl Searches {
    const MOST_SOURCES: usize = 50;

    /// One search, and the list of its pages.
    pub(super) fn add(&mut self, pages: &Value) {
        self.count += 1;
        self.cite(pages);
    }

    pub(super) fn cite(&mut self, pages: &Value) {
        for page in pages.as_array().into_iter().flatten() {
            let Some(url) = page["url"].as_str() else { continue };
            if self.sources.len() < Self::MOST_SOURCES && self.sources.iter().all(|it| it.0 != url)
            {
                let title = page["title"].as_str().unwrap_or_default();
                self.sources.push((format!("{url:.1000}"), failure::tidy(title, &[])));
            }
        }
    }
}

/// The size of what a reply holds besides its deltas, which the kernel counts: signatures, ids,
/// names, and blocks that have no text yet. A decoder counts here whatever it keeps.
#[derive(Default)]
pub(super) struct Kept {
    bytes: usize,
    values: usize,
    blocks: usize,
}

impl Kept {
    pub(super) fn text(&mut self, text: &str) {
        self.bytes += text.len();
    }

    pub(super) fn json(&mut self, value: &Value) {
        self.bytes += limits::encoded_len(value);
        self.values += values_in(value);
    }

    pub(super) fn block(&mut self) {
        self.blocks += 1;
    }

    pub(super) fn check(&self) -> Result<(), ModelError> {
        let limit = if self.bytes > limits::MESSAGE {
            format!("{} MiB", limits::MESSAGE >> 20)
        } else if self.values > limits::VALUES {
            format!("{} values", limits::VALUES)
        } else if self.blocks > limits::REPLY_BLOCKS {
            format!("{} blocks", limits::REPLY_BLOCKS)
        } else {
            return Ok(());
        };
        let error = Error::new(Code::Limit, format!("the reply is past the limit of {limit}"));
        Err(error.hint("try again, or use another model").into())
    }
}

fn values_in(value: &Value) -> usize {
    1 + match value {
        Value::Array(list) => list.iter().map(values_in).sum(),
        Value::Object(fields) => fields.values().map(values_in).sum(),
        _ => 0,
    }
}
