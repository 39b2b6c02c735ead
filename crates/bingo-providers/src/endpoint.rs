//! Where a provider's requests go and what they carry, from its config and the environment.
//!
//! A value written in the user's table wins over the vendor's variable, which other programs
//! share. No error here quotes a key, a header's value or a URL.

use std::sync::Arc;

use bingo_sdk::secrets::Logins;
use bingo_sdk::{Code, Error, Result};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::config::{Cloud, ProviderConfig, Secret};
use crate::wire::Wire;
use crate::{Env, cloud};

/// Shorter keys are placeholders such as `x` or `ollama`. Masking those would garble text.
const SHORTEST_SECRET: usize = 8;

/// The names of the headers that carry a key.
pub(crate) type KeyStyle = &'static [&'static str];

pub(crate) const BEARER: KeyStyle = &["authorization"];

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
}

pub(crate) struct Credentials {
    pub(crate) key: Option<Key>,
    /// The variables that are searched for a key.
    pub(crate) variables: Vec<String>,
    /// Longest first, so that masking one cannot break up another.
    pub(crate) secrets: Vec<String>,
    /// Where the key came from, or else where it was looked for.
    pub(crate) source: String,
}

pub(crate) struct Key {
    text: String,
    bearer: bool,
}

/// One provider's settings in all the places that they can come from.
pub(crate) struct Sources<'a> {
    pub(crate) id: &'a str,
    pub(crate) preset: &'a ProviderConfig,
    pub(crate) user: &'a ProviderConfig,
    pub(crate) env: &'a Env,
    pub(crate) logins: Option<&'a Arc<dyn Logins>>,
}

impl Sources<'_> {
    pub(crate) fn wire(&self) -> Wire {
        self.pick(|table| &table.wire).copied().unwrap_or(Wire::Chat)
    }

    pub(crate) fn pick<T>(&self, field: impl Fn(&ProviderConfig) -> &Option<T>) -> Option<&T> {
        field(self.user).as_ref().or(field(self.preset).as_ref())
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn setting(&self, key: &str) -> String {
        format!("providers.{}.{key}", self.id)
    }

    /// The base URL, and the name of the setting that gave it.
    pub(crate) fn base_url(&self) -> Option<(&str, String)> {
        let from_variable = |table: &ProviderConfig| {
            let name = table.base_url_env.as_ref()?;
            Some((self.variable(name)?, name.clone()))
        };
        [self.user, self.preset].into_iter().find_map(|table| {
            let written = || Some((table.base_url.as_ref()?.0.trim(), self.setting("base_url")));
            from_variable(table).or_else(written)
        })
    }

    pub(crate) fn credentials(&self) -> Credentials {
        let user = self.user;
        let preset = self.preset;
        let names_its_own = user.api_key_env.is_some() || user.auth_token_env.is_some();
        let table = if names_its_own { user } else { preset };
        let searched = [(&table.api_key_env, false), (&table.auth_token_env, true)];
        let written = user.api_key.as_ref().map(|key| key.0.trim()).filter(|key| !key.is_empty());
        let found = written.map(|key| (key, false, self.setting("api_key"))).or_else(|| {
            searched.into_iter().find_map(|(name, bearer)| {
                Some((self.variable(name.as_ref()?)?, bearer, name.clone()?))
            })
        });

        let variables: Vec<String> = [user, preset]
            .into_iter()
            .flat_map(|table| [&table.api_key_env, &table.auth_token_env])
            .flatten()
            .cloned()
            .collect();
        let url = self.base_url().and_then(|(url, _)| Url::parse(url).ok());
        let mut secrets: Vec<String> = (variables.iter().filter_map(|name| self.variable(name)))
            .chain(written)
            .chain(url.as_ref().and_then(Url::password))
            .chain(user.headers.iter().filter_map(|(name, value)| credential_in(name, value)))
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .map(str::to_owned)
            .collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));

        let (key, source) = match found {
            Some((text, bearer, source)) => (Some(Key { text: text.into(), bearer }), source),
            None => (None, variables.first().cloned().unwrap_or_else(|| self.setting("api_key"))),
        };
        Credentials { key, variables, secrets, source }
    }

    pub(crate) fn may_lack_a_key(&self, credentials: &Credentials) -> bool {
        let home = self.preset.base_url.as_ref().map(|url| url.0.as_str());
        let optional = self.pick(|table| &table.key_optional) == Some(&true)
            && self.base_url().map(|(url, _)| url.trim_end_matches('/')) != home;
        credentials.variables.is_empty() || optional
    }

    pub(crate) fn endpoint(&self, credentials: &Credentials) -> Result<Endpoint> {
        Ok(Endpoint { url: self.url()?, headers: self.headers(credentials)? })
    }

    pub(crate) fn key_style(&self) -> KeyStyle {
        match (self.pick(|table| &table.cloud), self.wire()) {
            (Some(Cloud::Foundry), _) => &["x-api-key", "api-key"],
            (None, Wire::Anthropic) => &["x-api-key"],
            _ => BEARER,
        }
    }

    pub(crate) fn url(&self) -> Result<Url> {
        let (base, source) = match (self.base_url(), self.pick(|table| &table.cloud)) {
            (Some((base, source)), _) => (base.to_owned(), source),
            (None, Some(cloud)) => (
                cloud::address(*cloud, &|name| self.variable(name))?,
                format!("the address of {}", self.id),
            ),
            (None, None) => {
                let setting = self.user.base_url_env.clone().unwrap_or(self.setting("base_url"));
                return Err(Error::new(
                    Code::Config,
                    format!("the provider {} has no address", self.id),
                )
                .hint(format!("set {setting}")));
            }
        };
        let url = Url::parse(&base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| {
            Error::new(Code::Config, format!("{source} is not an http or https URL"))
                .hint("write it in full, like http://127.0.0.1:8080/v1")
        })?;
        let path = match self.pick(|table| &table.cloud) {
            Some(cloud) => {
                cloud::path(*cloud, self.wire(), url.path(), &|name| self.variable(name))?
            }
            None => self.wire().path(url.path()),
        };
        url.set_path(&path);
        Ok(url)
    }

    fn headers(&self, credentials: &Credentials) -> Result<HeaderMap> {
        // Every session keeps these for each provider, so they get no spare room.
        let mut headers = HeaderMap::with_capacity(3);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        if self.wire() == Wire::Anthropic && self.pick(|table| &table.cloud) != Some(&Cloud::Vertex)
        {
            // The version that compatible servers know too.
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        if let Some(Key { text, bearer }) = &credentials.key {
            let style = if *bearer { BEARER } else { self.key_style() };
            put_key(&mut headers, style, text, &credentials.source)?;
        }
        for (name, value) in self.preset.headers.iter().chain(&self.user.headers) {
            let setting = self.setting(&format!("headers.{name:?}"));
            let name = HeaderName::try_from(name).map_err(|_| {
                Error::new(Code::Config, format!("{setting} is not a header's name"))
                    .hint("use letters, digits and hyphens")
            })?;
            headers.insert(name, header_value(value.0.trim(), &setting)?);
        }
        Ok(headers)
    }
}

pub(crate) fn put_key(
    headers: &mut HeaderMap,
    style: KeyStyle,
    key: &str,
    source: &str,
) -> Result<()> {
    let value = if style == BEARER { format!("Bearer {key}") } else { key.into() };
    for name in style {
        headers.insert(*name, header_value(&value, source)?);
    }
    Ok(())
}

fn header_value(text: &str, source: &str) -> Result<HeaderValue> {
    let mut value =
        HeaderValue::from_str(text).ok().filter(|_| text.is_ascii()).ok_or_else(|| {
            Error::new(Code::Config, format!("{source} holds a character that no header can carry"))
                .hint("copy it again, without line breaks or typographic quotes")
        })?;
    value.set_sensitive(true);
    Ok(value)
}

/// The credential in a header whose name suggests one, without a scheme such as `Bearer`.
fn credential_in<'a>(name: &str, value: &'a Secret) -> Option<&'a str> {
    let name = name.to_ascii_lowercase();
    let suggests = ["auth", "cookie", "key", "secret", "token"].iter().any(|w| name.contains(w));
    value.0.split_whitespace().last().filter(|_| suggests)
}
