//! The `agent` tool.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use bingo_sdk::{
    Attachment, CallKind, Child, Code, Effect, Error, IntentId, Label, Mode, Result, Scope,
    Selector, SessionInfo, SessionLink, Summary, ToolContext, ToolDefinition, ToolResult,
    TypedTool, worktree,
};
use futures::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::background::Pending;
use super::isolation::{self, Isolated};
use super::{Agents, TOOL, named, rewound};
use crate::delegation::{Delegation, Ending};
use crate::tool::{self, given};
use crate::{invalid, library};

const SETTING: &str = "You are a sub-agent. The agent that started you sees only your last \
                       message, so put your whole answer in it.";
/// How the intent ids of a parent's prompts start.
pub(super) const GIVEN: &str = "agent:";
const TAIL_LINES: usize = 6;
/// A cancelled call has a second to return.
const WIND_DOWN: Duration = Duration::from_millis(800);

/// Give a whole task to a sub-agent, which sees nothing of this conversation. Several calls run
/// at once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    prompt: Option<String>,
    background: Option<bool>,
    /// An earlier agent, to prompt or stop
    id: Option<String>,
    stop: Option<bool>,
    /// A named agent
    name: Option<String>,
    /// Its own copy of the files, merged at its end
    isolation: Option<Isolation>,
    /// For `/review`. Models are not told of it.
    #[schemars(skip)]
    read_only: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Isolation {
    Worktree,
}

impl TypedTool for Agents {
    const NAME: &str = TOOL;
    type Input = Input;

    fn adjust(&self, definition: &mut ToolDefinition) {
        if self.library.agents.is_empty()
            && let Some(fields) = definition.input_schema["properties"].as_object_mut()
        {
            fields.remove("name");
        }
    }

    fn label(&self, input: Input) -> Label {
        Label::new(CallKind::Delegate, input.prompt.or(input.id).unwrap_or_default())
    }

    /// What the child does is judged call by call.
    fn effects(&self, _: Input, _: &SessionInfo) -> Result<Vec<Effect>, String> {
        Ok(Vec::new())
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Result<ToolResult, String> {
        let outcome = self.call(input, context).await;
        let interrupted = outcome.is_err() && is_cancelled(context);
        let mut result = tool::result(outcome).with_interrupted(interrupted);
        // An answer is a summary already.
        result.output.lasting = true;
        Ok(result)
    }
}

impl Agents {
    async fn call(&self, input: Input, context: &dyn ToolContext) -> Result<String> {
        let parent = context.link();
        let item = context.item();
        if input.stop == Some(true) {
            let id = given(&input.id).ok_or_else(|| invalid("`stop` needs the agent's `id`"))?;
            let child = own_child(id, &*parent).await?.id;
            return Ok(if self.working.stop(child, halt(context)).await {
                format!("Agent {child} has stopped.")
            } else {
                format!("Agent {child} had already ended.")
            });
        }
        let prompt = given(&input.prompt);
        let prompt = prompt.ok_or_else(|| invalid("the prompt is empty").hint("say what to do"))?;
        let mut delegation = Delegation::new(self.attach(&input, prompt, context).await?);
        let child = delegation.session.id();
        let guard = self.working.begin(&delegation.session).ok_or_else(|| {
            Error::new(Code::Busy, format!("agent {child} is still working"))
                .hint("wait to be told of its end, or stop it first")
        })?;
        let folder = delegation.state().summary.cwd.clone();
        let is_isolated = folder != parent.session().cwd && worktree::containing(&folder).is_some();
        let isolated = is_isolated.then(|| Isolated {
            worktrees: self.worktrees.clone(),
            folder,
            parent: parent.session().clone(),
            item,
        });
        let intent = IntentId::from(format!("{GIVEN}{item}"));
        let prompt =
            rewound::news(&*parent, delegation.state()).await?.unwrap_or_default() + prompt;

        if input.background != Some(true) {
            delegation.give(intent, prompt, false).await?;
            let answer = wait(&mut delegation, context).await.and_then(Ending::answer);
            let stopped = delegation.left_running();
            drop(guard);
            delegation.session.close().await;
            let stopped = stopped + &isolation::finish(isolated, answer.is_ok()).await;
            return match answer {
                Ok(answer) => Ok(format!("{answer}\n\n[agent {child}]{stopped}")),
                Err(error) => Err(Error::new(
                    error.code.clone(),
                    format!("Agent {child} did not finish: {error}{stopped}"),
                )),
            };
        }
        let name = delegation.state().summary.title.clone().unwrap_or_default();
        let pending = Pending { name, session: child, parent: parent.session().id, item };
        pending.record(&*parent).await?;
        if let Err(refusal) = delegation.give(intent, prompt, false).await {
            return pending.erase(&*parent).await.and(Err(refusal));
        }
        // An interrupt that came before the prompt found nothing to end.
        if is_cancelled(context) {
            delegation.session.interrupt(halt(context), Scope::All);
        }
        parent.beside(pending.watch(delegation, isolated, guard, parent.clone()).boxed());
        Ok(format!("Agent {child} is working in the background. You will be told when it ends."))
    }

    async fn attach(
        &self,
        input: &Input,
        prompt: &str,
        context: &dyn ToolContext,
    ) -> Result<Attachment> {
        let parent = context.link();
        let item = context.item();
        let options = Delegation::options("parent");
        if let Some(id) = given(&input.id) {
            let Summary { id, cwd, .. } = own_child(id, &*parent).await?;
            if cwd != parent.session().cwd && worktree::containing(&cwd).is_some() {
                self.worktrees.create(parent.session(), Some(&cwd), item).await?;
            }
            return parent.host().open(Selector::ById { id }, options).await;
        }
        let mut is_isolated = input.isolation.is_some();
        let mut child = match given(&input.name) {
            Some(name) => {
                let agent = library::find(&self.library.agents, "named agent", name)?;
                is_isolated |= named::is_isolated(agent)?;
                named::child(&self.library, agent, item, SETTING, &*parent).await?
            }
            None => {
                let title = format!("{:.60}", prompt.lines().next().unwrap_or_default());
                let mut child = Child::new(item, title.replace(char::is_control, " "));
                child.config.role = Some(SETTING.into());
                child
            }
        };
        if input.read_only == Some(true) {
            child.config.mode = Some(Mode::Plan);
        }
        if !is_isolated {
            return parent.spawn(child, options).await;
        }
        let folder = self.worktrees.create(parent.session(), None, item).await?;
        child.cwd = Some(folder.clone());
        child.config.role =
            child.config.role.map(|role| format!("{role}\n\n{}", isolation::SETTING));
        let spawned = parent.spawn(child, options).await;
        if spawned.is_err() {
            self.worktrees.finish(&folder, false, parent.session(), item).await?;
        }
        spawned
    }
}

async fn own_child(id: &str, parent: &dyn SessionLink) -> Result<Summary> {
    let wanted = id.parse().ok();
    let me = Some(parent.session().id);
    let mut all = parent.descendants().await?.into_iter();
    let own = all.find(|it| Some(it.id) == wanted && it.parent.map(|it| it.session) == me);
    own.ok_or_else(|| {
        Error::new(Code::NotFound, format!("you started no agent `{id:.40}`"))
            .hint("use an id from one of your own calls, or leave it out to start a new agent")
    })
}

/// Follows the child to its end, with its latest steps as the call's tail.
async fn wait(delegation: &mut Delegation, context: &dyn ToolContext) -> Result<Ending> {
    let child = delegation.session.clone();
    let mut lines = VecDeque::new();
    let mut show = |line| {
        if lines.len() == TAIL_LINES {
            lines.pop_front();
        }
        lines.push_back(line);
        context.show_tail(&lines.make_contiguous().join("\n"));
    };
    let mut settled = pin!(delegation.settle(&mut show));
    tokio::select! {
        ending = &mut settled => return ending,
        () = context.cancelled() => child.interrupt(halt(context), Scope::All),
    }
    let slow = |_| Error::new(Code::Interrupted, "it was interrupted");
    tokio::time::timeout(WIND_DOWN, settled).await.map_err(slow)?
}

fn is_cancelled(context: &dyn ToolContext) -> bool {
    context.cancelled().now_or_never().is_some()
}

fn halt(context: &dyn ToolContext) -> IntentId {
    format!("agent-stop:{}", context.item()).into()
}
