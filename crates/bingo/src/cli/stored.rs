//! Finding the stored session that a user means.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use bingo_sdk::{Code, Error, Listing, Result, SessionId, Store};
use jiff::tz::TimeZone;

use crate::Options;
use crate::places;
use crate::storage::Storage;

const MOST_CANDIDATES: usize = 10;
const WHERE_TO_LOOK: &str = "`bingo sessions list` shows the ids";

/// The session that `--resume` names.
pub(super) async fn resumed(options: &Options, name: &str) -> Result<SessionId> {
    find(&*Storage::of(options)?.store(), name).await
}

/// The current folder, as a summary would name it.
pub(super) fn here(options: &Options) -> Result<PathBuf> {
    places::folder(&options.cwd, Path::new("."))
}

/// The session whose id is `name`, or starts with it. Only an ambiguous one needs a listing.
pub(super) async fn find(store: &dyn Store, name: &str) -> Result<SessionId> {
    if let Some(id) = whole_id(name.trim())? {
        return Ok(id);
    }
    let (mut found, start) = (store.ids().await?, name.trim().to_ascii_uppercase());
    found.retain(|id| id.to_string().starts_with(&start));
    match found[..] {
        [only] => Ok(only),
        [] => Err(none_starts_with(name.trim())),
        _ => find_among(store.list(), name).await,
    }
}

/// There is none if `name` may be the start of one.
fn whole_id(name: &str) -> Result<Option<SessionId>> {
    if name.is_empty() {
        return Err(Error::new(Code::InvalidInput, "the session id is empty").hint(WHERE_TO_LOOK));
    }
    match name.parse::<SessionId>() {
        Ok(id) => Ok(Some(id)),
        Err(_) if name.chars().all(char::is_alphanumeric) => Ok(None),
        Err(error) => Err(error.hint(WHERE_TO_LOOK)),
    }
}

fn none_starts_with(name: &str) -> Error {
    Error::new(Code::NotFound, format!("no session's id starts with {name:.40}"))
        .hint(WHERE_TO_LOOK)
}

pub(super) async fn find_among(
    listings: impl Future<Output = Result<Vec<Listing>>>,
    name: &str,
) -> Result<SessionId> {
    let name = name.trim();
    if let Some(id) = whole_id(name)? {
        return Ok(id);
    }
    let (mut found, start) = (listings.await?, name.to_ascii_uppercase());
    found.retain(|listing| listing.summary.id.to_string().starts_with(&start));
    match &found[..] {
        [only] => Ok(only.summary.id),
        [] => Err(none_starts_with(name)),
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
    store.latest(&cwd).await?.ok_or_else(|| {
        Error::new(Code::NotFound, format!("there is no session in {}", cwd.display()))
            .hint(format!("run this in the session's folder, or give its id; {WHERE_TO_LOOK}"))
    })
}

/// Each of `roots` with its descendants, parents first. No session comes twice.
pub(super) async fn trees(storage: &Storage, roots: &[SessionId]) -> Result<Vec<Vec<SessionId>>> {
    let (store, mut related) = (storage.store(), Vec::new());
    match storage {
        // Files have no index of parents, so each root would cost a listing.
        Storage::Files(_) => related.extend(store.list().await?.into_iter().map(|it| it.summary)),
        Storage::Postgres(_) => {
            for &root in roots {
                related.extend(store.descendants(root).await?);
            }
        }
    }
    let mut children = HashMap::<_, Vec<_>>::new();
    for child in related {
        children.entry(child.parent.map(|it| it.session)).or_default().push(child.id);
    }
    let (mut trees, mut seen) = (Vec::new(), HashSet::new());
    for &root in roots {
        if !seen.insert(root) {
            continue;
        }
        let mut tree = vec![root];
        let mut next = 0;
        while let Some(&parent) = tree.get(next) {
            let children = children.remove(&Some(parent)).unwrap_or_default();
            tree.extend(children.into_iter().filter(|&child| seen.insert(child)));
            next += 1;
        }
        trees.push(tree);
    }
    Ok(trees)
}

/// A session on one line.
pub(super) fn row(Listing { summary, updated_at, state, .. }: &Listing) -> String {
    let when = updated_at.to_zoned_datetime(TimeZone::system()).strftime("%F %R");
    let parent = summary.parent.map(|parent| format!("  (sub-agent of {})", parent.session));
    let (cwd, title) = (summary.cwd.display(), summary.title.as_deref().unwrap_or("(untitled)"));
    let row = format!(
        "{}  {when}  {state:7}  {cwd}  {title:.80}{}",
        summary.id,
        parent.unwrap_or_default()
    );
    row.replace(['\n', '\t'], " ")
}
