//! What a `postgres://` URL says. No error here quotes it, since any part may be a password.

use std::error::Error as _;
use std::time::Duration;

use bingo_sdk::{Code, Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::tls::Tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone)]
pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: Tls,
    /// The hosts and ports, for messages.
    pub(super) place: String,
    pub(super) secrets: Vec<String>,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let is_ours =
            |scheme: &str| ["postgres", "postgresql"].contains(&&*scheme.to_ascii_lowercase());
        let Some((_, rest)) = url.trim().split_once("://").filter(|(scheme, _)| is_ours(scheme))
        else {
            return Err(wrong("it does not start with postgres://"));
        };
        let credentials = rest.rsplit_once('@').map_or("", |(credentials, _)| credentials);
        if credentials.contains(['@', '/', '?']) {
            return Err(wrong("it is unclear where its user and password end"));
        }
        let mut secrets = Vec::from_iter(credentials.split_once(':').map(|it| it.1.to_owned()));

        // The driver knows only some of libpq's TLS parameters, so it gets none of them.
        let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut tls, mut others) = (Tls::default(), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            if name == "password" {
                secrets.push(value.to_owned());
            }
            if !tls.set(name, &percent_decode_str(value).decode_utf8_lossy()).map_err(wrong)? {
                others.extend(for_the_driver(name, value).map_err(wrong)?);
            }
        }
        let parsed = format!("postgres://{base}?{}", others.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|error| match error.source() {
            // After a bare `&` in a password, the rest of it passes for a parameter's name.
            Some(cause) if !query.contains("password=") => wrong(&cause.to_string()),
            _ => wrong("it has an unknown or malformed parameter"),
        })?;
        tls.check().map_err(wrong)?;
        complete(&mut config)?;
        if config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_))) {
            tls.disable();
        }

        if let Some(password) = config.get_password() {
            secrets.push(String::from_utf8_lossy(password).into_owned());
            secrets.push(percent_encode(password, RESERVED).to_string());
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets.sort();
        secrets.dedup();
        Ok(Self { place: place(&config), config, tls, secrets })
    }
}

/// One of libpq's parameters as the driver spells it, or none if it asks for what holds anyway.
fn for_the_driver(name: &str, value: &str) -> Result<Option<String>, &'static str> {
    Ok(match (name, &*value.to_ascii_lowercase()) {
        ("gssencmode", "disable" | "prefer") | ("client_encoding", "utf8" | "utf-8" | "auto") => {
            None
        }
        ("gssencmode", _) => return Err("bingo has no GSSAPI, so gssencmode is disable or prefer"),
        ("client_encoding", _) => return Err("client_encoding must be UTF8"),
        ("keepalives_count", _) => Some(format!("keepalives_retries={value}")),
        ("target_session_attrs", "primary") => Some(format!("{name}=read-write")),
        _ => Some(format!("{name}={value}")),
    })
}

fn complete(config: &mut Config) -> Result<()> {
    if config.get_application_name().is_none() {
        config.application_name("bingo");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    // The driver starts no handshake without a host's name.
    if config.get_hosts().is_empty() {
        for name in Vec::from_iter(config.get_hostaddrs().iter().map(ToString::to_string)) {
            config.host(name);
        }
    }
    if config.get_hosts().is_empty() { Err(wrong("it names no host")) } else { Ok(()) }
}

fn place(config: &Config) -> String {
    let name = |host: &Host| match host {
        Host::Tcp(name) => name.clone(),
        Host::Unix(folder) => folder.display().to_string(),
    };
    let hosts = config.get_hosts().iter().map(name);
    let ports = config.get_ports().iter().cycle().chain([&5432].into_iter().cycle());
    let places = hosts.zip(ports).map(|(host, port)| format!("{host}:{port}"));
    Vec::from_iter(places).join(",")
}

fn wrong(why: &str) -> Error {
    Error::new(Code::Config, format!("`store.url` is not a PostgreSQL URL: {why}")).hint(
        "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, \
         with %40 for any other @, and %2F and %3F for a password's / and ?",
    )
}
