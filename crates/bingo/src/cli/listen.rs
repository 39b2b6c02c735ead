//! `bingo serve --listen`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{Cluster, Code, Error, Result};
use bingo_surface_print::Ending;
use bingo_surface_rpc::{Access, Node, Token};
use clap::Args;

use super::serving::{bind, raise_open_file_limit, serve};
use super::{io_failure, signals, token, warn, web};
use crate::Options;
use crate::assembly::Custom;
use crate::join::joining;
use crate::options::TOKEN_VARIABLE;
use crate::storage::Storage;

#[derive(Args)]
pub(super) struct Listen {
    /// Serve WebSocket clients on PORT of this machine's loopback, or on HOST:PORT
    #[arg(long = "listen", id = "listen", value_name = "ADDR", conflicts_with = "stdio")]
    pub(super) address: Option<String>,
    /// Read the token from this file [default: $BINGO_TOKEN, or else a new one]
    #[arg(long, value_name = "FILE", conflicts_with = "stdio")]
    token_file: Option<PathBuf>,
    /// Let web pages of this origin connect; repeatable
    #[arg(long, value_name = "ORIGIN", conflicts_with = "stdio")]
    allow_origin: Vec<String>,
    /// With store.url, where the other nodes reach this one [default: ws://ADDR]
    #[arg(long, value_name = "URL", conflicts_with = "stdio")]
    advertise: Option<String>,
    /// Also serve the page of `bingo web`
    #[arg(long, conflicts_with = "stdio")]
    web: bool,
    /// With --web, where browsers reach the page
    #[arg(long, value_name = "URL", requires = "web")]
    url: Option<String>,
}

pub(super) async fn run(flags: Listen, mut options: Options) -> Result<Ending> {
    let given = token::given(flags.token_file.as_deref(), &options)?;
    let token = given.clone().map_or_else(Token::random, Ok)?;
    let mut access = Access::new(token.clone());
    flags.allow_origin.iter().try_for_each(|origin| access.allow_origin(origin))?;
    // From there it is masked in frames, and kept from commands.
    options.env.insert(TOKEN_VARIABLE.into(), token.reveal().into());
    let storage = Storage::of(&options)?;
    raise_open_file_limit();

    let listener = bind(flags.address.unwrap_or_default().trim()).await?;
    let address = listener.local_addr().map_err(|error| io_failure("listen", &error))?;
    let node = node(&storage, flags.advertise, address).await?;
    if let Storage::Postgres(store) = &storage {
        access.set_lease(store.lease());
    }
    let custom = Custom { store: Some(storage.store()), ..Custom::default() };
    let host = Arc::new(joining(options.clone(), custom, node.clone(), |_| {})?);
    let page = flags
        .web
        .then(|| web::setup(host.clone(), storage.store(), flags.url.as_deref(), &options))
        .transpose()?;
    if let Some(node) = node {
        access.allow_nodes(node, host.for_guests());
    }
    let signals = signals::listen()?;
    if given.is_none() {
        warn(&format!("clients need {TOKEN_VARIABLE}={}", token.reveal()));
    }
    if !address.ip().is_loopback() {
        warn("other machines can reach this address, and nothing is encrypted; use a TLS proxy");
    }
    warn(&format!("listening on ws://{address}"));

    if let Some(setup) = page {
        web::serve_page(setup, &mut access, address, &options)?;
    }
    tokio::select! {
        ending = serve(host.clone(), listener, access, signals) => Ok(ending),
        () = host.rescue(|error| warn(&error.explained())) => Ok(Ending::Done),
    }
}

/// What this server is to the others on its database. In files there are none.
async fn node(storage: &Storage, url: Option<String>, bound: SocketAddr) -> Result<Option<Node>> {
    let Storage::Postgres(store) = storage else {
        let error = Error::new(Code::Config, "--advertise is for sessions on PostgreSQL");
        return url.map_or(Ok(None), |_| Err(error.hint("set store.url, or leave the flag out")));
    };
    if url.is_none() && bound.ip().is_unspecified() {
        let hint = format!("say where they can: --advertise ws://HOST:{}", bound.port());
        let message = format!("other nodes cannot dial {bound}");
        return Err(Error::new(Code::Config, message).hint(hint));
    }
    let node = Node::at(&url.unwrap_or_else(|| format!("ws://{bound}"))).map_err(|mut error| {
        error.message = format!("--advertise: {error}");
        error
    })?;
    // A wrong URL or password shows now, and not at the first client.
    store.abandoned().await?;
    Ok(Some(node))
}
