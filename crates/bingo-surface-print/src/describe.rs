//! An item in words, for a transcript or an export.

use bingo_sdk::{
    Answer, Body, InterruptReason, Item, ItemStatus, Origin, Part, Receipt, Summary, ToolCall,
};

use crate::call::{objections, outcome, rule};
use crate::inert::glimpse;
use crate::progress::notice;

/// A line for each sub-agent that works for `item`.
pub(crate) fn started(item: &Item, children: &[Summary]) -> impl Iterator<Item = String> {
    let own = children.iter().filter(|child| child.parent.is_some_and(|it| it.item == item.id));
    own.map(|child| {
        let name = glimpse(child.title.as_deref().unwrap_or("agent"));
        format!("started {name} in session {}", child.id)
    })
}

pub(crate) fn describe(item: &Item) -> Option<String> {
    let cut = if item.status == ItemStatus::Completed { "" } else { " (cut off)" };
    Some(match &item.body {
        Body::User { parts, origin: Origin::User { .. } } => {
            format!("user: {}", Part::plain_text(parts))
        }
        Body::User { parts, origin } => {
            format!("note from {}: {}", name(origin), abridge(&Part::plain_text(parts)))
        }
        Body::Assistant { text } if !text.is_empty() => format!("assistant{cut}: {text}"),
        Body::Reasoning { text } if !text.is_empty() => format!("thinking{cut}: {}", abridge(text)),
        Body::ToolCall(call) => describe_call(item, call),
        Body::Action { name, view, .. } => format!("command /{name}:\n{view}"),
        Body::Compaction { error: Some(error), .. } => format!("compaction failed: {error}"),
        Body::Rewind { view, redo: true, .. } => format!("command /redo:\n{view}"),
        Body::Rewind { view, .. } => format!("command /rewind:\n{view}"),
        Body::Interruption { reason } => match reason {
            InterruptReason::User => "stopped by the user".into(),
            InterruptReason::Crash => "stopped: the process ended".into(),
            other => format!("stopped: {other}"),
        },
        Body::Notice { level, text, origin, .. } => {
            let from = origin.as_ref().map(|origin| format!(" from {}", name(origin)));
            format!("notice{}: {}", from.unwrap_or_default(), notice(level, text))
        }
        Body::QuestionAnswer(receipt) | Body::PermissionReceipt(receipt) => answered(receipt),
        _ => return None,
    })
}

fn describe_call(item: &Item, call: &ToolCall) -> String {
    let result = call.output.as_ref().map(|output| match &output.view {
        Some(view) => view.to_string(),
        None => Part::plain_text(&output.parts),
    });
    let result = abridge(&result.unwrap_or_default());
    let quoted: String =
        result.lines().map(|line| format!("\n| {line}").trim_end().to_owned()).collect();
    let tool = glimpse(&call.name);
    let subject = abridge(&call.label().subject);
    let by = call.origin.as_ref().map(|by| format!(", run by {}", name(by)));
    let by = by.unwrap_or_default();
    let against: String = objections(call).map(|objection| format!("\n{objection}")).collect();
    format!("tool {tool} {subject} ... {}{by}{against}{quoted}", outcome(item, call))
}

fn answered(Receipt { answer, by, .. }: &Receipt) -> String {
    let by = name(by);
    match answer {
        Answer::AllowOnce => format!("allowed once by {by}"),
        Answer::AllowSession => format!("allowed for the session by {by}"),
        Answer::AllowAlways => format!("allowed for the project by {by}"),
        Answer::Deny { .. } => format!("denied by {by}"),
        Answer::Text { text } => format!("answered by {by}: {text}"),
        _ => format!("answered by {by}"),
    }
}

pub(crate) fn name(origin: &Origin) -> String {
    match origin {
        Origin::User { name, .. }
        | Origin::Agent { name }
        | Origin::Tool { name }
        | Origin::Plugin { name, .. } => glimpse(name),
        Origin::Proactive { name, .. } => rule(name),
        _ => "bingo".into(),
    }
}

/// The head and tail of a long text.
fn abridge(text: &str) -> String {
    const KEPT: usize = 10;

    let lines: Vec<&str> = text.trim_end().lines().collect();
    if lines.len() <= 2 * KEPT + 1 {
        return lines.join("\n");
    }
    let (head, tail) = (&lines[..KEPT], &lines[lines.len() - KEPT..]);
    format!("{}\n[{} more lines]\n{}", head.join("\n"), lines.len() - 2 * KEPT, tail.join("\n"))
}
