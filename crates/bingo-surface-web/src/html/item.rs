//! One entry of a transcript. What is folded is fetched when it is opened.

use std::slice;

use bingo_sdk::text::{glimpse, inert};
use bingo_sdk::{
    Answer, Body, InterruptReason, Item, ItemId, ItemStatus, Origin, Part, Preview, SessionId,
    ToolCall, View,
};
use maud::{Markup, html};

use super::fragment::Fragment;
use super::{code, diff, form, markdown, units, view};

/// A longer prompt or view is folded, so that a page stays light.
const LONGEST_UNFOLDED: usize = 12 << 10;

/// The script orders items by it.
pub(crate) fn element_id(item: ItemId) -> String {
    format!("item-{item}")
}

pub(crate) fn fragment(session: SessionId, item: &Item) -> Fragment {
    Fragment::new(element_id(item.id), content(session, item))
}

fn content(session: SessionId, item: &Item) -> Markup {
    let folded = |class: &str, summary: Markup| {
        html! {
            details class={ "step " (class) } data-source={ "/s/" (session) "/item/" (item.id) } {
                summary { (summary) }
                div.unfolded {}
            }
        }
    };
    let remark = |text: &str| html! { p.remark { (inert(text)) } };
    let shown = |name: &str, view: &View| {
        if view.to_string().len() > LONGEST_UNFOLDED {
            folded("", html! { span.subject { (inert(name)) } })
        } else {
            html! { div.report { (view::render(session, view)) } }
        }
    };
    html! {
        @match &item.body {
            Body::User { origin: Origin::System { .. }, .. } => {}
            Body::User { parts, origin: Origin::User { .. } } => {
                @let text = Part::plain_text(parts);
                article.user aria-label="Prompt" {
                    @if text.len() > LONGEST_UNFOLDED {
                        (folded("", html! { span.subject { (glimpse(&text, 200)) } }))
                    } @else {
                        (user_parts(parts))
                    }
                }
            }
            Body::User { parts, .. } => (folded("", labelled("note", &Part::plain_text(parts)))),
            Body::Assistant { text } => div.prose dir="auto" {
                (markdown::render(text, !item.is_open()))
            },
            Body::Reasoning { text } if text.trim().is_empty() => {}
            Body::Reasoning { text } => (folded("", labelled("thinking", text))),
            Body::ToolCall(call) => {
                (folded(item.status.as_str(), call_summary(call, &item.status)))
                @if let Some(progress) = &call.progress {
                    pre.tail { (inert(&last_lines(progress))) }
                }
                @for part in call.output.iter().flat_map(|it| &it.parts) {
                    @if matches!(part, Part::Image { .. }) { (user_parts(slice::from_ref(part))) }
                }
            }
            Body::Action { name, view, .. } => (shown(&format!("/{name}"), view)),
            Body::Rewind { view, redo, .. } => {
                (shown("Rewind", view))
                @if !redo && item.status == ItemStatus::Completed {
                    div.redo { (form::form(session, &[], form::button("redo", "Redo"))) }
                }
            }
            Body::Compaction { error: Some(error), .. } => p.remark.warning { (inert(error)) },
            Body::Compaction { .. } if item.is_open() => (remark("Summarising the history…")),
            Body::Compaction { .. } => (remark("The history was summarised")),
            Body::Interruption { reason: InterruptReason::User } => (remark("Interrupted")),
            Body::Interruption { .. } => (remark("Interrupted, since bingo stopped")),
            Body::Notice { level, text, .. } => p class={ "remark " (level.as_str()) } {
                (inert(text))
            },
            Body::QuestionAnswer(receipt) => @if let Answer::Text { text } = &receipt.answer {
                article.user aria-label="Answer" {
                    div.plain dir="auto" { (inert(text)) }
                }
            },
            _ => {}
        }
    }
}

fn labelled(label: &str, text: &str) -> Markup {
    html! {
        span.tool { (label) }
        span.subject { (glimpse(text, 120)) }
    }
}

fn output_view(call: &ToolCall) -> Option<&View> {
    call.output.as_ref()?.view.as_ref()
}

fn last_lines(text: &str) -> String {
    let lines = Vec::from_iter(text.lines().map(|line| line.rsplit('\r').next().unwrap_or(line)));
    lines[lines.len().saturating_sub(6)..].join("\n")
}

fn call_summary(call: &ToolCall, status: &ItemStatus) -> Markup {
    let outcome = match status {
        _ if call.denial.is_some() => "denied".into(),
        ItemStatus::Completed => {
            call.duration_ms.filter(|ms| *ms >= 1000).map(units::duration).unwrap_or_default()
        }
        status => status.to_string(),
    };
    html! {
        span.tool { (glimpse(&call.name, 64)) }
        span.subject { (glimpse(&call.label().subject, 200)) }
        @if let Some(View::Diff { text }) = output_view(call) { (diff::counts(text)) }
        span.outcome { (outcome) }
    }
}

fn user_parts(parts: &[Part]) -> Markup {
    html! {
        @for part in parts {
            @match part {
                Part::Text { text } => div.plain dir="auto" { (inert(text)) },
                Part::Image { blob, .. } => a href={ "/blob/" (blob) } {
                    img src={ "/blob/" (blob) } alt="An attached image" loading="lazy";
                },
                _ => {}
            }
        }
    }
}

/// What a folded item shows once it is opened.
pub(crate) fn unfolded(session: SessionId, item: &Item) -> Markup {
    html! {
        @match &item.body {
            Body::User { parts, .. } => (user_parts(parts)),
            Body::Reasoning { text } => div.prose.faint dir="auto" {
                (markdown::render(text, true))
            },
            Body::Action { view, .. } | Body::Rewind { view, .. } => (view::render(session, view)),
            Body::ToolCall(call) => (unfolded_call(session, call)),
            _ => {}
        }
    }
}

fn unfolded_call(session: SessionId, call: &ToolCall) -> Markup {
    if let Some(view) = output_view(call) {
        return view::render(session, view);
    }
    html! {
        @match call.label().command() {
            Some(command) => (code::block(command, "bash")),
            None => (view::render(session, &Preview::of_input(&call.name, &call.input).view)),
        }
        @if let Some(output) = &call.output {
            (code::block(&Part::plain_text(&output.parts), ""))
            @if let Some(blob) = &output.blob {
                a href={ "/blob/" (blob) } { "The whole output" }
            }
        }
    }
}
