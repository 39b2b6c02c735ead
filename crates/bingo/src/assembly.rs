//! Puts the parts together: one kernel for the process, and a kit for each session's folder.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_kernel::{Assembly, Kernel, Kit, Opening};
use bingo_plugins::{Agents, Commands, Library, Rooms, Skills, Tasks};
use bingo_plugins::{AnswerSchema, Goals, Hook, Hooks, Init, Memory, Schedules};
use bingo_plugins::{CodeReview, FamiliarCommands};
use bingo_providers::Clients;
use bingo_providers::{Providers, Stored};
use bingo_rules::Rules;
use bingo_sdk::secrets::{Logins, credentials_in, is_distinctive};
use bingo_sdk::{Error, Host, Mode, Plugin, Provider, Result, SessionConfig, Store, async_trait};
use bingo_tools::{Mcp, McpServer, Policy, Rule, Tools};
use bingo_workspace::{Projects, Withholds, Workspace, worktree};

use crate::config::imported::AskRules;
use crate::config::{self, Config, Layers, Loaded, anchor_script, mcp};
use crate::instructions::Instructions;
use crate::logins::LoginFile;
use crate::options::{STORE_VARIABLE, TOKEN_VARIABLE};
use crate::permissions::{self, Permissions};
use crate::places::{self, Places};
use crate::rules::Files;
use crate::storage::Storage;
use crate::{Environment, Options};

/// A host with bingo's own store, models, tools and permissions.
///
/// It reads the user's config, and writes nothing until a session is opened.
pub fn host(options: Options) -> Result<Arc<dyn Host>> {
    Ok(Arc::new(kernel(options, Custom::default())?))
}

/// What a program that embeds bingo adds or changes.
#[derive(Default)]
pub(crate) struct Custom {
    pub(crate) providers: Vec<Arc<dyn Provider>>,
    pub(crate) plugins: Vec<Arc<dyn Plugin>>,
    pub(crate) store: Option<Arc<dyn Store>>,
    pub(crate) secrets: Vec<String>,
    pub(crate) hooks: Vec<Hook>,
    /// Each as the text of its file.
    pub(crate) agents: Vec<String>,
    pub(crate) event_buffer_capacity: Option<NonZeroUsize>,
    pub(crate) without_standard_tools: bool,
    pub(crate) without_instructions: bool,
}

impl Custom {
    fn default_model(&self) -> Option<String> {
        self.providers.iter().find_map(|provider| {
            Some(format!("{}/{}", provider.id(), provider.known_models().first()?))
        })
    }
}

/// The settings that this process puts in force in each session that it opens.
pub(crate) fn flags(options: &Options, places: &Places) -> Result<SessionConfig> {
    let mut flags = Layers::read(options, places)?.overridden()?.session_with_budget();
    flags.merge(&options.session);
    flags.model = flags.model.map(|model| anchor_script(model, &options.cwd));
    anchor_fallbacks(&mut flags, &options.cwd);
    if flags.model.iter().chain(flags.fallback_models.iter().flatten()).any(|it| !it.contains('/'))
    {
        let config = Layers::read(options, places)?.outside_projects()?;
        find_models(
            &mut flags,
            &providers(&config, &options.env, places, &options.cwd)?,
            Opening::Catalog,
        )?;
    }
    Ok(flags)
}

pub(crate) fn kernel(options: Options, mut custom: Custom) -> Result<Kernel> {
    let places = Places::find(&options.env, &options.cwd)?;
    let configured = Storage::of(&options)?;
    custom.secrets.extend(configured.secrets().into_iter().filter(|it| is_distinctive(it)));
    let store = custom.store.clone().unwrap_or_else(|| configured.store());
    let projects = Arc::new(projects(&options, &places)?);

    let standard = Standard {
        options,
        places,
        custom,
        projects,
        store: store.clone(),
        clients: Clients::default(),
    };
    Ok(Kernel::new(store, Arc::new(standard)))
}

pub(crate) fn projects(options: &Options, places: &Places) -> Result<Projects> {
    let config = Layers::read(options, places)?.outside_projects()?;
    let cap = u64::from(config.checkpoints.max_mib.get()) << 20;
    // Git gets no more than it needs to find itself and its config.
    let mut env = options.env.clone();
    env.retain(|name, _| {
        ["PATH", "HOME", "XDG_CONFIG_HOME"].contains(&name.as_str())
            || name.starts_with("GIT_CONFIG_")
    });
    Ok(Projects::new(&places.data, cap, config.store.sync, env))
}

struct Standard {
    options: Options,
    places: Places,
    custom: Custom,
    projects: Arc<Projects>,
    store: Arc<dyn Store>,
    clients: Clients,
}

#[async_trait]
impl Assembly for Standard {
    fn folder(&self, path: &Path) -> Result<PathBuf> {
        worktree::reopen(&self.projects, path);
        places::folder(&self.options.cwd, path)
    }

    async fn kit(&self, cwd: &Path, opening: Opening<'_>) -> Result<Kit> {
        // Read anew, so that a server that runs for days sees a new deny or a revoked trust.
        let layers = Layers::read(&self.options, &self.places)?;
        let project = self.places.project(cwd);
        let Loaded { mut config, trusted, privileges, mut warnings, imported, .. } =
            layers.within(&project, cwd)?;
        let stored = stored(&self.places, self.clients.clone());
        let providers = Providers::new(&config.providers, &self.options.env, cwd, stored)?;

        let mut flags = layers.overridden()?.session_with_budget();
        flags.merge(&self.options.session);
        let mut settings = settle(config.session(), flags, opening);
        if settings.model.is_none() && !matches!(opening, Opening::Catalog | Opening::Room { .. }) {
            let custom = self.custom.default_model();
            settings.model = Some(custom.map_or_else(|| providers.default_model(), Ok)?);
        }
        warnings.extend(find_models(&mut settings, &providers, opening)?);
        let from_client = matches!(opening, Opening::New { model: Some(_), .. });
        let base = if from_client { cwd } else { &self.options.cwd };
        settings.model = settings.model.map(|model| anchor_script(model, base));

        anchor_fallbacks(&mut settings, &self.options.cwd);
        let env = inherited(&self.options.env, &providers, &config);
        warnings.extend(mcp::expand(&mut config.mcp, &self.options.env, &project.root));
        config.mcp.extend(self.options.mcp_servers.clone());
        let secrets = secrets(&self.options.env, &providers, &config, &self.places);
        let mcp =
            Mcp::new(std::mem::take(&mut config.mcp), env.clone(), Some(logins(&self.places)));
        let (mut tuning, mut rules) = (config.tuning(), config.permissions);
        if let Some(capacity) = self.custom.event_buffer_capacity {
            tuning.event_buffer_capacity = capacity;
        }
        let home = self.places.home.as_deref();
        // Nobody can be asked about a file that bingo reads by itself.
        let mut unread = rules.clone();
        unread
            .deny
            .extend(imported.ask.iter().filter(|rule| rule.to_string().contains('(')).cloned());
        let withheld = permissions::withheld(&policy(&unread, &self.places), cwd, &settings);
        let mut library = if self.custom.without_standard_tools {
            Library::default()
        } else {
            places::library(&self.places, &project, &|it| privileges.contains(it), &*withheld)
        };
        self.custom.agents.iter().try_for_each(|agent| library.define_agent(agent))?;
        let library = Arc::new(library);
        let hooks =
            [imported.hooks(&env, &self.places, &project), self.custom.hooks.clone()].concat();
        let memory = Memory::new(self.places.memory_folder(&project));
        warnings.extend_from_slice(library.warnings());
        rules.allow.extend(library.skill_paths().filter_map(reading));
        let policy = Arc::new(
            policy(&rules, &self.places).with_env(env.clone()).with_sandbox(config.sandbox),
        );
        let own =
            crate::rules::load(&self.places, &project, trusted, &config.rules, &mut warnings)?;
        warnings.extend(crate::rules::unknown(
            &config.rules,
            Files::find(&self.places, &project, trusted)?,
        ));
        let watchful =
            Rules::new([config.rules.built_in(home), own].concat(), config.rules.max_per_turn)
                .with_settings(&config.rules);
        let workspace = Workspace::new(
            self.projects.clone(),
            withholds(policy.clone()),
            self.store.cluster().is_some(),
        );
        let instructions = Instructions {
            user: self.places.config.clone(),
            home: self.places.home.clone(),
            project,
            privileges,
            withheld,
            appended: self.options.append_system_prompt.clone(),
            is_unattended: self.options.is_unattended,
        };
        // Of two parts with one name the first counts, so the custom ones go before bingo's own.
        let mut plugins: Vec<Arc<dyn Plugin>> = Vec::new();
        if !self.custom.without_instructions {
            warnings.extend(instructions.refusals());
            plugins.push(Arc::new(instructions));
        }
        plugins.extend_from_slice(&self.custom.plugins);
        plugins.push(Arc::new(Commands::new(self.places.home.clone())));
        // The answer's form is settled first, so that nothing changes after a goal's check has passed.
        plugins.push(Arc::new(AnswerSchema));
        if !hooks.is_empty() {
            plugins.push(Arc::new(Hooks::new(hooks)));
        }
        plugins.push(Arc::new(Goals));
        plugins.push(Arc::new(Schedules::default()));
        plugins.push(Arc::new(workspace.clone()));
        if !self.custom.without_standard_tools {
            let tools = Tools::new(config.tools, env, policy.clone());
            plugins.push(Arc::new(tools.with_overview(!self.custom.without_instructions)));
            plugins.push(providers.web_search(self.store.clone()));
        }
        plugins.push(Arc::new(mcp));
        if !self.custom.without_standard_tools {
            plugins.push(Arc::new(Agents::new(library.clone(), Arc::new(workspace.clone()))));
            plugins.push(Arc::new(Rooms::new(library.clone())));
            plugins.push(Arc::new(Tasks));
            plugins.push(Arc::new(Skills::new(library)));
            plugins.push(Arc::new(memory));
            plugins.push(Arc::new(Init));
            plugins.push(Arc::new(CodeReview));
        }
        if !imported.ask.is_empty() {
            plugins.push(Arc::new(AskRules::new(imported.ask.clone(), self.places.home.clone())));
        }
        plugins.push(Arc::new(watchful));
        plugins.push(Arc::new(Permissions {
            policy,
            user_config: self.places.config_file(),
            options: self.options.clone(),
            ask: imported.ask,
        }));
        plugins.push(Arc::new(FamiliarCommands));
        plugins.extend(self.options.telemetry.clone());
        Ok(Kit {
            providers: [self.custom.providers.clone(), providers.all()].concat(),
            plugins,
            secrets: [self.custom.secrets.clone(), secrets].concat(),
            logins: Some(logins(&self.places)),
            config: settings,
            warnings,
            tuning,
        })
    }
}

pub(crate) fn logins(places: &Places) -> Arc<dyn Logins> {
    Arc::new(LoginFile { folder: places.data.clone() })
}

pub(crate) fn providers(
    config: &Config,
    env: &Environment,
    places: &Places,
    cwd: &Path,
) -> Result<Providers> {
    Providers::new(&config.providers, env, cwd, stored(places, Clients::default()))
}

fn stored(places: &Places, clients: Clients) -> Stored {
    Stored { logins: Some(logins(places)), catalog: Some(places.catalog_file()), clients }
}

/// Gives each short name its provider, and questions a name that looks like a slip.
fn find_models(
    settings: &mut SessionConfig,
    providers: &Providers,
    opening: Opening<'_>,
) -> Result<Vec<Error>> {
    let mut doubts = Vec::new();
    for model in settings.model.iter_mut().chain(settings.fallback_models.iter_mut().flatten()) {
        *model = providers.find(model)?;
        let is_new =
            !matches!(opening, Opening::Stored { config } if config.model.as_ref() == Some(model));
        doubts.extend(is_new.then(|| providers.doubt(model)).flatten());
    }
    Ok(doubts)
}

fn anchor_fallbacks(settings: &mut SessionConfig, base: &Path) {
    for model in settings.fallback_models.iter_mut().flatten() {
        *model = anchor_script(std::mem::take(model), base);
    }
}

fn withholds(policy: Arc<Policy>) -> Withholds {
    Arc::new(move |session| {
        let withheld = permissions::withheld(&policy, &session.cwd, &session.config);
        Box::new(move |path| withheld(path).is_some())
    })
}

/// The model that the config or a flag names for a new session.
pub(crate) fn new_model(
    options: &Options,
    places: &Places,
    config: &Config,
) -> Result<Option<String>> {
    Ok(settle(config.session(), flags(options, places)?, Opening::Catalog).model)
}

/// The environment of commands and MCP servers, which holds none of bingo's own credentials.
pub(crate) fn inherited(env: &Environment, providers: &Providers, config: &Config) -> Environment {
    let (mut env, keys) = (env.clone(), providers.key_variables());
    let configured = keys.iter().chain(config.chat.secret_variables()).map(String::as_str);
    for name in configured.chain([STORE_VARIABLE, TOKEN_VARIABLE]) {
        env.remove(name);
    }
    env
}

/// What to mask: the credentials in the config and in the environment, but no stand-in for one.
pub(crate) fn secrets(
    env: &Environment,
    providers: &Providers,
    config: &Config,
    places: &Places,
) -> Vec<String> {
    let mut secrets = credentials_in(env);
    secrets.extend(logins(places).secrets());
    secrets.extend(providers.secrets());
    secrets.extend(config.mcp.values().flat_map(McpServer::secrets));
    secrets.extend(config.chat.secrets(env));
    secrets.retain(|secret| is_distinctive(secret));
    secrets
}

pub(crate) fn policy(rules: &config::Permissions, places: &Places) -> Policy {
    Policy::new(rules.allow.clone(), rules.deny.clone(), places.home.clone())
        .with_own_folders(vec![places.config.clone(), places.data.clone()])
}

/// The rule for reading `path` and what is under it, whatever its name holds.
fn reading(path: &Path) -> Option<Rule> {
    let literal = |c: char| if "*?[],".contains(c) { format!("[{c}]") } else { c.into() };
    format!("read({})", path.to_str()?.chars().map(literal).collect::<String>()).parse().ok()
}

/// Config gives the defaults, a stored session keeps its own settings, and flags change them.
fn settle(
    mut settings: SessionConfig,
    flags: SessionConfig,
    opening: Opening<'_>,
) -> SessionConfig {
    settings.mode.get_or_insert(Mode::Ask);
    if let Opening::Stored { config } | Opening::Room { config } = opening {
        settings.merge(&config.clone().settings());
    }
    let flags = SessionConfig {
        allow: union(settings.allow.take(), flags.allow),
        deny: union(settings.deny.take(), flags.deny),
        dirs: union(settings.dirs.take(), flags.dirs),
        ..flags
    };
    settings.merge(&flags);
    if let Opening::New { model, mode } = opening {
        let (model, mode) = (model.map(str::to_owned), mode.cloned());
        settings.merge(&SessionConfig { model, mode, ..SessionConfig::default() });
    }
    settings
}

fn union<T: PartialEq>(mut all: Option<Vec<T>>, more: Option<Vec<T>>) -> Option<Vec<T>> {
    for item in more.into_iter().flatten() {
        let all = all.get_or_insert_default();
        if !all.contains(&item) {
            all.push(item);
        }
    }
    all
}
