//! `bingo log --follow`. It reads the journal as it grows, whoever writes it. So it attaches to
//! nothing: it keeps no session open, takes none over, and is never asked a question.

use std::time::{Duration, SystemTime};

use bingo_sdk::{Code, Error, Frame, Result, Seq, SessionId, Summary};
use bingo_surface_print::{Ending, Format, log};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::time::sleep;

use super::{signals, warn};
use crate::storage::Storage;

const FILE_PAUSE: Duration = Duration::from_millis(50);
const DATABASE_PAUSE: Duration = Duration::from_millis(200);

struct Tail {
    storage: Storage,
    session: SessionId,
    last: Seq,
    frames: BoxStream<'static, Result<Frame>>,
    /// The journal's length and time from before the latest read.
    mark: Option<(u64, SystemTime)>,
    is_cut_off: bool,
}

impl Tail {
    async fn next(&mut self) -> Result<Frame> {
        loop {
            let was_cut_off = std::mem::take(&mut self.is_cut_off);
            match self.frames.try_next().await {
                Ok(Some(frame)) => {
                    self.last = frame.seq;
                    return Ok(frame);
                }
                Ok(None) => {}
                Err(error) if self.is_outage(&error) => {
                    if !was_cut_off {
                        warn(&format!("{error}; waiting for the database"));
                    }
                    self.is_cut_off = true;
                }
                Err(error) => return Err(error),
            }
            self.wait().await;
            self.frames = self.storage.store().read(self.session, self.last);
        }
    }

    fn is_outage(&self, error: &Error) -> bool {
        error.code == Code::Io && matches!(self.storage, Storage::Postgres(_))
    }

    /// Returns once there may be more to read.
    async fn wait(&mut self) {
        let Storage::Files(files) = &self.storage else { return sleep(DATABASE_PAUSE).await };
        loop {
            let file = std::fs::metadata(files.journal_path(self.session));
            let mark = file.and_then(|file| Ok((file.len(), file.modified()?))).ok();
            // With no file, the read says what is wrong.
            if mark.is_none() || mark != self.mark {
                self.mark = mark;
                return;
            }
            sleep(FILE_PAUSE).await;
        }
    }
}

pub(super) async fn run(
    storage: Storage,
    session: SessionId,
    children: &[Summary],
    format: Format,
) -> Result<Ending> {
    let mut signals = signals::listen_with_deadline()?;
    let logging = log(frames(storage, session), children, format, tokio::io::stdout());
    tokio::select! {
        logged = logging => logged.map(|()| Ending::Done),
        _ = signals.next() => Ok(Ending::Interrupted),
    }
}

/// The stored frames and all later ones. Only an error ends them.
fn frames(storage: Storage, session: SessionId) -> impl Stream<Item = Result<Frame>> {
    let frames = storage.store().read(session, 0);
    let tail = Tail { storage, session, last: 0, frames, mark: None, is_cut_off: false };
    stream::try_unfold(tail, |mut tail| async move { Ok(Some((tail.next().await?, tail))) })
}
