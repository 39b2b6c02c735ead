//! The hosts that confined commands may reach.

use std::net::SocketAddr;
use std::sync::Arc;

use bingo_sandbox::proxy::is_private;
use bingo_sdk::Effect;

use crate::policy::access::Access;

/// An install needs several of these, so they are asked about as one.
const REGISTRIES: &[&str] = &[
    "crates.io",
    "index.crates.io",
    "static.crates.io",
    "pypi.org",
    "files.pythonhosted.org",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "proxy.golang.org",
    "sum.golang.org",
    "repo.maven.apache.org",
    "repo1.maven.org",
    "rubygems.org",
    "index.rubygems.org",
];

pub(crate) struct Hosts(pub(super) Arc<Access>);

impl Hosts {
    /// None if no rule says.
    pub(crate) fn verdict(&self, host: &str, port: u16) -> Option<bool> {
        // Anything else could be a wildcard in the rule that is offered for it.
        let is_a_host = host.chars().all(|it| it.is_ascii_alphanumeric() || "-_.:".contains(it));
        let effect = Self::effect(host, port);
        let is_denied =
            self.0.deny.iter().any(|rule| rule.names_host(host, port) || rule.matches(&effect));
        if is_denied || !is_a_host || host.is_empty() {
            return Some(false);
        }
        self.0.allow.iter().any(|rule| rule.names_host(host, port)).then_some(true)
    }

    pub(crate) fn effect(host: &str, port: u16) -> Effect {
        Effect::Fetch { url: format!("https://{}/", address(host, port)) }
    }

    /// Why a person is asked, and the rules that would allow it.
    pub(crate) fn question(host: &str, port: u16) -> (String, Vec<String>) {
        if REGISTRIES.contains(&host) {
            let rules = REGISTRIES.iter().map(|it| format!("net({it})")).collect();
            return (format!("it connects to {host}, one of the common package registries"), rules);
        }
        match host.parse() {
            Ok(ip) if is_private(ip) => {
                let address = address(host, port);
                (
                    format!("it connects to {address}, on this machine or its network"),
                    vec![format!("net({address})")],
                )
            }
            Ok(_) if host.contains(':') => {
                (format!("it connects to {host}"), vec![format!("net([{host}])")])
            }
            _ => (format!("it connects to {host}"), vec![format!("net({host})")]),
        }
    }
}

fn address(host: &str, port: u16) -> String {
    host.parse()
        .map_or_else(|_| format!("{host}:{port}"), |ip| SocketAddr::new(ip, port).to_string())
}
