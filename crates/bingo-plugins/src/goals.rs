//! Goals. While one is open a turn cannot end well, and a session that has none starts one.

mod command;
mod idle;
mod review;
mod tool;

use std::sync::Arc;

use bingo_client::goal::{Goal, KIND, PLUGIN, Status};
use bingo_sdk::{
    Command, Expansion, IdleCause, Plugin, Result, Review, Section, SessionInfo, SessionLink,
    SessionReader, Tool, Undo, async_trait,
};

/// `/goal`, and the `goal` tool of a session that has one.
pub struct Goals;

fn stored(session: &SessionInfo) -> Option<Goal> {
    session.extension(PLUGIN, KIND)
}

async fn store(goal: &Goal, session: &dyn SessionLink) -> Result<()> {
    session.extend(PLUGIN, KIND, goal.payload()).await
}

fn instructions(goal: &Goal) -> String {
    let ending = match &goal.check {
        Some(check) => format!(
            "When you stop, bingo runs this check, and sends you back if it fails:\n{check}\n\
             Never weaken the check to make it pass."
        ),
        None => {
            "Once all of it is done and verified, call the goal tool with the status met.".into()
        }
    };
    format!(
        "The user has set a goal, and may be away. Work until it is met:\n{}\n\n{ending}\n\
         If you cannot get further without the user, call the goal tool with the status blocked.",
        goal.objective
    )
}

#[async_trait]
impl Plugin for Goals {
    fn name(&self) -> &str {
        PLUGIN
    }

    /// The tool stays after the goal's end, since a change of tools costs the provider's cache.
    async fn tools(&self, session: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        Vec::from_iter(stored(session).map(|_| Arc::new(Self) as _))
    }

    async fn brief(&self, session: &SessionInfo) -> Result<Vec<Section>> {
        let text = stored(session).filter(Goal::is_open).map(|goal| instructions(&goal));
        Ok(vec![Section::new("the goal", text.unwrap_or_default())])
    }

    async fn commands(&self, session: &SessionInfo) -> Vec<Command> {
        let command = Command::new(PLUGIN, command::ARGUMENTS, "Work until a goal is met");
        Vec::from_iter((!session.is_room()).then_some(command))
    }

    async fn expand(&self, text: &str, session: &dyn SessionReader) -> Result<Option<Expansion>> {
        match crate::argument_of(text, PLUGIN).filter(|_| !session.session().is_room()) {
            Some(argument) => command::expand(argument, session).await.map(Some),
            None => Ok(None),
        }
    }

    async fn review(&self, session: &dyn SessionLink) -> Result<Review> {
        match stored(session.session()).filter(Goal::is_open) {
            // A sub-agent's report starts another turn, whose end is the one to judge.
            Some(goal) if !session.has_open_children().await => review::review(goal, session).await,
            _ => Ok(Review::Accept),
        }
    }

    async fn on_idle(&self, cause: &IdleCause, session: &dyn SessionLink) -> Result<()> {
        match stored(session.session()).filter(Goal::is_open) {
            Some(goal) => idle::go_on_or_end(goal, cause, session).await,
            None => Ok(()),
        }
    }

    async fn undo(&self, undo: &Undo, session: &dyn SessionLink) -> Result<Vec<String>> {
        let loses_its_work = |goal: &Goal| {
            goal.status == Status::Met && undo.scope.has_files() && goal.met_in >= Some(undo.turn)
        };
        let Some(goal) =
            stored(session.session()).filter(|goal| goal.is_open() || loses_its_work(goal))
        else {
            return Ok(Vec::new());
        };
        store(&Goal { status: Status::Paused, ..goal }, session).await?;
        Ok(vec![idle::PAUSED.into()])
    }
}
