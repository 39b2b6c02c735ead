//! A `[providers.NAME]` table. The presets are written in the same form.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU64;
use std::sync::LazyLock;

use bingo_sdk::{Code, Effort, Error, Result};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::price::Price;

const DEFAULT_WINDOW: u64 = 128_000;

/// Defines a provider, or overrides the fields of the preset with the same name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    pub(crate) wire: Option<Wire>,
    pub(crate) base_url: Option<Secret>,
    pub(crate) base_url_env: Option<String>,
    pub(crate) api_key: Option<Secret>,
    pub(crate) api_key_env: Option<String>,
    /// Holds a key that is sent as a bearer token on every wire.
    pub(crate) auth_token_env: Option<String>,
    /// A program and its arguments. It prints a bearer token, if no key is set.
    pub(crate) token_command: Option<Vec<String>>,
    /// The OpenID issuer of a sign-in with ChatGPT, which takes the place of a key.
    pub(crate) issuer: Option<String>,
    pub(crate) cloud: Option<Cloud>,
    pub(crate) server: Option<Server>,
    /// The preset whose models it serves.
    pub(crate) models_of: Option<String>,
    /// No key is needed, except at a preset's own address.
    pub(crate) key_optional: Option<bool>,
    pub(crate) headers: BTreeMap<String, Secret>,
    pub(crate) default_model: Option<String>,
    pub(crate) quirks: Option<Vec<Quirk>>,
    /// By name, or by the start of a name and `*`.
    pub(crate) models: BTreeMap<String, ModelConfig>,
}

/// Text that may be or hold a credential.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(transparent)]
pub(crate) struct Secret(pub(crate) String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// A cloud, which has its own addresses and credentials.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cloud {
    Bedrock,
    Vertex,
    Foundry,
    Azure,
}

/// A server that can be asked for its window.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Server {
    Ollama,
    Llamacpp,
}

/// A way in which a server differs from most.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Quirk {
    /// Its name for `max_tokens`.
    MaxCompletionTokens,
    NoStreamOptions,
    /// Wants `reasoning_content` on every assistant message, even if empty.
    AlwaysReasoningContent,
    NoReasoningReplay,
    /// Turns thinking on and off with `thinking.type`.
    ThinkingSwitch,
    /// Wants a thought signature on the first call of every round.
    SignedCalls,
    /// Takes only call ids of nine letters and digits.
    ShortCallIds,
    NoUserAfterTool,
    /// Takes no two user messages in a row.
    AlternatingRoles,
    /// `usage.cost` is the price in US dollars.
    ReportsCost,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ModelConfig {
    pub(crate) window: Option<NonZeroU64>,
    pub(crate) max_output: Option<NonZeroU64>,
    pub(crate) images: Option<bool>,
    pub(crate) thinking: Option<Thinking>,
    /// The levels that it takes. Any other becomes the nearest of these.
    pub(crate) efforts: Option<Vec<Level>>,
    /// The service can search the web for it.
    pub(crate) web_search: Option<bool>,
    /// It takes tools in the middle of a history, which keeps the cache.
    pub(crate) late_tools: Option<bool>,
    pub(crate) price: Option<Price>,
    /// Replaces or adds top-level fields of each request.
    pub(crate) extra_body: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Thinking {
    /// Nothing is said about thinking unless an effort is set.
    OnRequest,
    /// A summary of the thinking is always asked for.
    Always,
    /// An effort is sent as a number of tokens.
    Budget,
}

/// An effort, as its rank from least to most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Level(usize);

impl Level {
    pub(crate) fn of(effort: &Effort) -> Option<Self> {
        Effort::WORDS.iter().position(|word| *word == effort.as_str()).map(Self)
    }
}

impl<'de> Deserialize<'de> for Level {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let effort = String::deserialize(from)?.parse().map_err(D::Error::custom)?;
        Self::of(&effort).ok_or_else(|| D::Error::custom("not an effort"))
    }
}

impl ModelConfig {
    /// What a `models` table says of a model. The closer match wins.
    pub(crate) fn find(table: &BTreeMap<String, Self>, name: &str) -> Self {
        let mut families: Vec<_> = table
            .iter()
            .filter(|(key, _)| key.strip_suffix('*').is_some_and(|lead| name.starts_with(lead)))
            .collect();
        families.sort_by_key(|(key, _)| key.len());
        let matches = families.into_iter().map(|(_, model)| model).chain(table.get(name));
        matches.fold(Self::default(), |found, model| model.clone().over(found))
    }

    pub(crate) fn over(self, mut base: Self) -> Self {
        base.extra_body.extend(self.extra_body);
        Self {
            window: self.window.or(base.window),
            max_output: self.max_output.or(base.max_output),
            images: self.images.or(base.images),
            thinking: self.thinking.or(base.thinking),
            efforts: self.efforts.or(base.efforts),
            web_search: self.web_search.or(base.web_search),
            late_tools: self.late_tools.or(base.late_tools),
            price: self.price.or(base.price),
            extra_body: base.extra_body,
        }
    }

    pub(crate) fn window(&self) -> u64 {
        self.window.map_or(DEFAULT_WINDOW, NonZeroU64::get)
    }

    /// The effort to send for `wanted`: the nearest that the model takes, or the higher of two.
    pub(crate) fn effort(&self, wanted: Effort) -> Option<Effort> {
        let Some(levels) = &self.efforts else { return Some(wanted) };
        let Level(rank) = Level::of(&wanted)?;
        let nearest = levels.iter().min_by_key(|level| (level.0.abs_diff(rank), level.0 < rank))?;
        Effort::WORDS[nearest.0].parse().ok()
    }
}

pub(crate) fn presets() -> Result<&'static BTreeMap<String, ProviderConfig>> {
    #[derive(Deserialize)]
    struct File {
        providers: BTreeMap<String, ProviderConfig>,
    }

    static PRESETS: LazyLock<Result<File, toml::de::Error>> =
        LazyLock::new(|| toml::from_str(include_str!("presets.toml")));
    match &*PRESETS {
        Ok(file) => Ok(&file.providers),
        Err(error) => Err(Error::new(Code::Internal, format!("the presets are damaged: {error}"))),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Wire {
    Anthropic,
    Responses,
    Chat,
}
