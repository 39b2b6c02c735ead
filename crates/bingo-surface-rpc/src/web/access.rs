//! Who may use a server.

use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::header::UPGRADE;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bingo_sdk::{Code, Error, Host, Result};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio_tungstenite::tungstenite::http::header::{AUTHORIZATION, ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use tokio_tungstenite::tungstenite::http::{HeaderMap, Uri};

use super::heartbeat::Heartbeat;
use super::node::Node;

/// The secret that a server asks of its clients. It has no `Debug` and no `Display`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Token(String);

impl Token {
    pub fn random() -> Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes)
            .map_err(|error| Error::new(Code::Io, format!("cannot make a token: {error}")))?;
        Ok(Self(BASE64_URL_SAFE_NO_PAD.encode(bytes)))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub(super) fn is(&self, given: &[u8]) -> bool {
        given.ct_eq(self.0.as_bytes()).into()
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        // A shorter one could not be masked in frames either.
        if (8..=1024).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(Self(text.into()));
        }
        let message = "the token must be 8 to 1,024 ASCII characters, with no space";
        Err(Error::new(Code::Config, message).hint("make one: openssl rand -hex 32"))
    }
}

/// A token, the web pages that may use it, and the way in for other nodes.
pub struct Access {
    token: Token,
    origins: Vec<String>,
    nodes: Option<(Node, Arc<dyn Host>)>,
    pub(super) heartbeat: Heartbeat,
    page: Option<(Router, &'static str)>,
}

impl Access {
    pub fn new(token: Token) -> Self {
        Self {
            token,
            origins: Vec::new(),
            nodes: None,
            heartbeat: Heartbeat::default(),
            page: None,
        }
    }

    /// Has clients give this server up once it has been silent for about as long as `lease`.
    pub fn set_lease(&mut self, lease: Duration) {
        self.heartbeat = Heartbeat::for_lease(lease);
    }

    /// Lets in whoever dials as [`Node::dial`] of `own` does. They reach `host` alone.
    pub fn allow_nodes(&mut self, own: Node, host: Arc<dyn Host>) {
        self.nodes = Some((own, host));
    }

    /// Sends every plain HTTP request to `page`, and the WebSocket requests for `socket_path`.
    /// They are not checked here, so `page` must check them itself.
    pub fn serve_page(&mut self, page: Router, socket_path: &'static str) {
        self.page = Some((page, socket_path));
    }

    pub(super) fn page_for(&self, request: &Request) -> Option<Router> {
        let (page, socket_path) = self.page.as_ref()?;
        let is_upgrade = request.headers().contains_key(UPGRADE);
        let is_for_page = !is_upgrade || request.uri().path() == *socket_path;
        is_for_page.then(|| page.clone())
    }

    /// Lets pages of `origin`, such as `https://example.com`, connect.
    pub fn allow_origin(&mut self, origin: &str) -> Result<()> {
        self.origins.push(canonical(origin).ok_or_else(|| {
            Error::new(Code::Config, format!("{origin:.100} is not an origin"))
                .hint("give a scheme and a host, with no path: https://example.com")
        })?);
        Ok(())
    }

    /// Programs send no `Origin`, or else the address that they dialled.
    pub(super) fn admits_origin(&self, headers: &HeaderMap, own: SocketAddr) -> bool {
        let own = [format!("http://{own}"), format!("http://localhost:{}", own.port())];
        headers.get_all(ORIGIN).iter().all(|origin| {
            let origin = origin.to_str().ok().and_then(canonical);
            origin.is_some_and(|origin| self.origins.contains(&origin) || own.contains(&origin))
        })
    }

    pub(super) fn admits_token(&self, headers: &HeaderMap) -> bool {
        let bearer = credential(headers, "Bearer");
        // A browser can set no header but this one.
        let given = bearer.or_else(|| protocols(headers).find_map(|it| it.strip_prefix("bearer.")));
        given.is_some_and(|given| self.token.is(given.as_bytes()))
    }

    pub(super) fn admits_node(&self, headers: &HeaderMap) -> Option<&(Node, Arc<dyn Host>)> {
        self.nodes.as_ref().filter(|(own, _)| own.admits(headers))
    }
}

pub(super) fn credential<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credential) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| credential.trim())
}

pub(super) fn protocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|it| it.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(str::trim)
}

/// As a browser writes it.
fn canonical(origin: &str) -> Option<String> {
    let uri: Uri = origin.trim().to_ascii_lowercase().parse().ok()?;
    let (scheme, host) = (uri.scheme_str()?, uri.host()?);
    let origin = match (scheme, uri.port_u16()) {
        (_, None) | ("http", Some(80)) | ("https", Some(443)) => format!("{scheme}://{host}"),
        (_, Some(port)) => format!("{scheme}://{host}:{port}"),
    };
    (uri.path() == "/" && !host.contains('*')).then_some(origin)
}
