//! Several journals read as one, in the order of time.

use std::collections::{BTreeMap, VecDeque};

use bingo_sdk::limits::EPOCH;
use bingo_sdk::{Code, Event, Frame, Level, Result, Seq, SessionId, Timestamp};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use ulid::Ulid;

pub(super) type Stored = BoxStream<'static, Result<Frame>>;

struct Merge {
    /// The oldest session first. None is read before its time, which keeps few files open.
    waiting: VecDeque<(SessionId, Stored)>,
    heads: BTreeMap<(Timestamp, SessionId), (Frame, Stored)>,
}

pub(super) fn by_time(journals: BTreeMap<SessionId, Stored>) -> impl Stream<Item = Result<Frame>> {
    let merge = Merge { waiting: journals.into_iter().collect(), heads: BTreeMap::new() };
    stream::try_unfold(merge, |mut merge| async move {
        Ok(merge.next().await?.map(|frame| (frame, merge)))
    })
}

/// The journal of a session that nobody holds, and a `sessionLost` if it ends unclosed.
/// Otherwise a client would wait for the end of a turn that no longer runs.
pub(super) fn with_its_end(journal: Stored) -> Stored {
    stream::try_unfold((journal.fuse(), None), |(mut journal, loss)| async move {
        let Some(frame) = journal.try_next().await? else {
            return Ok(loss.map(|(session, last)| (lost(session, last), (journal, None))));
        };
        let is_open = !matches!(frame.event, Event::SessionClosed { .. });
        let loss = is_open.then_some((frame.session, frame.seq));
        Ok(Some((frame, (journal, loss))))
    })
    .boxed()
}

/// It bears the time of the session's start, so that it is the same frame after a power cut.
fn lost(session: SessionId, last: Seq) -> Frame {
    let ts = Timestamp::try_from(Ulid(session.into()).datetime()).unwrap_or_default();
    let text = "this sub-agent was cut off when bingo stopped".into();
    let event = Event::Notice { level: Level::Warning, code: Code::SessionLost, text };
    // No holder uses the last `seq` of an epoch.
    Frame { seq: last | (EPOCH - 1), ts, session, cause: None, event }
}

impl Merge {
    async fn next(&mut self) -> Result<Option<Frame>> {
        while let Some(journal) = self.take_due() {
            self.advance(journal).await?;
        }
        let Some((_, (frame, rest))) = self.heads.pop_first() else { return Ok(None) };
        self.advance(rest).await?;
        Ok(Some(frame))
    }

    fn take_due(&mut self) -> Option<Stored> {
        let now = self.heads.keys().next().map(|(ts, _)| ts.as_millisecond().unsigned_abs());
        let has_begun = |id: SessionId| now.is_none_or(|now| Ulid(id.into()).timestamp_ms() <= now);
        self.waiting.pop_front_if(|(id, _)| has_begun(*id)).map(|(_, journal)| journal)
    }

    async fn advance(&mut self, mut journal: Stored) -> Result<()> {
        if let Some(frame) = journal.try_next().await? {
            self.heads.insert((frame.ts, frame.session), (frame, journal));
        }
        Ok(())
    }
}
