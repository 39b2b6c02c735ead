//! A stored session as a transcript, or as its frames.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use bingo_sdk::{
    Body, Event, Frame, Item, ItemId, Outline, Part, QueueEntry, Result, SessionConfig, Summary,
    TurnStatus, Usage,
};
use futures::{FutureExt, Stream, StreamExt};
use serde_json::Value;
use tokio::io::AsyncWrite;

use crate::describe::{describe, name, started};
use crate::inert::{hanging, inert_json};
use crate::output::{Format, Output};
use crate::progress::{remark, retry};

/// Writes `frames` as they come. If they end in an error, it returns that after writing all
/// that came before. A reader that closes the pipe early is no error.
/// `children` are the sub-agents to name beside the calls that started them.
pub async fn log(
    frames: impl Stream<Item = Result<Frame>>,
    children: &[Summary],
    format: Format,
    stdout: impl AsyncWrite,
) -> Result<()> {
    let mut frames = pin!(frames);
    let stdout = pin!(stdout);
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
    /// A session without a model is a room.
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
            Event::TextStored { item, kind, offset, data } => {
                if let Some(item) = self.open.get_mut(item) {
                    Arc::make_mut(item).overwrite(kind, *offset, data);
                }
                None
            }
            Event::QueuePaused { message, .. } => Some(format!("the queue paused: {message}")),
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
            Event::Elided { tokens_before, tokens_after, .. } => {
                Some(format!("elided old results, from {tokens_before} to {tokens_after} tokens"))
            }
            Event::Redone { .. } => Some("redone: the rewound turns count again".into()),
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
            _ => {
                let mut lines = vec![describe(item)?];
                lines.extend(started(item, self.children));
                Some(lines.join("\n"))
            }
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
