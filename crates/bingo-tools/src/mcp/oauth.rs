//! Signing in to a server with OAuth. rmcp does the protocol, and the tokens are among the user's
//! logins.

use std::sync::Arc;

use bingo_sdk::secrets::Logins;
use bingo_sdk::{BlobId, Code, Error, Result, async_trait};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
    CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde_json::json;
use url::Url;

use super::McpServer;
use crate::http;

/// A login belongs to an address and not to a name, which a project could give to another server.
pub fn login_name(url: &str) -> String {
    let Ok(url) = Url::parse(url) else { return "mcp".into() };
    // A query may name a tenant, or hold a key.
    let query = url.query().map(|query| format!(" {}", BlobId::of(query.as_bytes())));
    format!("mcp {}{}{}", url.origin().ascii_serialization(), url.path(), query.unwrap_or_default())
}

struct Store {
    logins: Arc<dyn Logins>,
    name: String,
}

fn store_error(error: Error) -> AuthError {
    AuthError::CredentialStoreError(error.explained())
}

#[async_trait]
impl CredentialStore for Store {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let login = self.logins.get(&self.name).map_err(store_error)?;
        Ok(login.and_then(|login| serde_json::from_value(login).ok()))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        if credentials.token_response.is_none() {
            return self.clear().await;
        }
        self.logins.put(&self.name, Some(json!(credentials))).map_err(store_error)
    }

    /// rmcp gives a login up when it does not find its issuer, as during an outage. It sends no
    /// token then, so the login can stay until the user replaces it.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        Ok(Some(CredentialRefreshGuard::new(self.logins.lock().await.map_err(store_error)?)))
    }
}

async fn manager(url: &str, logins: &Arc<dyn Logins>) -> Result<AuthorizationManager, AuthError> {
    http::install_cryptography();
    // A company's own identity provider often has a private address.
    let mut manager = AuthorizationManager::new_allowing_private_addresses(url).await?;
    manager.set_credential_store(Store { logins: logins.clone(), name: login_name(url) });
    Ok(manager)
}

/// What sends and renews the token, if the user has signed in to this address.
pub(super) async fn signed_in(
    url: &str,
    logins: &Arc<dyn Logins>,
) -> Result<Option<AuthorizationManager>, String> {
    if logins.get(&login_name(url)).map_err(|error| error.explained())?.is_none() {
        return Ok(None);
    }
    let restored = async {
        let mut manager = manager(url, logins).await?;
        Ok(manager.initialize_from_store().await?.then_some(manager))
    };
    restored.await.map_err(|error: AuthError| format!("its login cannot be used: {error}"))
}

/// A sign-in that waits for the browser.
pub struct McpSignIn {
    session: AuthorizationSession,
    server: McpServer,
}

fn failed(server: &McpServer, error: &AuthError) -> Error {
    Error::new(
        Code::Auth,
        format!("the sign-in failed: {:.500}", server.masker()(&error.to_string())),
    )
}

impl McpSignIn {
    pub async fn begin(
        server: McpServer,
        logins: &Arc<dyn Logins>,
        redirect: &str,
    ) -> Result<Self> {
        let url = server.url.as_deref().ok_or_else(|| {
            Error::new(Code::InvalidInput, "only a server with a url has a login")
                .hint("give this one its token in `env`")
        })?;
        let begun = async {
            let mut manager = manager(url, logins).await?;
            manager.set_metadata(manager.resolve_metadata().await?.metadata);
            let mut request = AuthorizationRequest::new(redirect).with_client_name("bingo");
            match &server.oauth_client_id {
                Some(id) if id.starts_with("https://") => {
                    request.client_metadata_url = Some(id.clone())
                }
                id => request.client_id.clone_from(id),
            }
            AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)
        };
        let hint = "if the server registers no clients, set its `oauth_client_id`";
        let session = begun.await.map_err(|error| failed(&server, &error).hint(hint))?;
        Ok(Self { session, server })
    }

    /// Where the user signs in.
    pub fn url(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Takes the address that the browser was sent to, and stores the login.
    pub async fn finish(self, callback: &Url) -> Result<()> {
        let tokens = self.session.handle_callback_url(callback.as_str()).await;
        tokens.map(drop).map_err(|error| failed(&self.server, &error).hint("sign in again"))
    }
}
