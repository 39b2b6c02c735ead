//! What a client asks of a session when it creates or resumes it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{Host, Result, SessionConfig, Tool};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::hooks::ClientHooks;
use super::tool::{ClientTool, Offer, Waiting};
use crate::fault::invalid;

/// Makes one host for each session, since a [`Host`] cannot be given parts once it runs.
pub trait Hosts: Send + Sync {
    /// Its sessions are in the same store as those of every other.
    fn host(&self, setup: Setup) -> Result<Arc<dyn Host>>;
}

/// The client's part of a host. It has no `Debug`, since it holds keys.
#[derive(Default)]
#[non_exhaustive]
pub struct Setup {
    /// With an `endpoint`, its model is the name that this server knows.
    pub session: SessionConfig,
    pub endpoint: Option<Endpoint>,
    pub instructions: Option<String>,
    /// The instructions stand in place of bingo's own, and not after them.
    pub replaces_instructions: bool,
    pub tools: Vec<Arc<dyn Tool>>,
    pub hooks: Option<ClientHooks>,
    /// By name, as the SDK describes them.
    pub mcp_servers: Map<String, Value>,
    pub agents: Vec<Value>,
}

/// The client's `provider`: a model server, and the key to it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Endpoint {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub wire_api: Option<String>,
    pub base_url: String,
    pub api_key: Option<String>,
    pub bearer_token: Option<String>,
    pub headers: Option<BTreeMap<String, String>>,
    wire_model: Option<String>,
    model_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SessionParams {
    pub(super) session_id: Option<String>,
    pub(super) working_directory: Option<PathBuf>,
    pub(super) streaming: Option<bool>,
    pub(super) continue_pending_work: Option<bool>,
    pub(super) request_permission: Option<bool>,
    pub(super) request_user_input: Option<bool>,
    pub(super) hooks: Option<bool>,
    mcp_servers: Option<Map<String, Value>>,
    custom_agents: Option<Vec<Value>>,
    model: Option<String>,
    reasoning_effort: Option<String>,
    provider: Option<Endpoint>,
    system_message: Option<SystemMessage>,
    tools: Option<Vec<Offer>>,
    available_tools: Option<Vec<String>>,
    excluded_tools: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
struct SystemMessage {
    mode: Option<String>,
    content: Option<String>,
    sections: Option<BTreeMap<String, Section>>,
}

#[derive(Deserialize)]
struct Section {
    content: Option<String>,
}

impl SessionParams {
    /// Takes what the session's host is made of. `plain` is a host with none of it.
    pub(super) async fn take_setup(&mut self, plain: &dyn Host, calls: &Waiting) -> Result<Setup> {
        let effort = self.reasoning_effort.as_deref().map(str::parse).transpose();
        let effort = effort.map_err(|error| invalid(format!("reasoningEffort: {error}")))?;
        let model = self.model(plain).await?;
        let toolset = self.toolset(plain).await?;
        let SystemMessage { mode, content, sections } =
            self.system_message.take().unwrap_or_default();
        let sections = sections.into_iter().flatten().filter_map(|(_, section)| section.content);
        let tool = |offer| Arc::new(ClientTool { offer, waiting: calls.clone() }) as Arc<dyn Tool>;
        Ok(Setup {
            session: SessionConfig { model, effort, toolset, ..SessionConfig::default() },
            endpoint: self.provider.take(),
            instructions: sections.chain(content).reduce(|all, next| format!("{all}\n\n{next}")),
            replaces_instructions: mode.as_deref() == Some("replace"),
            tools: self.tools.take().into_iter().flatten().map(tool).collect(),
            hooks: None,
            mcp_servers: self.mcp_servers.take().unwrap_or_default(),
            agents: self.custom_agents.take().unwrap_or_default(),
        })
    }

    async fn model(&self, plain: &dyn Host) -> Result<Option<String>> {
        match (&self.provider, &self.model) {
            (Some(own), model) => {
                let name = own.wire_model.as_ref().or(own.model_id.as_ref()).or(model.as_ref());
                name.cloned().map(Some).ok_or_else(|| invalid("a `provider` needs a `model`"))
            }
            (None, Some(name)) if !name.contains('/') => {
                let is_it = |it: &String| it.split_once('/').is_some_and(|(_, own)| own == name);
                let known = plain.catalog(None).await?.models.into_iter().find(is_it);
                known.map(Some).ok_or_else(|| {
                    invalid(format!("no provider with a key has the model {name:.100}"))
                        .hint("name it as PROVIDER/NAME, or give a `provider`")
                })
            }
            (None, model) => Ok(model.clone()),
        }
    }

    /// A filter is a name, which may follow `builtin:` or `custom:`, or `*` after one of these.
    async fn toolset(&self, plain: &dyn Host) -> Result<Option<Vec<String>>> {
        let excluded = self.excluded_tools.as_deref().unwrap_or_default();
        if self.available_tools.is_none() && excluded.is_empty() {
            return Ok(None);
        }
        let own = plain.catalog(None).await?.tools.into_iter().map(|tool| ("builtin", tool.name));
        let offered = self.tools.iter().flatten().map(|tool| ("custom", tool.name.clone()));
        let kept = own.chain(offered).filter(|(source, name)| {
            let spellings = [name.clone(), format!("{source}:{name}"), format!("{source}:*")];
            let is_in = |filters: &[String]| filters.iter().any(|it| spellings.contains(it));
            self.available_tools.as_deref().is_none_or(is_in) && !is_in(excluded)
        });
        Ok(Some(kept.map(|(_, name)| name).collect()))
    }
}
