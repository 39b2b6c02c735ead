//! Which commands run in the sandbox, and the profile that the rules give each.

mod environment;
mod hosts;
mod masks;
mod reads;
mod uncovered;
mod writes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bingo_sandbox::Sandbox;
use bingo_sdk::{Effect, Mode, SessionInfo};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

pub(crate) use self::hosts::Hosts;
use self::masks::Masks;
use self::uncovered::Uncovered;
pub(crate) use self::writes::Writes;
use super::Policy;
use super::access::Access;
use crate::work::Outcome;
use crate::{paths, shell};

/// The `[sandbox]` table of the config.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
pub struct SandboxConfig {
    /// Whether user namespaces may be used, where the system allows them.
    pub namespaces: bool,
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self { namespaces: true }
    }
}

impl SandboxConfig {
    /// Says why secret files in a project cannot be hidden, if they cannot.
    pub fn check_masks(&self) -> Result<(), &'static str> {
        if self.namespaces { Sandbox::check_masks() } else { Err("sandbox.namespaces is false") }
    }
}

/// What the confined commands of one tree of sessions share.
pub(crate) struct Confinement {
    config: SandboxConfig,
    pub(crate) sandbox: Sandbox,
    started: SystemTime,
    temporary: OnceLock<TempDir>,
    toolchains: OnceLock<Vec<PathBuf>>,
    masks: Mutex<Masks>,
}

impl Confinement {
    pub(super) fn new(config: SandboxConfig) -> Self {
        Self {
            config,
            sandbox: Sandbox::default(),
            started: SystemTime::now(),
            temporary: OnceLock::new(),
            toolchains: OnceLock::new(),
            masks: Mutex::default(),
        }
    }

    fn temporary(&self, env: &BTreeMap<String, String>) -> Outcome<PathBuf> {
        if let Some(folder) = self.temporary.get() {
            return Ok(folder.path().into());
        }
        let base =
            env.get("TMPDIR").filter(|it| Path::new(it).is_dir()).map_or("/tmp", String::as_str);
        let made = tempfile::Builder::new()
            .prefix("bingo-")
            .tempdir_in(paths::resolve("/".as_ref(), base));
        let made = made.map_err(|error| {
            format!("Not run: the sandbox cannot make its folder in {base}: {error}.")
        })?;
        Ok(self.temporary.get_or_init(|| made).path().into())
    }
}

/// How far one command is confined.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Level {
    /// It is known only to read, and what it reads has been judged.
    Judged,
    ReadOnly,
    Project,
}

/// All that one confined command is given.
pub(crate) struct Grant {
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) unreadable: Vec<PathBuf>,
    pub(crate) writes: Writes,
    /// Without them, it has no network.
    pub(crate) hosts: Option<Hosts>,
}

impl Policy {
    /// Adds to a shell line's effects whether it is confined. Both the verdict and the run go by
    /// that, so they agree whatever changes in between. `request` is the reason for running it
    /// unconfined.
    pub(crate) fn place(
        &self,
        effects: &mut Vec<Effect>,
        request: Option<&str>,
        session: &SessionInfo,
    ) {
        if request.is_some() {
            for effect in effects.iter_mut() {
                if let Effect::Run { read_only, .. } = effect {
                    *read_only = false;
                }
            }
        }
        let writes = effects.iter().any(|effect| matches!(effect, Effect::Write { .. }));
        let placed = match (&session.config.mode, request) {
            (Some(Mode::Auto), Some(reason)) => {
                Some(Effect::Unconfined { reason: format!("the model says: {reason:.500}") })
            }
            (Some(Mode::Auto), None) => Some(match self.can_confine(session) {
                Ok(()) => Effect::Confined { writes: true },
                Err(reason) => Effect::Unconfined { reason },
            }),
            (Some(Mode::Plan), None)
                if !writes && effects.iter().any(Effect::changes_something) =>
            {
                self.can_confine(session).ok().map(|()| Effect::Confined { writes: false })
            }
            _ => None,
        };
        effects.extend(placed);
    }

    /// Says why the sandbox cannot hold any command of this session, if it cannot.
    pub fn can_confine(&self, session: &SessionInfo) -> Result<(), String> {
        let confinement = self.confinement.as_ref().ok_or("there is no sandbox")?;
        Sandbox::check()?;
        let is_too_wide = |root: &PathBuf| {
            root.parent().is_none() || self.real_home().is_some_and(|it| it.starts_with(root))
        };
        if let Some(root) = self.project_folders(session).into_iter().find(is_too_wide) {
            return Err(format!("{} holds the home folder", root.display()));
        }
        let Err(why) = confinement.config.check_masks() else { return Ok(()) };
        let access =
            self.access(&session.cwd, &session.config).map_err(|error| error.explained())?;
        match self.masked(confinement, session, &access).first() {
            Some(file) => {
                Err(format!("{} cannot be hidden, since {why}", paths::shown(&session.cwd, file)))
            }
            None => Ok(()),
        }
    }

    /// The level that a call's effects ask for, if any.
    pub(crate) fn level(&self, effects: &[Effect], session: &SessionInfo) -> Option<Level> {
        if effects.contains(&Effect::Confined { writes: true }) {
            return Some(Level::Project);
        }
        if effects.contains(&Effect::Confined { writes: false }) {
            return Some(Level::ReadOnly);
        }
        let only_reads = !effects.iter().any(Effect::changes_something)
            && session.config.mode != Some(Mode::Bypass);
        (only_reads && self.confinement.is_some() && Sandbox::check().is_ok())
            .then_some(Level::Judged)
    }

    pub(crate) async fn grant(
        &self,
        level: Level,
        effects: &[Effect],
        session: &SessionInfo,
    ) -> Outcome<Grant> {
        let confinement = self.confinement.as_ref().ok_or("Not run: there is no sandbox.")?;
        let access =
            Arc::new(self.access(&session.cwd, &session.config).map_err(|it| it.explained())?);
        let temporary = confinement.temporary(&self.env)?;
        let top = top(session);
        let mut env = self.env.clone();
        env.insert("TMPDIR".into(), temporary.display().to_string());
        let mut writes = Writes::only(vec![temporary.clone()], top.into());
        if level == Level::Judged {
            return Ok(Grant {
                env,
                readable: vec!["/".into()],
                unreadable: Vec::new(),
                writes,
                hosts: None,
            });
        }

        self.can_confine(session).map_err(|why| format!("Not run: {why}."))?;
        // What a command that must change nothing leaves in a cache would outlast it.
        let caches = environment::caches(&env, top)
            .filter(|_| level == Level::Project)
            .unwrap_or(temporary.clone());
        if level == Level::ReadOnly {
            environment::keep_harmless(&mut env);
        }
        environment::confine(&mut env, &caches);
        writes.scratch.push(caches);
        writes.masked = self.masked(confinement, session, &access);
        if !writes.masked.is_empty() {
            environment::exclude_from_git(&mut env, &writes.masked, top, &temporary);
        }
        let git = shell::git_folders(top);
        let mut readable =
            [self.project_folders(session), writes.scratch.clone(), git.clone()].concat();
        let mut unreadable = reads::unreadable(self, &access, session);
        unreadable.retain(|path| !readable.iter().any(|folder| path.starts_with(folder)));
        readable
            .extend_from_slice(confinement.toolchains.get_or_init(|| reads::toolchains(self, top)));
        readable.extend(reads::allowed(&access, session));
        readable.retain(|path| access.denying(path).is_none());
        if level == Level::Project {
            let guarded = self.guarded_places(&session.cwd.join("-"), &session.cwd).await;
            writes.project = Some(writes::Project {
                access: access.clone(),
                roots: paths::roots(&session.cwd, &session.config).map(Path::to_owned).collect(),
                git: if shell::only_records_in_git(effects) { git } else { Vec::new() },
                guarded: guarded.ok_or(
                    "Not run: git cannot read its config, so its hooks cannot be protected.",
                )?,
                uncovered: Uncovered::new(top.into(), confinement.started),
            });
        }
        Ok(Grant {
            env,
            readable,
            unreadable,
            writes,
            hosts: (level == Level::Project).then_some(Hosts(access)),
        })
    }

    fn project_folders(&self, session: &SessionInfo) -> Vec<PathBuf> {
        paths::roots(top(session), &session.config).map(Path::to_owned).collect()
    }

    fn masked(
        &self,
        confinement: &Confinement,
        session: &SessionInfo,
        access: &Access,
    ) -> Vec<PathBuf> {
        let own = Vec::from_iter(self.own_folders.iter().map(|it| paths::resolve(it, ".")));
        confinement.masks.lock().find(self.project_folders(session), access, &own)
    }

    fn real_home(&self) -> Option<PathBuf> {
        self.home.as_deref().map(|home| paths::resolve(home, "."))
    }
}

/// The work tree that holds the session's folder, or else that folder.
fn top(session: &SessionInfo) -> &Path {
    shell::git_top(&session.cwd).unwrap_or(&session.cwd)
}
