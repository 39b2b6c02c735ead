//! What the model is told: how to work, where it is, and what `AGENTS.md` files say.
//!
//! It is all read again before each request, so an edit reaches a running session as a note.

mod files;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::{
    BlobId, Code, Effect, Error, Mode, Plugin, Proposal, Result, Section, SessionInfo, SessionLink,
    ToolResult, async_trait,
};
use serde_json::json;

use self::files::{in_folder, loss, quote, with_imports};
use crate::places::Project;

/// Says why a file that bingo would give the model by itself must stay out, if it must.
pub(crate) type Withheld = Arc<dyn Fn(&Path) -> Option<&'static str> + Send + Sync>;

const PLUGIN: &str = "instructions";
const ATTENDED: &str = "The user can be asked.";
const UNATTENDED: &str =
    "Nobody can be asked: a question, or a call that needs approval, is denied.";
const MOST_EFFECTS: usize = 16;

/// Other agents' files, which stand in for the user's own.
const OTHERS: [&str; 2] = [".claude/CLAUDE.md", ".codex/AGENTS.md"];

#[derive(Clone)]
pub(crate) struct Instructions {
    /// The folder of the user's own `AGENTS.md`.
    pub(crate) user: PathBuf,
    pub(crate) home: Option<PathBuf>,
    pub(crate) project: Project,
    /// What the project is trusted with.
    pub(crate) privileges: BTreeSet<String>,
    pub(crate) withheld: Withheld,
    pub(crate) appended: Option<String>,
    pub(crate) is_unattended: bool,
}

#[async_trait]
impl Plugin for Instructions {
    fn name(&self) -> &str {
        PLUGIN
    }

    async fn brief(&self, session: &SessionInfo) -> Result<Vec<Section>> {
        // A few small files are read in less time than a hop to another thread takes.
        self.sections(session)
    }

    /// Notes each subfolder with instructions that a call has worked in.
    async fn after_call(&self, call: &Proposal, _: &mut ToolResult, link: &dyn SessionLink) {
        let cwd = &call.session.cwd;
        for effect in call.effects.iter().take(MOST_EFFECTS) {
            let (Effect::Read { path } | Effect::Write { path }) = effect else { continue };
            let folders = path.ancestors().take_while(|it| it.starts_with(cwd) && it != cwd);
            for folder in folders {
                let kind = BlobId::of(folder.as_os_str().as_encoded_bytes()).to_string();
                let is_new = call.session.extension::<PathBuf>(PLUGIN, &kind).is_none();
                if is_new && !folder.ends_with(".claude") && in_folder(folder).next().is_some() {
                    let stored = link.extend(PLUGIN, &kind, json!(folder.to_string_lossy())).await;
                    stored.unwrap_or_else(|error| link.warn(error));
                }
            }
        }
    }
}

impl Instructions {
    fn sections(&self, session: &SessionInfo) -> Result<Vec<Section>> {
        let cwd = session.cwd.display();
        let os = std::env::consts::OS;
        let mut sections = vec![
            ("role", include_str!("prompt.md").trim_end().to_owned()),
            ("environment", format!("You work in the folder {cwd}, on {os}.")),
            // jiff would first list every zone of the system, which takes a tenth of a start.
            ("date", format!("Today is {}.", chrono::Local::now().date_naive())),
            ("mode", explain(session.config.mode.as_ref().unwrap_or(&Mode::Ask)).to_owned()),
            ("who can be asked", if self.is_unattended { UNATTENDED } else { ATTENDED }.to_owned()),
            ("user instructions", self.tell(&self.users_files(), true)?),
            ("project instructions", self.tell(&self.project_files(&self.project.folders), false)?),
        ];
        // Left out rather than empty, so that a resume without the flag keeps what was said.
        sections.extend(self.appended.clone().map(|text| ("added instructions", text)));
        let mut sections =
            Vec::from_iter(sections.into_iter().map(|(topic, text)| Section::new(topic, text)));
        let visited =
            session.extensions.get(PLUGIN).into_iter().flatten().filter_map(|(_, it)| it.as_str());
        for folder in visited.map(PathBuf::from) {
            if !folder.starts_with(&self.project.root) {
                continue;
            }
            let topic = format!("instructions for {}", self.project.name_of(&folder));
            // Unlike the project's own, one that cannot be read stops nothing.
            let text = self
                .tell(&self.project_files(&[folder]), false)
                .unwrap_or_else(|error| error.message);
            sections.push(Section::new(topic, text));
        }
        Ok(sections)
    }

    /// A warning for each file of which the model gets less than all, or the error of reading it.
    pub(crate) fn losses(&self) -> impl Iterator<Item = Result<Error>> {
        let allowed =
            self.files().filter(|(file, is_users)| self.refusal(file, *is_users).is_none());
        allowed.filter_map(|(file, _)| loss(&file).transpose()).chain(self.refusals().map(Ok))
    }

    /// A warning for each file that the model must not be given.
    pub(crate) fn refusals(&self) -> impl Iterator<Item = Error> {
        self.files().filter_map(|(file, is_users)| self.refusal(&file, is_users))
    }

    /// Each with whether it is the user's own.
    pub(crate) fn files(&self) -> impl Iterator<Item = (PathBuf, bool)> {
        let project =
            self.project_files(&self.project.folders).into_iter().map(|file| (file, false));
        self.users_files().into_iter().map(|file| (file, true)).chain(project)
    }

    fn users_own(&self) -> Option<PathBuf> {
        let others = self.home.iter().flat_map(|home| OTHERS.map(|name| home.join(name)));
        [self.user.join("AGENTS.md")].into_iter().chain(others).find(|file| file.is_file())
    }

    fn users_files(&self) -> Vec<PathBuf> {
        with_imports(self.users_own().into_iter(), self.home.as_deref(), &|file| {
            self.refusal(file, true).is_none()
        })
    }

    fn project_files(&self, folders: &[PathBuf]) -> Vec<PathBuf> {
        let own = self.users_own();
        let files = folders
            .iter()
            .flat_map(|folder| in_folder(folder))
            .filter(|file| Some(file) != own.as_ref());
        with_imports(files, self.home.as_deref(), &|file| self.refusal(file, false).is_none())
    }

    fn refusal(&self, file: &Path, is_users: bool) -> Option<Error> {
        let refuse =
            |code, why: &str| Error::new(code, format!("{} was not read: {why}", file.display()));

        // A rule about the user's home is not meant to turn off their own instructions.
        if (!is_users || file.is_symlink() || self.users_own().as_deref() != Some(file))
            && let Some(why) = (self.withheld)(file)
        {
            return Some(refuse(Code::Config, why).hint("change the rules, or remove the file"));
        }
        // A cloned repository must not be able to send any file of the user's to the model.
        if !is_users
            && privilege(&self.project, file).is_some_and(|it| !self.privileges.contains(&it))
        {
            let how = if file.starts_with(&self.project.root) { "links" } else { "is" };
            let why =
                &format!("it {how} outside the project, and the user has not run `bingo trust`");
            return Some(refuse(Code::Untrusted, why).hint("see where it leads before you do"));
        }
        None
    }

    fn tell(&self, files: &[PathBuf], are_users: bool) -> Result<String> {
        let texts = files.iter().map(|file| match self.refusal(file, are_users) {
            Some(refusal) => Ok(format!("{}.", refusal.message)),
            None => quote(file),
        });
        let mut texts = texts.collect::<Result<Vec<_>>>()?;
        texts.retain(|text| !text.is_empty());
        Ok(texts.join("\n\n"))
    }
}

/// What the project's instruction files need trust for.
pub(crate) fn privileges(project: &Project, home: Option<&Path>) -> impl Iterator<Item = String> {
    let files =
        with_imports(project.folders.iter().flat_map(|folder| in_folder(folder)), home, &|_| true);
    files.into_iter().filter_map(|file| privilege(project, &file))
}

fn privilege(project: &Project, file: &Path) -> Option<String> {
    let real = file.canonicalize().ok().filter(|real| !real.starts_with(&project.root))?;
    Some(if file.starts_with(&project.root) {
        format!("{} links to {}", project.name_of(file), real.display())
    } else {
        format!("its instructions import {}", real.display())
    })
}

fn explain(mode: &Mode) -> &'static str {
    match mode {
        Mode::Plan => {
            "The permission mode is plan: every change is denied. Investigate, then propose a plan."
        }
        Mode::Edits => {
            "The permission mode is edits: you may read and edit the project's files. Other calls \
             may need approval."
        }
        Mode::Auto => {
            "The permission mode is auto: you may edit the project's files, and commands run \
             unasked in a sandbox. They can write the project and $TMPDIR, but not /tmp, and the \
             user is asked about each new host. Run git add, commit and switch in a line of their \
             own."
        }
        Mode::Bypass => "The permission mode is bypass: nobody reviews your calls before they run.",
        _ => "The permission mode is ask: you may read the project. Other calls may need approval.",
    }
}
