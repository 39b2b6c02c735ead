//! The bare command as the runtime of a Copilot SDK, which passes flags and no subcommand.

mod parts;

use std::net::Ipv4Addr;
use std::sync::Arc;

use bingo_sdk::{Code, Error, Host, Plugin, Result, Section, SessionInfo, Tool, async_trait};
use bingo_surface_rpc::copilot::{self, Endpoint, Hosts, Setup};
use clap::Args;
use futures::{FutureExt, StreamExt};
use tokio::io::{stdin, stdout};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use toml::{Table, Value};

use super::{io_failure, say, signals, warn};
use crate::storage::Storage;
use crate::{Bingo, Options};

const CONNECTION_TOKEN: &str = "COPILOT_CONNECTION_TOKEN";
/// The name that a client's own provider goes by.
const PROVIDER: &str = "byok";
const BEARER_TOKEN: &str = "BINGO_BYOK_TOKEN";

#[derive(Args)]
#[command(next_help_heading = "Copilot SDK")]
pub(super) struct Runtime {
    /// Be the runtime of a Copilot SDK, which passes this itself
    #[arg(long, alias = "server", conflicts_with_all = ["print", "prompt", "continue", "resume"])]
    pub(super) headless: bool,
    #[arg(long, hide = true, requires = "headless", conflicts_with = "port")]
    stdio: bool,
    #[arg(long, hide = true, requires = "headless")]
    port: Option<u16>,
    /// It names a GitHub token, which bingo has no use for and keeps from commands.
    #[arg(long, hide = true, requires = "headless")]
    auth_token_env: Option<String>,
    #[arg(long, hide = true, requires = "headless")]
    log_level: Option<String>,
    #[arg(long, hide = true, requires = "headless")]
    session_idle_timeout: Option<String>,
    #[arg(long, hide = true, requires = "headless")]
    no_auto_update: bool,
    #[arg(long, hide = true, requires = "headless")]
    no_auto_login: bool,
    #[arg(long, hide = true, requires = "headless")]
    remote: bool,
}

pub(super) async fn run(runtime: Runtime, options: Options) -> Result<()> {
    let storage = Storage::of(&options)?;
    let served = serve(runtime, options, storage.clone()).await;
    storage.close().await;
    served
}

async fn serve(runtime: Runtime, mut options: Options, storage: Storage) -> Result<()> {
    let token = options.env.remove(CONNECTION_TOKEN).filter(|token| !token.is_empty());
    let github = runtime.auth_token_env.and_then(|name| options.env.remove(&name));
    let secrets = token.iter().cloned().chain(github).collect();
    let hosts: Arc<dyn Hosts> = Arc::new(PerSession { options, secrets, storage });
    let mut signals = signals::listen()?;
    let stop = async move { signals.next().await.unwrap_or_default() }.boxed().shared();
    if runtime.stdio {
        return copilot::serve(hosts, None, stdin(), stdout(), stop).await;
    }

    let token = token.ok_or_else(|| {
        Error::new(Code::Config, "a port needs a token, since any local user could reach it")
            .hint(format!("set {CONNECTION_TOKEN}, or pass --stdio"))
    })?;
    hosts.host(Setup::default())?;
    let cannot_listen = |error| io_failure("listen", &error);
    let address = (Ipv4Addr::LOCALHOST, runtime.port.unwrap_or(0));
    let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
    say(&format!("listening on port {}", listener.local_addr().map_err(cannot_listen)?.port()))?;
    let mut clients = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = clients.join_next() => continue,
            () = stop.clone() => break,
        };
        let Ok((stream, _)) = accepted else {
            // Out of file descriptors, which the clients that leave will free.
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            continue;
        };
        let (hosts, token, stop) = (hosts.clone(), token.clone(), stop.clone());
        clients.spawn(async move {
            stream.set_nodelay(true).ok();
            let (input, output) = stream.into_split();
            if let Err(error) = copilot::serve(hosts, Some(&token), input, output, stop).await {
                warn(&error.explained());
            }
        });
    }
    clients.join_all().await;
    Ok(())
}

struct PerSession {
    options: Options,
    secrets: Vec<String>,
    /// One pool of connections serves every session's host.
    storage: Storage,
}

impl Hosts for PerSession {
    fn host(&self, setup: Setup) -> Result<Arc<dyn Host>> {
        let Setup {
            mut session,
            endpoint,
            instructions,
            replaces_instructions,
            tools,
            hooks,
            mcp_servers,
            agents,
            ..
        } = setup;
        let mut options = self.options.clone();
        if let Some(endpoint) = endpoint {
            add_provider(endpoint, &mut options)?;
            session.model = session.model.map(|name| format!("{PROVIDER}/{name}"));
        }
        options.session.merge(&session);
        options.mcp_servers.extend(parts::servers(&mcp_servers)?);
        let mut builder = Bingo::builder(options).plugin(Client { instructions, tools });
        builder = builder.shared_store(self.storage.store());
        builder.custom.hooks.extend(hooks.iter().flat_map(parts::hooks));
        builder.custom.agents.extend(agents.iter().map(parts::agent));
        if replaces_instructions {
            builder = builder.without_instructions();
        }
        let builder = self.secrets.iter().fold(builder, |builder, secret| builder.secret(secret));
        Ok(builder.build()?.host().clone())
    }
}

/// As config of this host alone, so its keys are masked like any other and are never journaled.
fn add_provider(endpoint: Endpoint, options: &mut Options) -> Result<()> {
    let wire = match (endpoint.kind.as_deref(), endpoint.wire_api.as_deref()) {
        (Some("anthropic"), _) => "anthropic",
        (Some("openai") | None, Some("responses")) => "responses",
        (Some("openai") | None, _) => "chat",
        (Some(other), _) => {
            let message = format!("the provider type {other:.40} is not supported");
            let hint = "use `openai` with a compatible baseUrl, or `anthropic`";
            return Err(Error::new(Code::InvalidInput, message).hint(hint));
        }
    };
    let mut table = Table::from_iter([
        ("wire".into(), wire.into()),
        ("base_url".into(), endpoint.base_url.into()),
        ("key_optional".into(), true.into()),
        ("headers".into(), endpoint.headers.unwrap_or_default().into()),
    ]);
    if let Some(token) = endpoint.bearer_token {
        options.env.insert(BEARER_TOKEN.into(), token);
        table.insert("auth_token_env".into(), BEARER_TOKEN.into());
    } else if let Some(key) = endpoint.api_key {
        table.insert("api_key".into(), key.into());
    }
    options.overrides.push(format!("providers.{PROVIDER}={}", Value::Table(table)).parse()?);
    Ok(())
}

struct Client {
    instructions: Option<String>,
    tools: Vec<Arc<dyn Tool>>,
}

#[async_trait]
impl Plugin for Client {
    fn name(&self) -> &str {
        "copilot"
    }

    async fn tools(&self, _: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        self.tools.clone()
    }

    async fn brief(&self, _: &SessionInfo) -> Result<Vec<Section>> {
        let section = |text| Section::new("the application's instructions", text);
        Ok(Vec::from_iter(self.instructions.clone().map(section)))
    }
}
