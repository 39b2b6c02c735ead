//! Runs what the machine asks for, each job in its own task, so the actor never waits on one.
//!
//! Everything here is other people's code. A panic in it becomes an error, and what it says is
//! masked before it goes back to the machine.

mod budget;
mod gates;
mod model;
mod observers;
mod output;
mod reply;
mod rewind;
mod tool;
mod workshop;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{Code, Error, Item, Result, SessionId, SessionInfo};
use futures::FutureExt;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub(crate) use self::observers::Observers;
pub(crate) use self::workshop::{Workshop, closed};
use crate::actor::Mail;
use crate::handle::Address;
use crate::machine::{Job, Limit, Message};

/// For a plugin's quick duties, such as a verdict.
const PLUGIN_DEADLINE: Duration = Duration::from_secs(10);

/// Dropping this drops every job, and has the children stop.
pub(crate) struct Jobs {
    pub(crate) shop: Arc<Workshop>,
    pub(crate) children: BTreeMap<SessionId, Address>,
    /// The posts that plugins are still busy with.
    pub(crate) posts: usize,
    tasks: JoinSet<()>,
    turn: CancellationToken,
}

impl Jobs {
    pub(crate) fn new(shop: Arc<Workshop>) -> Self {
        let (children, tasks, turn) = Default::default();
        Self { shop, children, posts: 0, tasks, turn }
    }

    /// Whether something that is no turn needs the session open.
    pub(crate) fn is_holding(&self) -> bool {
        self.posts > 0 || !self.children.is_empty()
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
            Job::Consult { ticket, moment, session } => {
                self.spawn_for_turn(async move { shop.consult(ticket, moment, session).await });
            }
            Job::StoreTextLater { ticket, delay } => self.spawn_for_turn(async move {
                tokio::time::sleep(delay).await;
                shop.report(Message::StoreText(ticket));
            }),
            Job::AskForRounds { ticket, item } => self.spawn_for_turn(async move {
                shop.may_go_past(Limit::Rounds, item).await;
                shop.report(Message::BudgetDecided(ticket));
            }),
            Job::Judge(call) => self.spawn_for_turn(async move { shop.judge(call).await }),
            Job::Run { call, seen } => {
                self.tasks.spawn(async move { shop.run(call, seen, turn).await });
            }
            Job::Rewind { ticket, .. } if !self.children.is_empty() => {
                let busy = Error::new(Code::Busy, "the session has sub-agents at work");
                let rewinding = Err(busy.hint("interrupt them, or wait for their end"));
                shop.report(Message::Rewound { ticket, rewinding });
            }
            Job::Rewind { ticket, session, to_turn, item } => {
                self.tasks.spawn(async move {
                    let rewinding = shop.link(session).rewind(to_turn, item).await;
                    shop.report(Message::Rewound { ticket, rewinding });
                });
            }
            Job::Remember { session, rules } => {
                self.tasks.spawn(async move { shop.remember(session, rules).await });
            }
            Job::Posted { session, post } => {
                self.posts += 1;
                self.tasks.spawn(shop.posted(session, post));
            }
            Job::Reply { ask, answer } => shop.reply(ask, answer),
            Job::Halt => self.tell_children(|| Message::Halt),
            Job::Stop => self.tell_children(|| Message::Stop),
            Job::Retire => self.tell_children(|| Message::Retire),
            Job::Cancel => std::mem::take(&mut self.turn).cancel(),
        }
    }

    /// By their addresses, so that it comes after any input that was sent to them before.
    fn tell_children(&self, message: fn() -> Message) {
        self.children.values().for_each(|child| child.send(Mail::Machine(message())));
    }

    fn spawn_for_turn(&mut self, job: impl Future<Output = ()> + Send + 'static) {
        let turn = self.turn.clone();
        // Not one more poll: a job that woke with the interrupt would do its work in the next turn.
        self.tasks.spawn(async move {
            tokio::select! {
                biased;
                () = turn.cancelled() => {}
                () = job => {}
            }
        });
    }

    /// Lets what outlasts a turn come to its end, such as saving a rule.
    pub(crate) async fn finish(&mut self) {
        self.turn.cancel();
        self.shop.ended.cancel();
        while self.tasks.join_next().await.is_some() {}
    }

    pub(crate) async fn abort(&mut self) {
        self.shop.ended.cancel();
        self.tell_children(|| Message::Stop);
        self.tasks.shutdown().await;
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.shop.ended.cancel();
        self.tell_children(|| Message::Stop);
    }
}

impl Workshop {
    async fn remember(&self, session: SessionInfo, rules: Vec<String>) {
        for plugin in &self.kit.plugins {
            let saved = in_time(plugin.name(), plugin.remember(&session, &rules)).await.flatten();
            saved.unwrap_or_else(|error| self.warn(error));
        }
    }

    async fn posted(self: Arc<Self>, session: SessionInfo, post: Arc<Item>) {
        let room = Arc::new(self.link(session));
        for plugin in &self.kit.plugins {
            let done = in_time(plugin.name(), plugin.posted(&post, room.clone())).await;
            done.unwrap_or_else(|error| self.warn(error));
        }
        self.post(Mail::Delivered);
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
