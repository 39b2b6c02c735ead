//! What the kernel is given to run a session with. None of it is journaled but `Kit::config`.

use std::collections::HashSet;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::secrets::Logins;
use bingo_sdk::{
    Catalog, Code, Error, Mode, Plugin, Provider, Result, SessionConfig, SessionInfo, Tool,
    ToolDefinition, async_trait,
};

const LONGEST_MODEL: usize = 4096;

/// Puts together the parts for each session, since config and instructions depend on its folder.
#[async_trait]
pub trait Assembly: Send + Sync {
    /// `path` made absolute and free of links, or `NotFound` if it is no folder.
    fn folder(&self, path: &Path) -> Result<PathBuf>;

    /// An error here refuses the open, before anything is written.
    async fn kit(&self, cwd: &Path, opening: Opening<'_>) -> Result<Kit>;
}

#[derive(Clone, Copy, Debug)]
pub enum Opening<'a> {
    /// The client may have named a model and a mode.
    New {
        model: Option<&'a str>,
        mode: Option<&'a Mode>,
    },
    Stored {
        config: &'a SessionConfig,
    },
    /// A room, new or stored. It needs no model.
    Room {
        config: &'a SessionConfig,
    },
    /// No session: a client asks what a new one could use. It needs no model.
    Catalog,
}

#[derive(Clone, Default)]
pub struct Kit {
    pub providers: Vec<Arc<dyn Provider>>,
    pub plugins: Vec<Arc<dyn Plugin>>,
    /// Masked wherever they turn up, before any frame or blob.
    pub secrets: Vec<String>,
    /// Their tokens are masked too, also those that come while the session is open.
    pub logins: Option<Arc<dyn Logins>>,
    /// The settings to put in force. Those left out stay as they are stored.
    pub config: SessionConfig,
    /// Each is told to the session's clients as a notice, once it is open.
    pub warnings: Vec<Error>,
    pub tuning: Tuning,
}

impl Kit {
    /// Checks that `PROVIDER/NAME` can be called, as far as is known without the network.
    pub fn check_model(&self, model: Option<&str>) -> Result<()> {
        // A script's name is a path, which may hold spaces.
        let is_several = |it: &str| it.contains(char::is_whitespace) && !it.starts_with("script/");
        if let Some(model) = model.filter(|it| it.len() > LONGEST_MODEL || is_several(it)) {
            let error = Error::new(Code::InvalidInput, format!("`{model:.40}` is not a model"));
            return Err(error.hint("give one PROVIDER/NAME"));
        }
        let (provider, name) = self.model(model)?;
        if !provider.model(name)?.has_price && self.tuning.max_micro_dollars.is_some() {
            let id = provider.id();
            let message = format!("the cost cannot be limited, since {id}/{name} has no price");
            let hint = format!(
                "set providers.{id}.models.{name:?}.price, or use --max-tokens in place of \
                 --max-cost"
            );
            return Err(Error::new(Code::Config, message).hint(hint));
        }
        Ok(())
    }

    /// The provider and the `NAME` of `PROVIDER/NAME`.
    pub(crate) fn model<'a>(&self, model: Option<&'a str>) -> Result<(&dyn Provider, &'a str)> {
        let wrong = |message: String| {
            let ids: Vec<&str> = self.providers.iter().map(|provider| provider.id()).collect();
            let hint = format!("name it as PROVIDER/NAME, with one of {}", ids.join(", "));
            Error::new(Code::Config, message).hint(hint)
        };
        let model = model.ok_or_else(|| wrong("no model is set".into()))?;
        let (id, name) = model
            .split_once('/')
            .filter(|(_, name)| !name.trim().is_empty())
            .ok_or_else(|| wrong(format!("`{model}` is not a model")))?;
        let provider = self.providers.iter().find(|known| known.id().eq_ignore_ascii_case(id));
        let provider = provider.ok_or_else(|| wrong(format!("there is no provider `{id}`")))?;
        Ok((provider.as_ref(), name))
    }

    /// Every plugin's tools, in order. Of two with one name, the first counts.
    async fn tools(&self, session: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        let mut tools = Vec::new();
        for plugin in &self.plugins {
            tools.extend(plugin.tools(session).await);
        }
        let mut names = HashSet::new();
        tools.retain(|tool| {
            let name = tool.name().into_owned();
            may_use(session, &name) && names.insert(name)
        });
        tools
    }

    /// Those that a request holds. The ones that were loaded later come last, in that order.
    pub(crate) async fn offered_tools(&self, session: &SessionInfo) -> Vec<ToolDefinition> {
        let offered = self.tools(session).await.into_iter().filter(|tool| tool.is_offered());
        let mut definitions = Vec::from_iter(offered.map(|tool| tool.definition()));
        definitions.sort_by_key(|tool| tool.loaded_by);
        definitions
    }

    pub(crate) async fn tool(&self, name: &str, session: &SessionInfo) -> Option<Arc<dyn Tool>> {
        for plugin in self.plugins.iter().filter(|_| may_use(session, name)) {
            let mut tools = plugin.tools(session).await.into_iter();
            if let Some(tool) = tools.find(|tool| tool.name() == name) {
                return Some(tool);
            }
        }
        None
    }

    pub(crate) async fn catalog(&self, session: &SessionInfo) -> Catalog {
        let tools = self.tools(session).await.iter().map(|tool| tool.definition()).collect();
        let mut commands = Vec::new();
        for plugin in &self.plugins {
            commands.extend(plugin.commands(session).await);
        }
        let mut names = HashSet::new();
        commands.retain(|command| names.insert(command.name.clone()));
        let models = self.providers.iter().flat_map(|provider| {
            let known = provider.known_models().into_iter();
            let usable = known.filter(|name| provider.model(name).is_ok());
            usable.map(|name| format!("{}/{name}", provider.id()))
        });
        Catalog::new(tools, models.collect(), commands)
    }
}

fn may_use(session: &SessionInfo, tool: &str) -> bool {
    session.config.toolset.as_ref().is_none_or(|only| only.iter().any(|name| name == tool))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    /// The most frames that a subscription holds before it ends with `lagged`.
    pub event_buffer_capacity: NonZeroUsize,
    /// A snapshot is taken after frames of about so many bytes.
    pub snapshot_bytes: usize,
    /// Whether the store is synced at the moments that the promises name.
    pub sync: bool,
    /// The longest wait for a response to begin.
    pub first_token_timeout: Duration,
    /// The longest silence once it has begun.
    pub idle_timeout: Duration,
    /// How often one request is sent again.
    pub retries: u32,
    /// How long an overload or a rate limit is waited out.
    pub outage_wait: Duration,
    /// The most requests that a tree makes for one prompt. Without it, a person is asked at times.
    pub max_rounds: Option<NonZeroU32>,
    /// The same for the sub-agents that it starts.
    pub max_agents: Option<NonZeroU32>,
    /// No request is made once a tree has spent so many on one prompt, input and output together.
    pub max_tokens: Option<NonZeroU64>,
    /// The same for their cost.
    pub max_micro_dollars: Option<NonZeroU64>,
}

impl Tuning {
    /// Puts a session's own budget above that of the config.
    pub(crate) fn limit_by(&mut self, config: &SessionConfig) {
        self.max_rounds = config.max_rounds.or(self.max_rounds);
        self.max_tokens = config.max_tokens.or(self.max_tokens);
        self.max_micro_dollars = config.max_micro_dollars.or(self.max_micro_dollars);
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            event_buffer_capacity: const { NonZeroUsize::new(512).expect("512 is not zero") },
            sync: true,
            snapshot_bytes: 4 << 20,
            first_token_timeout: Duration::from_secs(600),
            idle_timeout: Duration::from_secs(300),
            retries: 4,
            outage_wait: Duration::from_secs(600),
            max_micro_dollars: None,
            max_rounds: None,
            max_agents: None,
            max_tokens: None,
        }
    }
}
