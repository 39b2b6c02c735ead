//! All that bingo takes from the process that runs it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{Plugin, SessionConfig};
use bingo_tools::McpServer;

use crate::Override;

/// Holds the token of a server. Like a key, it reaches no frame and no command.
pub(crate) const TOKEN_VARIABLE: &str = "BINGO_TOKEN";

/// Holds `store.url`, and so perhaps a password. It reaches no command.
pub(crate) const STORE_VARIABLE: &str = "BINGO_STORE_URL";

/// Environment variables by name.
pub type Environment = BTreeMap<String, String>;

/// All that bingo takes from its process. It has no `Debug`, since the environment holds keys.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Gives the keys and the config's place. Commands inherit it, but for bingo's own keys.
    pub env: Environment,
    /// Where relative paths start. It must be absolute.
    pub cwd: PathBuf,
    /// They rank above config files and the environment.
    pub overrides: Vec<Override>,
    /// Put in force in every session that is opened, and journaled with it. Its rules and folders
    /// add to a stored session's own.
    pub session: SessionConfig,
    /// Text that follows bingo's own system prompt.
    pub append_system_prompt: Option<String>,
    /// Files of `mcpServers` JSON. They rank above other files, and need no trust.
    pub mcp_configs: Vec<PathBuf>,
    /// Each replaces a configured server of its name. `${VAR}` in them stays as it is.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// Every question will be denied.
    pub(crate) is_unattended: bool,
    pub(crate) telemetry: Option<Arc<dyn Plugin>>,
}

impl Options {
    /// Leaves everything else to the config files.
    pub fn new(env: Environment, cwd: PathBuf) -> Self {
        Self {
            env,
            cwd,
            overrides: Vec::new(),
            session: SessionConfig::default(),
            append_system_prompt: None,
            mcp_configs: Vec::new(),
            mcp_servers: BTreeMap::new(),
            is_unattended: false,
            telemetry: None,
        }
    }
}
