//! A rig whose model can start sub-agents, and a client of its whole tree.

use std::sync::Arc;
use std::time::Duration;

use bingo_kernel::{Kernel, World};
use bingo_sdk::testing::MemoryStore;
use bingo_sdk::*;
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::agents::Agents;
use crate::doubles::{Parts, Read, Reply, Script};
use crate::rig::{create, line, options};

pub(crate) struct Grove {
    pub(crate) store: MemoryStore,
    pub(crate) parts: Parts,
    pub(crate) kernel: Kernel,
    pub(crate) root: Arc<dyn Session>,
    pub(crate) frames: Frames,
    pub(crate) tree: TreeState,
    pub(crate) seen: Vec<Arc<Frame>>,
    clock: Clock,
}

/// The journals of a tree are ordered by time, so the kernel must see the virtual time too.
#[derive(Clone, Copy)]
struct Clock(Instant);

impl World for Clock {
    fn now(&self) -> Timestamp {
        Timestamp::from_second(1_800_000_000).unwrap() + self.0.elapsed()
    }

    fn random(&self) -> u128 {
        fastrand::u128(..)
    }
}

pub(crate) fn call(tool: &str, input: Value) -> Reply {
    after(2, Reply::calls(&[(tool, input)]))
}

pub(crate) fn spawns(name: &str) -> Reply {
    call("agent", json!({"name": name}))
}

pub(crate) fn spawns_behind(name: &str) -> Reply {
    call("agent", json!({"name": name, "background": true}))
}

pub(crate) fn after(millis: u64, mut reply: Reply) -> Reply {
    reply.0.insert(0, Read::Pause(Duration::from_millis(millis)));
    reply
}

impl Grove {
    /// Each role is the first prompt of a session, with the model's replies to it.
    pub(crate) async fn new(roles: &[(&str, &[Reply])]) -> Self {
        Self::with(roles, create(None), |_| ()).await
    }

    pub(crate) async fn with(
        roles: &[(&str, &[Reply])],
        selector: Selector,
        set_up: impl FnOnce(&mut Script),
    ) -> Self {
        let roles = roles.iter().map(|(name, replies)| (name.to_string(), replies.to_vec().into()));
        let mut script = Script { roles: roles.collect(), ..Script::default() };
        script.more_plugins.push(Arc::new(Agents));
        set_up(&mut script);
        let parts = Parts(Arc::new(script.into()));
        Self::open(MemoryStore::default(), parts, Clock(Instant::now()), selector).await
    }

    async fn open(store: MemoryStore, parts: Parts, clock: Clock, selector: Selector) -> Self {
        let kernel =
            Kernel::in_world(Arc::new(store.clone()), Arc::new(parts.clone()), Arc::new(clock));
        Self::attach(store, parts, clock, kernel, selector).await
    }

    async fn attach(
        store: MemoryStore,
        parts: Parts,
        clock: Clock,
        kernel: Kernel,
        selector: Selector,
    ) -> Self {
        let mut options = options();
        options.children = true;
        let Attachment { session: root, snapshot, frames } =
            kernel.open(selector, options).await.unwrap();
        let tree = TreeState::new(snapshot);
        Self { store, parts, kernel, root, frames, tree, seen: Vec::new(), clock }
    }

    /// Another client of the same tree.
    pub(crate) async fn join(&self) -> Self {
        let (store, parts, kernel) = (self.store.clone(), self.parts.clone(), self.kernel.clone());
        Self::attach(store, parts, self.clock, kernel, Selector::ById { id: self.root.id() }).await
    }

    /// Opens the root as it would be had the process died just now.
    pub(crate) async fn crash(self) -> Self {
        let ids = self.store.list().await.unwrap().into_iter().map(|it| it.summary.id);
        let written: Vec<_> = ids.map(|id| (id, self.store.frames(id).len())).collect();
        self.kernel.shutdown().await;
        written.into_iter().for_each(|(id, len)| self.store.truncate(id, len));
        Self::open(self.store, self.parts, self.clock, Selector::ById { id: self.root.id() }).await
    }

    /// Reads frames until there is a silence of so many milliseconds.
    pub(crate) async fn pause(&mut self, millis: u64) {
        let silence = Duration::from_millis(millis);
        while let Ok(Some(frame)) = timeout(silence, self.frames.next()).await {
            assert!(!matches!(frame.event, Event::Lagged { .. }));
            self.tree.apply(&frame);
            self.seen.push(frame);
        }
    }

    /// Ten seconds are past every wait but a hang.
    pub(crate) async fn settle(&mut self) {
        self.pause(10_000).await;
    }

    /// The text is its own intent id.
    pub(crate) fn submit(&self, text: &str) {
        self.root.submit(text.into(), Input::text(text));
    }

    pub(crate) async fn run(&mut self, text: &str) {
        self.submit(text);
        self.settle().await;
    }

    pub(crate) async fn answer(&mut self, answer: Answer) {
        let id = self.tree.root().interactions[0].id;
        self.root.answer(id.to_string().into(), id, answer, Activation::Keyboard);
        self.settle().await;
    }

    /// The session with this title. The root's is its first prompt.
    pub(crate) fn state(&self, title: &str) -> &SessionState {
        let mut all = self.tree.descendants().chain([self.tree.root()]);
        all.find(|state| state.summary.title.as_deref() == Some(title)).unwrap()
    }

    pub(crate) fn id(&self, title: &str) -> SessionId {
        self.state(title).summary.id
    }

    pub(crate) fn transcript(&self, title: &str) -> String {
        lines(self.state(title))
    }

    pub(crate) fn seen_of(&self, session: SessionId) -> Vec<Frame> {
        self.seen.iter().filter(|it| it.session == session).map(|it| Frame::clone(it)).collect()
    }

    pub(crate) fn is_closed(&self, session: SessionId) -> bool {
        matches!(self.store.frames(session).last().unwrap().event, Event::SessionClosed { .. })
    }

    pub(crate) fn refusal(&self, of: &str) -> Option<Code> {
        self.seen.iter().find_map(|frame| match &frame.event {
            Event::IntentAck { intent, outcome: Outcome::Rejected { code, .. } } => {
                (intent.as_str() == of).then(|| code.clone())
            }
            _ => None,
        })
    }

    /// When each call began and ended.
    pub(crate) fn log(&self) -> String {
        self.parts.0.lock().unwrap().log.join(" ")
    }

    pub(crate) fn requests(&self) -> usize {
        self.parts.0.lock().unwrap().requests.len()
    }

    /// The view of an open session equals the kernel's, `seq` aside.
    pub(crate) async fn assert_agrees(&self, id: SessionId) {
        let mut snapshot =
            self.kernel.open(Selector::ById { id }, options()).await.unwrap().snapshot;
        let view = self.tree.get(id).unwrap();
        snapshot.seq = view.seq;
        assert_eq!(*view, snapshot);
    }
}

pub(crate) fn lines(state: &SessionState) -> String {
    state.items.iter().map(|item| line(item)).collect::<Vec<_>>().join("\n")
}
