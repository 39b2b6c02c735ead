//! Where keys and tokens are kept between runs.

use async_trait::async_trait;
use serde_json::Value;

use crate::Result;

/// The user's stored logins, by name. Other processes may change them at any time.
#[async_trait]
pub trait Logins: Send + Sync {
    /// The login as it is now.
    fn get(&self, name: &str) -> Result<Option<Value>>;

    /// Replaces a login, or removes it.
    fn put(&self, name: &str, login: Option<Value>) -> Result<()>;

    /// Keeps other processes from a refresh until the guard is dropped. A refresh token works once.
    async fn lock(&self) -> Result<Box<dyn Send>>;

    /// Every key and token among them, for masking.
    fn secrets(&self) -> Vec<String>;
}
