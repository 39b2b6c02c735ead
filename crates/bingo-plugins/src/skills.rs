//! Skills: instructions that the model knows by name, and loads when it needs them.

mod template;

use std::sync::Arc;

use bingo_sdk::syntax::slash;
use bingo_sdk::{
    CallKind, Command, Effect, Expansion, Label, Part, Plugin, Result, Section, SessionInfo,
    SessionReader, Tool, ToolContext, ToolResult, TypedTool, Work, async_trait,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::library::{self, Entry, Library};
use crate::{names, tool};

const NAME: &str = "skill";

/// The `skill` tool, and a `/name` for each skill.
#[derive(Clone)]
pub struct Skills(Arc<Library>);

/// Load a skill's instructions.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    name: String,
    arguments: Option<String>,
}

impl Skills {
    pub fn new(library: Arc<Library>) -> Self {
        Self(library)
    }

    fn for_the_model(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.0.skills.iter().filter(|it| it.fields.flag("disablemodelinvocation") != Some(true))
    }

    fn for_people(&self, session: &SessionInfo) -> impl Iterator<Item = &Entry> {
        let is_room = session.is_room();
        let skills = self.0.skills.iter().filter(move |_| !is_room);
        skills.filter(|skill| skill.fields.flag("userinvocable") != Some(false))
    }

    fn asked_for(&self, input: &Input) -> Result<&Entry, String> {
        let name = input.name.trim().trim_start_matches('/');
        library::find(self.for_the_model(), NAME, name).map_err(|error| error.explained())
    }
}

async fn load(skill: &Entry, arguments: &str) -> Result<String> {
    let (name, folder) = (&skill.name, skill.folder.to_string_lossy());
    let body = template::fill(&skill.body().await?, arguments, &folder)?;
    Ok(format!("Follow the skill `{name}`. The files that it names are in {folder}.\n\n{body}"))
}

#[async_trait]
impl Plugin for Skills {
    fn name(&self) -> &str {
        "skills"
    }

    async fn tools(&self, _: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        Vec::from_iter(self.for_the_model().next().map(|_| Arc::new(self.clone()) as _))
    }

    async fn brief(&self, session: &SessionInfo) -> Result<Vec<Section>> {
        let lead = "When a task fits one of these skills, first load it with the `skill` tool:";
        let usable = self.for_the_model().filter(|_| crate::may_use(session, NAME));
        Ok(vec![Section::new("skills", library::listing(lead, usable))])
    }

    async fn commands(&self, session: &SessionInfo) -> Vec<Command> {
        let command = |skill: &Entry| {
            Command::new(
                skill.name.clone(),
                skill.fields.prose("argumenthint").unwrap_or("[arguments]".into()),
                skill.description.clone(),
            )
        };
        self.for_people(session).map(command).collect()
    }

    async fn expand(&self, text: &str, session: &dyn SessionReader) -> Result<Option<Expansion>> {
        let Some((name, arguments)) = slash(text) else { return Ok(None) };
        let found = self.for_people(session.session()).find(|it| names::same(&it.name, name));
        let Some(skill) = found else { return Ok(None) };
        let more = vec![Part::text(load(skill, arguments).await?)];
        Ok(Some(Expansion::Work(Work::Prompt { more, calls: Vec::new() })))
    }
}

impl TypedTool for Skills {
    const NAME: &str = NAME;
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        Label::new(CallKind::Read, input.name)
    }

    fn effects(&self, input: Input, _: &SessionInfo) -> Result<Vec<Effect>, String> {
        Ok(vec![Effect::Read { path: self.asked_for(&input)?.file.clone() }])
    }

    async fn run(&self, input: Input, _: &dyn ToolContext) -> Result<ToolResult, String> {
        let skill = self.asked_for(&input)?;
        Ok(tool::result(load(skill, &input.arguments.unwrap_or_default()).await))
    }
}
