//! `/init`: has the model write the project's first instructions.

use bingo_sdk::{
    Command, Expansion, Part, Plugin, Result, SessionInfo, SessionReader, Work, async_trait,
};

const NAME: &str = "init";

const TASK: &str = "Study this project, and write an AGENTS.md at its root for the agents that \
    will work here. If it has one, or a CLAUDE.md, improve that instead. Give the commands that \
    build, test and lint, as you find them in its files, the layout, and the conventions that a \
    newcomer would get wrong. Leave out what is obvious, invent nothing, and keep it under 60 \
    lines.";

pub struct Init;

#[async_trait]
impl Plugin for Init {
    fn name(&self) -> &str {
        NAME
    }

    async fn commands(&self, session: &SessionInfo) -> Vec<Command> {
        let command = Command::new(NAME, "[wishes]", "Write an AGENTS.md for this project");
        Vec::from_iter((!session.is_room()).then_some(command))
    }

    async fn expand(&self, text: &str, _: &dyn SessionReader) -> Result<Option<Expansion>> {
        let work = || Work::Prompt { more: vec![Part::text(TASK)], calls: Vec::new() };
        Ok(crate::argument_of(text, NAME).map(|_| Expansion::Work(work())))
    }
}
