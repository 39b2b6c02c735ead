//! Config: the user's file, the project's, the environment and `--set`, in rising order.
//!
//! Nothing is skipped. A key that is unknown or a value that is wrong stops bingo, since running
//! without it could mean running without a deny.

#[cfg(not(feature = "cli"))]
mod chat;
pub(crate) mod discreet;
pub(crate) mod edit;
pub(crate) mod imported;
mod layer;
pub(crate) mod mcp;
pub(crate) mod origins;
pub(crate) mod trust;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bingo_kernel::Tuning;
use bingo_providers::ProviderConfig;
use bingo_rules::RulesConfig;
use bingo_sdk::{Effort, Error, Mode, Result, SessionConfig, seconds};
#[cfg(feature = "cli")]
use bingo_surface_chat::ChatConfig;
use bingo_tools::{McpServer, Rule, SandboxConfig, ToolsConfig};
use serde::{Deserialize, Deserializer, Serialize, de};

#[cfg(not(feature = "cli"))]
use self::chat::ChatConfig;
use self::imported::Imported;
pub use self::layer::Override;
pub(crate) use self::layer::{Layer, read_object, read_text};
use self::layer::{Source, resolve};
use self::trust::Standing;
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
    max_cost: Option<Dollars>,
    fallback_models: Option<Vec<String>>,
    event_buffer_capacity: Option<NonZeroUsize>,
    pub(crate) permissions: Permissions,
    pub(crate) rules: RulesConfig,
    stream: Stream,
    pub(crate) store: StoreConfig,
    pub(crate) checkpoints: CheckpointsConfig,
    pub(crate) sandbox: SandboxConfig,
    pub(crate) tools: ToolsConfig,
    pub(crate) providers: BTreeMap<String, ProviderConfig>,
    pub(crate) mcp: BTreeMap<String, McpServer>,
    pub(crate) chat: ChatConfig,
    projects: BTreeMap<Folder, Decisions>,
}

#[derive(Clone, Default, Deserialize)]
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
    outage_wait_s: Option<u32>,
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
            lease_s: bingo_store::DEFAULT_LEASE,
            sync: Tuning::default().sync,
        }
    }
}

/// A budget, in millionths of a US dollar.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Dollars(NonZeroU64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;
    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        let micro = NonZeroU64::new((dollars * 1e6).round() as u64).filter(|_| dollars < 1e9);
        micro.map(Self).ok_or("expected an amount of US dollars above 0, such as 2.50")
    }
}

/// What the user decided about one folder.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct Decisions {
    trusted: Option<bool>,
    #[serde(deserialize_with = "word")]
    mode: Option<Mode>,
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
            fallback_models: self.fallback_models.clone(),
            mode: self.permissions.mode.clone(),
            ..SessionConfig::default()
        }
    }

    /// Those and the budget, which travels too when flags give it.
    pub(crate) fn session_with_budget(&self) -> SessionConfig {
        let Tuning { max_rounds, max_tokens, max_micro_dollars, .. } = self.tuning();
        SessionConfig { max_rounds, max_tokens, max_micro_dollars, ..self.session() }
    }

    pub(crate) fn tuning(&self) -> Tuning {
        let usual = Tuning::default();
        let stream = &self.stream;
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
            max_micro_dollars: self.max_cost.map(|Dollars(micro)| micro),
            outage_wait: match (stream.outage_wait_s, stream.retries) {
                (Some(seconds), _) => Duration::from_secs(seconds.into()),
                // Whoever has limited the retries does not expect ten more minutes of them.
                (None, Some(_)) => Duration::ZERO,
                (None, None) => usual.outage_wait,
            },
            ..usual
        }
    }

    fn decisions(&self, folder: &Path) -> Option<&Decisions> {
        self.projects.get(&Folder(folder.to_owned()))
    }

    /// The mode that the user chose for the terminal UI's new sessions in a project.
    pub(crate) fn chosen_mode(&self, project: &Project) -> Option<Mode> {
        self.decisions(&self.trust_holder(project))?.mode.clone()
    }

    pub(crate) fn choose_mode(
        &self,
        places: &Places,
        project: &Project,
        mode: &Mode,
    ) -> Result<()> {
        edit::set_mode(&places.config_file(), &self.trust_holder(project), mode.as_str())
    }

    fn trust_in(&self, folder: &Path) -> Option<bool> {
        self.decisions(folder)?.trusted
    }

    /// The folder whose trust counts. A worktree shares its repository's, unless it has its own.
    fn trust_holder(&self, project: &Project) -> PathBuf {
        let shared = project.repository().filter(|_| self.trust_in(&project.root).is_none());
        shared.unwrap_or_else(|| project.root.clone())
    }
}

/// The sources that do not depend on a session's folder.
pub(crate) struct Layers {
    /// `mcp.json`, then `config.toml`.
    user: Vec<Layer>,
    /// The environment, `--mcp-config`, then `--set`.
    process: Vec<Layer>,
    places: Places,
}

/// The config in force in one folder.
pub(crate) struct Loaded {
    pub(crate) config: Config,
    pub(crate) trusted: bool,
    /// What the project's instructions, skills and agents are trusted with.
    pub(crate) privileges: BTreeSet<String>,
    /// What has loosened since the project was trusted.
    pub(crate) changes: Vec<String>,
    /// What waits for trust.
    pub(crate) warnings: Vec<Error>,
    /// The user's, then the project's without what waits.
    pub(crate) files: Vec<Layer>,
    /// Its allows, denies, servers and warnings are in the fields above.
    pub(crate) imported: Imported,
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
        let user = vec![servers, Layer::read(&places.config_file())?];
        Ok(Self { user, process, places: places.clone() })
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
        let mut warnings = Vec::new();
        let standing = self.standing(&own, project, &mut warnings)?;
        let in_force = self.in_force(&standing, project, &mut warnings)?;
        let files =
            Vec::from_iter(self.user.iter().chain(in_force.iter().map(|it| &it.1)).cloned());
        let mut config = resolve(files.iter().chain(&self.process))?;

        // The user's denies must hold for the whole project, wherever in it a session starts.
        let Permissions { mut allow, mut deny, .. } = own.permissions;
        if cwd != project.root {
            deny.extend(deny.clone().into_iter().map(|rule| rule.starting_at(&project.root)));
        }
        // A project's paths start at the folder of the file that names them.
        for (folder, layer) in &in_force {
            let Config { permissions, model, .. } = resolve([layer])?;
            allow.extend(permissions.allow.into_iter().map(|rule| rule.starting_at(folder)));
            deny.extend(permissions.deny.into_iter().map(|rule| rule.starting_at(folder)));
            mcp::place(&mut config.mcp, layer, Some(folder));
            if model == config.model {
                config.model = model.map(|model| anchor_script(model, folder));
            }
        }
        for layer in &self.process {
            mcp::place(&mut config.mcp, layer, None);
        }
        allow.extend(config.decisions(cwd).into_iter().flat_map(|it| &it.allow).cloned());
        config.permissions.allow = allow;
        config.permissions.deny = deny;

        let (trusted, privileges, changes) = match standing {
            Standing::Trusted { privileges, .. } => (true, privileges, Vec::new()),
            Standing::Changed { changes, .. } => (false, BTreeSet::new(), changes),
            Standing::Untrusted => (false, BTreeSet::new(), Vec::new()),
        };
        let mut imported = Imported::read(&self.places, project, &|it| privileges.contains(it));
        config.permissions.allow.append(&mut imported.allow);
        config.permissions.deny.append(&mut imported.deny);
        for (name, server) in std::mem::take(&mut imported.servers) {
            config.mcp.entry(name).or_insert(server);
        }
        warnings.append(&mut imported.warnings);
        Ok(Loaded { config, trusted, privileges, changes, warnings, files, imported })
    }
}

/// A script's path is journaled whole, so that a resume finds it from any folder.
pub(crate) fn anchor_script(model: String, base: &Path) -> String {
    match model.strip_prefix("script/") {
        Some(file) if !file.is_empty() => format!("script/{}", base.join(file).display()),
        _ => model,
    }
}

/// Refuses an unknown word. The type's own deserializer keeps one, since a journal may come from a
/// later version, but in a config it is a mistake.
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

#[derive(Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct CheckpointsConfig {
    pub(crate) max_mib: NonZeroU32,
}

impl Default for CheckpointsConfig {
    fn default() -> Self {
        Self { max_mib: const { NonZeroU32::new(2048).unwrap() } }
    }
}
