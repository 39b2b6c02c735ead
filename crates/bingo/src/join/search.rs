//! Getting at a session that was locked: by way of its holder, or by its lock once that is free.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use bingo_kernel::Kernel;
use bingo_sdk::{Attachment, Code, Error, Host, OpenOptions, Result, Selector, SessionId};
use bingo_surface_rpc::Client;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};

use super::sockets::Sockets;

const PAUSE: Duration = Duration::from_millis(50);
/// For a holder that has the lock and no socket yet.
const PATIENCE: Duration = Duration::from_secs(2);
/// For a process that has been asked and has not answered.
const LONG_PATIENCE: Duration = Duration::from_secs(10);

/// With the process that holds the session, unless that is this one.
pub(super) type Found = (Attachment, Option<Client>);

#[derive(Clone)]
pub(super) struct Search {
    pub(super) kernel: Kernel,
    pub(super) sockets: Sockets,
    pub(super) id: SessionId,
    pub(super) options: OpenOptions,
}

impl Search {
    pub(super) async fn open(&self) -> Result<Found> {
        self.run(|| self.kernel.open(Selector::ById { id: self.id }, self.options.clone())).await
    }

    pub(super) async fn take_over(&self) -> Result<Found> {
        self.run(|| self.kernel.take_over(self.id, self.options.clone())).await
    }

    /// All are asked at once, so that a suspended process holds up nobody else's guests.
    async fn run<F>(&self, open_here: impl Fn() -> F) -> Result<Found>
    where
        F: Future<Output = Result<Attachment>>,
    {
        let (start, mut asked, mut answers) =
            (Instant::now(), BTreeSet::new(), FuturesUnordered::new());
        loop {
            let mut locked = match open_here().await {
                Err(error) if error.code == Code::Locked => error,
                opened => return Ok((opened?, None)),
            };
            if start.elapsed() > if asked.is_empty() { PATIENCE } else { LONG_PATIENCE } {
                locked.message += ", which cannot be joined";
                return Err(locked);
            }
            let others = self.sockets.others().into_iter();
            answers.extend(others.filter(|it| asked.insert(it.clone())).map(|it| self.ask(it)));
            let next_round = Instant::now() + PAUSE;
            while let Ok(Some((path, answer))) = timeout_at(next_round, answers.next()).await {
                if let Some(found) = answer.transpose()? {
                    return Ok(found);
                }
                asked.remove(&path);
            }
            tokio::time::sleep_until(next_round).await;
        }
    }

    /// There is no answer from a process that is gone, is leaving or does not hold the session.
    async fn ask(&self, path: PathBuf) -> (PathBuf, Option<Result<Found>>) {
        let answer = async {
            let (input, output) = self.sockets.connect(&path).await.ok()?.into_split();
            let client = Client::over_lines(input, output).await.ok()?;
            match client.open(Selector::ById { id: self.id }, self.options.clone()).await {
                Err(Error { code: Code::Locked | Code::Closed | Code::Io, .. }) => None,
                opened => Some(opened.map(|attachment| (attachment, Some(client)))),
            }
        };
        let answer = answer.await;
        (path, answer)
    }
}
