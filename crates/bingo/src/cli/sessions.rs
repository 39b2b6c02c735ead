//! `bingo sessions`. Only `stop` opens a session, and none starts a turn.

mod copy;
mod damage;
mod export;
mod grammar;
mod search;

use std::collections::HashSet;

use bingo_client::unattended;
use bingo_sdk::{
    Code, Error, Host, Listing, OpenOptions, Origin, Outline, Result, Selector, SessionId, State,
    Store, Timestamp, TurnId,
};
use bingo_surface_print::{Ending, Format, json_line};
use futures::{StreamExt, TryStreamExt};
use serde::Serialize;
use serde_json::json;

pub(super) use self::grammar::Task;
use self::grammar::{Filter, InPlace};
pub(super) use self::search::first_match;
use super::{say, signals, stored, warn};
use crate::Options;
use crate::assembly::{Custom, kernel};
use crate::storage::Storage;

pub(super) async fn run(task: Task, format: Format, options: Options) -> Result<Ending> {
    let task = match task {
        Task::Copy(route) => return copy::run(route, format, &options).await,
        Task::InPlace(task) => task,
    };
    let storage = Storage::of(&options)?;
    let takes_leases = matches!(task, InPlace::Fork { .. } | InPlace::Delete { .. });
    let work = perform(task, &storage, format, options);
    let ending = match storage {
        Storage::Postgres(_) if takes_leases => interruptible(work).await,
        _ => work.await.map(|()| Ending::Done),
    };
    storage.close().await;
    ending
}

/// Returns on a signal, which would otherwise end the process with its leases held.
async fn interruptible(work: impl Future<Output = Result<()>>) -> Result<Ending> {
    let mut signals = signals::listen()?;
    tokio::select! {
        done = work => done.map(|()| Ending::Done),
        _ = signals.next() => Ok(Ending::Interrupted),
    }
}

async fn perform(task: InPlace, storage: &Storage, format: Format, options: Options) -> Result<()> {
    let store = &*storage.store();
    match task {
        InPlace::List { filter } => list(&filter.select(store, &options).await?, format),
        InPlace::Search { text, filter } => {
            let sessions = filter.select(store, &options).await?;
            search::run(store, &sessions, &text.join(" "), format).await
        }
        InPlace::Stop { id } => stop(store, stored::find(store, &id).await?, format, options).await,
        InPlace::Fork { id, turn } => {
            let from = stored::named_or_latest(store, id.as_deref(), &options).await?;
            let turn = match turn {
                Some(name) => Some(find_turn(store, from, name.trim()).await?),
                None => None,
            };
            let custom = Custom { store: Some(storage.store()), ..Custom::default() };
            let session = kernel(options, custom)?.fork(from, turn).await?;
            tell(format, &json!({"session": session, "from": from}), &session.to_string())
        }
        InPlace::Delete { ids } => delete(storage, &find_all(store, &ids).await?, format).await,
        InPlace::Verify { ids } if ids.is_empty() => {
            // A listing would leave out the worst damaged, which have no summary left.
            damage::verify(storage, &store.ids().await?, format).await
        }
        InPlace::Verify { ids } => {
            damage::verify(storage, &find_all(store, &ids).await?, format).await
        }
        InPlace::Repair { id } => {
            let session = stored::find(store, &id).await?;
            damage::repair(storage, session, stored::here(&options)?, format).await
        }
        InPlace::Export { .. } if format == Format::Json => {
            Err(Error::new(Code::InvalidInput, "an export is Markdown or HTML")
                .hint("for the frames, run `bingo log ID --output-format json`"))
        }
        InPlace::Export { id, format, output } => {
            let session = stored::named_or_latest(store, id.as_deref(), &options).await?;
            export::run(store, session, format, output.as_deref()).await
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
        warn_of_unlisted(store, &sessions).await?;
        sessions.retain(|Listing { summary, .. }| {
            (self.subagents || summary.parent.is_none())
                && folder.as_ref().is_none_or(|folder| summary.cwd == *folder)
        });
        sessions.truncate(self.limit.unwrap_or(usize::MAX));
        Ok(sessions)
    }
}

/// A session with no readable summary is in no listing, and must not go missing in silence.
async fn warn_of_unlisted(store: &dyn Store, sessions: &[Listing]) -> Result<()> {
    let listed: HashSet<_> = sessions.iter().map(|listing| listing.summary.id).collect();
    for id in store.ids().await?.into_iter().filter(|id| !listed.contains(id)) {
        let read = store.read(id, 0).try_for_each(async |_| Ok(())).await;
        if let Some(error) = read.err().filter(|error| error.code != Code::NotFound) {
            warn(&format!("session {id} is left out: {}", error.explained()));
        }
    }
    Ok(())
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

async fn stop(store: &dyn Store, id: SessionId, format: Format, options: Options) -> Result<()> {
    let listings = store.list().await?;
    let found = listings.iter().find(|listing| listing.summary.id == id);
    let Listing { summary, state, .. } = found.ok_or_else(|| {
        Error::new(Code::NotFound, format!("there is no session {id}"))
            .hint("`bingo sessions list` shows the ids")
    })?;
    let is_stopped = *state != State::Idle || summary.due == Some(Timestamp::UNIX_EPOCH);
    if is_stopped {
        let mut open = OpenOptions::new(Origin::user("bingo sessions stop"));
        open.children = true;
        open.answers = false;
        open.dormant = true;
        let host = crate::join::host(options)?;
        let stopped = unattended::stop(host.open(Selector::ById { id }, open).await?).await;
        host.shutdown().await;
        stopped?;
    }
    let text = if is_stopped { format!("stopped {id}") } else { format!("{id} is not running") };
    tell(format, &json!({"session": id, "stopped": is_stopped}), &text)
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

async fn delete(storage: &Storage, roots: &[SessionId], format: Format) -> Result<()> {
    let (store, doomed) = (storage.store(), stored::trees(storage, roots).await?.concat());
    // Refuse before any is deleted. Damage is no reason to keep one.
    for &session in &doomed {
        match store.hold(session).await {
            Err(error) if matches!(error.code, Code::Locked | Code::NotFound) => return Err(error),
            Err(_) => {}
            Ok(journal) => journal.release().await,
        }
    }
    // Children go first, so that a failure leaves none without its parent.
    for &session in doomed.iter().rev() {
        store.delete(session).await?;
        tell(format, &json!({"session": session}), &format!("deleted {session}"))?;
    }
    Ok(())
}
