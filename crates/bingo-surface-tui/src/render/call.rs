//! A tool call: one line, and a little of what came of it.

use bingo_sdk::{
    Body, CallKind, Effect, Item, ItemStatus, Objection, Origin, Part, SessionState, ToolCall,
    ToolOutput, View,
};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::diff::{self, Kind};
use super::{Detail, Lines, abridge, beside_branch, branch, count, left_out, marked, view};
use crate::text::{clip, glimpse, inert, line_width, wrap};
use crate::theme::{ACCENT, BAD, FAINT, GOOD, OTHER, PLAIN, STRONG, WARNING};

const RESULT_LINES: usize = 4;
const VIEW_LINES: usize = 10;
const DIFF_LINES: usize = 20;
/// Who runs a command by hand wants to read its output.
const OWN_COMMAND_LINES: usize = 100;

pub(crate) fn headline(call: &ToolCall) -> String {
    format!("{} {}", glimpse(&call.name), glimpse(&call.label().subject)).trim_end().into()
}

pub(super) fn call(item: &Item, call: &ToolCall, detail: Detail, width: u16) -> Lines {
    let inner = beside_branch(width);
    let mut under: Lines = call.objections.iter().flat_map(|it| objection(it, inner)).collect();
    let mut size = None;
    let mut unindented = Vec::new();
    let is_compact = detail == Detail::Compact;
    match &call.output {
        None => under.extend(output(call.progress.as_deref().unwrap_or_default(), FAINT)),
        // The rule's own words are above.
        Some(_) if is_compact && call.objections.iter().any(|it| it.denies) => {}
        Some(ToolOutput { view: Some(View::Diff { text }), .. }) => {
            let lines = || diff::classify(text);
            let total = |kind| lines().filter(|line| line.0 == kind).count();
            size = Some(format!("+{} -{}", total(Kind::Added), total(Kind::Removed)));
            // The call's line names the file, if there is only one.
            let is_named =
                total(Kind::File) == 2 && !is_command(call) && !call.label().subject.is_empty();
            let shown = diff::paint(lines().filter(|line| !(is_named && line.0 == Kind::File)));
            unindented = abridge(shown, DIFF_LINES, detail, width);
            if is_compact {
                let longest = width.saturating_mul(3);
                let fit = |line| {
                    if line_width(&line) > longest.into() { clip(line, longest) } else { line }
                };
                unindented = unindented.into_iter().map(fit).collect();
            }
        }
        Some(ToolOutput { view: Some(shown), .. }) => {
            under.extend(abridge(view(shown, inner), VIEW_LINES, detail, inner));
        }
        Some(ToolOutput { parts, is_error, .. }) => {
            let text = Part::plain_text(parts);
            let only_looks = |it: &Effect| matches!(it, Effect::Read { .. } | Effect::Fetch { .. });
            let looked = !call.effects.is_empty() && call.effects.iter().all(only_looks);
            let lines = text.lines().count();
            if !is_compact {
                unindented = output(&text, PLAIN).collect();
            } else if looked && !is_error && !is_command(call) && lines > 1 {
                size = Some(count(lines, "line"));
            } else {
                under.extend(excerpt(call, &text, *is_error, inner));
            }
        }
    }
    let mut lines = vec![first_line(item, call, size, width)];
    if !is_compact {
        lines.extend(arguments(call, &lines[0], width));
    }
    [lines, branch(under), unindented].concat()
}

/// An open call, with at most `rows` of what it prints or of what its `children` do.
pub(crate) fn running(item: &Item, children: &[&SessionState], rows: usize, width: u16) -> Lines {
    let Some(call) = item.call() else { return Vec::new() };
    let printed = output(call.progress.as_deref().unwrap_or_default(), FAINT);
    let mut tail: Lines = if children.is_empty() {
        printed.rev().take(rows).collect()
    } else {
        let latest = children.iter().rev().take(rows);
        latest.map(|it| Span::styled(activity(it), FAINT).into()).collect()
    };
    tail.reverse();
    let tail = branch(tail).into_iter().map(|line| clip(line, width));
    [first_line(item, call, None, width)].into_iter().chain(tail).collect()
}

/// What a working session is doing, in a few words.
fn activity(session: &SessionState) -> String {
    const RECENT: usize = 32;

    let recent = || session.items.iter().rev().take(RECENT);
    let latest = recent().find(|item| item.status == ItemStatus::Running).or(recent().next());
    match latest.map(|item| &item.body) {
        Some(Body::ToolCall(call)) => headline(call),
        Some(Body::Assistant { .. }) => "writing".into(),
        Some(Body::Compaction { .. }) => "compacting".into(),
        _ => "thinking".into(),
    }
}

/// The subject gives way, so that the outcome is always seen.
fn first_line(item: &Item, call: &ToolCall, size: Option<String>, width: u16) -> Line<'static> {
    let is_error = call.output.as_ref().is_some_and(|output| output.is_error);
    let (style, word) = match &item.status {
        ItemStatus::Pending => (FAINT, Some("waiting")),
        ItemStatus::Running => (ACCENT, Some("running")),
        ItemStatus::Interrupted => (WARNING, Some("interrupted")),
        _ if call.denial.is_some() || call.objections.iter().any(|it| it.denies) => {
            (BAD, Some("denied"))
        }
        ItemStatus::Completed if !is_error => (GOOD, None),
        _ => (BAD, Some("failed")),
    };
    let by = match &call.origin {
        Some(Origin::Proactive { name, .. }) => Some(format!("rule {}", glimpse(name))),
        Some(Origin::Plugin { name, .. }) => Some(glimpse(name)),
        _ => None,
    };
    let word = word.map(|word| Span::styled(format!(" · {word}"), style));
    let facts = [by, size, call.duration_ms.and_then(duration)].into_iter().flatten();
    let facts = facts.map(|fact| Span::styled(format!(" · {fact}"), FAINT));
    let end = Line::from_iter(word.into_iter().chain(facts));
    let subject = format!(" {}", glimpse(&call.label().subject));
    let start = Line::from(vec![
        Span::styled("● ", style),
        Span::styled(glimpse(&call.name), STRONG),
        Span::raw(subject.trim_end().to_owned()),
    ]);
    let room = usize::from(width).saturating_sub(line_width(&end)).max(12);
    clip(Line::from_iter(clip(start, room as u16).into_iter().chain(end)), width)
}

fn duration(ms: u64) -> Option<String> {
    match ms {
        ..100 => None,
        100..60_000 => Some(format!("{}.{}s", ms / 1000, ms % 1000 / 100)),
        _ => Some(format!("{}m {}s", ms / 60_000, ms % 60_000 / 1000)),
    }
}

/// Each argument that neither the first line nor a diff shows whole.
fn arguments(call: &ToolCall, first: &Line, width: u16) -> Lines {
    let has_diff = matches!(&call.output, Some(ToolOutput { view: Some(View::Diff { .. }), .. }));
    let first = first.to_string();
    let subject = call.label().subject.clone();
    let named = call.input.as_object().into_iter().flatten().map(|(name, it)| (&**name, it));
    let all = named.chain(call.input.is_string().then_some(("input", &call.input)));
    all.flat_map(|(name, value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        let is_shown = if text == subject { first.contains(&text) } else { has_diff };
        let spans =
            vec![Span::styled(format!("  {}: ", glimpse(name)), FAINT), Span::raw(inert(&text))];
        if is_shown { Vec::new() } else { wrap(spans.into(), width, "    ") }
    })
    .collect()
}

fn objection(Objection { gate, denies, reason, .. }: &Objection, width: u16) -> Lines {
    let verdict = if *denies { "denied it" } else { "asked first" };
    marked(Span::raw(""), &format!("rule {gate} {verdict}: {reason}"), OTHER, width)
}

fn is_command(call: &ToolCall) -> bool {
    call.label().kind == CallKind::Execute
}

/// A command gives its verdict last, and other tools first.
fn excerpt(call: &ToolCall, text: &str, is_error: bool, width: u16) -> Lines {
    let is_own = is_command(call) && matches!(call.origin, Some(Origin::User { .. }));
    let (kept, style) = if is_own { (OWN_COMMAND_LINES, PLAIN) } else { (RESULT_LINES, FAINT) };
    let all = trimmed(text).lines().count();
    let hidden = if all > kept + 1 { all - kept } else { 0 };
    let skipped = if is_command(call) { hidden } else { 0 };
    let shown = trimmed(text).lines().skip(skipped).take(all - hidden);
    // A complaint of a line or two is worth reading to its end.
    let is_wrapped = is_own || all <= 2;
    let fit = |line: Line<'static>| {
        if is_wrapped {
            abridge(wrap(line, width, ""), kept, Detail::Compact, width)
        } else {
            vec![clip(line, width)]
        }
    };
    let style = if is_error && all <= 2 { PLAIN } else { style };
    let mut lines: Lines = shown.flat_map(|line| fit(output_line(line, style))).collect();
    if hidden > 0 {
        // Beside a blob, `text` lacks its middle, so a count of its lines would be wrong.
        let hint = if call.output.as_ref().is_some_and(|output| output.blob.is_some()) {
            clip(Span::styled("… much more (Ctrl-O)", FAINT).into(), width)
        } else {
            left_out(hidden, width)
        };
        lines.insert(if skipped > 0 { 0 } else { lines.len() }, hint);
    }
    lines
}

fn trimmed(text: &str) -> &str {
    text.trim_end().trim_start_matches(['\r', '\n'])
}

fn output(text: &str, style: Style) -> impl DoubleEndedIterator<Item = Line<'static>> {
    trimmed(text).lines().map(move |line| output_line(line, style))
}

/// One line of an output that is shown in full.
pub(crate) fn printed(line: &str) -> Line<'static> {
    output_line(line, PLAIN)
}

/// A line that a program printed, without its colours and the earlier states of a progress bar.
fn output_line(line: &str, style: Style) -> Line<'static> {
    let line = line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default();
    let mut pieces = line.split('\x1b');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_parameter = |c: char| c.is_ascii_digit() || c == ';' || c == ':';
        let command = piece.strip_prefix('[').map(|it| it.trim_start_matches(is_parameter));
        // grep follows each colour with "erase to the end", and tput resets the character set.
        match command.and_then(|it| it.strip_prefix(['m', 'K'])).or(piece.strip_prefix("(B")) {
            Some(rest) => text.push_str(rest),
            None => text.extend(["\x1b", piece]),
        }
    }
    Span::styled(inert(&text), style).into()
}
