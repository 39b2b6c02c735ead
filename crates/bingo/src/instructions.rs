//! What the model is told: how to work, where it is, and what `AGENTS.md` files say.
//!
//! It is all read again before each request, so an edit reaches a running session as a note.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::{Code, Error, Mode, Plugin, Result, Section, SessionInfo, async_trait};

use crate::places::Project;

/// Says why a file that bingo would give the model by itself must stay out, if it must.
pub(crate) type Withheld = Arc<dyn Fn(&Path) -> Option<&'static str> + Send + Sync>;

/// The bytes of one file's text that the model is sent.
const FILE_LIMIT: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Instructions {
    /// The folder of the user's own `AGENTS.md`.
    pub(crate) user: PathBuf,
    pub(crate) project: Project,
    /// What the project is trusted with.
    pub(crate) privileges: BTreeSet<String>,
    pub(crate) withheld: Withheld,
    pub(crate) appended: Option<String>,
}

#[async_trait]
impl Plugin for Instructions {
    fn name(&self) -> &str {
        "instructions"
    }

    async fn brief(&self, session: &SessionInfo) -> Result<Vec<Section>> {
        // A few small files are read in less time than a hop to another thread takes.
        self.sections(session)
    }
}

impl Instructions {
    fn sections(&self, session: &SessionInfo) -> Result<Vec<Section>> {
        let (cwd, os) = (session.cwd.display(), std::env::consts::OS);
        let users = self.users_file();
        let mut sections = vec![
            ("role", include_str!("prompt.md").trim_end().to_owned()),
            ("environment", format!("You work in the folder {cwd}, on {os}.")),
            ("date", format!("Today is {}.", jiff::ZonedDateTime::now().date())),
            ("mode", explain(session.config.mode.as_ref().unwrap_or(&Mode::Ask)).to_owned()),
            (
                "user instructions",
                users.map(|file| self.tell(&file)).transpose()?.unwrap_or_default(),
            ),
            ("project instructions", self.of_project()?),
        ];
        // Left out rather than empty, so that a resume without the flag keeps what was said.
        sections.extend(self.appended.clone().map(|text| ("added instructions", text)));
        Ok(sections.into_iter().map(|(topic, text)| Section::new(topic, text)).collect())
    }

    /// A warning for each file of which the model gets less than all, or the error of reading it.
    pub(crate) fn losses(&self) -> impl Iterator<Item = Result<Error>> {
        let allowed = self.files().filter(|file| self.refusal(file).is_none());
        allowed.filter_map(|file| loss(&file).transpose()).chain(self.refusals().map(Ok))
    }

    /// A warning for each file that the model must not be given.
    pub(crate) fn refusals(&self) -> impl Iterator<Item = Error> {
        self.files().filter_map(|file| self.refusal(&file))
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.users_file().into_iter().chain(project_files(&self.project))
    }

    fn users_file(&self) -> Option<PathBuf> {
        Some(self.user.join("AGENTS.md")).filter(|file| file.is_file())
    }

    fn refusal(&self, file: &Path) -> Option<Error> {
        let refuse =
            |code, why: &str| Error::new(code, format!("{} was not read: {why}", file.display()));
        let is_users = file.parent() == Some(&self.user);
        // A rule about the user's home is not meant to turn off their own instructions.
        if (!is_users || file.is_symlink())
            && let Some(why) = (self.withheld)(file)
        {
            return Some(refuse(Code::Config, why).hint("change the rules, or remove the file"));
        }
        // A cloned repository must not be able to send any file of the user's to the model.
        if !is_users
            && privilege(&self.project, file).is_some_and(|it| !self.privileges.contains(&it))
        {
            let why = "it links outside the project, and the user has not run `bingo trust`";
            return Some(refuse(Code::Untrusted, why).hint("see where it leads before you do"));
        }
        None
    }

    fn tell(&self, file: &Path) -> Result<String> {
        match self.refusal(file) {
            Some(refusal) => Ok(format!("{}.", refusal.message)),
            None => quote(file),
        }
    }

    fn of_project(&self) -> Result<String> {
        let texts = project_files(&self.project).map(|file| self.tell(&file));
        let mut texts = texts.collect::<Result<Vec<_>>>()?;
        texts.retain(|text| !text.is_empty());
        Ok(texts.join("\n\n"))
    }
}

/// What the project's instruction files need trust for.
pub(crate) fn privileges(project: &Project) -> impl Iterator<Item = String> {
    project_files(project).filter_map(|file| privilege(project, &file))
}

fn privilege(project: &Project, file: &Path) -> Option<String> {
    let real = file.canonicalize().ok().filter(|real| !real.starts_with(&project.root))?;
    Some(format!("{} links to {}", project.name_of(file), real.display()))
}

fn project_files(project: &Project) -> impl Iterator<Item = PathBuf> {
    project.folders.iter().filter_map(|folder| {
        let names = ["AGENTS.md", "CLAUDE.md"].map(|name| folder.join(name));
        names.into_iter().find(|file| file.is_file())
    })
}

fn explain(mode: &Mode) -> &'static str {
    match mode {
        Mode::Plan => {
            "The permission mode is plan: every change is denied. Investigate, then propose a plan."
        }
        Mode::Edits => {
            "The permission mode is edits: you may read and edit the project's files. Other \
             actions may need the user's approval, which is asked for when you make the call."
        }
        Mode::Auto => {
            "The permission mode is auto: you may edit the project's files, and commands run unasked \
             in a sandbox. They can write the project and $TMPDIR, but not /tmp, and the user is asked \
             about each new host. Run git add, commit and switch in a line of their own."
        }
        Mode::Bypass => "The permission mode is bypass: nobody reviews your calls before they run.",
        _ => {
            "The permission mode is ask: you may read the project. Other actions may need the \
             user's approval, which is asked for when you make the call."
        }
    }
}

fn loss(file: &Path) -> Result<Option<Error>> {
    let (why, hint) = match read(file)?.trim() {
        text if text.len() > FILE_LIMIT => ("the model gets only its first 64 KiB", "shorten it"),
        text if text.contains(char::REPLACEMENT_CHARACTER) => {
            ("it is not UTF-8", "save it as UTF-8")
        }
        _ => return Ok(None),
    };
    Ok(Some(Error::new(Code::Config, format!("{}: {why}", file.display())).hint(hint)))
}

/// The file's text under its name, or nothing if it is blank.
fn quote(file: &Path) -> Result<String> {
    let (name, text) = (file.display(), read(file)?);
    let text = text.trim();
    let (kept, rest) = text.split_at(text.floor_char_boundary(FILE_LIMIT));
    let flaw = if kept.contains(char::REPLACEMENT_CHARACTER) {
        " (some characters are lost: tell the user to save the file as UTF-8)"
    } else {
        ""
    };
    Ok(match (kept, rest) {
        ("", _) => String::new(),
        (_, "") => format!("Instructions from {name}{flaw}:\n\n{kept}"),
        _ => format!(
            "Instructions from {name}{flaw}:\n\n{kept}\n\n[Cut here. Read the file for the rest.]"
        ),
    })
}

fn read(file: &Path) -> Result<String> {
    let (why, hint) = match head(file) {
        Ok(text) if !text.contains('\0') => return Ok(text),
        Ok(_) => ("it has a NUL, as UTF-16 with no BOM does".into(), "save it as UTF-8"),
        Err(error) => (error.to_string(), "make it readable, or remove it"),
    };
    Err(Error::new(Code::Config, format!("cannot read {}: {why}", file.display())).hint(hint))
}

fn head(file: &Path) -> io::Result<String> {
    // Enough to fill the limit even with CRLF in UTF-16, at four bytes for one.
    let mut bytes = Vec::new();
    File::open(file)?.take(5 * FILE_LIMIT as u64).read_to_end(&mut bytes)?;
    Ok(bingo_sdk::text::decode_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}
