//! The leases of this process: one for each tree, shared by the sessions of it that are held.
//!
//! A lease is named by its owner, a random number for the process, and an epoch that the process
//! never uses twice. A statement that locks several leases does so in the order of their epochs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use bingo_sdk::{Code, Error, Holder, Result, SessionId};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::database::{Database, Lane};
use super::grant::Grant;
use super::random;
use super::share::LeaseShare;

const RELEASE_WAIT: Duration = Duration::from_secs(2);
const RENEWALS_PER_LEASE: u32 = 5;

/// An earlier epoch of our own is one that we gave up, or whose grant we never heard of.
/// `NOT EXISTS` spares a live holder's appends the lock that `ON CONFLICT` takes.
const TAKE: &str = "
    INSERT INTO bingo_leases AS l (epoch, root, owner, expires_at, node, contact)
    SELECT $1::bigint, $2::text, $3::bigint, clock_timestamp() + make_interval(secs => $4),
        $5::text, $6::bytea
    WHERE NOT EXISTS (
        SELECT FROM bingo_leases WHERE root = $2 AND owner <> $3 AND expires_at > clock_timestamp()
    )
    ON CONFLICT (root) DO UPDATE
    SET (epoch, owner, expires_at, node, contact) =
        (excluded.epoch, excluded.owner, excluded.expires_at, excluded.node, excluded.contact)
    WHERE l.expires_at <= clock_timestamp() OR (l.owner = $3 AND l.epoch < $1)
    RETURNING epoch";

/// Gives those that it could not renew. A long answer could stall on a frozen node, locks held.
const RENEW: &str = "
    WITH renewed AS (
        UPDATE bingo_leases SET expires_at = clock_timestamp() + make_interval(secs => $3)
        WHERE owner = $2 AND expires_at > clock_timestamp() AND epoch = ANY (ARRAY(
            SELECT epoch FROM bingo_leases WHERE owner = $2 AND epoch = ANY ($1)
            ORDER BY epoch FOR NO KEY UPDATE
        ))
        RETURNING epoch
    )
    SELECT unnest($1::bigint[]) EXCEPT SELECT epoch FROM renewed";

const RELEASE: &str = "
    DELETE FROM bingo_leases WHERE owner = $1 AND epoch = ANY (ARRAY(
        SELECT epoch FROM bingo_leases WHERE owner = $1 AND epoch BETWEEN $2 AND $3
        ORDER BY epoch FOR UPDATE
    ))";

const HOLDER: &str = "
    SELECT node, contact, owner, extract(epoch FROM expires_at - clock_timestamp())::float8
    FROM bingo_leases WHERE root = $1 AND expires_at > clock_timestamp()";

pub(super) struct Leases {
    database: Arc<Database>,
    pub(super) length: Duration,
    pub(super) owner: i64,
    epochs: AtomicI64,
    state: Mutex<State>,
    /// Two sessions of one tree must not both take its lease. Trees share these by their ids.
    turns: [tokio::sync::Mutex<()>; 32],
}

#[derive(Default)]
struct State {
    contact: Option<String>,
    trees: HashMap<SessionId, Tree>,
    renewer: Option<JoinHandle<()>>,
}

struct Tree {
    grant: Arc<Grant>,
    held: HashSet<SessionId>,
}

impl Leases {
    pub(super) fn new(database: Arc<Database>, length: Duration) -> Result<Self> {
        Ok(Self {
            database,
            length,
            owner: random()?,
            epochs: AtomicI64::default(),
            state: Mutex::default(),
            turns: Default::default(),
        })
    }

    pub(super) fn advertise(&self, contact: String) {
        self.state.lock().contact = Some(contact);
    }

    pub(super) async fn holder(&self, root: SessionId) -> Result<Option<Holder>> {
        Ok(self.database.row(HOLDER, &[&root.to_string()]).await?.map(|row| Holder {
            node: row.get(0),
            contact: row.get::<_, Option<&[u8]>>(1).map(|it| String::from_utf8_lossy(it).into()),
            is_this_process: row.get::<_, i64>(2) == self.owner,
            remaining: Duration::try_from_secs_f64(row.get(3)).unwrap_or_default(),
        }))
    }

    /// Holds `session` under the lease of `root`, which is taken if need be.
    pub(super) async fn share(
        self: &Arc<Self>,
        root: SessionId,
        session: SessionId,
    ) -> Result<LeaseShare> {
        let _turn = self.turns[u128::from(root) as usize % self.turns.len()].lock().await;
        let share = |grant| LeaseShare::new(self.clone(), grant, session);
        if let Some(tree) = self.state.lock().trees.get_mut(&root).filter(|it| it.grant.holds()) {
            return if tree.held.insert(session) {
                Ok(share(tree.grant.clone()))
            } else {
                Err(held(session, "this bingo process"))
            };
        }
        let grant = loop {
            if let Some(grant) = self.take(root).await? {
                break Arc::new(grant);
            }
            if let Some(Holder { node, .. }) = self.holder(root).await? {
                return Err(held(session, &format!("another bingo process, {node}")));
            }
        };
        tracing::debug!(%root, grant.epoch, "lease taken");
        let mut state = self.state.lock();
        state.trees.insert(root, Tree { grant: grant.clone(), held: [session].into() });
        if state.renewer.as_ref().is_none_or(JoinHandle::is_finished) {
            state.renewer = Some(tokio::spawn(self.clone().keep_renewing()));
        }
        Ok(share(grant))
    }

    async fn take(&self, root: SessionId) -> Result<Option<Grant>> {
        let host = whoami::hostname().unwrap_or_default();
        let node = format!("{host} (pid {})", std::process::id());
        let contact = self.state.lock().contact.clone().map(String::into_bytes);
        let (id, seconds) = (root.to_string(), self.length.as_secs_f64());
        let epoch = || self.epochs.fetch_add(1, Ordering::Relaxed);
        let rest = [&id as _, &self.owner as _, &seconds as _, &node as _, &contact as _];
        let (sent, rows) = self.database.query_fresh(Lane::General, TAKE, epoch, &rest).await?;
        Ok(rows.first().map(|row| {
            Grant::new(self.database.clone(), root, (self.owner, row.get(0)), sent + self.length)
        }))
    }

    fn grants(&self) -> Vec<Arc<Grant>> {
        let state = self.state.lock();
        state.trees.values().map(|tree| tree.grant.clone()).filter(|it| it.holds()).collect()
    }

    async fn keep_renewing(self: Arc<Self>) {
        let seconds = self.length.as_secs_f64();
        let rest = [&self.owner as _, &seconds as _];
        loop {
            sleep(self.length / RENEWALS_PER_LEASE).await;
            if !self.has_work() {
                return;
            }
            // Each try renews those that hold by then.
            let asked = Mutex::new(Vec::new());
            let epochs = || {
                let mut asked = asked.lock();
                *asked = self.grants();
                Vec::from_iter(asked.iter().map(|grant| grant.epoch))
            };
            let answer = self.database.query_fresh(Lane::Renewals, RENEW, epochs, &rest).await;
            if let Ok((sent, rows)) = answer {
                let refused = HashSet::<i64>::from_iter(rows.iter().map(|row| row.get(0)));
                for grant in asked.lock().iter() {
                    if refused.contains(&grant.epoch) {
                        tracing::warn!(root = %grant.root, "lease not renewed");
                        grant.end();
                    } else {
                        grant.extend(sent + self.length)
                    }
                }
            }
        }
    }

    /// If not, the next lease starts another renewer.
    fn has_work(&self) -> bool {
        let mut state = self.state.lock();
        if state.trees.is_empty() {
            state.renewer = None;
        }
        state.renewer.is_some()
    }

    /// Starts to let go of the lease, if `session` was the last to need it.
    pub(super) fn leave(&self, grant: &Grant, session: SessionId) -> Option<JoinHandle<()>> {
        let mut state = self.state.lock();
        let tree = state.trees.get_mut(&grant.root).filter(|it| it.grant.epoch == grant.epoch)?;
        tree.held.remove(&session);
        if !tree.held.is_empty() {
            return None;
        }
        state.trees.remove(&grant.root);
        tracing::debug!(root = %grant.root, "lease released");
        grant.end();
        self.release(grant.epoch, grant.epoch)
    }

    pub(super) async fn close(&self) {
        for (_, tree) in self.state.lock().trees.drain() {
            tree.grant.end();
        }
        if let next @ 1.. = self.epochs.load(Ordering::Relaxed) {
            briefly(self.release(0, next - 1)).await;
        }
    }

    fn release(&self, first: i64, last: i64) -> Option<JoinHandle<()>> {
        let (database, owner) = (self.database.clone(), self.owner);
        // If this fails, they run out.
        let release = async move { drop(database.query(RELEASE, &[&owner, &first, &last]).await) };
        Some(Handle::try_current().ok()?.spawn(release))
    }
}

pub(super) async fn briefly(release: Option<JoinHandle<()>>) {
    if let Some(release) = release {
        let _ = timeout(RELEASE_WAIT, release).await;
    }
}

fn held(session: SessionId, by: &str) -> Error {
    Error::new(Code::Locked, format!("session {session} is open in {by}"))
        .hint(format!("wait for that one to end, or read it with `bingo log {session}`"))
}
