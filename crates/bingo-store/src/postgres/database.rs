//! Running one statement: on a pooled connection, with a time limit, and again after an outage.

use std::time::Duration;

use bingo_sdk::{Backoff, Code, Error, Result, SessionId};
use deadpool_postgres::{Manager, ManagerConfig, Object, Pool, PoolError};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use super::address::Address;
use super::commit::WRITERS;
use super::connection::{Connector, may_pass, reason};

pub(super) const VERSION: i32 = 1;
const GENERAL_CONNECTIONS: usize = 5;
const STATEMENT_LIMIT: Duration = Duration::from_secs(30);
const SHORTEST_RETRY: Duration = Duration::from_secs(5);
const SILENT: &str = "it does not answer";
const SESSION_MODE: &str =
    "put the pooler in session mode (in PgBouncer, `pool_mode = session`), or connect past it";

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Each has its own connections, so that none starves another.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    General,
    Appends,
    Renewals,
}

pub(super) struct Database {
    pub(super) address: Address,
    pools: OnceCell<[Pool; 3]>,
    /// Short enough to replace a hung connection well within a lease.
    limit: Duration,
    retry_for: Duration,
}

enum Failure {
    Away(String),
    Slow,
    Refused(tokio_postgres::Error),
}

struct Attempt {
    client: Object,
    limit: Duration,
}

impl Attempt {
    async fn run(self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Failure> {
        let Self { client, limit } = self;
        let run = async { client.query(&client.prepare_cached(sql).await?, params).await };
        let failure = match timeout(limit, run).await {
            Ok(Ok(rows)) => return Ok(rows),
            Ok(Err(error)) if !may_pass(&error) => return Err(Failure::Refused(error)),
            Ok(Err(error)) => Failure::Away(reason(&error)),
            Err(_) => Failure::Slow,
        };
        // What broke this connection has most likely broken the idle ones too.
        if let Some(pool) = Object::pool(&client) {
            pool.retain(|_, _| false);
        }
        drop(Object::take(client));
        Err(failure)
    }
}

impl Database {
    pub(super) fn new(address: Address, lease: Duration) -> Self {
        let limit = (lease / 4).clamp(Duration::from_millis(500), Duration::from_secs(5));
        Self { address, pools: OnceCell::new(), limit, retry_for: lease.max(SHORTEST_RETRY) }
    }

    /// Rides out an outage as long as a lease.
    pub(super) async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        self.retry(Lane::General, |attempt| attempt.run(sql, params)).await
    }

    pub(super) async fn row(&self, sql: &str, params: Params<'_>) -> Result<Option<Row>> {
        Ok(self.query(sql, params).await?.pop())
    }

    /// Like [`Self::query`], for a statement that always gives a row.
    pub(super) async fn one(&self, lane: Lane, sql: &str, params: Params<'_>) -> Result<Row> {
        let mut rows = self.retry(lane, |attempt| attempt.run(sql, params)).await?;
        rows.pop().ok_or_else(|| Error::new(Code::Internal, "a statement gave no row"))
    }

    /// Like [`Self::query`], but it makes the first parameter anew for each try, and also gives a
    /// time just before the successful one was sent.
    pub(super) async fn query_fresh<T: ToSql + Send + Sync>(
        &self,
        lane: Lane,
        sql: &str,
        first: impl Fn() -> T + Sync,
        rest: Params<'_>,
    ) -> Result<(Instant, Vec<Row>)> {
        let run = |attempt: Attempt| {
            let (sent, first) = (Instant::now(), first());
            async move { Ok((sent, attempt.run(sql, &[&[&first as _], rest].concat()).await?)) }
        };
        self.retry(lane, run).await
    }

    async fn retry<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        lane: Lane,
        run: impl Fn(Attempt) -> F,
    ) -> Result<T> {
        let pool = &self.pools.get_or_try_init(|| self.open()).await?[lane as usize];
        let start = Instant::now();
        let mut backoff = Backoff::new(Duration::from_millis(5), self.limit / 8);
        // What timed out may only be slow, so each next try gets twice as long.
        let (mut to_connect, mut limit) = (self.limit, self.limit);
        loop {
            let outcome = match timeout(to_connect, pool.get()).await {
                Ok(Ok(client)) => run(Attempt { client, limit }).await,
                Ok(Err(PoolError::Backend(error))) => Err(Failure::Away(reason(&error))),
                _ if to_connect < self.connect_limit() => {
                    to_connect *= 2;
                    continue;
                }
                _ => Err(Failure::Away(SILENT.into())),
            };
            let why = match outcome {
                Ok(answer) => return Ok(answer),
                Err(Failure::Refused(error)) => return Err(self.refused(&error)),
                Err(Failure::Slow) if limit < STATEMENT_LIMIT => {
                    limit *= 2;
                    continue;
                }
                Err(Failure::Slow) => SILENT.into(),
                Err(Failure::Away(why)) => why,
            };
            if start.elapsed() >= self.retry_for {
                return Err(self.away(&why));
            }
            tracing::warn!(at = self.address.place, "PostgreSQL is away; trying again");
            sleep(backoff.failed()).await;
        }
    }

    /// Fails if a pooler in between lends its server connections by the transaction. Then two
    /// connections meet one server process, or one connection meets two.
    pub(super) async fn check_pooler(&self) -> Result<()> {
        let pool = &self.pools.get_or_try_init(|| self.open()).await?[Lane::General as usize];
        let connect = async || pool.get().await.map_err(|error| self.away(&error.to_string()));
        let process = async |client: &Object| {
            let row = client.query_typed_one("SELECT pg_backend_pid()", &[]).await;
            row.map(|row| row.get::<_, i32>(0)).map_err(|error| self.refused(&error))
        };
        let is_pooled = async {
            let (one, other) = (connect().await?, connect().await?);
            let first = process(&one).await?;
            Ok::<_, Error>(process(&other).await? == first || process(&one).await? != first)
        };
        if timeout(STATEMENT_LIMIT, is_pooled).await.map_err(|_| self.away(SILENT))?? {
            let why = "a pooler in transaction mode is in between";
            return Err(self.error(Code::Config, "cannot use", why).hint(SESSION_MODE));
        }
        Ok(())
    }

    /// The driver gives each host its time, and then tries the next.
    fn connect_limit(&self) -> Duration {
        let config = &self.address.config;
        let each = config.get_connect_timeout().copied().unwrap_or_default();
        each.saturating_mul(config.get_hosts().len() as u32)
    }

    /// The first connection is tried once, because what stops it is most often a wrong URL.
    async fn open(&self) -> Result<[Pool; 3]> {
        let Address { config, tls, .. } = &self.address;
        let rustls = tls.connector()?;
        let pool = |size| {
            let connector = Connector { tls: tls.clone(), rustls: rustls.clone() };
            let manager =
                Manager::from_connect(config.clone(), connector, ManagerConfig::default());
            let pool = Pool::builder(manager).max_size(size).build();
            pool.map_err(|error| Error::new(Code::Internal, error.to_string()))
        };
        let pools = [pool(GENERAL_CONNECTIONS)?, pool(WRITERS)?, pool(1)?];
        let client = match timeout(self.connect_limit(), pools[0].get()).await {
            Ok(Ok(client)) => client,
            Ok(Err(PoolError::Backend(error))) if error.code().is_some() && may_pass(&error) => {
                return Err(self.away(&reason(&error)));
            }
            Ok(Err(PoolError::Backend(error))) => return Err(self.unreachable(&reason(&error))),
            _ => return Err(self.unreachable(SILENT)),
        };
        let version = timeout(STATEMENT_LIMIT, migrate(&client)).await;
        match version.map_err(|_| self.away(SILENT))? {
            Ok(VERSION) => Ok(pools),
            Ok(version) => {
                let why =
                    format!("its tables have version {version}, and this bingo reads {VERSION}");
                Err(self.error(Code::Version, "cannot use", &why).hint("upgrade bingo to use it"))
            }
            Err(error) => Err(self.refused(&error)),
        }
    }

    fn error(&self, code: Code, what: &str, why: &str) -> Error {
        Error::new(code, format!("{what} PostgreSQL at {}: {why}", self.address.place))
    }

    fn unreachable(&self, why: &str) -> Error {
        self.error(Code::Config, "cannot connect to", why).hint(
            "check that it runs, and the host, port, user, password, database and sslmode in \
             `store.url`",
        )
    }

    fn away(&self, why: &str) -> Error {
        self.error(Code::Io, "cannot use", why).hint("try again once the database is back")
    }

    fn refused(&self, error: &tokio_postgres::Error) -> Error {
        match error.code() {
            Some(&SqlState::INSUFFICIENT_PRIVILEGE | &SqlState::INVALID_SCHEMA_NAME) => {
                self.error(Code::Config, "cannot use", &reason(error)).hint(
                    "grant the role CREATE on its schema or, once the bingo_* tables exist, \
                     SELECT, INSERT, UPDATE and DELETE on them; after an upgrade, run \
                     `bingo doctor` once as their owner",
                )
            }
            // Statements are prepared once, so this connection must have changed its server.
            Some(&SqlState::DUPLICATE_PSTATEMENT | &SqlState::INVALID_SQL_STATEMENT_NAME) => {
                self.error(Code::Config, "cannot use", &reason(error)).hint(SESSION_MODE)
            }
            _ => self.error(Code::Io, "cannot use", &reason(error)).hint("see the server's log"),
        }
    }

    pub(super) fn set_back(&self, session: &str) -> Error {
        let what = format!("the latest frames of session {session} are gone from");
        self.error(
            Code::SessionLost,
            &what,
            "it went back in time, as after a failover or a restore",
        )
        .hint("open the session again, and check what it has lost")
    }

    pub(super) fn no_session(&self, session: SessionId) -> Error {
        let place = &self.address.place;
        Error::new(
            Code::NotFound,
            format!("there is no session {session} in PostgreSQL at {place}"),
        )
        .hint("`bingo sessions list` shows the ids")
    }
}

/// Gives the version of the tables, and first makes them or brings them up to date.
async fn migrate(client: &Object) -> Result<i32, tokio_postgres::Error> {
    const IS_CURRENT: &str = "
        SELECT EXISTS (
            SELECT FROM pg_attribute
            WHERE attrelid = to_regclass('bingo_sessions') AND attname = 'due_ms'
        ) AND to_regclass('bingo_caches') IS NOT NULL";
    let found = client.query_typed_one(IS_CURRENT, &[]);
    if !found.await?.try_get::<_, bool>(0)? {
        client.batch_execute(include_str!("schema.sql")).await?;
    }
    client.query_typed_one("SELECT max(version) FROM bingo_version", &[]).await?.try_get(0)
}
