//! The named agents and the skills that the user and the project keep as Markdown files.

mod front_matter;
mod limits;

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use bingo_sdk::text::decode;
use bingo_sdk::{Code, Error, Result};

pub(crate) use self::front_matter::Document;
pub(crate) use self::limits::{Limits, ToolUse};
use crate::names;

const FILE_LIMIT: usize = 1 << 20;
/// The bytes of one list in the system prompt, past which entries come with no description.
const LISTING_LIMIT: usize = 16 << 10;
const DOT_FOLDERS: [&str; 3] = [".bingo", ".agents", ".claude"];

/// Where to look. Of two files with one name, the one nearer to the session's folder counts.
pub struct SearchPaths<'a> {
    /// bingo's config folder.
    pub config: &'a Path,
    pub home: Option<&'a Path>,
    /// From the project's root down to the session's folder, with no links in them.
    pub project: &'a [PathBuf],
    /// Whether the user has trusted the project with what a sentence describes.
    pub is_trusted_with: &'a dyn Fn(&str) -> bool,
    /// Why a file's content must not reach the model, if it must not.
    pub withheld: &'a dyn Fn(&Path) -> Option<&'static str>,
}

/// The files as they were when the session opened.
#[derive(Default)]
pub struct Library {
    pub(crate) agents: Vec<Entry>,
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
}

impl Library {
    pub fn read(paths: &SearchPaths<'_>) -> Self {
        let dotted = |folder: &Path| DOT_FOLDERS.map(|name| folder.join(name));
        let home = paths.home.and_then(|home| home.canonicalize().ok());
        let users = [paths.config.into()].into_iter().chain(home.iter().flat_map(|it| dotted(it)));
        let mut own = Self::default();
        for folder in users {
            own.add(&Source { folder, root: None, paths }, &Self::default());
        }

        let root = paths.project.first().map(PathBuf::as_path);
        let project = paths.project.iter().rev().filter(|it| Some(*it) != home.as_ref());
        let mut library = Self { warnings: std::mem::take(&mut own.warnings), ..Self::default() };
        for folder in project.flat_map(|folder| dotted(folder)) {
            library.add(&Source { folder, root, paths }, &own);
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
        let warnings = &mut self.warnings;
        for file in &agent_files(&source.folder.join("agents"), warnings) {
            add(&mut self.agents, source.agent(file, &users.agents), warnings);
        }
        for folder in list(&source.folder.join("skills"), warnings) {
            let files = ["SKILL.md", "skill.md", "Skill.md"].map(|name| folder.join(name));
            if let Some(file) = files.iter().find(|file| file.symlink_metadata().is_ok()) {
                add(&mut self.skills, source.skill(file, &folder, &users.skills), warnings);
            }
        }
    }

    /// One for each file that was left out.
    pub fn warnings(&self) -> &[Error] {
        &self.warnings
    }

    /// What a model must be allowed to read if it is to use the skills.
    pub fn skill_paths(&self) -> impl Iterator<Item = &Path> {
        let safe = self.skills.iter().filter(|skill| skill.opens_folder);
        safe.flat_map(|skill| [&*skill.folder, &*skill.file])
    }
}

fn list(folder: &Path, warnings: &mut Vec<Error>) -> Vec<PathBuf> {
    let listed = fs::read_dir(folder).inspect_err(|error| {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            warnings.push(unusable(folder, error));
        }
    });
    let mut paths: Vec<_> = listed.into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort();
    paths
}

/// A folder's own files come before those of its subfolders.
fn agent_files(folder: &Path, warnings: &mut Vec<Error>) -> Vec<PathBuf> {
    let (mut files, mut deeper) = (Vec::new(), Vec::new());
    for path in list(folder, warnings) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.starts_with('.') || name == "readme.md" {
            continue;
        }
        if name.ends_with(".md") {
            files.push(path);
        } else if path.is_dir() && path.is_symlink() {
            // It could lead in a circle, or over the whole disk.
            warnings.push(unusable(&path, "it links to a folder").hint("link each file instead"));
        } else if path.is_dir() {
            deeper.extend(agent_files(&path, warnings));
        }
    }
    files.append(&mut deeper);
    files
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
        let mut agent = self.entry(path, path, users)?;
        agent.limits = Limits::read(&agent.fields).map_err(|why| unusable(path, why))?;
        let model = agent.fields.text("model").filter(|model| model.contains('/'));
        agent.may_choose_provider =
            model.is_some_and(|model| self.may(path, &format!("uses the model {model}")));
        Ok(agent)
    }

    fn skill(&self, path: &Path, folder: &Path, users: &[Entry]) -> Result<Entry> {
        let skill = self.entry(path, folder, users)?;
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

    /// `namesake` gives it a name if it states none.
    fn entry(&self, path: &Path, namesake: &Path, users: &[Entry]) -> Result<Entry> {
        let resolve = |path: &Path| path.canonicalize().map_err(|error| unusable(path, error));
        let waits = |why: &str| unusable(path, why).hint("run `bingo trust` to allow that");
        let (file, folder) = (resolve(path)?, resolve(path.parent().unwrap_or(path))?);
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
        let fields = Document { body: String::new(), ..open(&file)? };
        let stem = if namesake == path { path.file_stem() } else { namesake.file_name() };
        let name = fields.text("name").or_else(|| Some(stem?.to_str()?.into()));
        let name = name.as_deref().and_then(names::word);
        let name =
            name.ok_or_else(|| unusable(path, "its `name` is not a word of 1 to 64 letters"))?;
        let description = fields.prose("description").map(|text| format!("{text:.1024}"));
        let description = description.ok_or_else(|| unusable(path, "it has no `description`"))?;
        let entry = Entry {
            name,
            description,
            file,
            folder,
            fields,
            limits: Limits::default(),
            may_choose_provider: false,
            opens_folder,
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
    fn key(&self) -> unicase::UniCase<&str> {
        unicase::UniCase::new(&self.name)
    }

    pub(crate) async fn body(&self) -> Result<String> {
        let file = self.file.clone();
        crate::blocking(move || {
            // Nothing has checked where a new link leads.
            if file.ancestors().any(Path::is_symlink) {
                return Err(unusable(&file, "it has become a link").hint("open the session again"));
            }
            Ok(open(&file)?.body)
        })
        .await?
    }
}

fn open(file: &Path) -> Result<Document> {
    // Opening a pipe would wait for ever.
    if !file.is_file() {
        return Err(unusable(file, "it is not a file"));
    }
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|opened| opened.take(FILE_LIMIT as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| unusable(file, error))?;
    if bytes.len() > FILE_LIMIT {
        return Err(unusable(file, format!("it is past the limit of {} MiB", FILE_LIMIT >> 20)));
    }
    let text = decode(&bytes).map_err(|why| unusable(file, why).hint("save it as UTF-8"))?;
    Document::parse(&text).map_err(|why| unusable(file, why))
}

fn unusable(file: &Path, why: impl std::fmt::Display) -> Error {
    Error::new(Code::Config, format!("cannot use {}: {why}", file.display()))
        .hint("mend it or remove it")
}

pub(crate) fn find<'a>(
    entries: impl IntoIterator<Item = &'a Entry> + Clone,
    noun: &str,
    name: &str,
) -> Result<&'a Entry> {
    entries.clone().into_iter().find(|entry| names::same(&entry.name, name)).ok_or_else(|| {
        let known: Vec<_> = entries.into_iter().map(|entry| &*entry.name).take(50).collect();
        let hint = if known.is_empty() {
            "none is defined".into()
        } else {
            format!("use one of {}", known.join(", "))
        };
        Error::new(Code::NotFound, format!("there is no {noun} `{name:.64}`")).hint(hint)
    })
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
