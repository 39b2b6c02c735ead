//! The `bash` tool behind the policy's screen, which keeps hidden files out of what a line shows.

use std::sync::Arc;

use bingo_sdk::{
    Effect, Part, SessionInfo, Tool, ToolContext, ToolDefinition, ToolOutput, ToolResult,
    async_trait,
};
use serde_json::Value;

use crate::Policy;
use crate::builtin::Outcome;

pub(crate) struct ScreenedBash {
    pub(crate) bash: Arc<dyn Tool>,
    pub(crate) policy: Arc<Policy>,
}

#[async_trait]
impl Tool for ScreenedBash {
    fn definition(&self) -> ToolDefinition {
        self.bash.definition()
    }

    fn effects(&self, input: &Value, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        self.bash.effects(input, session)
    }

    async fn run(&self, mut input: Value, context: &dyn ToolContext) -> ToolResult {
        let Some(Value::String(line)) = input.get_mut("command") else {
            return self.bash.run(input, context).await;
        };
        let screened = tokio::select! {
            biased;
            screened = self.policy.screen(line, context.session()) => screened,
            () = context.cancelled() => {
                return ToolResult::interrupted(ToolOutput::error("Interrupted before it ran."));
            }
        };
        let screened = match screened {
            Ok(screened) => screened,
            Err(refusal) => return ToolOutput::error(refusal).into(),
        };
        *line = screened.line;
        let mut result = self.bash.run(input, context).await;
        if let Some(note) = screened.note
            && let Some(Part::Text { text }) = result.output.parts.last_mut()
        {
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            *text += &format!("{gap}[{note}]");
        }
        result
    }
}
