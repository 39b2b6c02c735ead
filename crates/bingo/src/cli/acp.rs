//! `bingo acp`.

use std::sync::Arc;

use bingo_sdk::{Host, Result};
use bingo_surface_print::Ending;
use bingo_surface_rpc::acp::{self, Hosts, NamedValue};
use futures::StreamExt;
use tokio::io::{stdin, stdout};

use super::{io_failure, signals};
use crate::{McpServer, Options};

/// A mistake in the config is the error of the request that meets it, where an editor shows it.
pub(super) async fn run(options: Options) -> Result<Ending> {
    let mut signals = signals::listen_with_deadline()?;
    let mut ending = Ending::Done;
    let stop = async {
        signals.next().await;
        ending = Ending::Interrupted;
    };
    let served = acp::serve(&Factory(options), stdin(), stdout(), stop).await;
    served.map(|()| ending).map_err(|error| io_failure("serve", &error))
}

struct Factory(Options);

impl Hosts for Factory {
    fn with_servers(&self, servers: Vec<acp::McpServer>) -> Result<Arc<dyn Host>> {
        let pairs = |all: Vec<NamedValue>| all.into_iter().map(|it| (it.name, it.value)).collect();
        let mut options = self.0.clone();
        for given in servers {
            let mut server = McpServer::default();
            server.command = given.command;
            server.args = given.args;
            server.env = pairs(given.env);
            server.url = given.url;
            server.headers = pairs(given.headers);
            options.mcp_servers.insert(given.name, server);
        }
        crate::join::host(options)
    }
}
