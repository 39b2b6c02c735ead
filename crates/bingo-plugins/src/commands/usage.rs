//! `/usage`: tokens, cost, and how the provider's cache has fared.

use bingo_sdk::{Event, Frame, Result, SessionReader, Timestamp, Usage, View};
use futures::TryStreamExt;

use super::reports::{grouped, percent, table};

/// Most providers keep a prefix for so long after its last use.
const CACHE_MINUTES: i64 = 5;

pub(super) async fn report(session: &dyn SessionReader) -> Result<View> {
    let own = session.snapshot().await?.summary.usage;
    let descendants = session.descendants().await?;
    let mut usage = own;
    for child in &descendants {
        usage += child.usage;
    }

    let hits = format!("{} ({})", grouped(usage.cached), percent(usage.cached, usage.input));
    let cost = match usage.micro_dollars {
        Some(micro) => dollars(micro as f64),
        None if usage.total() == 0 => "none yet".into(),
        None => "unknown: no price is set for the model".into(),
    };
    let mut rows = vec![
        ("Input tokens", grouped(usage.input)),
        ("  read from the cache", hits),
        ("  written to the cache", grouped(usage.cache_write)),
        ("Output tokens", grouped(usage.output)),
        ("  reasoning", grouped(usage.reasoning)),
        ("Cost", cost),
    ];
    if let Some(saved) = usage.micro_dollars_saved {
        rows.push(("Saved by the cache", dollars(saved as f64)));
    }

    let mut cache = Cache::default();
    let mut frames = session.journal(0);
    while let Some(frame) = frames.try_next().await? {
        cache.apply(&frame);
    }
    rows.extend(cache.last_spoiled.map(|cause| ("Cache last spoiled by", cause)));

    let mut whose = "This session";
    if !descendants.is_empty() {
        rows.push(("Tokens of sub-agents", grouped(usage.total().saturating_sub(own.total()))));
        whose = "With sub-agents";
    }
    Ok(table(["Usage", whose], rows.into_iter().map(|(what, amount)| [what.into(), amount])))
}

fn dollars(micro: f64) -> String {
    format!("{}${:.4}", if micro < 0.0 { "-" } else { "" }, micro.abs() / 1e6)
}

#[derive(Default)]
struct Cache {
    requests: u64,
    last_request: Option<(Timestamp, String, Usage)>,
    /// What has changed the prefix since then.
    change: Option<&'static str>,
    last_spoiled: Option<String>,
}

impl Cache {
    fn apply(&mut self, frame: &Frame) {
        let change = match &frame.event {
            Event::TurnUsage { model, usage, .. } => {
                return self.note_request(frame.ts, model, *usage);
            }
            Event::Elided { .. } => "eliding old results",
            Event::Compacted { .. } => "a compaction",
            Event::ConfigChanged { config }
                if config
                    .tools
                    .as_ref()
                    .is_some_and(|tools| tools.last().is_none_or(|it| it.loaded_by.is_none())) =>
            {
                "a change of tools"
            }
            Event::ConfigChanged { config } if config.effort.is_some() => "a change of effort",
            _ => return,
        };
        self.change = Some(change);
    }

    fn note_request(&mut self, now: Timestamp, model: &str, usage: Usage) {
        self.requests += 1;
        let change = self.change.take();
        let Some((then, earlier_model, earlier)) =
            self.last_request.replace((now, model.into(), usage))
        else {
            return;
        };
        let has_missed =
            earlier.cached + earlier.cache_write > 0 && usage.cached < earlier.input / 2;
        let minutes = now.duration_since(then).as_mins();
        let cause = match change {
            _ if model != earlier_model => "a change of model".into(),
            Some(change) => change.into(),
            None if has_missed && minutes >= CACHE_MINUTES => {
                format!("a pause of {minutes} minutes")
            }
            None if has_missed && usage.input < earlier.input => {
                "a shorter history, as after a rewind".into()
            }
            None if has_missed => "a miss at the provider".into(),
            None => return,
        };
        self.last_spoiled = Some(format!("{cause}, at request {}", self.requests));
    }
}
