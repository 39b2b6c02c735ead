//! One seed: a few processes that each end badly, and a calm one that must leave nothing undone.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bingo_kernel::{Kernel, Tuning, World};
use bingo_sdk::*;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::disk::Fault;
use super::referee::{Checked, Referee, Report, ensure};
use crate::doubles::Parts;
use crate::rig::options;

/// All that is outside the kernel.
#[derive(Clone)]
pub(super) struct Stage(Arc<(Mutex<Props>, Mutex<Referee>)>);

pub(super) struct Props {
    pub(super) parts: Parts,
    /// Strikes at the end of a countdown of writes.
    pub(super) fault: Option<(u64, Fault)>,
    pub(super) death: CancellationToken,
    pub(super) is_calm: bool,
    /// The model starts sub-agents often, so that some runs grow deep trees.
    pub(super) delegates: bool,
    /// The way to the latest life of each session in this process, which keeps none open.
    pub(super) links: BTreeMap<SessionId, Arc<dyn SessionLink>>,
    pub(super) clock: Option<Arc<dyn World>>,
    dice: fastrand::Rng,
    names: u64,
}

impl Stage {
    pub(super) fn props(&self) -> MutexGuard<'_, Props> {
        self.0.0.lock().unwrap()
    }

    pub(super) fn referee(&self) -> MutexGuard<'_, Referee> {
        self.0.1.lock().unwrap()
    }

    pub(super) fn roll(&self, sides: u64) -> u64 {
        self.props().dice.u64(..sides)
    }

    pub(super) fn index(&self, len: usize) -> usize {
        self.roll(len.max(1) as u64) as usize
    }

    pub(super) fn choose<T>(&self, among: impl IntoIterator<Item = T>) -> Option<T> {
        let all: Vec<T> = among.into_iter().collect();
        let index = self.index(all.len());
        all.into_iter().nth(index)
    }

    pub(super) fn pick<T: Clone>(&self, among: &[T]) -> T {
        among[self.index(among.len())].clone()
    }

    pub(super) fn name(&self) -> String {
        let mut props = self.props();
        props.names += 1;
        format!("n{}", props.names)
    }

    /// Takes a while, one time in so many, which lets other things happen meanwhile.
    pub(super) async fn dawdle(&self, odds: u64) {
        if self.roll(odds) == 0 {
            sleep(Duration::from_millis(self.roll(12))).await;
        }
    }

    /// Those that got as far as having a model.
    pub(super) fn sessions(&self) -> Vec<SessionId> {
        let referee = self.referee();
        let usable = referee.books.iter().filter(|(_, book)| book.state.config.model.is_some());
        usable.map(|(id, _)| *id).collect()
    }

    fn raise(&self) {
        let broken = self.referee().broken.clone();
        assert!(broken.is_none(), "{:.4000}", broken.unwrap_or_default());
    }
}

/// Each process starts at a random time of day, so the clock often goes back.
struct Clock(Stage, Timestamp, Instant);

impl World for Clock {
    fn now(&self) -> Timestamp {
        self.1 + self.2.elapsed()
    }

    fn random(&self) -> u128 {
        self.0.props().dice.u128(..)
    }
}

pub(super) struct Run {
    pub(super) stage: Stage,
    pub(super) clients: [Client; 3],
    /// Those that clients have opened, in order.
    pub(super) sessions: Vec<SessionId>,
    pub(super) sent: Vec<(SessionId, IntentId, Intent)>,
}

pub(super) fn play(seed: u64, trace: bool) -> Report {
    let (parts, death, mut referee) = <(_, _, Referee)>::default();
    referee.trace = trace;
    let dice = fastrand::Rng::with_seed(seed);
    let (links, delegates) = (BTreeMap::new(), seed.is_multiple_of(5));
    let props = Props {
        parts,
        links,
        delegates,
        fault: None,
        death,
        is_calm: false,
        clock: None,
        dice,
        names: 0,
    };
    let stage = Stage(Arc::new((props.into(), referee.into())));
    let (clients, sessions, sent) = Default::default();
    let mut run = Run { stage: stage.clone(), clients, sessions, sent };
    for _ in 0..=stage.roll(3) {
        run.process(Run::storm);
        if stage.roll(2) == 0 {
            run.cut_power();
        }
    }
    stage.props().is_calm = true;
    run.process(Run::calm);
    std::mem::take(&mut stage.referee().report)
}

impl Run {
    /// Dropping the runtime stops every task where it stands, as `kill -9` would.
    fn process(&mut self, life: impl AsyncFnOnce(&mut Self, &Kernel)) {
        let (stage, death) = (self.stage.clone(), CancellationToken::new());
        let tuning = Tuning {
            event_buffer_capacity: stage.pick(&[1, 5, 20, 512]).try_into().unwrap(),
            max_rounds: stage.pick(&[0, 0, 2]).try_into().ok(),
            max_agents: stage.pick(&[0, 0, 0, 2]).try_into().ok(),
            max_tokens: stage.pick(&[0, 0, 0, 300]).try_into().ok(),
            retries: 2,
            snapshot_bytes: if stage.roll(6) == 0 {
                stage.pick(&[8 << 10, 64 << 10])
            } else {
                usize::MAX
            },
            ..Tuning::default()
        };
        stage.props().parts.0.lock().unwrap().tuning = tuning;
        stage.props().fault = None;
        stage.props().death = death.clone();
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().unwrap().block_on(async {
            let start = Timestamp::from_second(1_800_000_000 + stage.roll(9000) as i64).unwrap();
            let clock = Arc::new(Clock(stage.clone(), start, Instant::now()));
            stage.props().clock = Some(clock.clone());
            let kernel = Kernel::in_world(Arc::new(stage.clone()), Arc::new(stage.clone()), clock);
            if tuning.snapshot_bytes < usize::MAX || stage.props().is_calm {
                check_snapshots(&stage).await;
            }
            let life = death.run_until_cancelled(life(self, &kernel));
            let ended = timeout(Duration::from_secs(1_000_000), life).await;
            stage.raise();
            assert!(ended.is_ok(), "[no-hang] the kernel never answered");
        });
        for client in &mut self.clients {
            client.link = None;
        }
        stage.props().links.clear();
        stage.props().clock = None;
    }

    async fn storm(&mut self, kernel: &Kernel) {
        let stage = self.stage.clone();
        let most_steps = if stage.roll(100) == 0 { 150 } else { 24 };
        for _ in 0..stage.roll(most_steps) {
            if stage.roll(16) == 0 {
                let fault = (stage.roll(20), stage.pick(&[Fault::Error, Fault::Death]));
                stage.props().fault = Some(fault);
            }
            for _ in 0..=stage.roll(3) {
                self.make_move(kernel).await;
            }
            sleep(Duration::from_millis(stage.pick(&[0, 1, 3, 10, 40, 200, 2000, 700_000]))).await;
            for client in self.clients.iter_mut().filter(|client| !client.is_stalled) {
                client.compare(&stage).await;
            }
            stage.raise();
        }
        if stage.roll(4) > 0 {
            return stage.referee().count("kill");
        }
        stage.referee().count("shutdown");
        kernel.shutdown().await;
        for client in &mut self.clients {
            client.compare(&stage).await;
        }
    }

    /// Each journal keeps what was synced, and any part of the rest.
    fn cut_power(&mut self) {
        let mut referee = self.stage.referee();
        referee.count("power cut");
        for id in referee.books.keys().copied().collect::<Vec<_>>() {
            let (synced, written) = (referee.store.synced(id), referee.books[&id].frames.len());
            let kept = synced + self.stage.pick(&[0, self.stage.index(written - synced + 1)]);
            referee.judge(|it| it.cut(id, kept));
        }
        // A view may hold frames that are gone.
        self.clients = Default::default();
    }

    /// Sends again what nobody saw acknowledged, as a client would, and lets the queue run dry.
    async fn calm(&mut self, kernel: &Kernel) {
        let stage = self.stage.clone();
        for id in stage.sessions() {
            // The root is where a descendant's questions open.
            let root = stage.referee().lineage(id).pop().unwrap();
            let [own, above, _] = &mut self.clients;
            let session = open(kernel, id, own, false).await;
            let root = open(kernel, root, above, true).await;
            let sent: Vec<_> = self.sent.iter().filter(|(to, ..)| *to == id).collect();
            for (_, id, intent) in &sent {
                if !stage.referee().acked.contains(id) {
                    session.send(id.clone(), intent.clone());
                }
            }
            session.interrupt(stage.name().into(), Scope::Pause);
            session.submit(stage.name().into(), Input::text("/every remove 1"));
            for _ in 0..=self.sent.len() {
                sleep(Duration::from_secs(600)).await;
                own.compare(&stage).await;
                above.compare(&stage).await;
                let Some(question) = above.view.as_ref().unwrap().root().interactions.first()
                else {
                    break;
                };
                let deny = Answer::Deny { reason: None };
                root.answer(stage.name().into(), question.id, deny, Activation::Programmatic);
            }
            stage.referee().judge(|it| check_rest(it, id, sent.iter().map(|(_, id, _)| id)));
        }
    }
}

async fn check_snapshots(stage: &Stage) {
    for id in stage.sessions() {
        let store = stage.referee().store.clone();
        match bingo_kernel::check_snapshot(&store, id).await {
            Ok(true) => stage.referee().count("snapshot"),
            Ok(false) => {}
            Err(error) => panic!("[snapshot] {error}"),
        }
    }
}

async fn open(
    kernel: &Kernel,
    id: SessionId,
    client: &mut Client,
    children: bool,
) -> Arc<dyn Session> {
    let mut options = options();
    options.children = children;
    let opened = kernel.open(Selector::ById { id }, options).await;
    let attachment = opened.unwrap_or_else(|error| panic!("[opens] {error}"));
    let session = attachment.session.clone();
    client.attach(attachment, children, true);
    session
}

fn check_rest<'a>(
    referee: &Referee,
    session: SessionId,
    sent: impl Iterator<Item = &'a IntentId>,
) -> Checked {
    let book = &referee.books[&session];
    ensure!("one-ending", book.state.turn.is_none(), book.state.turn);
    ensure!("one-ending", book.state.interactions.is_empty(), book.state.interactions);
    ensure!("one-result", book.open.is_empty(), book.open);
    ensure!("goal-ends", !book.state.has_unfinished_work(), book.state.extensions);
    ensure!("intent-kept", book.state.queue.is_empty(), book.state.queue);
    for intent in sent {
        let is_final = book.outcomes.get(intent).is_some_and(|it| *it != Outcome::Queued);
        ensure!("intent-kept", is_final, intent);
    }
    Ok(())
}
