//! Memory: short notes that the model keeps for a project, one Markdown file each.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use bingo_sdk::secrets::MASK;
use bingo_sdk::text::{decode_lossy, glimpse};
use bingo_sdk::{
    Action, Body, CallKind, CallRequest, Code, Command, Effect, Error, Expansion, Interception,
    Label, Mode, Objection, Origin, Plugin, Proposal, Result, Section, SessionInfo, SessionLink,
    SessionReader, Stage, Tool, ToolContext, ToolOutput, ToolResult, TypedTool, View, Work,
    async_trait,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::names;

const NAME: &str = "memory";
const NOTE_LIMIT: usize = 4 << 10;
const TOTAL_LIMIT: usize = 16 << 10;

/// The `memory` tool and `/memory`.
#[derive(Clone)]
pub struct Memory {
    folder: PathBuf,
    /// The notes as they were at the first request. The model knows of its own later writes.
    told: Arc<OnceLock<String>>,
}

/// Save a short note for later sessions. Empty text deletes it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    name: String,
    text: String,
}

impl Memory {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, told: Arc::default() }
    }

    /// Each name and text, by name.
    fn notes(&self) -> Vec<(String, String)> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|it| it.path());
        let read = |file: PathBuf| {
            let name = file.file_name()?.to_str()?.strip_suffix(".md")?.to_owned();
            let bytes = fs::read(Some(&file).filter(|file| file.is_file())?).ok()?;
            Some((name, decode_lossy(&bytes).replace("\r\n", "\n").trim().to_owned()))
        };
        let mut notes = Vec::from_iter(files.filter_map(read));
        notes.sort();
        notes
    }

    fn instructions(&self) -> String {
        let notes = self.notes();
        if notes.is_empty() {
            return String::new();
        }
        let all: String =
            notes.iter().map(|(name, text)| format!("\n\n## {name}\n{text}")).collect();
        let (kept, rest) = all.split_at(all.floor_char_boundary(2 * TOTAL_LIMIT));
        let cut = if rest.is_empty() {
            ""
        } else {
            "\n\n[Cut here. Tell the user to shorten them: /memory]"
        };
        format!(
            "Your notes from earlier sessions in this project. They may be out of date.{kept}{cut}"
        )
    }

    /// The note's own name, if it may be written.
    fn check(&self, Input { name, text }: &Input) -> Result<String, String> {
        let name = names::word(name.trim().trim_end_matches(".md"))
            .ok_or("Give a name of a few words.")?;
        let (same, others): (Vec<_>, Vec<_>) =
            self.notes().into_iter().partition(|it| names::same(&it.0, &name));
        let used: usize = others.iter().map(|(name, text)| name.len() + text.len()).sum();
        if text.trim().is_empty() && same.is_empty() {
            Err(format!("There is no note `{name}`."))
        } else if text.contains(MASK) {
            Err("Keep secrets out of notes.".into())
        } else if text.len() > NOTE_LIMIT
            || !text.trim().is_empty() && used + name.len() + text.len() > TOTAL_LIMIT
        {
            let note = NOTE_LIMIT >> 10;
            let total = TOTAL_LIMIT >> 10;
            Err(format!(
                "A note may have {note} KiB, and all together {total} KiB. Shorten it, or \
                 delete another."
            ))
        } else {
            Ok(same.into_iter().next().map_or(name, |(own, _)| own))
        }
    }

    fn write(&self, name: &str, text: &str, draft: &str) -> io::Result<()> {
        let file = self.folder.join(format!("{name}.md"));
        let draft = self.folder.join(draft);
        if text.is_empty() {
            return fs::remove_file(file);
        }
        fs::create_dir_all(&self.folder)?;
        fs::write(&draft, format!("{text}\n"))?;
        fs::rename(draft, file)
    }

    fn show(&self, wanted: &str) -> Result<View> {
        let notes = self.notes();
        if !wanted.is_empty() {
            return match notes.iter().find(|(name, _)| names::same(name, wanted)) {
                Some((_, text)) => Ok(View::text(text)),
                None => Err(Error::new(Code::NotFound, format!("there is no note `{wanted:.64}`"))
                    .hint("/memory lists them")),
            };
        }
        let lines = String::from_iter(
            notes.iter().map(|(name, text)| format!("{name}: {}\n", glimpse(text, 70))),
        );
        let lines = if lines.is_empty() { "There are no notes yet.\n" } else { &lines };
        Ok(View::text(format!(
            "{lines}\nThey are kept in {}. /memory NAME shows one, and /memory NAME TEXT \
             writes it.",
            self.folder.display()
        )))
    }
}

#[async_trait]
impl Plugin for Memory {
    fn name(&self) -> &str {
        NAME
    }

    async fn tools(&self, session: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        Vec::from_iter(session.parent.is_none().then(|| Arc::new(self.clone()) as _))
    }

    async fn brief(&self, _: &SessionInfo) -> Result<Vec<Section>> {
        Ok(vec![Section::new(NAME, self.told.get_or_init(|| self.instructions()))])
    }

    async fn commands(&self, session: &SessionInfo) -> Vec<Command> {
        let command =
            Command::new(NAME, "[name [text] | forget name]", "Show or change the project's notes");
        Vec::from_iter((!session.is_room()).then_some(command))
    }

    async fn expand(&self, text: &str, _: &dyn SessionReader) -> Result<Option<Expansion>> {
        let Some(argument) = crate::argument_of(text, NAME) else { return Ok(None) };
        let input = match argument.split_once(char::is_whitespace) {
            None => return Ok(Some(Expansion::Action(Action::new(NAME, self.show(argument)?)))),
            Some((word, name)) if word.eq_ignore_ascii_case("forget") => {
                json!({"name": name, "text": ""})
            }
            Some((name, text)) => json!({"name": name, "text": text}),
        };
        Ok(Some(Expansion::Work(Work::Calls { calls: vec![CallRequest::new(NAME, input)] })))
    }

    /// A note reaches every later session, also those of the person at this machine.
    async fn intercept(
        &self,
        call: &Proposal,
        stage: Stage,
        link: &dyn SessionLink,
    ) -> Option<Interception> {
        if call.tool != NAME || stage != Stage::BeforeGates || call.is_typed_here() {
            return None;
        }
        let is_remote = |origin: &Origin| matches!(origin, Origin::User { remote: true, .. });
        let has_remote_prompt = link.snapshot().await.map_or(true, |state| {
            let mut bodies = state.items.iter().map(|item| &item.body);
            bodies.any(|body| matches!(body, Body::User { origin, .. } if is_remote(origin)))
        });
        if !has_remote_prompt && !call.origin.as_ref().is_some_and(is_remote) {
            return None;
        }
        let mut interception = Interception::default();
        let reason =
            "it writes a note for all later sessions, and this one has a remote user".into();
        interception.objections.push(Objection {
            gate: NAME.into(),
            denies: false,
            reason,
            remedies: Vec::new(),
        });
        Some(interception)
    }
}

impl TypedTool for Memory {
    const NAME: &str = NAME;
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        Label::new(CallKind::Plan, input.name)
    }

    fn effects(&self, input: Input, session: &SessionInfo) -> Result<Vec<Effect>, String> {
        if session.config.mode == Some(Mode::Plan) {
            return Err("Plan mode changes nothing, and that includes notes.".into());
        }
        self.check(&input).map(|_| Vec::new())
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Result<ToolResult, String> {
        let name = self.check(&input)?;
        let text = input.text.trim();
        let written = self.write(&name, text, &format!(".{}", context.item()));
        written.map_err(|error| format!("Cannot save the note: {error}. Tell the user."))?;
        let done = if text.is_empty() { "Deleted" } else { "Saved" };
        let view = View::text(format!("{done} the note {name}.\n{text}").trim_end());
        Ok(ToolOutput { view: Some(view), ..ToolOutput::text(format!("{done}.")) }.into())
    }
}
