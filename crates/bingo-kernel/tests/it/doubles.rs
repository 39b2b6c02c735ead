//! A model, tools and a gate that do as they are told.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bingo_kernel::{Assembly, Kit, Opening, Tuning};
use bingo_sdk::*;
use futures::{StreamExt, future, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

pub(crate) const KEY: &str = "sk-test-0123456789";

/// What one read from the network brings.
#[derive(Clone)]
pub(crate) enum Read {
    Events(Vec<ModelEvent>),
    Fail(ModelError),
    Pause(Duration),
    Hang,
    Panic,
}

#[derive(Clone, Default)]
pub(crate) struct Reply(pub(crate) Vec<Read>);

impl Reply {
    pub(crate) fn says(text: &str) -> Self {
        Self::default().block(BlockKind::Text, text).finish(FinishReason::Stop)
    }

    pub(crate) fn calls(calls: &[(&str, Value)]) -> Self {
        let reply = calls
            .iter()
            .fold(Self::default(), |reply, (name, input)| reply.call(name, &input.to_string()));
        reply.finish(FinishReason::ToolCalls)
    }

    pub(crate) fn fails(code: Code) -> Self {
        Self(vec![Read::Fail(Error::new(code, "no").into())])
    }

    pub(crate) fn hangs() -> Self {
        Self(vec![Read::Hang])
    }

    /// Begins a text and leaves it open.
    pub(crate) fn begins(text: &str) -> Self {
        let start = ModelEvent::Start { block: 0, kind: BlockKind::Text };
        Self(vec![Read::Events(vec![start, ModelEvent::Delta { block: 0, data: text.into() }])])
    }

    pub(crate) fn then(mut self, read: Read) -> Self {
        self.0.push(read);
        self
    }

    pub(crate) fn block(self, kind: BlockKind, data: &str) -> Self {
        let block = self.0.len() as u32;
        self.then(Read::Events(vec![
            ModelEvent::Start { block, kind },
            ModelEvent::Delta { block, data: data.into() },
            ModelEvent::End { block, meta: Meta::new() },
        ]))
    }

    pub(crate) fn call(self, name: &str, input: &str) -> Self {
        self.block(BlockKind::ToolInput { call_id: String::new(), name: name.into() }, input)
    }

    pub(crate) fn finish(self, reason: FinishReason) -> Self {
        self.finish_with(reason, None)
    }

    pub(crate) fn finish_with(self, reason: FinishReason, usage: Option<Usage>) -> Self {
        let finish = Finish::new(reason, "").with_usage(usage);
        self.then(Read::Events(vec![ModelEvent::Finish(finish)]))
    }

    pub(crate) fn into_stream(self) -> ModelStream {
        let play = |read: Read| async move {
            match read {
                Read::Events(events) => Ok(events),
                Read::Fail(error) => Err(error),
                Read::Pause(time) => {
                    sleep(time).await;
                    Ok(Vec::new())
                }
                Read::Hang => future::pending().await,
                Read::Panic => panic!("lost my mind"),
            }
        };
        stream::iter(self.0).then(play).boxed()
    }
}

#[derive(Default)]
pub(crate) struct Script {
    pub(crate) replies: VecDeque<Reply>,
    /// The replies to the sessions whose first prompt is the key.
    pub(crate) roles: BTreeMap<String, VecDeque<Reply>>,
    pub(crate) more_plugins: Vec<Arc<dyn Plugin>>,
    pub(crate) requests: Vec<ContextView>,
    pub(crate) sections: Vec<Section>,
    /// When each call began and ended.
    pub(crate) log: Vec<String>,
    pub(crate) remembered: Vec<String>,
    pub(crate) tuning: Tuning,
    pub(crate) window: Option<u64>,
    pub(crate) briefing_ms: u64,
}

/// The provider, the plugin, the gate and the assembly of all three.
#[derive(Clone, Default)]
pub(crate) struct Parts(pub(crate) Arc<Mutex<Script>>);

#[async_trait]
impl Assembly for Parts {
    fn folder(&self, path: &Path) -> Result<PathBuf> {
        match path.starts_with("/gone") {
            true => Err(Error::new(Code::NotFound, "no such folder")),
            false => Ok(path.into()),
        }
    }

    async fn kit(&self, _: &Path, opening: Opening<'_>) -> Result<Kit> {
        let model = match opening {
            Opening::New { model, .. } => Some(model.unwrap_or("fake/model").to_owned()),
            _ => None,
        };
        let script = self.0.lock().unwrap();
        let own = Arc::new(self.clone()) as Arc<dyn Plugin>;
        Ok(Kit {
            providers: vec![Arc::new(self.clone())],
            plugins: [own].into_iter().chain(script.more_plugins.clone()).collect(),
            secrets: vec![KEY.into()],
            config: SessionConfig { model, ..SessionConfig::default() },
            tuning: script.tuning,
            ..Kit::default()
        })
    }
}

impl Provider for Parts {
    fn id(&self) -> &str {
        "fake"
    }

    fn model(&self, _: &str) -> Result<ModelInfo> {
        Ok(ModelInfo::new(self.0.lock().unwrap().window.unwrap_or(200_000)))
    }

    fn stream(&self, request: Request) -> ModelStream {
        let mut script = self.0.lock().unwrap();
        script.requests.push(ContextView::clone(&request.context));
        let Script { roles, replies, .. } = &mut *script;
        let prompt = request.context.items().next().and_then(|item| item.headline());
        let replies = prompt.and_then(|prompt| roles.get_mut(&prompt)).unwrap_or(replies);
        replies.pop_front().unwrap_or_else(|| Reply::says("Done.")).into_stream()
    }
}

#[async_trait]
impl Plugin for Parts {
    fn name(&self) -> &str {
        "fake"
    }

    async fn tools(&self, _: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        let tool = |name| Arc::new(Puppet { name, parts: self.clone() }) as Arc<dyn Tool>;
        vec![tool("look"), tool("change")]
    }

    fn gates(&self) -> Vec<Arc<dyn Gate>> {
        vec![Arc::new(self.clone())]
    }

    async fn brief(&self, _: &SessionInfo) -> Result<Vec<Section>> {
        let millis = self.0.lock().unwrap().briefing_ms;
        if millis > 0 {
            sleep(Duration::from_millis(millis)).await;
        }
        Ok(self.0.lock().unwrap().sections.clone())
    }

    async fn commands(&self, _: &SessionInfo) -> Vec<Command> {
        vec![Command::new("compact", "", "")]
    }

    /// `! JSON` calls `change`, and `@ JSON` is a prompt that calls `look`.
    async fn expand(&self, text: &str, session: &dyn SessionReader) -> Result<Option<Expansion>> {
        let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
        let argument = (!rest.is_empty()).then(|| rest.to_owned());
        let calls = |name: &str| vec![CallRequest::new(name, serde_json::from_str(rest).unwrap())];
        let mut action = Action::new(word, View::text(rest.replace("$KEY", KEY)));
        match word {
            "!" => return Ok(Some(Expansion::Work(Work::Calls { calls: calls("change") }))),
            "@" => {
                let work =
                    Work::Prompt { more: vec![Part::text("attached")], calls: calls("look") };
                return Ok(Some(Expansion::Work(work)));
            }
            "/compact" => return Ok(Some(Expansion::Work(Work::Compact { focus: argument }))),
            "/rewind" => return Ok(Some(Expansion::Rewind(session.outline().await?.find(rest)?))),
            "/redo" => return Ok(Some(Expansion::Redo)),
            "/new" => return Ok(Some(Expansion::NewSession)),
            "/model" => action.config.model = argument,
            "/plan" => action.config.mode = Some(Mode::Plan),
            "/title" => action.title = argument,
            "/show" => {}
            "/panic" => panic!("no such luck"),
            "/hang" => future::pending().await,
            _ => return Ok(None),
        }
        Ok(Some(Expansion::Action(action)))
    }

    async fn undo(&self, Undo { writes, .. }: &Undo, _: &dyn SessionLink) -> Result<Vec<String>> {
        sleep(Duration::from_millis(5)).await;
        Ok(writes.iter().map(|file| format!("Restored {}", file.path.display())).collect())
    }

    async fn remember(&self, _: &SessionInfo, rules: &[String]) -> Result<()> {
        self.0.lock().unwrap().remembered.extend_from_slice(rules);
        Ok(())
    }
}

#[async_trait]
impl Gate for Parts {
    fn name(&self) -> &str {
        "guard"
    }

    async fn judge(&self, call: &Proposal) -> Verdict {
        let allowed = call.session.config.allow.iter().flatten().any(|rule| *rule == call.tool);
        match call.input["gate"].as_str() {
            Some("ask") if !allowed => {
                Verdict::Ask { reason: "it asks".into(), rules: vec![call.tool.clone()] }
            }
            Some("deny") => Verdict::Deny { reason: "never".into() },
            Some("hang") => future::pending().await,
            Some("panic") => panic!("broken"),
            _ => Verdict::Allow,
        }
    }
}

/// Does what its input says: `ms`, `tail`, `ask`, `panic`, `stubborn`, `say`, `times`, `write`,
/// `announce`.
struct Puppet {
    name: &'static str,
    parts: Parts,
}

#[async_trait]
impl Tool for Puppet {
    fn definition(&self) -> ToolDefinition {
        let input_schema = json!({"type": "object"});
        ToolDefinition::new(self.name, "", input_schema)
    }

    fn effects(&self, _: &Value, _: &SessionInfo) -> Result<Vec<Effect>, String> {
        let path = "/project/file".into();
        Ok(vec![if self.name == "look" { Effect::Read { path } } else { Effect::Write { path } }])
    }

    async fn run(&self, input: Value, context: &dyn ToolContext) -> ToolResult {
        let text = |key: &str| input[key].as_str().unwrap_or_default();
        let log =
            |what: &str| self.parts.0.lock().unwrap().log.push(format!("{what}{}", text("id")));
        log("+");
        if let Some(path) = input["announce"].as_str() {
            let file = FileRecord::new(path.into(), BlobId::of(b"new"), Some(Checkpoint::Absent));
            if let Err(error) = context.will_write(file).await {
                return ToolOutput::error(error.message).into();
            }
            log("!");
        }
        assert!(input["panic"].is_null(), "out of order");
        if !text("tail").is_empty() {
            context.show_tail(text("tail"));
        }
        if !text("ask").is_empty() {
            let answer = context.ask(text("ask").into(), Vec::new()).await;
            return ToolOutput::text(format!("{answer:?}")).into();
        }
        tokio::select! {
            biased;
            () = context.cancelled(), if input["stubborn"].is_null() => {
                return ToolResult::interrupted(ToolOutput::error("stopped"));
            }
            () = sleep(Duration::from_millis(input["ms"].as_u64().unwrap_or(1))) => log("-"),
        }
        let said = text("say").replace("$KEY", KEY);
        let output = ToolOutput::text(said.repeat(input["times"].as_u64().unwrap_or(1) as usize));
        let mut files = Vec::new();
        if let Some(path) = input["write"].as_str() {
            let blob = context.store(format!("{path} held {KEY}").into()).await.unwrap();
            let before = Some(Checkpoint::Content { blob });
            files.push(FileRecord::new(path.into(), BlobId::of(b"new"), before));
        }
        ToolResult::from(output).with_files(files)
    }
}
