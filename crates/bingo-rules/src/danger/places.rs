//! Where a word of a command leads, and whether that place may be lost. No I/O.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bingo_sdk::shell::without_dots;

/// Stands for a name that is not known, but is not empty.
const SOME_NAME: &str = "…";
/// No longer path can be opened, and `a=$a$a` would otherwise double without end.
const MAX_LEN: usize = 4096;

/// What the earlier commands of a line have set up.
pub(super) struct Shell<'a> {
    project: &'a Path,
    home: Option<&'a Path>,
    variables: HashMap<&'a str, String>,
    folders: Vec<PathBuf>,
    /// After a `cd` that the parser could not follow, `folders` is worked out here.
    is_guessing: bool,
}

impl<'a> Shell<'a> {
    pub(super) fn new(project: &'a Path, home: Option<&'a Path>) -> Self {
        let folders = vec![project.to_owned()];
        Self { project, home, variables: HashMap::new(), folders, is_guessing: false }
    }

    pub(super) fn note(&mut self, argv: &'a [String], read_only: bool, folders: &[PathBuf]) {
        if !self.is_guessing {
            self.folders =
                if folders.is_empty() { vec![self.project.into()] } else { folders.into() };
        }
        let Some((program, arguments)) = argv.split_first() else { return };
        match program.as_str() {
            "popd" => self.is_guessing = false,
            "cd" if arguments == ["-"] => self.is_guessing = false,
            "cd" | "pushd" if !read_only || self.is_guessing => {
                self.folders = self.places(arguments.last().map_or("~", String::as_str));
                self.folders.retain(|folder| folder.as_os_str().len() < MAX_LEN);
                if self.folders.is_empty() {
                    self.folders.push("/".into());
                }
                self.is_guessing = true;
            }
            "export" | "local" | "declare" | "readonly" => self.assign(arguments),
            _ if argv.iter().all(|word| word.contains('=')) => self.assign(argv),
            _ => {}
        }
    }

    fn assign(&mut self, words: &'a [String]) {
        for (name, value) in words.iter().filter_map(|word| word.split_once('=')) {
            self.variables.insert(name, self.expand(value.trim_matches(['"', '\''])));
        }
    }

    pub(super) fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// Every place that `word` may name.
    pub(super) fn places(&self, word: &str) -> Vec<PathBuf> {
        let text = self.expand(word);
        self.folders.iter().map(|folder| without_dots(&folder.join(&text))).collect()
    }

    /// What would be lost with all that `word` names, unless that is routine.
    pub(super) fn precious(&self, word: &str) -> Option<String> {
        self.first(word, |place| {
            let is_all = |name: &str| ["*", ".*", "**", "{*,.*}"].contains(&name);
            let whole = match place.file_name().and_then(|name| name.to_str()) {
                Some(name) if is_all(name) => place.parent().unwrap_or(place),
                _ => place,
            };
            if whole == self.project {
                Some("the whole project".into())
            } else if whole == self.project.join(".git")
                || whole == self.project.join(".git/objects")
            {
                Some("the project's history".into())
            } else {
                self.foreign(whole)
            }
        })
    }

    /// Likewise, but the project itself is fair game.
    pub(super) fn outside(&self, word: &str) -> Option<String> {
        self.first(word, |place| self.foreign(place))
    }

    fn first(&self, word: &str, judge: impl Fn(&Path) -> Option<String>) -> Option<String> {
        if self.expand(word).is_empty() {
            return None;
        }
        let lost = self.places(word).iter().find_map(|place| judge(place))?;
        let is_unsure = word.contains('$') && !word.contains("HOME") && !word.contains("PWD");
        Some(if is_unsure { format!("{lost} (which `{word}` may stand for)") } else { lost })
    }

    fn foreign(&self, place: &Path) -> Option<String> {
        // Beside a project that lies in a temporary folder, there may be others.
        let is_scratch = ["/tmp", "/var/tmp", "/private/tmp", "/var/folders"].iter().any(|temp| {
            place.starts_with(temp)
                && place != Path::new(temp)
                && !self.project.starts_with(temp)
                && !self.home.is_some_and(|home| home.starts_with(temp))
        });
        let is_routine = is_scratch || place.starts_with(self.project);
        (!is_routine).then(|| format!("{}, outside the project", place.display()))
    }

    /// A variable that the line has not set is taken to be empty, as it is in the classic accident.
    pub(super) fn expand(&self, word: &str) -> String {
        let (mut text, mut rest) = match word.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => (self.value("HOME"), rest),
            Some(user) => ("/home/".into(), user),
            None => (String::new(), word),
        };
        while let Some(at) = rest.find(['$', '`']).filter(|_| text.len() < MAX_LEN) {
            text += &rest[..at];
            let (mark, after) = rest[at..].split_at(1);
            let up_to = |from: usize, end| after[from..].split_once(end).unwrap_or((after, ""));
            let (value, left) = match (mark, after.chars().next()) {
                ("`", _) => (self.output(up_to(0, '`').0), up_to(0, '`').1),
                (_, Some('(')) => (self.output(up_to(1, ')').0), up_to(1, ')').1),
                (_, Some('{')) => (self.value(up_to(1, '}').0), up_to(1, '}').1),
                (_, Some('$')) => (SOME_NAME.into(), &after[1..]),
                _ => {
                    let (name, left) = split_name(after);
                    (self.value(name), left)
                }
            };
            text += &value;
            rest = left;
        }
        text + rest
    }

    /// Of `NAME`, `NAME:-default` or `NAME:?`.
    fn value(&self, expansion: &str) -> String {
        let (name, modifier) = split_name(expansion);
        match (self.variables.get(name), name, modifier.trim_start_matches(':')) {
            (Some(value), ..) if !value.is_empty() => value.clone(),
            (_, "HOME", _) => self.home.unwrap_or(Path::new("/home/…")).display().to_string(),
            (_, "PWD", _) => self.here(),
            (_, "USER" | "RANDOM", _) => SOME_NAME.into(),
            (.., modifier) if modifier.starts_with('?') => SOME_NAME.into(),
            (.., modifier) => match modifier.strip_prefix(['-', '=']).unwrap_or_default() {
                default if default.starts_with("$HOME") => self.value("HOME") + &default[5..],
                default => default.into(),
            },
        }
    }

    fn output(&self, command: &str) -> String {
        match command.trim() {
            "pwd" => self.here(),
            "git rev-parse --show-toplevel" => self.project.display().to_string(),
            // A fresh folder is as safe to lose as one in the project.
            made if made.starts_with("mktemp") => {
                self.project.join(SOME_NAME).display().to_string()
            }
            _ => String::new(),
        }
    }

    fn here(&self) -> String {
        self.folders.first().map_or(self.project, PathBuf::as_path).display().to_string()
    }
}

pub(super) fn is_disk(path: &Path) -> bool {
    let name = path.to_str().and_then(|path| path.strip_prefix("/dev/")).unwrap_or_default();
    let disks =
        ["sd", "hd", "vd", "xvd", "nvme", "mmcblk", "disk", "rdisk", "mapper/", "md", "dm-"];
    disks.iter().any(|disk| name.starts_with(disk))
}

fn split_name(text: &str) -> (&str, &str) {
    let end = text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    text.split_at(end.unwrap_or(text.len()))
}
