//! The tools of MCP servers, which run for as long as the root session is open.
//!
//! Only a request to the model and `/mcp` wait for a server, within a bound. Whatever goes wrong
//! with one becomes a notice or an error result.

mod connection;
mod elicitation;
mod http;
mod inbox;
mod listing;
mod names;
mod oauth;
mod output;
mod prompts;
mod schema;
mod search;
mod server;
mod spec;
mod stdio;
mod tool;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::secrets::Logins;
use bingo_sdk::syntax::slash;
use bingo_sdk::{
    Action, Code, Command, Error, Expansion, Plugin, Result, Section, SessionInfo, SessionLink,
    SessionReader, Tool, TypedTool, View, async_trait,
};
use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use self::connection::Means;
pub use self::oauth::{McpSignIn, login_name};
use self::search::ToolSearch;
use self::server::{Server, Site};
pub use self::spec::McpServer;
use self::tool::{McpTool, Standing};

/// The kernel gives a command 10 s.
const REPORT_WAIT: Duration = Duration::from_secs(8);

pub struct Mcp {
    /// By name, so that the tools' order does not depend on which server starts first.
    servers: Vec<Arc<Server>>,
    means: Means,
    first_request: CancellationToken,
}

impl Mcp {
    /// Starts nothing yet. A stdio server will inherit `env`, and no other variable.
    pub fn new(
        servers: BTreeMap<String, McpServer>,
        env: BTreeMap<String, String>,
        logins: Option<Arc<dyn Logins>>,
    ) -> Self {
        let prefixes = names::of_servers(servers.keys());
        let servers = servers.into_iter().zip(prefixes);
        let servers = servers.map(|((name, spec), prefix)| Server::new(name, prefix, spec).into());
        Self {
            servers: servers.collect(),
            means: Means { env, logins },
            first_request: CancellationToken::new(),
        }
    }

    /// Starts the enabled servers as a session in `cwd` would, and stops them again. It gives each
    /// one's name, and how many tools it has or why it did not start.
    pub async fn probe(
        &self,
        cwd: &Path,
        warn: &(dyn Fn(bingo_sdk::Error) + Sync),
    ) -> Vec<(&str, Result<usize, String>)> {
        let site = Site { cwd, warn, changed: &|| () };
        let enabled = self.servers.iter().filter(|server| server.spec.enabled);
        join_all(enabled.map(|it| async { (it.name.as_str(), it.probe(&self.means, &site).await) }))
            .await
    }

    async fn settled(&self) {
        self.first_request.cancel();
        join_all(self.servers.iter().map(|server| server.settled())).await;
    }

    fn report(&self) -> View {
        if self.servers.is_empty() {
            return View::text("No MCP server is configured. Add one with `bingo mcp add`.");
        }
        View::Table {
            header: ["server", "rule", "tools", "state"].map(String::from).into(),
            rows: self.servers.iter().map(|server| server.row()).collect(),
        }
    }
}

#[async_trait]
impl Plugin for Mcp {
    fn name(&self) -> &str {
        "mcp"
    }

    async fn run(&self, session: Arc<dyn SessionLink>) {
        if self.servers.is_empty() || session.session().parent.is_some() {
            return;
        }
        // A room needs no server until an agent joins it.
        if session.session().is_room() {
            self.first_request.cancelled().await;
        }
        let site = Site {
            cwd: &session.session().cwd,
            warn: &|warning| session.warn(warning),
            changed: &|| {
                session.catalog_changed("tools");
                session.catalog_changed("commands");
            },
        };
        join_all(self.servers.iter().map(|server| server.supervise(&self.means, &site))).await;
    }

    async fn tools(&self, session: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        // An agent that is limited to some tools is offered just those.
        let may_search = session
            .config
            .toolset
            .as_ref()
            .is_none_or(|only| only.iter().any(|it| it == ToolSearch::NAME));
        let searched = if may_search { search::on_demand(&self.servers) } else { Vec::new() };
        let loaded = search::loaded(session);
        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        for server in &self.servers {
            let is_searched = searched.iter().any(|it| Arc::ptr_eq(it, server));
            for offer in server.offers() {
                let standing = match loaded.get(&offer.definition.name) {
                    _ if !is_searched => Standing::Offered,
                    Some(search) => Standing::LoadedBy(*search),
                    None => Standing::Searchable,
                };
                tools.push(Arc::new(McpTool { server: server.clone(), offer, standing }));
            }
        }
        if !searched.is_empty() {
            tools.push(Arc::new(ToolSearch(searched)));
        }
        tools
    }

    /// Waits for the servers here and not in `tools`. The kernel calls this before each request to
    /// the model, but calls `tools` for a client's catalog too, which must not wait.
    async fn brief(&self, _: &SessionInfo) -> Result<Vec<Section>> {
        self.settled().await;
        Ok(self.servers.iter().filter_map(|server| server.instructions()).collect())
    }

    async fn commands(&self, _: &SessionInfo) -> Vec<Command> {
        let description = "Show the state of each MCP server";
        let prompts = self.servers.iter().flat_map(|server| server.prompts()).map(prompts::command);
        [Command::new("mcp", "", description)].into_iter().chain(prompts).collect()
    }

    async fn expand(&self, text: &str, _: &dyn SessionReader) -> Result<Option<Expansion>> {
        let Some((name, typed)) = slash(text) else { return Ok(None) };
        let lowercase = name.to_lowercase();
        if lowercase != "mcp" && !lowercase.starts_with("mcp__") {
            return Ok(None);
        }
        let _ = tokio::time::timeout(REPORT_WAIT, self.settled()).await;
        for server in &self.servers {
            if let Some((_, prompt)) =
                server.prompts().iter().find(|it| it.0.eq_ignore_ascii_case(name))
            {
                return prompts::expand(server, prompt, typed).await.map(Some);
            }
        }
        if lowercase != "mcp" {
            let error =
                Error::new(Code::NotFound, format!("no MCP server has the prompt `/{name:.100}`"));
            return Err(error.hint("/help lists their prompts, and /mcp their states"));
        }
        Ok(Some(Expansion::Action(Action::new("mcp", self.report()))))
    }
}
