//! The task list that the model keeps. It is an extension, which any surface can draw.

use std::sync::Arc;

use bingo_sdk::text::one_line;
use bingo_sdk::{
    Action, CallKind, Code, Command, Effect, Error, Event, Expansion, Frame, Label, Plugin, Result,
    Section, SessionInfo, SessionLink, SessionReader, Tool, ToolContext, ToolOutput, ToolResult,
    TypedTool, Undo, View, async_trait,
};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::invalid;

const NAME: &str = "tasks";
const KIND: &str = "list";
const MOST_TASKS: usize = 100;
const LONGEST_TASK: usize = 500;

/// The `tasks` tool and `/tasks`.
pub struct Tasks;

/// Replace your task list, for work of many steps. Keep it current.
#[derive(Deserialize, JsonSchema)]
pub struct List {
    tasks: Vec<Task>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("required" = ["text", "status"]))]
struct Task {
    text: String,
    #[serde(default)]
    status: Status,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    #[default]
    #[serde(alias = "pending")]
    Todo,
    #[serde(alias = "in_progress")]
    Doing,
    #[serde(alias = "completed")]
    Done,
}

impl List {
    fn checked(self) -> Result<Self> {
        let is_long = |task: &Task| task.text.chars().count() > LONGEST_TASK;
        if self.tasks.len() > MOST_TASKS || self.tasks.iter().any(is_long) {
            let limit = format!("{MOST_TASKS} tasks of {LONGEST_TASK} characters");
            let error = Error::new(Code::Limit, format!("the list is past the limit of {limit}"));
            return Err(error.hint("shorten it"));
        } else if self.tasks.iter().any(|task| task.text.trim().is_empty()) {
            return Err(invalid("a task has no text").hint("say what it is, or leave it out"));
        }
        Ok(self)
    }

    async fn stored(session: &dyn SessionReader) -> Result<Option<Self>> {
        Ok(session.snapshot().await?.extension(NAME, KIND))
    }

    fn view(&self) -> View {
        let line = |Task { text, status }: &Task| {
            let mark = match status {
                Status::Todo => ' ',
                Status::Doing => '>',
                Status::Done => 'x',
            };
            format!("[{mark}] {}", one_line(text))
        };
        View::text(self.tasks.iter().map(line).collect::<Vec<_>>().join("\n"))
    }

    async fn store(self, session: &dyn SessionLink) -> Result<ToolOutput> {
        let view = self.view();
        let all = self.tasks.len();
        let payload = (all > 0).then(|| json!({"view": view, "tasks": self.tasks}));
        session.extend(NAME, KIND, payload.unwrap_or_default()).await?;
        let done = self.tasks.iter().filter(|task| task.status == Status::Done).count();
        Ok(ToolOutput { view: Some(view), ..ToolOutput::text(format!("{done} of {all} done.")) })
    }
}

/// What some frames say of the list as it was before the turn or the rewind that is taken back.
enum Earlier {
    /// The list has not been set since.
    Unchanged,
    Was(Value),
    /// It has been set since, and the frames do not reach back to what it was.
    NotInFrames,
}

async fn earlier_list(
    undo: &Undo,
    mut frames: BoxStream<'static, Result<Frame>>,
) -> Result<Earlier> {
    let mut before: Option<Value> = None;
    let mut has_begun = false;
    while let Some(frame) = frames.try_next().await? {
        match frame.event {
            Event::TurnStarted { turn, .. } if turn == undo.turn && undo.redoes.is_none() => {
                has_begun = true
            }
            Event::ItemStarted { item } if Some(item.id) == undo.redoes => has_begun = true,
            Event::Extension { plugin, kind, payload } if plugin == NAME && kind == KIND => {
                if has_begun {
                    return Ok(before.map_or(Earlier::NotInFrames, Earlier::Was));
                }
                before = Some(payload);
            }
            _ => {}
        }
    }
    Ok(Earlier::Unchanged)
}

/// Puts the list back as it was before the turn or, in a redo, before the rewind. Says whether
/// that changed it.
async fn restore(undo: &Undo, session: &dyn SessionLink) -> Result<bool> {
    let turns = session.turns().await?;
    let mut earlier = turns.turns().iter().rev().filter(|turn| turn.id < undo.turn);
    let mut after = session.before(undo.turn).await?;
    let mut step = 0;
    // It looks twice as far back each time, until it meets the list as it was.
    let before = loop {
        match earlier_list(undo, session.journal(after)).await? {
            Earlier::Unchanged => return Ok(false),
            Earlier::Was(before) => break before,
            Earlier::NotInFrames if after == 0 => break Value::Null,
            Earlier::NotInFrames => {
                after = match earlier.nth(step) {
                    Some(turn) => session.before(turn.id).await?,
                    None => 0,
                }
            }
        }
        step = 2 * step + 1;
    };
    if session.snapshot().await?.extension::<Value>(NAME, KIND).unwrap_or_default() == before {
        return Ok(false);
    }
    session.extend(NAME, KIND, before).await?;
    Ok(true)
}

#[async_trait]
impl Plugin for Tasks {
    fn name(&self) -> &str {
        NAME
    }

    async fn tools(&self, _: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        vec![Arc::new(Self)]
    }

    async fn recall(&self, session: &dyn SessionReader) -> Result<Vec<Section>> {
        let context = session.context().await?;
        let mut calls = context.items().filter_map(|item| item.call()).filter(|it| it.name == NAME);
        if calls.any(|call| call.output.as_ref().is_some_and(|output| !output.is_error)) {
            return Ok(Vec::new());
        }
        Ok(Vec::from_iter(List::stored(session).await?.map(|list| {
            let text = format!("Your task list (x is done, > is doing):\n{}", list.view());
            Section::new(NAME, text)
        })))
    }

    async fn commands(&self, session: &SessionInfo) -> Vec<Command> {
        let command = Command::new(NAME, "", "Show the model's task list");
        Vec::from_iter((!session.is_room()).then_some(command))
    }

    async fn expand(&self, text: &str, session: &dyn SessionReader) -> Result<Option<Expansion>> {
        if !crate::is_bare(text, NAME)? {
            return Ok(None);
        }
        let view = List::stored(session).await?.map(|list| list.view());
        let view = view.unwrap_or_else(|| View::text("There are no tasks."));
        Ok(Some(Expansion::Action(Action::new(NAME, view))))
    }

    async fn undo(&self, undo: &Undo, session: &dyn SessionLink) -> Result<Vec<String>> {
        let changed = undo.scope.has_chat() && restore(undo, session).await?;
        Ok(Vec::from_iter(changed.then(|| "Restored the task list.".into())))
    }

    async fn redo(&self, undo: &Undo, session: &dyn SessionLink) -> Result<Vec<String>> {
        self.undo(undo, session).await
    }
}

impl TypedTool for Tasks {
    const NAME: &str = NAME;
    type Input = List;

    fn label(&self, _: List) -> Label {
        Label::new(CallKind::Plan, "")
    }

    fn effects(&self, _: List, _: &SessionInfo) -> Result<Vec<Effect>, String> {
        Ok(Vec::new())
    }

    async fn run(&self, list: List, context: &dyn ToolContext) -> Result<ToolResult, String> {
        let stored = async { list.checked()?.store(&*context.link()).await };
        stored.await.map(ToolResult::from).map_err(|error| error.explained())
    }
}
