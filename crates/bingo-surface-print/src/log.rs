//! A stored session as a transcript, or as its frames.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use bingo_sdk::{
    Answer, Body, Event, Frame, InterruptReason, Item, ItemId, ItemStatus, Origin, Outline, Part,
    QueueEntry, Receipt, Result, SessionConfig, Summary, ToolCall, TurnStatus, Usage,
};
use futures::{FutureExt, Stream, StreamExt};
use serde_json::Value;
use tokio::io::AsyncWrite;

use crate::call::{objections, outcome, rule, subject};
use crate::inert::{glimpse, hanging, inert_json};
use crate::output::{Format, Output};
use crate::progress::{notice, remark, retry};

/// Writes `frames` as they come. If they end in an error, it returns that after writing all
/// that came before. A reader that closes the pipe early is no error.
/// `children` are the sub-agents to name beside the calls that started them.
pub async fn log(
    frames: impl Stream<Item = Result<Frame>>,
    children: &[Summary],
    format: Format,
    stdout: impl AsyncWrite,
) -> Result<()> {
    let (mut frames, stdout) = (pin!(frames), pin!(stdout));
    let mut stdout = Output::new(stdout);
    let mut transcript = Transcript { children, ..Transcript::default() };
    let mut damage = None;
    while damage.is_none() && !stdout.has_failed() {
        let next = match frames.next().now_or_never() {
            Some(next) => next,
            None => {
                stdout.flush().await;
                frames.next().await
            }
        };
        let Some(frame) = next else { break };
        match (frame, format) {
            (Ok(frame), Format::Json) => stdout.write_frame(&frame).await,
            (Ok(frame), Format::Text) => stdout.write(&transcript.step(&frame)).await,
            (Err(error), _) => damage = Some(error),
        }
    }
    stdout.write(&transcript.finish()).await;
    stdout.flush().await;
    damage.or(stdout.error()).map_or(Ok(()), Err)
}

/// `value` as one line of JSON, with no character in it that a terminal would obey.
pub fn json_line(value: &Value) -> String {
    inert_json(value.to_string())
}

#[derive(Default)]
struct Transcript<'a> {
    children: &'a [Summary],
    /// A session without one is a room.
    has_model: bool,
    outline: Outline,
    has_heading: bool,
    /// Finished items that a retry may yet drop.
    held: Vec<Arc<Item>>,
    open: BTreeMap<ItemId, Arc<Item>>,
    queue: Vec<QueueEntry>,
}

impl Transcript<'_> {
    fn step(&mut self, frame: &Frame) -> String {
        let turns_before = self.outline.turns().len();
        self.outline.apply(&frame.event);
        let entry = match &frame.event {
            Event::SessionUpdated { summary, .. } if !self.has_heading => {
                self.has_heading = true;
                Some(format!("session {} in {}", summary.id, summary.cwd.display()))
            }
            Event::ConfigChanged { config } => {
                self.has_model |= config.model.is_some();
                settings(config)
            }
            Event::TurnStarted { .. } => {
                self.has_model = true;
                return format!("{}\n--- {:.0}\n", self.release(), frame.ts);
            }
            Event::ItemStarted { item } | Event::ItemUpdated { item } => {
                self.open.insert(item.id, item.clone());
                None
            }
            Event::ItemCompleted { item } => {
                self.open.remove(&item.id);
                if matches!(item.body, Body::Assistant { .. } | Body::Reasoning { .. }) {
                    self.held.push(item.clone());
                    return String::new();
                }
                self.describe(item)
            }
            Event::TurnRetrying { attempt, delay_ms, dropped, reason, .. } => {
                self.held.retain(|item| !dropped.contains(&item.id));
                self.open.retain(|id, _| !dropped.contains(id));
                Some(retry(*attempt, *delay_ms, reason))
            }
            Event::TurnCompleted { usage, status, .. } => Some(closing(status, usage)),
            Event::QueueChanged { joined, left } => {
                self.queue.retain(|entry| !left.contains(&entry.intent));
                self.queue.extend_from_slice(joined);
                None
            }
            Event::Compacted { summary, tokens_before, tokens_after, .. } => {
                Some(format!("compacted from {tokens_before} to {tokens_after} tokens:\n{summary}"))
            }
            Event::Rewound { .. } => Some(match turns_before - self.outline.turns().len() {
                1 => "rewound: the last turn no longer counts".into(),
                turns => format!("rewound: the last {turns} turns no longer count"),
            }),
            _ => None,
        };
        entry.map_or_else(String::new, |entry| self.release() + &line(entry))
    }

    fn describe(&self, item: &Item) -> Option<String> {
        match &item.body {
            Body::User { parts, origin } if !self.has_model => {
                Some(format!("post from {}: {}", name(origin), Part::plain_text(parts)))
            }
            _ => Some(
                started(item, self.children)
                    .fold(describe(item)?, |all, child| format!("{all}\n{child}")),
            ),
        }
    }

    fn release(&mut self) -> String {
        self.held.drain(..).filter_map(|item| describe(&item)).map(line).collect()
    }

    /// What was under way where the journal ends.
    fn finish(mut self) -> String {
        let finished = self.release();
        let open = self.open.values().filter_map(|item| self.describe(item));
        let queued = self.queue.iter().map(|entry| Part::plain_text(&entry.input.to_parts()));
        let entries = open.chain(queued.map(|text| format!("queued: {text}")));
        finished + &entries.map(line).collect::<String>()
    }
}

fn line(entry: String) -> String {
    hanging(&entry) + "\n"
}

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
    let (name, subject) = (glimpse(&call.name), abridge(&subject(&call.input)));
    let by = call.origin.as_ref().map(|by| format!(", run by {}", self::name(by)));
    let by = by.unwrap_or_default();
    let against: String = objections(call).map(|objection| format!("\n{objection}")).collect();
    format!("tool {name} {subject} ... {}{by}{against}{quoted}", outcome(item, call))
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
        Origin::User { name, .. } | Origin::Agent { name } | Origin::Tool { name } => glimpse(name),
        Origin::Proactive { name, .. } => rule(name),
        _ => "bingo".into(),
    }
}

fn settings(config: &SessionConfig) -> Option<String> {
    let rules = |verb: &str, rules: &Option<Vec<String>>| {
        rules.iter().flatten().map(|rule| format!("{verb} {rule}")).collect::<Vec<_>>()
    };
    let all: Vec<String> = (config.model.iter().map(|model| format!("model {model}")))
        .chain(config.effort.iter().map(|effort| format!("effort {effort}")))
        .chain(config.mode.iter().map(|mode| format!("mode {mode}")))
        .chain(rules("allow", &config.allow))
        .chain(rules("deny", &config.deny))
        .collect();
    (!all.is_empty()).then(|| format!("settings: {}", all.join(", ")))
}

fn closing(status: &TurnStatus, usage: &Usage) -> String {
    let how = remark(status).unwrap_or_else(|| "done".into());
    format!("--- {how} ({} tokens in, {} out)", usage.input, usage.output)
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
