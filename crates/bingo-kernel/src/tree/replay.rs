//! Several journals read as one, in the order of time.

use std::collections::{BTreeMap, VecDeque};

use bingo_sdk::{Frame, Result, SessionId, Timestamp};
use futures::stream::{self, BoxStream};
use futures::{Stream, TryStreamExt};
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
