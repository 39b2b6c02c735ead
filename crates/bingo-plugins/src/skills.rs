//! Skills: instructions that the model knows by name, and loads when it needs them.

mod template;

use std::path::Path;
use std::sync::Arc;

use bingo_sdk::syntax::slash;
use bingo_sdk::{
    CallKind, CallRequest, Command, Effect, Error, Expansion, Label, Origin, Part, Plugin, Result,
    Section, SessionInfo, SessionReader, Tool, ToolContext, ToolOutput, ToolResult, TypedTool,
    Work, async_trait, limits,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::commands::mentions;
use crate::library::{self, Entry, Library};
use crate::names;

const PLUGIN: &str = "skills";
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
        self.0
            .skills
            .iter()
            .filter(|it| !it.is_command && it.fields.flag("disablemodelinvocation") != Some(true))
    }

    fn for_people(&self, session: &SessionInfo) -> impl Iterator<Item = &Entry> + Clone {
        let is_room = session.is_room();
        let skills = self.0.skills.iter().filter(move |_| !is_room);
        skills.filter(|skill| skill.fields.flag("userinvocable") != Some(false))
    }

    fn asked_for(&self, input: &Input) -> Result<&Entry, String> {
        let name = input.name.trim().trim_start_matches('/');
        library::find(self.for_the_model(), NAME, name).map_err(|error| error.explained())
    }
}

pub(crate) async fn load(skill: &Entry, arguments: &str) -> Result<String> {
    render(skill, &skill.body().await?, arguments)
}

fn render(skill: &Entry, body: &str, arguments: &str) -> Result<String> {
    let name = &skill.name;
    let folder = skill.folder.to_string_lossy();
    let is_declared =
        skill.is_command || skill.fields.has("argument-hint") || skill.fields.has("arguments");
    let body = template::fill(body, arguments, &folder, is_declared)?;
    if skill.is_command {
        return Ok(body);
    }
    Ok(format!("Follow the skill `{name}`. The files that it names are in {folder}.\n\n{body}"))
}

/// What a person's `/name` stands for. The file asks for its calls, so they are judged like
/// the model's.
async fn prompt(skill: &Entry, arguments: &str, cwd: &Path) -> Result<Work> {
    let (body, commands) =
        template::take_commands(&skill.body().await?, arguments, &skill.folder.to_string_lossy());
    let text = render(skill, &body, arguments)?;
    let mut calls = Vec::from_iter(
        commands.into_iter().map(|it| CallRequest::new("bash", json!({"command": it}))),
    );
    let mentioning = if skill.is_command { text.clone() } else { arguments.into() };
    let cwd = cwd.to_owned();
    calls.extend(crate::blocking(move || mentions::calls(&mentioning, &cwd, None)).await??);
    for call in &mut calls {
        call.plugin = Some(PLUGIN.into());
    }
    Ok(Work::Prompt { more: vec![Part::text(text)], calls })
}

#[async_trait]
impl Plugin for Skills {
    fn name(&self) -> &str {
        PLUGIN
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
        let known = Vec::from_iter(self.for_people(session.session()));
        let Ok(skill) = library::find(known.iter().copied(), "command", name) else {
            let same = known.iter().filter(|it| names::same(it.short_name(), name));
            let same = Vec::from_iter(same.map(|it| &*it.name));
            if same.is_empty() {
                return Ok(None);
            }
            let error = crate::invalid(format!("`/{name}` may be several commands"));
            return Err(error.hint(format!("write /{}", same.join(" or /"))));
        };
        let then = Expansion::Work(prompt(skill, arguments, &session.session().cwd).await?);
        if skill.is_command {
            return Ok(Some(then));
        }
        let kind = skill.name.clone();
        Ok(Some(Expansion::Extend { kind, payload: true.into(), then: then.into() }))
    }

    async fn recall(&self, session: &dyn SessionReader) -> Result<Vec<Section>> {
        let used = session.session().extensions.get(PLUGIN).into_iter().flatten();
        let used =
            self.0.skills.iter().filter(|skill| used.clone().any(|(name, _)| *name == skill.name));
        let used =
            Vec::from_iter(used.map(|skill| format!("{} ({})", skill.name, skill.file.display())))
                .join(", ");
        let text = format!(
            "This session has used these skills. Load any that you still follow and no longer \
             see: {used}"
        );
        Ok(Vec::from_iter((!used.is_empty()).then(|| Section::new("skills in use", text))))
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

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Result<ToolResult, String> {
        let skill = self.asked_for(&input)?;
        let link = context.link();
        let loaded = async {
            let text = load(skill, input.arguments.as_deref().unwrap_or_default()).await?;
            link.extend(PLUGIN, &skill.name, true.into()).await?;
            if limits::encoded_len(&text) <= limits::TOOL_OUTPUT {
                return Ok(text);
            }
            // A result this long would be abridged, and a note is not.
            let id = format!("{NAME}:{}", context.item()).into();
            let from = Origin::Tool { name: NAME.into() };
            link.note(id, from, vec![Part::text(text)]).await?;
            Ok("The skill is long, so it follows as a note.".into())
        };
        let text = loaded.await.map_err(|error: Error| error.explained())?;
        Ok(ToolOutput::lasting_text(text).into())
    }
}
