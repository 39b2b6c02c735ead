//! The permission policy: a gate that judges a call's effects by the mode and the rules.
//!
//! A deny rule holds in every mode. Past that, each effect must be let through by the mode or
//! covered by an allow rule, and a question names only those that are not.

mod access;
mod address;
mod command;
mod denial;
#[cfg(test)]
mod fuzz;
mod place;
mod rule;
mod secrets;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use bingo_sdk::shared::is_guarded;
use bingo_sdk::{
    Effect, Error, Gate, Mode, Proposal, SessionConfig, SessionInfo, Verdict, async_trait,
};

use self::access::Access;
pub use self::access::Hidden;
use self::denial::Denials;
pub use self::rule::Rule;
use self::rule::{Bound, Side};
use crate::paths;

pub struct Policy {
    allow: Vec<Rule>,
    deny: Vec<Rule>,
    home: Option<PathBuf>,
    env: BTreeMap<String, String>,
    own_folders: Vec<PathBuf>,
}

impl Policy {
    /// These rules hold besides a session's own. `home` is what `~` stands for in a rule.
    pub fn new(allow: Vec<Rule>, deny: Vec<Rule>, home: Option<PathBuf>) -> Self {
        Self { allow, deny, home, env: BTreeMap::new(), own_folders: Vec::new() }
    }

    /// Sets the environment in which commands run.
    #[must_use]
    pub fn with_env(self, env: BTreeMap<String, String>) -> Self {
        Self { env, ..self }
    }

    /// Sets bingo's config and data folders, which the mode `edits` does not open.
    #[must_use]
    pub fn with_own_folders(self, own_folders: Vec<PathBuf>) -> Self {
        Self { own_folders, ..self }
    }

    /// Says why a file's content may not leave unasked, in a session with these settings.
    /// A link is judged both by its own name and by where it leads.
    pub fn withholds(
        &self,
        cwd: &Path,
        config: &SessionConfig,
    ) -> impl Fn(&Path) -> Option<Hidden> + Send + Sync + use<> {
        let (access, cwd) = (self.access(cwd, config), cwd.to_owned());
        move |path| {
            let Ok(access) = &access else { return Some(Hidden::Denied) };
            access.hidden(&paths::resolve(&cwd, path)).or_else(|| access.hidden(&cwd.join(path)))
        }
    }

    /// Like [`Self::withholds`], for a walk: the path is absolute, and no link is followed.
    pub(crate) fn hidden(&self, session: &SessionInfo) -> impl Fn(&Path) -> Option<Hidden> + use<> {
        let access = self.access(&session.cwd, &session.config);
        move |path| access.as_ref().map_or(Some(Hidden::Denied), |access| access.hidden(path))
    }

    fn access(&self, cwd: &Path, config: &SessionConfig) -> Result<Access, Error> {
        let bind = |side, configured: &[Rule], own: &Option<Vec<String>>| {
            let own = own.iter().flatten().map(|rule| rule.parse());
            let rules = configured.iter().cloned().map(Ok).chain(own);
            rules.map(|rule| rule?.bind(side, cwd, self.home.as_deref())).collect::<Result<_, _>>()
        };
        let mut secrets = secrets::linked_from(cwd);
        for folder in &self.own_folders {
            secrets.extend(["config.toml", "mcp.json"].map(|file| paths::resolve(folder, file)));
        }
        Ok(Access {
            allow: bind(Side::Allow, &self.allow, &config.allow)?,
            deny: bind(Side::Deny, &self.deny, &config.deny)?,
            guards_secrets: config.mode != Some(Mode::Bypass),
            secrets,
        })
    }

    async fn verdict(&self, call: &Proposal) -> Result<Verdict, Error> {
        let Access { allow, deny, .. } = self.access(&call.session.cwd, &call.session.config)?;
        let denials =
            Denials { rules: deny, cwd: call.session.cwd.clone(), home: self.home.clone() };
        if let Some(reason) = denials.of(call).await {
            return Ok(Verdict::Deny { reason });
        }
        let cwd = &call.session.cwd;
        let change = call.effects.iter().find(|effect| effect.changes_something());
        match (&call.session.config.mode, change) {
            (Some(Mode::Bypass), _) => return Ok(Verdict::Allow),
            (Some(Mode::Plan), Some(change)) => {
                let change = describe(change, cwd);
                let reason =
                    format!("plan mode allows nothing that may change something: {change}");
                return Ok(Verdict::Deny { reason });
            }
            _ => {}
        }
        let open = self.uncovered(call, &allow);
        if open.is_empty() {
            return Ok(Verdict::Allow);
        }
        let reasons = distinct(open.iter().map(|effect| describe(effect, cwd)));
        let rules: Option<Vec<_>> =
            open.iter().map(|effect| Rule::covering(effect, call)).collect();
        Ok(Verdict::Ask {
            reason: reasons.join("; "),
            rules: distinct(rules.into_iter().flatten()),
        })
    }

    fn uncovered<'a>(&self, call: &'a Proposal, rules: &[Bound]) -> Vec<&'a Effect> {
        if rules.iter().any(|rule| rule.names_tool(&call.tool)) {
            return Vec::new();
        }
        let is_covered = |effect: &Effect| rules.iter().any(|rule| rule.matches(effect));
        // Whoever allows `cat *` has allowed it to read what it names.
        let mut named = HashSet::new();
        for effect in call.effects.iter().filter(|effect| is_covered(effect)) {
            if let Effect::Run { argv, .. } = effect {
                named.extend(command::named_paths(argv, &call.session.cwd, self.home.as_deref()));
            }
        }
        let passes = |effect: &Effect| {
            mode_lets_through(effect, &call.session)
                || is_covered(effect)
                || matches!(effect, Effect::Read { path } if named.contains(path))
        };
        call.effects.iter().filter(|effect| !passes(effect)).collect()
    }
}

#[async_trait]
impl Gate for Policy {
    fn name(&self) -> &str {
        "permissions"
    }

    async fn judge(&self, call: &Proposal) -> Verdict {
        // A rule that cannot be read might have been the one to forbid this call.
        self.verdict(call).await.unwrap_or_else(|error| Verdict::Deny { reason: error.explained() })
    }
}

fn mode_lets_through(effect: &Effect, session: &SessionInfo) -> bool {
    let mut roots = session.config.dirs.iter().flatten().chain([&session.cwd]);
    match effect {
        Effect::Run { read_only, .. } => *read_only,
        Effect::Read { path } => roots.any(|root| path.starts_with(root)),
        Effect::Write { path } if session.config.mode == Some(Mode::Edits) => {
            roots.any(|root| path.strip_prefix(root).is_ok_and(|rest| !is_guarded(rest)))
        }
        _ => false,
    }
}

fn describe(effect: &Effect, cwd: &Path) -> String {
    match effect {
        Effect::Read { path } => format!("it reads {}", paths::shown(cwd, path)),
        Effect::Write { path } => format!("it writes {}", paths::shown(cwd, path)),
        Effect::Fetch { url } => format!("it fetches {url:.200}"),
        Effect::Run { argv, .. } => format!("it runs `{:.200}`", argv.join(" ")),
        Effect::Opaque { reason } => reason.clone(),
        _ => "it does something that this version does not know".into(),
    }
}

fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    texts.filter(|text| seen.insert(text.clone())).collect()
}
