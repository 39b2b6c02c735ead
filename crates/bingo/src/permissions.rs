//! The permission policy as a plugin, with a place to keep what the user always allows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::{Code, Error, Gate, Mode, Plugin, Result, SessionConfig, SessionInfo, async_trait};
use bingo_tools::{Hidden, Policy};

use crate::config::edit;
use crate::instructions::Withheld;

pub(crate) fn withheld(policy: &Policy, cwd: &Path, settings: &SessionConfig) -> Withheld {
    // Even `bypass` lets through only what somebody asked for.
    let hidden =
        policy.withholds(cwd, &SessionConfig { mode: Some(Mode::Ask), ..settings.clone() });
    Arc::new(move |path| {
        hidden(path).map(|why| match why {
            Hidden::Denied => "a deny rule forbids reading it",
            Hidden::Secret => "it is a file that may hold secrets",
        })
    })
}

pub(crate) struct Permissions {
    pub(crate) policy: Arc<Policy>,
    pub(crate) user_config: PathBuf,
}

#[async_trait]
impl Plugin for Permissions {
    fn name(&self) -> &str {
        "permissions"
    }

    fn gates(&self) -> Vec<Arc<dyn Gate>> {
        vec![self.policy.clone()]
    }

    /// Kept for the session's folder and not the project's root: paths in a rule start there.
    async fn remember(&self, session: &SessionInfo, rules: &[String]) -> Result<()> {
        let (file, folder, rules) = (self.user_config.clone(), session.cwd.clone(), rules.to_vec());
        let saved = tokio::task::spawn_blocking(move || edit::allow(&file, &folder, &rules)).await;
        saved.map_err(|error| Error::new(Code::Internal, error.to_string()))?
    }
}
