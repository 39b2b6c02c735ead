//! The `[chat]` tables of the config, and the channels that they describe.
//!
//! No error quotes a value that could be a secret, even one that was put under the wrong key.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{Code, Error, Mode, Result, Spec};
use serde::{Deserialize, Deserializer, de};
use url::Url;

use crate::Channel;
use crate::feishu::Feishu;
use crate::matrix::Matrix;
use crate::platform::Platform;
use crate::slack::Slack;
use crate::telegram::Telegram;

const IDLE: Duration = Duration::from_secs(300);

type Environment = BTreeMap<String, String>;

/// It has no `Debug`, since it holds tokens. A table may lack keys until [`Self::channels`], so
/// that one source of settings can complete another.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ChatConfig {
    telegram: Option<TokenTable>,
    matrix: Option<TokenTable>,
    slack: Option<SlackTable>,
    feishu: Option<FeishuTable>,
}

/// A channel's table: its own keys, and those that all have. Serde's `flatten` would let unknown
/// keys through.
macro_rules! table {
    ($name:ident: $($key:ident),*) => {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "a table")]
        struct $name {
            $(#[serde(deserialize_with = "text")] $key: Option<String>,)*
            #[serde(deserialize_with = "address")]
            api_url: Option<Url>,
            allow: Vec<UserId>,
            cwd: Option<PathBuf>,
            model: Option<String>,
            #[serde(deserialize_with = "mode")]
            mode: Option<Mode>,
            idle_timeout_s: Option<NonZeroU32>,
        }

        impl $name {
            fn channel(
                &self,
                name: &'static str,
                env: &Environment,
                cwd: &Path,
                platform: impl FnOnce(&Self) -> Result<Arc<dyn Platform>>,
            ) -> (&'static str, Result<Channel>) {
                let configured = self.cwd.as_ref().map(|it| folder(it, env, cwd));
                let spec = Spec {
                    cwd: configured.unwrap_or_else(|| cwd.to_owned()),
                    model: self.model.clone(),
                    mode: self.mode.clone(),
                    ..Spec::default()
                };
                let allow = self.allow.iter().map(UserId::text).collect();
                let idle_seconds = self.idle_timeout_s.map(|it| u64::from(it.get()));
                let idle = idle_seconds.map_or(IDLE, Duration::from_secs);
                (name, platform(self).map(|platform| Channel { name, platform, allow, spec, idle }))
            }
        }
    };
}

table!(TokenTable: token, token_env);
table!(SlackTable: token, token_env, app_token, app_token_env);
table!(FeishuTable: app_id, app_secret, app_secret_env);

impl TokenTable {
    fn token(&self) -> Secret<'_> {
        Secret { key: "token", value: &self.token, variable: &self.token_env }
    }
}

impl SlackTable {
    fn tokens(&self) -> [Secret<'_>; 2] {
        let bot = Secret { key: "token", value: &self.token, variable: &self.token_env };
        [bot, Secret { key: "app_token", value: &self.app_token, variable: &self.app_token_env }]
    }
}

impl FeishuTable {
    fn secret(&self) -> Secret<'_> {
        Secret { key: "app_secret", value: &self.app_secret, variable: &self.app_secret_env }
    }
}

impl ChatConfig {
    /// Each configured channel by name. One that is wrong does not stop the others.
    pub fn channels(&self, env: &Environment, cwd: &Path) -> Vec<(&'static str, Result<Channel>)> {
        let telegram = self.telegram.iter().map(|table| {
            table.channel("telegram", env, cwd, |it| {
                Ok(Arc::new(Telegram::new(it.api_url.clone(), it.token().read(env)?)?))
            })
        });
        let matrix = self.matrix.iter().map(|table| {
            table.channel("matrix", env, cwd, |it| {
                let hint = "set it to the homeserver, such as \"https://matrix.example.org\"";
                let url = it.api_url.clone().ok_or_else(|| missing("api_url").hint(hint))?;
                Ok(Arc::new(Matrix::new(url, it.token().read(env)?)?))
            })
        });
        let slack = self.slack.iter().map(|table| {
            table.channel("slack", env, cwd, |it| {
                let [bot, app] = it.tokens().map(|token| token.read(env));
                Ok(Arc::new(Slack::new(it.api_url.clone(), bot?, app?)?))
            })
        });
        let feishu = self.feishu.iter().map(|table| {
            table.channel("feishu", env, cwd, |it| {
                let hint = "copy it from the app's credentials page";
                let id = it.app_id.clone().ok_or_else(|| missing("app_id").hint(hint))?;
                Ok(Arc::new(Feishu::new(it.api_url.clone(), id, it.secret().read(env)?)?))
            })
        });
        telegram.chain(matrix).chain(slack).chain(feishu).collect()
    }

    /// The values to mask in frames.
    pub fn secrets(&self, env: &Environment) -> Vec<String> {
        self.all().flat_map(|it| it.value.clone().into_iter().chain(it.in_variable(env))).collect()
    }

    /// The variables to keep from tools.
    pub fn secret_variables(&self) -> impl Iterator<Item = &String> {
        self.all().flat_map(|secret| secret.variable)
    }

    fn all(&self) -> impl Iterator<Item = Secret<'_>> {
        (self.telegram.iter().chain(&self.matrix).map(TokenTable::token))
            .chain(self.slack.iter().flat_map(SlackTable::tokens))
            .chain(self.feishu.iter().map(FeishuTable::secret))
    }
}

/// Given as `KEY`, or in the variable that `KEY_env` names.
struct Secret<'a> {
    key: &'static str,
    value: &'a Option<String>,
    variable: &'a Option<String>,
}

impl Secret<'_> {
    fn in_variable(&self, env: &Environment) -> Option<String> {
        trimmed(env.get(self.variable.as_ref()?)?)
    }

    fn read(&self, env: &Environment) -> Result<String> {
        let key = self.key;
        match (self.value, self.variable) {
            (Some(value), None) => Ok(value.clone()),
            (None, Some(name)) => self.in_variable(env).ok_or_else(|| {
                // Anything but a conventional name may be the secret itself.
                let usual = name.bytes().all(|it| matches!(it, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
                let name = if usual { name.clone() } else { format!("that {key}_env names") };
                Error::new(Code::Config, format!("the variable {name} is not set, or is empty"))
                    .hint(format!("export it, or give the value itself as {key}"))
            }),
            (None, None) => Err(missing(key)
                .hint(format!("set it, or set {key}_env to the name of a variable that holds it"))),
            (Some(_), Some(_)) => {
                let message = format!("{key} and {key}_env are both set");
                Err(Error::new(Code::Config, message).hint("remove one of them"))
            }
        }
    }
}

fn folder(path: &Path, env: &Environment, cwd: &Path) -> PathBuf {
    match (path.strip_prefix("~"), env.get("HOME")) {
        (Ok(rest), Some(home)) => Path::new(home).join(rest),
        _ => cwd.join(path),
    }
}

fn missing(key: &str) -> Error {
    Error::new(Code::Config, format!("{key} is missing"))
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a user id, as a string or a whole number")]
enum UserId {
    Text(String),
    Number(i64),
}

impl UserId {
    fn text(&self) -> String {
        match self {
            Self::Text(id) => id.trim().to_owned(),
            Self::Number(id) => id.to_string(),
        }
    }
}

fn trimmed(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn text<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(from).map_err(|_| de::Error::custom("expected a string"))?;
    Ok(trimmed(&text))
}

fn address<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Url>, D::Error> {
    let url = text(from)?.and_then(|text| Url::parse(&text).ok());
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(Some).ok_or_else(|| de::Error::custom("expected an https:// or http:// address"))
}

/// A journal may hold a mode of a later version, but in a config it is a mistake.
fn mode<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Mode>, D::Error> {
    String::deserialize(from)?.parse().map(Some).map_err(de::Error::custom)
}
