//! Runs what the machine asks for, each job in its own task, so the actor never waits on one.
//!
//! What they run is other people's code, so a panic in it becomes an error.

mod gates;
mod model;
mod plugins;
mod rewind;
mod timer;
mod tool;

use std::collections::BTreeMap;
use std::sync::Arc;

use bingo_sdk::{Code, Error, SessionId};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::link::PluginLink;
use crate::machine::{Control, Job, Limit, Message, SessionRecord};
use crate::mail::{Address, Mail};
use crate::services::Services;

/// Dropping this drops every job, and has the children stop.
pub(crate) struct Jobs {
    services: Arc<Services>,
    pub(crate) children: BTreeMap<SessionId, Address>,
    /// The posts that plugins are still busy with.
    pub(crate) posts: usize,
    tasks: JoinSet<()>,
    turn: CancellationToken,
    timer: Option<DropGuard>,
}

impl Jobs {
    pub(crate) fn new(services: Arc<Services>) -> Self {
        Self {
            services,
            children: BTreeMap::new(),
            posts: 0,
            tasks: JoinSet::new(),
            turn: CancellationToken::new(),
            timer: None,
        }
    }

    /// Whether something that is no turn needs the session open.
    pub(crate) fn is_holding(&self) -> bool {
        self.posts > 0 || !self.children.is_empty()
    }

    pub(crate) fn start(&mut self, job: Job) {
        while self.tasks.try_join_next().is_some() {}
        let (services, turn) = (self.services.clone(), self.turn.clone());
        match job {
            Job::Brief { ticket, session } => {
                self.spawn_for_turn(async move { model::brief(&services, ticket, session).await });
            }
            Job::Request { ticket, delay, session, context, begins_compaction } => {
                self.spawn_for_turn(async move {
                    if let Some(is_asked) = begins_compaction {
                        plugins::tell_compaction(
                            PluginLink::new(&services, session.clone()),
                            is_asked,
                        )
                        .await;
                    }
                    model::request(&services, ticket, delay, session, context).await
                });
            }
            Job::Consult { ticket, moment, session } => {
                self.spawn_for_turn(async move {
                    plugins::consult(&services, ticket, moment, session).await
                });
            }
            Job::StoreTextLater { ticket, delay } => self.spawn_for_turn(async move {
                tokio::time::sleep(delay).await;
                services.mailbox().report(Message::StoreText(ticket));
            }),
            Job::AskForRounds { ticket, item } => self.spawn_for_turn(async move {
                services.node.may_go_past(Limit::Rounds, item, &services.kit.tuning).await;
                services.mailbox().report(Message::BudgetDecided(ticket));
            }),
            Job::Judge(call) => {
                self.spawn_for_turn(async move { gates::judge(&services, call, turn).await })
            }
            Job::Ask { item, question } => {
                self.spawn_for_turn(async move { gates::ask(&services, item, question).await })
            }
            Job::Review { ticket, session } => self.spawn_for_turn(async move {
                let review = plugins::review(&PluginLink::new(&services, session)).await;
                services.mailbox().report(Message::Reviewed { ticket, review });
            }),
            Job::Wait { ticket, delay } => self.spawn_for_turn(async move {
                timer::sleep(&*services.world, delay).await;
                services.mailbox().report(Message::Waited(ticket));
            }),
            Job::SetTimer(time) => self.timer = time.map(|time| timer::set(services, time)),
            Job::TellIdle { session, cause } => {
                self.tasks.spawn(plugins::tell_idle(PluginLink::new(&services, session), cause));
            }
            Job::TellAlarm { session, now } => {
                self.tasks.spawn(plugins::tell_alarm(PluginLink::new(&services, session), now));
            }
            Job::Run { call, seen } => {
                self.tasks.spawn(async move { tool::run(&services, call, seen, turn).await });
            }
            Job::Rewind { ticket, .. } if !self.children.is_empty() => {
                let busy = Error::new(Code::Busy, "the session has sub-agents at work");
                let rewinding = Err(busy.hint("interrupt them, or wait for their end"));
                services.mailbox().report(Message::Rewound { ticket, rewinding });
            }
            Job::Rewind { ticket, session, direction, item } => {
                self.tasks.spawn(async move {
                    let rewinding =
                        rewind::run(&PluginLink::new(&services, session), direction, item).await;
                    services.mailbox().report(Message::Rewound { ticket, rewinding });
                });
            }
            Job::Remember { session, rules } => {
                self.tasks.spawn(async move { plugins::remember(&services, session, rules).await });
            }
            Job::Posted { session, post } => {
                self.posts += 1;
                self.tasks.spawn(plugins::posted(services, session, post));
            }
            Job::Reply { ask, answer } => services.node.reply(ask, answer),
            Job::TellChildren(control) => self.tell_children(control),
            Job::CancelTurn => std::mem::take(&mut self.turn).cancel(),
        }
    }

    pub(crate) fn take_snapshot(&mut self, record: SessionRecord) {
        let services = self.services.clone();
        self.tasks.spawn(async move { services.take_snapshot(record).await });
    }

    /// By their addresses, so that it comes after any input that was sent to them before.
    fn tell_children(&self, control: Control) {
        self.children.values().for_each(|child| child.send(Mail::Control(control)));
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
        self.services.ended.cancel();
        while self.tasks.join_next().await.is_some() {}
    }

    pub(crate) async fn abort(&mut self) {
        self.services.ended.cancel();
        self.tell_children(Control::Stop);
        self.tasks.shutdown().await;
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.services.ended.cancel();
        self.tell_children(Control::Stop);
    }
}
