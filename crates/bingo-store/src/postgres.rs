//! A store in a PostgreSQL database, which any number of processes on any machines may share.
//!
//! Every change is one statement, which the server commits without waiting for this process, so a
//! frozen node keeps no lock. Every statement is safe to send again when its answer was lost.

mod address;
mod blobs;
mod commit;
mod connection;
mod database;
mod grant;
mod leases;
mod listing;
mod reader;
mod sessions;
mod share;
mod tls;
mod writer;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    BlobId, Blobs, Cluster, Code, Error, Frame, Holder, Journal, Listing, Result, Seq, SessionId,
    Store, Summary, async_trait,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt};

use self::address::Address;
use self::commit::Committer;
use self::database::Database;
use self::leases::Leases;
use crate::{CopyTarget, checksum};

/// Keeps sessions in the `bingo_*` tables of a database. A clone shares its leases and connections;
/// a second `new` is another node.
#[derive(Clone)]
pub struct PgStore {
    database: Arc<Database>,
    leases: Arc<Leases>,
    committer: Arc<Committer>,
    opens_unfinished: bool,
}

impl PgStore {
    /// Touches nothing: the first use connects, and makes the tables if there are none.
    pub fn new(url: &str, lease: Duration) -> Result<Self> {
        if lease.is_zero() || lease > Duration::from_hours(24) {
            let error = Error::new(Code::Config, "a lease lasts more than 0 s and at most a day");
            return Err(error.hint("change `store.lease_s`"));
        }
        let database = Arc::new(Database::new(Address::parse(url)?, lease));
        let leases = Arc::new(Leases::new(database.clone(), lease)?);
        let committer = Arc::new(Committer::new(database.clone(), leases.owner));
        Ok(Self { database, leases, committer, opens_unfinished: false })
    }

    /// The password, in each form that it could show in.
    pub fn secrets(&self) -> Vec<String> {
        self.database.address.secrets.clone()
    }

    /// Connects as a first use does, and says what it found.
    pub async fn check(&self) -> Result<String> {
        self.database.check_pooler().await?;
        self.database.query("SELECT FROM bingo_leases LIMIT 0", &[]).await?;
        let place = &self.database.address.place;
        Ok(format!("PostgreSQL at {place}, with tables of version {}", database::VERSION))
    }

    pub fn copy_target(&self) -> impl CopyTarget + use<> {
        Self { opens_unfinished: true, ..self.clone() }
    }

    /// How long a lease lasts without renewal.
    pub fn lease(&self) -> Duration {
        self.leases.length
    }
}

impl fmt::Debug for PgStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PgStore").field(&self.database.address.place).finish()
    }
}

#[async_trait]
impl Store for PgStore {
    async fn create(&self, session: SessionId, key: Option<&str>) -> Result<Box<dyn Journal>> {
        Ok(Box::new(sessions::create(self, session, key, None).await?))
    }

    async fn create_child(
        &self,
        session: SessionId,
        parent: SessionId,
    ) -> Result<Box<dyn Journal>> {
        Ok(Box::new(sessions::create(self, session, None, Some(parent)).await?))
    }

    async fn hold(&self, session: SessionId) -> Result<Box<dyn Journal>> {
        Ok(Box::new(sessions::hold(self, session).await?))
    }

    fn read(&self, session: SessionId, after: Seq) -> BoxStream<'static, Result<Frame>> {
        let frames = reader::frames(self.database.clone(), session, after);
        if after > 0 {
            return frames;
        }
        let store = self.clone();
        let checked =
            async move { sessions::check_finished(&store, session).await.map(|()| frames) };
        checked.try_flatten_stream().boxed()
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }

    /// A frame that can be read has been committed, so this only checks that the session is there.
    async fn sync(&self, session: SessionId) -> Result<()> {
        reader::last_seq(&self.database, session).await.map(drop)
    }

    async fn list(&self) -> Result<Vec<Listing>> {
        listing::all(&self.database).await
    }

    async fn ids(&self) -> Result<Vec<SessionId>> {
        listing::ids(&self.database).await
    }

    async fn latest(&self, cwd: &Path) -> Result<Option<SessionId>> {
        listing::latest(&self.database, cwd).await
    }

    async fn descendants(&self, root: SessionId) -> Result<Vec<Summary>> {
        listing::descendants(&self.database, root).await
    }

    async fn cache(&self, session: SessionId, name: &'static str) -> Option<Vec<u8>> {
        let sql = "SELECT bytes FROM bingo_caches WHERE session = $1 AND name = $2";
        let row = self.database.row(sql, &[&session.to_string(), &name]).await.ok().flatten()?;
        checksum::strip(row.get(0))
    }

    async fn put_cache(&self, session: SessionId, name: &'static str, bytes: Vec<u8>) {
        let sql = "
            INSERT INTO bingo_caches VALUES ($1, $2, $3)
            ON CONFLICT (session, name) DO UPDATE SET bytes = excluded.bytes";
        let bytes = checksum::append(bytes);
        // It is a cache, so failing to write it fails nothing.
        let _ = self.database.query(sql, &[&session.to_string(), &name, &bytes]).await;
    }

    async fn last_update(&self, session: SessionId) -> Result<Option<Frame>> {
        listing::last_update(&self.database, session).await
    }

    async fn find(&self, key: &str) -> Result<Option<SessionId>> {
        sessions::find(&self.database, key).await
    }

    async fn delete(&self, session: SessionId) -> Result<()> {
        sessions::delete(self, session).await
    }
}

#[async_trait]
impl Cluster for PgStore {
    fn advertise(&self, contact: String) {
        self.leases.advertise(contact);
    }

    async fn holder(&self, session: SessionId) -> Result<Option<Holder>> {
        match listing::root(&self.database, session).await? {
            Some(root) => self.leases.holder(root).await,
            None => Ok(None),
        }
    }

    async fn abandoned(&self) -> Result<Vec<Summary>> {
        listing::abandoned(&self.database).await
    }

    async fn waiting(&self, session: SessionId) -> Result<Vec<SessionId>> {
        let root = listing::root(&self.database, session).await?;
        listing::waiting(&self.database, root.unwrap_or(session)).await
    }

    async fn leave(&self) {
        self.leases.close().await;
    }
}

#[async_trait]
impl CopyTarget for PgStore {
    async fn set_unfinished(&self, session: SessionId, is_unfinished: bool) -> Result<()> {
        let sql = "UPDATE bingo_sessions SET unfinished = $2 WHERE id = $1";
        self.database.query(sql, &[&session.to_string(), &is_unfinished]).await.map(drop)
    }
}

#[async_trait]
impl Blobs for PgStore {
    async fn put_blob(&self, session: SessionId, bytes: Vec<u8>) -> Result<BlobId> {
        blobs::put(&self.database, session, &bytes).await
    }

    async fn blob(&self, id: &BlobId) -> Result<Vec<u8>> {
        blobs::get(&self.database, id).await
    }
}

/// Stands in an index for bytes of any kind and length.
fn digest(bytes: impl AsRef<[u8]>) -> String {
    BlobId::of(bytes.as_ref()).to_string()
}

fn random() -> Result<i64> {
    let failed = |error| Error::new(Code::Io, format!("cannot get a random number: {error}"));
    getrandom::u64().map(u64::cast_signed).map_err(failed)
}
