//! Finds and loads users' rule files. None is skipped in silence, since any may be a gate.

use std::path::PathBuf;
use std::sync::Arc;

use bingo_rules::{Rule, RulesConfig, Script};
use bingo_sdk::{Code, Error, Result};

use crate::config::{read_text, trust};
use crate::places::{Places, Project};
use crate::rule_files::{list, name_of, of_project, user_folder};

/// The rule files that bear on one folder.
pub(crate) struct Files {
    /// The user's, then a trusted project's.
    pub(crate) usable: Vec<PathBuf>,
    pub(crate) untrusted: Vec<PathBuf>,
}

impl Files {
    pub(crate) fn find(places: &Places, project: &Project, trusted: bool) -> Result<Self> {
        let mut files = Self { usable: list(&user_folder(places))?, untrusted: Vec::new() };
        match (of_project(places, project), trusted) {
            (found, true) => files.usable.extend(found?),
            // What is not trusted cannot keep a session from opening either.
            (found, false) => files.untrusted = found.unwrap_or_default(),
        }
        Ok(files)
    }

    pub(crate) fn enabled(&self, config: &RulesConfig) -> Vec<PathBuf> {
        self.usable.iter().filter(|file| config.is_enabled(&name_of(file))).cloned().collect()
    }

    /// The warning of those that wait for trust.
    pub(crate) fn waiting(&self, project: &Project) -> Option<Error> {
        let files = Vec::from_iter(self.untrusted.iter().map(|file| file.display().to_string()));
        let what = format!("its rules do not run: {}", files.join(", "));
        (!files.is_empty()).then(|| trust::waits(&what, project))
    }
}

/// The users' rules that are on, and a warning of those that wait for trust.
pub(crate) fn load(
    places: &Places,
    project: &Project,
    trusted: bool,
    config: &RulesConfig,
    warnings: &mut Vec<Error>,
) -> Result<Vec<Arc<dyn Rule>>> {
    let files = Files::find(places, project, trusted)?;
    warnings.extend(files.waiting(project));
    compile(&files.enabled(config))
}

pub(crate) fn compile(files: &[PathBuf]) -> Result<Vec<Arc<dyn Rule>>> {
    let mut rules = Vec::<Arc<dyn Rule>>::new();
    for file in files {
        let name = name_of(file);
        let shown = file.display().to_string();
        let taken = rules.iter().map(|rule| rule.name());
        check_name(&name, taken).map_err(|why| {
            Error::new(Code::Config, format!("{shown}: {why}")).hint("rename the file")
        })?;
        let script = Script::compile(&name, &shown, &read_text(file)?)
            .map_err(|error| error.hint("mend the file or move it away; bingo skips no rule"))?;
        rules.push(Arc::new(script));
    }
    Ok(rules)
}

/// Warns of the settings that name no rule.
///
/// Not an error, since the user's config may name a rule that only some projects have.
pub(crate) fn unknown(config: &RulesConfig, files: Files) -> impl Iterator<Item = Error> {
    let known = Vec::from_iter(files.usable.iter().chain(&files.untrusted).map(|it| name_of(it)));
    config.others().filter(move |name| !known.iter().any(|it| it == name)).map(|name| {
        Error::new(Code::Config, format!("rules.{name:.100}: there is no such rule here"))
            .hint("see the names: bingo rules list")
    })
}

/// A name is a key in config, and its rule's memory is kept under it.
pub(crate) fn check_name<'a>(
    name: &str,
    mut taken: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
        return Err("a rule's name has only letters, digits, `-` and `_`".into());
    }
    if name == "max_per_turn" {
        return Err("`max_per_turn` is a setting, so no rule can have that name".into());
    }
    if RulesConfig::BUILT_IN.contains(&name) || taken.any(|it| it == name) {
        return Err(format!("there is already a rule named `{name}`"));
    }
    Ok(())
}
