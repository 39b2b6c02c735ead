//! What bingo takes from other agents' files, and from installed plugins: permission rules, hooks
//! and MCP servers. A project's may tighten at once, and the rest waits for trust.

mod hooks;
pub(crate) mod plugins;
mod program;
mod rules;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use bingo_plugins::Hook;
use bingo_sdk::{Code, Error};
use bingo_tools::{McpServer, Rule};

pub(crate) use self::hooks::HookSpec;
pub(crate) use self::rules::AskRules;
use crate::Environment;
use crate::config::{read_object, read_text};
use crate::places::{Places, Project};

const USERS_FILES: [&str; 2] = [".claude/settings.json", ".codex/hooks.json"];
const PROJECTS_FILES: [&str; 4] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/hooks.json",
    ".bingo/hooks.json",
];

#[derive(Default)]
pub(crate) struct Imported {
    pub(crate) allow: Vec<Rule>,
    pub(crate) deny: Vec<Rule>,
    pub(crate) ask: Vec<Rule>,
    pub(crate) hooks: Vec<HookSpec>,
    pub(crate) servers: BTreeMap<String, McpServer>,
    /// What is broken, or waits for trust. Each session is told.
    pub(crate) warnings: Vec<Error>,
    /// What bingo has no use for. Only `bingo doctor` tells.
    pub(crate) unused: Vec<String>,
    /// What was taken from each file.
    pub(crate) used: Vec<String>,
    disables_hooks: bool,
}

/// A file that is being read.
struct Source<'a> {
    file: &'a Path,
    /// Where a path that starts with one `/` starts.
    base: &'a Path,
    plugin: Option<&'a Path>,
    /// None for the user's own, which needs no trust.
    project: Option<&'a Project>,
    is_trusted_with: &'a dyn Fn(&str) -> bool,
    waiting: usize,
}

impl Source<'_> {
    fn may(&mut self, act: &str) -> bool {
        let may = self
            .project
            .is_none_or(|it| (self.is_trusted_with)(&format!("{} {act}", it.name_of(self.file))));
        self.waiting += usize::from(!may);
        may
    }

    fn flaw(&self, what: impl Display) -> Error {
        Error::new(Code::Config, format!("{}: {what}", self.file.display()))
            .hint("mend it or remove it")
    }
}

impl Imported {
    pub(crate) fn read(
        places: &Places,
        project: &Project,
        is_trusted_with: &dyn Fn(&str) -> bool,
    ) -> Self {
        let mut all = Self::default();
        let home = places.home.iter().flat_map(|home| USERS_FILES.map(|name| home.join(name)));
        let users = Vec::from_iter(home.chain([places.config.join("hooks.json")]));
        for file in &users {
            let base = file.parent().unwrap_or(file);
            all.add_settings(Source {
                file,
                base,
                plugin: None,
                project: None,
                is_trusted_with,
                waiting: 0,
            });
        }
        for (name, folder) in places.plugins() {
            all.add_plugin(&name, &folder);
        }
        let real = |file: &PathBuf| file.canonicalize().ok();
        for base in &project.folders {
            let files = PROJECTS_FILES.map(|name| base.join(name));
            // In the home folder, the user's own look like a project's.
            for file in files
                .iter()
                .filter(|file| file.exists() && users.iter().all(|it| real(it) != real(file)))
            {
                all.add_settings(Source {
                    file,
                    base,
                    plugin: None,
                    project: Some(project),
                    is_trusted_with,
                    waiting: 0,
                });
            }
        }
        if all.disables_hooks {
            all.hooks.clear();
        }
        all
    }

    fn add_settings(&mut self, mut source: Source<'_>) {
        if source.file.symlink_metadata().is_err() {
            return;
        }
        let settings = match read_object(source.file) {
            Ok(settings) => settings,
            Err(mut error) => {
                if read_text(source.file)
                    .map_or(true, |text| text.contains("\"deny\"") || text.contains("PreToolUse"))
                {
                    error.message += ", so what it forbids is unknown and every call asks";
                    self.ask.extend("tool(*)".parse());
                }
                return self.warnings.push(error);
            }
        };
        let counts = |it: &Self| (it.allow.len() + it.deny.len() + it.ask.len(), it.hooks.len());
        let (before, mut unused) = (counts(self), Vec::new());
        for (key, value) in &settings {
            match key.as_str() {
                "permissions" => unused.extend(self.add_permissions(value, &mut source)),
                "hooks" => self.add_hooks(value, &mut source),
                "disableAllHooks" => {
                    self.disables_hooks |= *value == true && source.may("turns all hooks off")
                }
                "$schema" | "description" => {}
                _ => unused.push(key.clone()),
            }
        }
        let (file, (rules, hooks)) = (source.file.display(), counts(self));
        self.used.push(format!(
            "{file}: {} permission rules and {} hooks",
            rules - before.0,
            hooks - before.1
        ));
        if !unused.is_empty() {
            self.unused.push(format!("{file}: bingo does not act on {}", unused.join(", ")));
        }
        if let (Some(project), 1..) = (source.project, source.waiting) {
            let message =
                format!("{file} has {} allow rules or hooks that wait for trust", source.waiting);
            let hint = format!(
                "read the file, then run: bingo trust {}",
                crate::places::shell_word(&project.root)
            );
            self.warnings.push(Error::new(Code::Untrusted, message).hint(hint));
        }
    }

    /// `env` is what commands get.
    pub(crate) fn hooks(&self, env: &Environment, places: &Places, project: &Project) -> Vec<Hook> {
        self.hooks.iter().filter_map(|spec| spec.to_hook(env, places, project)).collect()
    }
}
