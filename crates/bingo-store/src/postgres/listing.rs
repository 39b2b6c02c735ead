//! Finding sessions by their rows, which appends keep up to date. A row names its summary's frame.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bingo_sdk::{Event, Frame, Listing, Result, SessionId, Summary};
use jiff::Timestamp;
use tokio_postgres::Row;

use super::database::Database;
use super::{digest, reader};
use crate::line;

const PAGE: i64 = 2048;

const ALL: &str = "
    SELECT id, (SELECT frame FROM bingo_frames WHERE session = id AND seq = summary_seq),
        updated_ms, unfinished
    FROM bingo_sessions WHERE id > $1 ORDER BY id LIMIT $2";

const HELD: &str = "SELECT root FROM bingo_leases WHERE expires_at > clock_timestamp()";

const IDS: &str = "SELECT id FROM bingo_sessions WHERE id > $1 ORDER BY id LIMIT $2";

const LATEST: &str = "
    SELECT id FROM bingo_sessions WHERE cwd_hash = $1 AND parent IS NULL
    ORDER BY updated_ms DESC, id DESC LIMIT 1";

const LAST_UPDATE: &str = "
    SELECT summary_seq, (SELECT frame FROM bingo_frames WHERE session = id AND seq = summary_seq)
    FROM bingo_sessions WHERE id = $1";

/// The highest ancestor that exists. `OFFSET 0`, here and below, keeps each step a look-up by
/// index.
const ROOT: &str = "
    WITH RECURSIVE up AS (
        SELECT id, parent FROM bingo_sessions WHERE id = $1
        UNION
        SELECT s.* FROM up, LATERAL (
            SELECT id, parent FROM bingo_sessions WHERE id = up.parent OFFSET 0
        ) s
    )
    SELECT id FROM up
    ORDER BY EXISTS (SELECT FROM up above WHERE above.id = up.parent), id LIMIT 1";

const DESCENDANTS: &str = "
    WITH RECURSIVE down AS (
        SELECT id, summary_seq FROM bingo_sessions WHERE parent = $1 AND id <> $1
        UNION
        SELECT s.* FROM down, LATERAL (
            SELECT id, summary_seq FROM bingo_sessions WHERE parent = down.id AND id <> $1 OFFSET 0
        ) s
    )
    SELECT id, (SELECT frame FROM bingo_frames WHERE session = id AND seq = summary_seq) FROM down";

const ABANDONED: &str = "
    WITH RECURSIVE up AS (
        SELECT id, parent, summary_seq FROM bingo_sessions WHERE waiting OR due_ms < $1
        UNION
        SELECT s.* FROM up, LATERAL (
            SELECT id, parent, summary_seq FROM bingo_sessions WHERE id = up.parent OFFSET 0
        ) s
    )
    SELECT id, (SELECT frame FROM bingo_frames WHERE session = id AND seq = summary_seq)
    FROM up WHERE parent IS NULL AND NOT EXISTS (
        SELECT FROM bingo_leases WHERE root = id AND expires_at > clock_timestamp() OFFSET 0
    )
    ORDER BY id";

const WAITING: &str = "
    WITH RECURSIVE down AS (
        SELECT id, waiting, due_ms FROM bingo_sessions WHERE id = $1
        UNION
        SELECT s.* FROM down, LATERAL (
            SELECT id, waiting, due_ms FROM bingo_sessions WHERE parent = down.id OFFSET 0
        ) s
    )
    SELECT id FROM down WHERE waiting OR due_ms < $2 ORDER BY id";

/// Paths that are equal have the same hash, however they are spelled.
pub(super) fn cwd_hash(cwd: &Path) -> String {
    digest(PathBuf::from_iter(cwd.components()).as_os_str().as_encoded_bytes())
}

pub(super) fn id(row: &Row) -> Result<SessionId> {
    row.get::<_, &str>(0).parse()
}

/// Passes over a frame that it cannot read: opening the session is what reports it.
fn summary(row: &Row) -> Option<Summary> {
    match line::frame(row.get::<_, Option<&[u8]>>(1)?).ok()?.event {
        Event::SessionUpdated { summary, .. } => Some(summary),
        _ => None,
    }
}

pub(super) async fn all(database: &Database) -> Result<Vec<Listing>> {
    let listing = |row: &Row| {
        let mut summary = summary(row)?;
        if row.get(3) {
            summary.title = Some(crate::unfinished::TITLE.into());
        }
        Some(Listing::new(summary, Timestamp::from_millisecond(row.get(2)).ok()?))
    };
    let mut all = every(database, ALL, listing).await?;
    check_running(database, &mut all).await?;
    all.sort_by_cached_key(|listing| Reverse((listing.updated_at, listing.summary.id)));
    Ok(all)
}

async fn check_running(database: &Database, all: &mut [Listing]) -> Result<()> {
    let mut held =
        database.query(HELD, &[]).await?.iter().map(id).collect::<Result<HashSet<_>>>()?;
    // They are in the order of their ids, so a parent comes before its children.
    for listing in all {
        if listing.summary.parent.is_some_and(|parent| held.contains(&parent.session)) {
            held.insert(listing.summary.id);
        }
        listing.check_running(|summary| held.contains(&summary.id));
    }
    Ok(())
}

pub(super) async fn ids(database: &Database) -> Result<Vec<SessionId>> {
    every(database, IDS, |row| id(row).ok()).await
}

/// Goes by pages, so that no statement takes longer as the store grows.
async fn every<T>(database: &Database, sql: &str, take: fn(&Row) -> Option<T>) -> Result<Vec<T>> {
    let (mut found, mut after) = (Vec::new(), String::new());
    loop {
        let rows = database.query(sql, &[&after, &PAGE]).await?;
        found.extend(rows.iter().filter_map(take));
        match rows.get(PAGE as usize - 1) {
            Some(last) => after = last.get(0),
            None => return Ok(found),
        }
    }
}

pub(super) async fn latest(database: &Database, cwd: &Path) -> Result<Option<SessionId>> {
    database.row(LATEST, &[&cwd_hash(cwd)]).await?.as_ref().map(id).transpose()
}

pub(super) async fn last_update(database: &Database, session: SessionId) -> Result<Option<Frame>> {
    let row = database.row(LAST_UPDATE, &[&session.to_string()]).await?;
    let row = row.ok_or_else(|| database.no_session(session))?;
    row.get::<_, Option<&[u8]>>(1).map(|_| Ok(reader::parse(session, &row)?.value)).transpose()
}

pub(super) async fn root(database: &Database, session: SessionId) -> Result<Option<SessionId>> {
    database.row(ROOT, &[&session.to_string()]).await?.as_ref().map(id).transpose()
}

pub(super) async fn descendants(database: &Database, root: SessionId) -> Result<Vec<Summary>> {
    let rows = database.query(DESCENDANTS, &[&root.to_string()]).await?;
    Ok(bingo_sdk::descendants(root, rows.iter().filter_map(summary)))
}

pub(super) async fn waiting(database: &Database, root: SessionId) -> Result<Vec<SessionId>> {
    let now = Timestamp::now().as_millisecond();
    let rows = database.query(WAITING, &[&root.to_string(), &now]).await?;
    rows.iter().map(id).collect()
}

pub(super) async fn abandoned(database: &Database) -> Result<Vec<Summary>> {
    let rows = database.query(ABANDONED, &[&Timestamp::now().as_millisecond()]).await?;
    Ok(rows.iter().filter_map(summary).collect())
}
