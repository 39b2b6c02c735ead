//! The description of a server, and the credentials in it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bingo_sdk::seconds;
use bingo_sdk::secrets::{Masker, credentials_in, credentials_named, is_distinctive, looks_random};
use serde::Deserialize;
use url::Url;

/// An MCP server: a `command` to start, or a `url` to reach. It has no `Debug`, for its tokens.
///
/// `bingo` exports it, so unlike the rest of `bingo-tools` it is a promise.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct McpServer {
    /// The program alone. No shell reads it.
    pub command: Option<String>,
    /// The program's arguments.
    pub args: Vec<String>,
    /// Added to the variables that the program inherits.
    pub env: BTreeMap<String, String>,
    /// Relative to the session's folder.
    pub cwd: Option<String>,
    /// The folder of the project whose config describes it, which `cwd` starts from instead.
    #[serde(skip)]
    #[doc(hidden)]
    pub base: Option<PathBuf>,
    /// The address of a server that speaks streamable HTTP.
    pub url: Option<String>,
    /// Sent with each request to `url`.
    pub headers: BTreeMap<String, String>,
    /// The OAuth client to sign in as, for a server that registers none by itself.
    pub oauth_client_id: Option<String>,
    /// The port on this machine that such a client is registered to come back to.
    pub oauth_port: Option<u16>,
    /// Whether the model searches for its tools. Without it, that depends on their size.
    pub on_demand: Option<bool>,
    /// Otherwise it is never started or reached.
    pub enabled: bool,
    /// Why it is not enabled, if that was not the user's choice.
    #[serde(skip)]
    #[doc(hidden)]
    pub left_out: Option<String>,
    /// The only tools to offer, as the server names them.
    pub tools: Option<Vec<String>>,
    /// Whether a tool that the server calls read-only counts as changing nothing.
    pub trust_read_only_hints: bool,
    /// How long after its start requests to the model still wait for it.
    #[serde(rename = "wait_s", deserialize_with = "seconds")]
    pub wait: Duration,
    /// Past this, a server that has not answered counts as failed.
    #[serde(rename = "start_timeout_s", deserialize_with = "seconds")]
    pub start_timeout: Duration,
    /// For one call.
    #[serde(rename = "timeout_s", deserialize_with = "seconds")]
    pub timeout: Duration,
}

impl Default for McpServer {
    fn default() -> Self {
        Self {
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            base: None,
            url: None,
            headers: BTreeMap::new(),
            oauth_client_id: None,
            oauth_port: None,
            on_demand: None,
            enabled: true,
            left_out: None,
            tools: None,
            trust_read_only_hints: false,
            wait: Duration::from_secs(10),
            start_timeout: Duration::from_secs(60),
            timeout: Duration::from_secs(300),
        }
    }
}

impl McpServer {
    /// A server that bingo starts, and talks to on its stdin and stdout.
    pub fn stdio(command: impl Into<String>, args: Vec<String>) -> Self {
        Self { command: Some(command.into()), args, ..Self::default() }
    }

    /// A server that bingo reaches over streamable HTTP.
    pub fn http(url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::default() }
    }

    /// What to mask. Not every value: masking `NODE_ENV=production` would maim each file read.
    #[doc(hidden)]
    pub fn secrets(&self) -> Vec<String> {
        let mut named: Vec<(String, String)> =
            self.env.clone().into_iter().chain(self.headers.clone()).collect();
        for (at, arg) in self.args.iter().enumerate().filter(|(_, arg)| arg.starts_with("--")) {
            let next = self.args.get(at + 1).filter(|next| !next.starts_with('-'));
            let flag = arg.split_once('=').or(next.map(|next| (arg.as_str(), next.as_str())));
            named.extend(flag.map(|(name, value)| (name.into(), value.into())));
        }
        let texts = self.url.iter().chain(&self.args).chain(self.env.values());
        for url in texts.filter_map(|text| Url::parse(text).ok()) {
            named.extend(url.password().map(|password| ("password".into(), password.into())));
            named.extend(url.query_pairs().into_owned());
            let segments = url.path_segments().into_iter().flatten();
            named.extend(segments.map(|segment| (String::new(), segment.into())));
        }
        let mut secrets = credentials_in(&self.env);
        for (name, value) in &named {
            secrets.extend(credentials_named(name, value));
            let words = value.split_whitespace().filter(|word| !word.starts_with('/'));
            secrets.extend(words.filter(|word| looks_random(word)).map(String::from));
        }
        // That also spares the `${NAME}` of a server that is left out, which `/mcp` has to show.
        secrets.retain(|secret| is_distinctive(secret));
        secrets
    }

    /// For text that the kernel does not mask, or that is cut short before it does.
    pub(super) fn masker(&self) -> impl Fn(&str) -> String + use<> {
        let masker = Masker::new(&self.secrets());
        move |text| {
            let mut text = text.to_owned();
            masker.mask(&mut text);
            text
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn credentials_are_secrets_and_ordinary_settings_are_not() {
        let server = McpServer::deserialize(json!({
            "args": ["--api-key", "in-a-flag", "--root", "some/folder", "pg://me:in-a-url@db/x"],
            "env": {"NODE_ENV": "production", "KEY_FILE": "/etc/a.pem", "GH_PAT": "by-its-name",
                    "X": "a1b2c3d4e5f6g7h8i9j0"},
            "headers": {"Authorization": "Bearer in-a-header", "X-Toolsets": "projects"},
            "url": "https://example.test/mcp?apiKey=in-a-query&mode=readonly",
        }));
        let mut secrets = server.unwrap().secrets();
        secrets.sort();
        secrets.dedup();
        let expected = "Bearer in-a-header,a1b2c3d4e5f6g7h8i9j0,by-its-name,in-a-flag,\
                        in-a-header,in-a-query,in-a-url";
        assert_eq!(secrets.join(","), expected);
    }
}
