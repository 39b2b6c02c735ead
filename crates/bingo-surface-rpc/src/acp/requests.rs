//! A request that became an intent, and the response that its end calls for.

use agent_client_protocol_schema::v1::{self as acp, StopReason};
use bingo_client::{End, Submission};
use bingo_sdk::{Code, Error, Result, Stop, TurnStatus};
use serde_json::{Value, json};

use super::peer::Id;

pub(super) enum Purpose {
    Prompt,
    Mode,
    ConfigOption,
}

pub(super) struct Pending {
    pub(super) id: Id,
    pub(super) submission: Submission,
    pub(super) purpose: Purpose,
    pub(super) is_cancelled: bool,
}

impl Pending {
    pub(super) fn response(
        &self,
        options: impl FnOnce() -> Vec<acp::SessionConfigOption>,
    ) -> Result<Value> {
        if self.is_cancelled && matches!(self.purpose, Purpose::Prompt) {
            return Ok(json!(acp::PromptResponse::new(StopReason::Cancelled)));
        }
        let reason = self.submission.end().map_or(Ok(StopReason::Cancelled), stop_reason)?;
        Ok(match self.purpose {
            Purpose::Prompt => json!(acp::PromptResponse::new(reason)),
            Purpose::Mode => json!(acp::SetSessionModeResponse::new()),
            Purpose::ConfigOption => json!(acp::SetSessionConfigOptionResponse::new(options())),
        })
    }
}

fn stop_reason(end: &End) -> Result<StopReason> {
    match end {
        End::NotRun(error) => Err(error.clone()),
        End::Rejected(Error { code, message, .. })
        | End::Turn(TurnStatus::Failed { code, message, .. }) => match code {
            Code::MaxRounds => Ok(StopReason::MaxTurnRequests),
            Code::MaxTokens => Ok(StopReason::MaxTokens),
            Code::Withdrawn | Code::Interrupted => Ok(StopReason::Cancelled),
            _ => Err(Error::new(code.clone(), message)),
        },
        End::Turn(TurnStatus::Completed { stop: Stop::Length }) => Ok(StopReason::MaxTokens),
        End::Turn(TurnStatus::Completed { stop: Stop::Refusal }) => Ok(StopReason::Refusal),
        End::Turn(TurnStatus::Interrupted) => Ok(StopReason::Cancelled),
        End::Turn(_) | End::Applied => Ok(StopReason::EndTurn),
    }
}
