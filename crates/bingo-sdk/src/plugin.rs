//! Plugins: everything that a session can do beyond talking to a model.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{Gate, Result, Section, SessionInfo, Tool};

/// A bundle of tools, gates and instructions. Implement only what it has.
#[async_trait]
pub trait Plugin: Send + Sync {
    fn name(&self) -> &str;

    /// Asked before each request. Giving other tools than last time costs the provider's cache.
    async fn tools(&self, _session: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        Vec::new()
    }

    fn gates(&self) -> Vec<Arc<dyn Gate>> {
        Vec::new()
    }

    /// What the model should know, asked before each request. The first answer goes into the
    /// system prompt; a section that differs later is sent as a note. An error fails the turn.
    async fn brief(&self, _session: &SessionInfo) -> Result<Vec<Section>> {
        Ok(Vec::new())
    }

    /// The user answered "always": keep these allow rules for later sessions.
    async fn remember(&self, _session: &SessionInfo, _rules: &[String]) -> Result<()> {
        Ok(())
    }
}
