//! The `bingo` crate as a library.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use bingo::sdk::testing::MemoryStore;
use bingo::sdk::*;
use bingo::{Bingo, Builder, Environment, Options, PreparedSession, Started};
use bingo_store::testing::Postgres;
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::task::yield_now;
use tokio::time::timeout;

use crate::support::{Sandbox, fold};

fn builder(sandbox: &Sandbox, replies: Value) -> Builder {
    let home = sandbox.bingo_home.display().to_string();
    let env = [("BINGO_HOME".into(), home), ("BINGO_MODEL".into(), sandbox.script(replies))];
    Bingo::builder(Options::new(Environment::from(env), sandbox.project.clone()))
}

fn plain(sandbox: &Sandbox) -> Builder {
    builder(sandbox, json!([{"text": "Done.", "chunks": 5}]))
}

fn keyed(key: &str) -> Spec {
    Spec { key: Some(key.into()), ..Spec::default() }
}

struct Client {
    started: Started,
    frames: Frames,
}

impl Client {
    async fn start(mut prepared: PreparedSession) -> Self {
        let frames = prepared.subscribe().unwrap();
        Self { started: prepared.start().await.unwrap(), frames }
    }

    /// The frames up to the first that is `last`, or else to the subscription's end.
    async fn until(&mut self, last: impl Fn(&Event) -> bool) -> Vec<Frame> {
        let mut seen: Vec<Frame> = Vec::new();
        while !seen.last().is_some_and(|frame| last(&frame.event))
            && let Some(frame) = timeout(Duration::from_secs(60), self.frames.next()).await.unwrap()
        {
            seen.push(Frame::clone(&frame));
        }
        seen
    }

    async fn turn(&mut self, prompt: &str) -> Vec<Frame> {
        self.started.session.submit(prompt.into(), Input::text(prompt));
        let frames = self.until(ends_turn).await;
        let last = &frames.last().unwrap().event;
        assert!(matches!(last, Event::TurnCompleted { status: TurnStatus::Completed { .. }, .. }));
        frames
    }

    async fn close(mut self) -> Vec<Frame> {
        self.started.session.close().await;
        self.until(|_| false).await
    }
}

fn ends_turn(event: &Event) -> bool {
    matches!(event, Event::TurnCompleted { .. })
}

/// A session whose holder died in the middle of the model's answer.
async fn crashed(sandbox: &Sandbox, store: &MemoryStore) -> SessionId {
    let bingo = plain(sandbox).store(store.clone()).build().unwrap();
    let mut client = Client::start(bingo.prepare_session(Spec::default())).await;
    let id = client.turn("go").await[0].session;
    bingo.host().shutdown().await;
    let answers = |frame: &Frame| {
        frame.event.item().is_some_and(|item| matches!(item.body, Body::Assistant { .. }))
    };
    store.truncate(id, store.frames(id).iter().position(answers).unwrap() + 1);
    id
}

fn is_untouched(sandbox: &Sandbox) -> bool {
    fs::read_dir(&sandbox.bingo_home).unwrap().next().is_none()
}

#[tokio::test]
async fn with_children_a_subscription_has_a_sub_agents_frames() {
    let sandbox = Sandbox::new();
    let call = json!({"name": "agent", "input": {"prompt": "Look"}});
    let replies = json!([{"tools": [call]}, {"text": "Done."}, {"when": "Look", "text": "Seen."}]);
    let bingo = builder(&sandbox, replies).build().unwrap();
    let mut client = Client::start(bingo.prepare_session(Spec::default()).with_children()).await;
    let first_to_end = client.turn("go").await.pop().unwrap().session;
    assert_ne!(first_to_end, client.started.session.id());
}

#[tokio::test]
async fn a_session_whose_folder_is_gone_goes_on_in_the_fallback() {
    let sandbox = Sandbox::new();
    let (bingo, cwd) = (plain(&sandbox).build().unwrap(), sandbox.root.join("tmp"));
    let spec = Spec { cwd: cwd.clone(), ..Spec::default() };
    let mut client = Client::start(bingo.prepare_session(spec)).await;
    let id = client.turn("go").await[0].session;
    bingo.host().shutdown().await;
    fs::remove_dir(cwd).unwrap();

    let bingo = plain(&sandbox).build().unwrap();
    assert!(bingo.prepare_resume_session(id).start().await.is_err());
    let moved = Client::start(bingo.prepare_resume_session(id).fallback_cwd(&sandbox.home)).await;
    assert_eq!(moved.started.session.snapshot().await.unwrap().summary.cwd, sandbox.home);
}

// There is no runtime here, so nothing could be spawned.
#[test]
fn preparing_and_subscribing_are_synchronous_and_touch_nothing() {
    let sandbox = Sandbox::new();
    let bingo = plain(&sandbox).build().unwrap();
    let mut all = [bingo.prepare_session(keyed("a")), bingo.prepare_resume_session(7.into())];
    for prepared in &mut all {
        assert!(prepared.subscribe().unwrap().next().now_or_never().is_none());
    }
    assert!(is_untouched(&sandbox));
}

#[tokio::test]
async fn dropping_a_prepared_session_leaves_no_trace() {
    let sandbox = Sandbox::new();
    let bingo = plain(&sandbox).build().unwrap();
    let frames = bingo.prepare_session(keyed("a")).subscribe().unwrap();
    assert_eq!(frames.count().await, 0);
    assert!(is_untouched(&sandbox));

    let id = Client::start(bingo.prepare_session(keyed("a"))).await.close().await[0].session;
    let before = sandbox.journal(id);
    let mut prepared = bingo.prepare_resume_session(id);
    let frames = prepared.subscribe().unwrap();
    drop(prepared.start());
    assert_eq!(frames.count().await, 0);
    assert_eq!((sandbox.sessions(), sandbox.journal(id)), (vec![id], before));
    Client::start(plain(&sandbox).build().unwrap().prepare_resume_session(id)).await;
}

#[tokio::test]
async fn a_subscription_made_before_start_has_every_frame_from_the_first() {
    let sandbox = Sandbox::new();
    let bingo = plain(&sandbox).build().unwrap();
    let mut client = Client::start(bingo.prepare_session(Spec::default())).await;
    let mut frames = client.turn("go").await;
    assert_eq!(fold(&frames).items, client.started.session.snapshot().await.unwrap().items);
    frames.extend(client.close().await);

    assert!(frames.iter().map(|frame| frame.seq).eq(1..=frames.len() as Seq));
    frames.retain(|frame| frame.event.is_durable());
    assert_eq!(frames, sandbox.journal(frames[0].session));
}

#[tokio::test]
async fn a_subscription_made_before_a_resume_has_the_frames_and_the_notice_of_recovery() {
    let (sandbox, store) = (Sandbox::new(), MemoryStore::default());
    let id = crashed(&sandbox, &store).await;
    let stored = store.frames(id);
    let bingo = plain(&sandbox).store(store.clone()).build().unwrap();
    let client = Client::start(bingo.prepare_resume_session(id)).await;
    assert_eq!(client.started.snapshot, fold(&stored));

    let mut frames = client.close().await;
    let has = |wanted: fn(&Event) -> bool| frames.iter().any(|frame| wanted(&frame.event));
    assert!(has(|event| matches!(event, Event::Notice { code: Code::Recovered, .. })));
    assert!(has(|it| matches!(it, Event::TurnCompleted { status: TurnStatus::Interrupted, .. })));
    assert!(frames.windows(2).all(|pair| pair[0].seq + 1 == pair[1].seq));
    frames.retain(|frame| frame.event.is_durable());
    assert_eq!([stored, frames].concat(), store.frames(id));
    assert!(is_untouched(&sandbox));
}

#[tokio::test]
async fn a_subscription_holds_its_capacity_then_lags_and_can_be_healed() {
    for capacity in 1..=3 {
        let (sandbox, store) = (Sandbox::new(), MemoryStore::default());
        let id = crashed(&sandbox, &store).await;
        let bingo = plain(&sandbox).store(store).event_buffer_capacity(capacity).build().unwrap();
        let mut client = Client::start(bingo.prepare_resume_session(id)).await;
        let frames = client.until(|_| false).await;
        assert_eq!(frames.len(), capacity + 1);
        let missed = frames[capacity - 1].seq + 1;
        assert!(matches!(frames[capacity].event, Event::Lagged { from, .. } if from == missed));

        let mut view = client.started.snapshot.clone();
        frames.iter().for_each(|frame| view.apply(frame));
        client.frames = client.started.session.events_since(view.seq);
        client.until(ends_turn).await.iter().for_each(|frame| view.apply(frame));
        let kernels = client.started.session.snapshot().await.unwrap();
        view.seq = kernels.seq;
        assert_eq!(view, kernels);
    }
}

#[test]
fn a_capacity_of_zero_is_an_error() {
    let error = plain(&Sandbox::new()).event_buffer_capacity(0).build().err().unwrap();
    assert_eq!(error.code, Code::Config);
    assert!(error.message.contains("event_buffer_capacity"), "{error}");
}

/// Begins a start, and lets the other tasks take so many steps before it gives up on it.
async fn stalled(mut prepared: PreparedSession, steps: usize) -> (impl Future, Frames) {
    let frames = prepared.subscribe().unwrap();
    let mut start = Box::pin(prepared.start());
    assert!((&mut start).now_or_never().is_none());
    for _ in 0..steps {
        yield_now().await;
    }
    (start, frames)
}

const STEPS: [usize; 7] = [0, 1, 2, 4, 16, 256, 4096];

#[tokio::test]
async fn a_cancelled_creation_leaves_only_the_session_of_the_retry() {
    for steps in STEPS {
        let sandbox = Sandbox::new();
        let bingo = plain(&sandbox).build().unwrap();
        let (start, frames) = stalled(bingo.prepare_session(keyed("a")), steps).await;
        drop(start);
        let mut retry = Client::start(bingo.prepare_session(keyed("a"))).await;
        assert_eq!(frames.count().await, 0);
        assert_eq!(sandbox.sessions(), [retry.turn("go").await[0].session]);
    }
}

#[tokio::test]
async fn cancelling_a_resume_removes_its_own_registration_and_never_that_of_a_retry() {
    let sandbox = Sandbox::new();
    let bingo = plain(&sandbox).build().unwrap();
    let id = Client::start(bingo.prepare_session(Spec::default())).await.close().await[0].session;
    for (steps, retry_first) in STEPS.into_iter().flat_map(|n| [(n, false), (n, true)]) {
        let (start, frames) = stalled(bingo.prepare_resume_session(id), steps).await;
        let outlives_retry = retry_first.then_some(start);
        let mut retry = Client::start(bingo.prepare_resume_session(id)).await;
        drop(outlives_retry);
        assert_eq!(frames.count().await, 0);
        retry.turn(&format!("{steps} {retry_first}")).await;
        // The session closes only if the cancelled client is not still counted.
        let last = retry.close().await.pop().unwrap();
        assert_eq!(last.event, Event::SessionClosed { reason: CloseReason::Detached });
    }
}

#[tokio::test]
async fn a_failed_start_ends_its_subscription_and_a_second_subscription_is_refused() {
    let sandbox = Sandbox::new();
    let mut prepared = plain(&sandbox).build().unwrap().prepare_resume_session(7.into());
    let frames = prepared.subscribe().unwrap();
    assert_eq!(prepared.subscribe().err().unwrap().code, Code::InvalidInput);
    assert_eq!(tokio::spawn(prepared.start()).await.unwrap().err().unwrap().code, Code::NotFound);
    assert_eq!(frames.count().await, 0);
}

/// A tool that takes the name of one of bingo's, and a plugin whose gate denies `write`.
struct Own;

#[async_trait]
impl Tool for Own {
    fn definition(&self) -> ToolDefinition {
        let input_schema = json!({"type": "object"});
        ToolDefinition::new("read", "", input_schema)
    }

    fn effects(&self, _: &Value, _: &SessionInfo) -> Result<Vec<Effect>, String> {
        Ok(Vec::new())
    }

    async fn run(&self, _: Value, _: &dyn ToolContext) -> ToolResult {
        ToolOutput::text("mine: token-0123456789").into()
    }
}

impl Plugin for Own {
    fn name(&self) -> &str {
        "own"
    }

    fn gates(&self) -> Vec<Arc<dyn Gate>> {
        vec![Arc::new(Self)]
    }
}

#[async_trait]
impl Gate for Own {
    fn name(&self) -> &str {
        "own"
    }

    async fn judge(&self, call: &Proposal) -> Verdict {
        match call.tool.as_str() {
            "write" => Verdict::Deny { reason: "not on my watch".into() },
            _ => Verdict::Allow,
        }
    }
}

#[tokio::test]
async fn a_programs_tool_replaces_bingos_and_its_gate_and_secret_hold() {
    let sandbox = Sandbox::new();
    let write = json!({"name": "write", "input": {"path": "a", "content": "b"}});
    let replies = json!([{"tools": [{"name": "read", "input": {}}, write]}, {"text": "Done."}]);
    let builder = builder(&sandbox, replies).tool(Own).plugin(Own).secret("token-0123456789");
    let mut client = Client::start(builder.build().unwrap().prepare_session(Spec::default())).await;
    let view = fold(&client.turn("go").await);
    let outputs = view.items.iter().filter_map(|item| item.call()?.output.as_ref());
    let said: Vec<String> = outputs.map(|output| Part::plain_text(&output.parts)).collect();
    assert_eq!(said[0], "mine: [secret masked by bingo]");
    assert!(said[1].contains("not on my watch"), "{said:?}");
    assert!(!sandbox.project.join("a").exists());
}

#[tokio::test]
async fn without_the_standard_tools_the_model_has_only_the_programs() {
    let sandbox = Sandbox::new();
    let bingo = plain(&sandbox).without_standard_tools().tool(Own).build().unwrap();
    assert_eq!(bingo.host().catalog(None).await.unwrap().tools, [Own.definition()]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgresql_one_program_holds_a_session_and_the_next_goes_on_with_it() {
    let (sandbox, database) = (Sandbox::new(), Postgres::start());
    sandbox.configure(&format!("[store]\nurl = \"{}\"\nlease_s = 600", database.url()));
    let [first, second] = [(); 2].map(|()| plain(&sandbox).build().unwrap());
    let mut client = Client::start(first.prepare_session(Spec::default())).await;
    client.turn("one").await;
    let id = client.started.session.id();
    let guest = Client::start(second.prepare_resume_session(id)).await;
    assert_eq!(guest.started.session.snapshot().await.unwrap().items.iter().count(), 2);
    drop(guest);

    first.host().shutdown().await;
    let mut client = Client::start(second.prepare_resume_session(id)).await;
    client.turn("two").await;
    assert_eq!(client.started.session.snapshot().await.unwrap().items.iter().count(), 4);
    assert_eq!(database.psql("SELECT id FROM bingo_sessions"), id.to_string());
}
