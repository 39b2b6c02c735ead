//! Runs what the machine asks for, each job in its own task, so the actor never waits on one.
//!
//! Everything here is other people's code. A panic in it becomes an error, and what it says is
//! masked before it goes back to the machine.

mod model;
mod output;
mod rewind;
mod tool;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bingo_sdk::{Answer, Code, Error, Result, SessionInfo, Store};
use futures::FutureExt;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::Kit;
use crate::actor::Mail;
use crate::machine::{AskId, Job, Machine, Message};
use crate::secrets::Secrets;

/// For a plugin's quick duties, such as a verdict.
const PLUGIN_DEADLINE: Duration = Duration::from_secs(10);

/// What the jobs of one session share.
pub(crate) struct Workshop {
    pub(crate) kit: Kit,
    pub(crate) secrets: Secrets,
    pub(crate) store: Arc<dyn Store>,
    mailbox: UnboundedSender<Mail>,
    asks: Mutex<Asks>,
}

#[derive(Default)]
struct Asks {
    last: AskId,
    waiting: HashMap<AskId, oneshot::Sender<Answer>>,
}

impl Workshop {
    pub(crate) fn new(kit: Kit, store: Arc<dyn Store>, mailbox: UnboundedSender<Mail>) -> Self {
        Self { secrets: Secrets::new(&kit.secrets), kit, store, mailbox, asks: Mutex::default() }
    }

    /// Once the actor has gone, nobody needs the mail.
    pub(crate) fn post(&self, mail: Mail) {
        self.mailbox.send(mail).ok();
    }

    /// Asks the actor for something of its machine, as it stands after the mail so far.
    pub(crate) async fn look<T: Send + 'static>(
        &self,
        at: impl FnOnce(&Machine) -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.post(Mail::look(at, reply));
        answer.await.map_err(|_| Error::new(Code::Closed, "the session has closed"))
    }

    fn report(&self, message: Message) {
        self.post(Mail::Machine(message));
    }

    fn asks(&self) -> MutexGuard<'_, Asks> {
        self.asks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn mask_error(&self, mut error: Error) -> Error {
        self.secrets.mask(&mut error.message);
        error.hint.iter_mut().for_each(|hint| self.secrets.mask(hint));
        error
    }

    async fn remember(&self, session: SessionInfo, rules: Vec<String>) {
        for plugin in &self.kit.plugins {
            let saved = in_time(plugin.name(), plugin.remember(&session, &rules)).await.flatten();
            if let Err(error) = saved {
                self.report(Message::Warn(self.mask_error(error)));
            }
        }
    }
}

/// Dropping this drops every job.
pub(crate) struct Jobs {
    pub(crate) shop: Arc<Workshop>,
    tasks: JoinSet<()>,
    turn: CancellationToken,
}

impl Jobs {
    pub(crate) fn new(shop: Arc<Workshop>) -> Self {
        Self { shop, tasks: JoinSet::new(), turn: CancellationToken::new() }
    }

    pub(crate) fn start(&mut self, job: Job) {
        while self.tasks.try_join_next().is_some() {}
        let (shop, turn) = (self.shop.clone(), self.turn.clone());
        match job {
            Job::Brief { ticket, session } => {
                self.spawn_for_turn(async move { shop.brief(ticket, session).await });
            }
            Job::Request { ticket, delay, session, context } => {
                self.spawn_for_turn(
                    async move { shop.request(ticket, delay, session, context).await },
                );
            }
            Job::Judge(call) => self.spawn_for_turn(async move { shop.judge(call).await }),
            Job::Run { call, seen } => {
                self.tasks.spawn(async move { shop.run(call, seen, turn).await });
            }
            Job::Rewind { ticket, session, to_turn, item } => {
                self.tasks.spawn(async move {
                    let rewinding = shop.rewind(session, to_turn, item).await;
                    shop.report(Message::Rewound { ticket, rewinding });
                });
            }
            Job::Remember { session, rules } => {
                self.tasks.spawn(async move { shop.remember(session, rules).await });
            }
            Job::Reply { ask, answer } => {
                if let Some(waiting) = shop.asks().waiting.remove(&ask) {
                    waiting.send(answer).ok();
                }
            }
            Job::Cancel => std::mem::take(&mut self.turn).cancel(),
        }
    }

    fn spawn_for_turn(&mut self, job: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.turn.clone().run_until_cancelled_owned(job).map(drop));
    }

    /// Lets what outlasts a turn come to its end, such as saving a rule.
    pub(crate) async fn finish(&mut self) {
        self.turn.cancel();
        while self.tasks.join_next().await.is_some() {}
    }

    pub(crate) async fn abort(&mut self) {
        self.tasks.shutdown().await;
    }
}

/// Runs `who`'s code, which may panic.
pub(crate) async fn guarded<T>(who: &str, work: impl Future<Output = T>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Error::new(Code::Internal, format!("{who} panicked: {text}"))
    })
}

/// Runs `who`'s code, which may also hang.
pub(crate) async fn in_time<T>(who: &str, work: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(PLUGIN_DEADLINE, guarded(who, work)).await.unwrap_or_else(|_| {
        let seconds = PLUGIN_DEADLINE.as_secs();
        Err(Error::new(Code::Internal, format!("{who} did not answer within {seconds} s")))
    })
}
