//! The tools of MCP servers, which run for as long as the root session is open.
//!
//! Only a request to the model and `/mcp` wait for a server, within a bound. Whatever goes wrong
//! with one becomes a notice or an error result.

mod connection;
mod http;
mod inbox;
mod listing;
mod names;
mod output;
mod schema;
mod server;
mod spec;
mod stdio;
mod tool;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::syntax::slash;
use bingo_sdk::{
    Action, Command, Expansion, Plugin, Result, Section, SessionInfo, SessionLink, SessionReader,
    Tool, View, async_trait,
};
use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use self::server::{Server, Site};
pub use self::spec::McpServer;
use self::tool::McpTool;

/// The kernel gives a command 10 s.
const REPORT_WAIT: Duration = Duration::from_secs(8);

pub struct Mcp {
    /// By name, so that the tools' order does not depend on which server starts first.
    servers: Vec<Arc<Server>>,
    env: BTreeMap<String, String>,
    first_request: CancellationToken,
}

impl Mcp {
    /// Starts nothing yet. A stdio server will inherit `env`, and no other variable.
    pub fn new(servers: BTreeMap<String, McpServer>, env: BTreeMap<String, String>) -> Self {
        let prefixes = names::of_servers(servers.keys());
        let servers = servers.into_iter().zip(prefixes);
        let servers = servers.map(|((name, spec), prefix)| Server::new(name, prefix, spec).into());
        Self { servers: servers.collect(), env, first_request: CancellationToken::new() }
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
        join_all(enabled.map(|it| async { (it.name.as_str(), it.probe(&self.env, &site).await) }))
            .await
    }

    async fn settled(&self) {
        self.first_request.cancel();
        join_all(self.servers.iter().map(|server| server.settled())).await;
    }

    fn report(&self) -> View {
        if self.servers.is_empty() {
            return View::text("No MCP server is configured. Add one under [mcp.NAME] in config.");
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
            changed: &|| session.catalog_changed("tools"),
        };
        join_all(self.servers.iter().map(|server| server.supervise(&self.env, &site))).await;
    }

    async fn tools(&self, _: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        let tools = self.servers.iter().flat_map(|server| {
            let tool = |offer| Arc::new(McpTool { server: server.clone(), offer }) as Arc<dyn Tool>;
            server.offers().into_iter().map(tool)
        });
        tools.collect()
    }

    /// The wait is here because this comes before a request's `tools`, but not before a catalog's.
    async fn brief(&self, _: &SessionInfo) -> Result<Vec<Section>> {
        self.settled().await;
        Ok(self.servers.iter().filter_map(|server| server.instructions()).collect())
    }

    async fn commands(&self, _: &SessionInfo) -> Vec<Command> {
        let description = "Show the state of each MCP server";
        vec![Command::new("mcp", "", description)]
    }

    async fn expand(&self, text: &str, _: &dyn SessionReader) -> Result<Option<Expansion>> {
        if !slash(text).is_some_and(|(name, _)| name.eq_ignore_ascii_case("mcp")) {
            return Ok(None);
        }
        let _ = tokio::time::timeout(REPORT_WAIT, self.settled()).await;
        Ok(Some(Expansion::Action(Action::new("mcp", self.report()))))
    }
}
