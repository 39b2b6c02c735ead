//! The permission policy: a gate that judges a call's effects by the mode and the rules.
//!
//! A deny rule holds in every mode. Past that, each effect must be let through by the mode or
//! covered by an allow rule, and a question names only those that are not.
//!
//! Whether a file's content may leave is decided in `access`, whichever tool asks. A call that
//! names a hidden file is denied or asks. One that would only come upon it, as a search does, skips
//! it.

mod access;
mod address;
mod command;
mod confinement;
mod denial;
#[cfg(test)]
mod fuzz;
mod git;
mod guarded;
mod needs;
mod overview;
mod place;
mod repository;
mod rule;
mod screen;
mod secrets;
mod shown;
mod spelling;
#[cfg(test)]
mod tests;
mod walk;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::{
    Effect, Error, Gate, Mode, Proposal, Remedy, SessionConfig, SessionInfo, Verdict, async_trait,
    worktree,
};
use parking_lot::RwLock;

use self::access::Access;
pub use self::access::Hidden;
use self::confinement::Confinement;
pub use self::confinement::SandboxConfig;
pub(crate) use self::confinement::{Grant, Hosts, Level, Writes};
use self::denial::Denials;
use self::guarded::GitPlaces;
use self::needs::Need;
pub use self::rule::Rule;
use self::rule::{Bound, Side};
use crate::{paths, shell};

pub struct Policy {
    allow: RwLock<Vec<Rule>>,
    deny: RwLock<Vec<Rule>>,
    home: Option<PathBuf>,
    env: BTreeMap<String, String>,
    own_folders: Vec<PathBuf>,
    git_places: GitPlaces,
    pub(crate) confinement: Option<Confinement>,
}

impl Policy {
    /// These rules hold besides a session's own. `home` is what `~` stands for in a rule.
    pub fn new(allow: Vec<Rule>, deny: Vec<Rule>, home: Option<PathBuf>) -> Self {
        Self {
            allow: allow.into(),
            deny: deny.into(),
            home,
            env: BTreeMap::new(),
            own_folders: Vec::new(),
            git_places: GitPlaces::default(),
            confinement: None,
        }
    }

    /// The allow rules and the deny rules that hold besides a session's own.
    pub fn rules(&self) -> [Vec<Rule>; 2] {
        [self.allow.read().clone(), self.deny.read().clone()]
    }

    /// Drops an allow or deny rule that is written so.
    pub fn remove(&self, written: &str, is_allow: bool) {
        let mut rules = if is_allow { self.allow.write() } else { self.deny.write() };
        if let Some(place) = rules.iter().position(|rule| rule.to_string() == written) {
            rules.remove(place);
        }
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

    /// Lets commands run in the sandbox, where the system has one.
    #[must_use]
    pub fn with_sandbox(self, config: SandboxConfig) -> Self {
        Self { confinement: Some(Confinement::new(config)), ..self }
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
        // A deny rule holds both in a worktree and in the project that it is a copy of.
        let original = worktree::original(cwd);
        let bind = |side, configured: &[Rule], own: &Option<Vec<String>>| {
            let mut bound = Vec::new();
            let own = own.iter().flatten().map(|rule| rule.parse());
            for rule in configured.iter().cloned().map(Ok).chain(own) {
                let rule: Rule = rule?;
                if side == Side::Deny && original != cwd && !rule.has_exceptions() {
                    let bind = || rule.clone().bind(side, &original, self.home.as_deref());
                    bound.push(bind()?);
                    bound.extend(bind()?.moved_to_worktree_of(cwd));
                }
                bound.push(rule.within_worktree_of(cwd).bind(side, cwd, self.home.as_deref())?);
            }
            Ok::<_, Error>(bound)
        };
        let mut secrets = secrets::linked_from(cwd);
        for folder in &self.own_folders {
            secrets.extend(
                ["config.toml", "mcp.json", "credentials.json"]
                    .map(|file| paths::resolve(folder, file)),
            );
        }
        let mut allow = bind(Side::Allow, &self.allow.read(), &config.allow)?;
        if config.mode == Some(Mode::Auto) {
            // Any command may have made a link in the project, so none widens a rule.
            let is_writable =
                |link: &PathBuf| paths::roots(cwd, config).any(|root| link.starts_with(root));
            allow.retain(|rule| {
                !rule.path_pattern().and_then(|it| it.link.as_ref()).is_some_and(is_writable)
            });
        }
        Ok(Access {
            allow,
            deny: bind(Side::Deny, &self.deny.read(), &config.deny)?,
            guards_secrets: config.mode != Some(Mode::Bypass),
            secrets,
        })
    }

    async fn verdict(&self, call: &Proposal) -> Result<Verdict, Error> {
        let SessionInfo { cwd, config, .. } = &call.session;
        let mut access = self.access(cwd, config)?;
        let unconfined = call.effects.iter().find_map(|effect| match effect {
            Effect::Unconfined { reason } => Some(reason),
            _ => None,
        });
        if unconfined.is_some() {
            access.allow =
                access.allow.into_iter().filter_map(Bound::outside_the_sandbox).collect();
            access.deny = access.deny.into_iter().filter_map(Bound::outside_the_sandbox).collect();
        }
        let access = Arc::new(access);
        let home = self.home.as_deref();
        let source = call.label.command();
        let places = access.deny.iter().any(Bound::is_about_paths);
        let line = source.map(|it| shell::survey(it, cwd, home, places)).unwrap_or_default();

        if let Some(reason) = (Denials { access: &access, call, line: &line, home }).reason().await
        {
            return Ok(Verdict::Deny { reason });
        }
        if let Some(reason) = secret_attachment(call, &access) {
            return Ok(Verdict::Deny { reason });
        }
        let is_plan = config.mode == Some(Mode::Plan);
        let is_allowed = access.allow.iter().any(|rule| rule.names_tool(&call.tool));
        if config.mode == Some(Mode::Bypass) || (is_allowed && !is_plan) {
            return Ok(Verdict::Allow);
        }
        let is_confined =
            call.effects.iter().any(|effect| matches!(effect, Effect::Confined { .. }));
        let mut needs = if is_confined {
            self.needs_when_confined(call, &line, &access)
        } else {
            self.needs(call, &line, &access).await
        };
        if is_plan && let Some(change) = needs.iter().find(|it| it.effect.changes_something()) {
            let change = change.describe(cwd);
            let reason = format!("plan mode allows nothing that may change something: {change}");
            return Ok(Verdict::Deny { reason });
        }
        let is_approved =
            unconfined.is_none() && call.interception.as_ref().is_some_and(|it| it.approves);
        needs.retain(|need| !(need.is_covered || is_approved && need.is_ordinary()));
        if needs.is_empty() || is_allowed || call.is_ordered_here() {
            return Ok(Verdict::Allow);
        }
        let outside =
            unconfined.map(|reason| format!("it would run outside the sandbox ({reason})"));
        let reasons =
            distinct(outside.into_iter().chain(needs.iter().map(|need| need.describe(cwd))));
        let rule = |need: &Need| {
            let rule = Rule::covering(&need.effect, call)?;
            Some(if unconfined.is_some() { rule.replacen("bash(", "unconfined(", 1) } else { rule })
        };
        let rules: Option<Vec<_>> = needs.iter().map(rule).collect();
        Ok(Verdict::Ask {
            reason: reasons.join("; "),
            rules: distinct(rules.into_iter().flatten()),
        })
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

    /// The mildest mode that lets the call through.
    async fn remedies(&self, call: &Proposal) -> Vec<Remedy> {
        let writes = call.effects.iter().any(|effect| matches!(effect, Effect::Write { .. }));
        let mut call = call.clone();
        for mode in writes.then_some(Mode::Edits).into_iter().chain([Mode::Bypass]) {
            Arc::make_mut(&mut call.session.config).mode = Some(mode.clone());
            if self.judge(&call).await == Verdict::Allow {
                return vec![Remedy::Mode { mode }];
            }
        }
        Vec::new()
    }
}

/// What is typed here counts as approved, but an `@path` may have come with pasted text.
fn secret_attachment(call: &Proposal, access: &Access) -> Option<String> {
    if !call.is_typed_here() || call.label.command().is_some() {
        return None;
    }
    call.effects.iter().find_map(|effect| match effect {
        Effect::Read { path } if access.is_secret(path) => Some(format!(
            "{} may hold secrets, so `@` does not attach it. If the user wants it read, they can \
             ask for that and approve the call, or add an allow rule for it",
            path.display()
        )),
        _ => None,
    })
}

fn describe(effect: &Effect, cwd: &Path) -> String {
    match effect {
        Effect::Read { path } => format!("it reads {}", paths::shown(cwd, path)),
        Effect::Write { path } => format!("it writes {}", paths::shown(cwd, path)),
        Effect::Fetch { url } => format!("it fetches {url:.200}"),
        Effect::Search { query } => format!("it searches the web for `{query:.200}`"),
        Effect::Run { argv, .. } => format!("it runs `{:.200}`", argv.join(" ")),
        Effect::Opaque { reason } => reason.clone(),
        _ => "it does something that this version does not know".into(),
    }
}

fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    texts.filter(|text| seen.insert(text.clone())).collect()
}
