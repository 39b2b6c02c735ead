//! Sub-agents: child sessions that a model gives work to.

mod background;
mod call;
mod isolation;
pub(crate) mod named;
mod rewound;
mod working;

use std::sync::Arc;

use bingo_sdk::worktree::Worktrees;
use bingo_sdk::{
    Action, Command, Expansion, Plugin, Result, Section, SessionInfo, SessionLink, SessionReader,
    Tool, View, async_trait,
};

use self::working::Working;
use crate::library::{self, Library};

const PLUGIN: &str = "agents";
const TOOL: &str = "agent";
const MOST_LISTED: usize = 200;

/// The `agent` tool and `/agents`.
#[derive(Clone)]
pub struct Agents {
    library: Arc<Library>,
    working: Working,
    worktrees: Arc<dyn Worktrees>,
}

impl Agents {
    pub fn new(library: Arc<Library>, worktrees: Arc<dyn Worktrees>) -> Self {
        Self { library, worktrees, working: Working::default() }
    }

    async fn report(&self, session: &dyn SessionReader) -> Result<View> {
        let started = session.descendants().await?;
        let started = started.iter().skip(started.len().saturating_sub(MOST_LISTED)).map(|child| {
            let state = if self.working.has(child.id) { "working" } else { "idle" };
            let name = child.title.clone().unwrap_or_default();
            vec![name, state.into(), format!("{}, {} tokens", child.id, child.usage.total())]
        });
        let named = self.library.agents.iter().take(MOST_LISTED).map(|agent| {
            vec![agent.name.clone(), "defined".into(), agent.file.display().to_string()]
        });
        let rows: Vec<_> = started.chain(named).collect();
        Ok(if rows.is_empty() {
            View::text("No sub-agent has been started, and no named agent is defined.")
        } else {
            View::Table { header: ["Agent", "State", "Where"].map(Into::into).into(), rows }
        })
    }
}

#[async_trait]
impl Plugin for Agents {
    fn name(&self) -> &str {
        PLUGIN
    }

    async fn run(&self, session: Arc<dyn SessionLink>) {
        if let Err(error) = background::note_the_lost(&*session, &self.working).await {
            session.warn(error);
        }
    }

    async fn tools(&self, _: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        vec![Arc::new(self.clone())]
    }

    async fn brief(&self, session: &SessionInfo) -> Result<Vec<Section>> {
        let usable = self.library.agents.iter().filter(|_| crate::may_use(session, TOOL));
        let text = library::listing("The `agent` tool can start these named agents:", usable);
        Ok(vec![Section::new("named agents", text)])
    }

    async fn commands(&self, _: &SessionInfo) -> Vec<Command> {
        vec![Command::new(PLUGIN, "", "List the sub-agents and the named agents")]
    }

    async fn expand(&self, text: &str, session: &dyn SessionReader) -> Result<Option<Expansion>> {
        if !crate::is_bare(text, PLUGIN)? {
            return Ok(None);
        }
        Ok(Some(Expansion::Action(Action::new(PLUGIN, self.report(session).await?))))
    }
}
