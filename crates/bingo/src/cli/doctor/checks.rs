//! Each check takes the steps that opening a session takes, but goes on after a failure.

use std::collections::BTreeSet;
use std::slice;

use bingo_kernel::Kit;
use bingo_providers::Providers;
use bingo_sdk::{Code, Error, Result};
use bingo_tools::Mcp;
use parking_lot::Mutex;

use super::{Finding, others, store};
use crate::cli::chat;
use crate::config::imported::Imported;
use crate::config::{Config, Layers, Loaded, mcp};
use crate::instructions::{Instructions, Withheld};
use crate::places::{self, Places, Project};
use crate::rules::{self, Files};
use crate::{Options, assembly, permissions};

pub(super) struct Checks<'a> {
    options: &'a Options,
    places: Places,
    project: Project,
    /// The user's alone if the project's is broken, and none if the user's is.
    config: Option<Config>,
    trusted: bool,
    privileges: BTreeSet<String>,
}

impl<'a> Checks<'a> {
    /// Also gives what it found of the config.
    pub(super) fn read(options: &'a Options) -> Result<(Self, Vec<Finding>)> {
        let places = Places::find(&options.env, &options.cwd)?;
        let project = places.project(&options.cwd);
        let load = |project| Layers::read(options, &places)?.within(project, &options.cwd);
        let bare = Project { root: project.root.clone(), folders: Vec::new(), configs: Vec::new() };
        let (loaded, findings) = match load(&project) {
            Ok(loaded) => {
                let waiting = loaded.warnings.iter().cloned().map(Finding::warn);
                let findings = [summary(&loaded, &places)].into_iter().chain(waiting).collect();
                (Some(loaded), findings)
            }
            Err(error) => (load(&bare).ok(), vec![Finding::fail(error)]),
        };
        let trusted = loaded.as_ref().is_some_and(|loaded| loaded.trusted);
        let (config, privileges) = loaded.map(|it| (it.config, it.privileges)).unzip();
        let privileges = privileges.unwrap_or_default();
        Ok((Self { options, places, project, config, trusted, privileges }, findings))
    }

    pub(super) fn model(&self) -> Vec<Finding> {
        let Some(config) = &self.config else { return without_config() };
        let checked = self.providers(config).and_then(|providers| {
            let named = assembly::new_model(self.options, &self.places, config)?;
            let model =
                named.map_or_else(|| providers.default_model(), |it| providers.find(&it))?;
            Kit { providers: providers.all(), ..Kit::default() }.check_model(Some(&model))?;
            let id = model.split('/').next().unwrap_or_default();
            let key = providers.sources().find(|&[provider, key, source]| {
                let is_set = self.options.env.get(source).is_some_and(|it| !it.trim().is_empty());
                provider.eq_ignore_ascii_case(id) && key == "api_key" && is_set
            });
            Ok(Finding::ok(match key {
                Some([.., variable]) => format!("{model}, with the key in {variable} (not tried)"),
                None => model,
            }))
        });
        vec![checked.unwrap_or_else(Finding::fail)]
    }

    pub(super) fn sandbox(&self) -> Vec<Finding> {
        let Some(config) = &self.config else { return without_config() };
        if let Err(why) = bingo_sandbox::Sandbox::check() {
            let error = Error::new(Code::Config, format!("none, since {why}"));
            return vec![Finding::warn(error.hint("in the mode auto, commands will ask"))];
        }
        vec![Finding::ok(match config.sandbox.check_masks() {
            _ if cfg!(target_os = "macos") => "sandbox-exec".into(),
            Ok(()) => "Landlock, seccomp and namespaces".into(),
            Err(why) => format!(
                "Landlock and seccomp; in a project with a secret file commands ask, since {why}"
            ),
        })]
    }

    pub(super) fn instructions(&self) -> Vec<Finding> {
        let instructions = Instructions {
            is_unattended: false,
            user: self.places.config.clone(),
            home: self.places.home.clone(),
            project: self.project.clone(),
            privileges: self.privileges.clone(),
            withheld: self.withheld(),
            appended: None,
        };
        let findings = instructions.losses().map(|it| it.map_or_else(Finding::fail, Finding::warn));
        let read =
            Vec::from_iter(instructions.files().map(|(file, _)| self.project.name_of(&file)))
                .join(", ");
        let fine = if read.is_empty() {
            "no AGENTS.md has a fault".into()
        } else {
            format!("read {read}")
        };
        or_else(findings.collect(), &fine)
    }

    pub(super) fn rules(&self) -> Vec<Finding> {
        let usual = Config::default();
        let config = &self.config.as_ref().unwrap_or(&usual).rules;
        let files = match Files::find(&self.places, &self.project, self.trusted) {
            Ok(files) => files,
            Err(error) => return vec![Finding::fail(error)],
        };
        let mut sound = Vec::new();
        let mut findings = Vec::new();
        for file in files.enabled(config) {
            match rules::compile(slice::from_ref(&file)) {
                Ok(_) => sound.push(file),
                Err(error) => findings.push(Finding::fail(error)),
            }
        }
        // Together, they may still share a name.
        findings.push(rules::compile(&sound).map_or_else(Finding::fail, |own| {
            let built_in = config.built_in(None).len();
            Finding::ok(format!("on: {built_in} built in, {} from files", own.len()))
        }));
        let waiting = files.waiting(&self.project);
        let unknown = rules::unknown(config, files);
        findings.extend(waiting.into_iter().chain(unknown).map(Finding::warn));
        findings
    }

    pub(super) fn library(&self) -> Vec<Finding> {
        let is_trusted_with = |privilege: &str| self.privileges.contains(privilege);
        let library =
            places::library(&self.places, &self.project, &is_trusted_with, &*self.withheld());
        let warnings = library.warnings().iter().cloned().map(Finding::warn);
        let mut findings = Vec::from_iter(warnings);
        if let counts @ [agents, skills, commands] = library.counts()
            && counts != [0; 3]
        {
            let found = format!("{agents} agents, {skills} skills and {commands} commands");
            findings.insert(0, Finding::ok(found));
        }
        findings.extend(library.unused().into_iter().map(Finding::unused));
        or_else(findings, "no skill or agent has a fault")
    }

    pub(super) fn imports(&self) -> Vec<Finding> {
        let imported =
            Imported::read(&self.places, &self.project, &|it| self.privileges.contains(it));
        let unused = imported.unused.into_iter().chain(others::unused(&self.places, &self.project));
        imported.used.into_iter().map(Finding::ok).chain(unused.map(Finding::unused)).collect()
    }

    pub(super) fn chat(&self) -> Vec<Finding> {
        let Some(config) = &self.config else { return without_config() };
        let channels = config.chat.channels(&self.options.env, &self.options.cwd);
        let findings = channels.into_iter().map(|(name, channel)| {
            match channel.and_then(|channel| chat::in_its_folder(channel, self.options)) {
                Ok(channel) if channel.allow.is_empty() => {
                    let message = format!("{name}: allow is empty, so nobody is admitted");
                    let hint = "run `bingo chat` and write to the bot, and your id is logged";
                    Finding::warn(Error::new(Code::Config, message).hint(hint))
                }
                Ok(_) => Finding::ok(format!("{name} is configured (not tried)")),
                Err(mut error) => {
                    error.message = format!("{name}: {error}");
                    Finding::fail(error)
                }
            }
        });
        or_else(findings.collect(), "no channel is configured")
    }

    pub(super) async fn store(&self) -> Vec<Finding> {
        let Some(config) = &self.config else { return without_config() };
        let checked = store::check(self.options, &self.places).await;
        let mut findings = vec![checked.unwrap_or_else(Finding::fail)];
        if !config.store.sync {
            let message = "store.sync is off, so a power cut may lose the end of a session";
            findings.push(Finding::warn(Error::new(Code::Config, message).hint("remove the key")));
        }
        findings
    }

    pub(super) async fn servers(&self) -> Vec<Finding> {
        let Some(config) = &self.config else { return without_config() };
        // Without the providers, it is not known which variables to keep from a server.
        let Ok(providers) = self.providers(config) else {
            return vec![Finding::skip("[providers]")];
        };
        let mut servers = config.mcp.clone();
        let left_out = mcp::expand(&mut servers, &self.options.env, &self.project.root);
        let mcp = Mcp::new(
            servers,
            assembly::inherited(&self.options.env, &providers, config),
            Some(assembly::logins(&self.places)),
        );
        let warnings = Mutex::new(Vec::new());
        let keep = |it| warnings.lock().push(it);
        let probed = mcp.probe(&self.options.cwd, &keep).await;

        let mut findings = Vec::from_iter(left_out.into_iter().map(Finding::fail));
        findings.extend(probed.into_iter().map(|(name, tools)| match tools {
            Ok(1) => Finding::ok(format!("{name} has 1 tool")),
            Ok(count) => Finding::ok(format!("{name} has {count} tools")),
            Err(why) => {
                let hint = format!("mend mcp.{name}, or turn it off with `enabled = false`");
                let message = format!("{name} did not start: {why}");
                Finding::fail(Error::new(Code::Io, message).hint(hint))
            }
        }));
        let warnings = warnings.into_inner();
        findings.extend(warnings.into_iter().map(Finding::warn));
        or_else(findings, "no server to start")
    }

    fn withheld(&self) -> Withheld {
        let usual = Config::default();
        let rules = &self.config.as_ref().unwrap_or(&usual).permissions;
        let policy = assembly::policy(rules, &self.places);
        permissions::withheld(&policy, &self.options.cwd, &self.options.session)
    }

    fn providers(&self, config: &Config) -> Result<Providers> {
        assembly::providers(config, &self.options.env, &self.places, &self.options.cwd)
    }
}

fn summary(loaded: &Loaded, places: &Places) -> Finding {
    let files = loaded.files.iter().filter(|layer| !layer.table.is_empty());
    let files = Vec::from_iter(files.map(|layer| layer.source.to_string())).join(", ");
    let trust = if loaded.trusted { "; this project is trusted" } else { "" };
    Finding::ok(if files.is_empty() {
        format!("the defaults; yours would go in {}", places.config_file().display())
    } else {
        format!("read {files}{trust}")
    })
}

fn without_config() -> Vec<Finding> {
    vec![Finding::skip("the config")]
}

fn or_else(findings: Vec<Finding>, nothing: &str) -> Vec<Finding> {
    if findings.is_empty() { vec![Finding::ok(nothing)] } else { findings }
}
