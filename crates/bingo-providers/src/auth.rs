//! The credentials that are not fixed when bingo starts: stored logins, and those of clouds.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bingo_sdk::secrets::Logins;
use bingo_sdk::{Code, Error, ModelError, Result};
use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use url::Url;

use crate::Env;
use crate::chatgpt::Account;
use crate::cloud::Signer;
use crate::config::Cloud;
use crate::endpoint::{BEARER, Credentials, KeyStyle, Sources, put_key};

/// How long a command's token is reused. Such programs renew theirs minutes before it expires.
const TOKEN_LIFE: Duration = Duration::from_secs(120);
const COMMAND_LIMIT: Duration = Duration::from_secs(60);

pub(crate) struct Auth {
    pub(crate) source: Source,
    /// What to do when the service refuses the credentials.
    advice: String,
}

pub(crate) enum Source {
    /// The endpoint's headers have the key, or none is needed.
    Fixed,
    Stored(Stored),
    ChatGpt(Box<Account>),
    Cloud(Box<Signer>),
    Command(TokenCommand),
}

/// A key that `bingo login` has stored. It is read for each request, so a new one counts at once.
pub(crate) struct Stored {
    logins: Option<Arc<dyn Logins>>,
    name: String,
    origin: String,
    style: KeyStyle,
    /// What to say without one.
    missing: Error,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredKey {
    pub(crate) key: String,
    /// The only server that it is sent to.
    pub(crate) origin: String,
}

pub(crate) struct TokenCommand {
    argv: Vec<String>,
    env: Env,
    last: Mutex<Option<(Instant, String)>>,
}

impl Auth {
    pub(crate) fn new(sources: &Sources<'_>, credentials: &Credentials) -> Self {
        let id = sources.id;
        let variable = &credentials.source;
        let logins = sources.logins.cloned();
        let url = sources.url().ok();
        let with = |source, advice: String| Self { source, advice };
        let sign_in = format!("sign in again: bingo login {id}");
        if let Some(issuer) = sources.pick(|table| &table.issuer) {
            let resource = sources.base_url().map_or("", |(url, _)| url.trim_end_matches('/'));
            return with(
                Source::ChatGpt(Account::new(id, issuer, resource, logins).into()),
                sign_in,
            );
        }
        let fixed = with(Source::Fixed, format!("check the key in {variable}"));
        if credentials.key.is_some() {
            return fixed;
        }
        let hint = format!("set {variable}, run `bingo login {id}`, or choose another --model");
        let stored = Stored {
            logins,
            name: id.into(),
            origin: url.map(|url| url.origin().ascii_serialization()).unwrap_or_default(),
            style: sources.key_style(),
            missing: Error::new(Code::Config, format!("{id} has no API key"))
                .hint(hint)
                .needing_login(),
        };
        let cloud = sources.pick(|it| &it.cloud);
        let command = sources.pick(|it| &it.token_command);
        let has_other_ways =
            cloud.is_some() || command.is_some() || sources.may_lack_a_key(credentials);
        match (cloud, command) {
            _ if !has_other_ways || stored.key().is_ok() => with(Source::Stored(stored), sign_in),
            (_, Some(argv)) => {
                let program = argv.first().map_or("", String::as_str);
                let advice = format!("sign in with `{program}`, or set {variable}");
                let command = TokenCommand {
                    argv: argv.clone(),
                    env: sources.env.clone(),
                    last: Mutex::default(),
                };
                with(Source::Command(command), advice)
            }
            (Some(cloud @ Cloud::Bedrock), _) => with(
                Source::Cloud(Signer::new(*cloud, sources.env).into()),
                format!("check your AWS credentials, run `aws sso login`, or set {variable}"),
            ),
            (Some(cloud @ Cloud::Vertex), _) => {
                let advice = "run `gcloud auth application-default login`, or set \
                              GOOGLE_APPLICATION_CREDENTIALS";
                with(Source::Cloud(Signer::new(*cloud, sources.env).into()), advice.into())
            }
            _ => fixed,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match &self.source {
            Source::Stored(stored) => stored.key().map(drop),
            Source::ChatGpt(account) => account.login().map(drop),
            _ => Ok(()),
        }
    }

    pub(crate) fn is_present(&self) -> bool {
        self.check().is_ok()
    }

    pub(crate) fn advice(&self) -> &str {
        &self.advice
    }

    /// Adds the credentials to a request, and gives those that an error must not show.
    pub(crate) async fn authorize(
        &self,
        url: &Url,
        body: &[u8],
        headers: &mut HeaderMap,
    ) -> Result<Vec<String>, ModelError> {
        let (style, key) = match &self.source {
            Source::Fixed => return Ok(Vec::new()),
            Source::Cloud(signer) => return Ok(signer.sign(url, body, headers).await?),
            Source::Stored(stored) => (stored.style, stored.key()?),
            Source::ChatGpt(account) => (BEARER, account.access_token().await?),
            Source::Command(command) => (BEARER, command.token().await?),
        };
        put_key(headers, style, &key, "the login")?;
        Ok(vec![key])
    }
}

impl Stored {
    fn key(&self) -> Result<String> {
        let login = self.logins.as_ref().map(|it| it.get(&self.name)).transpose()?.flatten();
        match login.and_then(|login| StoredKey::deserialize(login).ok()) {
            Some(StoredKey { key, origin }) if origin == self.origin => Ok(key),
            Some(StoredKey { origin, .. }) => {
                let mut error = self.missing.clone();
                error.message +=
                    &format!(" for {}, and the stored one is for {origin}", self.origin);
                Err(error)
            }
            None => Err(self.missing.clone()),
        }
    }
}

impl TokenCommand {
    async fn token(&self) -> Result<String> {
        let mut last = self.last.lock().await;
        if let Some((_, token)) = last.as_ref().filter(|(at, _)| at.elapsed() < TOKEN_LIFE) {
            return Ok(token.clone());
        }
        let (program, arguments) = self.argv.split_first().map_or(("", &[][..]), |(a, b)| (a, b));
        let failed = |why: &dyn std::fmt::Display| {
            Error::new(Code::Auth, format!("`{program}` gave no token: {why}"))
        };
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).env_clear().envs(&self.env).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(COMMAND_LIMIT, command.output()).await;
        let output = output.map_err(|error| failed(&error))?.map_err(|error| failed(&error))?;
        let token = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        if !output.status.success() || token.is_empty() {
            return Err(failed(&String::from_utf8_lossy(&output.stderr)));
        }
        *last = Some((Instant::now(), token.clone()));
        Ok(token)
    }
}
