//! Finding the stored session that a user means.

use std::path::{Path, PathBuf};

use bingo_sdk::{Code, Error, Listing, Result, SessionId, Store};
use bingo_store::FileStore;
use jiff::tz::TimeZone;

use crate::Options;
use crate::places::{self, Places};

const MOST_CANDIDATES: usize = 10;
const WHERE_TO_LOOK: &str = "`bingo sessions list` shows the ids";

/// It reads no config, so it works when nothing else does.
pub(super) fn store(options: &Options) -> Result<FileStore> {
    Ok(FileStore::new(Places::find(&options.env, &options.cwd)?.data, true))
}

/// The current folder, as a summary would name it.
pub(super) fn here(options: &Options) -> Result<PathBuf> {
    places::folder(&options.cwd, Path::new("."))
}

/// The session whose id is `name`, or starts with it. A whole id needs no listing, and so finds
/// a session that is too damaged to be listed.
pub(super) async fn find(store: &dyn Store, name: &str) -> Result<SessionId> {
    find_among(store.list(), name).await
}

pub(super) async fn find_among(
    listings: impl Future<Output = Result<Vec<Listing>>>,
    name: &str,
) -> Result<SessionId> {
    let name = name.trim();
    if name.is_empty() {
        return Err(Error::new(Code::InvalidInput, "the session id is empty").hint(WHERE_TO_LOOK));
    }
    match name.parse::<SessionId>() {
        Ok(id) => return Ok(id),
        Err(error) if !name.chars().all(char::is_alphanumeric) => {
            return Err(error.hint(WHERE_TO_LOOK));
        }
        Err(_) => {}
    }
    let (mut found, start) = (listings.await?, name.to_ascii_uppercase());
    found.retain(|listing| listing.summary.id.to_string().starts_with(&start));
    match &found[..] {
        [only] => Ok(only.summary.id),
        [] => Err(Error::new(Code::NotFound, format!("no session's id starts with {name:.40}"))
            .hint(WHERE_TO_LOOK)),
        _ => {
            let mut message =
                format!("{} sessions have an id that starts with {name}:", found.len());
            message.extend(found.iter().take(MOST_CANDIDATES).map(|it| format!("\n  {}", row(it))));
            if found.len() > MOST_CANDIDATES {
                message += &format!("\n  and {} more", found.len() - MOST_CANDIDATES);
            }
            Err(Error::new(Code::InvalidInput, message).hint("give more of the id"))
        }
    }
}

pub(super) async fn named_or_latest(
    store: &dyn Store,
    name: Option<&str>,
    options: &Options,
) -> Result<SessionId> {
    if let Some(name) = name {
        return find(store, name).await;
    }
    let cwd = here(options)?;
    let mut summaries = store.list().await?.into_iter().map(|listing| listing.summary);
    let latest = summaries.find(|summary| summary.cwd == cwd && summary.parent.is_none());
    latest.map(|summary| summary.id).ok_or_else(|| {
        Error::new(Code::NotFound, format!("there is no session in {}", cwd.display()))
            .hint(format!("run this in the session's folder, or give its id; {WHERE_TO_LOOK}"))
    })
}

/// A session on one line.
pub(super) fn row(Listing { summary, updated_at }: &Listing) -> String {
    let when = updated_at.to_zoned_datetime(TimeZone::system()).strftime("%F %R");
    let parent = summary.parent.map(|parent| format!("  (sub-agent of {})", parent.session));
    let (cwd, title) = (summary.cwd.display(), summary.title.as_deref().unwrap_or("(untitled)"));
    let row = format!("{}  {when}  {cwd}  {title:.80}{}", summary.id, parent.unwrap_or_default());
    row.replace(['\n', '\t'], " ")
}
