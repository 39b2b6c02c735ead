//! Making, holding and deleting sessions, each under its tree's lease, and finding one by its key.

use bingo_sdk::{Code, Error, Result, SessionId};

use super::database::Database;
use super::share::LeaseShare;
use super::writer::{Progress, Writer};
use super::{PgStore, digest, listing, random};

const INSERT: &str = "
    INSERT INTO bingo_sessions (id, maker, key_hash, parent) VALUES ($1, $2, $3, $4)
    ON CONFLICT DO NOTHING RETURNING maker";

const MAKER: &str = "SELECT maker FROM bingo_sessions WHERE id = $1";

/// A session whose maker died before its first frame never was, so its key is free.
const FIND: &str = "
    SELECT id FROM bingo_sessions WHERE key_hash = $1 AND (last_seq > 0 OR EXISTS (
        SELECT FROM bingo_leases WHERE root = id AND expires_at > clock_timestamp()
    ))";

const FREE_KEY: &str = "
    UPDATE bingo_sessions SET key_hash = NULL WHERE key_hash = $1 AND last_seq = 0 AND NOT EXISTS (
        SELECT FROM bingo_leases WHERE root = id AND expires_at > clock_timestamp()
    )";

const PROGRESS: &str = "SELECT last_seq, running, queue FROM bingo_sessions WHERE id = $1";

pub(super) async fn create(
    store: &PgStore,
    session: SessionId,
    key: Option<&str>,
    parent: Option<SessionId>,
) -> Result<Writer> {
    let share = match parent {
        Some(parent) => share(store, parent, session).await,
        None => store.leases.share(session, session).await,
    }?;
    if let Err(error) = insert(&store.database, session, key, parent).await {
        share.release().await;
        return Err(error);
    }
    Ok(Writer::new(store.committer.clone(), share, Progress::default()))
}

async fn insert(
    database: &Database,
    session: SessionId,
    key: Option<&str>,
    parent: Option<SessionId>,
) -> Result<()> {
    let (id, maker, hash) = (session.to_string(), random()?, key.map(digest));
    let parent = parent.map(|parent| parent.to_string());
    while database.row(INSERT, &[&id, &maker, &hash, &parent]).await?.is_none() {
        match database.row(MAKER, &[&id]).await? {
            Some(row) if row.get::<_, i64>(0) == maker => break,
            Some(_) => {
                let error = Error::new(Code::Io, format!("session {session} exists already"));
                return Err(error.hint("open it, or delete it first"));
            }
            None => {}
        }
        if let Some(key) = key
            && let Some(owner) = find(database, key).await?
        {
            return Err(Error::new(
                Code::KeyTaken,
                format!("session {owner} has that key already"),
            )
            .hint("open it by the key, or choose another"));
        }
        database.query(FREE_KEY, &[&hash]).await?;
    }
    Ok(())
}

pub(super) async fn hold(store: &PgStore, session: SessionId) -> Result<Writer> {
    let share = share(store, session, session).await?;
    if let Err(error) = check_finished(store, session).await {
        share.release().await;
        return Err(error);
    }
    // Read only now, when the last holder can add nothing more.
    let row = store.database.row(PROGRESS, &[&session.to_string()]).await?;
    let row = row.ok_or_else(|| store.database.no_session(session))?;
    let queue = row.get::<_, &str>(2).split_whitespace().map(String::from).collect();
    let progress = Progress { last_seq: row.get(0), running: row.get(1), queue };
    Ok(Writer::new(store.committer.clone(), share, progress))
}

pub(super) async fn check_finished(store: &PgStore, session: SessionId) -> Result<()> {
    let sql = "SELECT FROM bingo_sessions WHERE id = $1 AND unfinished";
    if !store.opens_unfinished && store.database.row(sql, &[&session.to_string()]).await?.is_some()
    {
        return Err(crate::unfinished::refusal(session));
    }
    Ok(())
}

pub(super) async fn delete(store: &PgStore, session: SessionId) -> Result<()> {
    let share = share(store, session, session).await?;
    let (id, grant) = (session.to_string(), share.grant.clone());
    let sql = "SELECT bingo_delete($1, $2, $3)";
    let deleted = store.database.row(sql, &[&id, &grant.owner, &grant.epoch]).await;
    share.release().await;
    if deleted?.is_some_and(|row| row.get(0)) { Ok(()) } else { Err(grant.end()) }
}

pub(super) async fn find(database: &Database, key: &str) -> Result<Option<SessionId>> {
    database.row(FIND, &[&digest(key)]).await?.as_ref().map(listing::id).transpose()
}

/// Holds `session` in the tree that `member` is in.
async fn share(store: &PgStore, member: SessionId, session: SessionId) -> Result<LeaseShare> {
    let root = listing::root(&store.database, member).await?;
    store.leases.share(root.ok_or_else(|| store.database.no_session(member))?, session).await
}
