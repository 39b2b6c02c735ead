//! The parts of a call that the mode does not let through, and whether an allow rule covers each.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use bingo_sdk::{Effect, Mode, Proposal};

use super::access::Access;
use super::command::named_paths;
use super::git::Git;
use super::repository::Repository;
use super::{Policy, describe};
use crate::paths;
use crate::shell::{GitCommand, Line};

pub(super) struct Need {
    pub(super) effect: Effect,
    why: Why,
    pub(super) is_covered: bool,
}

enum Why {
    /// The effect says it all.
    Plain,
    /// Added to what the effect says.
    Also(String),
    /// Said in its place.
    Instead(String),
}

impl Need {
    /// It is about no secret and no guarded place.
    pub(super) fn is_ordinary(&self) -> bool {
        matches!(self.why, Why::Plain)
    }

    pub(super) fn describe(&self, cwd: &Path) -> String {
        match &self.why {
            Why::Plain => describe(&self.effect, cwd),
            Why::Also(clause) => format!("{}, {clause}", describe(&self.effect, cwd)),
            Why::Instead(reason) => reason.clone(),
        }
    }
}

const SECRET: &str = "which may hold secrets";

struct Needs<'a> {
    policy: &'a Policy,
    access: &'a Access,
    call: &'a Proposal,
    found: Vec<Need>,
}

impl Policy {
    /// The sandbox hides a secret file, but not its versions in git's history.
    pub(super) fn needs_when_confined(
        &self,
        call: &Proposal,
        line: &Line,
        access: &Access,
    ) -> Vec<Need> {
        let mut needs = Needs { policy: self, access, call, found: Vec::new() };
        let read = call.effects.iter().filter_map(|effect| match effect {
            Effect::Read { path } if !line.gits.is_empty() => Some(path),
            _ => None,
        });
        for path in read.chain(&line.named).filter(|path| access.is_secret(path)) {
            needs.read(path, &HashSet::new(), &HashSet::new());
        }
        needs.found
    }

    pub(super) async fn needs(&self, call: &Proposal, line: &Line, access: &Access) -> Vec<Need> {
        let mut needs = Needs { policy: self, access, call, found: Vec::new() };
        let (mut named, mut spelt) = (HashSet::new(), HashSet::new());
        for effect in &call.effects {
            let Effect::Run { argv, .. } = effect else { continue };
            for rule in access.allow.iter().filter(|rule| rule.matches(effect)) {
                // Whoever allows `cat *` has allowed it to read what it names. A secret file takes
                // a rule that spells it out, such as `cat .env`.
                named.extend(named_paths(argv, &call.session.cwd, self.home.as_deref()));
                spelt.extend(named_paths(rule.words(), &call.session.cwd, self.home.as_deref()));
            }
        }
        for effect in &call.effects {
            match effect {
                Effect::Read { path } => needs.read(path, &named, &spelt),
                Effect::Write { path } => needs.write(path).await,
                Effect::Run { argv, read_only: true, .. } => needs.run(argv),
                Effect::Run { argv, folders, .. } if needs.is_mere_filing(argv, folders).await => {}
                Effect::Unconfined { .. } => {}
                _ => needs.add(effect.clone(), Why::Plain),
            }
        }
        for path in line.named.iter().filter(|path| access.is_secret(path)) {
            needs.read(path, &named, &spelt);
        }
        needs.names(line);
        needs.variables(line);
        needs.repositories(line).await;
        needs.found
    }
}

impl Needs<'_> {
    fn add(&mut self, effect: Effect, why: Why) {
        let is_covered = self.is_allowed(&effect);
        self.found.push(Need { effect, why, is_covered });
    }

    fn is_allowed(&self, effect: &Effect) -> bool {
        self.access.allow.iter().any(|rule| rule.matches(effect))
    }

    /// The project's folders that hold `path`.
    fn roots(&self, path: &Path) -> Vec<&Path> {
        let session = &self.call.session;
        let roots = paths::roots(&session.cwd, &session.config);
        roots.filter(|root| path.starts_with(root)).collect()
    }

    /// A tool can show only a file that exists, where git can show one that is gone.
    fn shows_secret(&self, path: &Path) -> bool {
        (self.call.label.command().is_some() || path.exists()) && self.access.is_secret(path)
    }

    fn read(&mut self, path: &Path, named: &HashSet<PathBuf>, spelt: &HashSet<PathBuf>) {
        let effect = Effect::Read { path: path.to_owned() };
        if self.shows_secret(path) {
            let is_covered = spelt.contains(path);
            self.found.push(Need { effect, why: Why::Also(SECRET.into()), is_covered });
        } else if self.roots(path).is_empty() && !named.contains(path) {
            self.add(effect, Why::Plain);
        }
    }

    async fn write(&mut self, path: &Path) {
        let effect = Effect::Write { path: path.to_owned() };
        // An edit shows the lines around it, and tells whether its text was found.
        if self.call.label.command().is_none() && self.shows_secret(path) {
            let is_covered = self.access.allow.iter().any(|rule| rule.names_for_writing(path));
            self.found.push(Need { effect, why: Why::Also(SECRET.into()), is_covered });
            return;
        }
        let roots = self.roots(path);
        let is_bare =
            self.call.effects.iter().any(|effect| matches!(effect, Effect::Unconfined { .. }));
        let is_approved = self.call.interception.as_ref().is_some_and(|it| it.approves);
        let is_edits = !is_bare
            && match self.call.session.config.mode {
                Some(Mode::Edits | Mode::Auto) => true,
                Some(Mode::Plan) => false,
                _ => is_approved,
            };
        if !is_edits || roots.is_empty() || self.is_allowed(&effect) {
            return self.add(effect, Why::Plain);
        }
        for root in roots {
            if !self.policy.is_guarded(path, root).await {
                return;
            }
        }
        self.add(effect, Why::Also("which decides what runs later, or what is allowed".into()));
    }

    /// Whether the command only does to files what the mode `edits` lets `write` do.
    async fn is_mere_filing(&self, argv: &[String], folders: &[PathBuf]) -> bool {
        let session = &self.call.session;
        let folder = match folders {
            [] => &session.cwd,
            [folder] => folder,
            _ => return false,
        };
        let Some(effects) =
            crate::shell::filing(argv, folder).filter(|_| session.config.mode == Some(Mode::Edits))
        else {
            return false;
        };
        // One move may change what the words of the next stand for.
        let moves = |effect: &&Effect| match effect {
            Effect::Run { argv, .. } => argv.first().is_some_and(|it| it == "cp" || it == "mv"),
            _ => false,
        };
        let may_not_write =
            self.access.deny.iter().any(|rule| rule.names_tool("write") || rule.names_tool("edit"));
        if may_not_write || self.call.effects.iter().filter(moves).count() > 1 {
            return false;
        }
        let mut needs = Needs { found: Vec::new(), ..*self };
        needs.run(argv);
        for effect in &effects {
            match effect {
                Effect::Read { path } | Effect::Write { path }
                    if self.access.hidden(path).is_some()
                        || self.access.deny.iter().any(|rule| rule.matches(effect)) =>
                {
                    return false;
                }
                Effect::Read { path } => needs.read(path, &HashSet::new(), &HashSet::new()),
                Effect::Write { path } => needs.write(path).await,
                _ => return false,
            }
        }
        needs.found.is_empty()
    }

    /// A command that is read-only by its words is not if the project can choose what it starts.
    fn run(&mut self, argv: &[String]) {
        let (env, cwd) = (&self.policy.env, &self.call.session.cwd);
        let Some(program) = argv.first() else { return };
        let path = env.get("PATH").into_iter().flat_map(|path| path.split(':'));
        let mut folders = path.map(|folder| (folder, cwd.join(folder).join(program)));
        let found = folders.find(|(_, file)| file.is_file());
        let config = env.get("RIPGREP_CONFIG_PATH").filter(|_| program == "rg");
        let config = config.map(|file| paths::resolve(cwd, file)).filter(|file| file.is_file());
        let is_in_home = self.policy.home.as_ref().is_some_and(|home| home.starts_with(cwd));
        let why = if found.is_some_and(|(folder, _)| !folder.starts_with('/')) {
            "which the PATH takes from the project"
        } else if config.is_some_and(|file| !self.roots(&file).is_empty()) && !is_in_home {
            "whose options come from a file of the project"
        } else {
            return;
        };
        self.add(command(argv.to_vec(), false), Why::Also(why.into()));
    }

    fn names(&mut self, line: &Line) {
        for listing in &line.listings {
            if self.is_allowed(&command(listing.argv.clone(), true)) {
                continue;
            }
            let mut outside: Vec<&PathBuf> = Vec::new();
            // They are in order, so a folder comes just before what it holds.
            for place in listing.places.iter().filter(|place| self.roots(place).is_empty()) {
                if !outside.last().is_some_and(|folder| place.starts_with(folder)) {
                    outside.push(place);
                }
            }
            for place in outside {
                let reason = format!("it lists {}", place.display());
                self.add(Effect::Read { path: place.clone() }, Why::Instead(reason));
            }
        }
    }

    fn variables(&mut self, line: &Line) {
        // A line's own variables are in lower case. A shell's start-up file may set the others.
        let is_outer = |name: &&String| {
            self.policy.env.contains_key(*name) || name.contains(|it: char| it.is_ascii_uppercase())
        };
        let names: Vec<_> = line.variables.iter().filter(is_outer).collect();
        for name in names {
            // Showing it amounts to this command, so the rule for that is the rule for this.
            let effect = command(vec!["printenv".into(), name.clone()], true);
            self.add(effect, Why::Instead(format!("it shows the variable {name:.100}")));
        }
    }

    async fn repositories(&mut self, line: &Line) {
        let mut repositories = HashMap::new();
        for GitCommand { call, argv, .. } in line.gits.iter().filter(|git| git.read_only) {
            let git = Git { env: &self.policy.env, folder: &call.folder };
            if git.program().is_none() || !call.folder.is_dir() {
                continue;
            }
            if !repositories.contains_key(&call.folder) {
                repositories.insert(&call.folder, Repository::read(git).await);
            }
            let Some(Some(repository)) = repositories.get(&call.folder) else {
                let why = Why::Also("and git cannot read its config".into());
                self.add(command(argv.clone(), false), why);
                continue;
            };
            if let Some(hazard) = repository.hazard(git, call).await {
                self.add(command(argv.clone(), false), Why::Also(format!("and {hazard}")));
            } else if call.subcommand == "remote"
                && call.has("v", &[])
                && repository.has_credentials()
            {
                let why = Why::Also("which shows an address with a password or token".into());
                self.add(command(argv.clone(), true), why);
            }
        }
    }
}

fn command(argv: Vec<String>, read_only: bool) -> Effect {
    Effect::Run { argv, read_only, folders: Vec::new() }
}
