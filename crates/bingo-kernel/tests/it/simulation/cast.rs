//! The model and the tools, each as unreliable as a real one on a bad day.

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bingo_kernel::{Assembly, Kit, Opening};
use bingo_plugins::{Goals, Schedules};
use bingo_sdk::*;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::critic::Critic;
use super::run::Stage;
use super::unattended::Shell;
use crate::agents::Agents;
use crate::doubles::{KEY, Read, Reply};

/// The system prompt of every session, whatever the news by the time of its later requests.
pub(super) const FIRST_NEWS: &str = "Nothing is new.";

impl Stage {
    /// The input of a call. Its `id` is unique in the run.
    pub(super) fn call_input(&self) -> Value {
        let mut input = match self.roll(14) {
            0 | 1 => json!({"gate": "ask"}),
            2 => json!({"gate": "deny"}),
            3 => json!({"gate": "hang"}),
            4 => json!({"ask": "Sure?"}),
            5 => json!({"explode": true}),
            6 => json!({"ms": 60_000, "stubborn": true, "tail": "stuck"}),
            7 => json!({"say": "key=$KEY"}),
            8 | 9 => json!({"write": "file"}),
            10 => json!({"say": "word", "times": 400}),
            _ => json!({"ms": self.roll(60), "tail": "é…", "say": "ok"}),
        };
        input["id"] = self.name().into();
        input
    }

    pub(super) fn payload(&self) -> Value {
        self.pick(&[Value::Null, json!(self.name()), json!({"key": KEY})])
    }

    /// A call of one of the tools of [`Agents`].
    fn plugin_call(&self, reply: Reply) -> Reply {
        let (id, coin) = (self.name(), self.roll(2) == 0);
        let (tool, input) = match self.roll(9) {
            8 => ("goal", json!({"status": self.pick(&["met", "blocked"])})),
            0 | 1 => ("tell", json!({"id": id, "wakes": coin, "ms": self.pick(&[0, 30, 3000])})),
            2 | 3 => {
                ("set", json!({"id": id, "keeps": coin, "payload": self.pick(&[None, Some(&id)])}))
            }
            _ => ("agent", json!({"id": id, "background": coin})),
        };
        reply.call(tool, &input.to_string())
    }

    fn block(&self, reply: Reply) -> Reply {
        let call_id = self.pick(&["", "same"]).into();
        let tool = |name: &str| BlockKind::ToolInput { call_id, name: name.into() };
        match self.roll(15) {
            0 => reply.block(BlockKind::Reasoning, "Hm."),
            1 => reply.block(BlockKind::Text, self.pick(&["", " ", "Well.", KEY])),
            2 => reply.block(tool("look"), self.pick(&["{\"id\":", "[]"])),
            3 => reply.block(tool("no such tool"), "{}"),
            4..=6 => {
                let block = reply.0.len() as u32;
                let delta = Read::Events(vec![ModelEvent::Delta { block, data: "né ".into() }]);
                let start = Read::Events(vec![ModelEvent::Start { block, kind: BlockKind::Text }]);
                let millis = if self.roll(4) == 0 { 1200 } else { self.roll(30) };
                let pause = Read::Pause(Duration::from_millis(millis));
                reply.then(start).then(delta.clone()).then(pause).then(delta)
            }
            7..=9 => self.plugin_call(reply),
            _ => reply.block(tool(self.pick(&["look", "change"])), &self.call_input().to_string()),
        }
    }

    fn reply(&self) -> Reply {
        if self.props().is_calm {
            return Reply::says("Done.");
        }
        if self.props().delegates && self.roll(5) < 2 {
            let input = json!({"id": self.name(), "background": self.roll(2) == 0});
            return Reply::calls(&[("agent", input)]);
        }
        let reply = (0..self.roll(4)).fold(Reply::default(), |reply, _| self.block(reply));
        let failure = |code| Read::Fail(Error::new(code, format!("no, {KEY}")).into());
        let mut overload = ModelError::transient("overloaded");
        overload.is_overload = true;
        overload.retry_after = self.pick(&[None, Some(Duration::from_secs(200))]);
        match self.roll(22) {
            20 | 21 => reply.then(Read::Fail(overload)),
            0 => reply,
            1 => reply.then(Read::Hang),
            2 => reply.then(Read::Fail(ModelError::transient("busy"))),
            3 => reply.then(failure(Code::Auth)),
            4 => reply.then(failure(Code::ContextOverflow)),
            5 => reply.finish(FinishReason::Length),
            6 => reply.finish(FinishReason::Refusal),
            7..=9 => Reply::says("Done."),
            10..=12 => Reply::begins("So")
                .then(Read::Pause(Duration::from_millis(50)))
                .finish(FinishReason::Stop),
            _ => reply.finish(FinishReason::Stop),
        }
    }
}

impl Provider for Stage {
    fn id(&self) -> &str {
        "fake"
    }

    fn model(&self, name: &str) -> Result<ModelInfo> {
        Ok(ModelInfo::new(if name == "small" { 500 } else { 200_000 }))
    }

    fn stream(&self, request: Request) -> ModelStream {
        self.referee().judge(|it| it.requested(request.session, &request.context));
        self.reply().into_stream()
    }
}

/// Goes before the doubles' plugin, so that its tools stand in for theirs.
#[async_trait]
impl Plugin for Stage {
    fn name(&self) -> &str {
        "stage"
    }

    async fn tools(&self, session: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        let parts = self.props().parts.clone();
        let watched = |tool| Arc::new(Watched { stage: self.clone(), tool }) as Arc<dyn Tool>;
        let tools = [parts.tools(session).await, Agents.tools(session).await];
        tools
            .into_iter()
            .flatten()
            .map(watched)
            .chain([Arc::new(Shell(self.clone())) as _])
            .collect()
    }

    async fn run(&self, session: Arc<dyn SessionLink>) {
        self.props().links.insert(session.session().id, session);
    }

    fn observer(&self, session: &SessionInfo) -> Option<Arc<dyn Observer>> {
        Critic::cast(self, session.id)
    }

    async fn watch(&self, _: &Proposal) -> Option<BoxFuture<'static, Changes>> {
        self.dawdle(8).await;
        let (stage, changed) = (self.clone(), vec!["watched".into()]);
        (self.roll(2) == 0).then_some(Box::pin(async move {
            stage.dawdle(4).await;
            Changes::new(changed, Vec::new())
        }))
    }

    async fn brief(&self, session: &SessionInfo) -> Result<Vec<Section>> {
        sleep(Duration::from_millis(self.pick(&[0, 0, 5, 100]))).await;
        let is_news = session.config.system.is_some() && self.roll(10) == 0;
        let text = if is_news { self.pick(&["", "It is Tuesday."]) } else { FIRST_NEWS };
        Ok(vec![Section::new("news", text)])
    }
}

#[async_trait]
impl Assembly for Stage {
    fn folder(&self, path: &Path) -> Result<PathBuf> {
        Ok(path.into())
    }

    async fn kit(&self, cwd: &Path, opening: Opening<'_>) -> Result<Kit> {
        let parts = self.props().parts.clone();
        let mut kit = parts.kit(cwd, opening).await?;
        kit.providers = vec![Arc::new(self.clone())];
        kit.plugins.insert(0, Arc::new(self.clone()));
        let clock = self.props().clock.clone().unwrap();
        kit.plugins.extend([
            Arc::new(Goals) as _,
            Arc::new(Schedules { now: Box::new(move || clock.now()) }) as _,
        ]);
        if kit.config.model.is_some() && self.roll(2) == 0 {
            kit.config.fallback_models = Some(vec!["fake/spare".into()]);
        }
        Ok(kit)
    }
}

struct Watched {
    stage: Stage,
    tool: Arc<dyn Tool>,
}

#[async_trait]
impl Tool for Watched {
    fn definition(&self) -> ToolDefinition {
        self.tool.definition()
    }

    fn effects(&self, input: &Value, session: &SessionInfo) -> Result<Vec<Effect>, String> {
        self.tool.effects(input, session)
    }

    async fn run(&self, input: Value, context: &dyn ToolContext) -> ToolResult {
        let (session, id) = (context.session(), input["id"].as_str().unwrap_or_default());
        let changes = self.effects(&input, session).unwrap().iter().any(Effect::changes_something);
        self.stage.referee().judge(|it| it.started(session.id, id, changes));
        if changes && self.stage.roll(3) == 0 {
            let file = FileRecord::new("file".into(), BlobId::of(b"new"), Some(Checkpoint::Absent));
            if context.will_write(file).await.is_ok() {
                self.stage.referee().judge(|it| it.announced(session.id, context.item(), "file"));
            }
        }
        if input["explode"] == true {
            // Unlike `panic!`, this prints nothing.
            resume_unwind(Box::new(format!("dropped {KEY}")));
        }
        self.tool.run(input, context).await
    }
}
