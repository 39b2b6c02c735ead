//! Reading a journal by pages. Between them, a slow reader holds no connection and no snapshot.

use std::mem;
use std::sync::Arc;

use bingo_sdk::{Code, Error, Frame, Result, Seq, SessionId};
use futures::future::ready;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio_postgres::Row;

use super::database::Database;
use crate::line::{self, Line};

/// At most 1,024 frames, and none that starts past 2 MiB. Measuring a frame does not fetch it.
const PAGE: &str = "
    SELECT seq, frame FROM (
        SELECT seq, frame,
            sum(octet_length(frame)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING)
                - octet_length(frame) AS start
        FROM bingo_frames WHERE session = $1 AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT 1024
    ) page
    WHERE start < 2097152 ORDER BY seq";

pub(super) async fn last_seq(database: &Database, session: SessionId) -> Result<i64> {
    let sql = "SELECT last_seq FROM bingo_sessions WHERE id = $1";
    let row = database.row(sql, &[&session.to_string()]).await?;
    Ok(row.ok_or_else(|| database.no_session(session))?.get(0))
}

/// The frames past `after` that the journal has when the stream is first polled.
pub(super) fn frames(
    database: Arc<Database>,
    session: SessionId,
    after: Seq,
) -> BoxStream<'static, Result<Frame>> {
    let start = (database, i64::try_from(after).unwrap_or(i64::MAX), None);
    let pages = stream::try_unfold(start, move |(database, after, end)| async move {
        let end = match end {
            Some(end) => end,
            None => last_seq(&database, session).await?,
        };
        if after >= end {
            return Ok(None);
        }
        let rows = database.query(PAGE, &[&session.to_string(), &after, &end]).await?;
        let Some(last) = rows.last().map(|row| row.get(0)) else {
            // Unless the session has been deleted meanwhile.
            last_seq(&database, session).await?;
            return Err(damaged(session, end, "the frame is missing"));
        };
        let mut previous = after.cast_unsigned();
        let frames = stream::iter(rows).map(move |row| {
            let line = parse(session, &row)?;
            match line.misplaced(mem::replace(&mut previous, line.value.seq)) {
                Some(why) => Err(damaged(session, row.get(0), &why)),
                None => Ok(line.value),
            }
        });
        Ok(Some((frames, (database, last, Some(end)))))
    });
    let until_error = pages.try_flatten().scan(false, |failed, frame| {
        ready((!mem::replace(failed, frame.is_err())).then_some(frame))
    });
    until_error.fuse().boxed()
}

/// The row has a `seq` and a frame.
pub(super) fn parse(session: SessionId, row: &Row) -> Result<Line> {
    line::parse(row.get(1)).map_err(|why| damaged(session, row.get(0), &why.to_string()))
}

fn damaged(session: SessionId, seq: i64, why: &str) -> Error {
    Error::new(Code::Damaged, format!("session {session} is damaged at seq {seq}: {why:.200}"))
        .hint("restore its rows in bingo_frames from a backup")
}
