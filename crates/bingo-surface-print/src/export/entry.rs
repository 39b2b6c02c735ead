//! What an export says, in no format yet.

use bingo_sdk::{
    BlobId, Body, Event, Frame, Item, ItemStatus, Origin, Part, QueueEntry, Summary, ToolCall, View,
};

use crate::call::{headline, objections, outcome};
use crate::describe::{describe, name, started};
use crate::progress::remark;

pub(super) struct Entry {
    pub(super) kind: Kind,
    pub(super) label: String,
    pub(super) blocks: Vec<Block>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Turn,
    User,
    Assistant,
    /// Reasoning, a note or a summary, which most readers skip.
    Aside,
    Call,
    FailedCall,
    Command,
    /// Something that happened to the session.
    Remark,
}

pub(super) enum Block {
    Plain(String),
    Markdown(String),
    Code(String),
    Diff(String),
    Table { header: Vec<String>, rows: Vec<Vec<String>> },
    Image(BlobId),
}

impl Entry {
    fn new(kind: Kind, label: impl Into<String>, blocks: impl Into<Vec<Block>>) -> Self {
        Self { kind, label: label.into(), blocks: blocks.into() }
    }

    /// What `frame` says, if the document shows it. A session with no model is a room.
    pub(super) fn of(frame: &Frame, has_model: bool, children: &[Summary]) -> Option<Self> {
        match &frame.event {
            Event::TurnStarted { .. } => {
                Some(Self::new(Kind::Turn, frame.ts.strftime("%F %R UTC").to_string(), []))
            }
            Event::TurnCompleted { status, .. } => {
                Some(Self::new(Kind::Remark, remark(status)?, []))
            }
            Event::Compacted { summary, tokens_before, tokens_after, .. } => {
                let label = format!("Compacted from {tokens_before} to {tokens_after} tokens");
                Some(Self::new(Kind::Aside, label, [Block::Markdown(summary.clone())]))
            }
            event => {
                let item = event.item()?;
                let mut entry = Self::of_item(item, !has_model && item.turn.is_none())?;
                entry.blocks.extend(started(item, children).map(Block::Plain));
                Some(entry)
            }
        }
    }

    pub(super) fn queued(waiting: &QueueEntry) -> Self {
        Self::new(Kind::User, "Queued", parts(&waiting.input.to_parts(), Block::Plain))
    }

    fn of_item(item: &Item, is_room: bool) -> Option<Self> {
        let cut = if item.status == ItemStatus::Completed { "" } else { " (cut off)" };
        let prose = |text: &str| [Block::Markdown(text.into())];
        Some(match &item.body {
            Body::User { parts: said, origin } if is_room => Self::new(
                Kind::User,
                format!("Post from {}", name(origin)),
                parts(said, Block::Plain),
            ),
            Body::User { parts: said, origin: Origin::User { .. } } => {
                Self::new(Kind::User, "User", parts(said, Block::Plain))
            }
            Body::User { parts: said, origin } => {
                let label = format!("Note from {}", name(origin));
                Self::new(Kind::Aside, label, parts(said, Block::Plain))
            }
            Body::Assistant { text } if !text.is_empty() => {
                Self::new(Kind::Assistant, format!("Assistant{cut}"), prose(text))
            }
            Body::Reasoning { text } if !text.is_empty() => {
                Self::new(Kind::Aside, format!("Thinking{cut}"), prose(text))
            }
            Body::ToolCall(call) => Self::of_call(item, call),
            Body::Action { name, view, .. } => {
                Self::new(Kind::Command, format!("/{name}"), [view.into()])
            }
            Body::Rewind { view, redo: true, .. } => {
                Self::new(Kind::Command, "/redo", [view.into()])
            }
            Body::Rewind { view, .. } => Self::new(Kind::Command, "/rewind", [view.into()]),
            _ => Self::new(Kind::Remark, describe(item)?, []),
        })
    }

    fn of_call(item: &Item, call: &ToolCall) -> Self {
        let by = call.origin.as_ref().map(|by| format!(" · run by {}", name(by)));
        let what = headline(&call.name, &call.label());
        let how = outcome(item, call);
        let input = match call.input.as_object() {
            Some(fields) if fields.len() > 1 => format!("{:#}", call.input),
            _ => call.label().subject.clone(),
        };
        let mut blocks = Vec::new();
        if !what.ends_with(&input) {
            blocks.push(Block::Code(input));
        }
        blocks.extend(objections(call).map(Block::Plain));
        if let Some(output) = &call.output {
            blocks.extend(output.view.iter().map(Block::from));
            let mut result = parts(&output.parts, Block::Code);
            result.retain(|block| output.view.is_none() || matches!(block, Block::Image(_)));
            blocks.extend(result);
        }
        let has_failed = call.output.as_ref().is_some_and(|output| output.is_error);
        let kind = if has_failed { Kind::FailedCall } else { Kind::Call };
        Self::new(kind, format!("{what} · {how}{}", by.unwrap_or_default()), blocks)
    }
}

fn parts(parts: &[Part], text_as: fn(String) -> Block) -> Vec<Block> {
    let block = |part: &Part| match part {
        Part::Text { text } if !text.trim().is_empty() => Some(text_as(text.clone())),
        Part::Image { blob, .. } => Some(Block::Image(blob.clone())),
        _ => None,
    };
    parts.iter().filter_map(block).collect()
}

impl From<&View> for Block {
    fn from(view: &View) -> Self {
        match view.clone() {
            View::Markdown { text } => Self::Markdown(text),
            View::Diff { text } => Self::Diff(text),
            View::Table { header, rows } => Self::Table { header, rows },
            other => Self::Code(other.to_string()),
        }
    }
}
