//! Config: the user's file, the project's, the environment and `--set`, in rising order.
//!
//! Nothing is skipped. A key that is unknown or a value that is wrong stops bingo, since running
//! without it could mean running without a deny.

mod discreet;
pub(crate) mod edit;
mod layer;
pub(crate) mod mcp;
pub(crate) mod origins;
pub(crate) mod trust;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bingo_kernel::Tuning;
use bingo_providers::ProviderConfig;
use bingo_rules::RulesConfig;
use bingo_sdk::shared::seconds;
use bingo_sdk::{Effort, Error, Mode, Result, SessionConfig};
use bingo_surface_chat::ChatConfig;
use bingo_tools::{McpServer, Rule, ToolsConfig};
use serde::{Deserialize, Deserializer, de};

pub use self::layer::Override;
pub(crate) use self::layer::{Layer, read_text};
use self::layer::{Source, resolve};
use crate::Options;
use crate::options::STORE_VARIABLE;
use crate::places::{Places, Project};

/// Each variable and the key that it sets.
const VARIABLES: [(&str, &str); 3] =
    [("BINGO_MODEL", "model"), ("BINGO_EFFORT", "effort"), (STORE_VARIABLE, "store.url")];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Config {
    model: Option<String>,
    #[serde(deserialize_with = "word")]
    effort: Option<Effort>,
    context_window: Option<NonZeroU64>,
    max_rounds: Option<NonZeroU32>,
    max_agents: Option<NonZeroU32>,
    max_tokens: Option<NonZeroU64>,
    event_buffer_capacity: Option<NonZeroUsize>,
    pub(crate) permissions: Permissions,
    pub(crate) rules: RulesConfig,
    stream: Stream,
    pub(crate) store: StoreConfig,
    pub(crate) tools: ToolsConfig,
    pub(crate) providers: BTreeMap<String, ProviderConfig>,
    pub(crate) mcp: BTreeMap<String, McpServer>,
    pub(crate) chat: ChatConfig,
    projects: BTreeMap<Folder, Decisions>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Permissions {
    #[serde(deserialize_with = "word")]
    mode: Option<Mode>,
    pub(crate) allow: Vec<Rule>,
    pub(crate) deny: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct Stream {
    #[serde(deserialize_with = "seconds")]
    first_token_timeout_s: Option<Duration>,
    #[serde(deserialize_with = "seconds")]
    idle_timeout_s: Option<Duration>,
    retries: Option<u32>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct StoreConfig {
    pub(crate) url: String,
    #[serde(deserialize_with = "lease")]
    pub(crate) lease_s: Duration,
    pub(crate) sync: bool,
}

impl StoreConfig {
    /// The `url` that stands for the data folder.
    pub(crate) const FILES: &str = "files";
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self {
            url: Self::FILES.into(),
            lease_s: bingo_store::PgStore::DEFAULT_LEASE,
            sync: Tuning::default().sync,
        }
    }
}

/// What the user decided about one folder.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct Decisions {
    trusted: bool,
    allow: Vec<Rule>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "PathBuf")]
struct Folder(PathBuf);

impl TryFrom<PathBuf> for Folder {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        path.is_absolute().then_some(Self(path)).ok_or("expected an absolute path")
    }
}

impl Config {
    /// The settings that travel with a session.
    pub(crate) fn session(&self) -> SessionConfig {
        SessionConfig {
            model: self.model.clone(),
            effort: self.effort.clone(),
            context_window: self.context_window.map(NonZeroU64::get),
            mode: self.permissions.mode.clone(),
            ..SessionConfig::default()
        }
    }

    pub(crate) fn tuning(&self) -> Tuning {
        let (usual, stream) = (Tuning::default(), &self.stream);
        Tuning {
            event_buffer_capacity: self
                .event_buffer_capacity
                .unwrap_or(usual.event_buffer_capacity),
            sync: self.store.sync,
            first_token_timeout: stream.first_token_timeout_s.unwrap_or(usual.first_token_timeout),
            idle_timeout: stream.idle_timeout_s.unwrap_or(usual.idle_timeout),
            retries: stream.retries.unwrap_or(usual.retries),
            max_rounds: self.max_rounds,
            max_agents: self.max_agents,
            max_tokens: self.max_tokens,
        }
    }

    fn decisions(&self, folder: &Path) -> Option<&Decisions> {
        self.projects.get(&Folder(folder.to_owned()))
    }
}

/// The sources that do not depend on a session's folder.
pub(crate) struct Layers {
    /// `mcp.json`, then `config.toml`.
    user: Vec<Layer>,
    /// The environment, `--mcp-config`, then `--set`.
    process: Vec<Layer>,
}

/// The config in force in one folder.
pub(crate) struct Loaded {
    pub(crate) config: Config,
    pub(crate) trusted: bool,
    /// What waits for trust.
    pub(crate) warnings: Vec<Error>,
    /// The user's, then the project's without what waits.
    pub(crate) files: Vec<Layer>,
}

impl Layers {
    pub(crate) fn read(options: &Options, places: &Places) -> Result<Self> {
        let variables = VARIABLES.into_iter().filter_map(|(name, key)| {
            let value =
                options.env.get(name).map(|value| value.trim()).filter(|v| !v.is_empty())?;
            let Override(table) = Override::at(key.split('.'), value.into())?;
            Some(Layer::checked(Source::Variable(name), table))
        });
        let sets = options.overrides.iter().map(|set| Layer::checked(Source::Set, set.0.clone()));
        let named = options.mcp_configs.iter().map(|file| mcp::read_named(&options.cwd.join(file)));
        let process = variables.chain(named).chain(sets).collect::<Result<_>>()?;
        let servers = mcp::read(&places.config.join("mcp.json"))?;
        Ok(Self { user: vec![servers, Layer::read(&places.config_file())?], process })
    }

    pub(crate) fn outside_projects(&self) -> Result<Config> {
        resolve(self.user.iter().chain(&self.process))
    }

    /// What `--set` alone says.
    pub(crate) fn overridden(&self) -> Result<Config> {
        resolve(self.process.iter().filter(|layer| layer.source == Source::Set))
    }

    pub(crate) fn within(&self, project: &Project, cwd: &Path) -> Result<Loaded> {
        let own = self.outside_projects()?;
        let trusted = own.decisions(&project.root).is_some_and(|decided| decided.trusted);
        let (mut layers, mut warnings) = (self.user.clone(), Vec::new());
        for file in mcp::project_files(project) {
            match trusted {
                true => layers.push(mcp::read(&file)?),
                false => warnings.push(trust::withhold_servers(&file, &project.root)),
            }
        }
        for file in &project.configs {
            let mut layer = Layer::read(file)?;
            trust::check_scope(&layer)?;
            if !trusted {
                warnings.extend(trust::restrict(&mut layer, &layers, &project.root)?);
            }
            layers.push(layer);
        }
        let mut config = resolve(layers.iter().chain(&self.process))?;
        let remembered = own.decisions(cwd).into_iter().flat_map(|decided| &decided.allow);
        config.permissions.allow.extend(remembered.cloned());
        Ok(Loaded { config, trusted, warnings, files: layers })
    }
}

/// A journal may hold words of a later version, but in a config they are mistakes.
fn word<'de, D, T>(from: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    String::deserialize(from)?.parse().map(Some).map_err(de::Error::custom)
}

/// A shorter lease would be lost to one slow commit.
fn lease<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    match f64::deserialize(from)? {
        seconds @ 0.5..=3600.0 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(de::Error::custom("expected from 0.5 to 3600 seconds")),
    }
}
