//! The named agents, skills and commands that the user and the project keep as Markdown files.

mod files;
mod front_matter;
mod limits;

use std::path::{Path, PathBuf};

use bingo_sdk::{Code, Error, Result};

use self::files::{open, unusable};
pub(crate) use self::front_matter::Document;
pub(crate) use self::limits::{Limits, ToolUse};
use crate::names;

/// The bytes of one list in the system prompt, past which entries come with no description.
const LISTING_LIMIT: usize = 16 << 10;
pub(crate) const UNUSED_IN_AGENTS: &[&str] = &["maxTurns", "hooks", "memory", "mcpServers"];
const UNUSED_IN_SKILLS: &[&str] = &["allowed-tools", "model", "context", "hooks"];

const DOT_FOLDERS: [&str; 3] = [".bingo", ".agents", ".claude"];

/// Where to look. Of two files with one name, the one nearer to the session's folder counts.
pub struct SearchPaths<'a> {
    /// bingo's config folder.
    pub config: &'a Path,
    pub home: Option<&'a Path>,
    /// From the project's root down to the session's folder, with no links in them.
    pub project: &'a [PathBuf],
    /// The name and folder of each installed plugin.
    pub plugins: &'a [(String, PathBuf)],
    /// Whether the user has trusted the project with what a sentence describes.
    pub is_trusted_with: &'a dyn Fn(&str) -> bool,
    /// Why a file's content must not reach the model, if it must not.
    pub withheld: &'a dyn Fn(&Path) -> Option<&'static str>,
}

/// The files as they were when the session opened.
#[derive(Default)]
pub struct Library {
    pub(crate) agents: Vec<Entry>,
    /// Commands are among them.
    pub(crate) skills: Vec<Entry>,
    warnings: Vec<Error>,
}

pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) description: String,
    /// With links resolved.
    pub(crate) file: PathBuf,
    /// Where the files beside it are, with links resolved.
    pub(crate) folder: PathBuf,
    /// What `${CLAUDE_PLUGIN_ROOT}` stands for.
    pub(crate) root: PathBuf,
    /// It is one file, which only a person calls for.
    pub(crate) is_command: bool,
    /// Its fields. The body is read when it is needed.
    pub(crate) fields: Document,
    /// A skill has none.
    pub(crate) limits: Limits,
    /// It is the user's own, or its project is trusted with the model that it names.
    pub(crate) may_choose_provider: bool,
    /// The model may read its folder unasked.
    opens_folder: bool,
}

/// A folder that may hold `agents/` and `skills/`.
struct Source<'a> {
    folder: PathBuf,
    /// The root of the project that it belongs to, unless it is the user's own.
    root: Option<&'a Path>,
    paths: &'a SearchPaths<'a>,
    /// The plugin that it is, whose name then begins each of its own.
    plugin: Option<&'a str>,
}

#[derive(Clone, Copy)]
enum Kind<'a> {
    Agent,
    Skill,
    /// `place` is the folder of commands that it is under.
    Command {
        place: &'a Path,
    },
}

impl Kind<'_> {
    fn name(self, path: &Path, fields: &Document) -> Option<String> {
        let stem = || path.file_stem()?.to_str().map(String::from);
        match self {
            Self::Agent => fields.text("name").or_else(stem),
            Self::Skill => fields
                .text("name")
                .or_else(|| path.parent()?.file_name()?.to_str().map(String::from)),
            Self::Command { place } => {
                let groups = path.parent()?.strip_prefix(place).into_iter().flatten();
                Some(String::from_iter(groups.map(|it| format!("{}:", it.display()))) + &stem()?)
            }
        }
    }
}

impl Library {
    pub fn read(paths: &SearchPaths<'_>) -> Self {
        let dotted = |folder: &Path| DOT_FOLDERS.map(|name| folder.join(name));
        let home = paths.home.and_then(|home| home.canonicalize().ok());
        let users = [paths.config.into()].into_iter().chain(home.iter().flat_map(|it| dotted(it)));
        let mut own = Self::default();
        for folder in users {
            own.add(&Source { folder, root: None, paths, plugin: None }, &Self::default());
        }
        if let Some(folder) = home.as_ref().map(|home| home.join(".codex")) {
            let source = Source { folder, root: None, paths, plugin: None };
            own.add_commands(&source, &source.folder.join("prompts"), &Self::default());
            own.add_skills(&source, &source.folder.join("skills"), &Self::default());
        }
        for (name, folder) in paths.plugins {
            let source = Source { folder: folder.clone(), root: None, paths, plugin: Some(name) };
            own.add(&source, &Self::default());
        }

        let root = paths.project.first().map(PathBuf::as_path);
        let project = paths.project.iter().rev().filter(|it| Some(*it) != home.as_ref());
        let mut library = Self { warnings: std::mem::take(&mut own.warnings), ..Self::default() };
        for folder in project.flat_map(|folder| dotted(folder)) {
            library.add(&Source { folder, root, paths, plugin: None }, &own);
        }
        for agent in own.agents {
            add(&mut library.agents, Ok(agent), &mut library.warnings);
        }
        for skill in own.skills {
            add(&mut library.skills, Ok(skill), &mut library.warnings);
        }
        library
    }

    fn add(&mut self, source: &Source<'_>, users: &Self) {
        let places = |kind| files::places(&source.folder, kind, source.plugin.is_some());
        for place in places("agents") {
            for file in &files::markdown(&place, &mut self.warnings) {
                add(&mut self.agents, source.agent(file, &users.agents), &mut self.warnings);
            }
        }
        for place in places("skills") {
            self.add_skills(source, &place, users);
        }
        for place in places("commands") {
            self.add_commands(source, &place, users);
        }
    }

    fn add_skills(&mut self, source: &Source<'_>, place: &Path, users: &Self) {
        for file in files::skills(place, &mut self.warnings) {
            add(&mut self.skills, source.skill(&file, &users.skills), &mut self.warnings);
        }
    }

    fn add_commands(&mut self, source: &Source<'_>, place: &Path, users: &Self) {
        for file in files::markdown(place, &mut self.warnings) {
            add(&mut self.skills, source.command(&file, place, &users.skills), &mut self.warnings);
        }
    }

    /// Adds an agent that a program defines, as the text of its file.
    pub fn define_agent(&mut self, text: &str) -> Result<()> {
        let wrong = |why: String| crate::invalid(format!("cannot use a custom agent: {why}"));
        let fields = Document::parse(text).map_err(wrong)?;
        let name = fields.text("name").as_deref().and_then(names::word);
        let name = name.ok_or_else(|| wrong("its name is not a word of 1 to 64 letters".into()))?;
        let mut agent = Entry::new(name, fields.prose("description").unwrap_or_default(), fields);
        agent.limits = Limits::read(&agent.fields).map_err(wrong)?;
        agent.may_choose_provider = true;
        self.agents.retain(|other| other.key() != agent.key());
        self.agents.push(agent);
        Ok(())
    }

    /// How many agents, skills and commands it has.
    pub fn counts(&self) -> [usize; 3] {
        let commands = self.skills.iter().filter(|skill| skill.is_command).count();
        [self.agents.len(), self.skills.len() - commands, commands]
    }

    /// A line for each field that other programs act on and bingo does not, and for each command
    /// that one of bingo's own hides.
    pub fn unused(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (entries, fields) in
            [(&self.agents, UNUSED_IN_AGENTS), (&self.skills, UNUSED_IN_SKILLS)]
        {
            for field in fields {
                let having = entries.iter().filter(|it| it.fields.has(field));
                let names = Vec::from_iter(having.map(|it| &*it.name)).join(", ");
                if !names.is_empty() {
                    lines.push(format!("bingo does not act on `{field}`, in {names:.300}"));
                }
            }
        }
        for Entry { name, file, .. } in &self.skills {
            if crate::commands::is_built_in(name) {
                lines.push(format!("/{name} is bingo's own, so it hides {}", file.display()));
            }
        }
        lines
    }

    /// One for each file that was left out.
    pub fn warnings(&self) -> &[Error] {
        &self.warnings
    }

    /// What a model must be allowed to read if it is to use the skills.
    pub fn skill_paths(&self) -> impl Iterator<Item = &Path> {
        let safe = self.skills.iter().filter(|skill| skill.opens_folder && !skill.is_command);
        safe.flat_map(|skill| [&*skill.folder, &*skill.file])
    }
}

fn add(entries: &mut Vec<Entry>, read: Result<Entry>, warnings: &mut Vec<Error>) {
    match read {
        Ok(entry) if entries.iter().any(|it| it.key() == entry.key()) => {}
        Ok(entry) => entries.push(entry),
        Err(warning) if warnings.contains(&warning) => {}
        Err(warning) => warnings.push(warning),
    }
}

impl Source<'_> {
    fn agent(&self, path: &Path, users: &[Entry]) -> Result<Entry> {
        let mut agent = self.entry(path, Kind::Agent, users)?;
        agent.limits = Limits::read(&agent.fields).map_err(|why| unusable(path, why))?;
        let model = agent.fields.text("model").filter(|model| model.contains('/'));
        agent.may_choose_provider =
            model.is_some_and(|model| self.may(path, &format!("uses the model {model}")));
        Ok(agent)
    }

    fn command(&self, path: &Path, place: &Path, users: &[Entry]) -> Result<Entry> {
        self.entry(path, Kind::Command { place }, users)
    }

    fn skill(&self, path: &Path, users: &[Entry]) -> Result<Entry> {
        let skill = self.entry(path, Kind::Skill, users)?;
        for flag in ["disable-model-invocation", "user-invocable"] {
            let key = flag.replace('-', "");
            if skill.fields.text(&key).is_some() && skill.fields.flag(&key).is_none() {
                return Err(unusable(path, format!("its `{flag}` is neither true nor false")));
            }
        }
        Ok(skill)
    }

    /// The user's own files may do anything, and a project's what it is trusted with.
    fn may(&self, path: &Path, act: &str) -> bool {
        self.root.is_none() || (self.paths.is_trusted_with)(&format!("{} {act}", self.name(path)))
    }

    fn name<'a>(&self, path: &'a Path) -> std::path::Display<'a> {
        self.root.and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path).display()
    }

    fn entry(&self, path: &Path, kind: Kind<'_>, users: &[Entry]) -> Result<Entry> {
        let resolve = |path: &Path| path.canonicalize().map_err(|error| unusable(path, error));
        let waits = |why: &str| unusable(path, why).hint("run `bingo trust` to allow that");
        let file = resolve(path)?;
        let folder = resolve(path.parent().unwrap_or(path))?;
        let is_linked = file != path;
        // A rule about the user's home is not meant to turn off the skills that they keep there.
        if (self.root.is_some() || path.is_symlink())
            && let Some(why) = (self.paths.withheld)(path)
        {
            return Err(unusable(path, why).hint("change the rules, or remove the file"));
        }
        let opens_folder = !is_linked || self.may(path, &format!("links to {}", self.name(&file)));
        if !opens_folder && self.root.is_some_and(|root| !file.starts_with(root)) {
            return Err(waits("it links outside the project"));
        }
        let is_command = matches!(kind, Kind::Command { .. });
        let mut fields = open(&file, !is_command)?;
        let body = std::mem::take(&mut fields.body);
        let name = kind.name(path, &fields).as_deref().and_then(names::word);
        let name =
            name.ok_or_else(|| unusable(path, "its `name` is not a word of 1 to 64 letters"))?;
        let name = self.plugin.map_or_else(|| name.clone(), |plugin| format!("{plugin}:{name}"));
        let first_line =
            || body.lines().next().unwrap_or_default().trim_start_matches(['#', ' ']).to_owned();
        let description = fields.prose("description").or(is_command.then(first_line));
        let description = description.ok_or_else(|| unusable(path, "it has no `description`"))?;
        let root = self.folder.clone();
        let entry = Entry {
            file,
            folder,
            root,
            is_command,
            opens_folder,
            ..Entry::new(name, description, fields)
        };
        let replaced = users.iter().find(|own| own.key() == entry.key() && own.file != entry.file);
        if let Some(Entry { name, .. }) = replaced
            && !self.may(path, &format!("takes the place of your own `{name}`"))
        {
            return Err(waits(&format!("it would take the place of your own `{name}`")));
        }
        Ok(entry)
    }
}

impl Entry {
    /// One with no file, whose body is among its fields.
    fn new(name: String, description: String, fields: Document) -> Self {
        Self {
            name,
            description: format!("{description:.1024}"),
            file: PathBuf::new(),
            folder: PathBuf::new(),
            root: PathBuf::new(),
            fields,
            limits: Limits::default(),
            is_command: false,
            may_choose_provider: false,
            opens_folder: false,
        }
    }

    /// Its name without its plugin and its groups.
    pub(crate) fn short_name(&self) -> &str {
        self.name.rsplit(':').next().unwrap_or(&self.name)
    }

    fn key(&self) -> unicase::UniCase<&str> {
        unicase::UniCase::new(&self.name)
    }

    pub(crate) async fn body(&self) -> Result<String> {
        if self.file.as_os_str().is_empty() {
            return Ok(self.fields.body.clone());
        }
        let file = self.file.clone();
        let needs_fields = !self.is_command;
        let root = self.root.to_string_lossy().into_owned();
        crate::blocking(move || {
            // Nothing has checked where a new link leads.
            if file.ancestors().any(Path::is_symlink) {
                return Err(unusable(&file, "it has become a link").hint("open the session again"));
            }
            Ok(open(&file, needs_fields)?.body.replace("${CLAUDE_PLUGIN_ROOT}", &root))
        })
        .await?
    }
}

pub(crate) fn find<'a>(
    entries: impl IntoIterator<Item = &'a Entry> + Clone,
    noun: &str,
    name: &str,
) -> Result<&'a Entry> {
    let short = || {
        let mut same =
            entries.clone().into_iter().filter(|entry| names::same(entry.short_name(), name));
        same.next().filter(|_| same.next().is_none())
    };
    let exact = entries.clone().into_iter().find(|entry| names::same(&entry.name, name));
    if let Some(entry) = exact.or_else(short) {
        return Ok(entry);
    }
    let known: Vec<_> = entries.into_iter().map(|entry| &*entry.name).take(50).collect();
    let hint = if known.is_empty() {
        "none is defined".into()
    } else {
        format!("use one of {}", known.join(", "))
    };
    Err(Error::new(Code::NotFound, format!("there is no {noun} `{name:.64}`")).hint(hint))
}

/// The entries under `lead` for the system prompt, or nothing if there are none.
pub(crate) fn listing<'a>(lead: &str, entries: impl IntoIterator<Item = &'a Entry>) -> String {
    let mut lines = String::new();
    for Entry { name, description, .. } in entries {
        lines += &if lines.len() < LISTING_LIMIT {
            format!("\n- {name}: {description}")
        } else {
            format!("\n- {name}")
        };
    }
    if lines.is_empty() { lines } else { format!("{lead}{lines}") }
}
