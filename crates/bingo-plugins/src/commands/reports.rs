//! Commands that only show something. Every table is bounded, so that it fits a plugin's payload.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bingo_sdk::limits::{PLUGIN_PAYLOAD, encoded_len};
use bingo_sdk::{
    Body, Command, ContextView, Mode, Origin, Outline, Result, SessionReader, View, estimate_tokens,
};

const TOOLS_NAMED: usize = 10;
const TURNS_LISTED: usize = 200;

/// What `/help` shows.
pub fn help(commands: Vec<Command>) -> View {
    let row = |command: &Command| {
        let usage = format!("/{} {}", command.name, command.arguments);
        let summary = command.description.lines().next().unwrap_or_default();
        [format!("{:.100}", usage.trim_end()), format!("{summary:.200}")]
    };
    let mut used = 0;
    let fits = |row: &[String; 2]| {
        used += encoded_len(row);
        used < PLUGIN_PAYLOAD / 2
    };
    let mut rows: Vec<_> = commands.iter().map(row).take_while(fits).collect();
    if rows.len() < commands.len() {
        rows.push(["…".into(), format!("{} more are not shown", commands.len() - rows.len())]);
    }
    rows.push(["@path".into(), "Attach a file, an image or a folder's listing".into()]);
    rows.push(["!command".into(), "Run a shell command; the model sees it later".into()]);
    table(["Command", "What it does"], rows)
}

pub(super) async fn context(session: &dyn SessionReader) -> Result<View> {
    let context = session.context().await?;
    let counted = session.snapshot().await?.context;
    let config = &session.session().config;
    let of_model = || Some(session.model(config.model.as_deref()?).ok()?.window);
    let window = config.context_window.or_else(of_model).unwrap_or(counted.window);

    let mut parts = shares(&context);
    parts.retain(|(_, tokens)| *tokens > 0);
    parts.push(("Total, estimated".into(), context.tokens()));
    let used = match counted.used {
        0 => context.tokens(),
        used => {
            parts.push(("Total, as last counted".into(), used));
            used.max(context.tokens())
        }
    };
    parts.extend([("Free".into(), window.saturating_sub(used)), ("Window".into(), window)]);
    let row = |(part, tokens)| [part, grouped(tokens), percent(tokens, window)];
    Ok(table(["Part", "Tokens", "Of the window"], parts.into_iter().map(row)))
}

/// Splits [`ContextView::tokens`] by what they are spent on.
fn shares(context: &ContextView) -> Vec<(String, u64)> {
    let (mut prompts, mut notes, mut replies, mut reasoning) = (0, 0, 0, 0);
    let mut tools = BTreeMap::<&str, u64>::new();
    for item in context.items() {
        let share = match &item.body {
            Body::User { origin: Origin::User { .. }, .. } => &mut prompts,
            Body::Assistant { .. } => &mut replies,
            Body::Reasoning { .. } => &mut reasoning,
            Body::ToolCall(call) => tools.entry(&call.name).or_default(),
            _ => &mut notes,
        };
        *share += item.tokens();
    }
    let system = estimate_tokens(context.system().len());
    let mut shares = Vec::from(
        [
            ("System prompt", system),
            ("Tool definitions", context.fixed_tokens().saturating_sub(system)),
            ("Summary", estimate_tokens(context.summary().map_or(0, str::len))),
            ("Prompts", prompts),
            ("Notes", notes),
            ("Replies", replies),
            ("Reasoning", reasoning),
        ]
        .map(|(part, tokens)| (part.to_owned(), tokens)),
    );
    let mut tools = Vec::from_iter(tools);
    tools.sort_by_key(|&(_, tokens)| Reverse(tokens));
    let (named, others) = tools.split_at(tools.len().min(TOOLS_NAMED));
    shares.extend(named.iter().map(|(name, tokens)| (format!("Calls of {name:.64}"), *tokens)));
    shares.push(("Other calls".into(), others.iter().map(|(_, tokens)| tokens).sum()));
    shares
}

pub(super) fn turns(outline: &Outline) -> View {
    let turns = outline.turns();
    if turns.is_empty() {
        return View::text("The session has no turns yet.");
    }
    let earlier = turns.len().saturating_sub(TURNS_LISTED);
    let left_out = (earlier > 0).then(|| [format!("1-{earlier}"), "(not shown)".into()]);
    let listed = (1_usize..).zip(turns).skip(earlier);
    let rows = listed.map(|(n, turn)| [n.to_string(), turn.headline.clone().unwrap_or_default()]);
    table(["Turn", "Input"], left_out.into_iter().chain(rows))
}

pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> View {
    let rows = rows.into_iter().map(Vec::from).collect();
    View::Table { header: header.map(String::from).into(), rows }
}

pub(super) fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

pub(super) fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

pub(super) async fn status(session: &dyn SessionReader) -> Result<View> {
    let state = session.snapshot().await?;
    let summary = &state.summary;
    let config = &state.config;
    let context = state.context;
    let activity = if !state.interactions.is_empty() {
        "waiting for an answer"
    } else if state.turn.is_some() {
        "working"
    } else {
        "idle"
    };
    let fullness = (context.window > 0).then(|| {
        format!("{} of {} tokens", percent(context.used, context.window), grouped(context.window))
    });
    let rows = [
        ("Session", Some(summary.id.to_string())),
        ("Title", summary.title.clone()),
        ("State", Some(activity.into())),
        ("Folder", Some(summary.cwd.display().to_string())),
        ("Model", config.model.clone()),
        ("Effort", config.effort.as_ref().map(ToString::to_string)),
        ("Mode", Some(config.mode.clone().unwrap_or(Mode::Ask).to_string())),
        ("Context", fullness),
        ("Cost", summary.usage.micro_dollars.map(bingo_sdk::dollars)),
        ("Version", Some(env!("CARGO_PKG_VERSION").into())),
    ];
    let rows = rows.into_iter().filter_map(|(what, value)| Some([what.into(), value?]));
    Ok(table(["Status", ""], rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn help_is_abridged_to_fit_a_payload() {
        let (name, description) = ("n".repeat(999), "\u{1}".repeat(999));
        let view = help(vec![Command::new(name, "", description); 2000]);
        assert!(encoded_len(&view) < PLUGIN_PAYLOAD);
        assert!(view.to_string().contains("more are not shown"));
    }
}
