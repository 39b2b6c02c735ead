//! `bingo log --follow`. It reads the journal as it grows, whoever writes it. So it attaches to
//! nothing: it keeps no session open, takes none over, and is never asked a question.

use std::time::{Duration, SystemTime};

use bingo_sdk::{Frame, Result, Seq, SessionId, Store, Summary};
use bingo_store::FileStore;
use bingo_surface_print::{Ending, Format, log};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use super::signals;

const PAUSE: Duration = Duration::from_millis(50);

struct Tail {
    store: FileStore,
    session: SessionId,
    last: Seq,
    frames: BoxStream<'static, Result<Frame>>,
    /// The journal's length and time from before the latest read.
    mark: Option<(u64, SystemTime)>,
}

impl Tail {
    async fn next(&mut self) -> Result<Frame> {
        loop {
            if let Some(frame) = self.frames.try_next().await? {
                self.last = frame.seq;
                return Ok(frame);
            }
            let file = std::fs::metadata(self.store.journal_path(self.session));
            let mark = file.and_then(|file| Ok((file.len(), file.modified()?))).ok();
            // With no file, the read says what is wrong.
            if mark.is_some() && mark == self.mark {
                tokio::time::sleep(PAUSE).await;
            } else {
                (self.mark, self.frames) =
                    (mark, self.store.read(self.session, self.last).fuse().boxed());
            }
        }
    }
}

pub(super) async fn run(
    store: FileStore,
    session: SessionId,
    children: &[Summary],
    format: Format,
) -> Result<Ending> {
    let mut signals = signals::listen()?;
    tokio::select! {
        logged = log(frames(store, session), children, format, tokio::io::stdout()) => logged.map(|()| Ending::Done),
        _ = signals.next() => Ok(Ending::Interrupted),
    }
}

/// The stored frames and all later ones. Only an error ends them.
fn frames(store: FileStore, session: SessionId) -> impl Stream<Item = Result<Frame>> {
    let tail = Tail { store, session, last: 0, frames: stream::empty().boxed(), mark: None };
    stream::try_unfold(tail, |mut tail| async move { Ok(Some((tail.next().await?, tail))) })
}
