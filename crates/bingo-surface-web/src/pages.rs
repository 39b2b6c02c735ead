//! The requests that only read.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use axum::{Extension, Json};
use bingo_client::paths::PathIndex;
use bingo_sdk::{
    BlobId, Code, Error, ItemId, Outline, SessionId, Timestamp, TurnId, image, worktree,
};
use futures::TryStreamExt;
use serde::Deserialize;
use tokio::time::Instant;

use crate::board::Card;
use crate::failure::Failure;
use crate::guard::Visitor;
use crate::html;
use crate::run::Run;
use crate::site::Site;

type Page = Result<Html<String>, Failure>;

const MOST_FOUND: usize = 100;
const LONGEST_SEARCH: Duration = Duration::from_secs(3);
const PATHS_ARE_GOOD_FOR: Duration = Duration::from_secs(10);
const MOST_COMPLETIONS: usize = 8;

#[derive(Deserialize)]
pub(crate) struct Words {
    #[serde(default)]
    q: String,
}

#[derive(Deserialize)]
pub(crate) struct OfTurn {
    turn: Option<TurnId>,
}

#[derive(Deserialize)]
pub(crate) struct Before {
    before: Option<ItemId>,
}

#[derive(Deserialize)]
pub(crate) struct InFolder {
    folder: Option<String>,
}

pub(crate) async fn overview(
    State(site): State<Arc<Site>>,
    Query(Words { q }): Query<Words>,
) -> Page {
    let cards = site.board.cards().await?;
    let words = q.trim();
    if words.is_empty() {
        return Ok(html::overview::page(&cards));
    }
    let is_named = |card: &Card| {
        let summary = &card.listing.summary;
        let names = format!(
            "{} {} {}",
            summary.id,
            summary.title.as_deref().unwrap_or_default(),
            summary.cwd.display()
        );
        names.to_lowercase().contains(&words.to_lowercase())
    };
    let mut found = Vec::new();
    let mut is_whole = true;
    let deadline = Instant::now() + LONGEST_SEARCH;
    for card in cards.iter() {
        if found.len() == MOST_FOUND {
            is_whole = false;
        } else if is_named(card) {
            found.push((card, None));
        } else if Instant::now() < deadline {
            if let Some(text) = site.setup.projects.search(card.listing.summary.id, words).await {
                found.push((card, Some(text)));
            }
        } else {
            is_whole = false;
        }
    }
    Ok(html::overview::found(words, &found, is_whole))
}

pub(crate) async fn start(
    State(site): State<Arc<Site>>,
    Query(InFolder { folder }): Query<InFolder>,
) -> Page {
    let setup = &site.setup;
    let cards = site.board.cards().await?;
    let mut known = HashSet::new();
    let folders = cards.iter().map(|card| worktree::original(&card.listing.summary.cwd));
    let folders =
        Vec::from_iter(folders.filter(|folder| known.insert(folder.clone())).take(MOST_FOUND));
    let folder = folder.unwrap_or_else(|| setup.folder.display().to_string());
    let models = setup.host.catalog(None).await?.models;
    Ok(html::start::page(&html::start::Choices {
        folder: &folder,
        folders: &folders,
        model: setup.model.as_deref(),
        models: &models,
        mode: setup.mode.as_ref(),
    }))
}

pub(crate) async fn browsers(
    State(site): State<Arc<Site>>,
    Extension(visitor): Extension<Visitor>,
) -> Html<String> {
    html::browsers::page(&site.setup.browsers.list(), &visitor.browser)
}

pub(crate) async fn session(State(site): State<Arc<Site>>, Path(id): Path<String>) -> Page {
    // The socket brings the other sessions, which may take longer to list.
    Ok(html::session::page(&site.setup.host.peek(id.parse()?).await?))
}

pub(crate) async fn earlier(
    State(site): State<Arc<Site>>,
    Path(id): Path<SessionId>,
    Query(Before { before }): Query<Before>,
) -> Page {
    let until = before.map(|item| u128::from(item).saturating_sub(1).into());
    Ok(Html(html::session::earlier(id, &site.setup.host.history(id, until).await?.items).0))
}

pub(crate) async fn item(
    State(site): State<Arc<Site>>,
    Path((id, item)): Path<(SessionId, ItemId)>,
) -> Page {
    let found =
        site.setup.host.history(id, Some(item)).await?.items.pop().filter(|it| it.id == item);
    let found = found.ok_or_else(|| Error::new(Code::NotFound, "that has been rewound"))?;
    Ok(Html(html::item::unfolded(id, &found).0))
}

/// The type comes from the bytes, so that no journal can name one that runs, such as SVG.
pub(crate) async fn blob(
    State(site): State<Arc<Site>>,
    Path(id): Path<BlobId>,
) -> Result<Response, Failure> {
    let bytes = site.setup.host.blob(&id).await?;
    Ok(([(CONTENT_TYPE, image::sniff(&bytes).unwrap_or("text/plain; charset=utf-8"))], bytes)
        .into_response())
}

/// What the word `q` may be the start of, each with a remark.
pub(crate) async fn complete(
    State(site): State<Arc<Site>>,
    Path(id): Path<SessionId>,
    Query(Words { q }): Query<Words>,
) -> Result<Json<Vec<[String; 2]>>, Failure> {
    let host = &site.setup.host;
    let mut found = Vec::new();
    if let Some(typed) = q.strip_prefix('/') {
        // Only an open session has a catalog of its own.
        let catalog = match host.catalog(Some(id)).await {
            Err(_) => host.catalog(None).await?,
            Ok(catalog) => catalog,
        };
        let commands = catalog
            .commands
            .into_iter()
            .filter(|it| it.name.to_lowercase().starts_with(&typed.to_lowercase()));
        found.extend(commands.map(|it| [format!("/{}", it.name), it.description]));
    } else if let Some(typed) = q.strip_prefix('@') {
        let cards = site.board.cards().await?;
        let Some(card) = cards.iter().find(|card| card.listing.summary.id == id) else {
            return Ok(Json(found));
        };
        let cwd = card.listing.summary.cwd.clone();
        let mut paths = site.paths.lock().await;
        let is_stale = paths.as_ref().is_none_or(|(folder, listed, _)| {
            *folder != cwd || listed.elapsed() > PATHS_ARE_GOOD_FOR
        });
        if is_stale {
            *paths = tokio::task::spawn_blocking(move || {
                let index = PathIndex::of(&cwd);
                (cwd, Instant::now(), index)
            })
            .await
            .ok();
        }
        let mention = |path: String| {
            if path.contains(' ') { format!("@\"{path}\"") } else { format!("@{path}") }
        };
        found.extend(
            paths
                .iter()
                .flat_map(|(.., index)| index.matching(typed))
                .take(MOST_COMPLETIONS)
                .map(|path| [mention(path), String::new()]),
        );
    }
    Ok(Json(found))
}

pub(crate) async fn changes(
    State(site): State<Arc<Site>>,
    Path(id): Path<String>,
    Query(OfTurn { turn }): Query<OfTurn>,
) -> Page {
    let state = site.setup.host.peek(id.parse()?).await?;
    let mut outline = Outline::default();
    let mut frames = site.setup.store.read(state.summary.id, 0);
    while let Some(frame) = frames.try_next().await? {
        outline.apply(&frame.event);
    }
    let changes = site.setup.projects.changes(&state, turn).await?;
    Ok(html::changes::page(&state, outline.turns(), turn, &changes))
}

pub(crate) async fn timeline(
    State(site): State<Arc<Site>>,
    Path(id): Path<String>,
    Query(OfTurn { turn }): Query<OfTurn>,
) -> Page {
    let state = site.setup.host.peek(id.parse()?).await?;
    let mut run = Run::of(turn);
    let mut outline = Outline::default();
    let mut frames = site.setup.store.read(state.summary.id, 0);
    while let Some(frame) = frames.try_next().await? {
        outline.apply(&frame.event);
        run.apply(&frame);
    }
    let run = run.finish(Timestamp::now());
    Ok(html::timeline::page(&state, outline.turns(), turn, &run))
}

pub(crate) async fn not_found() -> Failure {
    Error::new(Code::NotFound, "there is no such page").into()
}
