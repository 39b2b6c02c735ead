//! The `goal` tool. It records the model's word, which is judged once the model stops.

use bingo_client::goal::{Goal, PLUGIN, Status};
use bingo_sdk::{
    CallKind, Effect, Label, SessionInfo, ToolContext, ToolOutput, ToolResult, TypedTool,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Goals, store, stored};

/// Say that the user's goal is met, or that you cannot get further. Then give your final answer.
#[derive(Deserialize, JsonSchema)]
pub struct Claim {
    status: Word,
    /// How you verified it, or what you need from the user.
    #[serde(default)]
    reason: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Word {
    Met,
    Blocked,
}

impl Claim {
    fn status(&self) -> Status {
        match self.status {
            Word::Met => Status::Met,
            Word::Blocked => Status::Blocked,
        }
    }
}

impl TypedTool for Goals {
    const NAME: &str = PLUGIN;
    type Input = Claim;

    fn label(&self, claim: Claim) -> Label {
        Label::new(CallKind::Plan, claim.status().to_string())
    }

    fn effects(&self, _: Claim, _: &SessionInfo) -> Result<Vec<Effect>, String> {
        Ok(Vec::new())
    }

    async fn run(&self, claim: Claim, context: &dyn ToolContext) -> Result<ToolResult, String> {
        let goal = stored(context.session()).filter(Goal::is_open).ok_or("No goal is open.")?;
        let claim = Some((claim.status(), format!("{:.1000}", claim.reason.trim())));
        store(&Goal { claim, ..goal }, &*context.link())
            .await
            .map_err(|error| error.explained())?;
        Ok(ToolOutput::text("Noted. Give your final answer now.").into())
    }
}
