//! What the HTTP clients of `fetch` and of MCP servers have in common.

use bingo_sdk::net::is_loopback;
use reqwest::{Client, ClientBuilder};
use url::Url;

/// A proxy would take `localhost` for itself, so a client for this machine uses none.
pub(crate) fn builder(is_local: bool) -> ClientBuilder {
    install_cryptography();
    let builder = Client::builder().user_agent(concat!("bingo/", env!("CARGO_PKG_VERSION")));
    if is_local { builder.no_proxy() } else { builder }
}

pub(crate) fn is_local(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback)
}

pub(crate) fn install_cryptography() {
    // This fails only if the process has chosen a provider already.
    #[allow(deprecated, reason = "ring lacks post-quantum keys, but is small to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
