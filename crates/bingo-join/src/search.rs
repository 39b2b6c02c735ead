//! Getting at a session: by way of its holder, or by its lock or lease once that is free.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Attachment, Code, Error, Holder, LocalHost, OpenOptions, Result, Selector, SessionId,
};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::Connection;
use crate::contact::Route;
use crate::directory::{Directory, held_by, identity};
use crate::rescue;

/// For a holder that has the lock and no socket yet.
const WAIT_FOR_SOCKET: Duration = Duration::from_secs(2);
/// For a process that has been asked and has not answered.
const WAIT_FOR_ANSWER: Duration = Duration::from_secs(10);

/// With the connection to the process that holds the session, unless that is this one.
pub(crate) type Found = (Attachment, Option<HolderConnection>);

/// A connection to a holder. It is cut when the holder's lease ends, since a frozen process
/// never hangs up.
pub(crate) struct HolderConnection {
    pub(crate) client: Connection,
    _watch: JoinSet<()>,
}

enum Answer {
    Final(Box<Result<Found>>),
    /// The process is gone, is leaving or does not hold the session.
    NotHere(Error),
}

#[derive(Clone)]
pub(crate) struct Search {
    pub(crate) local: Arc<dyn LocalHost>,
    pub(crate) directory: Directory,
    pub(crate) id: SessionId,
    pub(crate) options: OpenOptions,
}

impl Search {
    pub(crate) async fn open(&self) -> Result<Found> {
        self.run(|| self.local.open(Selector::ById { id: self.id }, self.options.clone())).await
    }

    pub(crate) async fn take_over(&self) -> Result<Found> {
        self.run(|| self.local.take_over(self.id, self.options.clone())).await
    }

    /// All are asked at once, so that a suspended process holds up nobody else's guests.
    async fn run<F>(&self, open_here: impl Fn() -> F) -> Result<Found>
    where
        F: Future<Output = Result<Attachment>>,
    {
        let mut wait = Wait::new();
        let mut answers = FuturesUnordered::new();
        loop {
            let holder = self.directory.holder(self.id).await?;
            if holder.is_none() {
                self.directory.may_take(self.id).await?;
            }
            let locked = match &holder {
                Some(holder) if !holder.is_this_process => held_by(self.id, holder),
                _ => match open_here().await {
                    Err(error) if error.code == Code::Locked => error,
                    Err(error) => return Err(error),
                    Ok(attachment) if holder.is_some() => return Ok((attachment, None)),
                    Ok(attachment) => {
                        self.wake_the_rest().await;
                        return Ok((attachment, None));
                    }
                },
            };
            if holder.as_ref().map(identity) != wait.holder.as_ref().map(identity) {
                wait = Wait::new();
                answers.clear();
            }
            if wait.is_in_vain(holder.as_ref()) {
                return Err(wait.explain(locked));
            }
            let routes = self.directory.routes(holder.as_ref()).into_iter();
            let new = routes.filter(|route| wait.asked.insert(route.clone()));
            answers.extend(new.map(|route| self.ask(route, holder.clone())));
            wait.holder = holder;
            let next_round = Instant::now() + self.directory.pause();
            while let Ok(Some((route, answer))) = timeout_at(next_round, answers.next()).await {
                match answer {
                    Answer::Final(found) => return *found,
                    Answer::NotHere(why) => wait.refusal = Some(why),
                }
                wait.asked.remove(&route);
            }
            sleep_until(next_round).await;
        }
    }

    /// A tree that was taken for a client is no longer abandoned, so no rescue would come to it.
    async fn wake_the_rest(&self) {
        if let Some(cluster) = self.directory.cluster().filter(|_| self.directory.is_node)
            && let Err(error) = rescue::wake(&self.local, cluster, self.id).await
        {
            tracing::warn!(%error, "a session of the tree was not taken over");
        }
    }

    async fn ask(&self, route: Route, holder: Option<Holder>) -> (Route, Answer) {
        let Directory { sockets, transport, .. } = &self.directory;
        let client = match route.connect(sockets, &**transport).await {
            Ok(client) => client,
            Err(why) => return (route, Answer::NotHere(why)),
        };
        let opened = client.host.open(Selector::ById { id: self.id }, self.options.clone()).await;
        let answer = match opened {
            Err(why @ Error { code: Code::Locked | Code::Closed | Code::Io, .. }) => {
                Answer::NotHere(why)
            }
            opened => {
                let found = opened.map(|it| (it, Some(self.watch(client, holder))));
                Answer::Final(Box::new(found))
            }
        };
        (route, answer)
    }

    fn watch(&self, client: Connection, holder: Option<Holder>) -> HolderConnection {
        let directory = self.directory.clone();
        let id = self.id;
        let watched = client.clone();
        let mut _watch = JoinSet::new();
        _watch.spawn(async move {
            directory.deposed(id, holder).await;
            (watched.disconnect)();
        });
        HolderConnection { client, _watch }
    }
}

/// The tries to reach one holder.
struct Wait {
    start: Instant,
    /// As last seen.
    holder: Option<Holder>,
    /// The routes that have not answered yet.
    asked: HashSet<Route>,
    refusal: Option<Error>,
}

impl Wait {
    fn new() -> Self {
        Self { start: Instant::now(), holder: None, asked: HashSet::new(), refusal: None }
    }

    /// Whether to give up on a holder that is alive and cannot be reached. A lock shows that it is
    /// alive, and so does a renewed lease. A lease that is not renewed is waited out.
    fn is_in_vain(&self, now: Option<&Holder>) -> bool {
        let lives = now.zip(self.holder.as_ref()).is_none_or(|(a, b)| a.remaining > b.remaining);
        let limit = if self.asked.is_empty() { WAIT_FOR_SOCKET } else { WAIT_FOR_ANSWER };
        lives && self.start.elapsed() > limit
    }

    fn explain(self, mut locked: Error) -> Error {
        locked.message += ", which cannot be joined";
        if self.holder.is_none_or(|holder| holder.is_this_process) {
            return locked;
        }
        let check = "check that its --advertise URL leads from here to that node alone";
        let (cause, hint) = match self.refusal {
            Some(refusal) => (refusal.message, check),
            None if !self.asked.is_empty() => ("it does not answer".into(), check),
            None => (
                "it has no listening address, and no socket on this machine".into(),
                "join it on its own machine, or close it there and use `bingo serve --listen`",
            ),
        };
        Error::new(Code::Locked, format!("{locked}: {cause}")).hint(hint)
    }
}
