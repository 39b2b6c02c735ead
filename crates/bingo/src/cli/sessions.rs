//! `bingo sessions`. None of these opens a session, so none starts a turn.

mod damage;
mod grammar;
mod search;

use std::collections::HashSet;
use std::path::Path;

use bingo_sdk::{Code, Error, Listing, Outline, Result, SessionId, Store, TurnId};
use bingo_surface_print::{Document, Format, json_line};
use futures::TryStreamExt;
use serde::Serialize;
use serde_json::json;

pub(super) use self::grammar::Task;
use self::grammar::{ExportFormat, Filter};
use super::{io_failure, say, stored, warn};
use crate::{Options, host};

pub(super) async fn run(task: Task, format: Format, options: Options) -> Result<()> {
    let files = stored::store(&options)?;
    let store: &dyn Store = &files;
    match task {
        Task::List { filter } => list(&filter.select(store, &options).await?, format),
        Task::Search { text, filter } => {
            let sessions = filter.select(store, &options).await?;
            search::run(store, &sessions, &text.join(" "), format).await
        }
        Task::Fork { id, turn } => {
            let from = stored::named_or_latest(store, id.as_deref(), &options).await?;
            let turn = match turn {
                Some(name) => Some(find_turn(store, from, name.trim()).await?),
                None => None,
            };
            let session = host(options)?.fork(from, turn).await?;
            tell(format, &json!({"session": session, "from": from}), &session.to_string())
        }
        Task::Delete { ids } => delete(store, find_all(store, &ids).await?, format).await,
        Task::Verify { ids } if ids.is_empty() => {
            // A listing would leave out the worst damaged, which have no summary left.
            damage::verify(store, &files.ids().await?, format).await
        }
        Task::Verify { ids } => damage::verify(store, &find_all(store, &ids).await?, format).await,
        Task::Repair { id } => {
            let session = stored::find(store, &id).await?;
            damage::repair(&files, session, stored::here(&options)?, format).await
        }
        Task::Export { .. } if format == Format::Json => {
            Err(Error::new(Code::InvalidInput, "an export is Markdown or HTML")
                .hint("for the frames, run `bingo log ID --output-format json`"))
        }
        Task::Export { id, format, output } => {
            let session = stored::named_or_latest(store, id.as_deref(), &options).await?;
            export(store, session, format, output.as_deref()).await
        }
    }
}

/// One result, as a line of JSON or as `text`.
fn tell(format: Format, value: &impl Serialize, text: &str) -> Result<()> {
    match format {
        Format::Json => say(&json_line(&json!(value))),
        Format::Text => say(text),
    }
}

impl Filter {
    async fn select(&self, store: &dyn Store, options: &Options) -> Result<Vec<Listing>> {
        let folder = self.here.then(|| stored::here(options)).transpose()?;
        let mut sessions = store.list().await?;
        sessions.retain(|Listing { summary, .. }| {
            (self.subagents || summary.parent.is_none())
                && folder.as_ref().is_none_or(|folder| summary.cwd == *folder)
        });
        sessions.truncate(self.limit.unwrap_or(usize::MAX));
        Ok(sessions)
    }
}

fn list(sessions: &[Listing], format: Format) -> Result<()> {
    if sessions.is_empty() {
        warn("there are no sessions");
        return Ok(());
    }
    let lines = sessions.iter().map(|listing| match format {
        Format::Json => json_line(&json!(listing)),
        Format::Text => stored::row(listing),
    });
    say(&lines.collect::<Vec<_>>().join("\n"))
}

async fn find_all(store: &dyn Store, names: &[String]) -> Result<Vec<SessionId>> {
    let mut sessions = Vec::new();
    for name in names {
        sessions.push(stored::find(store, name).await?);
    }
    Ok(sessions)
}

async fn find_turn(store: &dyn Store, session: SessionId, name: &str) -> Result<TurnId> {
    let (mut outline, mut frames) = (Outline::default(), store.read(session, 0));
    while let Some(frame) = frames.try_next().await? {
        outline.apply(&frame.event);
    }
    outline.find(name)
}

async fn delete(store: &dyn Store, mut doomed: Vec<SessionId>, format: Format) -> Result<()> {
    let mut seen = HashSet::new();
    doomed.retain(|&session| seen.insert(session));
    let all = store.list().await?;
    let mut next = 0;
    while let Some(&session) = doomed.get(next) {
        let summaries = all.iter().map(|listing| &listing.summary);
        let children = summaries.filter(|it| it.parent.is_some_and(|it| it.session == session));
        doomed.extend(children.map(|child| child.id).filter(|&child| seen.insert(child)));
        next += 1;
    }
    // Refuse before any is deleted. Damage is no reason to keep one.
    for &session in &doomed {
        match store.hold(session).await {
            Err(error) if matches!(error.code, Code::Locked | Code::NotFound) => return Err(error),
            _ => {}
        }
    }
    // Children go first, so that a failure leaves none without its parent.
    for &session in doomed.iter().rev() {
        store.delete(session).await?;
        tell(format, &json!({"session": session}), &format!("deleted {session}"))?;
    }
    Ok(())
}

async fn export(
    store: &dyn Store,
    session: SessionId,
    format: Option<ExportFormat>,
    output: Option<&Path>,
) -> Result<()> {
    let extension = output.and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
    let document = match format {
        Some(ExportFormat::Html) => Document::Html,
        None if extension == "html" || extension == "htm" => Document::Html,
        _ => Document::Markdown,
    };
    let children = store.descendants(session).await?;
    let text =
        bingo_surface_print::export(store.read(session, 0), &children, store, document).await?;
    match output.filter(|&path| path != "-") {
        Some(path) => std::fs::write(path, text).map_err(|error| {
            io_failure(&format!("write {}", path.display()), &error).hint("choose another --output")
        }),
        None => say(text.trim_end()),
    }
}
