//! What a project holds that needs trust, and whether a change to it loosens anything.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bingo_rules::Script;
use bingo_sdk::shell::without_dots;
use bingo_sdk::{BlobId, Mode, Result};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::config::imported::Imported;
use crate::config::layer::{Layer, Source, merged, read_text, resolve};
use crate::config::origins::{at, leaves};
use crate::config::{Config, mcp};
use crate::places::{self, MCP_CONFIG, PROJECT_CONFIG, Places, Project};
use crate::{instructions, rule_files};

/// Files are named from the project's root, so that it fits every worktree.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Contents {
    pub(crate) settings: BTreeMap<String, Table>,
    pub(crate) scripts: BTreeMap<String, String>,
    /// The hash of each file that an MCP server of the project runs.
    #[serde(default)]
    pub(crate) programs: BTreeMap<String, BlobId>,
    /// What its instructions, skills and agents may do only with trust, a sentence each.
    pub(crate) privileges: BTreeSet<String>,
}

impl Contents {
    /// The settings and scripts that bear on a session in `project`.
    pub(super) fn read(places: &Places, project: &Project) -> Result<Self> {
        let mut contents = Self::default();
        for file in mcp::project_files(project) {
            contents.settings.insert(project.name_of(&file), mcp::read(&file)?.table);
        }
        for file in &project.configs {
            contents.settings.insert(project.name_of(file), Layer::read(file)?.table);
        }
        for file in rule_files::of_project(places, project)? {
            contents.scripts.insert(project.name_of(&file), read_text(&file)?);
        }
        for file in contents.settings.values().flat_map(|table| programs(table, project)) {
            let hash = BlobId::of(&std::fs::read(&file).unwrap_or_default());
            contents.programs.insert(project.name_of(&file), hash);
        }
        Ok(contents)
    }

    /// All that a session could meet in any folder of the project.
    pub(crate) fn survey(places: &Places, project: &Project) -> Result<Self> {
        let mut all = Self::with_privileges(places, project)?;
        for folder in project.configured_folders() {
            // A broken file elsewhere stays unseen, so it waits for trust once it is mended.
            if let Ok(more) = Self::with_privileges(places, &places.project(&folder)) {
                all.settings.extend(more.settings);
                all.scripts.extend(more.scripts);
                all.programs.extend(more.programs);
                all.privileges.extend(more.privileges);
            }
        }
        Ok(all)
    }

    pub(super) fn with_privileges(places: &Places, project: &Project) -> Result<Self> {
        let of_instructions = instructions::privileges(project, places.home.as_deref());
        let wanted = RefCell::new(BTreeSet::from_iter(of_instructions));
        // The library and the imports are read only to learn which privileges they ask for.
        let grant = |privilege: &str| {
            wanted.borrow_mut().insert(privilege.into());
            true
        };
        places::library(places, project, &grant, &|_| None);
        Imported::read(places, project, &grant);
        Ok(Self { privileges: wanted.into_inner(), ..Self::read(places, project)? })
    }

    /// With a hash for each value that could be a credential.
    pub(super) fn hashed(mut self) -> Self {
        for table in self.settings.values_mut() {
            for (key, value) in table.iter_mut() {
                if !["permissions", "rules"].contains(&key.as_str()) {
                    hash(key, value);
                }
            }
        }
        self
    }

    /// The settings for a session in `project`, in rising order, each with its folder.
    pub(in crate::config) fn layers<'a>(&self, project: &'a Project) -> Vec<(&'a Path, Layer)> {
        let mut layers = Vec::new();
        for name in [MCP_CONFIG, PROJECT_CONFIG] {
            for folder in &project.folders {
                let file = folder.join(name);
                if let Some(table) = self.settings.get(&project.name_of(&file)) {
                    let layer = Layer { source: Source::File(file), table: table.clone() };
                    layers.push((folder.as_path(), layer));
                }
            }
        }
        layers
    }

    /// Names what has changed since `seen`, unless it only tightens. Both are hashed, and `users`
    /// are the layers below the project's.
    pub(super) fn loosened_since(
        &self,
        seen: &Self,
        project: &Project,
        users: &[Layer],
    ) -> Result<Vec<String>> {
        let [old_layers, new_layers] = [seen, self]
            .map(|it| Vec::from_iter(it.layers(project).into_iter().map(|(_, layer)| layer)));
        let old = merged(&old_layers);
        let new = merged(&new_layers);
        let mut changes = Vec::new();
        if old != new {
            let change = Change {
                old_config: guards(users, &old)?,
                new_config: guards(users, &new)?,
                old: &old,
                new: &new,
            };
            let keys = leaves(&old).into_iter().chain(leaves(&new)).map(|(key, _)| key);
            for key in BTreeSet::from_iter(keys).into_iter().filter(|key| change.loosens(key)) {
                let mut layers = old_layers.iter().chain(&new_layers);
                let layer = layers.rfind(|layer| at(&layer.table, &key).is_some());
                changes.extend(layer.map(|it| format!("{} in {}", key.join("."), it.source)));
            }
        }
        // A script may be a gate or may run commands, so any change to its code counts.
        for name in BTreeSet::from_iter(seen.scripts.keys().chain(self.scripts.keys())) {
            let file = project.root.join(name);
            let mut folders = project.folders.iter().map(|it| it.join(rule_files::PROJECT_FOLDER));
            let applies = folders.any(|folder| file.parent() == Some(folder.as_path()));
            let both = seen.scripts.get(name).zip(self.scripts.get(name));
            if applies && !both.is_some_and(|(old, new)| Script::is_same_code(old, new)) {
                changes.push(file.display().to_string());
            }
        }
        let changed =
            self.programs.iter().filter(|(name, hash)| seen.programs.get(*name) != Some(hash));
        changes.extend(changed.map(|(name, _)| project.root.join(name).display().to_string()));
        Ok(changes)
    }
}

/// The project's files that the MCP servers in `table` run, as their command or as a script.
fn programs(table: &Table, project: &Project) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for server in table.get("mcp").and_then(Value::as_table).into_iter().flat_map(Table::values) {
        let command = server.get("command").and_then(Value::as_str);
        let arguments = server.get("args").and_then(Value::as_array).into_iter().flatten();
        let scripts = arguments.filter_map(Value::as_str).filter(|it| is_script(it));
        for word in command.into_iter().chain(scripts) {
            let places = project.folders.iter().map(|folder| without_dots(&folder.join(word)));
            files.extend(places.filter(|file| file.starts_with(&project.root) && file.is_file()));
        }
    }
    files
}

pub(crate) fn is_script(word: &str) -> bool {
    const SCRIPTS: &[&str] = &["cjs", "jar", "js", "mjs", "php", "pl", "py", "rb", "sh", "ts"];
    word.rsplit_once('.').is_some_and(|it| SCRIPTS.contains(&it.1))
}

fn hash(key: &str, value: &mut Value) {
    match value {
        Value::Table(table) => table.iter_mut().for_each(|(key, value)| hash(key, value)),
        Value::Boolean(_) | Value::Integer(_) => {}
        Value::Array(_) if key == "tools" => {}
        _ => *value = BlobId::of(value.to_string().as_bytes()).to_string().into(),
    }
}

/// The permissions and rules in force with `project` on top.
fn guards(users: &[Layer], project: &Table) -> Result<Config> {
    let mut table = project.clone();
    table.retain(|key, _| ["permissions", "rules"].contains(&key));
    resolve(users.iter().chain([&Layer { source: Source::Set, table }]))
}

struct Change<'a> {
    old: &'a Table,
    new: &'a Table,
    old_config: Config,
    new_config: Config,
}

impl Change<'_> {
    /// The harmless changes are listed and all others loosen, so a new key is safe by default.
    fn loosens(&self, key: &[&str]) -> bool {
        let (old, new) = (at(self.old, key), at(self.new, key));
        let freedom = |it: &Config| it.permissions.mode.as_ref().unwrap_or(&Mode::Ask).freedom();
        let is_harmless = match key {
            _ if old == new => true,
            ["effort" | "context_window" | "event_buffer_capacity"] | ["stream", _] => true,
            ["tools", name] | ["mcp", _, name] if name.ends_with("_s") => true,
            ["max_rounds" | "max_agents" | "max_tokens"] => {
                let [old, new] = [old, new].map(|limit| limit.and_then(Value::as_integer));
                new.is_some_and(|new| old.is_none_or(|old| new <= old))
            }
            ["permissions", "allow"] => is_subset(new, old),
            ["permissions", "deny"] => is_subset(old, new),
            ["permissions", "mode"] => freedom(&self.new_config) <= freedom(&self.old_config),
            ["rules", ..] => self.rules_are_as_strict(),
            ["mcp", server, ..] if self.is_stopped(server) => true,
            ["mcp", _, "tools"] => new.is_some() && (old.is_none() || is_subset(new, old)),
            ["mcp", _, "trust_read_only_hints"] => new == Some(&false.into()),
            _ => false,
        };
        !is_harmless
    }

    fn rules_are_as_strict(&self) -> bool {
        let (old, new) = (&self.old_config.rules, &self.new_config.rules);
        let mut scripts = old.others().chain(new.others());
        new.is_as_strict_as(old)
            && new.max_per_turn >= old.max_per_turn
            && scripts.all(|name| new.is_enabled(name) == old.is_enabled(name))
    }

    /// It is turned off, or it was the project's own and is gone.
    fn is_stopped(&self, server: &str) -> bool {
        let was_own =
            ["command", "url"].iter().any(|it| at(self.old, &["mcp", server, it]).is_some());
        at(self.new, &["mcp", server, "enabled"]) == Some(&false.into())
            || was_own && at(self.new, &["mcp", server]).is_none()
    }
}

/// A list that is missing is empty.
fn is_subset(part: Option<&Value>, whole: Option<&Value>) -> bool {
    let whole = whole.and_then(Value::as_array);
    let mut items = part.and_then(Value::as_array).into_iter().flatten();
    items.all(|item| whole.is_some_and(|whole| whole.contains(item)))
}
