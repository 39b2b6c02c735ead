//! Every kind of item.

use bingo_sdk::{
    Answer, Body, InterruptReason, Item, ItemStatus, Level, Origin, Part, Receipt, View,
};
use ratatui::text::{Line, Span};

use super::call::call;
use super::inline::inline;
use super::{Detail, Lines, abridge, aside, beside_branch, branch, count, markdown, marked, view};
use crate::text::{clip, glimpse, inert, wrap};
use crate::theme::{ACCENT, BAD, FAINT, OTHER, PLAIN, STRONG, WARNING};

const PROMPT_LINES: usize = 30;
const NOTE_LINES: usize = 4;

/// No lines at all for what is not worth showing.
pub(crate) fn item(item: &Item, detail: Detail, width: u16) -> Lines {
    match &item.body {
        Body::User { origin: Origin::System { .. }, .. } => Vec::new(),
        Body::User { parts, origin: origin @ Origin::User { .. } } => {
            prompt(parts, origin, detail, width)
        }
        Body::User { parts, origin } => {
            let inner = beside_branch(width);
            let text = Part::plain_text(parts);
            let body = match origin {
                Origin::Agent { .. } => markdown(&text, inner),
                _ => view(&View::text(text), inner),
            };
            let told = matches!(origin, Origin::Proactive { .. } | Origin::Plugin { .. })
                .then_some(" told the model");
            let head = speaker(&(name(origin) + told.unwrap_or_default()), width);
            [vec![head], branch(abridge(body, NOTE_LINES, detail, inner))].concat()
        }
        Body::Assistant { text } => markdown(text, width),
        Body::Reasoning { text } if text.trim().is_empty() => Vec::new(),
        Body::Reasoning { text } => match detail {
            Detail::Compact => vec![thought("Thought", text.trim_start().lines().next(), width)],
            Detail::Full => marked(Span::styled("∴ ", FAINT), text.trim(), FAINT.italic(), width),
        },
        Body::ToolCall(it) => call(item, it, detail, width),
        Body::Action { name, view: shown, .. } => command(name, shown, width),
        Body::Rewind { .. } if item.is_open() => notice(&Level::Info, "Rewinding…", width),
        Body::Rewind { view: shown, redo: true, .. } => command("redo", shown, width),
        Body::Rewind { view: shown, .. } => command("rewind", shown, width),
        Body::Compaction { error: Some(error), .. } => {
            notice(&Level::Warning, &format!("Not compacted: {error}"), width)
        }
        Body::Compaction { .. } => {
            let text = match item.status {
                ItemStatus::Completed => "Compacted the conversation",
                _ if item.is_open() => "Compacting the conversation…",
                _ => "The conversation was not compacted",
            };
            notice(&Level::Info, text, width)
        }
        Body::Interruption { reason } => {
            let text = match reason {
                InterruptReason::Crash => "Interrupted: bingo ended unexpectedly",
                InterruptReason::Shutdown => "Interrupted: bingo was closed",
                _ => "Interrupted",
            };
            marked(Span::styled("■ ", WARNING), text, WARNING, width)
        }
        Body::Notice { level, text, origin: Some(origin), .. } => {
            notice(level, &format!("{}: {text}", name(origin)), width)
        }
        Body::Notice { level, text, .. } => notice(level, text, width),
        Body::QuestionAnswer(it) | Body::PermissionReceipt(it) => receipt(it, detail, width),
        _ => Vec::new(),
    }
}

/// An item of a room, where all that is said has a speaker and is shown whole.
pub(crate) fn post(post: &Item, width: u16) -> Lines {
    let Body::User { parts, origin } = &post.body else {
        return item(post, Detail::Compact, width);
    };
    let text = Part::plain_text(parts);
    match origin {
        Origin::System { .. } => notice(&Level::Info, &text, width),
        Origin::User { .. } => {
            marked(Span::styled("› ", ACCENT), &format!("{}: {text}", name(origin)), STRONG, width)
        }
        _ => [vec![speaker(&name(origin), width)], markdown(&text, width)].concat(),
    }
}

pub(crate) fn notice(level: &Level, text: &str, width: u16) -> Lines {
    match level {
        Level::Error => marked(Span::styled("✗ ", BAD), text, BAD, width),
        Level::Warning => marked(Span::styled("! ", WARNING), text, WARNING, width),
        _ => marked(Span::styled("· ", FAINT), text, PLAIN, width),
    }
}

/// Reasoning that is still coming: its last line, or the last sentences of a long one.
pub(crate) fn thinking(text: &str, width: u16) -> Line<'static> {
    const SEARCHED: usize = 1000;

    let text = text.trim_end();
    let start = text.char_indices().rev().take(SEARCHED).last().map_or(0, |(at, _)| at);
    let line = text[start..].lines().next_back().unwrap_or_default();
    let sentence = line.rsplit(". ").next().filter(|_| line.len() > width.into());
    thought("Thinking", sentence.or(Some(line)), width)
}

fn thought(verb: &str, line: Option<&str>, width: u16) -> Line<'static> {
    let words = inline(&glimpse(line.unwrap_or_default()), PLAIN);
    let words: String = words.iter().map(|span| &*span.content).collect();
    let text =
        if words.is_empty() { format!("∴ {verb}") } else { format!("∴ {verb}: {words}") };
    clip(Span::styled(text, FAINT.italic()).into(), width)
}

/// Text after the first part is what a plugin added, such as a skill.
fn prompt(parts: &[Part], origin: &Origin, detail: Detail, width: u16) -> Lines {
    let mut texts = parts.iter().filter_map(|part| match part {
        Part::Text { text } => Some(text.as_str()),
        _ => None,
    });
    let mut spans = vec![Span::styled("› ", ACCENT)];
    if let Origin::User { remote: true, .. } = origin {
        spans.push(Span::styled(format!("{}: ", name(origin)), OTHER));
    }
    spans.push(Span::styled(inert(texts.next().unwrap_or_default().trim_end()), STRONG));
    let mut lines = abridge(wrap(spans.into(), width, "  "), PROMPT_LINES, detail, width);
    for text in texts {
        lines.extend(match detail {
            Detail::Compact => {
                aside(&format!("{} added", count(text.lines().count(), "line")), width)
            }
            Detail::Full => aside(text, width),
        });
    }
    let images = parts.iter().filter(|part| matches!(part, Part::Image { .. })).count();
    if images > 0 {
        lines.extend(aside(&count(images, "image"), width));
    }
    lines
}

fn command(name: &str, shown: &View, width: u16) -> Lines {
    let head = marked(Span::styled("› ", ACCENT), &format!("/{name}"), STRONG, width);
    let body = match shown {
        View::Diff { .. } | View::Markdown { .. } => view(shown, width),
        _ => branch(view(shown, beside_branch(width))),
    };
    [head, body].concat()
}

/// The call's own result tells of most answers, so only a lasting or a remote one gets a line.
fn receipt(Receipt { answer, by, .. }: &Receipt, detail: Detail, width: u16) -> Lines {
    let (text, lasts) = match answer {
        Answer::AllowOnce => ("Allowed once", false),
        Answer::AllowSession => ("Allowed for this session", true),
        Answer::AllowAlways => ("Allowed always in this project", true),
        Answer::Deny { .. } => ("Declined", false),
        _ => ("Answered", false),
    };
    match by {
        Origin::User { remote: false, .. } if detail == Detail::Compact && !lasts => Vec::new(),
        Origin::User { remote: false, .. } => aside(text, width),
        _ => aside(&format!("{text} by {}", name(by)), width),
    }
}

fn speaker(name: &str, width: u16) -> Line<'static> {
    clip(Span::styled(format!("◆ {name}"), OTHER).into(), width)
}

fn name(origin: &Origin) -> String {
    match origin {
        Origin::User { name, .. }
        | Origin::Agent { name }
        | Origin::Tool { name }
        | Origin::Plugin { name, .. } => glimpse(name),
        Origin::Proactive { name, .. } => format!("rule {}", glimpse(name)),
        _ => "bingo".into(),
    }
}
