//! A scratch project in which tests call the tools as the kernel would.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::testing::FakeToolContext;
use bingo_sdk::{Effect, Part, Plugin, Tool, ToolResult};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Policy, Tools, ToolsConfig};

pub(crate) struct Project {
    pub(crate) context: FakeToolContext,
    pub(crate) tools: Tools,
    _folder: TempDir,
}

impl Project {
    pub(crate) fn new() -> Self {
        Self::with(ToolsConfig::default())
    }

    pub(crate) fn with(config: ToolsConfig) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let env = BTreeMap::from([
            ("HOME".into(), root.join("home").display().to_string()),
            ("PATH".into(), "/usr/bin:/bin".into()),
        ]);
        let policy = Policy::new(Vec::new(), Vec::new(), Some(root.join("home")));
        let tools = Tools::new(config, env.clone(), Arc::new(policy.with_env(env)));
        Self { context: FakeToolContext::new(root), tools, _folder: folder }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.context.session.cwd.join(name)
    }

    pub(crate) fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn content(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn make_fifo(&self, name: &str) {
        let status = std::process::Command::new("mkfifo").arg(self.path(name)).status();
        assert!(status.unwrap().success());
    }

    pub(crate) async fn tool(&self, name: &str) -> Arc<dyn Tool> {
        let tools = self.tools.tools(&self.context.session).await;
        tools.into_iter().find(|tool| tool.definition().name == name).unwrap()
    }

    pub(crate) async fn effects(&self, tool: &str, input: Value) -> Result<Vec<Effect>, String> {
        self.tool(tool).await.effects(&input, &self.context.session)
    }

    pub(crate) async fn call(&mut self, tool: &str, input: Value) -> ToolResult {
        let result = self.tool(tool).await.run(input, &self.context).await;
        self.context.record(&result);
        result
    }

    /// The text of a call that must succeed.
    pub(crate) async fn ok(&mut self, tool: &str, input: Value) -> String {
        let result = self.call(tool, input).await;
        assert!(!result.output.is_error, "{}", text(&result));
        text(&result)
    }

    /// The text of a call that must fail.
    pub(crate) async fn err(&mut self, tool: &str, input: Value) -> String {
        let result = self.call(tool, input).await;
        assert!(result.output.is_error, "{}", text(&result));
        text(&result)
    }
}

pub(crate) fn text(result: &ToolResult) -> String {
    Part::plain_text(&result.output.parts)
}
