//! Model vendors' wires for bingo: Anthropic Messages, OpenAI Responses and Chat Completions.
//!
//! A provider is a wire plus data, from `presets.toml` or from the user's config. Nothing here
//! touches the network before the first request. The provider `script` needs no server.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod adaptation;
mod auth;
mod catalog;
mod chatgpt;
mod cloud;
mod config;
mod endpoint;
mod failure;
mod http;
mod local;
mod models;
mod price;
mod remote;
mod script;
mod search;
mod sse;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::LazyLock;

use bingo_sdk::models::{find as find_model, near_miss};
use bingo_sdk::secrets::Logins;
use bingo_sdk::{Blobs, Code, Error, Plugin, Provider, Result};
use serde_json::{Value, json};

use crate::auth::{Source, StoredKey};
use crate::catalog::Catalog;
pub use crate::catalog::{CATALOG_URL, catalog_from};
pub use crate::chatgpt::SignIn;
use crate::config::Cloud;
pub use crate::config::ProviderConfig;
use crate::endpoint::Sources;
pub use crate::http::{Clients, download};
use crate::models::Models;
use crate::remote::Remote;
use crate::script::ScriptFiles;
use crate::search::WebSearch;

type Env = BTreeMap<String, String>;

/// With keys for several presets, these come first. The rest follow by name.
const FAVOURED: [&str; 2] = ["anthropic", "openai"];

static UNSET: LazyLock<ProviderConfig> = LazyLock::new(ProviderConfig::default);

/// What providers keep beyond one session.
#[derive(Default)]
pub struct Stored {
    pub logins: Option<Arc<dyn Logins>>,
    /// The file of a catalogue that the user may have fetched.
    pub catalog: Option<PathBuf>,
    pub clients: Clients,
}

/// A model that the user can reach.
pub struct Listed {
    /// `PROVIDER/NAME`.
    pub model: String,
    pub window: Option<u64>,
    /// US dollars for a million tokens, in and out.
    pub price: Option<(f64, f64)>,
}

/// Every provider that a process can call: the presets, the user's own, and `script`.
pub struct Providers {
    /// In the order in which they are tried for a default model.
    remotes: Vec<Remote>,
    scripts: Arc<ScriptFiles>,
}

impl Providers {
    /// Lays the `[providers.NAME]` tables over the presets. `env` holds the keys, and a script's
    /// path starts from `cwd`. A missing key is no error until its provider is asked for a model.
    pub fn new(
        config: &BTreeMap<String, ProviderConfig>,
        env: &BTreeMap<String, String>,
        cwd: &Path,
        stored: Stored,
    ) -> Result<Self> {
        let presets = config::presets()?;
        let mut names: Vec<String> = presets.keys().cloned().collect();
        names.extend(config.keys().filter(|name| !presets.contains_key(*name)).cloned());
        names.sort_by_key(|name| {
            let chosen = config.get(name).is_some_and(|table| table.default_model.is_some());
            (!chosen, !FAVOURED.contains(&name.as_str()))
        });
        let catalog = Arc::new(Catalog::new(stored.catalog));

        let remote = |id: String| {
            let preset = presets.get(&id).unwrap_or(&UNSET);
            let user = config.get(&id).unwrap_or(&UNSET);
            let sources = Sources { id: &id, preset, user, env, logins: stored.logins.as_ref() };
            let other = sources.pick(|table| &table.models_of);
            let vendor = presets.get(other.unwrap_or(&id));
            if let (Some(other), None) = (other, vendor) {
                let message =
                    format!("providers.{id}.models_of is `{other:.40}`, which is no preset");
                return Err(Error::new(Code::Config, message).hint("name one, such as anthropic"));
            }
            let is_bedrock = sources.pick(|table| &table.cloud) == Some(&Cloud::Bedrock);
            let models = Models {
                catalog: catalog.clone(),
                vendor: (other.unwrap_or(&id).clone(), &vendor.unwrap_or(&UNSET).models),
                own: if other.is_some() { &preset.models } else { &UNSET.models },
                user: user.models.clone(),
                prefix: if is_bedrock { "anthropic." } else { "" },
                is_prepaid: sources.pick(|table| &table.issuer).is_some(),
            };
            Remote::new(&sources, models, stored.clients.clone())
        };
        let remotes = names.into_iter().map(remote).collect::<Result<_>>()?;
        Ok(Self { remotes, scripts: Arc::new(ScriptFiles::new(cwd)) })
    }

    pub fn all(&self) -> Vec<Arc<dyn Provider>> {
        let remotes = self.remotes.iter().map(|remote| Arc::new(remote.clone()) as _);
        remotes.chain([self.scripts.clone() as _]).collect()
    }

    /// The credentials that are set. Placeholders of under eight characters are left out.
    pub fn secrets(&self) -> Vec<String> {
        self.distinct(|remote| &remote.0.credentials.secrets)
    }

    /// The environment variables that may hold a key, set or not.
    pub fn key_variables(&self) -> Vec<String> {
        self.distinct(|remote| &remote.0.credentials.variables)
    }

    /// A provider, `base_url` or `api_key`, and the variable or setting that this is read from.
    pub fn sources(&self) -> impl Iterator<Item = [&str; 3]> {
        self.remotes.iter().flat_map(Remote::sources)
    }

    /// `PROVIDER/NAME` for when the user names no model.
    pub fn default_model(&self) -> Result<String> {
        self.remotes.iter().find_map(Remote::default_model).ok_or_else(|| {
            let hint = "run `bingo login`, set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name a \
                        model, such as `--model ollama/NAME` for a local one; `bingo demo` needs \
                        neither";
            let error = Error::new(Code::Config, "no model is chosen and no API key is set");
            error.needing_login().hint(hint)
        })
    }

    /// The `web_search` tool, for sessions whose model has one.
    pub fn web_search(&self, blobs: Arc<dyn Blobs>) -> Arc<dyn Plugin> {
        Arc::new(WebSearch { remotes: self.remotes.as_slice().into(), blobs })
    }

    /// `PROVIDER/NAME` for what the user typed, which may be a word such as `sonnet`.
    pub fn find(&self, typed: &str) -> Result<String> {
        if typed.contains('/') {
            return Ok(typed.into());
        }
        let known = Vec::from_iter(self.remotes.iter().flat_map(qualified_models));
        if known.is_empty() {
            self.default_model()?;
        }
        find_model(typed, &known)
    }

    /// A warning, if `model` is unknown and nearly the name of one that is known.
    pub fn doubt(&self, model: &str) -> Option<Error> {
        let (provider, name) = model.split_once('/')?;
        let known = qualified_models(self.remote(provider).ok()?);
        if known.iter().any(|it| it == model) {
            return None;
        }
        let near = match near_miss(model, &known) {
            Some(near) => near.to_owned(),
            None if name.chars().all(char::is_alphabetic) => {
                find_model(name, &known).ok().filter(|it| known.contains(it))?
            }
            None => return None,
        };
        let error =
            Error::new(Code::NotFound, format!("bingo does not know {model}, and will try it"));
        Some(error.hint(format!("did you mean {near}?")))
    }

    /// The models of the providers that lack no key, and of the local servers that answer.
    pub async fn list(&self) -> Vec<Listed> {
        let mut all = Vec::new();
        for remote @ Remote(service) in &self.remotes {
            let mut names = remote.known_models();
            if service.local.is_some()
                && let Some(endpoint) = service.authorized().await
            {
                names.extend(local::models(&endpoint).await);
            }
            for name in BTreeSet::from_iter(names) {
                let facts = service.models.find(&name);
                let window = if service.local.is_some() {
                    service.models.configured(&name).window
                } else {
                    facts.window
                };
                let price = facts.price.map(|price| price.listed());
                all.push(Listed {
                    model: format!("{}/{name}", service.id),
                    window: window.map(u64::from),
                    price,
                });
            }
        }
        all
    }

    fn remote(&self, id: &str) -> Result<&Remote> {
        self.remotes.iter().find(|it| it.id().eq_ignore_ascii_case(id.trim())).ok_or_else(|| {
            let ids = Vec::from_iter(self.remotes.iter().map(Remote::id)).join(", ");
            // What was typed may be a key.
            Error::new(Code::InvalidInput, "that is no provider").hint(format!("name one of {ids}"))
        })
    }

    /// The provider's name as the config spells it.
    pub fn id(&self, typed: &str) -> Result<&str> {
        self.remote(typed).map(Remote::id)
    }

    /// Whether the provider has a sign-in in the browser, in place of a key.
    pub fn signs_in(&self, id: &str) -> bool {
        self.remote(id).is_ok_and(|it| matches!(it.0.auth.source, Source::ChatGpt(_)))
    }

    pub fn sign_in(&self, id: &str, redirect: &str) -> Result<SignIn> {
        match &self.remote(id)?.0.auth.source {
            Source::ChatGpt(account) => account.begin(redirect),
            _ => Err(Error::new(Code::InvalidInput, format!("{id} takes a key"))),
        }
    }

    /// The login that holds `key` for the provider's present address.
    pub fn key_login(&self, id: &str, key: &str) -> Result<Value> {
        let endpoint = self.remote(id)?.0.endpoint.as_ref().map_err(Clone::clone)?;
        Ok(json!(StoredKey {
            key: key.into(),
            origin: endpoint.url.origin().ascii_serialization()
        }))
    }

    /// The variable or setting whose key is used in place of a stored one.
    pub fn overriding_key(&self, id: &str) -> Option<&str> {
        let credentials = &self.remote(id).ok()?.0.credentials;
        credentials.key.as_ref().map(|_| credentials.source.as_str())
    }

    fn distinct(&self, list: impl Fn(&Remote) -> &Vec<String>) -> Vec<String> {
        self.remotes.iter().flat_map(list).cloned().collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn qualified_models(remote: &Remote) -> Vec<String> {
    remote.known_models().iter().map(|name| format!("{}/{name}", remote.id())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn providers(config: &str, env: &[(&str, &str)]) -> Result<Providers> {
        let env = env.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
        Providers::new(&toml::from_str(config).unwrap(), &env, Path::new("."), Stored::default())
    }

    #[test]
    fn the_default_model_is_the_users_then_a_favoured_one_then_the_first_by_name() {
        let keys = ["XAI_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
        let keys = keys.map(|name| (name, "key"));
        let default = |config, env| providers(config, env).unwrap().default_model().unwrap();
        for (count, provider) in (1..).zip(["xai/", "gemini/", "openai/", "anthropic/"]) {
            assert!(default("", &keys[..count]).starts_with(provider));
        }
        assert_eq!(default("ollama.default_model = 'own'", &keys), "ollama/own");
    }

    #[test]
    fn a_credential_is_a_secret_wherever_it_is_written_but_a_placeholder_is_not() {
        let config = "[own]
            base_url = 'http://me:in-the-url@localhost/v1'
            api_key = 'in-the-table'
            headers = { X-Auth = 'Bearer in-a-header', X-Team = 'not-a-secret' }";
        let env = [("XAI_API_KEY", " in-a-variable\n"), ("OPENAI_API_KEY", "x")];
        let secrets = providers(config, &env).unwrap().secrets();
        assert_eq!(secrets, ["in-a-header", "in-a-variable", "in-the-table", "in-the-url"]);
    }

    #[test]
    fn a_misspelt_preset_is_an_error() {
        let error = providers("antropic.api_key = 'key'", &[]).err().unwrap();
        assert_eq!(error.message, "providers.antropic is not a preset and has no base_url");
    }
}
