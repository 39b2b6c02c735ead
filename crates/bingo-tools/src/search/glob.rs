//! `glob`: paths by pattern.

use bingo_sdk::{CallKind, Effect, Label, SessionInfo, ToolContext, TypedTool};
use ignore::DirEntry;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Findings, Searcher};
use crate::work::Outcome;

pub(crate) struct Glob(pub(crate) Searcher);

/// List paths, such as `src/**/*.{c,h}`. A bare name matches at any depth.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    pattern: String,
    path: Option<String>,
}

impl TypedTool for Glob {
    const NAME: &str = "glob";
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        Label::new(CallKind::Search, input.pattern)
    }

    fn effects(&self, input: Input, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        self.0.effects(session, input.path.as_deref(), Some(&input.pattern))
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        let cwd = &context.session().cwd;
        let scope = self.0.scope(cwd, input.path.as_deref(), Some(&input.pattern))?;
        self.0.search(scope, context, |_| Ok(list)).await
    }
}

fn list(entry: &DirEntry, name: &str, found: &mut Findings) {
    let slash = if entry.file_type().is_some_and(|kind| kind.is_dir()) { "/" } else { "" };
    found.push(&format!("{name}{slash}"));
}
