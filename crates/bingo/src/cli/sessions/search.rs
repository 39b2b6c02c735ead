//! `bingo sessions search`: one pass over each journal, with no index to go stale.

use bingo_sdk::text::one_line;
use bingo_sdk::{
    Body, Code, Error, Event, Item, ItemId, Listing, Origin, Part, Result, SessionId, Store, TurnId,
};
use bingo_surface_print::Format;
use futures::TryStreamExt;
use serde::Serialize;
use serde_json::Value;

use super::tell;
use crate::cli::{stored, warn};

/// The characters shown on each side of a match.
const CONTEXT: usize = 50;
const SHOWN_PER_SESSION: usize = 5;

#[derive(Serialize)]
struct Found<'a> {
    #[serde(flatten)]
    listing: &'a Listing,
    matches: Vec<Match>,
}

#[derive(Serialize)]
struct Match {
    item: ItemId,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn: Option<TurnId>,
    role: &'static str,
    excerpt: String,
}

pub(super) async fn run(
    store: &dyn Store,
    sessions: &[Listing],
    text: &str,
    format: Format,
) -> Result<()> {
    let phrase = fold(&one_line(text));
    if phrase.is_empty() {
        return Err(Error::new(Code::InvalidInput, "there is nothing to search for")
            .hint("give some words: bingo sessions search flaky test"));
    }
    let mut has_found = false;
    for listing in sessions {
        let mut found = Found { listing, matches: Vec::new() };
        if let Err(error) = scan(store, listing.summary.id, &phrase, &mut found.matches).await {
            warn(&error.explained());
        }
        let title = listing.summary.title.as_deref().unwrap_or_default();
        if !found.matches.is_empty() || excerpt(title, &phrase).is_some() {
            has_found = true;
            tell(format, &found, &found.text())?;
        }
    }
    if !has_found {
        warn("no session has that text");
    }
    Ok(())
}

impl Found<'_> {
    fn text(&self) -> String {
        let mut text = stored::row(self.listing);
        let shown = self.matches.iter().take(SHOWN_PER_SESSION);
        text.extend(shown.map(|found| format!("\n  {}: {}", found.role, found.excerpt)));
        if let more @ 1.. = self.matches.len().saturating_sub(SHOWN_PER_SESSION) {
            text += &format!("\n  and {more} more");
        }
        text
    }
}

async fn scan(
    store: &dyn Store,
    session: SessionId,
    phrase: &str,
    matches: &mut Vec<Match>,
) -> Result<()> {
    let mut frames = store.read(session, 0);
    while let Some(frame) = frames.try_next().await? {
        match &frame.event {
            Event::ItemCompleted { item } => matches.extend(said(item).and_then(|(role, text)| {
                let excerpt = excerpt(&text, phrase)?;
                Some(Match { item: item.id, turn: item.turn, role, excerpt })
            })),
            Event::TurnRetrying { dropped, .. } => matches.retain(|it| !dropped.contains(&it.item)),
            _ => {}
        }
    }
    Ok(())
}

/// Who said what. bingo's own notes are left out, since every session has much the same.
fn said(item: &Item) -> Option<(&'static str, String)> {
    Some(match &item.body {
        Body::User { origin: Origin::System { .. }, .. } => return None,
        Body::User { parts, origin: Origin::User { .. } } => ("user", Part::plain_text(parts)),
        Body::User { parts, .. } => ("note", Part::plain_text(parts)),
        Body::Assistant { text } => ("assistant", text.clone()),
        Body::Reasoning { text } => ("thinking", text.clone()),
        Body::ToolCall(call) => {
            let output = call.output.as_ref().map(|output| Part::plain_text(&output.parts));
            ("tool", [call.name.clone(), values(&call.input), output.unwrap_or_default()].join(" "))
        }
        Body::Action { view, .. } => ("command", view.to_string()),
        _ => return None,
    })
}

/// The values in a call's input, free of JSON's names and escapes.
fn values(input: &Value) -> String {
    match input {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(values).collect::<Vec<_>>().join(" "),
        Value::Object(fields) => fields.values().map(values).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}

fn excerpt(text: &str, phrase: &str) -> Option<String> {
    let text = one_line(text);
    let folded = fold(&text);
    let before = folded[..folded.find(phrase)?].chars().count();
    let (start, end) = (before.saturating_sub(CONTEXT), before + phrase.chars().count() + CONTEXT);
    let shown: String = text.chars().take(end).skip(start).collect();
    let dots = |is_cut| if is_cut { "…" } else { "" };
    Some(format!("{}{shown}{}", dots(start > 0), dots(text.chars().nth(end).is_some())))
}

/// One character for each, so that places carry over. Going by way of upper case joins σ and ς.
fn fold(text: &str) -> String {
    text.chars()
        .map(|c| c.to_uppercase().flat_map(char::to_lowercase).next().unwrap_or(c))
        .collect()
}

pub(in crate::cli) async fn first_match(
    store: &dyn Store,
    session: SessionId,
    text: &str,
) -> Option<String> {
    let mut matches = Vec::new();
    scan(store, session, &fold(&one_line(text)), &mut matches).await.ok()?;
    matches.into_iter().next().map(|found| found.excerpt)
}
