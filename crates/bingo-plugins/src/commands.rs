//! What a person may type besides a prompt: `/name`, `!command` and `@path`.
//!
//! Nothing here reads a file or runs a program. `!` and `@` become tool calls, which gates judge.

pub(crate) mod mentions;
mod reports;
mod settings;
mod slash;
mod usage;

use std::path::{Path, PathBuf};

use bingo_sdk::syntax::{shell_command, unindented};
use bingo_sdk::{
    CallRequest, Command, Expansion, Plugin, Result, SessionInfo, SessionReader, Work, async_trait,
};
use serde_json::json;

pub use self::reports::help;
use self::slash::{BUILTINS, Typed};
use crate::{blocking, invalid};

/// The built-in `/name`s, `!command` and `@path`. It leaves other plugins' names to them.
pub struct Commands {
    home: Option<PathBuf>,
}

impl Commands {
    /// `home` is what `~` stands for in `@~/path`.
    pub fn new(home: Option<PathBuf>) -> Self {
        Self { home }
    }

    async fn prompt(&self, text: &str, cwd: &Path) -> Result<Option<Expansion>> {
        if !text.contains('@') {
            return Ok(None);
        }
        let text = text.to_owned();
        let cwd = cwd.to_owned();
        let home = self.home.clone();
        let calls = blocking(move || mentions::calls(&text, &cwd, home.as_deref())).await??;
        Ok((!calls.is_empty()).then(|| Expansion::Work(Work::Prompt { more: Vec::new(), calls })))
    }
}

#[async_trait]
impl Plugin for Commands {
    fn name(&self) -> &str {
        "commands"
    }

    async fn commands(&self, _: &SessionInfo) -> Vec<Command> {
        BUILTINS.iter().map(slash::Builtin::listed).collect()
    }

    async fn expand(&self, text: &str, session: &dyn SessionReader) -> Result<Option<Expansion>> {
        let text = unindented(text);
        if let Some(command) = shell_command(text) {
            return run(command).map(Some);
        }
        if let Some(typed) = Typed::parse(text) {
            if let Some(builtin) = BUILTINS.iter().find(|builtin| typed.is(builtin.name)) {
                return builtin.expand(typed.argument, session).await.map(Some);
            }
            let known = session.catalog().await.commands;
            let is_it = |it: &Command| {
                typed.is(&it.name) || it.name.rsplit(':').next().is_some_and(|last| typed.is(last))
            };
            // A server's prompts are not known while it starts.
            if typed.name.starts_with("mcp__") || known.iter().any(is_it) {
                return Ok(None);
            }
            // As in "/tmp is full".
            let path = Path::new("/").join(typed.name);
            if !blocking(move || path.exists()).await? {
                return Err(typed.unknown(&known));
            }
        }
        self.prompt(text, &session.session().cwd).await
    }
}

pub(crate) fn is_built_in(name: &str) -> bool {
    BUILTINS.iter().any(|builtin| builtin.name.eq_ignore_ascii_case(name))
}

fn run(command: &str) -> Result<Expansion> {
    if command.is_empty() {
        return Err(invalid("`!` needs a command").hint("type one after it, like `!git status`"));
    }
    let call = CallRequest::new("bash", json!({"command": command}));
    Ok(Expansion::Work(Work::Calls { calls: vec![call] }))
}

/// `/clear`, `/cost`, `/status` and `/undo`. It goes after the plugins that have users' commands.
pub struct FamiliarCommands;

#[async_trait]
impl Plugin for FamiliarCommands {
    fn name(&self) -> &str {
        "familiar commands"
    }

    async fn commands(&self, _: &SessionInfo) -> Vec<Command> {
        slash::FAMILIAR.iter().map(slash::Builtin::listed).collect()
    }

    async fn expand(&self, text: &str, session: &dyn SessionReader) -> Result<Option<Expansion>> {
        let Some(typed) = Typed::parse(unindented(text)) else { return Ok(None) };
        let Some(builtin) = slash::FAMILIAR.iter().find(|builtin| typed.is(builtin.name)) else {
            return Ok(None);
        };
        builtin.expand(typed.argument, session).await.map(Some)
    }
}
