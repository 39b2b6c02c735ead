//! Signing in with ChatGPT, as OpenAI offers it to open-source apps: OpenID Connect with PKCE, in
//! which the first sign-in also registers the client.

mod id_token;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bingo_sdk::secrets::Logins;
use bingo_sdk::{Code, Error, ModelError, Result, Timestamp};
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;
use uuid::Uuid;

use crate::{failure, http};

const FIRST_CLIENT: &str = "dynamic_agent_client";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
const OTHER_SCOPES: &str = "openid profile email offline_access resource.invoke";
const REFRESH_EARLY_S: i64 = 120;
const REQUEST_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Account {
    name: String,
    issuer: String,
    resource: String,
    logins: Option<Arc<dyn Logins>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Login {
    issuer: String,
    resource: String,
    client_id: String,
    access_token: String,
    refresh_token: String,
    /// In seconds since 1970.
    expires_at: i64,
}

/// What outlasts a sign-out, so that the account sees one app on one machine.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registration {
    host_id: String,
    client_id: Option<String>,
}

#[derive(Deserialize)]
struct Tokens {
    access_token: String,
    refresh_token: Option<String>,
    id_token: Option<String>,
    expires_in: Option<i64>,
    scope: Option<String>,
}

impl Tokens {
    fn expires_at(&self) -> i64 {
        Timestamp::now().as_second().saturating_add(self.expires_in.unwrap_or(3600))
    }
}

/// A sign-in that waits for the browser.
pub struct SignIn {
    /// Where the user signs in.
    pub url: Url,
    account: Account,
    registration: Registration,
    redirect: String,
    state: String,
    nonce: String,
    verifier: String,
}

fn refused(why: &str) -> Error {
    Error::new(Code::Auth, format!("the sign-in failed: {}", failure::tidy(why, &[])))
}

fn random_word() -> Result<String> {
    let bytes = generate::<[u8; 32]>(&SystemRandom::new());
    let bytes = bytes.map_err(|_| Error::new(Code::Io, "the system gives no random numbers"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes.expose()))
}

impl Account {
    pub(crate) fn new(
        name: &str,
        issuer: &str,
        resource: &str,
        logins: Option<Arc<dyn Logins>>,
    ) -> Self {
        Self {
            name: name.into(),
            issuer: issuer.trim_end_matches('/').into(),
            resource: resource.into(),
            logins,
        }
    }

    fn logins(&self) -> Result<&dyn Logins> {
        self.logins.as_deref().ok_or_else(|| self.signed_out())
    }

    fn signed_out(&self) -> Error {
        let name = &self.name;
        Error::new(Code::Config, format!("{name} is not signed in"))
            .hint(format!("run `bingo login {name}`"))
            .needing_login()
    }

    /// A login that was stored for another issuer or resource counts as signed out.
    pub(crate) fn login(&self) -> Result<Login> {
        let login = self.logins()?.get(&self.name)?.and_then(|it| Login::deserialize(it).ok());
        login
            .filter(|it| it.issuer == self.issuer && it.resource == self.resource)
            .ok_or_else(|| self.signed_out())
    }

    fn url(&self, path: &str) -> Result<Url> {
        Url::parse(&format!("{}{path}", self.issuer)).map_err(|_| {
            Error::new(Code::Config, format!("providers.{}.issuer is not a URL", self.name))
        })
    }

    pub(crate) async fn access_token(&self) -> Result<String, ModelError> {
        let login = self.login()?;
        if is_fresh(&login) {
            return Ok(login.access_token);
        }
        // In its own task, since a refresh that is cut short loses the new refresh token.
        let refresh = tokio::spawn(self.clone().refresh());
        refresh.await.map_err(|error| Error::new(Code::Internal, error.to_string()))?
    }

    async fn refresh(self) -> Result<String, ModelError> {
        let _guard = self.logins()?.lock().await?;
        let mut login = self.login()?;
        if !is_fresh(&login) {
            let grant = [("grant_type", "refresh_token"), ("refresh_token", &login.refresh_token)];
            let tokens = self.tokens(&login.client_id, &grant).await?;
            login.expires_at = tokens.expires_at();
            login.access_token = tokens.access_token;
            login.refresh_token = tokens.refresh_token.unwrap_or(login.refresh_token);
            self.logins()?.put(&self.name, Some(json!(login)))?;
        }
        Ok(login.access_token)
    }

    async fn tokens(&self, client_id: &str, grant: &[(&str, &str)]) -> Result<Tokens, ModelError> {
        let form = [grant, &[("client_id", client_id), ("resource", &self.resource)]].concat();
        let url = self.url("/api/accounts/oauth/token")?;
        let body =
            http::exchange(&url, |client, url| client.post(url).form(&form).timeout(REQUEST_LIMIT))
                .await;
        let body = body.map_err(|mut failure| {
            let sent = Vec::from_iter(grant[1..].iter().map(|(_, value)| (*value).to_owned()));
            let words = failure::mask(&failure.error.message, &sent);
            failure.error = match failure.http_status {
                Some(400..=403) => {
                    Error::new(Code::Auth, format!("the login is expired or revoked: {words}"))
                }
                _ => Error::new(failure.error.code.clone(), words).hint("try again"),
            };
            failure
        })?;
        Ok(serde_json::from_slice(&body).map_err(|_| refused("the answer holds no token"))?)
    }

    fn registration_name(&self) -> String {
        format!("{}/registration", self.name)
    }

    pub(crate) fn begin(&self, redirect: &str) -> Result<SignIn> {
        let known = self.logins()?.get(&self.registration_name())?;
        let registration = match known.and_then(|it| Registration::deserialize(it).ok()) {
            Some(known) => known,
            None => Registration { host_id: Uuid::new_v4().urn().to_string(), client_id: None },
        };
        self.logins()?.put(&self.registration_name(), Some(json!(registration)))?;
        let state = random_word()?;
        let nonce = random_word()?;
        let verifier = random_word()?;
        let mut url = self.url("/api/accounts/authorize")?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", registration.client_id.as_deref().unwrap_or(FIRST_CLIENT)),
            ("ext_agent_host_id", &registration.host_id),
            ("redirect_uri", redirect),
            ("scope", &format!("{OTHER_SCOPES} {PLAN_SCOPE}")),
            ("resource", &self.resource),
            ("state", &state),
            ("nonce", &nonce),
            (
                "code_challenge",
                &BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())),
            ),
            ("code_challenge_method", "S256"),
        ]);
        if registration.client_id.is_none() {
            url.query_pairs_mut().append_pair("agent_name_hint", "bingo");
        }
        Ok(SignIn {
            url,
            account: self.clone(),
            registration,
            redirect: redirect.into(),
            state,
            nonce,
            verifier,
        })
    }
}

fn is_fresh(login: &Login) -> bool {
    login.expires_at - REFRESH_EARLY_S > Timestamp::now().as_second()
}

impl SignIn {
    /// Takes the address that the browser was sent to, stores the login, and names the account.
    pub async fn finish(self, callback: &Url) -> Result<String> {
        let Self { account, mut registration, .. } = self;
        let query: BTreeMap<_, _> = callback.query_pairs().into_owned().collect();
        if query.get("state") != Some(&self.state) {
            return Err(refused("the callback is for another sign-in"));
        }
        let code = query.get("code").ok_or_else(|| refused("the callback has no code"))?;
        let client_id = registration.client_id.take().or(query.get("client_id").cloned());
        let client_id = client_id.ok_or_else(|| refused("the callback has no client_id"))?;
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.redirect),
        ];
        let tokens = account.tokens(&client_id, &grant).await.map_err(|failure| failure.error)?;
        let token =
            tokens.id_token.as_deref().ok_or_else(|| refused("the answer has no ID token"))?;
        let email = id_token::validate(token, &account.issuer, &client_id, &self.nonce).await;
        let email = email.map_err(|why| refused(&format!("the ID token {why}")))?;
        registration.client_id = Some(client_id.clone());
        account.logins()?.put(&account.registration_name(), Some(json!(registration)))?;
        if tokens.scope.as_ref().is_some_and(|all| all.split(' ').all(|it| it != PLAN_SCOPE)) {
            return Err(
                refused("the use of the plan was not allowed").hint("sign in again, and allow it")
            );
        }
        let login = Login {
            issuer: account.issuer.clone(),
            resource: account.resource.clone(),
            client_id,
            expires_at: tokens.expires_at(),
            access_token: tokens.access_token,
            refresh_token: tokens.refresh_token.unwrap_or_default(),
        };
        let _guard = account.logins()?.lock().await?;
        account.logins()?.put(&account.name, Some(json!(login)))?;
        Ok(email)
    }
}
