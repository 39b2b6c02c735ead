//! Group commit: the appends that arrive while one statement runs all go in the next.

use std::collections::VecDeque;
use std::sync::Arc;

use bingo_sdk::{Lease, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::database::{Database, Lane, Params};
use super::share::LeaseShare;

/// While one statement waits for the disk, another can run.
pub(super) const WRITERS: usize = 2;
/// A statement takes no more once it has this much.
pub(super) const BATCH_BYTES: usize = 4 << 20;
const BATCH_APPENDS: usize = 512;

/// The lock on each lease lasts until the commit, so a takeover comes either before the check or
/// after the frames. Frames go only right after the one that they follow, so an append that is sent
/// again adds nothing. A row that is neither before nor after its append has lost commits.
const APPEND: &str = "
    WITH live AS MATERIALIZED (
        SELECT ARRAY(
            SELECT epoch FROM bingo_leases
            WHERE owner = $1 AND epoch = ANY ($2) AND expires_at > clock_timestamp()
            ORDER BY epoch FOR KEY SHARE
        ) AS epochs
    ), advanced AS (
        UPDATE bingo_sessions s
        SET last_seq = a.last_seq, updated_ms = a.updated_ms, running = a.running,
            waiting = a.waiting, queue = coalesce(a.queue, s.queue),
            summary_seq = coalesce(a.summary_seq, s.summary_seq),
            cwd_hash = coalesce(a.cwd_hash, s.cwd_hash), parent = coalesce(s.parent, a.parent),
            due_ms = CASE WHEN a.summary_seq IS NULL THEN s.due_ms ELSE a.due_ms END
        FROM unnest(
            $2::bigint[], $3::text[], $4::bigint[], $5::bigint[], $6::boolean[], $7::boolean[],
            $8::text[], $9::bigint[], $10::text[], $11::text[], $15::bigint[], $16::bigint[]
        ) AS a (
            epoch, id, last_seq, updated_ms, running, waiting, queue, summary_seq, cwd_hash, parent,
            follows, due_ms
        )
        WHERE s.id = a.id AND s.last_seq = a.follows
            AND a.epoch = ANY ((SELECT epochs FROM live)::bigint[])
        RETURNING s.id
    ), stored AS (
        INSERT INTO bingo_frames (session, seq, frame)
        SELECT * FROM unnest($12::text[], $13::bigint[], $14::bytea[]) AS f (session, seq, frame)
        WHERE session IN (SELECT id FROM advanced)
    )
    SELECT epochs, ARRAY(
        SELECT id FROM unnest($3::text[], $15::bigint[], $4::bigint[]) AS a (id, follows, last_seq)
        WHERE id NOT IN (SELECT id FROM advanced) AND NOT EXISTS (
            SELECT FROM bingo_sessions s
            WHERE s.id = a.id AND s.last_seq IN (a.follows, a.last_seq) OFFSET 0
        )
    ) FROM live";

/// Some frames of one session, and what they change in its row.
#[derive(Default)]
pub(super) struct Append {
    pub(super) frames: Vec<(i64, Vec<u8>)>,
    pub(super) bytes: usize,
    /// The `seq` of the session's last frame before these.
    pub(super) follows: i64,
    pub(super) last_seq: i64,
    pub(super) updated_ms: i64,
    pub(super) running: bool,
    pub(super) waiting: bool,
    pub(super) queue: Option<String>,
    pub(super) summary_seq: Option<i64>,
    pub(super) cwd_hash: Option<String>,
    pub(super) parent: Option<String>,
    pub(super) due_ms: Option<i64>,
}

struct PendingWrite {
    /// The session stays held until its frames have landed, even if its journal is dropped.
    share: Arc<LeaseShare>,
    id: String,
    append: Append,
    reply: oneshot::Sender<Result<()>>,
}

#[derive(Default)]
struct Committed {
    /// The epochs that still held.
    live: Vec<i64>,
    /// The sessions whose journals do not end where their writers left them.
    set_back: Vec<String>,
}

pub(super) struct Committer {
    database: Arc<Database>,
    owner: i64,
    line: Mutex<Line>,
}

#[derive(Default)]
struct Line {
    requests: VecDeque<PendingWrite>,
    writers: usize,
}

impl Committer {
    pub(super) fn new(database: Arc<Database>, owner: i64) -> Self {
        Self { database, owner, line: Mutex::default() }
    }

    /// A session sends its next append only once this one is answered.
    pub(super) fn send(
        self: &Arc<Self>,
        share: Arc<LeaseShare>,
        append: Append,
    ) -> oneshot::Receiver<Result<()>> {
        let (reply, answer) = oneshot::channel();
        let id = share.session.to_string();
        let mut line = self.line.lock();
        line.requests.push_back(PendingWrite { share, id, append, reply });
        if line.writers < WRITERS {
            line.writers += 1;
            tokio::spawn(self.clone().write());
        }
        answer
    }

    async fn write(self: Arc<Self>) {
        while let Some(mut batch) = self.next_batch() {
            // Their sessions may be in this batch again, under a new lease.
            batch.retain(|request| request.share.grant.holds());
            batch.sort_by_key(|request| request.share.session);
            let all_lost = async {
                for request in &batch {
                    request.share.grant.lost().await;
                }
            };
            let committed = tokio::select! {
                biased;
                () = all_lost => Ok(Committed::default()),
                committed = self.commit(&batch) => committed,
            };
            for PendingWrite { share, id, reply, .. } in batch {
                let outcome = match &committed {
                    Ok(it) if !it.live.contains(&share.grant.epoch) => Err(share.grant.end()),
                    Ok(it) if it.set_back.contains(&id) => Err(self.database.set_back(&id)),
                    Ok(_) => Ok(()),
                    Err(error) => Err(error.clone()),
                };
                // First, so that a journal that hears the answer has the only share.
                drop(share);
                let _ = reply.send(outcome);
            }
            // Those just answered may have more.
            tokio::task::yield_now().await;
        }
    }

    fn next_batch(&self) -> Option<Vec<PendingWrite>> {
        let mut line = self.line.lock();
        let mut batch = Vec::new();
        let mut bytes = 0;
        while bytes < BATCH_BYTES
            && batch.len() < BATCH_APPENDS
            && let Some(request) = line.requests.pop_front()
        {
            bytes += request.append.bytes;
            batch.push(request);
        }
        if batch.is_empty() {
            line.writers -= 1;
            return None;
        }
        Some(batch)
    }

    async fn commit(&self, batch: &[PendingWrite]) -> Result<Committed> {
        fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
            rows.iter().map(field).collect()
        }
        let mut frames = Vec::new();
        for PendingWrite { id, append, .. } in batch {
            frames.extend(append.frames.iter().map(|(seq, frame)| (id, seq, frame)));
        }
        let params: Params<'_> = &[
            &self.owner,
            &column(batch, |it| it.share.grant.epoch),
            &column(batch, |it| &it.id),
            &column(batch, |it| it.append.last_seq),
            &column(batch, |it| it.append.updated_ms),
            &column(batch, |it| it.append.running),
            &column(batch, |it| it.append.waiting),
            &column(batch, |it| &it.append.queue),
            &column(batch, |it| it.append.summary_seq),
            &column(batch, |it| &it.append.cwd_hash),
            &column(batch, |it| &it.append.parent),
            &column(&frames, |it| it.0),
            &column(&frames, |it| it.1),
            &column(&frames, |it| it.2),
            &column(batch, |it| it.append.follows),
            &column(batch, |it| it.append.due_ms),
        ];
        let row = self.database.one(Lane::Appends, APPEND, params).await?;
        Ok(Committed { live: row.get(0), set_back: row.get(1) })
    }
}
