//! Trust covers a project's settings as the user saw them. A project that is not trusted, or that
//! has loosened anything since, can only tighten permissions and rules.
//!
//! The harmless keys are listed and all others wait, so a key added later is safe by default.

mod contents;
mod pins;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bingo_rules::RulesConfig;
use bingo_sdk::{Code, Error, Mode, Result};
use toml::{Table, Value};

pub(crate) use self::contents::{Contents, is_script};
use super::layer::{Layer, Override, Source, resolve};
use super::origins::leaves;
use super::{Config, Layers, edit, mcp};
use crate::places::{MCP_CONFIG, PROJECT_CONFIG, Project, shell_word};

pub(super) enum Standing {
    Untrusted,
    /// `present` is the very text that was compared, so no later change slips in.
    Trusted {
        present: Contents,
        privileges: BTreeSet<String>,
    },
    Changed {
        seen: Contents,
        changes: Vec<String>,
    },
}

impl Layers {
    /// Trusts the project as far as it holds `contents`.
    pub(crate) fn trust(&self, project: &Project, contents: Contents) -> Result<()> {
        let holder = resolve(&self.user)?.trust_holder(project);
        pins::save(&self.places, &holder, &project.root, contents.hashed())?;
        edit::set_trust(&self.places.config_file(), &holder, true)
    }

    pub(crate) fn revoke(&self, project: &Project) -> Result<()> {
        let holder = resolve(&self.user)?.trust_holder(project);
        edit::set_trust(&self.places.config_file(), &holder, false)
    }

    pub(super) fn standing(
        &self,
        own: &Config,
        project: &Project,
        warnings: &mut Vec<Error>,
    ) -> Result<Standing> {
        let places = &self.places;
        let holder = own.trust_holder(project);
        if own.trust_in(&holder) != Some(true) {
            return Ok(Standing::Untrusted);
        }
        // `--set` is said anew for each run, so it is about what the project holds now.
        if self.overridden()?.trust_in(&holder).is_some() {
            let present = Contents::with_privileges(places, project)?;
            return Ok(Standing::Trusted { privileges: present.privileges.clone(), present });
        }
        let mut pins = pins::read(places, &holder)?;
        if pins.is_empty() {
            // The trust was written by hand or by an earlier bingo. It is for the folder that it
            // names, and not for whatever branch a worktree is on.
            let named = if holder == project.root { project } else { &places.project(&holder) };
            let first_sight = Contents::survey(places, named)?.hashed();
            warnings.extend(pins::save(places, &holder, &holder, first_sight.clone()).err());
            pins.insert(holder.clone(), first_sight);
        }

        let present = Contents::read(places, project)?;
        let hashed = present.clone().hashed();
        let mut pins = Vec::from_iter(pins);
        pins.sort_by_key(|(root, _)| (*root != project.root, *root != holder));
        let mut nearest = None;
        for (_, seen) in pins {
            let changes = hashed.loosened_since(&seen, project, &self.user)?;
            if changes.is_empty() {
                return Ok(Standing::Trusted { present, privileges: seen.privileges });
            }
            nearest.get_or_insert(Standing::Changed { seen, changes });
        }
        Ok(nearest.unwrap_or(Standing::Untrusted))
    }

    /// The project's layers without what waits, each with its folder.
    pub(super) fn in_force<'a>(
        &self,
        standing: &Standing,
        project: &'a Project,
        warnings: &mut Vec<Error>,
    ) -> Result<Vec<(&'a Path, Layer)>> {
        let mut in_force = Vec::new();
        let mut below = self.user.clone();
        match standing {
            Standing::Trusted { present, .. } => {
                let layers = present.layers(project);
                layers.iter().try_for_each(|(_, layer)| check_scope(layer))?;
                return Ok(layers);
            }
            Standing::Changed { seen, changes } => {
                let message = format!(
                    "this project has changed since you trusted it: {}",
                    changes.join(", ")
                );
                warnings.push(Error::new(Code::Untrusted, message).hint(how_to_trust(project)));
                // Taking a deny away is a change that waits, like any other.
                for (folder, mut layer) in seen.layers(project) {
                    restrict(&mut layer, &below)?;
                    layer.source = Source::Other(format!("{}, as you trusted it", layer.source));
                    below.push(layer.clone());
                    in_force.push((folder, layer));
                }
            }
            Standing::Untrusted => {}
        }
        for file in mcp::project_files(project) {
            let what = format!("the MCP servers of {} are not started", file.display());
            warnings.push(waits(&what, project));
        }
        for folder in &project.folders {
            let file = folder.join(PROJECT_CONFIG);
            if !project.configs.contains(&file) {
                continue;
            }
            let mut layer = Layer::read(&file)?;
            check_scope(&layer)?;
            let keys = restrict(&mut layer, &below)?.join(", ");
            if !keys.is_empty() {
                warnings.push(waits(&format!("{} cannot set {keys}", layer.source), project));
            }
            below.push(layer.clone());
            in_force.push((folder, layer));
        }
        Ok(in_force)
    }
}

/// Refuses the keys that no project may set, trusted or not.
fn check_scope(layer: &Layer) -> Result<()> {
    for key in ["chat", "checkpoints", "projects", "store"] {
        if layer.table.contains_key(key) {
            let message = format!("{}: {key}: a project cannot set this", layer.source);
            return Err(Error::new(Code::Config, message).hint("move it to your own config.toml"));
        }
    }
    Ok(())
}

/// Takes from `layer` all that does not tighten the layers `below`, and names those keys.
fn restrict(layer: &mut Layer, below: &[Layer]) -> Result<Vec<String>> {
    let before = resolve(below)?;
    let mode = &before.permissions.mode.unwrap_or(Mode::Ask);
    let mut waiting = std::mem::take(&mut layer.table);
    if let Some(Value::Table(permissions)) = waiting.get_mut("permissions") {
        let asked = permissions.get("mode").and_then(|mode| mode.as_str()?.parse().ok());
        let stricter = asked.is_some_and(|asked: Mode| asked.freedom() <= mode.freedom());
        let harmless = ["deny"].into_iter().chain(stricter.then_some("mode"));
        let kept: Table = harmless.filter_map(|key| permissions.remove_entry(key)).collect();
        layer.table.insert("permissions".into(), kept.into());
    }
    let mut kept = Table::new();
    for &rule in RulesConfig::BUILT_IN {
        let settings = waiting.get_mut("rules").and_then(|rules| rules.get_mut(rule));
        let Some(Value::Table(settings)) = settings else { continue };
        let mut stricter = Table::new();
        for (key, value) in std::mem::take(settings) {
            let table = Override::at(["rules", rule, &key].into_iter(), value.clone());
            let alone = table.map(|it| Layer { source: layer.source.clone(), table: it.0 });
            if resolve(below.iter().chain(&alone))?.rules.is_as_strict_as(&before.rules) {
                stricter.insert(key, value)
            } else {
                settings.insert(key, value)
            };
        }
        kept.insert(rule.into(), stricter.into());
    }
    layer.table.insert("rules".into(), kept.into());
    Ok(leaves(&waiting).iter().map(|(key, _)| key.join(".")).collect())
}

pub(crate) fn waits(what: &str, project: &Project) -> Error {
    Error::new(Code::Untrusted, format!("this project is not trusted, so {what}"))
        .hint(how_to_trust(project))
}

/// It names the deepest folder with settings, since from the root one that git ignores is not seen.
fn how_to_trust(project: &Project) -> String {
    let has_settings =
        |it: &&PathBuf| [".bingo", MCP_CONFIG].iter().any(|name| it.join(name).exists());
    let folder = project.folders.iter().rfind(has_settings).unwrap_or(&project.root);
    format!("read the file, then run: bingo trust {}", shell_word(folder))
}
