//! The rules that come with bingo. Each is also its own table in the config.

mod circles;
mod completion;
mod fresh;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use bingo_sdk::{Act, Proposal};
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

pub(crate) use self::circles::GoingInCircles;
pub(crate) use self::completion::{TestGap, UnverifiedCompletion};
use crate::danger::{danger, danger_offline};
use crate::fact::{TOOL_AFTER, TOOL_BEFORE};
use crate::{Action, Payload, Rule, Seen};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { enabled = false }")]
pub(crate) struct DangerousCommand {
    pub(crate) enabled: bool,
    /// Otherwise it asks.
    pub(crate) deny: bool,
    #[serde(skip)]
    home: Option<PathBuf>,
}

impl Default for DangerousCommand {
    fn default() -> Self {
        Self { enabled: true, deny: false, home: None }
    }
}

impl DangerousCommand {
    pub(crate) const NAME: &str = "dangerous-command";

    pub(crate) fn at_home(&self, home: Option<&Path>) -> Self {
        Self { home: home.map(Path::to_owned), ..*self }
    }

    fn object(&self, reason: String) -> Action {
        if self.deny { Action::Deny(reason) } else { Action::Ask(reason) }
    }
}

impl Rule for DangerousCommand {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn wants(&self, kind: &str) -> bool {
        kind == TOOL_BEFORE
    }

    fn is_gate(&self) -> bool {
        true
    }

    fn act(&self, seen: Seen<'_>) -> Result<Option<Action>, String> {
        let Payload::ToolBefore { effects, .. } = &seen.fact.payload else { return Ok(None) };
        Ok(danger_offline(effects, seen.cwd, self.home.as_deref()).map(|why| self.object(why)))
    }

    fn inspect<'a>(&'a self, call: &'a Proposal) -> Option<BoxFuture<'a, Option<Action>>> {
        Some(Box::pin(async { Some(self.object(danger(call, self.home.as_deref()).await?)) }))
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { enabled = false }")]
pub(crate) struct StuckTool {
    pub(crate) enabled: bool,
    pub(crate) failures: NonZeroU32,
}

impl Default for StuckTool {
    fn default() -> Self {
        Self { enabled: true, failures: NonZeroU32::MIN.saturating_add(2) }
    }
}

impl StuckTool {
    pub(crate) const NAME: &str = "stuck-tool";
}

impl Rule for StuckTool {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn wants(&self, kind: &str) -> bool {
        kind == TOOL_AFTER
    }

    fn act(&self, seen: Seen<'_>) -> Result<Option<Action>, String> {
        let Payload::ToolAfter(call) = &seen.fact.payload else { return Ok(None) };
        let (tool, count) = (&call.tool, self.failures.get());
        let is_due =
            call.failed && !call.by_user && seen.state.failures().get(tool) == Some(&count);
        Ok(is_due.then(|| {
            Action::React(Act::Note(format!(
                "`{tool:.100}` has failed {count} times in a row. Read the errors and find the \
                 cause before you try again. If you cannot, take another way or tell the user."
            )))
        }))
    }
}
