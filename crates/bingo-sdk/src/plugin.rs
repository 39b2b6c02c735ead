//! Plugins: everything that a session can do beyond talking to a model.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    Command, Expansion, FileRecord, Gate, Result, Section, SessionInfo, SessionReader, Tool,
};

/// A bundle of tools, gates, commands and instructions. Implement only what it has.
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

    /// The commands that [`Self::expand`] knows.
    async fn commands(&self, _session: &SessionInfo) -> Vec<Command> {
        Vec::new()
    }

    /// What typed input stands for, if this plugin knows. The first plugin to answer decides, and
    /// an error rejects the input. It must change nothing, and later input waits for it.
    async fn expand(&self, _text: &str, _session: &dyn SessionReader) -> Result<Option<Expansion>> {
        Ok(None)
    }

    /// A rewind drops the calls that made these writes, oldest first. Undo them, and say what
    /// happened, a line each. After a crash it may be asked to undo the same ones again.
    async fn undo(&self, _writes: &[FileRecord], _session: &dyn SessionReader) -> Vec<String> {
        Vec::new()
    }

    /// The user answered "always": keep these allow rules for later sessions.
    async fn remember(&self, _session: &SessionInfo, _rules: &[String]) -> Result<()> {
        Ok(())
    }
}
