//! Reaching a server, on either transport.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bingo_sdk::secrets::Logins;
use futures::FutureExt;
use futures::future::BoxFuture;
use rmcp::RoleClient;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::transport::{StreamableHttpClientTransport, Transport};

use super::elicitation::Handler;
use super::inbox::{Inbox, Sorted};
use super::stdio::Process;
use super::{McpServer, http, oauth, stdio};

pub(super) const MOST_MESSAGE_BYTES: usize = 16 << 20;

/// Dropping it closes the connection.
pub(super) type Client = RunningService<RoleClient, Handler>;

pub(super) type Handshake = BoxFuture<'static, Result<Client, String>>;

/// What every server of a session is reached with.
pub(super) struct Means {
    /// All that a stdio server inherits.
    pub(super) env: BTreeMap<String, String>,
    pub(super) logins: Option<Arc<dyn Logins>>,
}

/// Starts the server without waiting for it: the [`Handshake`] does that. With `discovers`, the
/// handshake is `server/discover`, as in the revision of 2026-07-28, and otherwise `initialize`.
pub(super) fn open(
    spec: &McpServer,
    means: &Means,
    cwd: &Path,
    inbox: Arc<Inbox>,
    discovers: bool,
) -> Result<(Option<Process>, Handshake), String> {
    match (&spec.command, spec.url.clone()) {
        (Some(program), None) => {
            let cwd = cwd.join(spec.cwd.as_deref().unwrap_or_default());
            if !cwd.is_dir() {
                return Err(format!("its cwd {} is not a folder", cwd.display()));
            }
            let (process, transport) = stdio::spawn(program, spec, &means.env, &cwd, inbox.clone())
                .map_err(|error| cannot_run(program, &error))?;
            let handshake = greet(Sorted { transport, inbox, is_http: false }, discovers);
            Ok((Some(process), handshake.boxed()))
        }
        (None, Some(url)) => {
            let has_token =
                spec.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
            let logins = means.logins.clone().filter(|_| !has_token);
            Ok((None, reach(url, spec.headers.clone(), logins, inbox, discovers).boxed()))
        }
        _ => Err("it needs either a command or a url".into()),
    }
}

async fn reach(
    url: String,
    headers: BTreeMap<String, String>,
    logins: Option<Arc<dyn Logins>>,
    inbox: Arc<Inbox>,
    discovers: bool,
) -> Result<Client, String> {
    let (client, config) = http::prepare(&url, &headers).await?;
    if let Some(logins) = &logins
        && let Some(manager) = oauth::signed_in(&url, logins).await?
    {
        let transport =
            StreamableHttpClientTransport::with_client(AuthClient::new(client, manager), config);
        return greet(Sorted { transport, inbox, is_http: true }, discovers).await;
    }
    let transport = StreamableHttpClientTransport::with_client(client, config);
    greet(Sorted { transport, inbox, is_http: true }, discovers).await
}

/// A whole command line may hold a token, so only its first word is quoted.
fn cannot_run(command: &str, error: &std::io::Error) -> String {
    match command.split_once(|c: char| c == '=' || c.is_whitespace()) {
        None => format!("cannot run `{command}`: {error}"),
        Some((start, _)) => format!(
            "cannot run `{start}…`: {error}; `command` is the program alone, without args or env"
        ),
    }
}

async fn greet(
    transport: Sorted<impl Transport<RoleClient> + 'static>,
    discovers: bool,
) -> Result<Client, String> {
    let inbox = transport.inbox.clone();
    let lifecycle = if discovers {
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] }
    } else {
        ClientLifecycleMode::Initialize
    };
    Handler(inbox.clone()).serve_with_lifecycle(transport, lifecycle).await.map_err(|error| {
        let why = match &error {
            ClientInitializeError::TransportError { error, .. } => cause(error),
            error => cause(error),
        };
        let is_refusal =
            matches!(error, ClientInitializeError::JsonRpcError(_)) || why.contains("HTTP 400");
        inbox.refused_greeting.fetch_or(is_refusal, Relaxed);
        why
    })
}

/// The innermost error. Those around it name Rust types, or an address that may hold a token.
pub(super) fn cause(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => cause(error),
        Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
            "it wants a login: run `bingo mcp login` with its name, or put a valid token \
             in its headers"
                .into()
        }
        _ => match (error.source(), error.downcast_ref().and_then(reqwest::Error::status)) {
            (Some(inner), _) => cause(inner),
            (None, Some(status)) => format!("HTTP {status}"),
            (None, None) => error.to_string(),
        },
    }
}
