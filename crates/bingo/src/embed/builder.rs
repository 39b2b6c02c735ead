//! Adding a program's own parts to bingo's.

use std::num::NonZeroUsize;
use std::sync::Arc;

use bingo_sdk::{Code, Error, Plugin, Provider, Result, SessionInfo, Store, Tool, async_trait};

use super::Bingo;
use crate::Options;
use crate::assembly::{self, Custom};

/// Made by [`Bingo::builder`].
///
/// Of two tools, providers or commands with one name, the program's wins over bingo's, and the
/// one added first over a later one.
#[must_use]
pub struct Builder {
    options: Options,
    pub(crate) custom: Custom,
    event_buffer_capacity: Option<usize>,
}

impl Builder {
    pub(super) fn new(options: Options) -> Self {
        Self { options, custom: Custom::default(), event_buffer_capacity: None }
    }

    /// Its calls pass the same gates as any other, which judge its [`Tool::effects`].
    pub fn tool(self, tool: impl Tool + 'static) -> Self {
        self.plugin(OneTool { name: tool.definition().name, tool: Arc::new(tool) })
    }

    /// If nothing names a model, sessions use the first of its [`Provider::known_models`].
    pub fn provider(mut self, provider: impl Provider + 'static) -> Self {
        self.custom.providers.push(Arc::new(provider));
        self
    }

    /// Adds its tools, gates, commands and instructions to every session.
    pub fn plugin(mut self, plugin: impl Plugin + 'static) -> Self {
        self.custom.plugins.push(Arc::new(plugin));
        self
    }

    /// Keeps journals and blobs there, and not in the data folder or at `store.url`.
    pub fn store(self, store: impl Store + 'static) -> Self {
        self.shared_store(Arc::new(store))
    }

    pub(crate) fn shared_store(mut self, store: Arc<dyn Store>) -> Self {
        self.custom.store = Some(store);
        self
    }

    /// Masks a credential of the program's in tool output, as bingo does its own keys.
    /// One of under 8 bytes counts as a placeholder, and is not masked.
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.custom.secrets.push(secret.into());
        self
    }

    /// Leaves out `bash`, `read` and bingo's other tools. The permission policy stays.
    pub fn without_standard_tools(mut self) -> Self {
        self.custom.without_standard_tools = true;
        self
    }

    /// Leaves out bingo's system prompt and `AGENTS.md`, for a [`Plugin::brief`] to stand in.
    pub fn without_instructions(mut self) -> Self {
        self.custom.without_instructions = true;
        self
    }

    /// How many frames a subscription holds before it ends with `lagged`. This overrides the
    /// config key of the same name, whose default is 512. With 0, [`Self::build`] fails.
    pub fn event_buffer_capacity(mut self, frames: usize) -> Self {
        self.event_buffer_capacity = Some(frames);
        self
    }

    /// Reads and checks the user's config. It writes nothing, and needs no runtime.
    pub fn build(mut self) -> Result<Bingo> {
        if let Some(frames) = self.event_buffer_capacity {
            let frames = NonZeroUsize::new(frames).ok_or_else(|| {
                Error::new(Code::Config, "event_buffer_capacity is 0, so no frame could arrive")
                    .hint("make it 1 or more, or leave it out")
            })?;
            self.custom.event_buffer_capacity = Some(frames);
        }
        // Nothing says which other processes share a store of the program's own.
        if self.custom.store.is_some() {
            return Ok(Bingo { host: Arc::new(assembly::kernel(self.options, self.custom)?) });
        }
        Ok(Bingo { host: Arc::new(crate::join::joining(self.options, self.custom, None, |_| {})?) })
    }
}

struct OneTool {
    name: String,
    tool: Arc<dyn Tool>,
}

#[async_trait]
impl Plugin for OneTool {
    fn name(&self) -> &str {
        &self.name
    }

    async fn tools(&self, _: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        vec![self.tool.clone()]
    }
}
