//! `ask`: a question for the user.

use bingo_sdk::{Answer, CallKind, Effect, Label, SessionInfo, ToolContext, ToolOutput, TypedTool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::work::{Outcome, until_cancelled};

pub(crate) struct Ask;

/// Ask the user for a decision that is theirs, not for permission.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    question: String,
    choices: Option<Vec<String>>,
}

impl TypedTool for Ask {
    const NAME: &str = "ask";
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        Label::new(CallKind::Other, input.question)
    }

    fn effects(&self, _: Input, _: &SessionInfo) -> Outcome<Vec<Effect>> {
        Ok(Vec::new())
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        if input.question.trim().is_empty() {
            return Err("The question is empty. Say what you need to know.".into());
        }
        until_cancelled(context, async {
            let why = match context.ask(input.question, input.choices.unwrap_or_default()).await {
                Answer::Text { text } => return Ok(ToolOutput::lasting_text(text).into()),
                Answer::Deny { reason: Some(reason) } => format!(" ({reason})"),
                _ => String::new(),
            };
            Err(format!(
                "No answer was given{why}. Do not ask again: take the safest reasonable course \
                 and say what you assumed, or stop and say what you need."
            ))
        })
        .await
    }
}
