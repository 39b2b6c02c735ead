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
use serde_json::Value;

pub(crate) use self::hooks::HookSpec;
pub(crate) use self::rules::AskRules;
use crate::Environment;
use crate::config::{read_object, read_text};
use crate::places::{Places, Project, shell_word};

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
    /// How many of its allow rules and hooks wait for trust.
    waiting: usize,
}

impl<'a> Source<'a> {
    fn new(
        file: &'a Path,
        base: &'a Path,
        project: Option<&'a Project>,
        is_trusted_with: &'a dyn Fn(&str) -> bool,
    ) -> Self {
        Self { file, base, plugin: None, project, is_trusted_with, waiting: 0 }
    }

    /// Whether the file is trusted with `act`. If it is not, that counts as waiting.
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
            all.add_settings(Source::new(file, base, None, is_trusted_with));
        }
        for (name, folder) in places.plugins() {
            all.add_plugin(&name, &folder);
        }
        let real = |file: &PathBuf| file.canonicalize().ok();
        for base in &project.folders {
            for file in PROJECTS_FILES.map(|name| base.join(name)) {
                // In the home folder, the user's own look like a project's.
                if file.exists() && users.iter().all(|it| real(it) != real(&file)) {
                    all.add_settings(Source::new(&file, base, Some(project), is_trusted_with));
                }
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
        let rules_before = self.rule_count();
        let hooks_before = self.hooks.len();
        let mut unused = Vec::new();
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
        let file = source.file.display();
        let rules = self.rule_count() - rules_before;
        let hooks = self.hooks.len() - hooks_before;
        self.used.push(format!("{file}: {rules} permission rules and {hooks} hooks"));
        if !unused.is_empty() {
            self.unused.push(format!("{file}: bingo does not act on {}", unused.join(", ")));
        }
        if let Some(project) = source.project
            && source.waiting > 0
        {
            let message =
                format!("{file} has {} allow rules or hooks that wait for trust", source.waiting);
            let hint =
                format!("read the file, then run: bingo trust {}", shell_word(&project.root));
            self.warnings.push(Error::new(Code::Untrusted, message).hint(hint));
        }
    }

    fn rule_count(&self) -> usize {
        self.allow.len() + self.deny.len() + self.ask.len()
    }

    /// `env` is what commands get.
    pub(crate) fn hooks(&self, env: &Environment, places: &Places, project: &Project) -> Vec<Hook> {
        self.hooks.iter().filter_map(|spec| spec.to_hook(env, places, project)).collect()
    }
}

/// People write a single value where a list belongs, and mean a list of that one.
fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Array(many) => many,
        one => std::slice::from_ref(one),
    }
}
