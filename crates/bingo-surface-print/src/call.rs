//! A tool call in a line.

use bingo_sdk::{CallKind, Item, ItemStatus, Label, Objection, Part, ToolCall};

use crate::inert::glimpse;

pub(crate) fn headline(tool: &str, label: &Label) -> String {
    format!("{} {}", glimpse(tool), glimpse(&label.subject)).trim_end().into()
}

/// How it ended, and how long it took if that was long.
pub(crate) fn outcome(item: &Item, call: &ToolCall) -> String {
    let word = match &item.status {
        ItemStatus::Pending => "not started",
        ItemStatus::Running => "no result yet",
        ItemStatus::Completed | ItemStatus::Failed if has_failed(item, call) => "failed",
        ItemStatus::Completed => "ok",
        other => other.as_str(),
    };
    match call.duration_ms {
        Some(ms @ 1000..) => format!("{} ({}.{} s)", glimpse(word), ms / 1000, ms % 1000 / 100),
        _ => glimpse(word),
    }
}

/// Why it failed, if it did.
pub(crate) fn complaint(item: &Item, call: &ToolCall) -> Option<String> {
    let output = call.output.as_ref().filter(|_| has_failed(item, call))?;
    let text = Part::plain_text(&output.parts);
    // A command gives its verdict last, and other tools first.
    let is_command = call.label().kind == CallKind::Execute;
    let line = if is_command { text.trim_end().lines().next_back() } else { Some(&*text) };
    line.map(glimpse).filter(|line| !line.is_empty())
}

/// A line for each rule that had something against it.
pub(crate) fn objections(call: &ToolCall) -> impl Iterator<Item = String> {
    call.objections.iter().map(|Objection { gate, denies, reason, .. }| {
        format!("{} {}: {reason}", rule(gate), if *denies { "denied it" } else { "asked first" })
    })
}

pub(crate) fn rule(name: &str) -> String {
    format!("rule {}", glimpse(name))
}

fn has_failed(item: &Item, call: &ToolCall) -> bool {
    let is_error = call.output.as_ref().is_some_and(|output| output.is_error);
    item.status == ItemStatus::Failed || item.status == ItemStatus::Completed && is_error
}
